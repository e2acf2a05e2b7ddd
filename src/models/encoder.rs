//! The forward pass of BERT and its derivatives: a post-norm transformer with a classification head,
//! over ragged batches.

use std::num::NonZeroUsize;

use candle_core::{Result, Tensor, bail};
use serde::Deserialize;

use super::classification::{ClassificationModel, EncoderInput, KvCacheMode};
use crate::checkpoint::Weights;
use crate::checkpoint::adapter::LoraAdapter;
use crate::nn::{
    Activation, AttentionConfig, Backend, BatchedAttention, ForwardContext, LayerKvCache, Linear, LinearSpec,
    Norm, SequenceSlots, SlotMapping, compute_attention,
};

/// In the names of the layers of a classification head, which are trained in full rather than with LoRA.
const HEAD_NAME: &str = "classifier";

/// The fields of `config.json` that BERT and its derivatives share. The aliases are DistilBERT's.
#[derive(Deserialize)]
pub(super) struct EncoderConfig {
    #[serde(alias = "dim")]
    hidden_size: usize,
    #[serde(alias = "n_heads")]
    num_attention_heads: NonZeroUsize,
    #[serde(alias = "n_layers")]
    num_hidden_layers: NonZeroUsize,
    #[serde(alias = "activation")]
    hidden_act: Activation,
    layer_norm_eps: Option<f32>,
    pub pad_token_id: Option<usize>,
    position_embedding_type: Option<String>,
}

