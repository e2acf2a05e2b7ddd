//! Model architectures. `registry` maps each `model_type` to its file, which loads weights into the shared
//! forward pass in `decoder` or `encoder`, or into a model of candle-transformers.

mod bert;
pub mod classification;
mod deberta;
pub mod decoder;
mod distilbert;
mod encoder;
mod gemma3;
mod gpt2;
mod inventory;
mod llama;
mod loader;
mod modernbert;
mod padded_encoder;
mod phi3;
mod registry;
mod roberta;
mod rope_parameters;
mod sequence;
mod smollm3;
#[cfg(test)]
mod tests;

pub use decoder::Decoder;
pub use inventory::list_cached_models;
pub use loader::{ResolvedModel, resolve_checkpoint, resolve_model_list, resolve_models};
pub use registry::{list_head_specs, load_decoder, load_encoder};
pub use sequence::{SequenceCache, SequenceInput};
