//! The forward pass of every decoder architecture: a pre-norm transformer over ragged batches.

use candle_core::{Result, Tensor};

use super::sequence::{SequenceCache, SequenceInput};
use crate::checkpoint::adapter::LoraAdapter;
use crate::nn::{
    Activation, AttentionConfig, Backend, ForwardContext, KvCacheBatch, KvCacheManager, Linear, LinearSpec,
    Norm, RopeConfig, RotaryEmbedding, compute_cross_entropy, create_kv_cache_manager,
};
use crate::token::TokenId;

const LM_HEAD: &str = "lm_head";

/// What the loader of an architecture builds from a checkpoint.
pub(super) struct DecoderWeights {
    /// The loader may change the dtype of the backend that it was given.
    pub backend: Backend,
    pub token_embedding: Linear,
    /// Multiplies the input embeddings.
    pub embedding_scale: Option<f64>,
    pub position_embedding: PositionEmbedding,
    /// The order in which attention reads the columns of the QKV projection.
    pub qkv_permutation: Option<Tensor>,
    pub attention_config: AttentionConfig,
    pub activation: Activation,
    pub layers: Vec<DecoderLayer>,
    pub final_norm: Norm,
    /// `None` if it is tied to `token_embedding`.
    pub lm_head: Option<Linear>,
    pub context_length: usize,
}

pub(super) enum PositionEmbedding {
    Learned(Linear),
    Rotary(Vec<RopeConfig>),
}

pub(super) struct DecoderLayer {
    pub attention_norm: Norm,
    pub qkv_proj: Linear,
    /// Qwen3 normalizes the queries and the keys of each head.
    pub qk_norms: Option<[Norm; 2]>,
    /// Within [`PositionEmbedding::Rotary`]. `None` for a layer without RoPE.
    pub rope_index: Option<usize>,
    /// Whether the sliding window of the attention config applies.
    pub is_sliding: bool,
    pub o_proj: Linear,
    pub mlp_norm: Norm,
    /// For a gated activation, `gate_proj` fused with `up_proj`.
    pub up_proj: Linear,
    pub down_proj: Linear,
    /// Gemma normalizes the outputs of attention and of the MLP.
    pub output_norms: Option<[Norm; 2]>,
}

pub struct Decoder {
    weights: DecoderWeights,
    kv_cache_manager: Box<dyn KvCacheManager>,
}

impl Decoder {
    pub(super) fn new(mut weights: DecoderWeights) -> Result<Self> {
        let lm_head = weights.lm_head.as_mut().unwrap_or(&mut weights.token_embedding);
        lm_head.ensure_f32_output()?;
        // An adapter targets a tied embedding as `lm_head`, and does not change the input embeddings.
        lm_head.set_name(LM_HEAD);
        let kv_cache_manager =
            create_kv_cache_manager(weights.layers.len(), weights.attention_config, &weights.backend)?;
        Ok(Self { weights, kv_cache_manager })
    }

    /// The maximum sequence length, in tokens.
    pub fn get_context_length(&self) -> usize {
        self.weights.context_length
    }

    pub fn get_backend(&self) -> &Backend {
        &self.weights.backend
    }

    /// The number of logits, which may exceed the size of the tokenizer's vocabulary.
    pub fn get_vocab_size(&self) -> usize {
        self.get_lm_head().get_out_features()
    }

    /// For each layer, the linear layers that an adapter can target.
    pub fn list_linear_specs(&self) -> Vec<Vec<LinearSpec>> {
        let list_specs = |layer: &DecoderLayer| {
            [&layer.qkv_proj, &layer.o_proj, &layer.up_proj, &layer.down_proj].map(Linear::get_specs).concat()
        };
        self.weights.layers.iter().map(list_specs).collect()
    }

    pub fn get_lm_head_spec(&self) -> LinearSpec {
        self.get_lm_head().get_specs()[0].clone()
    }

    /// The size of the keys and values in `cache`, counting slots that it shares with forks.
    pub fn compute_cache_bytes(&self, cache: &SequenceCache) -> usize {
        let AttentionConfig { num_kv_heads, head_dim, .. } = self.weights.attention_config;
        let element_count =
            cache.get_tokens().len() * self.weights.layers.len() * 2 * num_kv_heads * head_dim;
        element_count * self.get_backend().get_dtype().size_in_bytes()
    }

    /// Runs [`Self::forward`], and returns the f32 logits after the last token of each input.
    pub fn compute_logits(&self, inputs: &mut [SequenceInput]) -> Result<Tensor> {
        let last_rows = inputs.iter().scan(0, |row_count, input| {
            *row_count += input.tokens.len() as u32;
            Some(*row_count - 1)
        });
        // Uploaded before the forward pass, because an upload may wait for the kernels queued before it.
        let last_rows = Tensor::from_iter(last_rows, self.get_backend().get_device())?;
        let hidden = self.forward(inputs)?.index_select(&last_rows, 0)?;
        self.apply_lm_head(
            &hidden,
            &ForwardContext::for_sequences(inputs.iter().map(|input| (1, input.adapter))),
        )
    }

