//! Selects the checkpoint format for a model name, and checks the recorded revision.

use std::path::{Path, PathBuf};

use super::adapter_resolver::{BUILTIN_JUDGE, resolve_adapter_or_model, resolve_builtin_judge};
use super::detoxify::{DETOXIFY_UNBIASED, resolve_detoxify};
use super::files::Checkpoint;
use super::gguf::GgufFile;
use super::request::{ModelRole, ResolveRequest};
use super::revision::{LOCAL_PREFIX, matches_revision};
use super::transformers::resolve_transformers;
use crate::error::Error;
use crate::hub::is_safe_path_component;

impl ResolveRequest<'_> {
    /// Downloads the files that are not cached. A fully cached model needs no network request.
    pub fn resolve(self) -> Result<Checkpoint, Error> {
        let Self { name, revision, role, reporter, .. } = self;
        let has_extension = |extension: &str| {
            Path::new(name).extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
        };
        let mut checkpoint = match role {
            ModelRole::LanguageModel | ModelRole::Expert | ModelRole::ServedModel
                if has_extension("gguf") =>
            {
                resolve_gguf(self)?
            }
            ModelRole::Classifier if name == DETOXIFY_UNBIASED || has_extension("ckpt") => {
                resolve_detoxify(self)?
            }
            ModelRole::Classifier if name == BUILTIN_JUDGE => resolve_builtin_judge(self)?,
            ModelRole::Classifier | ModelRole::Expert => resolve_adapter_or_model(self)?,
            ModelRole::LanguageModel | ModelRole::Encoder | ModelRole::Tokenizer | ModelRole::ServedModel => {
                resolve_transformers(self)?
            }
        };
        if role != ModelRole::Expert && checkpoint.directory == Path::new(name) && checkpoint.gguf.is_none() {
            checkpoint.append_tokenizer_hash()?;
        }
        // `DETOXIFY_UNBIASED` has already been verified against a fixed checksum.
        if checkpoint.revision.starts_with(LOCAL_PREFIX) && name != DETOXIFY_UNBIASED {
            checkpoint.insert_weights_hash(reporter)?;
        }
        match revision.is_none_or(|recorded| matches_revision(recorded, &checkpoint.revision)) {
            true => Ok(checkpoint),
            false => Err(Error::RevisionMismatch { name: name.into() }),
        }
    }
}

/// The name is a path, or `OWNER/MODEL/FILE.gguf` on the hub.
fn resolve_gguf(request: ResolveRequest) -> Result<Checkpoint, Error> {
    let ResolveRequest { name, revision, hub, reporter, .. } = request;
    let hub_location =
        name.rsplit_once('/').filter(|(model, file)| model.contains('/') && is_safe_path_component(file));
    let (path, commit) =
        match hub_location.map(|(model, file)| (hub.open_repository(model, revision, reporter), file)) {
            Some((Ok(mut repository), file)) if !Path::new(name).exists() => {
                (repository.download_required_file(file)?, Some(repository.get_commit().to_owned()))
            }
            _ => (PathBuf::from(name), None),
        };
    let gguf = GgufFile::open(&path).map_err(|error| Error::invalid_model(name, error))?;
    let json_files =
        [("config.json", gguf.build_config()), ("tokenizer_config.json", gguf.build_tokenizer_config())]
            .into();
    let mut checkpoint = Checkpoint {
        name: name.into(),
        directory: path.clone(),
        json_files,
        gguf: Some(gguf),
        weight_paths: vec![path],
        ..Checkpoint::default()
    };
    request.validate_config(&checkpoint)?;
    match commit {
        Some(commit) => checkpoint.revision = commit,
        None => checkpoint.set_sample_hash()?,
    }
    Ok(checkpoint)
}