/// What differs between encoder architectures.
pub(super) struct EncoderLayout {
    /// The prefix of the base model's tensor names.
    pub prefix: &'static str,
    pub pooler_name: &'static str,
    pub classifier_name: &'static str,
    /// The position id of the first token.
    pub position_offset: usize,
    /// Before a layer's index.
    pub layer_prefix: &'static str,
    /// The query, key and value projections, then the others in the order of [`EncoderLayer`].
    pub layer_names: [&'static str; 8],
    pub has_token_types: bool,
    pub pooler_activation: fn(&Tensor) -> Result<Tensor>,
}

pub struct Encoder {
    backend: Backend,
    word_embeddings: Linear,
    position_embeddings: Linear,
    position_offset: usize,
    token_type_embedding: Option<Tensor>,
    embedding_norm: Norm,
    attention_config: AttentionConfig,
    activation: Activation,
    layers: Vec<EncoderLayer>,
    pooler: Linear,
    pooler_activation: fn(&Tensor) -> Result<Tensor>,
    classifier: Linear,
    adapter: Option<LoraAdapter>,
}

struct EncoderLayer {
    qkv_proj: Linear,
    o_proj: Linear,
    attention_norm: Norm,
    up_proj: Linear,
    down_proj: Linear,
    mlp_norm: Norm,
}

impl EncoderLayout {
    /// The layers of a head with `label_count` outputs that the base model does not have.
    pub fn list_head_specs(&self, config: &EncoderConfig, label_count: usize) -> Vec<LinearSpec> {
        let in_features = config.hidden_size;
        [(self.pooler_name, in_features), (self.classifier_name, label_count)]
            .into_iter()
            .filter(|(name, _)| name.contains(HEAD_NAME))
            .map(|(name, out_features)| LinearSpec { name: name.into(), in_features, out_features })
            .collect()
    }
}

impl Encoder {
    /// If `adapter` has a classification head, it replaces the one in `weights`.
    pub(super) fn new(
        config: &EncoderConfig,
        layout: &EncoderLayout,
        weights: &Weights,
        adapter: Option<LoraAdapter>,
        backend: Backend,
    ) -> Result<Self> {
        if let Some(actual) = config.position_embedding_type.as_ref().filter(|actual| *actual != "absolute") {
            bail!("position_embedding_type is {actual}; expected absolute");
        }
        let adapter = adapter.map(|adapter| adapter.move_to_device(backend.get_device())).transpose()?;
        let EncoderLayout { prefix, pooler_name, classifier_name, position_offset, layer_prefix, .. } =
            *layout;
        let load_linear = |name: &str| Linear::load(weights, &[name], &backend);
        let load_head = |name: &str| match adapter.as_ref().and_then(|adapter| adapter.get_head_layer(name)) {
            Some([weight, bias]) => Linear::new(name, weight, bias),
            None => load_linear(name),
        };
        let load_norm =
            |name: &str| Norm::load(weights, name, true, config.layer_norm_eps.unwrap_or(1e-12), &backend);
        let load_embedding = |name: &str| load_linear(&format!("{prefix}.embeddings.{name}_embeddings"));
        let load_layer = |layer_index: usize| {
            let [query, key, value, output, attention_norm, up, down, mlp_norm] =
                layout.layer_names.map(|name| format!("{prefix}.{layer_prefix}.{layer_index}.{name}"));
            Ok(EncoderLayer {
                qkv_proj: Linear::load(weights, &[&query, &key, &value], &backend)?,
                o_proj: load_linear(&output)?,
                attention_norm: load_norm(&attention_norm)?,
                up_proj: load_linear(&up)?,
                down_proj: load_linear(&down)?,
                mlp_norm: load_norm(&mlp_norm)?,
            })
        };

        let word_embeddings = load_embedding("word")?;
        let (hidden_size, num_heads) = (config.hidden_size, config.num_attention_heads.get());
        let embedding_width = word_embeddings.get_specs()[0].in_features;
        if embedding_width != hidden_size {
            bail!("the word embeddings have {embedding_width} columns; expected hidden_size={hidden_size}");
        } else if !hidden_size.is_multiple_of(num_heads) {
            bail!("hidden_size={hidden_size} is not a multiple of num_attention_heads={num_heads}");
        }
        let head_dim = hidden_size / num_heads;
        Ok(Self {
            word_embeddings,
            position_embeddings: load_embedding("position")?,
            position_offset,
            token_type_embedding: layout
                .has_token_types
                .then(|| load_embedding("token_type")?.embed(&[0]))
                .transpose()?,
            embedding_norm: load_norm(&format!("{prefix}.embeddings.LayerNorm"))?,
            attention_config: AttentionConfig {
                num_heads,
                num_kv_heads: num_heads,
                head_dim,
                is_causal: false,
                sliding_window: None,
            },
            activation: config.hidden_act,
            layers: (0..config.num_hidden_layers.get()).map(load_layer).collect::<Result<_>>()?,
            pooler: load_head(pooler_name)?,
            pooler_activation: layout.pooler_activation,
            classifier: load_head(classifier_name)?,
            adapter,
            backend,
        })
    }
}

impl ClassificationModel for Encoder {
    fn get_max_length(&self) -> usize {
        self.position_embeddings.get_out_features().saturating_sub(self.position_offset)
    }

    fn get_backend(&self) -> &Backend {
        &self.backend
    }

    fn get_label_count(&self) -> usize {
        self.classifier.get_out_features()
    }

    fn supports_kv_reuse(&self) -> bool {
        !self.backend.is_batched()
    }

    /// The pooler counts as part of the last layer.
    fn list_linear_specs(&self) -> Vec<Vec<LinearSpec>> {
        let list_specs = |layer: &EncoderLayer| {
            [&layer.qkv_proj, &layer.o_proj, &layer.up_proj, &layer.down_proj].map(Linear::get_specs).concat()
        };
        let mut layer_specs: Vec<_> = self.layers.iter().map(list_specs).collect();
        if let Some(last_specs) = layer_specs.last_mut() {
            // RoBERTa's pooler is part of the head.
            last_specs.extend(
                self.pooler.get_specs().iter().filter(|spec| !spec.name.contains(HEAD_NAME)).cloned(),
            );
        }
        layer_specs
    }

    fn get_adapter(&self) -> Option<&LoraAdapter> {
        self.adapter.as_ref()
    }

    fn set_adapter(&mut self, adapter: LoraAdapter) {
        self.adapter = Some(adapter);
    }

