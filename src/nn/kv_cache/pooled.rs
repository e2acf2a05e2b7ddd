//! The KV cache of the candle backend: one preallocated pool of slots for all sequences of a decoder.
//!
//! A slot is written once and reference-counted, so a fork shares the slots of its prefix.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{Result, Tensor};
use steerscope_kernels::attention::AttentionConfig;

use super::traits::{KvCache, KvCacheBatch, KvCacheManager, downcast_cache};
use crate::nn::backend::{Backend, INITIAL_POOL_BYTES};
use crate::nn::batched_attention::{BatchedAttention, get_slot_width};
use crate::nn::rope::RotaryEmbedding;
use crate::nn::slot_mapping::SlotMapping;

/// In host memory a pool is cheap to grow, so it starts small.
const INITIAL_HOST_SLOT_COUNT: usize = 16;

pub struct KvPool {
    state: Arc<Mutex<PoolState>>,
    config: AttentionConfig,
    backend: Backend,
}

struct PoolState {
    /// For each layer, `[slots, slot_width]`.
    layers: Vec<Tensor>,
    /// For each slot that has ever been allocated, the number of caches that hold it.
    reference_counts: Vec<u32>,
    free_slots: Vec<u32>,
}

/// The slot table of one sequence.
struct PooledKvCache {
    slots: Vec<u32>,
    state: Arc<Mutex<PoolState>>,
}

struct PooledBatch<'a> {
    attention: BatchedAttention<'a>,
    /// The pool's tensor for each layer. Empty in an uncached batch.
    layers: Vec<Tensor>,
}

fn lock_state(state: &Mutex<PoolState>) -> MutexGuard<'_, PoolState> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl KvPool {
    pub fn new(layer_count: usize, config: AttentionConfig, backend: &Backend) -> Result<Self> {
        let (slot_width, dtype, device) =
            (get_slot_width(config, backend), backend.get_dtype(), backend.get_device());
        let slot_bytes = (layer_count * slot_width * dtype.size_in_bytes()).max(1);
        let slot_count =
            if device.is_cpu() { INITIAL_HOST_SLOT_COUNT } else { INITIAL_POOL_BYTES.div_ceil(slot_bytes) };
        let layers = (0..layer_count).map(|_| Tensor::zeros((slot_count, slot_width), dtype, device));
        let layers = layers.collect::<Result<_>>()?;
        let state = PoolState { layers, reference_counts: Vec::new(), free_slots: Vec::new() };
        Ok(Self { state: Arc::new(state.into()), config, backend: backend.clone() })
    }

    /// The tensor of each layer, grown if necessary to hold every allocated slot.
    fn reserve_layers(&self) -> Result<Vec<Tensor>> {
        let state = &mut *lock_state(&self.state);
        for layer in &mut state.layers {
            let (capacity, required) = (layer.dim(0)?, state.reference_counts.len());
            if capacity < required {
                *layer = layer.pad_with_zeros(0, 0, required.max(2 * capacity) - capacity)?;
            }
        }
        Ok(state.layers.clone())
    }

    fn build_batch(&self, mapping: SlotMapping, layers: Vec<Tensor>) -> Box<dyn KvCacheBatch + '_> {
        Box::new(PooledBatch {
            attention: BatchedAttention::new(mapping, self.config, &self.backend),
            layers,
        })
    }
}

impl KvCacheManager for KvPool {
    fn create_cache(&self) -> Box<dyn KvCache> {
        Box::new(PooledKvCache { slots: Vec::new(), state: self.state.clone() })
    }

    fn prepare_batch<'a>(
        &'a self,
        entries: Vec<(&'a mut dyn KvCache, usize)>,
    ) -> Result<Box<dyn KvCacheBatch + 'a>> {
        let mut mapping = SlotMapping::default();
        for (cache, token_count) in entries {
            mapping.push_sequence(token_count, downcast_cache::<PooledKvCache>(cache)?.slots.iter().copied());
        }
        Ok(self.build_batch(mapping, self.reserve_layers()?))
    }

    fn prepare_uncached_batch(&self, lengths: &[usize]) -> Box<dyn KvCacheBatch + '_> {
        self.build_batch(SlotMapping::for_uncached(lengths.iter().copied()), Vec::new())
    }
}

impl KvCache for PooledKvCache {
    fn append(&mut self, token_count: usize) {
        let state = &mut *lock_state(&self.state);
        for _ in 0..token_count {
            let slot = state.free_slots.pop().unwrap_or_else(|| {
                state.reference_counts.push(0);
                state.reference_counts.len() as u32 - 1
            });
            state.reference_counts[slot as usize] = 1;
            self.slots.push(slot);
        }
    }

    fn fork(&self, length: usize) -> Box<dyn KvCache> {
        let (slots, mut state) = (self.slots[..length].to_vec(), lock_state(&self.state));
        slots.iter().for_each(|&slot| state.reference_counts[slot as usize] += 1);
        Box::new(Self { slots, state: self.state.clone() })
    }

    fn truncate(&mut self, length: usize) {
        let state = &mut *lock_state(&self.state);
        for slot in self.slots.drain(length.min(self.slots.len())..) {
            state.reference_counts[slot as usize] -= 1;
            state.free_slots.extend((state.reference_counts[slot as usize] == 0).then_some(slot));
        }
    }
}

impl Drop for PooledKvCache {
    fn drop(&mut self) {
        self.truncate(0);
    }
}

impl KvCacheBatch for PooledBatch<'_> {
    fn attend(
        &mut self,
        qkv: &Tensor,
        rope: Option<&RotaryEmbedding>,
        layer_index: usize,
        is_sliding: bool,
    ) -> Result<Tensor> {
        self.attention.forward(qkv, rope, self.layers.get(layer_index), is_sliding)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::*;

    fn get_slots(cache: &mut dyn KvCache) -> Vec<u32> {
        downcast_cache::<PooledKvCache>(cache).unwrap().slots.clone()
    }

    #[test]
    fn shared_slot_is_reused_only_after_its_last_cache_is_dropped() {
        let config = AttentionConfig {
            num_heads: 1,
            num_kv_heads: 1,
            head_dim: 2,
            is_causal: true,
            sliding_window: None,
        };
        let pool = KvPool::new(1, config, &Backend::Candle(Device::Cpu, DType::F32)).unwrap();
        let allocate_cache = |token_count| {
            let mut cache = pool.create_cache();
            cache.append(token_count);
            cache
        };
        let parent = allocate_cache(3);
        let mut fork = parent.fork(2);
        drop(parent);
        let mut unrelated = allocate_cache(2);
        assert_eq!([get_slots(&mut *fork), get_slots(&mut *unrelated)], [[0, 1], [2, 3]]);
        drop(fork);
        assert_eq!(get_slots(&mut *allocate_cache(3)), [1, 0, 4]);
    }
}
