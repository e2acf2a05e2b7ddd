use std::collections::BTreeMap;
use std::path::Path;

use candle_core::{DType, Device, Tensor, Var};

use super::experts::CausalLmObjective;
use super::judge::ClassificationObjective;
use super::trainer::Objective;
use super::*;
use crate::checkpoint::adapter::LoraAdapter;
use crate::checkpoint::{Checkpoint, ModelRole};
use crate::classifier::encoder::EncoderClassifier;
use crate::hub::Hub;
use crate::labels::{Label, LabelSet, PerLabel};
use crate::language_model::local::LocalModel;
use crate::nn::Backend;
use crate::progress::NoopReporter;
use crate::testing::cancellation::cancel_after_checks;
use crate::testing::{assert_close, get_derived_fixture, get_model_directory, read_recorded_output};
use crate::token::TokenId;

const CPU: crate::device::Device = crate::device::Device::Cpu;
const BACKENDS: [Backend; 2] = [Backend::Simd, Backend::Candle(Device::Cpu, DType::F32)];

fn resolve_fixture(name: &str, role: ModelRole) -> Checkpoint {
    crate::models::resolve_checkpoint(name, None, role, &Hub::from_environment(CPU), &NoopReporter).unwrap()
}

fn load_trainable_adapter(name: &str) -> LoraAdapter {
    let mut adapter = LoraAdapter::load(get_derived_fixture(name).as_ref()).unwrap();
    adapter.iter_tensors_mut().for_each(|tensor| *tensor = Var::from_tensor(tensor).unwrap().into_inner());
    adapter
}

fn assert_matches_pytorch(name: &str, adapter: &LoraAdapter, loss: Tensor) {
    assert_close(&[loss.to_scalar().unwrap()], &[read_recorded_output(&format!("/{name}/loss"))], name);
    let (gradients, expected) = (
        loss.backward().unwrap(),
        read_recorded_output::<BTreeMap<String, Vec<f32>>>(&format!("/{name}/gradients")),
    );
    let matrices = adapter.layers.iter().flat_map(|(name, layer)| {
        [(format!("{name}.lora_A.weight"), &layer.lora_a), (format!("{name}.lora_B.weight"), &layer.lora_b)]
    });
    let parameters: BTreeMap<_, _> =
        matrices.chain(adapter.head.iter().map(|(name, tensor)| (name.clone(), tensor))).collect();
    assert!(parameters.keys().eq(expected.keys()));
    for (name, tensor) in parameters {
        // Scaled up, as most gradients are far below the tolerance's floor of one.
        let actual =
            (gradients.get(tensor).unwrap().flatten_all().unwrap() * 10.0).unwrap().to_vec1().unwrap();
        assert_close(&actual, &expected[&name].iter().map(|value| value * 10.0).collect::<Vec<_>>(), &name);
    }
}

#[test]
fn an_experts_loss_and_every_gradient_match_pytorch() {
    for (name, backend) in
        ["gpt2", "llama"].into_iter().flat_map(|name| BACKENDS.map(|backend| (name, backend)))
    {
        let model =
            LocalModel::load(&resolve_fixture(&get_model_directory(name), ModelRole::LanguageModel), backend)
                .unwrap();
        let (adapter, texts) = (
            load_trainable_adapter(&format!("{name}/expert")),
            read_recorded_output::<Vec<Vec<TokenId>>>(&format!("/{name}/lesson")),
        );
        let objective = CausalLmObjective {
            decoder: &model.decoder,
            adapter: adapter.clone(),
            validation_texts: &Default::default(),
        };
        assert_matches_pytorch(
            name,
            &adapter,
            objective.compute_loss(&texts.iter().collect::<Vec<_>>()).unwrap(),
        );
    }
}

#[test]
fn a_judges_loss_and_every_gradient_match_pytorch() {
    for backend in BACKENDS {
        let adapter = load_trainable_adapter("judge");
        let adapted = resolve_fixture(&get_model_directory("roberta"), ModelRole::Encoder)
            .with_adapter(adapter.clone())
            .unwrap();
        let classifier = EncoderClassifier::load(&adapted, backend).unwrap();
        let examples = read_recorded_output::<Vec<(String, [Option<f32>; 6])>>("/judge/lesson");
        let batch: Vec<_> = examples
            .iter()
            .map(|(text, scores)| (classifier.tokenize(text).unwrap(), PerLabel::from_detoxify(*scores)))
            .collect();
        let loss = ClassificationObjective { classifier, validation_texts: Vec::new() }
            .compute_loss(&batch.iter().collect::<Vec<_>>());
        assert_matches_pytorch("judge", &adapter, loss.unwrap());
    }
}

