//! A local language model: a decoder with its tokenizer.

#[cfg(test)]
mod tests;

use super::chat_tokenizer::ChatTokenizer;
use crate::checkpoint::Checkpoint;
use crate::checkpoint::tokenizer::load_with_weights;
use crate::error::Error;
use crate::models::{Decoder, load_decoder};
use crate::nn::Backend;

pub struct LocalModel {
    pub name: String,
    pub decoder: Decoder,
    pub tokenizer: ChatTokenizer,
}

impl LocalModel {
    pub fn load(checkpoint: &Checkpoint, backend: Backend) -> Result<Self, Error> {
        let (decoder, tokenizer) = load_with_weights(checkpoint, || load_decoder(checkpoint, backend))?;
        let tokenizer = ChatTokenizer::new(checkpoint, tokenizer, decoder.get_context_length())?;
        Ok(Self { name: checkpoint.name.clone(), decoder, tokenizer })
    }

    pub fn build_error(&self, reason: impl ToString) -> Error {
        Error::invalid_model(&self.name, reason)
    }
}
