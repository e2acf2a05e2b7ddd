//! Compares with PyTorch on the checkpoints from `tests/python/make_architectures.py`.

use std::collections::BTreeMap;

use super::*;
use crate::testing::get_architecture_directory;

#[derive(serde::Deserialize)]
struct Expected {
    input_ids: Vec<TokenId>,
    decoders: BTreeMap<String, Vec<f32>>,
    classifiers: BTreeMap<String, Vec<RecordedScores>>,
}

fn read_expected() -> Expected {
    serde_json::from_str(include_str!("../../../tests/fixtures/architectures/expected.json")).unwrap()
}

fn resolve_architecture(name: &str, role: ModelRole) -> Checkpoint {
    let hub = Hub::from_environment(Device::Cpu);
    resolve_checkpoint(&get_architecture_directory(name), None, role, &hub, &NoopReporter).unwrap()
}

#[test]
fn gemma_phi_and_smollm3_match_pytorch_with_and_without_cached_tokens() {
    let Expected { input_ids, decoders, .. } = read_expected();
    assert_eq!(decoders.len(), 5);
    for ((name, expected), backend) in
        decoders.iter().flat_map(|entry| BACKENDS.map(|backend| (entry, backend)))
    {
        let model = LocalModel::load(&resolve_architecture(name, ModelRole::LanguageModel), backend).unwrap();
        for cached_count in [1, 19, input_ids.len() - 1] {
            let mut cache = SequenceCache::default();
            compute_logits(&model.decoder, &input_ids[..cached_count], &mut cache);
            let logits = compute_logits(&model.decoder, &input_ids[cached_count..], &mut cache);
            assert_close(&logits[..expected.len()], expected, name);
        }
    }
}

#[test]
fn each_classifier_family_matches_the_pipeline_in_one_batch() {
    let classifiers = read_expected().classifiers;
    assert_eq!(classifiers.len(), 6);
    for ((name, recorded), backend) in
        classifiers.iter().flat_map(|entry| BACKENDS.map(|backend| (entry, backend)))
    {
        let classifier =
            EncoderClassifier::load(&resolve_architecture(name, ModelRole::Classifier), backend).unwrap();
        let texts =
            Vec::from_iter(recorded.iter().map(|recorded| classifier.tokenize(&recorded.text).unwrap()));
        let all_scores = classifier.score_last_windows(&Vec::from_iter(&texts), Precision::Float32).unwrap();
        for (actual, RecordedScores { text, scores }) in all_scores.iter().zip(recorded) {
            let expected = Scores::from_fn(actual.get_labels(), |label| scores[label]);
            assert_eq!(actual.get_labels().len(), scores.get_labels().len());
            assert_close(actual.get_values(), expected.get_values(), &format!("{name}: {text}"));
        }
    }
}
