//! Progress reporting and cancellation for long-running operations.

use crate::error::Error;

#[derive(Clone, Debug, PartialEq)]
pub enum ProgressEvent {
    /// Counted in bytes.
    Downloading {
        model: String,
        file: String,
        completed: u64,
        total: Option<u64>,
    },
    /// Computing checksums.
    Verifying {
        model: String,
    },
    Loading {
        model: String,
    },
    /// A request to a server failed, and is being repeated.
    Retrying,
    /// The chunked prefill of a long prompt, counted in tokens.
    Prefilling {
        completed: usize,
        total: usize,
    },
}

/// Receives progress events and signals cancellation.
pub trait ProgressReporter {
    fn report_event(&self, event: ProgressEvent);

    /// Reports that `completed` of `total` items of a job, such as training or a study, are done.
    fn set_progress(&self, _description: &str, _completed: usize, _total: usize) {}

    /// Shows a line of text without disturbing any progress bar.
    fn log_message(&self, _message: String) {}

    /// Returns [`Error::Cancelled`] once the operation has been cancelled. Long operations poll it.
    fn check_cancelled(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl std::fmt::Display for ProgressEvent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Downloading { model, file, .. } => write!(formatter, "Downloading {file} of {model}"),
            Self::Verifying { model } => write!(formatter, "Checking {model}"),
            Self::Loading { model } => write!(formatter, "Loading {model}"),
            Self::Retrying => formatter.write_str("Waiting for the server"),
            Self::Prefilling { .. } => formatter.write_str("Reading the prompt"),
        }
    }
}

/// Ignores all events, and never cancels.
pub struct NoopReporter;

impl ProgressReporter for NoopReporter {
    fn report_event(&self, _: ProgressEvent) {}
}
