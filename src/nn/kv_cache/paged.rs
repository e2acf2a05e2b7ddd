//! The KV cache of the SIMD backend. A fork shares the pages of its prefix.

use std::slice;

use candle_core::{Result, Tensor};
use steerscope_kernels::attention::{AttentionConfig, SequenceSlots};

use super::traits::{KvCache, KvCacheBatch, KvCacheManager, downcast_cache};
use crate::nn::attention::{LayerKvCache, compute_attention};
use crate::nn::backend::Backend;
use crate::nn::rope::RotaryEmbedding;

pub struct PagedKvCacheManager {
    pub layer_count: usize,
    pub config: AttentionConfig,
}

struct PagedKvCache {
    layers: Vec<LayerKvCache>,
    length: usize,
}

struct PagedBatch<'a> {
    config: AttentionConfig,
    sequences: Vec<SequenceSlots>,
    /// One per sequence, or `None` in an uncached batch.
    caches: Option<Vec<&'a mut PagedKvCache>>,
}

impl KvCache for PagedKvCache {
    /// The buffers grow when the slots are written.
    fn append(&mut self, token_count: usize) {
        self.length += token_count;
    }

    fn fork(&self, length: usize) -> Box<dyn KvCache> {
        let layers = self.layers.iter().map(|layer| layer.copy_prefix(length)).collect();
        Box::new(Self { layers, length })
    }

    fn truncate(&mut self, length: usize) {
        if length < self.length {
            self.layers.iter_mut().for_each(|layer| layer.truncate(length));
            self.length = length;
        }
    }
}

impl KvCacheManager for PagedKvCacheManager {
    fn create_cache(&self) -> Box<dyn KvCache> {
        let layers = vec![LayerKvCache::default(); self.layer_count];
        Box::new(PagedKvCache { layers, length: 0 })
    }

    fn prepare_batch<'a>(
        &'a self,
        entries: Vec<(&'a mut dyn KvCache, usize)>,
    ) -> Result<Box<dyn KvCacheBatch + 'a>> {
        let (mut caches, mut slot_ranges) = (Vec::new(), Vec::new());
        for (cache, token_count) in entries {
            let cache = downcast_cache::<PagedKvCache>(cache)?;
            slot_ranges.push(cache.length - token_count..cache.length);
            caches.push(cache);
        }
        let sequences = assign_rows(slot_ranges);
        Ok(Box::new(PagedBatch { config: self.config, sequences, caches: Some(caches) }))
    }

    fn prepare_uncached_batch(&self, lengths: &[usize]) -> Box<dyn KvCacheBatch + '_> {
        let sequences = assign_rows(lengths.iter().map(|&length| 0..length));
        Box::new(PagedBatch { config: self.config, sequences, caches: None })
    }
}

/// Gives each sequence one batch row per slot, in order.
fn assign_rows(slot_ranges: impl IntoIterator<Item = std::ops::Range<usize>>) -> Vec<SequenceSlots> {
    let sequences = slot_ranges.into_iter().scan(0, |row_count, slots| {
        let first_row = std::mem::replace(row_count, *row_count + slots.len());
        Some(SequenceSlots { first_row, slots: slots.collect() })
    });
    sequences.collect()
}

impl KvCacheBatch for PagedBatch<'_> {
    fn attend(
        &mut self,
        qkv: &Tensor,
        rope: Option<&RotaryEmbedding>,
        layer_index: usize,
        is_sliding: bool,
    ) -> Result<Tensor> {
        let rotated = rope.map(|rope| rope.forward(qkv, self.config, &Backend::Simd)).transpose()?;
        let (qkv, sequences) = (rotated.as_ref().unwrap_or(qkv), self.sequences.iter().map(slice::from_ref));
        let config = AttentionConfig {
            sliding_window: self.config.sliding_window.filter(|_| is_sliding),
            ..self.config
        };
        match &mut self.caches {
            Some(caches) => {
                let layers = caches.iter_mut().map(|cache| &mut cache.layers[layer_index]);
                compute_attention(qkv, config, layers.zip(sequences))
            }
            None => {
                let mut scratch_layers = vec![LayerKvCache::default(); sequences.len()];
                compute_attention(qkv, config, scratch_layers.iter_mut().zip(sequences))
            }
        }
    }
}
