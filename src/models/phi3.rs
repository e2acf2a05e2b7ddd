//! Phi-3 and Phi-4-mini: Llama with fused projections, partial RoPE and LongRoPE.

use candle_core::{Result, Tensor, bail};
use serde_json::{Value, json};

use super::decoder::{DecoderWeights, PositionEmbedding};
use super::llama::{self, LlamaConfig, TensorLayout};
use super::rope_parameters::{build_rope_config, get_rope_type};
use crate::checkpoint::Checkpoint;
use crate::error::Error;
use crate::nn::{AttentionConfig, Backend};

const LAYOUT: TensorLayout =
    TensorLayout { prefix: "", qkv_names: &["self_attn.qkv_proj"], gate_up_names: &["mlp.gate_up_proj"] };

pub(super) fn load_weights(
    checkpoint: &Checkpoint,
    backend: Backend,
) -> std::result::Result<DecoderWeights, Error> {
    let (mut config, weights): (LlamaConfig, _) = (checkpoint.parse_config()?, checkpoint.open_weights()?);
    let rope_parameters = config.get_rope_parameters().clone();
    config.rope_parameters = json!({"rope_theta": rope_parameters["rope_theta"]});
    llama::load_tensors(&config, LAYOUT, &weights, backend)
        .and_then(|decoder| set_rope(decoder, &config, &rope_parameters, checkpoint.get_json("config.json")))
        .map_err(|error| checkpoint.build_error(error))
}

fn set_rope(
    mut decoder: DecoderWeights,
    config: &LlamaConfig,
    parameters: &Value,
    json: &Value,
) -> Result<DecoderWeights> {
    let get_number = |key: &str| parameters[key].as_f64().or(json[key].as_f64());
    let head_dim = decoder.attention_config.head_dim;
    let rotary_dim = (head_dim as f64 * get_number("partial_rotary_factor").unwrap_or(1.0)) as usize;
    if rotary_dim > head_dim || !rotary_dim.is_multiple_of(2) {
        bail!(
            "partial_rotary_factor gives {rotary_dim} dimensions; expected an even number up to {head_dim}"
        );
    }
    let mut rope = build_rope_config(&config.rope_parameters, config.get_rope_theta(), rotary_dim)?;
    match get_rope_type(parameters) {
        "default" => {}
        "longrope" | "su" | "yarn" => {
            let factors =
                parameters["short_factor"].as_array().filter(|factors| factors.len() == rotary_dim / 2);
            let Some(factors) = factors else { bail!("short_factor must have {} numbers", rotary_dim / 2) };
            for (frequency, factor) in rope.inverse_frequencies.iter_mut().zip(factors) {
                *frequency /= factor.as_f64().unwrap_or(f64::NAN) as f32;
            }
            let original_length = get_number("original_max_position_embeddings").unwrap_or(4096.0);
            let extension = parameters["factor"]
                .as_f64()
                .unwrap_or(config.max_position_embeddings as f64 / original_length);
            let amplitude = get_number("attention_factor")
                .unwrap_or((1.0 + extension.max(1.0).log(original_length)).sqrt());
            rope.amplitudes.fill(amplitude as f32);
            // A longer sequence switches to `long_factor`, which would invalidate every cached key.
            decoder.context_length = decoder.context_length.min(original_length as usize);
        }
        other => bail!("rope_type is {other}; expected default or longrope"),
    }
    rope.inverse_frequencies.resize(head_dim / 2, 0.0);
    rope.amplitudes.resize(head_dim / 2, 1.0);
    if rotary_dim < head_dim {
        let permutation = build_permutation(decoder.attention_config, rotary_dim);
        decoder.qkv_permutation = Some(Tensor::new(permutation, decoder.backend.get_device())?);
    }
    Ok(DecoderWeights { position_embedding: PositionEmbedding::Rotary(vec![rope]), ..decoder })
}

/// The kernels pair each dimension with the one half a head away. Permuting the queries and the keys alike
/// moves the rotary pairs there, and changes no dot product.
fn build_permutation(
    AttentionConfig { num_heads, num_kv_heads, head_dim, .. }: AttentionConfig,
    rotary_dim: usize,
) -> Vec<u32> {
    let (half, middle) = (rotary_dim / 2, rotary_dim.midpoint(head_dim));
    let order = (0..half).chain(rotary_dim..middle).chain(half..rotary_dim).chain(middle..head_dim);
    let first_value = (num_heads + num_kv_heads) * head_dim;
    let rotated =
        (0..first_value).step_by(head_dim).flat_map(|start| order.clone().map(move |index| start + index));
    rotated.chain(first_value..first_value + num_kv_heads * head_dim).map(|index| index as u32).collect()
}
