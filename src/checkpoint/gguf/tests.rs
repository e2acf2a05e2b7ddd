use tokenizers::{OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

use super::*;
use crate::testing::checkpoints::{compute_logits, get_variant_path, load_language_model, read_expected};
use crate::testing::{assert_close, get_derived_fixture};

fn build_tokenizer(pre_tokenizer: &str, add_bos_token: Option<bool>) -> tokenizers::Result<Tokenizer> {
    let mut gguf = GgufFile::open(get_derived_fixture("llama3-sharded.gguf").as_ref()).unwrap();
    let metadata = &mut gguf.content.metadata;
    metadata.insert("tokenizer.ggml.pre".into(), GgufValue::String(pre_tokenizer.into()));
    metadata.remove("tokenizer.ggml.add_bos_token");
    metadata
        .extend(add_bos_token.map(|value| ("tokenizer.ggml.add_bos_token".into(), GgufValue::Bool(value))));
    gguf.build_tokenizer()
}

#[test]
fn add_bos_token_has_the_default_of_llama_cpp() {
    for (pre_tokenizer, add_bos_token, expected) in [
        ("llama-bpe", None, true),
        ("llama-bpe", Some(false), false),
        ("smaug-bpe", None, false),
        ("qwen2", None, false),
        ("deepseek-r1-qwen", Some(true), true),
    ] {
        let encoding = build_tokenizer(pre_tokenizer, add_bos_token).unwrap().encode("He", true).unwrap();
        assert_eq!(encoding.get_ids()[0] == 0, expected, "{pre_tokenizer} with {add_bos_token:?}");
    }
}

#[test]
fn pre_tokenizers_split_digits_as_in_llama_cpp() {
    for (name, expected) in [("deepseek-r1-qwen", "a|1|2|3|4"), ("smaug-bpe", "a|123|4")] {
        let mut text = PreTokenizedString::from("a1234");
        build_tokenizer(name, None).unwrap().get_pre_tokenizer().unwrap().pre_tokenize(&mut text).unwrap();
        let splits = text.get_splits(OffsetReferential::Original, OffsetType::Byte);
        assert_eq!(splits.iter().map(|split| split.0).collect::<Vec<_>>().join("|"), expected);
    }
    let message = build_tokenizer("tekken", None).unwrap_err().to_string();
    assert!(message.contains("tokenizer.ggml.pre is \"tekken\""), "{message}");
}

#[test]
fn query_and_key_biases_under_llama_match_pytorch() {
    let model = load_language_model(&get_variant_path("attention-bias.gguf"));
    assert_close(&compute_logits(&model, None), &read_expected::<Vec<f32>>("attention-bias"), "logits");
}
