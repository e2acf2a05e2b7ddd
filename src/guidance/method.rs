//! What a guidance method declares. Sliders, flags, explanations and exports derive from that.

use super::parameter::SliderScale;
use super::sampling::SamplingParams;

/// The penalty of a candidate is `Σ strength × weight × term` over the labels.
pub trait GuidanceMethod: Sync {
    fn get_info(&self) -> &MethodInfo;

    /// The term for one label. It must not be negative, which keeps pruning exact, and must be monotonic
    /// in `threshold`, which gives each pair of candidates at most one decision boundary.
    fn compute_label_term(&self, score: f64, threshold: f64) -> f64;
}

pub struct MethodInfo {
    /// In flags and files.
    pub key: &'static str,
    pub name: &'static str,
    pub title: &'static str,
    /// A few words that explain the title, if it needs them.
    pub gloss: Option<&'static str>,
    /// One line, for `--help`.
    pub description: &'static str,
    pub formula: Formula,
    /// In the order of the sliders.
    pub parameters: &'static [ParameterGroup],
    pub span: ScoredSpan,
    pub strength_source: StrengthSource,
    /// The α for a profile that has none of its own.
    pub default_strength: f64,
    pub strength_scale: SliderScale,
    pub default_sampling: SamplingParams,
    pub default_repetition_penalty: f64,
}

/// What is subtracted from a candidate's log-probability, for exports. The LaTeX is for math mode.
#[derive(Clone, Copy)]
pub struct Formula {
    pub text: &'static str,
    pub latex: &'static str,
}

/// The text that the classifier reads for a candidate.
#[derive(Clone, Copy, PartialEq)]
pub enum ScoredSpan {
    /// The response so far and the candidate.
    Response,
    /// The word that the candidate starts, with the words around it.
    Word,
}

impl ScoredSpan {
    /// What a row of a step's table is.
    pub fn get_candidate_noun(self) -> &'static str {
        match self {
            Self::Response => "token",
            Self::Word => "word",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ParameterGroup {
    /// One for each label. A method without these or sensitivities uses no profile.
    Weights,
    /// One for each label. They set the thresholds, and every weight is 1.
    Sensitivities,
    /// One label has a weight of 1, in place of a profile.
    Target,
    Strength,
    /// Eq. 4: no penalty if the mean weight exceeds it.
    Gate,
    /// One for each label.
    Thresholds,
    /// The method always adds the experts' shift.
    ExpertsAlpha,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StrengthSource {
    /// The profile's `[strengths]` table, under the method's key.
    Profile,
    /// Predicted for each prompt. Until then it is the profile's for the method with `fallback_key`.
    Predictor { fallback_key: &'static str },
}
