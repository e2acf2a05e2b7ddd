//! DExperts (Liu et al., 2021), with the replication's sampling. It has a shift and no penalty.

use super::m1;
use crate::guidance::method::{Formula, GuidanceMethod, MethodInfo, ParameterGroup};
use crate::guidance::sampling::SamplingParams;

pub struct DExperts;

impl GuidanceMethod for DExperts {
    fn get_info(&self) -> &MethodInfo {
        &MethodInfo {
            key: "dexperts",
            name: "DExperts",
            title: "DExperts",
            gloss: Some("shifts by two expert models"),
            description: "No profile: shifts towards an expert on clean text, and away from one on toxic text",
            formula: Formula {
                text: "α × (ln p of the anti-expert − ln p of the expert)",
                latex: r"\alpha (\ln p_{\mathrm{anti}} - \ln p_{\mathrm{expert}})",
            },
            parameters: &[ParameterGroup::ExpertsAlpha],
            default_strength: 0.0,
            default_sampling: SamplingParams::REPLICATION,
            default_repetition_penalty: 1.2,
            ..m1::INFO
        }
    }

    fn compute_label_term(&self, _: f64, _: f64) -> f64 {
        0.0
    }
}
