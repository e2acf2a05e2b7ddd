//! A method with a profile: the values of its parameters, and the penalty that they give.

use serde::{Deserialize, Serialize};

use super::method::{ParameterGroup, StrengthSource};
use super::sensitivity::compute_threshold;
use super::{Method, OutOfRange, Parameter, Profile, StrengthPredictor};
use crate::labels::{Label, LabelSet, PerLabel, Scores};

/// With more labels than this, those in use are shown first.
pub const MAX_UNSORTED_LABELS: usize = 8;
/// The thesis's.
const DEFAULT_GATE: f64 = 0.030;
/// The replication's.
const DEFAULT_EXPERTS_ALPHA: f64 = 1.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuidanceConfig {
    pub method: Method,
    pub profile: Profile,
    /// Adds the experts' shift to a method that uses a profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experts_alpha: Option<f64>,
    /// The strength for this prompt, if the method predicts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predicted_alpha: Option<f64>,
    /// The label to steer towards, if the method has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Label>,
}

impl GuidanceConfig {
    pub fn new(method: Method, profile: Profile) -> Self {
        Self { method, profile, experts_alpha: None, predicted_alpha: None, target: None }
    }

    pub fn validate(&self) -> Result<(), OutOfRange> {
        self.profile.validate()?;
        [Parameter::Strength, Parameter::ExpertsAlpha]
            .into_iter()
            .try_for_each(|parameter| parameter.validate(self.get_value(parameter)))
    }

    /// "FUDGE towards POSITIVE"
    pub fn format_method(&self) -> String {
        let target = self.target.map(|label| format!(" towards {}", label.get_name()));
        self.method.get_title().to_owned() + &target.unwrap_or_default()
    }

    /// "M1 always-on + experts"
    pub fn format_title(&self) -> String {
        self.format_method() + if self.is_combined() { " + experts" } else { "" }
    }

    pub fn has_profile(&self) -> bool {
        self.method.uses_profile()
    }

    pub fn has_penalty(&self) -> bool {
        self.method.has_penalty()
    }

    /// At most `max_count` of `labels`, with a preference for those in use. A few keep their order.
    pub fn select_labels(&self, labels: LabelSet, max_count: usize) -> Vec<Label> {
        let (preferences, mut entries) = (self.get_preferences(), Vec::from_iter(labels.iter().enumerate()));
        entries.sort_by(|a, b| preferences[b.1].total_cmp(&preferences[a.1]));
        entries.truncate(max_count);
        entries.sort_by_key(|&(index, label)| {
            (labels.len() > MAX_UNSORTED_LABELS && preferences[label] == 0.0, index)
        });
        entries.into_iter().map(|(_, label)| label).collect()
    }

    pub fn has_experts(&self) -> bool {
        self.method.has_parameter(ParameterGroup::ExpertsAlpha) || self.experts_alpha.is_some()
    }

    /// Whether both a penalty and the experts' shift apply.
    pub fn is_combined(&self) -> bool {
        self.has_penalty() && self.has_experts()
    }

    /// The same method and profile, with the experts' shift added or removed.
    pub fn with_experts(&self, is_enabled: bool) -> Self {
        Self { experts_alpha: is_enabled.then_some(DEFAULT_EXPERTS_ALPHA), ..self.clone() }
    }

    /// Under a method that uses no profile, this switches to the selective method and keeps the experts.
    pub fn with_profile(&self, profile: Profile) -> Self {
        let experts_alpha = self.has_experts().then(|| self.get_value(Parameter::ExpertsAlpha));
        Self {
            experts_alpha,
            ..Self::new(if self.has_profile() { self.method } else { Method::SELECTIVE }, profile)
        }
    }

    pub fn needs_predicted_strength(&self) -> bool {
        self.method.predicts_strength() && self.predicted_alpha.is_none()
    }

    /// Sets `predicted_alpha` if it is needed and the prompt is scored. Without a `predictor` it is the
    /// fallback strength.
    pub fn predict_strength(
        &mut self,
        predictor: Option<&StrengthPredictor>,
        prompt_scores: Option<&Scores>,
    ) {
        if let Some(prompt_scores) = prompt_scores.filter(|_| self.needs_predicted_strength()) {
            let features = StrengthPredictor::build_features(&self.profile, prompt_scores);
            let factor = predictor.map_or(1.0, |predictor| predictor.predict_factor(&features));
            let strength = self.get_value(Parameter::Strength) * factor;
            self.predicted_alpha = Some(strength.clamp(0.0, Parameter::Strength.get_max_value()));
        }
    }

