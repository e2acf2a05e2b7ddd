//! GPT-2: its `config.json` and tensor names.

use std::num::NonZeroUsize;

use candle_core::{Result, bail};
use serde::Deserialize;

use super::decoder::{DecoderLayer, DecoderWeights, PositionEmbedding};
use crate::checkpoint::{Checkpoint, Weights};
use crate::error::Error;
use crate::nn::{Activation, AttentionConfig, Backend, Linear, Norm};

#[derive(Deserialize)]
struct Gpt2Config {
    n_embd: usize,
    n_head: NonZeroUsize,
    n_layer: usize,
    n_positions: usize,
    layer_norm_epsilon: f32,
    activation_function: Activation,
    scale_attn_weights: Option<bool>,
    scale_attn_by_inverse_layer_idx: Option<bool>,
    tie_word_embeddings: Option<bool>,
}

pub(super) fn load_weights(
    checkpoint: &Checkpoint,
    backend: Backend,
) -> std::result::Result<DecoderWeights, Error> {
    let weights = checkpoint.open_weights()?;
    load_tensors(&checkpoint.parse_config()?, &weights, backend)
        .map_err(|error| checkpoint.build_error(error))
}

fn load_tensors(config: &Gpt2Config, weights: &Weights, backend: Backend) -> Result<DecoderWeights> {
    if config.scale_attn_weights == Some(false) {
        bail!("scale_attn_weights is false; expected true");
    } else if config.scale_attn_by_inverse_layer_idx == Some(true) {
        bail!("scale_attn_by_inverse_layer_idx is true; expected false");
    }

    // GPT-2's activations fit in f16, and its logits share an offset near −100 that bf16 resolves poorly.
    let backend = backend.prefer_f16();
    let load_embedding = |name: &str| Linear::load(weights, &[name], &backend);
    let load_norm = |name: &str| {
        Norm::load(weights, &format!("transformer.{name}"), true, config.layer_norm_epsilon, &backend)
    };
    let load_layer = |layer_index: usize| {
        let load_linear = |name: &str| {
            Linear::load_with_layout(
                weights,
                &[&format!("transformer.h.{layer_index}.{name}")],
                true,
                &backend,
            )
        };
        Ok(DecoderLayer {
            attention_norm: load_norm(&format!("h.{layer_index}.ln_1"))?,
            qkv_proj: load_linear("attn.c_attn")?,
            qk_norms: None,
            rope_index: None,
            is_sliding: false,
            output_norms: None,
            o_proj: load_linear("attn.c_proj")?,
            mlp_norm: load_norm(&format!("h.{layer_index}.ln_2"))?,
            up_proj: load_linear("mlp.c_fc")?,
            down_proj: load_linear("mlp.c_proj")?,
        })
    };
    let num_heads = config.n_head.get();
    let (token_embedding, position_embedding) =
        (load_embedding("transformer.wte")?, load_embedding("transformer.wpe")?);
    let (n_embd, embedding_width) = (config.n_embd, token_embedding.get_specs()[0].in_features);
    if embedding_width != n_embd {
        bail!("transformer.wte.weight has {embedding_width} columns; expected n_embd={n_embd}");
    } else if !n_embd.is_multiple_of(num_heads) {
        bail!("n_embd={n_embd} is not a multiple of n_head={num_heads}");
    }
    Ok(DecoderWeights {
        embedding_scale: None,
        qkv_permutation: None,
        token_embedding,
        position_embedding: PositionEmbedding::Learned(position_embedding),
        attention_config: AttentionConfig {
            num_heads,
            num_kv_heads: num_heads,
            head_dim: config.n_embd / num_heads,
            is_causal: true,
            sliding_window: None,
        },
        activation: config.activation_function,
        layers: (0..config.n_layer).map(load_layer).collect::<Result<_>>()?,
        final_norm: load_norm("ln_f")?,
        lm_head: (config.tie_word_embeddings == Some(false))
            .then(|| load_embedding("lm_head"))
            .transpose()?,
        context_length: config.n_positions,

        backend,
    })
}
