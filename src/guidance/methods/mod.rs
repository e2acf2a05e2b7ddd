//! The table of guidance methods, and the handle by which the rest of the crate holds one.

mod dexperts;
mod fudge;
mod m1;
mod m2;
mod m3;
mod m4;
mod selective;

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::method::{GuidanceMethod, MethodInfo, ParameterGroup, ScoredSpan, StrengthSource};
use super::parameter::{Parameter, SliderScale};
use super::sampling::{SamplingOverrides, SamplingParams};

/// Two are equal if their keys are.
#[derive(Clone, Copy)]
pub struct Method(pub &'static dyn GuidanceMethod);

impl Method {
    pub const SELECTIVE: Self = Self(&selective::Selective);
    pub const M1: Self = Self(&m1::AlwaysOn);
    pub const M2: Self = Self(&m2::Gated);
    pub const M3: Self = Self(&m3::Thresholded);
    pub const M4: Self = Self(&m4::Learned);
    pub const DEXPERTS: Self = Self(&dexperts::DExperts);
    pub const FUDGE: Self = Self(&fudge::Fudge);
    /// Those that flags, files and menus can name.
    pub const ALL: &[Self] =
        &[Self::SELECTIVE, Self::M1, Self::M2, Self::M3, Self::M4, Self::DEXPERTS, Self::FUDGE];

    pub fn find(key: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|method| method.get_info().key == key)
    }

    pub fn get_info(self) -> &'static MethodInfo {
        self.0.get_info()
    }

    pub fn get_title(self) -> &'static str {
        self.get_info().title
    }

    pub fn get_name(self) -> &'static str {
        self.get_info().name
    }

    pub fn has_parameter(self, group: ParameterGroup) -> bool {
        self.get_info().parameters.contains(&group)
    }

    pub fn uses_profile(self) -> bool {
        self.has_parameter(ParameterGroup::Weights) || self.has_sensitivities()
    }

    pub fn has_target(self) -> bool {
        self.has_parameter(ParameterGroup::Target)
    }

    /// Whether the classifier's scores of the top k take part in the selection.
    pub fn has_penalty(self) -> bool {
        self.uses_profile() || self.has_target()
    }

    pub fn has_sensitivities(self) -> bool {
        self.has_parameter(ParameterGroup::Sensitivities)
    }

    pub fn scores_words(self) -> bool {
        self.get_info().span == ScoredSpan::Word
    }

    pub fn has_gate(self) -> bool {
        self.has_parameter(ParameterGroup::Gate)
    }

    pub fn predicts_strength(self) -> bool {
        matches!(self.get_info().strength_source, StrengthSource::Predictor { .. })
    }

    /// Whether a profile's `[strengths]` table can have an entry for it.
    pub fn has_profile_strength(self) -> bool {
        self.has_parameter(ParameterGroup::Strength) && !self.predicts_strength()
    }

    /// The parameter that `--alpha` sets.
    pub fn get_main_parameter(self) -> Parameter {
        if self.has_parameter(ParameterGroup::Strength) {
            Parameter::Strength
        } else {
            Parameter::ExpertsAlpha
        }
    }

    pub fn get_scale(self, parameter: Parameter) -> SliderScale {
        match parameter {
            Parameter::Strength => self.get_info().strength_scale,
            Parameter::Sensitivity(_) => SliderScale::LINEAR,
            Parameter::ExpertsAlpha => SliderScale { low: 0.1, high: 10.0 },
            Parameter::Weight(_) | Parameter::Threshold(_) | Parameter::Gate => {
                SliderScale { low: 1e-4, high: 1.0 }
            }
        }
    }

    /// The sampling parameters and repetition penalty of its paper, except for `overrides`.
    pub fn resolve_sampling(self, overrides: SamplingOverrides) -> (SamplingParams, f64) {
        let MethodInfo { default_sampling: defaults, default_repetition_penalty, .. } = *self.get_info();
        let sampling = SamplingParams {
            top_k: overrides.top_k.unwrap_or(defaults.top_k),
            top_p: overrides.top_p.unwrap_or(defaults.top_p),
            temperature: overrides.temperature.unwrap_or(defaults.temperature),
            max_tokens: overrides.max_tokens.unwrap_or(defaults.max_tokens),
            ..defaults
        };
        (sampling, overrides.repetition_penalty.unwrap_or(default_repetition_penalty))
    }
}

impl PartialEq for Method {
    fn eq(&self, other: &Self) -> bool {
        self.get_info().key == other.get_info().key
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.get_name())
    }
}

impl Serialize for Method {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.get_info().key)
    }
}

impl<'de> Deserialize<'de> for Method {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        Self::find(&key).ok_or_else(|| {
            let expected = Vec::from_iter(Self::ALL.iter().map(|method| method.get_info().key)).join(", ");
            serde::de::Error::custom(format!("unknown method `{key}`, expected one of {expected}"))
        })
    }
}
