//! The thread pool of the CPU kernels.
//!
//! A decode step runs hundreds of jobs that are shorter than a thread's wake-up latency, so workers spin
//! between jobs. candle's pool also spins, but it has a barrier over all threads at every job, and stalls
//! when another process takes a core. Here a job waits only for the workers that joined it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use candle_core::utils::{get_num_threads, set_thread_affinity};

const SPIN_DURATION: Duration = Duration::from_micros(20);
/// Longer than the gap between two jobs of a decode step, and than the last task of a job.
const YIELD_DURATION: Duration = Duration::from_micros(300);

struct PoolJob<'a> {
    operation: &'a (dyn Fn() + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Whether a job is running. A nested or concurrent job runs on its caller's thread alone.
static IS_BUSY: AtomicBool = AtomicBool::new(false);
/// The job that workers may join, or null.
static CURRENT_JOB: AtomicPtr<PoolJob> = AtomicPtr::new(std::ptr::null_mut());
static JOB_GENERATION: AtomicUsize = AtomicUsize::new(0);
/// The number of workers that may hold a reference to `CURRENT_JOB`.
static ACTIVE_WORKER_COUNT: AtomicUsize = AtomicUsize::new(0);

static WORKERS: LazyLock<Vec<Thread>> = LazyLock::new(|| {
    let spawn = |_| thread::Builder::new().name("helper".into()).spawn(run_worker_loop).ok();
    (1..get_num_threads()).map_while(spawn).map(|worker| worker.thread().clone()).collect()
});

pub fn get_thread_count() -> usize {
    WORKERS.len() + 1
}

/// Runs `operation` on the calling thread, and on every worker that joins before that call returns.
pub fn broadcast_job(operation: &(dyn Fn() + Sync)) {
    if IS_BUSY.swap(true, SeqCst) {
        return operation();
    }
    let job = PoolJob { operation, panic: Mutex::new(None) };
    CURRENT_JOB.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    JOB_GENERATION.fetch_add(1, SeqCst);
    WORKERS.iter().for_each(Thread::unpark);
    job.run();
    CURRENT_JOB.store(std::ptr::null_mut(), SeqCst);
    // Sleeping frees this core for a worker that has been preempted.
    wait_until(|| ACTIVE_WORKER_COUNT.load(SeqCst) == 0, || thread::sleep(Duration::from_micros(20)));
    IS_BUSY.store(false, SeqCst);
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

impl PoolJob<'_> {
    fn run(&self) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(self.operation)) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

fn run_worker_loop() {
    set_thread_affinity();
    let mut last_generation = 0;
    loop {
        wait_until(|| JOB_GENERATION.load(SeqCst) != last_generation, thread::park);
        last_generation = JOB_GENERATION.load(SeqCst);
        ACTIVE_WORKER_COUNT.fetch_add(1, SeqCst);
        // SAFETY: `broadcast_job` clears `CURRENT_JOB` and then waits until `ACTIVE_WORKER_COUNT` is 0. This
        // thread incremented the count before loading the pointer, so a non-null job outlives this call.
        unsafe { CURRENT_JOB.load(SeqCst).as_ref() }.into_iter().for_each(PoolJob::run);
        ACTIVE_WORKER_COUNT.fetch_sub(1, SeqCst);
    }
}

fn wait_until(is_done: impl Fn() -> bool, sleep: impl Fn()) {
    let start_time = Instant::now();
    while !is_done() {
        match start_time.elapsed() {
            elapsed if elapsed < SPIN_DURATION => std::hint::spin_loop(),
            elapsed if elapsed < YIELD_DURATION => thread::yield_now(),
            _ => sleep(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::parallel::parallel_map;

    #[test]
    fn task_panic_propagates_to_the_caller_and_the_pool_stays_usable() {
        let halve = |failing_input: u64| {
            parallel_map((0..64).collect(), |number: u64| {
                assert_ne!(number, failing_input);
                number / 2
            })
        };
        for failing_input in 0..64 {
            assert!(std::panic::catch_unwind(|| halve(failing_input)).is_err());
            assert_eq!(halve(64).iter().sum::<u64>(), 31 * 32);
        }
    }
}
