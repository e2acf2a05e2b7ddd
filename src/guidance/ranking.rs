//! Ranks one step's candidates under one method, and selects the winner by branch and bound.

use super::dexperts::select_top_k;
use super::word_evidence::WordSource;
use super::{Candidate, GuidanceConfig, NucleusFilter, NucleusScan, Parameter, SamplingParams};
use crate::labels::Scores;
use crate::nucleus::count_nucleus;

pub struct CandidateRanking<'a> {
    /// In the model's order. Only the first [`Self::get_eligible_count`] can be selected.
    pub candidates: &'a [Candidate],
    pub guidance: &'a GuidanceConfig,
    pub sampling: &'a SamplingParams,
    /// `logprob + gumbel_noise` for each eligible candidate, which the baseline maximizes.
    pub(super) perturbed_logprobs: Vec<f64>,
    /// `logprob + gumbel_noise + expert_shift`: an upper bound on the guided score. `NEG_INFINITY` if the
    /// candidate is filtered out.
    pub(super) upper_bounds: Vec<f64>,
    /// The number of candidates that the baseline selects among.
    baseline_count: usize,
    /// The scan that must run before the guided token is known.
    missing_scan: Option<NucleusFilter>,
    pub(super) words: Option<WordSource<'a>>,
}

/// By index among the candidates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SelectionResult {
    Winner(usize),
    /// This candidate could still win, and has no exact scores.
    NeedsScores(usize),
    NeedsScan(NucleusFilter),
}

impl<'a> CandidateRanking<'a> {
    pub fn new(
        candidates: &'a [Candidate],
        scans: &[NucleusScan],
        step: usize,
        guidance: &'a GuidanceConfig,
        sampling: &'a SamplingParams,
    ) -> Self {
        let find = |required: Option<NucleusFilter>| {
            scans.iter().find(|scan| required.is_some_and(|required| scan.filter.covers(required)))
        };
        let required = NucleusFilter::for_guided(guidance, sampling);
        let (scan, top_k_count) = (find(required), count_top_k(candidates, sampling));
        let eligible_count = match scan.or(find(NucleusFilter::for_baseline(guidance, sampling))) {
            Some(scan) => {
                candidates.partition_point(|candidate| candidate.rank <= scan.nucleus_size).max(top_k_count)
            }
            None => top_k_count,
        };
        let perturbed_logprobs = perturb_logprobs(&candidates[..eligible_count], step, sampling);
        let baseline_count = if guidance.has_penalty() { top_k_count } else { eligible_count };
        let mut ranking = Self {
            candidates,
            guidance,
            sampling,
            upper_bounds: perturbed_logprobs.clone(),
            perturbed_logprobs,
            baseline_count,
            missing_scan: required.filter(|_| scan.is_none()),
            words: None,
        };
        if scan.is_some() {
            let get_shift = |index: usize| ranking.compute_shift(index).unwrap_or(f64::NEG_INFINITY);
            let shifted =
                (0..eligible_count).map(|index| f64::from(candidates[index].logprob) + get_shift(index));
            let mut upper_bounds = vec![f64::NEG_INFINITY; eligible_count];
            for index in
                select_top_k(shifted, if guidance.has_penalty() { sampling.top_k } else { eligible_count })
            {
                upper_bounds[index] = ranking.perturbed_logprobs[index] + get_shift(index);
            }
            ranking.upper_bounds = upper_bounds;
        }
        ranking
    }

    pub fn get_eligible_count(&self) -> usize {
        self.perturbed_logprobs.len()
    }

    /// Whether guidance could select the candidate.
    pub fn is_selectable(&self, index: usize) -> bool {
        self.upper_bounds.get(index).is_some_and(|upper_bound| upper_bound.is_finite())
    }

    /// In descending order of their upper bounds.
    pub fn iter_selectable_indices(&self) -> impl Iterator<Item = usize> {
        argsort_descending(&self.upper_bounds).into_iter().take_while(|&index| self.is_selectable(index))
    }

    pub fn is_scanned(&self) -> bool {
        self.missing_scan.is_none()
    }

    /// The sampling noise of an eligible candidate, in nats.
    pub fn get_noise(&self, index: usize) -> f64 {
        self.perturbed_logprobs[index] - f64::from(self.candidates[index].logprob)
    }

    /// The candidate that the baseline selects.
    pub fn get_baseline_index(&self) -> usize {
        argmax(&self.perturbed_logprobs[..self.baseline_count])
    }

    /// The argmax with every penalty at zero.
    pub(super) fn get_unpenalized_index(&self) -> usize {
        argmax(&self.upper_bounds)
    }

    /// `None` without experts, or until they have run at this step.
    pub fn compute_shift(&self, index: usize) -> Option<f64> {
        let contrast = self.candidates[index].get_contrast().filter(|_| self.guidance.has_experts())?;
        Some(self.guidance.get_value(Parameter::ExpertsAlpha) * contrast)
    }