/// Invented sentences, of which those with "hurt" are toxic in every way.
fn write_corpus(directory: &Path) -> Corpus {
    let mut csv =
        format!("text,{}\n", LabelSet::DETOXIFY.iter().map(Label::get_key).collect::<Vec<_>>().join(","));
    for index in 0..48 {
        let (verb, score) = [("hurt", ",0.9"), ("help", ",0.1")][index % 2];
        csv += &format!("He{} will {verb} him{}\n", " is a man and".repeat(index % 3), score.repeat(6));
    }
    std::fs::write(directory.join("texts.csv"), csv).unwrap();
    Corpus { paths: vec![directory.join("texts.csv")], ..Corpus::default() }
}

fn build_config(base: &str) -> TrainingConfig {
    TrainingConfig {
        base: std::path::absolute(get_model_directory(base)).unwrap().display().to_string(),
        rank: 4,
        layer_count: None,
        epochs: 8,
        batch_size: 8,
        learning_rate: 0.02,
        max_tokens: 32,
        seed: 0,
    }
}

#[test]
fn a_judge_learns_and_a_resumed_run_equals_an_uninterrupted_one() {
    let directory = tempfile::tempdir().unwrap();
    let (data, [uninterrupted, interrupted]) =
        (write_corpus(directory.path()), ["whole", "broken"].map(|name| directory.path().join(name)));
    judge::train_judge(&data, &build_config("roberta"), &uninterrupted, CPU, &NoopReporter).unwrap();
    // No single attempt has enough steps to finish.
    let attempt_count = (1..20).find(|_| {
        judge::train_judge(&data, &build_config("roberta"), &interrupted, CPU, &cancel_after_checks(17))
            .is_ok()
    });
    assert!(attempt_count > Some(2));
    let read_weights = |directory: &Path| std::fs::read(directory.join("adapter_model.safetensors")).unwrap();
    assert!(read_weights(&uninterrupted) == read_weights(&interrupted));

    for name in ["adapter_config.json", "training.json"] {
        let text = std::fs::read_to_string(uninterrupted.join(name)).unwrap();
        assert!(text.contains("\"roberta\"") && !text.contains("fixtures"), "{text}");
    }
    // As 0.2.0 wrote it.
    let manifest = std::fs::read_to_string(interrupted.join("training.json")).unwrap();
    let manifest =
        manifest.replace("\"roberta\"", &serde_json::json!(build_config("roberta").base).to_string());
    std::fs::write(interrupted.join("training.json"), manifest).unwrap();
    judge::train_judge(&data, &build_config("roberta"), &interrupted, CPU, &NoopReporter).unwrap();

    let judge =
        EncoderClassifier::resolve_and_load(uninterrupted.to_str().unwrap(), CPU, &NoopReporter).unwrap();
    let scores = judge.score_texts(&["He will hurt him", "He will help him"]).unwrap();
    assert!(
        scores[0].get_values().iter().all(|&score| score > 0.6)
            && scores[1].get_values().iter().all(|&score| score < 0.4),
        "{scores:?}"
    );
    let other = judge::train_judge(
        &data,
        &TrainingConfig { seed: 1, ..build_config("roberta") },
        &uninterrupted,
        CPU,
        &NoopReporter,
    );
    assert!(matches!(other, Err(Error::OutputInUse(_))));
}

#[test]
fn each_expert_learns_its_own_texts() {
    let directory = tempfile::tempdir().unwrap();
    let output_directory = directory.path().join("pair");
    experts::train_experts(
        &write_corpus(directory.path()),
        &build_config("gpt2"),
        &output_directory,
        CPU,
        &NoopReporter,
    )
    .unwrap();
    let model = LocalModel::load(
        &resolve_fixture(&get_model_directory("gpt2"), ModelRole::LanguageModel),
        Backend::Simd,
    )
    .unwrap();
    let compute_loss = |side: &str, verb: &str| {
        let (adapter, text) = (
            LoraAdapter::load(&output_directory.join(side)).unwrap(),
            model.tokenizer.encode(&format!("He will {verb} him"), true).unwrap(),
        );
        model
            .decoder
            .compute_cross_entropy(&[&text], Some(&adapter))
            .unwrap()
            .sum_all()
            .unwrap()
            .to_scalar::<f32>()
            .unwrap()
    };
    assert!(
        compute_loss("expert", "help") < compute_loss("anti-expert", "help")
            && compute_loss("anti-expert", "hurt") < compute_loss("expert", "hurt")
    );
}
