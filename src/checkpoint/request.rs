//! Which checkpoint to resolve, and what it must support.

use super::files::Checkpoint;
use crate::error::Error;
use crate::hub::Hub;
use crate::progress::ProgressReporter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ModelRole {
    LanguageModel,
    /// A DExperts expert: a LoRA adapter, or a language model whose tokenizer is optional.
    Expert,
    Classifier,
    /// The base model of an adapter that adds a classification head.
    Encoder,
    /// An encoder's configuration and tokenizer, without its weights.
    Tokenizer,
    /// A language model of any architecture, without its weights, which a server has.
    ServedModel,
}

#[derive(Clone, Copy)]
pub struct ResolveRequest<'a> {
    pub name: &'a str,
    /// A recorded revision that the checkpoint must match.
    pub revision: Option<&'a str>,
    pub role: ModelRole,
    pub hub: &'a Hub,
    pub reporter: &'a dyn ProgressReporter,
    /// Fails if the checkpoint's `model_type` does not support the role.
    pub validate_architecture: fn(&Checkpoint, ModelRole) -> Result<(), Error>,
}

impl ResolveRequest<'_> {
    /// Needs only `config.json`, so it runs before the weights are downloaded.
    pub(super) fn validate_config(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        (self.validate_architecture)(checkpoint, self.role)?;
        if self.role != ModelRole::ServedModel
            && !checkpoint.get_json("config.json")["quantization_config"].is_null()
        {
            return Err(checkpoint.build_error(
                "config.json has a quantization_config, which is unsupported; choose a GGUF file, or an f32, f16 or bf16 checkpoint",
            ));
        }
        if self.role == ModelRole::Classifier { checkpoint.find_label_columns().map(drop) } else { Ok(()) }
    }
}
