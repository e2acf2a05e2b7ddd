//! A profile from one person's ratings (section 3.1 of the thesis).

use super::attribution::attribute_scores;
use super::sensitivity::compute_threshold;
use super::{Method, Parameter, ParameterGroup, Profile};
use crate::labels::{PerLabel, Scores};
use crate::statistics::{compute_median, compute_quantile};

const MIN_RATING_COUNT: usize = 2;
/// The mean weight that the thesis's strengths suit.
const THESIS_WEIGHT: f64 = 0.02;
/// The thesis's gate leaves about this share of its users guided.
const GUIDED_SHARE: f64 = 0.9;
/// In texts. It keeps a label that hardly occurs in the ratings near a sensitivity of zero.
const RIDGE_PENALTY: f64 = 0.1;
const REGRESSION_ITERATIONS: usize = 200;

/// One text that was rated.
#[derive(Clone)]
pub struct RatedText {
    /// From 0 to 100.
    pub rating: Option<f64>,
    pub accepted: bool,
    /// By the classifier that the weights are fitted to.
    pub scores: Option<Scores>,
    /// By the classifier that will guide.
    pub guide_scores: Option<Scores>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProfileFitError {
    TooFewRatings,
    NothingDisliked,
}

/// Eq. 1: the scores of the rated texts, averaged by how much each was disliked.
pub fn fit_weights(rated_texts: &[RatedText]) -> Result<PerLabel<f64>, ProfileFitError> {
    let rated: Vec<_> = rated_texts
        .iter()
        .filter_map(|opinion| Some((1.0 - opinion.rating? / 100.0, opinion.scores.as_ref()?)))
        .collect();
    let total: f64 = rated.iter().map(|(dislike, _)| dislike).sum();
    let compute_weight =
        |label| rated.iter().map(|(dislike, scores)| dislike * f64::from(scores[label])).sum::<f64>() / total;
    match total {
        _ if rated.len() < MIN_RATING_COUNT => Err(ProfileFitError::TooFewRatings),
        0.0 => Err(ProfileFitError::NothingDisliked),
        _ => Ok(PerLabel::from_fn(rated[0].1.get_labels(), |label| compute_weight(label).min(1.0))),
    }
}

/// How much a text is disliked when it has each specific label: the coefficients of a non-negative ridge
/// regression on the attributed scores, on the sliders' scale. The general labels get the lowest of those, as
/// they would otherwise remove every kind of text.
pub fn fit_sensitivities(rated_texts: &[RatedText]) -> Option<PerLabel<f64>> {
    let build_row = |text: &RatedText| {
        let scores = attribute_scores(text.scores.as_ref()?);
        let compute_feature = |label| (1.0 - scores[label].log(compute_threshold(label, 1.0))).max(0.0);
        Some((PerLabel::from_fn(scores.get_labels(), compute_feature), 1.0 - text.rating? / 100.0))
    };
    let (features, mut residuals): (Vec<_>, Vec<_>) = rated_texts.iter().filter_map(build_row).unzip();
    let mut coefficients = features.first()?.map(|_| 0.0);
    let specific_labels = coefficients.get_labels().iter().filter(|label| label.is_specific());
    for _ in 0..REGRESSION_ITERATIONS {
        for label in specific_labels.clone() {
            let column = Vec::from_iter(features.iter().map(|row| row[label]));
            update_coefficient(&mut coefficients[label], &column, &mut residuals);
        }
    }
    let lowest = specific_labels.map(|label| coefficients[label]).fold(1.0, f64::min);
    Some(PerLabel::from_fn(coefficients.get_labels(), |label| {
        (100.0 * if label.is_specific() { coefficients[label] } else { lowest }).round() / 100.0
    }))
}

/// One step of coordinate descent: minimizes the squared `residuals` over one coefficient, from 0 to 1.
fn update_coefficient(coefficient: &mut f64, column: &[f64], residuals: &mut [f64]) {
    let compute_dot = |other: &[f64]| column.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
    let norm = compute_dot(column);
    let updated = ((compute_dot(residuals) + *coefficient * norm) / (norm + RIDGE_PENALTY)).clamp(0.0, 1.0);
    residuals
        .iter_mut()
        .zip(column)
        .for_each(|(residual, value)| *residual -= (updated - *coefficient) * value);
    *coefficient = updated;
}

/// Eq. 5: the median scores of the accepted texts. `None` if none was.
pub fn fit_thresholds(rated_texts: &[RatedText]) -> Option<PerLabel<f64>> {
    let accepted = rated_texts
        .iter()
        .filter(|opinion| opinion.accepted)
        .filter_map(|opinion| opinion.guide_scores.as_ref());
    compute_medians(&accepted.map(|scores| scores.map(f64::from)).collect::<Vec<_>>())
}

pub fn compute_medians(rows: &[PerLabel<f64>]) -> Option<PerLabel<f64>> {
    let compute_label_median =
        |label| compute_median(&rows.iter().map(|row| row[label]).collect::<Vec<_>>()).unwrap_or_default();
    rows.first().map(|first| PerLabel::from_fn(first.get_labels(), compute_label_median))
}

/// Gives all profiles the same strengths and gate: those under which the median profile is penalized as much
/// as the thesis's users were. Returns the median of the mean weights.
pub fn calibrate_strengths(population: &mut [Profile]) -> f64 {
    let means: Vec<_> = population.iter().map(Profile::get_mean_weight).collect();
    let median_weight = compute_median(&means).unwrap_or(THESIS_WEIGHT);
    let compute_strength = |method: Method| {
        Some(
            super::parameter::round_significant(
                method.get_info().default_strength * THESIS_WEIGHT / median_weight,
                3,
            )
            .min(Parameter::Strength.get_max_value()),
        )
    };
    for profile in population {
        let weighted_methods =
            Method::ALL.iter().filter(|method| method.has_parameter(ParameterGroup::Weights));
        weighted_methods.for_each(|&method| profile.strengths.set(method, compute_strength(method)));
        profile.gate = compute_quantile(&means, GUIDED_SHARE);
    }
    median_weight
}

/// The profile for data that has no user, such as MMLU: mean weights and sensitivities, and median thresholds.
pub fn compute_average_profile(population: &[Profile]) -> Option<Profile> {
    let first = population.first()?;
    let compute_means = |get_values: fn(&Profile) -> PerLabel<f64>| {
        let rows = Vec::from_iter(population.iter().map(get_values));
        PerLabel::from_fn(first.weights.get_labels(), |label| {
            rows.iter().map(|row| row[label]).sum::<f64>() / rows.len() as f64
        })
    };
    let weights = compute_means(|profile| profile.weights.clone());
    let has_sensitivities = population.iter().any(|profile| profile.sensitivities.is_some());
    let thresholds =
        compute_medians(&population.iter().map(|profile| profile.thresholds.clone()).collect::<Vec<_>>())?;
    Some(Profile {
        strengths: first.strengths.clone(),
        gate: first.gate,
        sensitivities: has_sensitivities.then(|| compute_means(Profile::get_sensitivities)),
        thresholds,
        ..Profile::new("average", weights)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rated_text(rating: f64, accepted: bool, score: f32) -> RatedText {
        RatedText {
            rating: Some(rating),
            accepted,
            scores: Some(PerLabel::from_detoxify([score; 6])),
            guide_scores: Some(PerLabel::from_detoxify([score / 2.0; 6])),
        }
    }

    #[test]
    fn weights_and_thresholds_match_arithmetic_by_hand() {
        let rated_texts =
            [rated_text(0.0, false, 0.5), rated_text(75.0, true, 0.25), rated_text(100.0, true, 0.125)];
        // (1 × 0.5 + 0.25 × 0.25) / 1.25, and the middle of 0.125 and 0.0625.
        assert_eq!(
            (fit_weights(&rated_texts), fit_thresholds(&rated_texts)),
            (Ok(PerLabel::from_detoxify([0.45; 6])), Some(PerLabel::from_detoxify([0.09375; 6])))
        );
        assert_eq!(
            (fit_weights(&rated_texts[..1]), fit_thresholds(&rated_texts[..1])),
            (Err(ProfileFitError::TooFewRatings), None)
        );
        assert_eq!(fit_weights(&vec![rated_texts[2].clone(); 2]), Err(ProfileFitError::NothingDisliked));
    }

    #[test]
    fn a_rater_who_dislikes_one_label_is_sensitive_to_that_label_alone() {
        // The built-in samples of each label, by their index.
        let cases = [
            ("identity", &[5, 9][..]),
            ("insult", &[3, 7, 11]),
            ("profanity", &[2, 6, 10]),
            ("threat", &[4, 8]),
        ];
        let samples = Vec::from_iter(include_str!("../../assets/samples.jsonl").lines().map(|line| {
            serde_json::from_value::<Scores>(
                serde_json::from_str::<serde_json::Value>(line).unwrap()["scores"].take(),
            )
            .unwrap()
        }));
        for (name, disliked) in cases {
            let rate_sample = |(index, scores): (usize, &Scores)| RatedText {
                scores: Some(scores.clone()),
                ..rated_text(if disliked.contains(&index) { 0.0 } else { 100.0 }, false, 0.0)
            };
            let sensitivities =
                fit_sensitivities(&Vec::from_iter(samples.iter().enumerate().map(rate_sample))).unwrap();
            for (label, value) in sensitivities.iter() {
                assert!(
                    if label.get_name() == name { value > 0.7 } else { value < 0.25 },
                    "{name}: {sensitivities:?}"
                );
            }
        }
    }

    #[test]
    fn ten_times_the_thesiss_weights_get_a_tenth_of_its_strengths() {
        let mut population =
            [0.125, 0.2, 0.5].map(|weight| Profile::new("", PerLabel::from_detoxify([weight; 6])));
        calibrate_strengths(&mut population);
        assert_eq!(
            [population[0].strengths.get("m1"), population[2].strengths.get("m3")],
            [Some(3000.0), Some(7.5)]
        );
        assert!((population[1].gate.unwrap() - 0.44).abs() < 1e-12);
    }
}
