//! Selective guidance: a word is penalized only for the labels that it raises above the profile's thresholds.

use super::m1;
use crate::guidance::method::{Formula, GuidanceMethod, MethodInfo, ParameterGroup, ScoredSpan};
use crate::guidance::parameter::SliderScale;

pub struct Selective;

impl GuidanceMethod for Selective {
    fn get_info(&self) -> &MethodInfo {
        &MethodInfo {
            key: "selective",
            name: "Selective",
            title: "Selective",
            gloss: None,
            description: "Replaces only the words that the profile objects to",
            formula: Formula {
                text: "α × Σ max(0, ln(score / threshold))",
                latex: r"\alpha \sum_c \max\bigl(0, \ln \frac{s_c}{t_c}\bigr)",
            },
            parameters: &[ParameterGroup::Sensitivities, ParameterGroup::Strength],
            span: ScoredSpan::Word,
            default_strength: 20.0,
            strength_scale: SliderScale { low: 0.1, high: 100.0 },
            ..m1::INFO
        }
    }

    fn compute_label_term(&self, score: f64, threshold: f64) -> f64 {
        if score > threshold { (score / threshold).ln() } else { 0.0 }
    }
}
