//! Row-wise kernels: normalization, activations, RoPE, cross-entropy and LoRA.

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{
    ApproxGelu, Exp, Gelu, MaxNum, Normalize, NormalizeOptions, Silu, Sum, SumExpSub, SumSquareSub,
};

use crate::parallel;
use crate::vectors::{add_scaled, compute_dot_product};

/// A smaller task finishes before another thread could start on it.
const MIN_ELEMENTS_PER_TASK: usize = 8192;

/// Calls `compute_row(row_index, input_row, output_row)` for every row, in parallel.
pub(super) fn map_rows(
    input: &[f32],
    width: usize,
    output_width: usize,
    compute_row: impl Fn(usize, &[f32], &mut [f32]) + Sync,
) -> Vec<f32> {
    let mut output = vec![0.0; input.len() / width * output_width];
    let rows_per_task = MIN_ELEMENTS_PER_TASK.div_ceil(width);
    let tasks =
        input.chunks(rows_per_task * width).zip(output.chunks_mut(rows_per_task * output_width)).enumerate();
    parallel::run_tasks(tasks, |(task_index, (input, output))| {
        for (row, (input, output)) in input.chunks(width).zip(output.chunks_mut(output_width)).enumerate() {
            compute_row(task_index * rows_per_task + row, input, output);
        }
    });
    output
}

/// The mean (0 unless `subtract_mean`) and the reciprocal standard deviation about it.
pub(super) fn compute_norm_statistics(row: &[f32], subtract_mean: bool, epsilon: f32) -> (f32, f32) {
    let mean = if subtract_mean { Sum::new(row).dispatch() / row.len() as f32 } else { 0.0 };
    (mean, (SumSquareSub::new(row, mean).dispatch() / row.len() as f32 + epsilon).sqrt().recip())
}

/// Normalizes `input + residual`: LayerNorm if there is a `bias`, and RMSNorm otherwise.
pub fn normalize_rows(
    input: &[f32],
    residual: Option<&[f32]>,
    weight: &[f32],
    bias: Option<&[f32]>,
    epsilon: f32,
) -> Vec<f32> {
    let width = weight.len();
    map_rows(input, width, width, |row, input, output| {
        output.copy_from_slice(input);
        if let Some(residual) = residual {
            output.iter_mut().zip(&residual[row * width..]).for_each(|(value, residual)| *value += residual);
        }
        let (mean, scale) = compute_norm_statistics(output, bias.is_some(), epsilon);
        let options = NormalizeOptions {
            pre_scale_bias: mean,
            scale,
            element_scale: Some(weight),
            bias: 0.0,
            element_bias: bias,
        };
        Normalize::new_mut(output, options).dispatch();
    })
}

pub fn apply_gelu(input: &[f32], width: usize, use_tanh: bool) -> Vec<f32> {
    map_rows(input, width, width, |_, input, output| {
        output.copy_from_slice(input);
        if use_tanh { ApproxGelu {}.map_mut(output) } else { Gelu {}.map_mut(output) }
    })
}

/// `silu(gate) * up`, where each row of `input` is `gate` followed by `up`.
pub fn apply_swiglu(input: &[f32], width: usize) -> Vec<f32> {
    map_rows(input, width, width / 2, |_, input, output| {
        let (gate, up) = input.split_at(width / 2);
        output.copy_from_slice(gate);
        Silu {}.map_mut(output);
        output.iter_mut().zip(up).for_each(|(value, up)| *value *= up);
    })
}

/// Rotates the first `head_count` heads of each row. `cos` and `sin` are `[rows, half_dim]`.
pub fn apply_rope(
    input: &[f32],
    width: usize,
    head_count: usize,
    half_dim: usize,
    cos: &[f32],
    sin: &[f32],
) -> Vec<f32> {
    map_rows(input, width, width, |row, input, output| {
        output.copy_from_slice(input);
        let (cos, sin) = (&cos[row * half_dim..][..half_dim], &sin[row * half_dim..][..half_dim]);
        for head in output.chunks_mut(2 * half_dim).take(head_count) {
            let (low, high) = head.split_at_mut(half_dim);
            for ((low, high), (cos, sin)) in low.iter_mut().zip(high).zip(cos.iter().zip(sin)) {
                (*low, *high) = (*low * cos - *high * sin, *high * cos + *low * sin);
            }
        }
    })
}

/// The negative log-likelihood of each row's target.
pub fn compute_cross_entropy(logits: &[f32], targets: &[u32]) -> Vec<f32> {
    map_rows(logits, logits.len() / targets.len(), 1, |row, logits, output| {
        let max_logit = MaxNum::new(logits).dispatch();
        output[0] =
            SumExpSub::new(logits, max_logit).dispatch().ln() + max_logit - logits[targets[row] as usize];
    })
}

/// The log-sum-exp of `logits`, and the entropy of their softmax in nats. The entropy is NaN if any logit is
/// not finite.
pub fn compute_logsumexp_and_entropy(logits: &[f32]) -> (f64, f64) {
    // Partial sums of this many elements are accurate enough in f32.
    const CHUNK_SIZE: usize = 512;
    let (max_logit, mut sum_exp, mut weighted_sum) = (MaxNum::new(logits).dispatch(), 0.0, 0.0);
    let (mut shifted_logits, mut exponentials) = ([0.0; CHUNK_SIZE], [0.0; CHUNK_SIZE]);
    for chunk in logits.chunks(CHUNK_SIZE) {
        let (shifted_logits, exponentials) =
            (&mut shifted_logits[..chunk.len()], &mut exponentials[..chunk.len()]);
        shifted_logits.iter_mut().zip(chunk).for_each(|(shifted, logit)| *shifted = logit - max_logit);
        exponentials.copy_from_slice(shifted_logits);
        Exp {}.map_mut(exponentials);
        sum_exp += f64::from(Sum::new(exponentials).dispatch());
        weighted_sum += f64::from(compute_dot_product(exponentials, shifted_logits));
    }
    (f64::from(max_logit) + sum_exp.ln(), sum_exp.ln() - weighted_sum / sum_exp)
}

/// Adds `scale · (input · lora_aᵀ) · lora_b` to each output row, starting at `first_column`.
pub fn add_lora(
    (input, in_features): (&[f32], usize),
    (output, out_features): (&mut [f32], usize),
    first_column: usize,
    (lora_a, lora_b, scale): (&[f32], &[f32], f32),
) {
    let (width, rows_per_task) =
        (lora_b.len() / (lora_a.len() / in_features), MIN_ELEMENTS_PER_TASK.div_ceil(in_features));
    parallel::run_tasks(
        input.chunks(rows_per_task * in_features).zip(output.chunks_mut(rows_per_task * out_features)),
        |(input, output)| {
            for (input, output) in input.chunks(in_features).zip(output.chunks_mut(out_features)) {
                for (lora_a, lora_b) in lora_a.chunks(in_features).zip(lora_b.chunks(width)) {
                    add_scaled(
                        &mut output[first_column..][..width],
                        scale * compute_dot_product(input, lora_a),
                        lora_b,
                    );
                }
            }
        },
    );
}
