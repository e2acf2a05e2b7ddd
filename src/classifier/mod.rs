//! Text classifiers: the [`SequenceClassifier`] trait and its implementations. A judge is a classifier too.

pub mod caching_encoder;
mod combined;
pub mod encoder;
pub mod judge;
mod loader;
mod perspective;
mod remote;
mod traits;
mod word_list;

pub use loader::{ClassifierSources, is_checkpoint};
pub use traits::{ClassifierOutput, SequenceClassifier, TextResult};
