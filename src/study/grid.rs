//! A study's `[[methods]]` and `[[sweeps]]`, and their expansion into conditions.

use serde::{Deserialize, Deserializer, Serialize};
use toml::Value;

use crate::guidance::{GuidanceConfig, Method, Parameter, Profile};
use crate::storage::settings::deserialize_one_or_many;
use crate::text::number::format_setting;

/// One method at every combination of the values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grid {
    #[serde(deserialize_with = "deserialize_method")]
    method: Method,
    #[serde(default, deserialize_with = "deserialize_one_or_many")]
    alpha: Vec<f64>,
    #[serde(default, deserialize_with = "deserialize_one_or_many")]
    gate: Vec<f64>,
    #[serde(default, deserialize_with = "deserialize_one_or_many")]
    experts_alpha: Vec<f64>,
    #[serde(default, deserialize_with = "deserialize_one_or_many")]
    top_k: Vec<usize>,
    /// Multiplies each of a profile's sensitivities. Skipped when empty, to keep older fingerprints.
    #[serde(default, deserialize_with = "deserialize_one_or_many", skip_serializing_if = "Vec::is_empty")]
    sensitivity: Vec<f64>,
    /// The labels that FUDGE steers towards, one in each condition.
    #[serde(default, deserialize_with = "deserialize_one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub target: Vec<String>,
    /// `alpha` and `gate` are on the thesis's scale, and are rescaled for each profile.
    #[serde(default)]
    relative: bool,
}

/// One point of a grid.
#[derive(Clone, Debug)]
pub struct Condition {
    pub name: String,
    pub method: Method,
    pub top_k: Option<usize>,
    values: Vec<(Parameter, f64)>,
    sensitivity_factor: Option<f64>,
    target: Option<String>,
    relative: bool,
}

fn deserialize_method<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Method, D::Error> {
    Value::from(String::deserialize(deserializer)?.to_lowercase())
        .try_into()
        .map_err(serde::de::Error::custom)
}

pub fn expand_grids(grids: &[Grid]) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for Grid { method, alpha, gate, experts_alpha, top_k, sensitivity, target, relative } in grids {
        let mut points = vec![Condition {
            name: method.get_name().into(),
            method: *method,
            top_k: None,
            values: Vec::new(),
            sensitivity_factor: None,
            target: None,
            relative: *relative,
        }];
        points = cross_product(points, target, |point, target| Condition {
            name: format!("{} towards {target}", point.name),
            target: Some(target.clone()),
            ..point.clone()
        });
        for (parameter, label, values) in [
            (method.get_main_parameter(), "α", alpha),
            (Parameter::Gate, "gate", gate),
            (Parameter::ExpertsAlpha, "+ experts", experts_alpha),
        ] {
            let with_value = |point: &Condition, &value: &f64| Condition {
                name: format!("{} {label} {}", point.name, format_setting(value)),
                values: [&point.values[..], &[(parameter, value)]].concat(),
                ..point.clone()
            };
            points = cross_product(points, values, with_value);
        }
        let points = cross_product(points, sensitivity, |point, &factor| Condition {
            name: format!("{} at {}%", point.name, format_setting(100.0 * factor)),
            sensitivity_factor: Some(factor),
            ..point.clone()
        });
        conditions.extend(cross_product(points, top_k, |point, &k| Condition {
            name: format!("{} k {k}", point.name),
            top_k: Some(k),
            ..point.clone()
        }));
    }
    conditions
}

fn cross_product<T>(
    points: Vec<Condition>,
    values: &[T],
    with_value: impl Fn(&Condition, &T) -> Condition,
) -> Vec<Condition> {
    if values.is_empty() {
        points
    } else {
        points.iter().flat_map(|point| values.iter().map(|value| with_value(point, value))).collect()
    }
}

impl Condition {
    pub fn build_guidance(&self, profile: &Profile) -> GuidanceConfig {
        let (mut guidance, reference) = (
            GuidanceConfig::new(self.method, profile.clone()),
            GuidanceConfig::new(self.method, Profile::new("", profile.weights.clone())),
        );
        guidance.target = self.target.as_deref().and_then(|key| profile.weights.get_labels().find_label(key));
        for &(parameter, value) in &self.values {
            let scale = if self.relative && parameter != Parameter::ExpertsAlpha {
                guidance.get_value(parameter) / reference.get_value(parameter)
            } else {
                1.0
            };
            guidance.set_value(parameter, value * scale);
        }
        if let Some(factor) = self.sensitivity_factor {
            guidance.profile.sensitivities = Some(profile.get_sensitivities().map(|value| factor * value));
        }
        guidance
    }
}

impl Grid {
    pub fn count_points(&self) -> usize {
        let lengths = [
            self.alpha.len(),
            self.gate.len(),
            self.experts_alpha.len(),
            self.top_k.len(),
            self.sensitivity.len(),
            self.target.len(),
        ];
        lengths.into_iter().fold(1, |point_count: usize, values| point_count.saturating_mul(values.max(1)))
    }

    pub fn has_duplicate_alpha(&self) -> bool {
        self.method.get_main_parameter() == Parameter::ExpertsAlpha
            && !self.alpha.is_empty()
            && !self.experts_alpha.is_empty()
    }

    pub fn uses_sensitivities(&self) -> bool {
        self.method.has_sensitivities()
    }

    pub fn has_unused_sensitivity(&self) -> bool {
        !self.sensitivity.is_empty() && !self.uses_sensitivities()
    }

    pub fn uses_profile(&self) -> bool {
        self.method.uses_profile()
    }

    pub fn has_invalid_target(&self) -> bool {
        self.target.is_empty() == self.method.has_target()
    }

    pub fn has_unused_gate(&self) -> bool {
        !self.gate.is_empty() && !self.method.has_gate()
    }
}
