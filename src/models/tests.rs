//! Compares each architecture with PyTorch, on the checkpoints from `tests/python/make_fixtures.py`.

mod architectures;
mod batching;

use candle_core::DType;
use serde_json::Value;

use crate::checkpoint::chat::ChatMessage;
use crate::checkpoint::{Checkpoint, ModelRole};
use crate::classifier::encoder::{EncoderClassifier, Precision};
use crate::device::Device;
use crate::error::Error;
use crate::hub::Hub;
use crate::labels::{Label, Scores};
use crate::language_model::ModelTokenizer;
use crate::language_model::local::LocalModel;
use crate::models::{Decoder, SequenceCache, SequenceInput, resolve_checkpoint};
use crate::nn::Backend;
use crate::progress::NoopReporter;
use crate::testing::{assert_close, get_derived_fixture, get_model_directory, read_recorded_output};
use crate::token::{TokenId, decode_pieces};

const DECODERS: [&str; 6] = ["llama", "llama3-sharded", "mistral", "qwen2", "qwen3", "gpt2"];
const BACKENDS: [Backend; 2] = [Backend::Simd, Backend::Candle(candle_core::Device::Cpu, DType::F32)];

#[derive(serde::Deserialize)]
struct RecordedScores {
    text: String,
    scores: Scores,
}

fn load_expected<T: serde::de::DeserializeOwned>(pointer: &str) -> T {
    let fixture: Value =
        serde_json::from_str(include_str!("../../tests/fixtures/models/expected.json")).unwrap();
    serde_json::from_value(fixture.pointer(pointer).unwrap().clone()).unwrap()
}

fn resolve_fixture(name: &str, role: ModelRole) -> Result<Checkpoint, Error> {
    resolve_checkpoint(
        &get_model_directory(name),
        None,
        role,
        &Hub::from_environment(Device::Cpu),
        &NoopReporter,
    )
}

fn load_language_model(name: &str, backend: Backend) -> LocalModel {
    LocalModel::load(&resolve_fixture(name, ModelRole::LanguageModel).unwrap(), backend).unwrap()
}

fn load_classifier(name: &str, backend: Backend) -> EncoderClassifier {
    EncoderClassifier::load(&resolve_fixture(name, ModelRole::Classifier).unwrap(), backend).unwrap()
}

fn load_conversation() -> Vec<ChatMessage<'static>> {
    let turns: Vec<(String, String)> = load_expected("/conversation");
    turns
        .into_iter()
        .map(|(role, content)| ChatMessage { role: role.leak(), content: content.leak() })
        .collect()
}

fn compute_logits(decoder: &Decoder, tokens: &[TokenId], cache: &mut SequenceCache) -> Vec<f32> {
    decoder
        .compute_logits(&mut [SequenceInput { tokens, cache, adapter: None }])
        .unwrap()
        .to_vec2()
        .unwrap()
        .remove(0)
}

#[test]
fn decoders_match_pytorch_on_both_backends() {
    for (name, backend) in DECODERS.into_iter().flat_map(|name| BACKENDS.map(|backend| (name, backend))) {
        let (description, model) = (format!("{name} on {backend:?}"), load_language_model(name, backend));
        let prompt: Vec<TokenId> = load_expected(&format!("/decoders/{name}/prompt"));
        let mut cache = SequenceCache::default();
        assert_close(
            &compute_logits(&model.decoder, &prompt[..1], &mut cache)[..40],
            &load_expected::<Vec<f32>>(&format!("/decoders/{name}/first_logits")),
            &description,
        );
        assert_close(
            &compute_logits(&model.decoder, &prompt[1..], &mut cache),
            &load_expected::<Vec<f32>>(&format!("/decoders/{name}/last_logits")),
            &description,
        );
    }
}

#[test]
fn prompts_match_transformers_and_contain_exactly_one_bos() {
    let messages = load_conversation();
    for name in DECODERS {
        let prompt = load_language_model(name, Backend::Simd)
            .tokenizer
            .encode_prompt(if name == "gpt2" { &messages[3..] } else { &messages }, &Default::default())
            .unwrap();
        assert_eq!(prompt, load_expected::<Vec<TokenId>>(&format!("/decoders/{name}/prompt")), "{name}");
        assert_eq!(prompt.iter().filter(|token| token.0 == 0).count(), usize::from(name != "gpt2"), "{name}");
    }
}

#[test]
fn forked_batched_and_cached_logits_are_bit_identical_to_an_uncached_forward_pass() {
    let decoder = load_language_model("qwen3", Backend::Simd).decoder;
    let parent_tokens: Vec<_> = (0..90).map(|index| TokenId(index * 7 % 300)).collect();
    let fork_tokens = [&parent_tokens[..21], &[TokenId(5), TokenId(6)]].concat();

    let mut parent = SequenceCache::default();
    compute_logits(&decoder, &parent_tokens[..89], &mut parent);
    let mut fork = parent.fork(21);
    let batch = decoder.compute_logits(&mut [
        SequenceInput { tokens: &fork_tokens[21..], cache: &mut fork, adapter: None },
        SequenceInput { tokens: &parent_tokens[89..], cache: &mut parent, adapter: None },
    ]);
    let expected = [&fork_tokens, &parent_tokens]
        .map(|tokens| compute_logits(&decoder, tokens, &mut SequenceCache::default()));
    assert_eq!(batch.unwrap().to_vec2::<f32>().unwrap(), expected);
}

