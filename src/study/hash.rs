//! Hashes and shuffles that are stable across releases and platforms.

use sha2::{Digest, Sha256};

/// The first 64 bits of the SHA-256 of `value` as JSON.
pub fn compute_hash(value: &impl serde::Serialize) -> u64 {
    let mut hash = Sha256::new();
    // Writing to a hasher cannot fail, and nor can serializing these types.
    let _ = serde_json::to_writer(&mut hash, value);
    hash.finalize()[..8].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub fn compute_fingerprint(value: &impl serde::Serialize) -> String {
    format!("{:016x}", compute_hash(value))
}

/// Sorts by a hash instead of using a random generator, so that the order is stable across releases.
pub fn shuffle<T>(items: &mut Vec<T>, seed: u64) {
    let mut indexed: Vec<_> = items.drain(..).enumerate().collect();
    indexed.sort_by_cached_key(|(index, _)| compute_hash(&(seed, index)));
    items.extend(indexed.into_iter().map(|(_, item)| item));
}
