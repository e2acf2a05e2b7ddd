//! Progress reporters that cancel an operation.

use std::cell::Cell;

use crate::error::Error;
use crate::progress::{ProgressEvent, ProgressReporter};

/// Cancels once its predicate is true.
pub struct CancellingReporter<F>(pub F);

impl<F: Fn() -> bool> ProgressReporter for CancellingReporter<F> {
    fn report_event(&self, _: ProgressEvent) {}

    fn check_cancelled(&self) -> Result<(), Error> {
        if self.0() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Passes `check_count` checks for cancellation, and fails all later ones.
pub fn cancel_after_checks(check_count: usize) -> impl ProgressReporter {
    let passed_count = Cell::new(0);
    CancellingReporter(move || passed_count.replace(passed_count.get() + 1) >= check_count)
}
