//! A language model on an inference server. Each protocol has one file.

mod llama_server;
mod model;
mod protocol;
mod sglang;
mod vllm;

pub use model::{RemoteModel, is_served_revision};
