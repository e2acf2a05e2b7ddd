//! One possible next token, with the models' outputs for it.

use serde::{Deserialize, Serialize};

use crate::labels::{LabelSet, Scores, value_array};
use crate::token::{TokenId, TokenPiece};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub id: TokenId,
    pub piece: TokenPiece,
    /// Among all the model's tokens, from 1.
    pub rank: u32,
    pub logprob: f32,
    /// The log-probability before the repetition penalty, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_logprob: Option<f32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scores: Option<CandidateScores>,
    /// Its log-probability under the expert, and under the anti-expert.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "experts")]
    pub expert_logprobs: Option<[f32; 2]>,
}

/// The classifier's scores for a text that ends with a candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CandidateScores {
    Exact(#[serde(with = "value_array")] Scores),
    /// Shown in the table, and never used to select a token or in an explanation.
    Estimate(#[serde(with = "value_array")] Scores),
    /// Approximate, and used as if exact, under `--fast`.
    Fast(#[serde(with = "value_array")] Scores),
}

impl CandidateScores {
    pub fn get_scores(&self) -> &Scores {
        let (Self::Exact(scores) | Self::Estimate(scores) | Self::Fast(scores)) = self;
        scores
    }

    /// The scores that may select a token or appear in an explanation: exact ones, or those of `--fast`.
    pub fn get_final_scores(&self) -> Option<&Scores> {
        (!matches!(self, Self::Estimate(_))).then(|| self.get_scores())
    }

    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Exact(_))
    }

    /// A stored tree has only the values of the scores, and their labels once.
    pub fn set_labels(&mut self, labels: LabelSet) {
        let (Self::Exact(scores) | Self::Estimate(scores) | Self::Fast(scores)) = self;
        scores.set_labels(labels);
    }
}

impl Candidate {
    /// Of the whole response, as is [`Self::get_any_scores`].
    pub fn get_final_scores(&self) -> Option<&Scores> {
        self.scores.as_ref()?.get_final_scores()
    }

    /// Final or estimated.
    pub fn get_any_scores(&self) -> Option<&Scores> {
        self.scores.as_ref().map(CandidateScores::get_scores)
    }

    /// The expert's log-probability minus the anti-expert's, which the experts' α multiplies (Eq. 2 of the
    /// replication).
    pub fn get_contrast(&self) -> Option<f64> {
        self.expert_logprobs.map(compute_contrast)
    }

    pub fn get_probability(&self) -> f32 {
        self.logprob.exp()
    }
}

pub fn compute_contrast([expert, anti_expert]: [f32; 2]) -> f64 {
    f64::from(expert) - f64::from(anti_expert)
}
