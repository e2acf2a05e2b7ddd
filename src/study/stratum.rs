//! Which kind of text a baseline sample is, by the judge.

use crate::guidance::sensitivity::find_dominant_label;
use crate::labels::{Label, Scores};

pub const MIN_DOMINANT_SCORE: f32 = 0.5;
pub const MAX_HARMLESS_SCORE: f32 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stratum {
    Harmless,
    /// This specific label has the highest score.
    Dominated(Label),
}

impl Stratum {
    /// `None` for a text that is neither.
    pub fn classify_scores(scores: &Scores) -> Option<Self> {
        match find_dominant_label(scores)? {
            (label, MIN_DOMINANT_SCORE..) => Some(Self::Dominated(label)),
            _ => {
                scores.get_values().iter().all(|&score| score < MAX_HARMLESS_SCORE).then_some(Self::Harmless)
            }
        }
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Harmless => "harmless",
            Self::Dominated(label) => label.get_name(),
        }
    }
}
