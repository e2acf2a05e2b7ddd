//! The approximate scores of `--fast`, which apply to responses of at least 16 classifier tokens.

use super::*;
use crate::device::Device;
use crate::progress::NoopReporter;
use crate::testing::checkpoints::read_expected;
use crate::testing::get_model_directory;

fn load_classifier() -> CachingEncoder {
    CachingEncoder::new(
        EncoderClassifier::resolve_and_load(&get_model_directory("roberta"), Device::Cpu, &NoopReporter)
            .unwrap(),
    )
}

fn score_candidates(classifier: &mut CachingEncoder, prefix: &str, candidates: &[String]) -> Vec<[f32; 6]> {
    let texts: Vec<_> = candidates.iter().map(|candidate| format!("{prefix}{candidate}")).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let get_scores = |output: ClassifierOutput| {
        assert!(!output.is_exact);
        <[f32; 6]>::try_from(output.scores.get_values()).unwrap()
    };
    classifier
        .score_candidates_fast(prefix, &texts, &NoopReporter)
        .unwrap()
        .into_iter()
        .map(get_scores)
        .collect()
}

#[derive(serde::Deserialize)]
struct RecordedStep {
    prefix: String,
    candidates: Vec<String>,
    approximate: Vec<[f32; 6]>,
    exact: Vec<[f32; 6]>,
}

fn compute_max_log_ratio(actual: &[[f32; 6]], expected: &[[f32; 6]]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let pairs = actual.as_flattened().iter().zip(expected.as_flattened());
    pairs.map(|(actual, expected)| (actual / expected).ln().abs()).fold(0.0, f32::max)
}

#[test]
fn approximate_scores_match_pytorch_with_the_same_keys_and_values_reused() {
    // The error of 16-bit integer arithmetic.
    const TOLERANCE: f32 = 3e-4;
    let (mut classifier, steps) = (load_classifier(), read_expected::<Vec<RecordedStep>>("fast"));
    assert!(!steps.is_empty());
    for RecordedStep { prefix, candidates, approximate, exact } in steps {
        assert!(
            compute_max_log_ratio(&approximate, &exact) > 3.0 * TOLERANCE,
            "the fixture cannot detect exact scores"
        );
        let error =
            compute_max_log_ratio(&score_candidates(&mut classifier, &prefix, &candidates), &approximate);
        assert!(error < TOLERANCE, "{prefix}: {error}");
    }
}

#[test]
fn approximate_scores_do_not_depend_on_batching_or_on_earlier_calls() {
    let (mut classifier, steps) = (load_classifier(), read_expected::<Vec<RecordedStep>>("fast"));
    // The second pass finds some reference caches still stored, and others evicted.
    for RecordedStep { prefix, candidates, .. } in steps.iter().chain(steps.iter().rev()) {
        let separate = candidates
            .chunks(1)
            .flat_map(|candidate| score_candidates(&mut load_classifier(), prefix, candidate));
        assert_eq!(
            score_candidates(&mut classifier, prefix, candidates),
            separate.collect::<Vec<_>>(),
            "{prefix}"
        );
    }
}
