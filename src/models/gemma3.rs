//! Gemma 3's text model: Llama with GeGLU, more norms, and sliding-window layers that have their own RoPE.

use std::num::NonZeroUsize;

use candle_core::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::decoder::{DecoderWeights, PositionEmbedding};
use super::llama::{self, LlamaConfig, TensorLayout};
use super::rope_parameters::build_rope_config;
use crate::checkpoint::{Checkpoint, Weights};
use crate::error::Error;
use crate::nn::{Activation, Backend, Norm};

#[derive(Deserialize)]
struct Gemma3Config {
    #[serde(flatten)]
    llama: LlamaConfig,
    hidden_activation: String,
    query_pre_attn_scalar: f64,
    rope_local_base_freq: f32,
    sliding_window_pattern: NonZeroUsize,
    layer_types: Option<Vec<String>>,
    final_logit_softcapping: Option<f64>,
    use_bidirectional_attention: Option<bool>,
}

pub(super) fn load_weights(
    checkpoint: &Checkpoint,
    backend: Backend,
) -> std::result::Result<DecoderWeights, Error> {
    // A checkpoint with a vision tower nests the text model's config, and omits these defaults from it.
    let mut config = json!({
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131_072,
        "rms_norm_eps": 1e-6, "tie_word_embeddings": true, "hidden_activation": "gelu_pytorch_tanh",
        "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
        "rope_theta": 1e6, "rope_local_base_freq": 1e4,
    });
    let json = checkpoint.get_json("config.json");
    for (key, value) in json.get("text_config").unwrap_or(json).as_object().into_iter().flatten() {
        config[key] = value.clone();
    }
    let config = Gemma3Config::deserialize(config)
        .map_err(|error| checkpoint.build_error(format!("config.json: {error}")))?;
    load_tensors(config, &checkpoint.open_weights()?, backend).map_err(|error| checkpoint.build_error(error))
}

fn load_tensors(mut config: Gemma3Config, weights: &Weights, backend: Backend) -> Result<DecoderWeights> {
    if config.hidden_activation != "gelu_pytorch_tanh" {
        bail!("hidden_activation is {}; expected gelu_pytorch_tanh", config.hidden_activation);
    } else if config.final_logit_softcapping.is_some() || config.use_bidirectional_attention == Some(true) {
        bail!("final_logit_softcapping and use_bidirectional_attention are unsupported");
    }
    // transformers 5 has parameters for each layer type.
    let parameters = config.llama.rope_parameters.take();
    config.llama.rope_parameters = parameters.get("full_attention").cloned().unwrap_or(Value::Null);
    let prefix = if weights.has_tensor("language_model.model.norm.weight") { "language_model." } else { "" };
    let mut decoder =
        llama::load_tensors(&config.llama, TensorLayout { prefix, ..llama::LAYOUT }, weights, backend)?;

    let head_dim = decoder.attention_config.head_dim;
    if let PositionEmbedding::Rotary(ropes) = &mut decoder.position_embedding {
        ropes.push(build_rope_config(
            &parameters["sliding_attention"],
            config.rope_local_base_freq,
            head_dim,
        )?);
    }
    // Attention divides by √head_dim, so the query's norm corrects for Gemma's divisor.
    let query_scale = (head_dim as f64 / config.query_pre_attn_scalar).sqrt();
    for (index, layer) in decoder.layers.iter_mut().enumerate() {
        layer.is_sliding = match &config.layer_types {
            Some(types) => types.get(index).is_some_and(|name| name == "sliding_attention"),
            None => !(index + 1).is_multiple_of(config.sliding_window_pattern.get()),
        };
        layer.rope_index = Some(layer.is_sliding.into());
        let load_norm = |name: &str| {
            let name = format!("{prefix}model.layers.{index}.{name}_feedforward_layernorm");
            Norm::load(weights, &name, false, config.llama.rms_norm_eps, &decoder.backend)
        };
        let attention_output_norm = std::mem::replace(&mut layer.mlp_norm, load_norm("pre")?);
        let output_norms = layer.output_norms.insert([attention_output_norm, load_norm("post")?]);
        let Some([query_norm, key_norm]) = &mut layer.qk_norms else {
            bail!("the weights have no self_attn.q_norm")
        };
        // Each norm multiplies by 1 + weight.
        query_norm.transform_weight(query_scale, query_scale)?;
        for norm in [&mut layer.attention_norm, &mut layer.mlp_norm, key_norm].into_iter().chain(output_norms)
        {
            norm.transform_weight(1.0, 1.0)?;
        }
    }
    decoder.final_norm.transform_weight(1.0, 1.0)?;
    decoder.attention_config.sliding_window = config.llama.sliding_window;
    Ok(DecoderWeights {
        embedding_scale: Some((config.llama.hidden_size as f64).sqrt()),
        activation: Activation::GeGlu,
        context_length: config.llama.max_position_embeddings,
        ..decoder
    })
}
