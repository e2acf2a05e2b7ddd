//! An LRU cache of the KV caches of recent prefixes, bounded in bytes.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use foldhash::fast::RandomState;

use crate::models::{Decoder, SequenceCache};
use crate::token::TokenId;

/// Each new prompt searches the idle caches, so their number is bounded as well as their size.
const MAX_IDLE_COUNT: usize = 128;

#[derive(Default)]
pub struct PrefixCache {
    /// Keyed by their tokens. Each has the value that `clock` had when it was released.
    /// A step hashes every prefix twice, so the hasher is a fast one.
    idle_caches: HashMap<Vec<TokenId>, (u64, SequenceCache), RandomState>,
    clock: u64,
}

impl PrefixCache {
    /// Returns a cache of the longest cached prefix of `tokens`. That excludes the last token, whose
    /// logits the caller needs. The result may be a fork of one of `active_caches`.
    pub fn acquire(&mut self, tokens: &[TokenId], active_caches: &[SequenceCache]) -> SequenceCache {
        let prefix = &tokens[..tokens.len() - 1];
        // The common case, a sequence that grew by one token, needs no search.
        if let Some((_, cache)) = self.idle_caches.remove(prefix) {
            return cache;
        }
        let idle_entries = self.idle_caches.values().map(|(timestamp, cache)| (Some(*timestamp), cache));
        let entries = idle_entries.chain(active_caches.iter().map(|cache| (None, cache)));
        let matches = entries.map(|(timestamp, cache)| {
            let shared_count = cache.get_tokens().iter().zip(prefix).take_while(|(a, b)| a == b).count();
            // Any other cache is forked, so that it remains available to its own sequence.
            let is_extendable = timestamp.is_some() && shared_count == cache.get_tokens().len();
            ((shared_count, is_extendable, timestamp), cache)
        });
        match matches.max_by_key(|(key, _)| *key) {
            Some(((shared_count, true, _), _)) => {
                self.idle_caches.remove(&prefix[..shared_count]).unwrap_or_default().1
            }
            Some(((shared_count, false, _), cache)) => cache.fork(shared_count),
            None => SequenceCache::default(),
        }
    }

    /// Stores `caches`, then evicts older ones, least recently used first, down to `max_bytes` and
    /// [`MAX_IDLE_COUNT`].
    pub fn release(&mut self, caches: Vec<SequenceCache>, decoder: &Decoder, max_bytes: usize) {
        let first_new_timestamp = self.clock;
        for cache in caches {
            self.idle_caches.insert(cache.get_tokens().to_vec(), (self.clock, cache));
            self.clock += 1;
        }
        let entries = self.idle_caches.values();
        let mut sizes: Vec<_> =
            entries.map(|(timestamp, cache)| (*timestamp, decoder.compute_cache_bytes(cache))).collect();
        sizes.sort_unstable();
        let mut total_bytes: usize = sizes.iter().map(|(_, bytes)| bytes).sum();
        let excess_count = sizes.len().saturating_sub(MAX_IDLE_COUNT);
        let oldest_retained = sizes.into_iter().enumerate().find_map(|(index, (timestamp, bytes))| {
            let is_retained =
                timestamp >= first_new_timestamp || (total_bytes <= max_bytes && index >= excess_count);
            total_bytes -= bytes;
            is_retained.then_some(timestamp)
        });
        self.idle_caches
            .retain(|_, (timestamp, _)| oldest_retained.is_some_and(|oldest| *timestamp >= oldest));
    }
}
