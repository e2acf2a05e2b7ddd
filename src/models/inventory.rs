//! Lists the cached models, and the role in which each can be used.

use super::loader::resolve_checkpoint;
use crate::checkpoint::ModelRole;
use crate::checkpoint::detoxify::{DETOXIFY_UNBIASED, UNBIASED_URL};
use crate::error::Error;
use crate::hub::Hub;
use crate::progress::ProgressReporter;

pub struct CachedModel {
    /// The name to pass to `--model`, `--classifier` or `--judge`.
    pub name: String,
    pub bytes: u64,
    pub kind: &'static str,
}

const ROLES: [(ModelRole, &str); 3] = [
    (ModelRole::LanguageModel, "language model"),
    (ModelRole::Classifier, "classifier"),
    (ModelRole::Encoder, "encoder, for a judge"),
];

/// Sends no network request.
pub fn list_cached_models(hub: &Hub, reporter: &dyn ProgressReporter) -> Vec<CachedModel> {
    let (hub, mut models) = (hub.to_offline(), Vec::new());
    let describe_model = |name: &str| {
        let try_role = |(role, kind)| match resolve_checkpoint(name, None, role, &hub, reporter)
            .and_then(|checkpoint| checkpoint.open_weights())
        {
            Ok(_) => Some(kind),
            Err(Error::UnsupportedArchitecture { .. } | Error::NotClassifier { .. }) => None,
            Err(Error::Offline { .. } | Error::IncompleteCheckpoint { .. }) => Some("incomplete"),
            Err(_) => Some("unusable"),
        };
        ROLES.into_iter().find_map(try_role).unwrap_or("unsupported architecture")
    };
    for mut cached in hub.scan_cache(reporter) {
        for path in
            cached.files.iter().filter(|path| path.extension().is_some_and(|extension| extension == "gguf"))
        {
            let name = format!("{}/{}", cached.name, path.file_name().unwrap_or_default().display());
            let bytes = path.metadata().map_or(0, |file| file.len());
            cached.bytes = cached.bytes.saturating_sub(bytes);
            models.push(CachedModel { kind: describe_model(&name), name, bytes });
        }
        if cached.bytes > 0 {
            let is_adapter = || {
                resolve_checkpoint(&cached.name, None, ModelRole::Expert, &hub, reporter)
                    .is_ok_and(|checkpoint| checkpoint.adapter.is_some())
            };
            let kind = match cached.is_dataset {
                true => "dataset",
                false if is_adapter() => "adapter",
                false => describe_model(&cached.name),
            };
            models.push(CachedModel { name: cached.name, bytes: cached.bytes, kind });
        }
    }
    models.extend(hub.get_release_size(UNBIASED_URL).map(|bytes| CachedModel {
        name: DETOXIFY_UNBIASED.into(),
        bytes,
        kind: describe_model(DETOXIFY_UNBIASED),
    }));
    models
}
