//! Resolves a checkpoint of the Detoxify library: a pickle of `{state_dict, config}`, with no tokenizer.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use candle_core::pickle::{Object, Stack};
use serde_json::{Map, Value};

use super::files::Checkpoint;
use super::request::{ModelRole, ResolveRequest};
use super::transformers;
use crate::error::Error;

/// The classifier of the thesis. The hub's `unitary/unbiased-toxic-roberta` is probably an older one.
pub const DETOXIFY_UNBIASED: &str = "detoxify-unbiased";
pub const UNBIASED_URL: &str =
    "https://github.com/unitaryai/detoxify/releases/download/v0.3-alpha/toxic_debiased-c7548aa0.ckpt";
const UNBIASED_SHA256: &str = "c7548aa09468726af4cfdd0959912467784de4a076786913ada9f0f21b68f60d";

pub(super) fn resolve_detoxify(request: ResolveRequest) -> Result<Checkpoint, Error> {
    let ResolveRequest { name, hub, reporter, .. } = request;
    let path = if name == DETOXIFY_UNBIASED {
        hub.download_release(name, UNBIASED_URL, UNBIASED_SHA256, reporter)?
    } else {
        PathBuf::from(name)
    };
    let build_error = |reason: String| {
        Error::invalid_model(name, format!("the file is not a Detoxify checkpoint ({reason})"))
    };
    let config = read_pickle(&path).map_err(|error| build_error(error.to_string()))?;
    let (Some(Object::Unicode(base)), Some(Object::List(classes))) = (
        get_nested_value(&config, &["config", "arch", "args", "model_type"]),
        get_nested_value(&config, &["config", "dataset", "args", "classes"]),
    ) else {
        return Err(build_error(
            "config.arch.args.model_type or config.dataset.args.classes is missing".into(),
        ));
    };
    // The hub has since moved these repositories into their organizations.
    let base = match base.as_str() {
        "roberta-base" => "FacebookAI/roberta-base",
        "bert-base-uncased" => "google-bert/bert-base-uncased",
        other => other,
    };
    let base = transformers::resolve_transformers(ResolveRequest {
        name: base,
        revision: None,
        role: ModelRole::Tokenizer,
        ..request
    })?;
    let mut checkpoint = Checkpoint { name: name.into(), weight_paths: vec![path], ..base };
    let labels = classes
        .iter()
        .enumerate()
        .filter_map(|(index, class)| Some((index.to_string(), class.clone().unicode().ok()?.into())));
    checkpoint.set_labels(Value::Object(labels.collect::<Map<_, _>>()))?;
    checkpoint.set_sample_hash().map(|()| checkpoint)
}

/// The pickle is only parsed, never executed.
fn read_pickle(path: &Path) -> candle_core::Result<Object> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    let index = archive.file_names().position(|name| name.is_ok_and(|name| name.ends_with("data.pkl")));
    let mut stack = Stack::empty();
    stack.read_loop(&mut BufReader::new(archive.by_index(index.unwrap_or(usize::MAX))?))?;
    stack.finalize()
}

fn get_nested_value<'a>(object: &'a Object, keys: &[&str]) -> Option<&'a Object> {
    keys.iter().try_fold(object, |object, key| {
        let Object::Dict(entries) = object else { return None };
        entries
            .iter()
            .find(|(name, _)| matches!(name, Object::Unicode(name) if name == key))
            .map(|(_, value)| value)
    })
}
