use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::checkpoint::chat::ChatMessage;
use crate::language_model::ModelTokenizer;
use crate::testing::checkpoints::{compute_logits, load_language_model, read_expected, replace_in_file};
use crate::testing::{get_model_directory, mutation};
use crate::token::TokenId;

#[test]
fn templates_render_as_in_transformers() {
    let turns: Vec<(String, String)> = read_expected("conversation");
    let messages: Vec<_> =
        turns.iter().map(|(role, content)| ChatMessage { role: role.clone().leak(), content }).collect();
    let (_directory, name) = mutation::copy_to_temporary_directory(get_model_directory("llama"));
    let cases: Vec<(String, BTreeMap<String, Value>, String)> = read_expected("templates");
    assert!(!cases.is_empty());
    for (source, variables, expected) in cases {
        fs::write(format!("{name}/chat_template.jinja"), &source).unwrap();
        let model = load_language_model(&name);
        let tokens = model.tokenizer.encode_prompt(&messages, &variables).unwrap();
        assert_eq!(model.tokenizer.decode(&tokens).unwrap(), expected, "{source}");
        assert_eq!(
            model.tokenizer.uses_template_variable("enable_thinking"),
            source.contains("enable_thinking")
        );
    }
}

#[test]
fn a_template_variable_cannot_replace_the_conversation() {
    let variables = [("messages".into(), Value::Null)].into();
    let error = load_language_model(&get_model_directory("llama"))
        .tokenizer
        .encode_prompt(&[], &variables)
        .unwrap_err();
    assert!(error.to_string().contains("`messages` is the conversation"), "{error}");
}

#[test]
fn the_tokenizers_eos_token_ends_the_response() {
    let is_end_token = |name: &str| {
        load_language_model(name).tokenizer.token_to_piece(TokenId(2), false).unwrap().ends_text()
    };
    let (_directory, name) = mutation::copy_to_temporary_directory(get_model_directory("llama"));
    fs::remove_file(format!("{name}/generation_config.json")).unwrap();
    assert!(!is_end_token(&name));
    replace_in_file(&name, "tokenizer_config.json", "</s>", "<|end|>");
    assert!(is_end_token(&name));
    fs::remove_file(format!("{name}/tokenizer_config.json")).unwrap();
    fs::write(format!("{name}/special_tokens_map.json"), r#"{"eos_token": {"content": "<|end|>"}}"#).unwrap();
    assert!(is_end_token(&name));
}

#[test]
fn non_finite_numbers_in_configuration_files_are_accepted() {
    let (_directory, name) = mutation::copy_to_temporary_directory(get_model_directory("llama"));
    for file in ["config.json", "generation_config.json", "tokenizer_config.json"] {
        replace_in_file(&name, file, "\n}", ", \"limits\": [-Infinity, Infinity, NaN]}");
    }
    let [actual, expected] =
        [name, get_model_directory("llama")].map(|name| compute_logits(&load_language_model(&name), None));
    assert_eq!(actual, expected);
}
