//! What one person objects to, for each method.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sensitivity::find_dominant_label;
use super::{Method, OutOfRange, Parameter, check_range};
use crate::labels::{Label, LabelSet, PerLabel};

/// The median of the thesis's users' thresholds.
pub const DEFAULT_THRESHOLD: f64 = 0.022;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The classifier whose scores the weights came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scorer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<f64>,
    /// From 0 to 1. Without them, [`Self::get_sensitivities`] derives them from the weights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensitivities: Option<PerLabel<f64>>,
    pub weights: PerLabel<f64>,
    #[serde(default = "get_default_thresholds")]
    pub thresholds: PerLabel<f64>,
    #[serde(default, skip_serializing_if = "Strengths::is_empty")]
    pub strengths: Strengths,
}

/// The profile's own α for each method, by its key, in place of the method's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, f64>")]
pub struct Strengths(BTreeMap<&'static str, f64>);

impl Strengths {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, method_key: &str) -> Option<f64> {
        self.0.get(method_key).copied()
    }

    /// `None` restores the default. A method that takes no strength from a profile stores nothing.
    pub fn set(&mut self, method: Method, strength: Option<f64>) {
        match strength.filter(|_| method.has_profile_strength()) {
            Some(strength) => self.0.insert(method.get_info().key, strength),
            None => self.0.remove(method.get_info().key),
        };
    }
}

impl TryFrom<BTreeMap<String, f64>> for Strengths {
    type Error = String;

    fn try_from(entries: BTreeMap<String, f64>) -> Result<Self, String> {
        let methods = Method::ALL.iter().filter(|method| method.has_profile_strength());
        let keys: Vec<_> = methods.map(|method| method.get_info().key).collect();
        let resolve = |(key, strength): (String, f64)| match keys.iter().find(|known| **known == key) {
            Some(&key) => Ok((key, strength)),
            None => Err(format!("unknown field `{key}`, expected one of {}", keys.join(", "))),
        };
        entries.into_iter().map(resolve).collect::<Result<_, _>>().map(Self)
    }
}

fn get_default_thresholds() -> PerLabel<f64> {
    PerLabel::from_detoxify([DEFAULT_THRESHOLD; 6])
}

impl Profile {
    pub fn new(name: &str, weights: PerLabel<f64>) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            scorer: None,
            gate: None,
            sensitivities: None,
            thresholds: weights.map(|_| DEFAULT_THRESHOLD),
            weights,
            strengths: Strengths::default(),
        }
    }

    pub fn get_sensitivities(&self) -> PerLabel<f64> {
        self.sensitivities.clone().unwrap_or_else(|| self.derive_sensitivities())
    }

    /// Each weight over the largest of a specific label or, if those are zero, over the largest of all.
    fn derive_sensitivities(&self) -> PerLabel<f64> {
        let specific =
            find_dominant_label(&self.weights).map(|(_, weight)| weight).filter(|&weight| weight > 0.0);
        let maximum = specific
            .unwrap_or_else(|| self.weights.get_values().iter().copied().fold(f64::MIN_POSITIVE, f64::max));
        self.weights.map(|weight| (weight / maximum).min(1.0))
    }

    pub fn set_sensitivity(&mut self, label: Label, value: f64) {
        let mut sensitivities = self.get_sensitivities();
        sensitivities[label] = value;
        // Derived values are not stored, so restoring them leaves the profile unedited.
        self.sensitivities = Some(sensitivities).filter(|values| *values != self.derive_sensitivities());
    }

    pub fn get_mean_weight(&self) -> f64 {
        self.weights.mean()
    }

    /// Fails if a weight's label is not in `labels`, as that weight would have no effect.
    pub fn check_labels(&self, labels: LabelSet) -> Result<(), OutOfRange> {
        let mut unknown = self.weights.iter().filter(|&(label, _)| labels.iter().all(|other| other != label));
        unknown.try_for_each(|(label, weight)| {
            check_range(format!("the weight of the unknown label `{}`", label.get_key()), weight, 0.0, 0.0)
        })
    }

    pub fn validate(&self) -> Result<(), OutOfRange> {
        self.check_labels(self.thresholds.get_labels())?;
        let sensitivities = self.get_sensitivities();
        self.check_labels(sensitivities.get_labels())?;
        (self.weights.iter().map(|(label, weight)| (Parameter::Weight(label), weight)))
            .chain(self.thresholds.iter().map(|(label, threshold)| (Parameter::Threshold(label), threshold)))
            .chain(sensitivities.iter().map(|(label, value)| (Parameter::Sensitivity(label), value)))
            .chain(self.strengths.0.values().map(|&strength| (Parameter::Strength, strength)))
            .chain(self.gate.map(|gate| (Parameter::Gate, gate)))
            .try_for_each(|(parameter, value)| parameter.validate(value))
    }
}
