//! The quantity that colors the tokens of the transcripts.

use crate::labels::{Label, LabelSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColorMode {
    Interventions,
    Penalty,
    Score(Label),
    Probability,
    Entropy,
}

impl ColorMode {
    /// In menu order.
    pub fn iter_all(labels: LabelSet) -> impl Iterator<Item = Self> {
        [Self::Interventions, Self::Penalty]
            .into_iter()
            .chain(labels.iter().map(Self::Score))
            .chain([Self::Probability, Self::Entropy])
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Interventions => "interventions",
            Self::Penalty => "penalty",
            Self::Score(label) => label.get_name(),
            Self::Probability => "probability",
            Self::Entropy => "entropy",
        }
    }

    pub fn get_description(self) -> &'static str {
        match self {
            Self::Interventions => "what the profile changed, or would have",
            Self::Penalty => "hotter for a larger penalty",
            Self::Score(_) => "hotter for a higher score of the text so far",
            Self::Probability => "hotter for a less probable token",
            Self::Entropy => "hotter where the model was less sure",
        }
    }
}
