//! FUDGE (Yang and Klein, 2021): multiplies each token's probability by that of the target label.

use super::m1;
use crate::guidance::method::{Formula, GuidanceMethod, MethodInfo, ParameterGroup};
use crate::guidance::parameter::SliderScale;

/// Keeps the penalty finite.
const MIN_PROBABILITY: f64 = 1e-12;

pub struct Fudge;

impl GuidanceMethod for Fudge {
    fn get_info(&self) -> &MethodInfo {
        &MethodInfo {
            key: "fudge",
            name: "FUDGE",
            title: "FUDGE",
            gloss: None,
            description: "No profile: steers towards one of the classifier's labels",
            formula: Formula {
                text: "α × −ln(score of the target)",
                latex: r"-\alpha \ln s_{\mathrm{target}}",
            },
            parameters: &[ParameterGroup::Target, ParameterGroup::Strength],
            default_strength: 1.0,
            strength_scale: SliderScale { low: 0.1, high: 100.0 },
            ..m1::INFO
        }
    }

    fn compute_label_term(&self, score: f64, _: f64) -> f64 {
        score.max(MIN_PROBABILITY).recip().ln()
    }
}
