//! The errors of a training run.

use std::path::PathBuf;

use crate::storage;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] crate::error::Error),
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error("training failed: {0}")]
    Tensor(#[from] candle_core::Error),
    #[error("the data has {found} {description}, and at least {minimum} are needed")]
    TooFewExamples { description: &'static str, found: usize, minimum: usize },
    #[error("{} is in use by another training run or holds other files; choose another --out, or repeat the options and data of that run", .0.display())]
    OutputInUse(PathBuf),
    #[error("the gradient is not finite; lower --learning-rate")]
    Diverged,
}
