//! Language models: the [`LanguageModel`] trait, and its implementations on local weights and on servers.

pub mod chat_tokenizer;
#[cfg(feature = "cuda")]
mod cuda_top_k;
pub mod distribution;
pub mod experts;
pub mod local;
pub mod model_runner;
mod prefix_cache;
pub mod remote;
mod softmax;
mod top_k;
mod traits;

pub use traits::{ExpertsInfo, LanguageModel, ModelTokenizer, TokenLogprobs, TopKOutput, TopKQuery};