    fn compute_logits(
        &self,
        inputs: &[EncoderInput],
        mut kv_cache_mode: KvCacheMode,
        allow_int16: bool,
    ) -> Result<Tensor> {
        let adapters = self.adapter.iter().map(|adapter| (0..usize::MAX, adapter)).collect();
        let context = &ForwardContext { adapters, allow_int16 };
        let (mut token_ids, mut positions, mut sequences) = (Vec::new(), Vec::new(), Vec::new());
        for input in inputs {
            let slots: Vec<usize> =
                std::iter::once(0).chain(1 + input.cached_token_count..input.token_ids.len()).collect();
            let first_row = token_ids.len();
            token_ids.extend(slots.iter().map(|&slot| input.token_ids[slot]));
            // An input that reuses cached tokens may exceed the maximum length by its new tokens.
            let get_position =
                |&slot: &usize| (self.position_offset + slot.min(self.get_max_length() - 1)) as u32;
            positions.extend(slots.iter().map(get_position));
            sequences.push(SequenceSlots { first_row, slots });
        }
        // `hidden` is the f32 residual stream, and `normalized` holds the same values in the GEMM's dtype.
        let mut embeddings = self.word_embeddings.embed(&token_ids)?;
        if let Some(token_type) = &self.token_type_embedding {
            embeddings = embeddings.broadcast_add(token_type)?;
        }
        let [mut hidden, mut normalized] = self
            .embedding_norm
            .forward_post_norm(&embeddings, Some(&self.position_embeddings.embed(&positions)?))?;
        let first_rows = Tensor::from_iter(
            sequences.iter().map(|sequence| sequence.first_row as u32),
            self.backend.get_device(),
        )?;
        let batched_attention = self.backend.is_batched().then(|| {
            let mapping = SlotMapping::for_uncached(sequences.iter().map(|sequence| sequence.slots.len()));
            BatchedAttention::new(mapping, self.attention_config, &self.backend)
        });
        if batched_attention.is_some() && !matches!(kv_cache_mode, KvCacheMode::Discard) {
            bail!("an encoder on a batched backend supports only KvCacheMode::Discard");
        }

        // The inputs write to one cache in order, so each can reuse the slots of those before it.
        let mut kv_cache = LayerKvCache::default();
        for (layer_index, layer) in self.layers.iter().enumerate() {
            if let KvCacheMode::Reuse(layer_caches) = kv_cache_mode {
                kv_cache.clone_from(&layer_caches[layer_index]);
            }
            let qkv = layer.qkv_proj.forward(&normalized, context)?;
            let mut head_outputs = match &batched_attention {
                Some(attention) => attention.forward(&qkv, None, None, false)?,
                None => compute_attention(
                    &qkv,
                    self.attention_config,
                    [(&mut kv_cache, &sequences[..])].into_iter(),
                )?,
            };
            if let KvCacheMode::Store(layer_caches) = &mut kv_cache_mode {
                layer_caches.push(std::mem::take(&mut kv_cache));
            }
            if layer_index + 1 == self.layers.len() {
                // The pooler reads only the first token of each input.
                head_outputs = head_outputs.index_select(&first_rows, 0)?;
                hidden = hidden.index_select(&first_rows, 0)?;
            }
            let attention_output = layer.o_proj.forward(&head_outputs, context)?;
            [hidden, normalized] =
                layer.attention_norm.forward_post_norm(&attention_output, Some(&hidden))?;
            let intermediate =
                self.activation.forward(&layer.up_proj.forward(&normalized, context)?, &self.backend)?;
            let mlp_output = layer.down_proj.forward(&intermediate, context)?;
            [hidden, normalized] = layer.mlp_norm.forward_post_norm(&mlp_output, Some(&hidden))?;
        }
        let pooled = (self.pooler_activation)(&self.pooler.forward(&normalized, context)?)?;
        self.classifier.forward(&pooled, &ForwardContext::default())
    }
}
