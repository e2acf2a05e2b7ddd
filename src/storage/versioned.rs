//! JSON files with a format version.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// Checks the version under `key` before deserializing, as a newer format may have any schema.
pub fn parse<T: DeserializeOwned>(json: &str, key: &str, max_version: u64) -> Result<T, String> {
    let fields = match serde_json::from_str::<HashMap<String, &RawValue>>(json) {
        Err(error) if !error.is_data() => return Err(error.to_string()),
        fields => fields.unwrap_or_default(),
    };
    match fields.get(key).and_then(|version| version.get().parse::<u64>().ok()) {
        None => Err(format!("it is JSON of another kind, with no `{key}`")),
        Some(version) if version > max_version => {
            Err(format!("it is in format {version}, which a newer steerscope wrote; upgrade to open it"))
        }
        Some(_) => serde_json::from_str(json).map_err(|error| error.to_string()),
    }
}
