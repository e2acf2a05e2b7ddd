//! Attention over ragged batches on the CPU kernels, with one KV cache for each sequence.

use candle_core::{Result, Tensor, bail};
use steerscope_kernels::attention::{self as simd, AttentionConfig, SequenceSlots};
use steerscope_kernels::backward;
use steerscope_kernels::kv_pages::HeadKvCache;

use super::custom_op;

/// The keys and values of one sequence in one layer.
#[derive(Clone, Default)]
pub struct LayerKvCache(Vec<HeadKvCache>);

impl LayerKvCache {
    /// The first `slot_count` slots. The pages are shared until either cache writes to them.
    pub fn copy_prefix(&self, slot_count: usize) -> Self {
        let mut copy = self.clone();
        copy.truncate(slot_count);
        copy
    }

    pub fn truncate(&mut self, slot_count: usize) {
        self.0.iter_mut().for_each(|head| head.truncate(slot_count));
    }
}

pub(super) fn check_qkv_width(input: &Tensor, config: AttentionConfig) -> Result<()> {
    let (actual, expected) = (input.dim(1)?, (config.num_heads + 2 * config.num_kv_heads) * config.head_dim);
    if actual != expected {
        bail!("the QKV projection has {actual} outputs; expected {expected} for the heads in config.json");
    }
    Ok(())
}

/// `input` is the fused QKV projection. The sequences of each entry of `caches` write to and attend over its
/// cache in order.
pub fn compute_attention<'a>(
    input: &Tensor,
    config: AttentionConfig,
    caches: impl Iterator<Item = (&'a mut LayerKvCache, &'a [SequenceSlots])>,
) -> Result<Tensor> {
    check_qkv_width(input, config)?;
    let mut tracked_sequences = Vec::new();
    let caches = caches.map(|(LayerKvCache(head_caches), sequences)| {
        head_caches.resize_with(config.num_kv_heads, HeadKvCache::default);
        tracked_sequences.extend(sequences.iter().filter(|_| input.track_op()).cloned());
        (head_caches.as_mut_slice(), sequences)
    });
    let caches = caches.collect();
    let length =
        tracked_sequences.iter().map(|sequence: &SequenceSlots| sequence.slots.len()).max().unwrap_or(0);
    if let Some(window) = config.sliding_window.filter(|&window| length > window) {
        bail!("a training text has {length} tokens, and sliding_window is {window}; lower --max-tokens");
    }
    let backward = move |input: &[f32], grad_output: &[f32]| {
        backward::attention_backward(input, grad_output, config, &tracked_sequences)
    };
    custom_op::run_kernel(input, |input| simd::compute_attention(input, config, caches), || backward)
}
