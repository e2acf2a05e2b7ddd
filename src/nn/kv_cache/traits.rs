//! The interface between a decoder and the KV cache of a backend.

use std::any::Any;

use candle_core::{Error, Result, Tensor};

use crate::nn::rope::RotaryEmbedding;

/// The keys and values of one sequence in every layer, with one slot per token. Dropping it evicts them.
pub trait KvCache: Any + Send + Sync {
    /// Allocates slots for `token_count` more tokens, which [`KvCacheBatch::attend`] then writes.
    fn append(&mut self, token_count: usize);

    /// A cache of the first `length` tokens. Later changes to either cache do not affect the other.
    fn fork(&self, length: usize) -> Box<dyn KvCache>;

    /// Evicts every token after the first `length`.
    fn truncate(&mut self, length: usize);
}

/// Creates the KV caches of one decoder, and batches them for a forward pass.
pub trait KvCacheManager: Send + Sync {
    fn create_cache(&self) -> Box<dyn KvCache>;

    /// Each entry is a cache from this manager, and the number of tokens just appended to it.
    fn prepare_batch<'a>(
        &'a self,
        entries: Vec<(&'a mut dyn KvCache, usize)>,
    ) -> Result<Box<dyn KvCacheBatch + 'a>>;

    /// A batch of whole sequences that caches nothing, and therefore has a backward pass.
    fn prepare_uncached_batch(&self, lengths: &[usize]) -> Box<dyn KvCacheBatch + '_>;
}

/// The KV caches of one forward pass.
pub trait KvCacheBatch {
    /// Applies `rope` to the fused projection `qkv`, writes its keys and values to the caches at
    /// `layer_index`, and returns the attention output. The sliding window applies only if `is_sliding`.
    fn attend(
        &mut self,
        qkv: &Tensor,
        rope: Option<&RotaryEmbedding>,
        layer_index: usize,
        is_sliding: bool,
    ) -> Result<Tensor>;
}

/// Recovers a manager's own cache type.
pub(super) fn downcast_cache<T: KvCache>(cache: &mut dyn KvCache) -> Result<&mut T> {
    (cache as &mut dyn Any)
        .downcast_mut()
        .ok_or_else(|| Error::msg("the KV cache belongs to another backend"))
}
