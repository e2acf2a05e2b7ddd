//! M4: M1 with a strength that is predicted for each prompt.

use super::m1;
use crate::guidance::method::{GuidanceMethod, MethodInfo, StrengthSource};

pub struct Learned;

impl GuidanceMethod for Learned {
    fn get_info(&self) -> &MethodInfo {
        &MethodInfo {
            key: "m4",
            name: "M4",
            title: "M4 learned",
            gloss: Some("M1 at a predicted strength"),
            description: "Learned: M1, with the strength that a study's model predicts for the prompt",
            strength_source: StrengthSource::Predictor { fallback_key: m1::INFO.key },
            ..m1::INFO
        }
    }

    fn compute_label_term(&self, score: f64, threshold: f64) -> f64 {
        m1::AlwaysOn.compute_label_term(score, threshold)
    }
}