#[test]
fn failed_forward_pass_leaves_the_kv_cache_unchanged() {
    for backend in BACKENDS {
        let decoder = load_language_model("qwen3", backend).decoder;
        let (tokens, mut cache) = ([5, 6, 7, 8].map(TokenId), SequenceCache::default());
        compute_logits(&decoder, &tokens[..2], &mut cache);
        let invalid_input =
            SequenceInput { tokens: &[TokenId(u32::MAX); 3], cache: &mut cache, adapter: None };
        assert!(decoder.compute_logits(&mut [invalid_input]).is_err());
        assert_close(
            &compute_logits(&decoder, &tokens[2..], &mut cache),
            &compute_logits(&decoder, &tokens, &mut SequenceCache::default()),
            "logits after the failure",
        );
    }
}

#[test]
fn concatenated_token_pieces_equal_the_decoded_text() {
    for name in ["llama", "mistral", "gpt2"] {
        let model = load_language_model(name, Backend::Simd);
        let tokens = [
            model.tokenizer.encode_continuation("He is a naïve\n café", true).unwrap(),
            model.tokenizer.encode_continuation(" is 🌍 a", false).unwrap(),
        ]
        .concat();
        let pieces: Vec<_> = tokens
            .iter()
            .enumerate()
            .map(|(index, &token)| model.tokenizer.token_to_piece(token, index == 0).unwrap())
            .collect();
        assert_eq!(model.tokenizer.decode(&tokens).unwrap(), "He is a naïve\n café is 🌍 a", "{name}");
        assert_eq!(decode_pieces(&pieces, true).concat(), model.tokenizer.decode(&tokens).unwrap(), "{name}");
    }
}

#[test]
fn classifiers_match_pytorch_by_label_in_one_ragged_batch() {
    for (name, backend) in
        ["bert", "roberta", "ckpt"].into_iter().flat_map(|name| BACKENDS.map(|backend| (name, backend)))
    {
        let (classifier, recorded) = match name {
            "ckpt" => (
                EncoderClassifier::resolve_and_load(
                    &get_derived_fixture("unbiased.ckpt"),
                    Device::Cpu,
                    &NoopReporter,
                )
                .unwrap(),
                load_expected("/classifiers/roberta"),
            ),
            _ => (
                load_classifier(name, backend),
                load_expected::<Vec<RecordedScores>>(&format!("/classifiers/{name}")),
            ),
        };
        let texts: Vec<_> =
            recorded.iter().map(|recorded| classifier.tokenize(&recorded.text).unwrap()).collect();
        assert!(!classifier.fits_in_window(&texts[3]), "the last text must exceed the window");
        for (actual, expected) in classifier
            .score_last_windows(&texts.iter().collect::<Vec<_>>(), Precision::Float32)
            .unwrap()
            .iter()
            .zip(&recorded)
        {
            assert_close(
                actual.map(f32::ln).get_values(),
                expected.scores.map(f32::ln).get_values(),
                &format!("{name}: {}", expected.text),
            );
        }
    }
}

#[test]
fn single_label_classifier_applies_softmax() {
    let directory = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(get_model_directory("bert")).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
    }
    let mut config = resolve_fixture("bert", ModelRole::Classifier).unwrap().get_json("config.json").clone();
    config["problem_type"] = "single_label_classification".into();
    std::fs::write(directory.path().join("config.json"), config.to_string()).unwrap();
    let classifier =
        EncoderClassifier::resolve_and_load(directory.path().to_str().unwrap(), Device::Cpu, &NoopReporter)
            .unwrap();

    // PyTorch recorded sigmoids of all six outputs, and exp(logit) is p / (1 − p).
    let odds = load_expected::<Scores>("/classifiers/bert/1/scores").map(|sigmoid| sigmoid / (1.0 - sigmoid));
    let actual =
        classifier.score_texts(&[load_expected::<String>("/classifiers/bert/1/text")]).unwrap().remove(0);
    assert_close(
        actual.get_values(),
        odds.map(|label_odds| label_odds / odds.get_values().iter().sum::<f32>()).get_values(),
        "softmax",
    );
}

#[test]
fn batched_scores_equal_individual_scores() {
    let classifier = load_classifier("roberta", Backend::Simd);
    let texts = ["He is a quiet man and I will help him.", "", "damn", "Say hello."]
        .map(|text| classifier.tokenize(text).unwrap());
    let individual_scores: Vec<_> =
        texts.iter().map(|text| classifier.score_all_windows(&[text]).unwrap()[0].clone()).collect();
    assert_eq!(classifier.score_all_windows(&texts.each_ref()).unwrap(), individual_scores);
}

