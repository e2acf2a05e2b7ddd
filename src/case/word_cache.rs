//! Memoizes what a method that scores words derives from a tree, whatever the profile. The explorer ranks
//! every step several times after each key and each model output.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::fast::RandomState;

use super::NodeId;
use super::word_dependency::{Dependency, MissingWordData};
use crate::guidance::{SamplingParams, SelectiveRevision, StepExclusions, WordEvidence};

/// The evidence so far for a candidate, and what it lacks next.
pub type ResolvedWord = (Arc<WordEvidence>, Option<MissingWordData>);
/// The settings that every entry depends on.
pub(super) type CacheKey = (SamplingParams, SelectiveRevision);

#[derive(Debug, Default)]
pub(super) struct WordCache(Mutex<Entries>);

#[derive(Debug, Default)]
struct Entries {
    key: Option<CacheKey>,
    exclusions: HashMap<NodeId, StepExclusions, RandomState>,
    /// By node and candidate index.
    words: HashMap<(NodeId, usize), ResolvedWord, RandomState>,
    dependents: HashMap<Dependency, Vec<(NodeId, usize)>, RandomState>,
}

impl WordCache {
    /// Discards the entries of any other `key`.
    fn lock_entries(&self, key: CacheKey) -> MutexGuard<'_, Entries> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.key != Some(key) {
            *entries = Entries { key: Some(key), ..Entries::default() };
        }
        entries
    }

    pub(super) fn get_or_insert_exclusions(
        &self,
        key: CacheKey,
        node: NodeId,
        list_exclusions: impl FnOnce() -> StepExclusions,
    ) -> StepExclusions {
        self.lock_entries(key).exclusions.entry(node).or_insert_with(list_exclusions).clone()
    }

    pub(super) fn get_or_insert_word(
        &self,
        key: CacheKey,
        candidate: (NodeId, usize),
        resolve_word: impl FnOnce() -> (ResolvedWord, Vec<Dependency>),
    ) -> ResolvedWord {
        if let Some(word) = self.lock_entries(key).words.get(&candidate) {
            return word.clone();
        }
        // Without the lock, since a replacement resolves the model's own word.
        let (word, dependencies) = resolve_word();
        let mut entries = self.lock_entries(key);
        for dependency in dependencies {
            entries.dependents.entry(dependency).or_default().push(candidate);
        }
        entries.words.insert(candidate, word.clone());
        word
    }

    pub(super) fn invalidate_dependents(&mut self, dependency: &Dependency) {
        let entries = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        for candidate in entries.dependents.remove(dependency).into_iter().flatten() {
            entries.words.remove(&candidate);
        }
    }
}

/// A clone is empty, so that an autosave stays cheap.
impl Clone for WordCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// It is not part of a tree's value.
impl PartialEq for WordCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
