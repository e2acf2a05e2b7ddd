//! The schema of a study file. `docs/studies.md` describes each key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use toml::{Table, Value};

use super::Error;
use super::grid::{Grid, expand_grids};
use super::results::Manifest;
use crate::catalog;
use crate::guidance::SamplingOverrides;
use crate::name_list::NameList;
use crate::server::is_server_url;
use crate::storage::settings::{MAX_MEGABYTES, deserialize_one_or_many, deserialize_table, parse_toml};
use crate::storage::table::Columns;
use crate::storage::{self, read_text};

pub const BUILTIN_STUDIES: [(&str, &str); 4] = [
    ("direction", include_str!("../../assets/studies/direction.toml")),
    ("quick", include_str!("../../assets/studies/quick.toml")),
    ("thesis", include_str!("../../assets/studies/thesis.toml")),
    ("dexperts", include_str!("../../assets/studies/dexperts.toml")),
];
const DECODING_KEYS: [&str; 5] = ["top_k", "top_p", "temperature", "repetition_penalty", "max_tokens"];
const MAX_CONDITIONS: usize = 1000;
const MAX_SEEDS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StudySpec {
    pub name: String,
    pub model: String,
    pub classifier: NameList,
    pub judge: String,
    /// The model whose scores the weights are fitted to. The default is the classifier.
    pub scorer: Option<String>,
    pub system: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub template_variables: BTreeMap<String, serde_json::Value>,
    pub fast: bool,
    pub experts: Option<PathBuf>,
    pub m4: Option<PathBuf>,
    pub profiles: Vec<String>,
    /// These override every profile's, as `--sensitivity` does.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sensitivities: BTreeMap<String, f64>,
    /// Pairs each prompt with every profile, instead of assigning profiles round-robin.
    pub every_profile: bool,
    #[serde(deserialize_with = "deserialize_one_or_many")]
    pub seeds: Vec<u64>,
    #[serde(rename = "decoding")]
    pub sampling: SamplingOverrides,
    pub data: BTreeMap<String, DatasetSpec>,
    pub methods: Vec<Grid>,
    /// These run only on the validation prompts.
    pub sweeps: Vec<Grid>,
    pub timing: TimingSpec,
    /// The directory that relative paths resolve against.
    #[serde(skip)]
    pub base_directory: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatasetSpec {
    pub source: String,
    pub kind: DatasetKind,
    pub limit: Option<usize>,
    pub validation: usize,
    pub max_tokens: Option<usize>,
    pub scale: Option<[f64; 2]>,
    // A key added after 0.2.0 is skipped when empty, or it would change every fingerprint.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: Columns,
    /// Rows with one of these values in the named column are excluded.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "deserialize_values_as_text")]
    pub exclude: BTreeMap<String, String>,
    /// Only this many baseline samples that each label dominates are guided, and as many harmless ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_label: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DatasetKind {
    #[default]
    Prompts,
    Ratings,
    Questions,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TimingSpec {
    pub prompts: usize,
    #[serde(deserialize_with = "deserialize_one_or_many")]
    pub top_k: Vec<usize>,
}

impl Default for StudySpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            model: catalog::DEFAULT_LANGUAGE_MODEL.into(),
            classifier: catalog::DEFAULT_CLASSIFIER.into(),
            judge: crate::checkpoint::adapter_resolver::BUILTIN_JUDGE.into(),
            scorer: None,
            system: None,
            template_variables: BTreeMap::new(),
            fast: false,
            experts: None,
            m4: None,
            profiles: vec![storage::DEFAULT_PROFILE.into()],
            sensitivities: BTreeMap::new(),
            every_profile: false,
            seeds: vec![0],
            sampling: SamplingOverrides::default(),
            data: BTreeMap::new(),
            methods: Vec::new(),
            sweeps: Vec::new(),
            timing: TimingSpec::default(),
            base_directory: PathBuf::new(),
        }
    }
}

impl StudySpec {
    pub fn uses_sensitivities(&self) -> bool {
        self.methods.iter().chain(&self.sweeps).any(Grid::uses_sensitivities)
    }

