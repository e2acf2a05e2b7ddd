//! A resolved checkpoint, whose files are all on disk.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::adapter::LoraAdapter;
use super::gguf::GgufFile;
use super::weights::Weights;
use crate::error::Error;

pub(super) const CONFIG_FILES: [&str; 3] =
    ["tokenizer_config.json", "special_tokens_map.json", "generation_config.json"];
/// In order of preference.
pub(super) const TOKENIZER_FILES: [&[&str]; 3] =
    [&["tokenizer.json"], &["vocab.txt"], &["vocab.json", "merges.txt"]];

#[derive(Default)]
pub struct Checkpoint {
    pub name: String,
    /// The hub commit, or a hash of the local files.
    pub revision: String,
    pub directory: PathBuf,
    pub gguf: Option<GgufFile>,
    pub adapter: Option<LoraAdapter>,
    /// The parsed JSON files by name. For GGUF they are built from its metadata.
    pub(super) json_files: BTreeMap<&'static str, Value>,
    pub(super) weight_paths: Vec<PathBuf>,
}

impl Checkpoint {
    pub fn find_file(&self, file: &str) -> Option<PathBuf> {
        Some(self.directory.join(file)).filter(|path| self.gguf.is_none() && path.is_file())
    }

    /// `Value::Null` if the checkpoint has no such file.
    pub fn get_json(&self, file: &str) -> &Value {
        self.json_files.get(file).unwrap_or(&Value::Null)
    }

    pub fn parse_config<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self.get_json("config.json"))
            .map_err(|error| self.build_error(format!("config.json: {error}")))
    }

    pub fn get_model_type(&self) -> &str {
        self.get_json("config.json")["model_type"].as_str().unwrap_or("(missing)")
    }

    pub fn open_weights(&self) -> Result<Weights, Error> {
        let weights =
            self.gguf.as_ref().map_or_else(|| Weights::open(&self.weight_paths), GgufFile::index_weights);
        let directory = self.directory.display();
        weights.and_then(Weights::validate_shapes).map_err(|error| {
            self.build_error(format!("cannot read the weights in {directory} ({error}); run `steerscope models fetch` to repair a corrupt download"))
        })
    }

    pub fn build_error(&self, reason: impl ToString) -> Error {
        Error::invalid_model(&self.name, reason)
    }
}
