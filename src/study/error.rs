//! The errors of a study.

use std::path::PathBuf;

use crate::storage;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] crate::error::Error),
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error("cannot build the page: {0}")]
    Page(#[from] minijinja::Error),
    #[error("{name} is not a valid study: {reason}; `steerscope study show dexperts` prints one to copy")]
    InvalidSpec { name: String, reason: String },
    #[error("cannot use the data {name}: {reason}")]
    InvalidData { name: String, reason: String },
    #[error("{} {reason}", path.display())]
    InvalidResults { path: PathBuf, reason: String },
    #[error("cannot draw a figure: {0}")]
    Figure(String),
}