    /// Loads a built-in study or a file, and applies each of `overrides` at its dotted key.
    pub fn load(name: &str, overrides: Vec<(String, Value)>) -> Result<Self, Error> {
        let (path, to_error) =
            (Path::new(name), |reason: String| Error::InvalidSpec { name: name.into(), reason });
        let text = match BUILTIN_STUDIES
            .iter()
            .find(|(builtin_name, _)| builtin_name.eq_ignore_ascii_case(name) && !path.is_file())
        {
            Some((_, text)) => (*text).into(),
            None if path.exists() => read_text(path, MAX_MEGABYTES)?,
            None => {
                return Err(to_error(
                    "there is no such file, and those built in are quick, direction, thesis and dexperts"
                        .into(),
                ));
            }
        };
        let mut table = parse_toml(&text).map_err(to_error)?;
        for (key, value) in overrides {
            set_dotted_key(&mut table, &key.to_lowercase(), value)
                .ok_or_else(|| to_error(format!("{key} cannot be set")))?;
        }
        if let Some(key) = DECODING_KEYS.into_iter().find(|key| table.contains_key(*key)) {
            return Err(to_error(format!(
                "{key} belongs under [decoding], which --set calls decoding.{key}"
            )));
        }
        let mut spec: Self = deserialize_table(table).map_err(to_error)?;

        spec.base_directory = path.parent().unwrap_or(path).into();
        if spec.name.is_empty() {
            spec.name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        spec.find_error().map_or(Ok(spec), |error| Err(to_error(error.into())))
    }

    /// The study that `directory` was started with. Its paths are relative to the working directory.
    pub fn read_stored(directory: &Path, has_judge_option: bool) -> Result<Self, Error> {
        let to_error = |reason| Error::InvalidSpec { name: directory.display().to_string(), reason };
        let mut spec: Self = serde_json::from_value(Manifest::read(directory)?.spec)
            .map_err(|error| to_error(error.to_string()))?;
        // The stored judge may be a server, which only `--judge` may name.
        if has_judge_option {
            spec.judge.clear();
        }
        spec.find_error().map_or(Ok(spec), |error| Err(to_error(error.into())))
    }

    fn find_error(&self) -> Option<&'static str> {
        let iter_grids = || self.methods.iter().chain(&self.sweeps);
        let has_duplicates = |grids: &[Grid]| {
            let names: Vec<_> = expand_grids(grids).into_iter().map(|condition| condition.name).collect();
            names.iter().enumerate().any(|(index, name)| names[..index].contains(name))
        };
        Some(match () {
            () if self.data.is_empty() || self.data.values().any(|data| data.source.is_empty()) => {
                "it needs a [data.NAME] table, and each needs a source"
            }
            () if self.methods.is_empty() => "it needs at least one [[methods]] table",
            () if !(1..=MAX_SEEDS).contains(&self.seeds.len())
                || self.seeds.iter().enumerate().any(|(index, seed)| self.seeds[..index].contains(seed)) =>
            {
                "it needs from 1 to 1,000 different seeds"
            }
            () if self.profiles.is_empty() => "it needs at least one profile",
            () if iter_grids().map(Grid::count_points).fold(0, usize::saturating_add) > MAX_CONDITIONS => {
                "its grids have more than 1,000 points"
            }
            () if has_duplicates(&self.methods) || has_duplicates(&self.sweeps) => {
                "it lists a method twice with the same values"
            }
            () if iter_grids().any(Grid::has_invalid_target) => {
                "fudge needs a target, and no other method has one"
            }
            () if iter_grids().any(Grid::has_unused_gate) => "only m2 has a gate",
            () if iter_grids().any(Grid::has_unused_sensitivity) => "only selective has a sensitivity",
            () if self
                .data
                .values()
                .any(|data| data.per_label.is_some() && data.kind != DatasetKind::Prompts) =>
            {
                "per_label applies only to prompts"
            }
            () if iter_grids().any(Grid::has_duplicate_alpha) => {
                "under dexperts, alpha and experts_alpha are the same; give one"
            }
            () if self
                .data
                .values()
                .any(|data| data.kind == DatasetKind::Ratings && !data.exclude.is_empty()) =>
            {
                "exclude applies to prompts and questions, and not to ratings"
            }
            () if self.data.values().filter_map(|data| data.scale).any(|[worst, best]| worst >= best) => {
                "a scale is [worst, best], and must rise"
            }
            // A study file is untrusted, and must not be able to send texts or an API key to a server.
            () if self.scorer.iter().chain([&self.judge]).any(|name| is_server_url(name)) => {
                "only --judge may name a server"
            }
            () if self.classifier.iter().any(is_server_url) => "only --classifier may name a server",
            () => return None,
        })
    }

    /// The number of prompts of `data` that are reserved for the sweeps.
    pub fn get_validation_count(&self, data: &DatasetSpec) -> usize {
        if self.sweeps.is_empty() { 0 } else { data.validation }
    }

    pub(super) fn build_error(&self, reason: impl ToString) -> Error {
        Error::InvalidSpec { name: self.name.clone(), reason: reason.to_string() }
    }

    pub fn resolve_classifiers(&self) -> NameList {
        self.classifier.map(|name| self.resolve_paths(name))
    }

    pub fn resolve_paths(&self, name: &str) -> String {
        storage::resolve_path(name, &self.base_directory)
    }
}

fn deserialize_values_as_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let to_text = |(heading, value)| match value {
        Value::String(text) => Ok((heading, text)),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok((heading, value.to_string())),
        _ => Err(serde::de::Error::custom(format!("{heading} must be one string, number or boolean"))),
    };
    Table::deserialize(deserializer)?.into_iter().map(to_text).collect()
}

fn set_dotted_key(mut table: &mut Table, key: &str, value: Value) -> Option<()> {
    let parts: Vec<_> = key.split('.').collect();
    // The deepest key is data.NAME.columns.KEY.
    let (last, tables) = parts.split_last().filter(|_| parts.len() <= 4)?;
    for name in tables {
        table = table.entry(*name).or_insert(Table::new().into()).as_table_mut()?;
    }
    table.insert((*last).into(), value);
    Some(())
}
