//! Progress bars on standard error, or periodic log lines if it is not a terminal.

use std::cell::{Cell, RefCell};
use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::Error;
use crate::progress::{ProgressEvent, ProgressReporter};
use crate::text::escape_line;

/// Smaller downloads finish too quickly to be worth a log line.
const MIN_LOGGED_BYTES: u64 = 10_000_000;
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ProgressBarReporter {
    bar: RefCell<Option<ProgressBar>>,
    /// The position at which the bar was created, which is above 0 for a resumed job.
    initial_position: Cell<u64>,
    /// The bar's elapsed time at its last log line.
    logged_minutes: Cell<u32>,
    /// The number of the signal that was received, or 0.
    signal: Arc<AtomicUsize>,
}

impl ProgressBarReporter {
    /// SIGINT or SIGTERM cancels the job at its next resumable point. A second signal terminates the process.
    pub fn with_signal_handlers() -> std::io::Result<Self> {
        let (reporter, is_signaled) = (Self::default(), Arc::<AtomicBool>::default());
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_signaled.clone())?;
            flag::register(signal, is_signaled.clone())?;
            flag::register_usize(signal, reporter.signal.clone(), signal as usize)?;
        }
        Ok(reporter)
    }

    pub fn get_signal(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::Relaxed) as i32).filter(|&number| number != 0)
    }

    /// Returns true if it created a new bar, because `message` changed.
    fn update_bar(&self, message: String, template: &str, completed: u64, total: u64) -> bool {
        let mut bar = self.bar.borrow_mut();
        let is_new = bar.as_ref().is_none_or(|bar| bar.message() != message);
        if is_new {
            *bar = None;
            self.logged_minutes.set(0);
            self.initial_position.set(completed);
            let style = ProgressStyle::with_template(&format!("{{msg}} {template}"))
                .unwrap_or(ProgressStyle::default_bar())
                .with_key("eta", move |state: &ProgressState, writer: &mut dyn std::fmt::Write| {
                    let _ = writer.write_str(&format_eta(state.elapsed(), [completed, state.pos(), total]));
                });
            *bar = Some(
                ProgressBar::new(total)
                    .with_position(completed)
                    .with_style(style)
                    .with_message(message)
                    .with_finish(ProgressFinish::AndClear),
            );
        }
        bar.iter().for_each(|bar| bar.set_position(completed));
        is_new
    }

    pub fn clear(&self) {
        self.bar.take();
    }
}

/// Uses the mean rate of the whole run. indicatif's estimate weights the last seconds, so it fluctuates
/// with each batch.
fn format_eta(elapsed: Duration, [initial, completed, total]: [u64; 3]) -> String {
    let remaining_ratio = total.saturating_sub(completed) as f64 / completed.saturating_sub(initial) as f64;
    let eta = Duration::try_from_secs_f64(elapsed.as_secs_f64() * remaining_ratio)
        .ok()
        .filter(|eta| !eta.is_zero());
    eta.map(|eta| format!(", {} left", HumanDuration(eta))).unwrap_or_default()
}

impl ProgressReporter for ProgressBarReporter {
    fn check_cancelled(&self) -> Result<(), Error> {
        self.get_signal().map_or(Ok(()), |_| Err(Error::Cancelled))
    }

    fn report_event(&self, event: ProgressEvent) {
        let message = escape_line(&event.to_string()).into_owned();
        match event {
            ProgressEvent::Downloading { completed, total, .. } => {
                let total = total.unwrap_or(completed);
                let is_new = self.update_bar(
                    message.clone(),
                    "{wide_bar} {bytes}/{total_bytes}{eta}",
                    completed,
                    total,
                );
                if is_new && total > MIN_LOGGED_BYTES && !stderr().is_terminal() {
                    let _ = writeln!(stderr(), "{message} ({})", HumanBytes(total));
                }
            }
            ProgressEvent::Retrying => self.log_message(message),
            ProgressEvent::Verifying { .. } | ProgressEvent::Loading { .. } => {
                self.update_bar(message, "", 0, 1);
            }
            // A prefill does not replace the bar of a longer job.
            ProgressEvent::Prefilling { .. }
                if self
                    .bar
                    .borrow()
                    .as_ref()
                    .is_some_and(|bar| bar.message() != message && bar.length() > Some(1)) => {}
            ProgressEvent::Prefilling { completed, total } => self.set_progress(&message, completed, total),
        }
    }

    fn set_progress(&self, description: &str, completed: usize, total: usize) {
        self.update_bar(description.into(), "{wide_bar} {pos}/{len}{eta}", completed as u64, total as u64);
        // If standard error is not a terminal, as in a cluster job, a line is logged each minute.
        if let Some(bar) =
            self.bar.borrow().as_ref().filter(|bar| {
                bar.is_hidden() && bar.elapsed() > LOG_INTERVAL * (self.logged_minutes.get() + 1)
            })
        {
            self.logged_minutes.set(bar.elapsed().div_duration_f32(LOG_INTERVAL) as u32);
            let eta =
                format_eta(bar.elapsed(), [self.initial_position.get(), completed as u64, total as u64]);
            let _ = writeln!(stderr(), "{description}: {completed}/{total}{eta}");
        }
    }

    fn log_message(&self, message: String) {
        self.clear();
        let _ = writeln!(stderr(), "{}", escape_line(&message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eta_excludes_progress_from_before_a_resume() {
        let format_after_one_minute = |counts| format_eta(Duration::from_secs(60), counts);
        assert_eq!(format_after_one_minute([0, 25, 100]), ", 3 minutes left");
        assert_eq!(format_after_one_minute([40, 50, 100]), ", 5 minutes left");
        assert_eq!([[40, 40, 100], [0, 100, 100], [0, 0, 0]].map(format_after_one_minute), ["", "", ""]);
    }
}
