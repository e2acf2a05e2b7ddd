//! The encoder as a [`SequenceClassifier`], with a score cache, estimates and `--fast`.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use super::encoder::{EncoderClassifier, Precision, ReferenceKvCache, TokenizedText};
use super::traits::{ClassifierOutput, SequenceClassifier, TextResult};
use crate::error::Error;
use crate::labels::{LabelSet, Scores};
use crate::progress::ProgressReporter;

/// In texts. A text recurs only within a step or two, so clearing a full cache loses few hits.
const SCORE_CACHE_CAPACITY: usize = 2048;
/// Enough for the sequences that a comparison decodes alternately.
const MAX_REFERENCE_CACHES: usize = 4;
/// With `--fast`, a shorter prefix reuses no keys or values, since one more token changes all of them.
const FAST_MIN_TOKENS: usize = 16;
/// With `--fast`, the reference pass is repeated at multiples of this many tokens. Each candidate
/// recomputes only the tokens after it.
const FAST_REFERENCE_STRIDE: usize = 4;

pub struct CachingEncoder {
    encoder: EncoderClassifier,
    /// Exact scores of each text's last window. Texts with the same tokens share an entry.
    score_cache: HashMap<TokenizedText, Scores>,
    /// For `--fast`, the least recently used first.
    references: Vec<ReferenceKvCache>,
}

impl CachingEncoder {
    pub fn new(encoder: EncoderClassifier) -> Self {
        Self { encoder, score_cache: HashMap::new(), references: Vec::new() }
    }

    /// The cached scores of `text`, if its last window is all of it.
    fn find_sequence_scores(&self, text: &TokenizedText) -> Option<&Scores> {
        self.score_cache.get(text).filter(|_| self.encoder.fits_in_window(text))
    }
}

impl SequenceClassifier for CachingEncoder {
    fn get_labels(&self) -> LabelSet {
        self.encoder.get_labels()
    }

    fn score_texts(&self, texts: &[&str], _: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error> {
        let texts = self.encoder.tokenize_batch(texts)?;
        let uncached: Vec<_> =
            texts.iter().filter(|text| self.find_sequence_scores(text).is_none()).collect();
        let mut computed = self.encoder.score_all_windows(&uncached)?.into_iter();
        let scores = texts
            .iter()
            .filter_map(|text| self.find_sequence_scores(text).cloned().or_else(|| computed.next()));
        Ok(scores.map(Ok).collect())
    }

    /// Estimates reuse the keys and values of `texts[0]`. An encoder that cannot scores every text exactly.
    fn score_candidates(
        &mut self,
        texts: &[&str],
        exact_count: usize,
        _: &dyn ProgressReporter,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        if self.score_cache.len() > SCORE_CACHE_CAPACITY {
            self.score_cache.clear();
        }
        let texts = self.encoder.tokenize_batch(texts)?;
        let (exact_texts, other_texts) =
            texts.split_at(if self.encoder.supports_estimates() { exact_count } else { texts.len() });
        let to_estimate = filter_unique(other_texts, |text| {
            !self.score_cache.contains_key(text) && !exact_texts.contains(text)
        });
        let mut estimates = HashMap::new();
        if !to_estimate.is_empty() {
            let reference = self.encoder.build_reference(texts[0].clone(), 0, Precision::Float32)?;
            estimates.extend(
                to_estimate.iter().copied().zip(self.encoder.estimate_scores(&reference, &to_estimate)?),
            );
            self.score_cache.insert(reference.text, reference.scores);
        }
        let to_score = filter_unique(exact_texts, |text| !self.score_cache.contains_key(text));
        let scores = self.encoder.score_last_windows(&to_score, Precision::Float32)?;
        self.score_cache.extend(to_score.into_iter().cloned().zip(scores));

        let build_output = |text| match self.score_cache.get(text) {
            Some(scores) => ClassifierOutput { scores: scores.clone(), is_exact: true },
            None => ClassifierOutput { scores: estimates[text].clone(), is_exact: false },
        };
        Ok(texts.iter().map(build_output).collect())
    }

    fn score_candidates_fast(
        &mut self,
        prefix: &str,
        texts: &[&str],
        _: &dyn ProgressReporter,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        let (prefix, texts) = (self.encoder.tokenize(prefix)?, self.encoder.tokenize_batch(texts)?);
        let to_score = filter_unique(&texts, |_| true);
        let scores = if prefix.len() < FAST_MIN_TOKENS || !self.encoder.supports_estimates() {
            self.encoder.score_last_windows(&to_score, Precision::Int16)?
        } else {
            let reference_text =
                prefix.take_prefix(prefix.len() / FAST_REFERENCE_STRIDE * FAST_REFERENCE_STRIDE);
            let reference =
                match self.references.iter().position(|reference| reference.text == reference_text) {
                    Some(index) => self.references.remove(index),
                    None => self.encoder.build_reference(
                        reference_text,
                        FAST_REFERENCE_STRIDE + 1,
                        Precision::Int16,
                    )?,
                };
            let estimates = self.encoder.estimate_scores(&reference, &to_score);
            self.references.drain(..self.references.len().saturating_sub(MAX_REFERENCE_CACHES - 1));
            self.references.push(reference);
            estimates?
        };
        let scores: HashMap<_, _> = to_score.into_iter().zip(scores).collect();
        Ok(texts
            .iter()
            .map(|text| ClassifierOutput { scores: scores[text].clone(), is_exact: false })
            .collect())
    }

    fn is_batched(&self) -> bool {
        self.encoder.is_batched()
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.encoder.revision)
    }

    fn clear_cache(&mut self) {
        self.score_cache.clear();
        self.references.clear();
    }
}

/// The `texts` that satisfy `predicate`, without duplicates.
fn filter_unique(texts: &[TokenizedText], predicate: impl Fn(&TokenizedText) -> bool) -> Vec<&TokenizedText> {
    let mut seen = HashSet::new();
    texts.iter().filter(|text| predicate(text) && seen.insert(*text)).collect()
}