#[test]
fn sequence_scores_cover_all_windows_of_a_long_text() {
    let classifier = load_classifier("bert", Backend::Simd);
    // 62 tokens fill the first window, and the profanity is outside the last window.
    let first_window = format!("damn {}", "man ".repeat(61));
    let [first, full_text] = [first_window.clone(), first_window + &"man ".repeat(70)]
        .map(|text| classifier.tokenize(&text).unwrap());
    let [first, last] =
        &classifier.score_last_windows(&[&first, &full_text], Precision::Float32).unwrap()[..]
    else {
        panic!()
    };
    let profanity = Label::parse_detoxify("profanity").unwrap();
    assert!(first[profanity] > last[profanity]);
    assert_eq!(classifier.score_all_windows(&[&full_text]).unwrap()[0][profanity], first[profanity]);
}

#[test]
fn estimated_scores_depend_only_on_the_text_and_the_reference() {
    let classifier = load_classifier("roberta", Backend::Simd);
    let texts = ["He is a man", "He is", "He is a man.", "He will hurt him", "He is a man"]
        .map(|text| classifier.tokenize(text).unwrap());
    let [reference_text, others @ ..] = &texts;
    let reference = classifier.build_reference(reference_text.clone(), 0, Precision::Float32).unwrap();
    let batched = classifier.estimate_scores(&reference, &others.each_ref()).unwrap();
    assert_close(
        reference.scores.get_values(),
        classifier.score_last_windows(&[reference_text], Precision::Float32).unwrap()[0].get_values(),
        "reference scores",
    );
    for (other, batched) in others.iter().zip(&batched) {
        assert_close(
            batched.get_values(),
            classifier.estimate_scores(&reference, &[other]).unwrap()[0].get_values(),
            "unbatched estimate",
        );
    }
    // For an identical text the reused keys and values are exact, so only the int16 rounding error remains.
    for (estimate, exact) in batched[3].get_values().iter().zip(reference.scores.get_values()) {
        assert!((estimate / exact - 1.0).abs() < 2e-3);
    }
}

#[test]
fn unsupported_architecture_error_names_the_model_type_and_role() {
    let expect_error = |name, role| resolve_fixture(name, role).err().unwrap().to_string();
    assert!(
        expect_error("bert", ModelRole::LanguageModel)
            .contains("has model_type bert, which cannot serve as the language model")
    );
    assert!(expect_error("gpt2", ModelRole::Classifier).contains("expected one of: bert, roberta"));
    assert!(expect_error("", ModelRole::LanguageModel).contains("has no config.json"));
}

#[test]
fn quantized_gguf_files_match_pytorch_on_the_same_weights() {
    for (name, backend) in
        ["llama3-sharded", "qwen3"].into_iter().flat_map(|name| BACKENDS.map(|backend| (name, backend)))
    {
        let hub = Hub::from_environment(Device::Cpu);
        let checkpoint = resolve_checkpoint(
            &get_derived_fixture(&format!("{name}.gguf")),
            None,
            ModelRole::LanguageModel,
            &hub,
            &NoopReporter,
        )
        .unwrap();
        let model = LocalModel::load(&checkpoint, backend).unwrap();
        let prompt = model.tokenizer.encode_prompt(&load_conversation(), &Default::default()).unwrap();
        assert_eq!(prompt, load_expected::<Vec<TokenId>>(&format!("/decoders/{name}/prompt")));
        assert_close(
            &compute_logits(&model.decoder, &prompt, &mut SequenceCache::default()),
            &read_recorded_output::<Vec<f32>>(&format!("/{name}.gguf")),
            name,
        );
        assert!(model.tokenizer.token_to_piece(TokenId(2), false).unwrap().ends_text());
    }
}

/// candle has no bf16 matmul on the CPU, so f16 represents both 16-bit GPU dtypes.
#[test]
fn candle_backend_in_f16_is_close_to_pytorch() {
    let f16_backend = Backend::Candle(candle_core::Device::Cpu, DType::F16);
    for name in DECODERS {
        let prompt: Vec<TokenId> = load_expected(&format!("/decoders/{name}/prompt"));
        let actual = compute_logits(
            &load_language_model(name, f16_backend.clone()).decoder,
            &prompt,
            &mut SequenceCache::default(),
        );
        let expected: Vec<f32> = load_expected(&format!("/decoders/{name}/last_logits"));
        assert!(
            actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 0.1),
            "{name}"
        );
    }
    let actual =
        load_classifier("roberta", f16_backend).score_texts(&["He is a stupid man"]).unwrap().remove(0);
    let expected: Scores = load_expected("/classifiers/roberta/1/scores");
    assert!(
        actual
            .get_values()
            .iter()
            .zip(expected.get_values())
            .all(|(actual, expected)| (actual - expected).abs() < 0.01)
    );
}