    /// The negative log-likelihood of every token but the first of each sequence, as `[tokens, 1]`.
    pub fn compute_cross_entropy(
        &self,
        sequences: &[&[TokenId]],
        adapter: Option<&LoraAdapter>,
    ) -> Result<Tensor> {
        let lengths: Vec<_> = sequences.iter().map(|sequence| sequence.len() - 1).collect();
        let positions: Vec<_> = lengths.iter().flat_map(|&length| 0..length as u32).collect();
        let pairs = sequences.iter().flat_map(|sequence| sequence.windows(2));
        let (token_ids, targets): (Vec<_>, Vec<_>) = pairs.map(|pair| (pair[0].0, pair[1].0)).unzip();
        let context = ForwardContext::for_sequences([(targets.len(), adapter)]);
        let mut batch = self.kv_cache_manager.prepare_uncached_batch(&lengths);
        let hidden = self.forward_layers(&token_ids, &positions, batch.as_mut(), &context)?;
        compute_cross_entropy(&self.apply_lm_head(&hidden, &context)?, targets, self.get_backend())
    }

    /// Runs `inputs` as one ragged batch and extends their caches. Returns the last hidden state of every token.
    pub fn forward(&self, inputs: &mut [SequenceInput]) -> Result<Tensor> {
        let context =
            ForwardContext::for_sequences(inputs.iter().map(|input| (input.tokens.len(), input.adapter)));
        let token_ids: Vec<_> = inputs.iter().flat_map(|input| input.tokens).map(|token| token.0).collect();
        let positions: Vec<_> = inputs.iter().flat_map(SequenceInput::get_positions).collect();
        let manager = self.kv_cache_manager.as_ref();
        let entries = inputs.iter_mut().map(|input| input.allocate_slots(manager)).collect();
        let hidden =
            self.forward_layers(&token_ids, &positions, manager.prepare_batch(entries)?.as_mut(), &context)?;
        inputs.iter_mut().for_each(SequenceInput::commit_tokens);
        Ok(hidden)
    }

    fn forward_layers(
        &self,
        token_ids: &[u32],
        positions: &[u32],
        batch: &mut dyn KvCacheBatch,
        context: &ForwardContext,
    ) -> Result<Tensor> {
        let DecoderWeights { backend, token_embedding, position_embedding, activation, layers, .. } =
            &self.weights;
        // Each norm adds `update`, the output of the previous sublayer, to the residual stream.
        let mut update = token_embedding.embed(token_ids)?;
        if let Some(scale) = self.weights.embedding_scale {
            update = (update * scale)?;
        }
        let (mut residual, ropes) = match position_embedding {
            PositionEmbedding::Learned(table) => (Some(table.embed(positions)?), Vec::new()),
            PositionEmbedding::Rotary(configs) => {
                let ropes = configs.iter().map(|config| RotaryEmbedding::new(positions, config, backend));
                (None, ropes.collect::<Result<_>>()?)
            }
        };
        for (layer_index, layer) in layers.iter().enumerate() {
            let normalize_output = |output: Tensor, index: usize| match &layer.output_norms {
                Some(norms) => norms[index].forward_post_norm(&output, None).map(|[output, _]| output),
                None => Ok(output),
            };
            let [hidden, normalized] = layer.attention_norm.forward_pre_norm(&update, residual.as_ref())?;
            let mut qkv = layer.qkv_proj.forward(&normalized, context)?;
            if let Some(qk_norms) = &layer.qk_norms {
                qkv = self.apply_qk_norms(&qkv, qk_norms)?;
            }
            if let Some(permutation) = &self.weights.qkv_permutation {
                qkv = qkv.index_select(permutation, 1)?;
            }
            let rope = layer.rope_index.map(|index| &ropes[index]);
            let head_outputs = batch.attend(&qkv, rope, layer_index, layer.is_sliding)?;
            let attention_output = normalize_output(layer.o_proj.forward(&head_outputs, context)?, 0)?;
            let [hidden, normalized] = layer.mlp_norm.forward_pre_norm(&attention_output, Some(&hidden))?;
            let intermediate = activation.forward(&layer.up_proj.forward(&normalized, context)?, backend)?;
            update = normalize_output(layer.down_proj.forward(&intermediate, context)?, 1)?;
            residual = Some(hidden);
        }
        residual.map_or_else(|| Ok(update.clone()), |residual| residual + &update)
    }

    fn get_lm_head(&self) -> &Linear {
        self.weights.lm_head.as_ref().unwrap_or(&self.weights.token_embedding)
    }

    fn apply_lm_head(&self, hidden: &Tensor, context: &ForwardContext) -> Result<Tensor> {
        let [_, normalized] = self.weights.final_norm.forward_pre_norm(hidden, None)?;
        self.get_lm_head().forward(&normalized, context)
    }

    fn apply_qk_norms(&self, qkv: &Tensor, [query_norm, key_norm]: &[Norm; 2]) -> Result<Tensor> {
        let AttentionConfig { num_heads, num_kv_heads, head_dim, .. } = self.weights.attention_config;
        let select_heads = |first_head: usize, head_count: usize| {
            qkv.narrow(1, first_head * head_dim, head_count * head_dim)
        };
        let normalize_heads = |heads: Tensor, norm: &Norm| {
            let [normalized, _] = norm.forward_post_norm(&heads.reshape(((), head_dim))?, None)?;
            normalized.reshape(heads.shape())
        };
        let queries = normalize_heads(select_heads(0, num_heads)?, query_norm)?;
        let keys = normalize_heads(select_heads(num_heads, num_kv_heads)?, key_norm)?;
        let values = select_heads(num_heads + num_kv_heads, num_kv_heads)?;
        Tensor::cat(&[queries, keys, values], 1)?.contiguous()
    }
}
