//! Labels of one group rise together, so a label that only echoes a stronger one is discounted.

use crate::labels::{Label, PerLabel, Scores};

const WHOLE_TEXT_EXPONENT: i32 = 6;
/// Keeps the log-odds of a word list's 0 and 1 finite.
const MIN_PROBABILITY: f64 = 1e-6;

pub fn compute_probability(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

pub fn compute_log_odds(score: f32) -> f64 {
    let score = f64::from(score).clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY);
    (score / (1.0 - score)).ln()
}

pub fn multiply_odds(score: f64, factor: f64) -> f64 {
    factor * score / (1.0 + (factor - 1.0) * score)
}

/// The specific label with the highest value among those that rise together with `label`, or else `label`.
pub fn find_echo_source(values: &PerLabel<f64>, label: Label) -> Label {
    let group = values.iter().filter(|(other, _)| other.is_specific() && other.rises_with(label));
    group
        .reduce(|best, entry| if entry.1 > best.1 { entry } else { best })
        .map_or(label, |(source, _)| source)
}

/// Maps each label, its value and that of its echo source, which is searched for once in each group.
fn map_with_sources(values: &PerLabel<f64>, convert: impl Fn(Label, f64, f64) -> f64) -> PerLabel<f64> {
    let mut source: Option<Label> = None;
    PerLabel::from_fn(values.get_labels(), |label| {
        source.take_if(|source| !source.rises_with(label));
        convert(label, values[label], values[*source.get_or_insert_with(|| find_echo_source(values, label))])
    })
}

/// A factor for each specific label, from its odds over those of the label that it echoes. Unlike
/// probabilities, odds still tell two labels apart when both are near 1.
pub fn compute_discounts(log_odds: &PerLabel<f64>, exponent: i32) -> PerLabel<f64> {
    map_with_sources(
        log_odds,
        |label, value, maximum| {
            if label.is_specific() { (value - maximum).exp().powi(exponent) } else { 1.0 }
        },
    )
}

/// The scores of one text, each discounted by its ratio to the score that it echoes.
pub fn attribute_scores(scores: &Scores) -> PerLabel<f64> {
    map_with_sources(&scores.map(f64::from), |_, score, maximum| {
        if score < maximum { score * (score / maximum).powi(WHOLE_TEXT_EXPONENT) } else { score }
    })
}
