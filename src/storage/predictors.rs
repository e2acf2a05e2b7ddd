//! The file format of M4's strength predictor.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Error, Storage, read_text, versioned, write_private};
use crate::guidance::{StrengthClass, StrengthPredictor};

pub const FILE_NAME: &str = "m4.json";
const VERSION: u64 = 1;
const MAX_MEGABYTES: u64 = 50;

#[derive(Serialize, Deserialize)]
struct PredictorFile {
    steerscope_m4: u64,
    options: Vec<StrengthClass>,
}

impl Storage {
    /// Loads `path`, or by default the file in the config directory.
    pub fn load_predictor(&self, path: Option<&Path>) -> Result<StrengthPredictor, Error> {
        let default_path = self.config_directory.join(FILE_NAME);
        let path = match path {
            Some(directory) if directory.is_dir() => directory.join(FILE_NAME),
            Some(file) => file.into(),
            None if default_path.exists() => default_path,
            None => return Err(Error::MissingPredictor { path: default_path }),
        };
        let parsed = versioned::parse(&read_text(&path, MAX_MEGABYTES)?, "steerscope_m4", VERSION);
        parsed
            .map(|PredictorFile { options, .. }| StrengthPredictor { classes: options })
            .map_err(|reason| Error::InvalidPredictor { path, reason })
    }
}

pub fn write_predictor(path: &Path, predictor: &StrengthPredictor) -> Result<(), Error> {
    write_private(
        path,
        serde_json::json!(PredictorFile { steerscope_m4: VERSION, options: predictor.classes.clone() })
            .to_string()
            .as_bytes(),
    )
}
