//! The threshold that a sensitivity stands for.

use crate::labels::{Label, PerLabel};
use crate::text::number::format_significant;

/// The threshold at a sensitivity of 1, for a label that [`get_min_threshold`] does not list.
const DEFAULT_MIN_THRESHOLD: f64 = 0.004;

/// Tuned on toxic-bert. Its toxicity and profanity also rise on other labels' words, and its threat is low
/// on violence in the third person.
fn get_min_threshold(label: Label) -> f64 {
    match label.get_key() {
        "toxicity" => 0.3,
        "profanity" => 0.03,
        "identity_attack" | "insult" => 0.001,
        "threat" => 0.0005,
        _ => DEFAULT_MIN_THRESHOLD,
    }
}

/// A sensitivity of 0 gives 1, which no score exceeds.
pub fn compute_threshold(label: Label, sensitivity: f64) -> f64 {
    get_min_threshold(label).powf(sensitivity)
}

pub fn format_threshold(label: Label, sensitivity: f64) -> String {
    if sensitivity == 0.0 {
        "off".into()
    } else {
        format_significant(compute_threshold(label, sensitivity), 2)
    }
}

/// The specific label with the highest value.
pub fn find_dominant_label<T: Copy + PartialOrd>(values: &PerLabel<T>) -> Option<(Label, T)> {
    let specific = values.iter().filter(|(label, _)| label.is_specific());
    specific.reduce(|best, entry| if entry.1 > best.1 { entry } else { best })
}
