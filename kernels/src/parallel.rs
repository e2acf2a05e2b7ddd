//! Parallel iteration on the thread pool.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use crate::thread_pool::broadcast_job;

/// Threads take `tasks` from a shared queue, so a preempted thread delays at most one task.
pub fn run_tasks<T>(tasks: impl Iterator<Item = T> + Send, operation: impl Fn(T) + Sync) {
    if tasks.size_hint().1.is_some_and(|upper_bound| upper_bound <= 1) {
        return tasks.for_each(operation);
    }
    let queue = Mutex::new(tasks);
    let pop_task = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    broadcast_job(&|| std::iter::from_fn(pop_task).for_each(&operation));
}

pub fn parallel_map<T: Send, U: Send>(items: Vec<T>, operation: impl Fn(T) -> U + Sync) -> Vec<U> {
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    run_tasks(items.into_iter().zip(&mut results), |(item, result)| *result = Some(operation(item)));
    results.into_iter().flatten().collect()
}

/// A row-major output buffer in which several threads write disjoint ranges.
#[derive(Clone, Copy)]
pub struct SharedOutput<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the only access is through `get_slice_mut`, whose callers keep their ranges disjoint.
unsafe impl Sync for SharedOutput<'_> {}

impl<'a> SharedOutput<'a> {
    pub fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// # Safety
    /// No other live slice of this buffer may overlap `offset..offset + len`.
    #[inline(always)]
    pub unsafe fn get_slice_mut(self, offset: usize, len: usize) -> &'a mut [f32] {
        assert!(offset + len <= self.len);
        // SAFETY: the assertion checks the bounds, and the caller guarantees that there is no alias.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), len) }
    }
}
