//! The scores behind each candidate of a ranking, and the penalty that they give.

use std::cell::OnceCell;
use std::sync::Arc;

use super::config::{PenaltyTerm, widen_response_scores};
use super::word_evidence::{PenaltyPrecision, WordSource};
use super::{CandidateRanking, CandidateScores, Exclusion, Parameter, StepExclusions, WordEvidence};
use crate::labels::{Label, LabelSet, PerLabel, Scores};
use crate::token::TokenPiece;

impl<'a> CandidateRanking<'a> {
    /// For a method that scores words.
    pub fn with_words(
        mut self,
        exclusions: StepExclusions,
        resolve_evidence: impl Fn(usize) -> Arc<WordEvidence> + 'a,
    ) -> Self {
        let baseline_index = self.get_baseline_index();
        for (upper_bound, exclusion) in self.upper_bounds.iter_mut().zip(&*exclusions.by_candidate) {
            if exclusion.is_some() {
                *upper_bound = f64::NEG_INFINITY;
            }
        }
        // Every candidate may be excluded, or filtered out by the experts' shift.
        if self.upper_bounds.iter().all(|upper_bound| !upper_bound.is_finite()) {
            self.upper_bounds[baseline_index] = self.perturbed_logprobs[baseline_index];
        }
        let evidence = vec![OnceCell::new(); self.candidates.len()];
        let resolve_evidence = Box::new(resolve_evidence);
        self.words = Some(WordSource { resolve_evidence, evidence, exclusions });
        self
    }

    /// Whether this step continues a word that an earlier step selected.
    pub fn is_inside_word(&self) -> bool {
        self.words.as_ref().is_some_and(|words| words.exclusions.is_inside_word)
    }

    pub(super) fn get_exclusion(&self, index: usize) -> Option<Exclusion> {
        self.words.as_ref()?.exclusions.by_candidate[..self.get_eligible_count()].get(index).copied()?
    }

    pub fn continues_loop(&self, index: usize) -> bool {
        self.get_exclusion(index) == Some(Exclusion::ContinuesLoop)
    }

    /// `None` unless the method scores words.
    pub fn get_word_evidence(&self, index: usize) -> Option<&WordEvidence> {
        let words = self.words.as_ref()?;
        Some(words.evidence[index].get_or_init(|| (words.resolve_evidence)(index)))
    }

    /// What the candidate is scored as: the word that it starts, or its token.
    pub fn get_scored_piece(&self, index: usize) -> &TokenPiece {
        self.get_word_evidence(index).map_or(&self.candidates[index].piece, |evidence| &evidence.word)
    }

    /// Of the text that the method scores for the candidate.
    pub fn get_scores(&self, index: usize) -> Option<&CandidateScores> {
        self.get_word_evidence(index)
            .map_or(&self.candidates[index].scores, |evidence| &evidence.window_scores)
            .as_ref()
    }

    /// `None` until no further output can change the candidate's penalty.
    pub fn get_final_scores(&self, index: usize) -> Option<&Scores> {
        let is_final = self.is_penalty_final(index, Parameter::Strength, 0.0);
        self.get_scores(index).filter(|_| is_final).map(CandidateScores::get_scores)
    }

    /// Whether it has scores, and they or its penalty are estimated or from `--fast`.
    pub fn is_approximate(&self, index: usize) -> bool {
        self.get_scores(index)
            .is_some_and(|scores| !scores.is_exact() || self.get_final_scores(index).is_none())
    }

    /// Whether no further output can change the candidate's penalty, with `parameter` at `value`.
    pub(super) fn is_penalty_final(&self, index: usize, parameter: Parameter, value: f64) -> bool {
        let is_zero = |(label, term): (Label, PenaltyTerm)| {
            term.vary_threshold(label, parameter, value).unwrap_or(term).evaluate_unweighted() == 0.0
        };
        match self.get_penalty_precision(index) {
            PenaltyPrecision::Final => true,
            PenaltyPrecision::UpperBound => self.iter_penalty_terms(index).into_iter().flatten().all(is_zero),
            PenaltyPrecision::LowerBound | PenaltyPrecision::Estimate => false,
        }
    }

    pub(super) fn get_penalty_precision(&self, index: usize) -> PenaltyPrecision {
        match self.get_scores(index).and_then(CandidateScores::get_final_scores) {
            Some(_) => {
                self.get_word_evidence(index).map_or(PenaltyPrecision::Final, WordEvidence::get_precision)
            }
            None => PenaltyPrecision::Estimate,
        }
    }

    /// A lower bound on a penalty that is not final.
    pub fn compute_min_penalty(&self, index: usize) -> f64 {
        let is_bounded = self.get_penalty_precision(index) == PenaltyPrecision::LowerBound;
        is_bounded.then(|| self.compute_penalty(index)).flatten().unwrap_or(0.0)
    }

    fn compute_penalized_scores(&self, index: usize) -> Option<[PerLabel<f64>; 2]> {
        match self.get_word_evidence(index) {
            Some(evidence) => evidence.compute_attributed_scores(),
            None => self.candidates[index].get_any_scores().map(widen_response_scores),
        }
    }

    pub(super) fn iter_penalty_terms(
        &self,
        index: usize,
    ) -> Option<impl Iterator<Item = (Label, PenaltyTerm)>> {
        self.compute_penalized_scores(index).map(|scores| self.guidance.iter_penalty_terms(scores))
    }

    /// The classifier's labels or, until a candidate is scored, the profile's.
    pub fn get_labels(&self) -> LabelSet {
        let scores = (0..self.candidates.len()).find_map(|index| self.get_scores(index));
        scores.map_or(self.guidance.profile.weights.get_labels(), |scores| scores.get_scores().get_labels())
    }

    /// Each label's part of the penalty, in nats, from final scores or an estimate.
    pub fn compute_label_penalties(&self, index: usize) -> Option<PerLabel<f64>> {
        let scores = self.compute_penalized_scores(index)?;
        Some(if self.is_inside_word() {
            scores[0].map(|_| 0.0)
        } else {
            self.guidance.compute_label_penalties(scores)
        })
    }

    pub fn compute_penalty(&self, index: usize) -> Option<f64> {
        self.compute_label_penalties(index).map(|penalties| penalties.sum())
    }

    /// Whether every candidate's penalty is zero, whatever the scores.
    pub fn is_penalty_zero(&self) -> bool {
        self.is_inside_word() || self.guidance.is_penalty_zero()
    }
}