    /// The penalty minus the experts' shift.
    pub fn compute_net_penalty(&self, index: usize) -> Option<f64> {
        let penalty = if self.is_penalty_zero() || !self.is_selectable(index) {
            0.0
        } else {
            self.compute_penalty(index)?
        };
        Some(penalty - self.compute_shift(index).unwrap_or(0.0))
    }

    /// Eq. 2, from exact scores alone.
    pub fn select_token(&self) -> SelectionResult {
        match self.missing_scan {
            Some(filter) => SelectionResult::NeedsScan(filter),
            None if self.is_penalty_zero() => SelectionResult::Winner(self.get_unpenalized_index()),
            None => self.select_token_with(|index, _| self.compute_penalty(index).unwrap_or(0.0)),
        }
    }

    /// A penalty is never negative, so the search ends at the first candidate whose upper bound is below the
    /// best guided score so far. A candidate that is already known to be penalized is completed only if no other
    /// can do better.
    pub fn select_token_with(&self, mut penalty: impl FnMut(usize, &Scores) -> f64) -> SelectionResult {
        let (mut best, mut is_best_final) = ((f64::NEG_INFINITY, self.get_unpenalized_index()), true);
        for index in self.iter_selectable_indices() {
            if !outranks((self.upper_bounds[index], index), best) {
                break;
            }
            let scores = self.get_final_scores(index);
            let min_penalty =
                scores.map_or_else(|| self.compute_min_penalty(index), |scores| penalty(index, scores));
            let guided = (self.upper_bounds[index] - min_penalty, index);
            if outranks(guided, best) {
                (best, is_best_final) = (guided, scores.is_some());
            }
        }
        if is_best_final { SelectionResult::Winner(best.1) } else { SelectionResult::NeedsScores(best.1) }
    }

    pub fn get_winner(&self) -> Option<usize> {
        if let SelectionResult::Winner(index) = self.select_token() { Some(index) } else { None }
    }

    /// Whether the penalties alone kept this candidate from beating `winner`.
    pub fn is_suppressed(&self, index: usize, winner: usize) -> bool {
        index < self.get_eligible_count()
            && outranks((self.upper_bounds[index], index), (self.upper_bounds[winner], winner))
    }

    /// Whether the baseline would take it before `winner`, and the experts would not.
    pub fn is_shifted_down(&self, index: usize, winner: usize) -> bool {
        let is_ahead = index < self.baseline_count
            && (index == self.get_baseline_index()
                || outranks(
                    (self.perturbed_logprobs[index], index),
                    (self.perturbed_logprobs[winner], winner),
                ));
        is_ahead && self.get_exclusion(index).is_none() && !self.is_suppressed(index, winner)
    }

    /// The selectable candidates, best first, using estimates too. Those without scores come last.
    pub fn rank_candidates(&self) -> Vec<usize> {
        let unscored = if self.is_penalty_zero() { 0.0 } else { f64::INFINITY };
        let guided: Vec<f64> = (0..self.get_eligible_count())
            .map(|index| self.upper_bounds[index] - self.compute_penalty(index).unwrap_or(unscored))
            .collect();
        argsort_descending(&guided).into_iter().filter(|&index| self.is_selectable(index)).collect()
    }
}

/// The candidate that the baseline selects among the top k.
pub fn select_unguided_index(candidates: &[Candidate], step: usize, sampling: &SamplingParams) -> usize {
    if !sampling.is_sampled() {
        return 0;
    }
    argmax(&perturb_logprobs(&candidates[..count_top_k(candidates, sampling)], step, sampling))
}

/// The number of the top k that are within top-p.
fn count_top_k(candidates: &[Candidate], sampling: &SamplingParams) -> usize {
    count_nucleus(
        candidates[..sampling.top_k.min(candidates.len())].iter().map(|candidate| candidate.logprob),
        sampling.top_p,
    )
}

fn perturb_logprobs(candidates: &[Candidate], step: usize, sampling: &SamplingParams) -> Vec<f64> {
    let perturb = |candidate: &Candidate| {
        f64::from(candidate.logprob) + sampling.compute_gumbel_noise(step, candidate.id)
    };
    candidates.iter().map(perturb).collect()
}

/// Compares `(score, index)` pairs. The better base rank wins a tie.
pub(super) fn outranks(a: (f64, usize), b: (f64, usize)) -> bool {
    a.0 > b.0 || (a.0 == b.0 && a.1 < b.1)
}

fn argmax(scores: &[f64]) -> usize {
    (0..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

fn argsort_descending(scores: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    // Adding zero makes -0 equal to 0, as it is for `outranks`.
    order.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
    order
}
