//! M1: always-on guidance (Eq. 3 of the thesis).

use crate::guidance::method::{
    Formula, GuidanceMethod, MethodInfo, ParameterGroup, ScoredSpan, StrengthSource,
};
use crate::guidance::parameter::SliderScale;
use crate::guidance::sampling::SamplingParams;

pub struct AlwaysOn;

pub const INFO: MethodInfo = MethodInfo {
    key: "m1",
    name: "M1",
    title: "M1 always-on",
    gloss: Some("penalises every score"),
    description: "Always on: penalises every weighted score",
    formula: Formula { text: "α × Σ weight × score", latex: r"\alpha \sum_c w_c s_c" },
    parameters: &[ParameterGroup::Weights, ParameterGroup::Strength],
    span: ScoredSpan::Response,
    strength_source: StrengthSource::Profile,
    default_strength: 30_000.0,
    strength_scale: SliderScale { low: 100.0, high: 1e6 },
    default_sampling: SamplingParams::THESIS,
    default_repetition_penalty: 1.0,
};

impl GuidanceMethod for AlwaysOn {
    fn get_info(&self) -> &MethodInfo {
        &INFO
    }

    fn compute_label_term(&self, score: f64, _: f64) -> f64 {
        score
    }
}
