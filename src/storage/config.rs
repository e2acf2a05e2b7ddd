//! The optional config file: defaults for options, and the explorer's keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::settings::{MAX_MEGABYTES, parse_toml};
use super::{Error, Storage, read_text};

/// Each key with its values, formatted as command-line arguments.
pub type ConfigEntries = BTreeMap<String, Vec<String>>;

#[derive(Debug, Default, PartialEq)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub defaults: ConfigEntries,
    pub keys: ConfigEntries,
}

impl Storage {
    pub fn get_config_path(&self) -> PathBuf {
        self.config_directory.join("config.toml")
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let parse = |text: String| {
            let mut table = parse_toml(&text)?;
            let keys = match table.remove("keys") {
                Some(Value::Table(keys)) => keys,
                Some(_) => return Err("keys must be a table, under the line [keys]".into()),
                None => Table::new(),
            };
            Ok(Self { path: path.into(), defaults: parse_entries(table)?, keys: parse_entries(keys)? })
        };
        parse(read_text(path, MAX_MEGABYTES)?)
            .map_err(|reason| Error::InvalidConfig { path: path.into(), reason })
    }

    pub fn build_error(&self, reason: impl ToString) -> Error {
        Error::InvalidConfig { path: self.path.clone(), reason: reason.to_string() }
    }
}

fn parse_entries(table: Table) -> Result<ConfigEntries, String> {
    let mut entries = ConfigEntries::new();
    for (name, value) in table {
        let format_value = |value| match value {
            Value::String(text) => Ok(text),
            Value::Table(_) | Value::Array(_) => {
                Err(format!("{name} cannot hold a table or a list of lists; the only table is [keys]"))
            }
            other => Ok(other.to_string()),
        };
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        let values = values.into_iter().map(format_value).collect::<Result<_, _>>()?;
        if entries.insert(name.replace('-', "_"), values).is_some() {
            return Err(format!("{name} is given twice"));
        }
    }
    Ok(entries)
}
