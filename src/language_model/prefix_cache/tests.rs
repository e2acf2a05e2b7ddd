//! Reuse and eviction of KV caches.

use super::PrefixCache;
use crate::models::{Decoder, SequenceCache, SequenceInput};
use crate::testing::checkpoints::load_language_model;
use crate::testing::get_model_directory;
use crate::token::TokenId;

/// 2 layers × K and V × 2 heads × 8 dimensions × 4 bytes.
const BYTES_PER_TOKEN: usize = 256;
const SEQUENCE_LENGTH: usize = 10;

/// Sequences with different `id`s share no prefix.
fn build_cache(id: u32, decoder: &Decoder) -> SequenceCache {
    let mut cache = SequenceCache::default();
    decoder
        .forward(&mut [SequenceInput {
            tokens: &[TokenId(id); SEQUENCE_LENGTH],
            cache: &mut cache,
            adapter: None,
        }])
        .unwrap();
    cache
}

/// Looks up a shorter prefix, which forks a cache and does not count as a use of it.
fn list_cached_ids(caches: &mut PrefixCache) -> Vec<u32> {
    (0..10).filter(|&id| !caches.acquire(&[TokenId(id); 3], &[]).get_tokens().is_empty()).collect()
}

#[test]
fn the_least_recently_used_cache_is_evicted_first() {
    let (decoder, mut caches) =
        (&load_language_model(&get_model_directory("llama")).decoder, PrefixCache::default());
    let max_bytes = 3 * SEQUENCE_LENGTH * BYTES_PER_TOKEN;
    for id in [1, 2, 3] {
        caches.release(vec![build_cache(id, decoder)], decoder, max_bytes);
    }
    assert_eq!(list_cached_ids(&mut caches), [1, 2, 3]);

    let reused = caches.acquire(&[TokenId(1); SEQUENCE_LENGTH + 1], &[]);
    assert_eq!(reused.get_tokens().len(), SEQUENCE_LENGTH);
    assert_eq!(list_cached_ids(&mut caches), [2, 3]);
    caches.release(vec![reused], decoder, max_bytes);
    caches.release(vec![build_cache(4, decoder)], decoder, max_bytes);
    assert_eq!(list_cached_ids(&mut caches), [1, 3, 4]);

    caches.release(Vec::new(), decoder, max_bytes - 1);
    assert_eq!(list_cached_ids(&mut caches), [1, 4]);
}

#[test]
fn the_caches_of_the_last_batch_are_retained_above_the_limit() {
    let (decoder, mut caches) =
        (&load_language_model(&get_model_directory("llama")).decoder, PrefixCache::default());
    for ids in [[1, 2], [3, 4]] {
        caches.release(ids.map(|id| build_cache(id, decoder)).into(), decoder, 0);
        assert_eq!(list_cached_ids(&mut caches), ids);
    }
}

/// Each new prompt searches the idle caches, so without this bound a study takes quadratic time.
#[test]
fn the_number_of_idle_caches_is_bounded_whatever_their_size() {
    let (decoder, mut caches) =
        (&load_language_model(&get_model_directory("llama")).decoder, PrefixCache::default());
    for id in 0..135 {
        caches.release(vec![build_cache(id, decoder)], decoder, usize::MAX);
    }
    assert_eq!(list_cached_ids(&mut caches), [7, 8, 9]);
}
