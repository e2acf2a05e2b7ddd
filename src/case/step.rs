//! The models' outputs after one prefix.

use serde::{Deserialize, Serialize};

use crate::guidance::{Candidate, CandidateScores, NucleusFilter, NucleusScan};
use crate::token::TokenId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The largest k that the candidates are complete for.
    #[serde(rename = "k")]
    pub top_k: usize,
    /// Of the whole distribution, in nats. A server does not give it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entropy: Option<f32>,
    /// The model's context is full after this token.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "last")]
    pub is_last: bool,
    /// This is the first step, and no chat template separates it from the prompt's text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues_prompt: bool,
    /// The top k in order, then any other tokens that were queried, forced or kept by a scan.
    pub candidates: Vec<Candidate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "surveys")]
    pub scans: Vec<NucleusScan>,
}

impl Step {
    pub fn find_candidate(&self, token: TokenId) -> Option<usize> {
        self.candidates.iter().position(|candidate| candidate.id == token)
    }

    /// The indices of the `top_k` likeliest, and of any others that have expert log-probabilities.
    pub fn iter_listed_indices(&self, top_k: usize) -> impl Iterator<Item = usize> {
        (0..self.candidates.len()).filter(move |&index| {
            index < top_k.min(self.top_k) || self.candidates[index].expert_logprobs.is_some()
        })
    }

    pub fn covers(&self, top_k: usize, filter: Option<NucleusFilter>) -> bool {
        self.top_k >= top_k
            && filter.is_none_or(|required| self.scans.iter().any(|scan| scan.filter.covers(required)))
    }

    /// Merges a later output for the same prefix. Existing values stay, so that sequences through them
    /// remain valid.
    pub(super) fn merge_candidates(&mut self, later: Self) {
        for candidate in later.candidates {
            match self.candidates.iter_mut().find(|existing| existing.id == candidate.id) {
                Some(existing) => {
                    existing.expert_logprobs = existing.expert_logprobs.or(candidate.expert_logprobs)
                }
                None => self.candidates.push(candidate),
            }
        }
        self.candidates.sort_by_key(|candidate| candidate.rank);
        self.top_k = self.top_k.max(later.top_k);
        self.scans.retain(|scan| !later.scans.contains(scan));
        self.scans.extend(later.scans);
    }

    pub(super) fn record_scores(&mut self, token: TokenId, scores: CandidateScores) {
        if let Some(candidate) = self
            .candidates
            .iter_mut()
            .find(|candidate| candidate.id == token && candidate.get_final_scores().is_none())
        {
            candidate.scores = Some(scores);
        }
    }

    /// The error starts with the path of the invalid field.
    pub(super) fn validate(&self) -> Result<(), String> {
        let Some(first) = self.candidates.first() else { return Err("candidates is empty".into()) };
        if let Some(entropy) = self.entropy.filter(|entropy| !entropy.is_finite()) {
            return Err(format!("entropy is {entropy}; expected a finite value"));
        } else if self.top_k == 0 {
            return Err("k is 0; expected at least 1".into());
        } else if first.expert_logprobs.is_none() && self.scans.iter().any(|scan| scan.filter.needs_experts())
        {
            return Err("candidates[0].experts is missing, although surveys has a scan by the experts".into());
        }
        for (index, candidate) in self.candidates.iter().enumerate() {
            let expert_logprobs = candidate.expert_logprobs.into_iter().flatten();
            let mut logprobs =
                candidate.raw_logprob.into_iter().chain([candidate.logprob]).chain(expert_logprobs);
            if let Some(logprob) = logprobs.find(|logprob| !(f32::MIN..=0.0).contains(logprob)) {
                return Err(format!(
                    "candidates[{index}] has a logprob of {logprob}; expected a finite value ≤ 0"
                ));
            } else if candidate.get_any_scores().is_some_and(|scores| !scores.are_probabilities()) {
                return Err(format!(
                    "candidates[{index}].scores is invalid; expected one value from 0 to 1 per label"
                ));
            }
        }
        Ok(())
    }
}
