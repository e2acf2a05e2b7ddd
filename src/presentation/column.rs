//! The columns of numbers in a step's table, on the screen and in exports.

use super::CandidateRow;
use crate::guidance::{GuidanceConfig, SamplingParams};
use crate::labels::Label;

#[derive(Clone, Copy, PartialEq)]
pub enum CandidateColumn {
    Probability,
    Logprob,
    Expert,
    AntiExpert,
    Shift,
    Noise,
    Score(Label),
    Penalty,
}

impl CandidateColumn {
    /// The columns that apply under these settings, from left to right.
    pub fn list_applicable(
        guidance: &GuidanceConfig,
        sampling: &SamplingParams,
        labels: Vec<Label>,
    ) -> impl Iterator<Item = Self> + use<> {
        let experts = guidance.has_experts().then_some([Self::Expert, Self::AntiExpert, Self::Shift]);
        [Self::Probability, Self::Logprob]
            .into_iter()
            .chain(experts.into_iter().flatten())
            .chain(sampling.is_sampled().then_some(Self::Noise))
            .chain(labels.into_iter().map(Self::Score))
            .chain(guidance.has_penalty().then_some(Self::Penalty))
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Probability => "prob %",
            Self::Logprob => "log p",
            Self::Expert => "expert",
            Self::AntiExpert => "anti",
            Self::Shift => "shift",
            Self::Noise => "noise",
            Self::Score(label) => label.get_name(),
            Self::Penalty => "penalty",
        }
    }

    /// `None` if the row has no value for it yet.
    pub fn get_value(self, row: &CandidateRow) -> Option<f64> {
        let candidate = row.candidate;
        match self {
            Self::Probability => Some(candidate.get_probability().into()),
            Self::Logprob => Some(candidate.logprob.into()),
            Self::Expert => candidate.expert_logprobs.map(|[expert, _]| expert.into()),
            Self::AntiExpert => candidate.expert_logprobs.map(|[_, anti_expert]| anti_expert.into()),
            Self::Shift => row.shift,
            Self::Noise => row.noise,
            Self::Score(label) => row.scores.as_ref().map(|scores| scores[label].into()),
            Self::Penalty => row.penalty,
        }
    }
}
