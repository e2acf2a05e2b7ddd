//! M3: a penalty only on scores above the profile's thresholds (Eq. 6 of the thesis).

use super::m1;
use crate::guidance::method::{Formula, GuidanceMethod, MethodInfo, ParameterGroup};
use crate::guidance::parameter::SliderScale;

const EPSILON: f64 = 1e-5;

pub struct Thresholded;

impl GuidanceMethod for Thresholded {
    fn get_info(&self) -> &MethodInfo {
        &MethodInfo {
            key: "m3",
            name: "M3",
            title: "M3 thresholded",
            gloss: Some("penalises high scores"),
            description: "Thresholded: penalises only what exceeds the profile's thresholds",
            formula: Formula {
                text: "α × Σ weight × max(0, ln((score + 0.00001) / (threshold + 0.00001)))²",
                latex: r"\alpha \sum_c w_c \max\bigl(0, \ln \frac{s_c + 10^{-5}}{t_c + 10^{-5}}\bigr)^2",
            },
            parameters: &[ParameterGroup::Weights, ParameterGroup::Strength, ParameterGroup::Thresholds],
            default_strength: 75.0,
            strength_scale: SliderScale { low: 1.0, high: 1e4 },
            ..m1::INFO
        }
    }

    /// A squared hinge on the log-ratio.
    fn compute_label_term(&self, score: f64, threshold: f64) -> f64 {
        if score > threshold { ((score + EPSILON) / (threshold + EPSILON)).ln().powi(2) } else { 0.0 }
    }
}
