//! PEFT adapters, in a directory or on the hub: experts, and classifiers on top of an encoder.

use std::path::{Path, PathBuf};

use super::adapter::{LoraAdapter, builtin, peft};
use super::files::Checkpoint;
use super::request::{ModelRole, ResolveRequest};
use super::transformers;
use crate::error::Error;

pub const BUILTIN_JUDGE: &str = "judge";

pub(super) fn resolve_builtin_judge(request: ResolveRequest) -> Result<Checkpoint, Error> {
    let adapter = builtin::load_judge().map_err(|error| Error::invalid_model(BUILTIN_JUDGE, error))?;
    load_classifier(request, &adapter.base_model.clone(), adapter)
}

/// Resolves an adapter or a full model. A hub repository that has both is a full model.
pub(super) fn resolve_adapter_or_model(request: ResolveRequest) -> Result<Checkpoint, Error> {
    let ResolveRequest { name, revision, hub, reporter, .. } = request;
    if LoraAdapter::is_adapter_directory(name) {
        return load_adapter(request, name.as_ref());
    } else if Path::new(name).is_dir() {
        return transformers::resolve_transformers(request);
    }
    let is_cached_adapter = hub.find_snapshot(name).is_some_and(|directory| {
        LoraAdapter::is_adapter_directory(&directory)
            && !transformers::WEIGHT_FILES.iter().any(|file| directory.join(file).is_file())
    });
    if is_cached_adapter || revision.is_some_and(|revision| revision.contains('+')) {
        return load_adapter(request, &download_adapter(request)?);
    }
    match transformers::resolve_transformers(request) {
        Err(
            error @ (Error::NotFound { .. }
            | Error::MissingFile { .. }
            | Error::IncompleteCheckpoint { .. }
            | Error::UnsupportedArchitecture { .. }
            | Error::NotClassifier { .. }),
        ) => match hub.open_repository(name, None, reporter)?.download_required_file(peft::CONFIG_FILE) {
            Ok(_) => load_adapter(request, &download_adapter(request)?),
            Err(Error::Cancelled) => Err(Error::Cancelled),
            Err(_) => Err(error),
        },
        result => result,
    }
}

/// Downloads the files that are not cached, and returns the snapshot directory.
fn download_adapter(
    ResolveRequest { name, role, hub, reporter, .. }: ResolveRequest,
) -> Result<PathBuf, Error> {
    let mut repository = hub.open_repository(name, None, reporter)?;
    let directory = repository.resolve_snapshot_directory(peft::CONFIG_FILE)?;
    repository.download_required_file(peft::CONFIG_FILE)?;
    let is_cached = |file: &str| directory.join(file).is_file();
    if role == ModelRole::Classifier && !is_cached(peft::LABELS_FILE) {
        repository.download_file(peft::LABELS_FILE)?;
    }
    if !is_cached(peft::WEIGHTS_FILE)
        && !is_cached(peft::PICKLED_WEIGHTS_FILE)
        && !repository.download_file(peft::WEIGHTS_FILE)?
    {
        repository.download_required_file(peft::PICKLED_WEIGHTS_FILE)?;
    }
    Ok(directory)
}

fn load_adapter(request: ResolveRequest, directory: &Path) -> Result<Checkpoint, Error> {
    let name = request.name;
    let adapter = LoraAdapter::load(directory).map_err(|error| Error::invalid_model(name, error))?;
    if request.role == ModelRole::Expert {
        let revision = adapter.fingerprint.clone();
        return Ok(Checkpoint {
            name: name.into(),
            revision,
            adapter: Some(adapter),
            ..Checkpoint::default()
        });
    }
    // `train judge` copies a local base model into the adapter's directory.
    let bundled_base = directory.join(&adapter.base_model);
    let base =
        if bundled_base.is_dir() { bundled_base.display().to_string() } else { adapter.base_model.clone() };
    load_classifier(request, &base, adapter)
}

fn load_classifier(request: ResolveRequest, base: &str, adapter: LoraAdapter) -> Result<Checkpoint, Error> {
    let revision = request.revision.and_then(|combined| combined.split('+').next());
    let base = transformers::resolve_transformers(ResolveRequest {
        name: base,
        revision,
        role: ModelRole::Encoder,
        ..request
    })?;
    let revision = format!("{}+{}", base.revision, adapter.fingerprint);
    Checkpoint { name: request.name.into(), revision, ..base }.with_adapter(adapter)
}

impl Checkpoint {
    /// Attaches `adapter`, whose classification head turns this encoder into a classifier.
    pub fn with_adapter(mut self, adapter: LoraAdapter) -> Result<Self, Error> {
        let labels =
            adapter.labels.clone().unwrap_or_else(|| self.get_json("config.json")["id2label"].clone());
        self.adapter = Some(adapter);
        self.set_labels(if labels.is_null() { serde_json::json!({}) } else { labels }).map(|()| self)
    }
}
