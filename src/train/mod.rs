//! Trains LoRA adapters, through the forward passes that inference uses.

mod config;
mod corpus;
mod error;
pub mod experts;
pub mod judge;
mod optimizer;
mod output_directory;
#[cfg(test)]
mod tests;
mod trainer;

pub use config::TrainingConfig;
pub use corpus::Corpus;
pub use error::Error;
