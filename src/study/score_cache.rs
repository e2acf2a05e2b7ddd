//! A disk cache of scores, so that a repeated or resumed run does not recompute them.

use std::collections::{HashMap, HashSet};

use super::Error;
use super::hash::compute_fingerprint;
use crate::classifier::judge::Judge;
use crate::labels::Scores;
use crate::progress::ProgressReporter;
use crate::storage::{Storage, append_lines, create_private_directory};

const SAVE_INTERVAL: usize = 64;

/// `None` for a text that a server could not score. The cache holds hashes, and no text.
pub fn score_with_cache(
    judge: &mut Judge,
    texts: &[&str],
    storage: &Storage,
    reporter: &dyn ProgressReporter,
) -> Result<Vec<Option<Scores>>, Error> {
    let directory = storage.cache_directory.join("scores");
    let path = directory
        .join(format!("{}.jsonl", compute_fingerprint(&(judge.get_revision(reporter)?, &judge.config.name))));
    let contents = std::fs::read(&path).unwrap_or_default();
    let mut cache: HashMap<String, Scores> =
        contents.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let (keys, mut seen): (Vec<_>, _) = (texts.iter().map(compute_fingerprint).collect(), HashSet::new());
    let missing: Vec<_> =
        keys.iter().zip(texts).filter(|(key, _)| !cache.contains_key(*key) && seen.insert(*key)).collect();

    for (index, batch) in missing.chunks(SAVE_INTERVAL).enumerate() {
        reporter.set_progress(
            &format!("Scoring with {}", judge.config.name),
            index * SAVE_INTERVAL,
            missing.len(),
        );
        let results =
            judge.score_texts(&batch.iter().map(|(_, text)| **text).collect::<Vec<_>>(), reporter)?;
        let scored: Vec<_> = batch
            .iter()
            .zip(results)
            .filter_map(|((key, _), scores)| Some(((*key).clone(), scores.ok()?)))
            .collect();
        // A failed cache write only costs a later recomputation.
        let lines = scored.iter().filter_map(|entry| serde_json::to_string(entry).ok());
        let _ = create_private_directory(&directory).and_then(|()| append_lines(&path, lines));
        cache.extend(scored);
    }
    // The cache does not store which labels rise together.
    let labels = judge.get_labels(reporter)?;
    cache.values_mut().for_each(|scores| *scores = Scores::from_fn(labels, |label| scores[label]));
    Ok(keys.iter().map(|key| cache.get(key).cloned()).collect())
}