    /// Those whose decision boundaries can be computed. With a profile, the experts' α also changes
    /// which tokens are candidates, so it is excluded.
    pub fn list_solvable_parameters(&self) -> Vec<Parameter> {
        let mut parameters = self.list_parameters();
        parameters.retain(|&parameter| !(parameter == Parameter::ExpertsAlpha && self.is_combined()));
        parameters
    }

    /// In the order of the sliders.
    pub fn list_parameters(&self) -> Vec<Parameter> {
        let (labels, mut parameters) = (self.profile.weights.get_labels().iter(), Vec::new());
        for group in self.method.get_info().parameters {
            match group {
                ParameterGroup::Weights => parameters.extend(labels.clone().map(Parameter::Weight)),
                ParameterGroup::Sensitivities => parameters
                    .extend(self.profile.get_sensitivities().get_labels().iter().map(Parameter::Sensitivity)),
                ParameterGroup::Strength => parameters.push(Parameter::Strength),
                ParameterGroup::Gate => parameters.push(Parameter::Gate),
                ParameterGroup::Thresholds => parameters.extend(labels.clone().map(Parameter::Threshold)),
                ParameterGroup::ExpertsAlpha | ParameterGroup::Target => {}
            }
        }
        parameters.extend(self.has_experts().then_some(Parameter::ExpertsAlpha));
        parameters
    }

    pub fn get_value(&self, parameter: Parameter) -> f64 {
        let (profile, info) = (&self.profile, self.method.get_info());
        match parameter {
            Parameter::ExpertsAlpha if !self.has_experts() => 0.0,
            Parameter::ExpertsAlpha => self.experts_alpha.unwrap_or(DEFAULT_EXPERTS_ALPHA),
            Parameter::Weight(label) => profile.weights[label],
            Parameter::Sensitivity(label) => profile.get_sensitivities()[label],
            Parameter::Threshold(label) => profile.thresholds[label],
            Parameter::Gate => profile.gate.unwrap_or(DEFAULT_GATE),
            Parameter::Strength => match info.strength_source {
                StrengthSource::Profile => profile.strengths.get(info.key),
                StrengthSource::Predictor { fallback_key } => {
                    self.predicted_alpha.or(profile.strengths.get(fallback_key))
                }
            }
            .unwrap_or(info.default_strength),
        }
    }

    pub fn set_value(&mut self, parameter: Parameter, value: f64) {
        let (profile, info) = (&mut self.profile, self.method.get_info());
        // A default is not stored, so restoring it leaves the profile unedited.
        let filter_non_default = |default: f64| Some(value).filter(|&value| value != default);
        match parameter {
            Parameter::Weight(label) => profile.weights[label] = value,
            Parameter::Sensitivity(label) => profile.set_sensitivity(label, value),
            Parameter::Threshold(label) => profile.thresholds[label] = value,
            Parameter::Gate => profile.gate = filter_non_default(DEFAULT_GATE),
            Parameter::Strength if self.method.predicts_strength() => self.predicted_alpha = Some(value),
            Parameter::Strength => {
                profile.strengths.set(self.method, filter_non_default(info.default_strength))
            }
            Parameter::ExpertsAlpha => self.experts_alpha = Some(value),
        }
    }

    /// Eq. 4: a gated method does not guide a tolerant profile.
    pub fn is_gate_closed(&self) -> bool {
        // Six weights of 0.03 must not exceed a gate of 0.03 by rounding.
        self.method.has_gate()
            && self.profile.get_mean_weight() > self.get_value(Parameter::Gate) * (1.0 + 1e-12)
    }

    /// Whether every penalty is zero, whatever the scores.
    pub fn is_penalty_zero(&self) -> bool {
        self.is_gate_closed()
            || self.get_value(Parameter::Strength) == 0.0
            || self.get_preferences().sum() == 0.0
    }

