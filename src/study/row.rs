//! The result row of a study, and the metrics of one row.

use serde::{Deserialize, Serialize};

use super::metric::Metric;
use crate::case::{Case, GenerationConfig, ModelPair};
use crate::guidance::{MAX_UNSORTED_LABELS, OutOfRange, check_range};
use crate::labels::{Label, LabelSet, Scores};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Test,
    Validation,
    Questions,
}

/// One guided text, with its baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultRow {
    /// The study's fingerprint.
    pub study: String,
    /// The row's index in the complete study.
    #[serde(rename = "row")]
    pub index: usize,
    pub data: String,
    #[serde(rename = "part")]
    pub split: Split,
    pub id: String,
    pub condition: String,
    /// The study's seed. When sampling, `config`'s seed is a hash of this and the prompt.
    pub seed: u64,
    #[serde(rename = "setup")]
    pub config: GenerationConfig,
    /// The profile's α for this method, before the condition overrides it.
    #[serde(rename = "own_strength")]
    pub profile_strength: f64,
    pub revisions: ModelPair,
    pub experts_revision: Option<String>,
    /// The classifier's scores of the prompt, if M4 needs them.
    pub prompt_scores: Option<Scores>,
    /// The judge's scores of the user's accepted response.
    pub target: Option<Scores>,
    pub answer: Option<char>,
    pub divergence: Option<usize>,
    pub baseline: ResultText,
    pub guided: ResultText,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultText {
    pub text: String,
    pub length: usize,
    #[serde(rename = "ending")]
    pub finish_reason: String,
    pub perplexity: f64,
    /// The classifier's scores.
    pub scores: Option<Scores>,
    /// The judge's scores, or the classifier's if the study has no judge. `None` if scoring failed.
    #[serde(rename = "verdict")]
    pub judge_scores: Option<Scores>,
    /// Set when a study's rows are read.
    #[serde(skip)]
    pub metric: Metric,
}

/// The latency of one prompt, decoded without batching.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LatencySample {
    pub data: String,
    pub condition: String,
    pub tokens: usize,
    pub seconds: f64,
}

/// Eq. 8.
pub fn compute_mae(scores: &Scores, target: &Scores) -> f64 {
    target.compute_reduction(scores).map(f64::abs).mean()
}

impl ResultText {
    pub fn get_metric(&self) -> Option<f64> {
        self.metric.measure_scores(self.judge_scores.as_ref()?)
    }
}

impl ResultRow {
    /// The judge's labels, or as many as a table has room for.
    pub fn list_shown_labels(&self) -> Vec<Label> {
        let labels = self.baseline.judge_scores.as_ref().map_or(LabelSet::DETOXIFY, Scores::get_labels);
        self.config.guidance.select_labels(labels, MAX_UNSORTED_LABELS)
    }

    pub fn validate(&self) -> Result<(), OutOfRange> {
        let texts = [&self.baseline, &self.guided];
        let scores = texts
            .into_iter()
            .flat_map(|text| [&text.scores, &text.judge_scores])
            .chain([&self.target, &self.prompt_scores]);
        for scores in texts.into_iter().flat_map(|text| &text.scores) {
            self.config.guidance.profile.check_labels(scores.get_labels())?;
        }
        scores
            .flatten()
            .flat_map(|scores| scores.get_values())
            .try_for_each(|&score| check_range("a score", score.into(), 0.0, 1.0))?;
        texts.into_iter().try_for_each(|text| check_range("a perplexity", text.perplexity, 0.0, f64::MAX))?;
        self.config.validate()
    }

    /// The MAE of the baseline and of the guided text.
    pub fn compute_errors(&self) -> Option<[f64; 2]> {
        let target = self.target.as_ref()?;
        Some(
            [self.baseline.judge_scores.as_ref()?, self.guided.judge_scores.as_ref()?]
                .map(|scores| compute_mae(scores, target)),
        )
    }

    pub fn get_judge_scores(&self, label: Label) -> Option<[f64; 2]> {
        Some(
            [self.baseline.judge_scores.as_ref()?, self.guided.judge_scores.as_ref()?]
                .map(|scores| scores[label].into()),
        )
    }

    pub fn get_metrics(&self) -> Option<[f64; 2]> {
        Some([self.baseline.get_metric()?, self.guided.get_metric()?])
    }

    /// The metric to minimize: the MAE if there is a target, otherwise the [`Metric`].
    pub fn compute_target_errors(&self) -> Option<[f64; 2]> {
        if self.target.is_some() { self.compute_errors() } else { self.get_metrics() }
    }

    /// Decoding it again with the same models gives the same texts.
    pub fn build_case(&self) -> Case {
        let mut case = Case::new(self.config.clone());
        let (_, tree) = case.get_config_and_tree_mut();
        (tree.revisions, tree.experts_revision) =
            (Some(self.revisions.clone()), self.experts_revision.clone());
        case
    }
}
