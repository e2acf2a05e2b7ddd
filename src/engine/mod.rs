//! The decoding loop: walk the prefix tree, schedule what is missing, execute it, and record the output.
//!
//! Commands run the loop on their own thread with [`Engine::run`]. The explorer uses the same
//! [`Scheduler`], and executes its requests on a [`Worker`] thread.

mod batch;
mod candidates;
mod config_builder;
mod inference;
mod judge_scores;
mod loader;
mod model_selection;
mod request;
mod scheduler;
mod step_runner;
#[cfg(test)]
mod tests;
mod timing;
mod word_scheduler;
mod worker;

pub use batch::{Batch, BatchSlot};
pub use config_builder::ConfigBuilder;
pub use inference::Engine;
pub use judge_scores::record_judge_scores;
pub use loader::EngineOptions;
pub use model_selection::ModelSelection;
pub use request::InferenceRequest;
pub use scheduler::{Scheduler, ScoringScope};
pub use timing::{Timing, Workload};
#[cfg(test)]
pub use worker::TaskExecutor;
pub use worker::{TaskResult, Worker, WorkerEvent, WorkerTask};