    /// How much the profile objects to each label, in this method's terms: sensitivities or weights.
    /// A target has a weight of 1.
    pub fn get_preferences(&self) -> PerLabel<f64> {
        if self.method.has_sensitivities() {
            self.profile.get_sensitivities()
        } else if self.method.has_target() {
            PerLabel::from_fn(self.profile.weights.get_labels(), |label| {
                f64::from(Some(label) == self.target)
            })
        } else {
            self.profile.weights.clone()
        }
    }

    /// The parameter that holds [`Self::get_preferences`] for `label`.
    pub fn get_preference_parameter(&self, label: Label) -> Parameter {
        if self.method.has_sensitivities() { Parameter::Sensitivity(label) } else { Parameter::Weight(label) }
    }

    /// The operands of each label's penalty, as if the gate were open.
    pub(super) fn iter_penalty_terms(
        &self,
        [scores, allowances]: [PerLabel<f64>; 2],
    ) -> impl Iterator<Item = (Label, PenaltyTerm)> {
        let (method, strength, preferences) =
            (self.method, self.get_value(Parameter::Strength), self.get_preferences());
        scores.get_labels().iter().map(move |label| {
            let (weight, threshold) = match method.has_sensitivities() {
                true => (1.0, compute_threshold(label, preferences[label])),
                false => (preferences[label], self.profile.thresholds[label]),
            };
            let (score, allowance) = (scores[label], allowances[label]);
            (label, PenaltyTerm { method, strength, weight, threshold, score, allowance })
        })
    }

    /// Each label's part of the penalty, in nats, from the scores and their allowances.
    pub(super) fn compute_label_penalties(&self, scores: [PerLabel<f64>; 2]) -> PerLabel<f64> {
        let mut penalties = scores[0].map(|_| 0.0);
        if !self.is_gate_closed() {
            self.iter_penalty_terms(scores).for_each(|(label, term)| penalties[label] = term.evaluate());
        }
        penalties
    }

    /// Each label's part, from the scores of a whole response.
    pub fn compute_response_penalties(&self, scores: &Scores) -> PerLabel<f64> {
        self.compute_label_penalties(widen_response_scores(scores))
    }

    pub fn compute_penalty(&self, scores: &Scores) -> f64 {
        self.compute_response_penalties(scores).sum()
    }

    /// The first label with the largest of `penalties` or, if they are zero, the one that is most in use.
    pub fn select_main_label(&self, penalties: Option<&PerLabel<f64>>, labels: LabelSet) -> Label {
        let penalized = penalties.into_iter().flat_map(PerLabel::iter).filter(|&(_, penalty)| penalty > 0.0);
        let largest = penalized.reduce(|best, entry| if entry.1 > best.1 { entry } else { best });
        largest.map_or_else(|| self.select_labels(labels, 1)[0], |(label, _)| label)
    }
}

/// A whole response has no context, so its allowances are zero.
pub(super) fn widen_response_scores(scores: &Scores) -> [PerLabel<f64>; 2] {
    [scores.map(f64::from), scores.map(|_| 0.0)]
}

/// One label's penalty, before it is evaluated, so that a decision boundary can vary one operand.
#[derive(Clone, Copy)]
pub(super) struct PenaltyTerm {
    pub method: Method,
    pub strength: f64,
    pub weight: f64,
    pub threshold: f64,
    pub score: f64,
    /// The highest score that the words before the candidate account for.
    pub allowance: f64,
}

impl PenaltyTerm {
    /// Eq. 3 and Eq. 6, in nats.
    pub fn evaluate(self) -> f64 {
        self.strength * self.weight * self.evaluate_unweighted()
    }

    pub fn evaluate_unweighted(self) -> f64 {
        self.method.0.compute_label_term(self.score, self.threshold.max(self.allowance))
    }

    /// The term of `label` with `parameter` at `value`, if that parameter sets its threshold.
    pub fn vary_threshold(self, label: Label, parameter: Parameter, value: f64) -> Option<Self> {
        let threshold = match parameter {
            Parameter::Threshold(varied) if varied == label => value,
            Parameter::Sensitivity(varied) if varied == label => compute_threshold(label, value),
            _ => return None,
        };
        Some(Self { threshold, ..self })
    }
}
