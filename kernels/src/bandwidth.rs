//! A benchmark of memory bandwidth, which limits the decode throughput on a CPU.

use std::time::Instant;

use crate::buffer::allocate_words;
use crate::parallel::run_tasks;
use crate::vectors::compute_dot_product;

/// Far larger than any CPU cache.
const WORD_COUNT: usize = 180 << 20;
const TRIAL_COUNT: usize = 8;

/// The read bandwidth of all threads together in bytes per second, as the best of `TRIAL_COUNT` trials.
pub fn measure_memory_bandwidth() -> std::io::Result<f64> {
    let mut buffer = allocate_words(WORD_COUNT)?;
    let words: &mut [f32] = bytemuck::cast_slice_mut(&mut buffer);
    words.fill(1.0);
    let run_trial = |_| {
        let start_time = Instant::now();
        run_tasks(words.chunks(1 << 20), |chunk| {
            let (left, right) = chunk.split_at(chunk.len() / 2);
            std::hint::black_box(compute_dot_product(left, right));
        });
        size_of_val(words) as f64 / start_time.elapsed().as_secs_f64()
    };
    Ok((0..TRIAL_COUNT).map(run_trial).fold(0.0, f64::max))
}
