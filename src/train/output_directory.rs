//! A training run's output directory: its manifest, its checkpoint and the final adapter.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Error, TrainingConfig};
use crate::checkpoint::adapter::LoraAdapter;
use crate::storage::{self, write_atomically};
use crate::text::redact_model_path;

const MANIFEST_FILE: &str = "training.json";
const CHECKPOINT_FILE: &str = "checkpoint.safetensors";

pub struct OutputDirectory(PathBuf);

impl OutputDirectory {
    /// `None` if a run with the same config and examples has already finished in `path`.
    pub fn open(
        path: &Path,
        config: &TrainingConfig,
        examples: &[impl Serialize],
    ) -> Result<Option<Self>, Error> {
        let mut hash = Sha256::new();
        serde_json::to_writer(&mut hash, examples).map_err(candle_core::Error::msg)?;
        let sha256 = format!("{:x}", hash.finalize());
        let format_manifest = |base: &str| {
            let config = TrainingConfig { base: base.into(), ..config.clone() };
            format!("{:#}\n", json!({"recipe": config, "examples": examples.len(), "sha256": sha256}))
        };
        let manifest = format_manifest(redact_model_path(&config.base));
        match fs::read_to_string(path.join(MANIFEST_FILE)) {
            Ok(stored) if stored == manifest => {}
            // 0.2.0 stored the base model's whole path.
            Ok(stored) if stored == format_manifest(&config.base) => {}
            _ if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) => {
                return Err(Error::OutputInUse(path.into()));
            }
            _ => {
                fs::create_dir_all(path)
                    .map_err(|cause| storage::Error::Write { path: path.into(), cause })?;
                write_atomically(&path.join(MANIFEST_FILE), manifest.as_bytes())?;
            }
        }
        Ok((!LoraAdapter::is_adapter_directory(path)).then(|| Self(path.into())))
    }

    pub fn load_checkpoint(&self) -> Result<Option<HashMap<String, Tensor>>, Error> {
        let path = self.0.join(CHECKPOINT_FILE);
        Ok(path.exists().then(|| candle_core::safetensors::load(path, &Device::Cpu)).transpose()?)
    }

    pub fn save_checkpoint(&self, state: &HashMap<String, Tensor>) -> Result<(), Error> {
        let bytes = safetensors::serialize(state, None).map_err(candle_core::Error::from)?;
        Ok(write_atomically(&self.0.join(CHECKPOINT_FILE), &bytes)?)
    }

    pub fn write_adapter(self, files: Vec<(&str, Vec<u8>)>) -> Result<(), Error> {
        files.iter().try_for_each(|(name, bytes)| write_atomically(&self.0.join(name), bytes))?;
        let _ = fs::remove_file(self.0.join(CHECKPOINT_FILE));
        Ok(())
    }
}

/// A judge's adapter names a base outside the working directory by its last path component only, so
/// that base is copied into `output_directory`, where the judge's loader finds it.
pub fn copy_local_base(base: &str, output_directory: &Path) -> Result<(), Error> {
    let (source, destination) = (Path::new(base), output_directory.join(redact_model_path(base)));
    if redact_model_path(base) == base || destination.exists() {
        return Ok(());
    }
    let copy_files = || {
        let temporary = tempfile::tempdir_in(output_directory)?;
        let copy = temporary.path().join(redact_model_path(base));
        if source.is_file() {
            fs::copy(source, &copy)?;
        } else {
            fs::create_dir(&copy)?;
            for entry in fs::read_dir(source)? {
                let entry = entry?;
                if entry.path().is_file() {
                    fs::copy(entry.path(), copy.join(entry.file_name()))?;
                }
            }
        }
        fs::rename(copy, &destination)
    };
    Ok(copy_files().map_err(|cause| storage::Error::Write { path: destination.clone(), cause })?)
}
