//! Model files: finds them in a directory or on the hub, and reads their weights, tokenizers, chat templates
//! and adapters.

pub mod adapter;
pub mod adapter_resolver;
pub mod chat;
mod checksum;
pub mod detoxify;
mod files;
mod fs;
mod gguf;
mod json;
pub mod labels;
mod request;
mod resolve;
pub mod revision;
pub mod tokenizer;
mod transformers;
pub mod weights;

pub use files::Checkpoint;
pub use request::{ModelRole, ResolveRequest};
pub use weights::Weights;
