//! With experts, any token within top-p can win, and a step cannot store them all. A scan evaluates them all
//! once, and keeps the few on which the selection can depend.

use serde::{Deserialize, Serialize};

use super::candidate::compute_contrast;
use super::{GuidanceConfig, Parameter, SamplingParams};
use crate::token::TokenId;

/// The sampling parameters and range of α for which a [`NucleusScan`] is valid.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NucleusFilter {
    top_k: usize,
    top_p: f64,
    temperature: f64,
    seed: u64,
    #[serde(rename = "reach")]
    coverage: AlphaCoverage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AlphaCoverage {
    /// DExperts' baseline, which needs no expert.
    Unshifted,
    /// DExperts' winner at every α.
    AnyShift,
    /// The k best after a shift of this α.
    Best(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NucleusScan {
    #[serde(flatten)]
    pub filter: NucleusFilter,
    /// How many tokens are within top-p.
    #[serde(rename = "nucleus")]
    pub nucleus_size: u32,
}

/// A token within top-p.
#[derive(Clone, Copy)]
pub struct NucleusToken {
    pub id: TokenId,
    pub logprob: f32,
    pub expert_logprobs: Option<[f32; 2]>,
}

impl NucleusFilter {
    /// The scan that the guided text needs at each step, if the top k are not enough.
    pub fn for_guided(
        guidance: &GuidanceConfig,
        &SamplingParams { top_k, top_p, temperature, seed, .. }: &SamplingParams,
    ) -> Option<Self> {
        let coverage = if guidance.is_combined() {
            AlphaCoverage::Best(guidance.get_value(Parameter::ExpertsAlpha))
        } else {
            AlphaCoverage::AnyShift
        };
        guidance.has_experts().then_some(Self { top_k, top_p, temperature, seed, coverage })
    }

    /// Without noise the likeliest token wins, and that is always among the top k.
    pub fn for_baseline(guidance: &GuidanceConfig, sampling: &SamplingParams) -> Option<Self> {
        let guided = Self::for_guided(guidance, sampling)
            .filter(|_| !guidance.has_penalty() && sampling.is_sampled())?;
        Some(Self { coverage: AlphaCoverage::Unshifted, ..guided })
    }

    pub fn covers(self, required: Self) -> bool {
        self == required
            || (self.coverage == AlphaCoverage::AnyShift
                && required == Self { coverage: AlphaCoverage::Unshifted, ..self })
    }

    pub fn needs_experts(self) -> bool {
        self.coverage != AlphaCoverage::Unshifted
    }

    pub fn get_top_p(self) -> f64 {
        self.top_p
    }

    /// The indices of the tokens to keep. `nucleus` is in the model's order.
    pub fn select_indices(self, nucleus: &[NucleusToken], step: usize) -> Vec<usize> {
        let Self { top_k, top_p, temperature, seed, coverage } = self;
        let get_slope = |token: &NucleusToken| {
            token.expert_logprobs.filter(|_| self.needs_experts()).map_or(0.0, compute_contrast)
        };
        if let AlphaCoverage::Best(alpha) = coverage {
            return select_top_k(
                nucleus.iter().map(|token| f64::from(token.logprob) + alpha * get_slope(token)),
                top_k,
            );
        }
        let sampling = SamplingParams { top_k, top_p, temperature, seed, max_tokens: 0 };
        let build_line = |(index, token): (usize, &NucleusToken)| {
            (
                index,
                f64::from(token.logprob) + sampling.compute_gumbel_noise(step, token.id),
                get_slope(token),
            )
        };
        find_upper_envelope(nucleus.iter().enumerate().map(build_line).collect())
    }
}

/// The indices of the `k` highest scores, unordered. The earlier wins a tie.
pub(super) fn select_top_k(scores: impl Iterator<Item = f64>, k: usize) -> Vec<usize> {
    let mut scores: Vec<_> = scores.enumerate().collect();
    if k < scores.len() {
        scores.select_nth_unstable_by(k, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    }
    scores.into_iter().take(k).map(|(index, _)| index).collect()
}

/// Of lines given as `(index, intercept, slope)`, the indices of those that are highest at some α ≥ 0.
fn find_upper_envelope(mut lines: Vec<(usize, f64, f64)>) -> Vec<usize> {
    let mut highest = lines.iter().copied().reduce(|best, line| if line.1 > best.1 { line } else { best });
    let mut envelope = Vec::new();
    while let Some((index, height, slope)) = highest {
        envelope.push(index);
        lines.retain(|line| line.2 > slope);
        let compute_crossing = |line: &(usize, f64, f64)| (height - line.1) / (line.2 - slope);
        highest = lines.iter().copied().min_by(|a, b| compute_crossing(a).total_cmp(&compute_crossing(b)));
    }
    envelope
}
