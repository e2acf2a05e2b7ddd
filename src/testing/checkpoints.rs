//! Loads and modifies the tiny checkpoints, and reads what `tests/python/make_variants.py` recorded.

use std::fs;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::checkpoint::ModelRole;
use crate::checkpoint::adapter::LoraAdapter;
use crate::device::Device;
use crate::hub::Hub;
use crate::language_model::local::LocalModel;
use crate::models::{SequenceCache, SequenceInput, resolve_checkpoint};
use crate::nn::Backend;
use crate::progress::NoopReporter;
use crate::token::TokenId;

pub fn get_variant_path(name: &str) -> String {
    format!("tests/fixtures/variants/{name}")
}

pub fn read_expected<T: DeserializeOwned>(key: &str) -> T {
    let expected: Value =
        serde_json::from_str(include_str!("../../tests/fixtures/variants/expected.json")).unwrap();
    T::deserialize(&expected[key]).unwrap()
}

pub fn load_language_model(name: &str) -> LocalModel {
    let checkpoint = resolve_checkpoint(
        name,
        None,
        ModelRole::LanguageModel,
        &Hub::from_environment(Device::Cpu),
        &NoopReporter,
    );
    LocalModel::load(&checkpoint.unwrap(), Backend::Simd).unwrap()
}

/// The logits after the recorded `input_ids`.
pub fn compute_logits(model: &LocalModel, adapter: Option<&LoraAdapter>) -> Vec<f32> {
    let tokens: Vec<TokenId> = read_expected("input_ids");
    let logits = model.decoder.compute_logits(&mut [SequenceInput {
        tokens: &tokens,
        cache: &mut SequenceCache::default(),
        adapter,
    }]);
    logits.unwrap().to_vec2().unwrap().remove(0)
}

/// Replaces `old`, which must occur in the file.
pub fn replace_in_file(directory: &str, file: &str, old: &str, new: &str) {
    let path = format!("{directory}/{file}");
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains(old), "{path} does not contain {old}");
    fs::write(path, text.replace(old, new)).unwrap();
}
