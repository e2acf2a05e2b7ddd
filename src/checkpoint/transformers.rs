//! Resolves a checkpoint in the transformers layout, from a local directory or the hub.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files::{CONFIG_FILES, Checkpoint, TOKENIZER_FILES};
use super::fs::{MAX_CONFIG_MEGABYTES, read_with_size_limit};
use super::json::parse_python_json;
use super::request::{ModelRole, ResolveRequest};
use super::revision::LOCAL_PREFIX;
use crate::error::Error;
use crate::hub::{Repository, is_safe_path_component};

const SHARD_INDEX: &str = "model.safetensors.index.json";
pub(super) const WEIGHT_FILES: [&str; 3] = ["model.safetensors", SHARD_INDEX, "pytorch_model.bin"];

pub(super) fn resolve_transformers(request: ResolveRequest) -> Result<Checkpoint, Error> {
    let ResolveRequest { name, revision, hub, reporter, .. } = request;
    if Path::new(name).is_dir() {
        let mut checkpoint = collect_files(request, name.into(), None)?;
        return checkpoint.set_sample_hash().map(|()| checkpoint);
    }
    if let Some(revision) = revision.filter(|revision| revision.starts_with(LOCAL_PREFIX)) {
        let reason = format!(
            "revision {revision} was recorded from a local directory, which does not exist relative to the current directory"
        );
        return Err(Error::invalid_model(name, reason));
    }
    let mut repository = hub.open_repository(name, revision, reporter)?;
    let cached = repository.get_snapshot_directory().map(|directory| collect_files(request, directory, None));
    let checkpoint = match cached {
        Some(Ok(checkpoint)) => complete_cached_files(request, checkpoint, &repository)?,
        None | Some(Err(Error::IncompleteCheckpoint { .. })) => {
            let directory = repository.resolve_snapshot_directory("config.json")?;
            collect_files(request, directory, Some(&repository))?
        }
        Some(Err(error)) => return Err(error),
    };
    Ok(Checkpoint { revision: repository.get_commit().into(), ..checkpoint })
}

/// Downloads the significant files that are neither cached nor known to be absent.
fn complete_cached_files(
    request: ResolveRequest,
    checkpoint: Checkpoint,
    repository: &Repository,
) -> Result<Checkpoint, Error> {
    for file in checkpoint.list_significant_files(request.role) {
        if checkpoint.find_file(file).is_none() && repository.download_file(file)? {
            // The new file can change which others are significant.
            return complete_cached_files(
                request,
                collect_files(request, checkpoint.directory, None)?,
                repository,
            );
        }
    }
    Ok(checkpoint)
}

/// The weights are downloaded last, so that an unsupported model is rejected before them.
fn collect_files(
    request: ResolveRequest,
    directory: PathBuf,
    repository: Option<&Repository>,
) -> Result<Checkpoint, Error> {
    let ResolveRequest { name, role, .. } = request;
    let build_missing_error = |missing| Error::IncompleteCheckpoint { name: name.into(), missing };
    let ensure_file = |file: &str| match (directory.join(file), repository) {
        (path, _) if path.is_file() => Ok(true),
        (_, Some(repository)) => repository.download_file(file),
        // A dangling symlink is an error: without its chat template, for example, a model would load and
        // generate different text.
        (path, None) if path.is_symlink() => Err(build_missing_error("target for one of its symlinks")),
        _ => Ok(false),
    };
    let ensure_files =
        |names: &[&str]| names.iter().try_fold(true, |all, file| Ok::<_, Error>(all && ensure_file(file)?));

    let mut checkpoint =
        Checkpoint { name: name.into(), directory: directory.clone(), ..Checkpoint::default() };

    ensure_file("config.json")?.then_some(()).ok_or(build_missing_error("config.json"))?;
    checkpoint.json_files.insert("config.json", checkpoint.read_json("config.json")?);
    request.validate_config(&checkpoint)?;
    for file in CONFIG_FILES {
        if ensure_file(file)? {
            checkpoint.json_files.insert(file, checkpoint.read_json(file)?);
        }
    }
    ensure_file("chat_template.jinja")?;
    if find_first_present(TOKENIZER_FILES, ensure_files)?.is_none() && role != ModelRole::Expert {
        return Err(build_missing_error("tokenizer.json or vocabulary"));
    } else if matches!(role, ModelRole::Tokenizer | ModelRole::ServedModel) {
        return Ok(checkpoint);
    }

    let names = match find_first_present(WEIGHT_FILES, ensure_file)?
        .ok_or(build_missing_error("model.safetensors or pytorch_model.bin"))?
    {
        SHARD_INDEX => checkpoint.list_shards()?,
        single => [single.to_owned()].into(),
    };
    repository.map_or(Ok(()), |repository| repository.check_space_for_files(&names))?;
    for file in names {
        ensure_file(&file)?
            .then_some(())
            .ok_or(build_missing_error("file for one of the shards in its index"))?;
        checkpoint.weight_paths.push(directory.join(file));
    }
    Ok(checkpoint)
}

impl Checkpoint {
    /// The optional files that could change the model's output, given those that it has. Other programs
    /// fill the cache partially, so each of these must be cached or known to be absent.
    fn list_significant_files(&self, role: ModelRole) -> Vec<&'static str> {
        let config = self.get_json("tokenizer_config.json");
        let has_inline_template = !config["chat_template"].is_null();
        let has_template = has_inline_template || self.find_file("chat_template.jinja").is_some();
        // transformers writes `tokenizer_class` whenever it saves a tokenizer with a template.
        let is_original_gpt2 = self.get_model_type() == "gpt2" && config["tokenizer_class"].is_null();
        let is_language_model = matches!(role, ModelRole::LanguageModel | ModelRole::ServedModel);
        [
            ("tokenizer_config.json", role != ModelRole::Expert),
            ("generation_config.json", is_language_model),
            ("special_tokens_map.json", is_language_model && has_template && config["eos_token"].is_null()),
            ("chat_template.jinja", is_language_model && !has_inline_template && !is_original_gpt2),
        ]
        .into_iter()
        .filter_map(|(file, is_significant)| is_significant.then_some(file))
        .collect()
    }

    fn read_json(&self, file: &str) -> Result<Value, Error> {
        let bytes = read_with_size_limit(&self.directory.join(file), MAX_CONFIG_MEGABYTES)
            .map_err(|error| self.build_error(format!("{file}: {error}")))?;
        parse_python_json(&bytes).map_err(|error| self.build_error(format!("{file}: {error}")))
    }

    fn list_shards(&self) -> Result<BTreeSet<String>, Error> {
        let index = self.read_json(SHARD_INDEX)?;
        let names = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        let parse_file_name =
            |name: &Value| name.as_str().filter(|name| is_safe_path_component(name)).map(str::to_owned);
        names.map(parse_file_name).collect::<Option<_>>().ok_or_else(|| {
            self.build_error(format!("weight_map in {SHARD_INDEX} has a value that is not a plain file name"))
        })
    }
}

fn find_first_present<T: Copy>(
    alternatives: [T; 3],
    is_present: impl Fn(T) -> Result<bool, Error>,
) -> Result<Option<T>, Error> {
    alternatives
        .into_iter()
        .find_map(|alternative| is_present(alternative).map(|found| found.then_some(alternative)).transpose())
        .transpose()
}
