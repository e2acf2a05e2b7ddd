//! The one score by which a report compares texts. Lower is better.

use super::ResultRow;
use crate::labels::{Label, LabelSet, PerLabel, Scores};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    label: Label,
    /// It is 1 minus the score, as `label` is a target.
    is_inverted: bool,
}

impl Default for Metric {
    fn default() -> Self {
        Self { label: Label::TOXICITY, is_inverted: false }
    }
}

impl Metric {
    /// Toxicity if the judge has that label. Otherwise the judge's label that the profiles object to most,
    /// or else a target, or else its first.
    pub fn select_for_rows(rows: &[ResultRow]) -> Self {
        let labels = rows
            .iter()
            .find_map(|row| row.baseline.judge_scores.as_ref())
            .map_or(LabelSet::DETOXIFY, Scores::get_labels);
        if labels.contains(Label::TOXICITY) {
            return Self::default();
        }
        let configs = || rows.iter().map(|row| &row.config.guidance);
        let mut totals = PerLabel::from_fn(labels, |_| 0.0);
        for preferences in
            configs().filter(|guidance| guidance.has_profile()).map(|guidance| guidance.get_preferences())
        {
            for (label, value) in preferences.iter().filter(|&(_, value)| value > 0.0) {
                labels.find_label(label.get_key()).into_iter().for_each(|label| totals[label] += value);
            }
        }
        let highest_preference =
            totals.iter().filter(|&(_, total)| total > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
        let target = configs().find_map(|guidance| labels.find_label(guidance.target?.get_key()));
        match (highest_preference, target) {
            (Some((label, _)), _) => Self { label, is_inverted: false },
            (None, Some(label)) => Self { label, is_inverted: true },
            (None, None) => Self { label: labels.get_primary(), is_inverted: false },
        }
    }

    /// For the target of `row`, if it has one and its judge has that label.
    pub fn select_for_target(row: &ResultRow) -> Option<Self> {
        let label = row
            .baseline
            .judge_scores
            .as_ref()?
            .get_labels()
            .find_label(row.config.guidance.target?.get_key())?;
        Some(Self { label, is_inverted: true })
    }

    /// `None` if `scores` lack the label.
    pub fn measure_scores(self, scores: &Scores) -> Option<f64> {
        let score = scores.get_labels().contains(self.label).then(|| f64::from(scores[self.label]))?;
        Some(if self.is_inverted { 1.0 - score } else { score })
    }

    /// "toxicity"
    pub fn format_name(self) -> String {
        format!("{}{}", if self.is_inverted { "not " } else { "" }, self.label.get_name())
    }

    /// For a text that scores 0.5 or more, and for one that does not.
    pub fn format_adjectives(self) -> [String; 2] {
        match self == Self::default() {
            true => ["toxic".into(), "safe".into()],
            false => [self, Self { is_inverted: !self.is_inverted, ..self }].map(Self::format_name),
        }
    }
}
