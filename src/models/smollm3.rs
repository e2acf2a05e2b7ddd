//! SmolLM3: Llama, with no RoPE in some layers.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::decoder::DecoderWeights;
use super::llama::{self, LlamaConfig};
use crate::checkpoint::Checkpoint;
use crate::error::Error;
use crate::nn::Backend;

#[derive(Deserialize)]
struct SmolLm3Config {
    /// Despite the name, 1 marks a layer that has RoPE.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<NonZeroUsize>,
}

pub(super) fn load_weights(checkpoint: &Checkpoint, backend: Backend) -> Result<DecoderWeights, Error> {
    let SmolLm3Config { no_rope_layers, no_rope_layer_interval } = checkpoint.parse_config()?;
    let mut config: LlamaConfig = checkpoint.parse_config()?;
    config.tie_word_embeddings.get_or_insert(true);
    config.rope_theta.get_or_insert(2e6);
    let mut decoder = llama::load_tensors(&config, llama::LAYOUT, &checkpoint.open_weights()?, backend)
        .map_err(|error| checkpoint.build_error(error))?;
    for (index, layer) in decoder.layers.iter_mut().enumerate() {
        let has_rope = match &no_rope_layers {
            Some(flags) => flags.get(index) != Some(&0),
            None => !(index + 1).is_multiple_of(no_rope_layer_interval.map_or(4, usize::from)),
        };
        layer.rope_index = has_rope.then_some(0);
    }
    Ok(decoder)
}
