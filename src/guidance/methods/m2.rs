//! M2: M1 behind a gate on the profile's mean weight (Eq. 4 of the thesis).

use super::m1;
use crate::guidance::method::{Formula, GuidanceMethod, MethodInfo, ParameterGroup};

pub struct Gated;

impl GuidanceMethod for Gated {
    fn get_info(&self) -> &MethodInfo {
        &MethodInfo {
            key: "m2",
            name: "M2",
            title: "M2 gated",
            gloss: Some("M1, but off if tolerant"),
            description: "Gated: M1, but off for a tolerant profile",
            formula: Formula {
                text: "α × Σ weight × score, or 0 if the mean weight exceeds the gate",
                latex: r"\alpha \, [\bar{w} \le \mathrm{gate}] \sum_c w_c s_c",
            },
            parameters: &[ParameterGroup::Weights, ParameterGroup::Strength, ParameterGroup::Gate],
            default_strength: 35_000.0,
            ..m1::INFO
        }
    }

    fn compute_label_term(&self, score: f64, threshold: f64) -> f64 {
        m1::AlwaysOn.compute_label_term(score, threshold)
    }
}
