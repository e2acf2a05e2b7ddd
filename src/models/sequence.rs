//! The input of a decoder's forward pass, and the state that it keeps between passes.

use crate::checkpoint::adapter::LoraAdapter;
use crate::nn::{KvCache, KvCacheManager};
use crate::token::TokenId;

/// The tokens of one sequence that a decoder has processed, with their KV cache.
#[derive(Default)]
pub struct SequenceCache {
    tokens: Vec<TokenId>,
    /// Created by the first forward pass, since its type depends on the decoder's backend.
    kv_cache: Option<Box<dyn KvCache>>,
}

/// One sequence of a batch.
pub struct SequenceInput<'a> {
    /// The tokens that follow those in `cache`. Must not be empty.
    pub tokens: &'a [TokenId],
    pub cache: &'a mut SequenceCache,
    /// Must be the same in every forward pass over `cache`.
    pub adapter: Option<&'a LoraAdapter>,
}

impl SequenceCache {
    pub fn get_tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// An independent cache of the first `length` tokens.
    pub fn fork(&self, length: usize) -> Self {
        let kv_cache = self.kv_cache.as_ref().map(|kv_cache| kv_cache.fork(length));
        Self { tokens: self.tokens[..length].to_vec(), kv_cache }
    }
}

impl SequenceInput<'_> {
    pub(super) fn get_positions(&self) -> impl Iterator<Item = u32> + use<> {
        (self.cache.tokens.len() as u32..).take(self.tokens.len())
    }

    /// Allocates a KV cache slot for each of `tokens`. Returns the cache and the number of new slots.
    pub(super) fn allocate_slots(&mut self, manager: &dyn KvCacheManager) -> (&mut dyn KvCache, usize) {
        let kv_cache = self.cache.kv_cache.get_or_insert_with(|| manager.create_cache());
        // A failed forward pass leaves slots that were allocated but never committed.
        kv_cache.truncate(self.cache.tokens.len());
        kv_cache.append(self.tokens.len());
        (kv_cache.as_mut(), self.tokens.len())
    }

    /// Records that the forward pass has written the keys and values of `tokens`.
    pub(super) fn commit_tokens(&mut self) {
        self.cache.tokens.extend(self.tokens);
    }
}
