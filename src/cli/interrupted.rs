//! The error of a command that a signal stopped.

/// Holds the signal number. The command saved its state before it returned this.
#[derive(Debug, thiserror::Error)]
#[error("stopped by signal {0}")]
pub struct Interrupted(pub i32);
