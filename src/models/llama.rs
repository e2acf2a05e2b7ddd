//! Llama: its `config.json` and tensor names. Mistral, Qwen2 and Qwen3 share them, and other architectures
//! adjust what this loads.

use std::num::NonZeroUsize;

use candle_core::{DType, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::decoder::{DecoderLayer, DecoderWeights, PositionEmbedding};
use super::rope_parameters::build_rope_config;
use crate::checkpoint::weights::StorageType;
use crate::checkpoint::{Checkpoint, Weights};
use crate::error::Error;
use crate::nn::{Activation, AttentionConfig, Backend, Linear, Norm};

#[derive(Deserialize)]
pub(super) struct LlamaConfig {
    /// transformers 5 writes `rope_parameters`, with `rope_theta` inside it.
    #[serde(default)]
    pub rope_parameters: Value,
    #[serde(default)]
    pub rope_scaling: Value,
    pub rope_theta: Option<f32>,
    head_dim: Option<usize>,
    hidden_act: Option<String>,
    pub sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    pub hidden_size: usize,
    num_hidden_layers: NonZeroUsize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    pub tie_word_embeddings: Option<bool>,
}

/// The tensor names that differ between Llama's derivatives.
#[derive(Clone, Copy)]
pub(super) struct TensorLayout {
    /// Before `model.` and `lm_head`.
    pub prefix: &'static str,
    pub qkv_names: &'static [&'static str],
    pub gate_up_names: &'static [&'static str],
}

pub(super) const LAYOUT: TensorLayout = TensorLayout {
    prefix: "",
    qkv_names: &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    gate_up_names: &["mlp.gate_proj", "mlp.up_proj"],
};

pub(super) fn load_weights(
    checkpoint: &Checkpoint,
    backend: Backend,
) -> std::result::Result<DecoderWeights, Error> {
    let weights = checkpoint.open_weights()?;
    load_tensors(&checkpoint.parse_config()?, LAYOUT, &weights, backend)
        .map_err(|error| checkpoint.build_error(error))
}

pub(super) fn load_tensors(
    config: &LlamaConfig,
    TensorLayout { prefix, qkv_names, gate_up_names }: TensorLayout,
    weights: &Weights,
    backend: Backend,
) -> Result<DecoderWeights> {
    if let Some(activation) = config.hidden_act.as_ref().filter(|activation| *activation != "silu") {
        bail!("hidden_act is {activation}; expected silu");
    }
    let attention_config = config.build_attention_config()?;
    let AttentionConfig { num_heads, num_kv_heads, head_dim, .. } = attention_config;
    let head_counts = [
        ("num_attention_heads", num_heads),
        ("num_key_value_heads", num_kv_heads),
        ("num_key_value_heads", num_kv_heads),
    ];
    // The width of a fused projection is checked by the forward pass.
    for (name, (key, head_count)) in qkv_names.iter().zip(head_counts).filter(|_| qkv_names.len() > 1) {
        let tensor_name = format!("{prefix}model.layers.0.{name}.weight");
        let (actual, _) = weights.read_tensor(&tensor_name)?.get_linear_shape(false)?;
        let expected = head_count.saturating_mul(head_dim);
        if actual != expected {
            bail!(
                "{tensor_name} has {actual} rows; expected {expected} ({key}={head_count} × head_dim={head_dim})"
            );
        }
    }
    // Other checkpoints may have been trained in bf16, and then their activations can overflow f16.
    let embedding = weights.read_tensor(&format!("{prefix}model.embed_tokens.weight"))?;
    let is_f16 = embedding.storage_type == StorageType::Float(DType::F16);
    let backend = if is_f16 { backend.prefer_f16() } else { backend };
    let load_embedding = |name: &str| Linear::load(weights, &[&format!("{prefix}{name}")], &backend);
    let load_norm = |name: &str| Norm::load(weights, name, false, config.rms_norm_eps, &backend);
    let load_layer = |layer_index: usize| {
        let build_name = |suffix: &str| format!("{prefix}model.layers.{layer_index}.{suffix}");
        let load_fused = |suffixes: &[&str]| {
            let names: Vec<_> = suffixes.iter().map(|suffix| build_name(suffix)).collect();
            Linear::load(weights, &names.iter().map(String::as_str).collect::<Vec<_>>(), &backend)
        };
        let qk_norms = match weights.has_tensor(&build_name("self_attn.q_norm.weight")) {
            true => Some([
                load_norm(&build_name("self_attn.q_norm"))?,
                load_norm(&build_name("self_attn.k_norm"))?,
            ]),
            false => None,
        };
        Ok(DecoderLayer {
            attention_norm: load_norm(&build_name("input_layernorm"))?,
            qkv_proj: load_fused(qkv_names)?,
            qk_norms,
            rope_index: Some(0),
            is_sliding: false,
            o_proj: load_fused(&["self_attn.o_proj"])?,
            mlp_norm: load_norm(&build_name("post_attention_layernorm"))?,
            up_proj: load_fused(gate_up_names)?,
            down_proj: load_fused(&["mlp.down_proj"])?,
            output_norms: None,
        })
    };
    let mut rope = build_rope_config(config.get_rope_parameters(), config.get_rope_theta(), head_dim)?;
    // GGUF stores Llama 3.1's RoPE scaling as a tensor of divisors.
    if weights.has_tensor("rope_freqs.weight") {
        let divisors = weights.read_tensor("rope_freqs.weight")?.to_f32_vec()?;
        rope.inverse_frequencies
            .iter_mut()
            .zip(divisors)
            .for_each(|(frequency, divisor)| *frequency /= divisor);
    }
    // Sliding-window attention equals full attention up to the window size, so that limits the context.
    let sliding_window = config.sliding_window.filter(|_| config.use_sliding_window != Some(false));
    Ok(DecoderWeights {
        position_embedding: PositionEmbedding::Rotary(vec![rope]),
        token_embedding: load_embedding("model.embed_tokens")?,
        embedding_scale: None,
        qkv_permutation: None,
        attention_config,
        activation: Activation::SwiGlu,
        layers: (0..config.num_hidden_layers.get()).map(load_layer).collect::<Result<_>>()?,
        final_norm: load_norm(&format!("{prefix}model.norm"))?,
        lm_head: (config.tie_word_embeddings != Some(true)).then(|| load_embedding("lm_head")).transpose()?,
        context_length: config.max_position_embeddings.min(sliding_window.unwrap_or(usize::MAX)),
        backend,
    })
}

impl LlamaConfig {
    pub fn get_rope_parameters(&self) -> &Value {
        if self.rope_parameters.is_null() { &self.rope_scaling } else { &self.rope_parameters }
    }

    pub fn get_rope_theta(&self) -> f32 {
        self.rope_theta.unwrap_or(10_000.0)
    }

    fn build_attention_config(&self) -> Result<AttentionConfig> {
        let num_heads = self.num_attention_heads;
        let num_kv_heads = self.num_key_value_heads.unwrap_or(num_heads);
        if num_heads == 0 || !num_heads.is_multiple_of(num_kv_heads) {
            bail!(
                "num_attention_heads={num_heads} is not a positive multiple of num_key_value_heads={num_kv_heads}"
            );
        }
        let head_dim = self.head_dim.unwrap_or(self.hidden_size / num_heads);
        if head_dim == 0 || !head_dim.is_multiple_of(2) {
            bail!("head_dim is {head_dim}; expected a positive even number");
        }
        Ok(AttentionConfig { num_heads, num_kv_heads, head_dim, is_causal: true, sliding_window: None })
    }
}
