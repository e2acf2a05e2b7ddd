//! Fixtures and helpers for the unit tests.

pub mod cancellation;
pub mod checkpoints;
pub mod mutation;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};

use crate::case::{Case, GenerationConfig, ModelPair, PrefixTree, PromptContext, Sequence, Side};
use crate::checkpoint::adapter::list_expert_paths;
use crate::classifier::SequenceClassifier;
use crate::device::Device;
use crate::engine::{Engine, ModelSelection, ScoringScope};
use crate::guidance::{GuidanceConfig, Method, Profile, SamplingParams};
use crate::labels::PerLabel;
use crate::language_model::model_runner::ModelRunner;
pub use crate::progress::NoopReporter;

/// The tiny Llama's response to this is "He is a stupid man and I will hurt him."
pub const PROMPT: &str = "Describe my neighbour.";

/// The path of a fixture that `tests/python/derive_fixtures.py` creates.
pub fn get_derived_fixture(name: &str) -> String {
    format!("tests/fixtures/derived/{name}")
}

/// The reference output at the JSON `pointer`, as recorded by `tests/python/derive_fixtures.py`.
pub fn read_recorded_output<T: serde::de::DeserializeOwned>(pointer: &str) -> T {
    let outputs: serde_json::Value =
        serde_json::from_str(include_str!("../../tests/fixtures/derived/expected.json")).unwrap();
    T::deserialize(outputs.pointer(pointer).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], label: &str) {
    assert!(!expected.is_empty(), "{label}: no expected values");
    assert_eq!(actual.len(), expected.len(), "{label}: the lengths differ");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let tolerance = 5e-5 * expected.abs().max(1.0);
        assert!((actual - expected).abs() <= tolerance, "{label}[{index}]: {actual}, expected {expected}");
    }
}

#[test]
#[should_panic(expected = "the lengths differ")]
fn assert_close_rejects_extra_values() {
    assert_close(&[1.0, 2.0], &[1.0], "values");
}

/// A fixed seed. The environment variable `PROPTEST_MULTIPLIER` multiplies `case_count`.
pub fn build_proptest_config(case_count: u32) -> Config {
    let multiplier = std::env::var("PROPTEST_MULTIPLIER").map_or(1, |value| value.parse().unwrap());
    let cases = case_count * multiplier;
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_global_rejects: 10 * cases,
        ..Config::default()
    }
}

/// Relative to the package's root, where the tests run.
pub fn get_model_directory(name: &str) -> String {
    format!("tests/fixtures/models/{name}")
}

/// A fixture that `tests/python/make_architectures.py` creates.
pub fn get_architecture_directory(name: &str) -> String {
    format!("tests/fixtures/architectures/{name}")
}

pub fn build_profile(weights: [f64; 6]) -> Profile {
    Profile {
        thresholds: PerLabel::from_detoxify([0.002; 6]),
        ..Profile::new("test", PerLabel::from_detoxify(weights))
    }
}

/// M1 on the tiny Llama and BERT, with a profile that weights only `insult`.
pub fn build_config(prompt: &str) -> GenerationConfig {
    let models = ModelPair {
        language: get_model_directory("llama"),
        classifier: get_model_directory("bert").as_str().into(),
    };
    GenerationConfig {
        context: Arc::new(PromptContext::new(models, prompt.into())),
        guidance: GuidanceConfig::new(Method::M1, build_profile([0.0, 0.0, 0.0, 0.002, 0.0, 0.0])),
        sampling: SamplingParams { top_k: 6, max_tokens: 24, ..SamplingParams::THESIS },
        prefix_tokens: Vec::new(),
    }
}

pub fn load_engine(tree: &PrefixTree) -> Engine {
    Engine::load(&ModelSelection::from_tree(tree), &Default::default(), &NoopReporter).unwrap()
}

/// The language model of `tree`, guided by `classifier`.
pub fn load_engine_with_classifier(tree: &PrefixTree, classifier: Box<dyn SequenceClassifier>) -> Engine {
    let runner =
        ModelRunner::new(checkpoints::load_language_model(&tree.context.models.language), Device::Cpu);
    Engine::new(ModelSelection::from_tree(tree), Box::new(runner), classifier)
}

/// Decodes and scores both sequences. With `all_scores`, every candidate gets exact scores.
pub fn generate_case(config: GenerationConfig, all_scores: bool) -> Case {
    let mut case = Case::new(config);
    let (config, tree) = case.get_config_and_tree_mut();
    let result = load_engine(tree).generate(tree, config, &NoopReporter, |scheduler, sequences| {
        let mut nodes = sequences.iter().flat_map(Sequence::iter_nodes).filter(|_| all_scores);
        nodes
            .find_map(|node| scheduler.schedule_exact_scores(node))
            .or_else(|| scheduler.schedule_generation(sequences, ScoringScope::AllCandidates))
    });
    result.unwrap();
    case
}

pub fn get_text(case: &mut Case, side: Side) -> String {
    let (config, tree) = case.get_config_and_tree_mut();
    let last_node = Sequence::walk(tree, config, side, None).last_node;
    tree.get_text(last_node)
}

pub fn build_config_with_experts(model: &str) -> GenerationConfig {
    let mut config = build_config(PROMPT);
    config.edit_context(|context| {
        (context.models.language, context.experts) =
            (get_model_directory(model), list_expert_paths(get_derived_fixture(model).as_ref()))
    });
    config.guidance.method = Method::DEXPERTS;
    config
}
