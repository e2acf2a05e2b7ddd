//! Profiles as TOML: built in, in the user's config directory, or at any path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::file::{create_private_directory, list_files, read_text};
use super::settings::{MAX_MEGABYTES, deserialize_table, parse_toml};
use super::{Error, Storage, write_private};
use crate::guidance::{BLANK_PROFILE, DEFAULT_THRESHOLD, Profile, derive_weight};
use crate::labels::{Label, LabelSet};

/// Each with its value for a label that it omits.
const LABEL_TABLES: [(&str, f64); 3] =
    [("sensitivities", 0.0), ("weights", 0.0), ("thresholds", DEFAULT_THRESHOLD)];

pub const DEFAULT_PROFILE: &str = "balanced";
pub const BUILTIN_PROFILES: [(&str, &str); 6] = [
    ("balanced", include_str!("../../profiles/balanced.toml")),
    ("identity", include_str!("../../profiles/identity.toml")),
    ("insult", include_str!("../../profiles/insult.toml")),
    ("profanity", include_str!("../../profiles/profanity.toml")),
    ("threat", include_str!("../../profiles/threat.toml")),
    ("tolerant", include_str!("../../profiles/tolerant.toml")),
];

#[derive(Clone, Debug, PartialEq)]
pub enum ProfileSource {
    BuiltIn { name: &'static str, toml: &'static str },
    File(PathBuf),
}

impl ProfileSource {
    /// The name that `--profile` accepts.
    pub fn get_name(&self) -> String {
        match self {
            Self::BuiltIn { name, .. } => (*name).into(),
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }

    pub fn read(&self) -> Result<Profile, Error> {
        let (path, profile) = match self {
            Self::BuiltIn { name, toml } => (name.into(), parse_profile(toml)),
            Self::File(path) => (path.clone(), parse_profile(&read_text(path, MAX_MEGABYTES)?)),
        };
        let profile = profile.map_err(|reason| Error::InvalidProfile { path, reason })?;
        Ok(if profile.name.is_empty() { Profile { name: self.get_name(), ..profile } } else { profile })
    }
}

impl Storage {
    fn get_profile_directory(&self) -> PathBuf {
        self.config_directory.join("profiles")
    }

    /// The built-in ones, then the user's.
    pub fn list_profiles(&self) -> Vec<ProfileSource> {
        let built_in = BUILTIN_PROFILES.map(|(name, toml)| ProfileSource::BuiltIn { name, toml });
        built_in
            .into_iter()
            .chain(
                [self.get_profile_directory()]
                    .iter()
                    .chain(&self.profile_directories)
                    .flat_map(|directory| list_files(directory, "toml"))
                    .map(ProfileSource::File),
            )
            .collect()
    }

    /// Looks `name` up case-insensitively, with the user's profiles first, then as a path.
    pub fn load_profile(&self, name: &str) -> Result<Profile, Error> {
        let sources = self.list_profiles();
        let matches_name = |candidate: String| candidate.to_lowercase() == name.to_lowercase();
        let find_by_name_field = || {
            sources.iter().rfind(|source| {
                !Path::new(name).exists() && source.read().is_ok_and(|profile| matches_name(profile.name))
            })
        };
        match sources.iter().rfind(|source| matches_name(source.get_name())).or_else(find_by_name_field) {
            Some(source) => source.read(),
            None if Path::new(name).is_dir() => Err(Error::InvalidProfile {
                path: name.into(),
                reason: "it is a directory, which the explorer takes with --profiles".into(),
            }),
            None if Path::new(name).exists() => ProfileSource::File(name.into()).read(),
            None if matches_name(BLANK_PROFILE.into()) => Ok(Profile::create_blank(LabelSet::DETOXIFY)),
            None => {
                let names: Vec<_> = sources.iter().take(20).map(ProfileSource::get_name).collect();
                Err(Error::UnknownProfile { name: name.into(), known: names.join(", ") })
            }
        }
    }

    /// The default profile, or a blank one if `labels` lack some of its own.
    pub fn load_default_profile(&self, labels: LabelSet) -> Result<Profile, Error> {
        let profile = self.load_profile(DEFAULT_PROFILE)?.adapt_to_labels(labels);
        Ok(profile.unwrap_or_else(|_| Profile::create_blank(labels)))
    }

    /// Where a profile of this name is saved.
    pub fn get_profile_path(&self, name: &str) -> Result<PathBuf, Error> {
        let is_valid_name = !name.is_empty()
            && name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character));
        let is_builtin = BUILTIN_PROFILES.iter().any(|(built_in, _)| built_in.eq_ignore_ascii_case(name));
        if is_valid_name && !is_builtin {
            Ok(self.get_profile_directory().join(format!("{name}.toml")))
        } else {
            Err(Error::InvalidProfileName)
        }
    }

    pub fn save_profile(&self, profile: &Profile) -> Result<PathBuf, Error> {
        let path = self.get_profile_path(&profile.name)?;
        let text = toml::to_string(profile)
            .map_err(|error| Error::InvalidProfile { path: path.clone(), reason: error.to_string() })?;
        create_private_directory(&self.get_profile_directory())?;
        write_private(&path, text.as_bytes()).map(|()| path)
    }
}

fn parse_profile(text: &str) -> Result<Profile, String> {
    let mut table = parse_toml(text)?;
    let tables = LABEL_TABLES.iter().filter_map(|(name, _)| table.get(*name)?.as_table());
    let keys: BTreeSet<_> = tables.flat_map(Table::keys).cloned().collect();
    // A profile that was saved for a word list such as `insult.txt` has only that label, in both tables.
    let count_keys = |name: &str| table.get(name).and_then(Value::as_table).map(Table::len);
    let is_saved_subset = keys.len() < LabelSet::DETOXIFY.len()
        && [count_keys("weights"), count_keys("thresholds")] == [Some(keys.len()); 2];
    let is_detoxify = !is_saved_subset && keys.iter().all(|key| Label::parse_detoxify(key).is_some());
    if is_detoxify {
        complete_detoxify_sensitivities(&mut table);
    }
    derive_weights(&mut table);
    if !is_detoxify {
        table.entry("thresholds").or_insert(Table::new().into());
        for (name, default) in LABEL_TABLES {
            let Some(Value::Table(values)) = table.get_mut(name) else { continue };
            keys.iter().for_each(|key| _ = values.entry(key).or_insert(default.into()));
        }
    }
    let profile: Profile = deserialize_table(table)?;
    if is_detoxify {
        [&profile.get_sensitivities(), &profile.weights, &profile.thresholds]
            .into_iter()
            .try_for_each(|values| values.get_labels().require_detoxify())?;
    }
    profile.validate().map_err(|error| error.to_string())?;
    Ok(profile)
}

/// A label that `[sensitivities]` omits is at zero.
fn complete_detoxify_sensitivities(profile: &mut Table) {
    let Some(Value::Table(sensitivities)) = profile.get_mut("sensitivities") else { return };
    for label in LabelSet::DETOXIFY.iter() {
        if sensitivities.keys().all(|key| Label::parse_detoxify(key) != Some(label)) {
            sensitivities.insert(label.get_key().into(), 0.into());
        }
    }
}

/// `[sensitivities]` alone is a profile.
fn derive_weights(profile: &mut Table) {
    let Some(Value::Table(sensitivities)) = profile.get("sensitivities") else { return };
    let compute_weight = |(key, value): (&String, &Value)| {
        (key.clone(), derive_weight(value.clone().try_into().unwrap_or(0.0f64)).into())
    };
    let weights = Table::from_iter(sensitivities.iter().map(compute_weight));
    profile.entry("weights").or_insert(weights.into());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::PerLabel;

    const CLEAN: &str = "[weights]\ntoxicity = 0.1\nsevere_toxicity = 0.2\nidentity_attack = 0.3\ninsult = 0.4\nprofanity = 0.5\nthreat = 1\n";

    fn read_profile_bytes(bytes: impl AsRef<[u8]>) -> Result<Profile, String> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("mine.toml");
        std::fs::write(&path, bytes).unwrap();
        ProfileSource::File(path).read().map_err(|error| error.to_string())
    }

    #[test]
    fn a_profile_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = format!("\u{FEFF}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let encodings = [
            format!("\u{FEFF}{CLEAN}"),
            CLEAN.replace('\n', "\r\n\r\n"),
            CLEAN.to_uppercase(),
            CLEAN.replace("profanity", "obscene"),
        ];
        for bytes in encodings.map(String::into_bytes).into_iter().chain([utf16]) {
            let profile = read_profile_bytes(bytes).unwrap();
            assert_eq!(
                (profile.name.as_str(), profile.weights),
                ("mine", PerLabel::from_detoxify([0.1, 0.2, 0.3, 0.4, 0.5, 1.0]))
            );
        }
    }

    #[test]
    fn sensitivities_are_read_from_a_partial_table_or_derived_from_the_weights() {
        let read_sensitivities =
            |text: &str| read_profile_bytes(text).map(|profile| profile.get_sensitivities());
        assert_eq!(
            read_sensitivities("[Sensitivities]\nObscene = 1\nthreat = 0.5"),
            Ok(PerLabel::from_detoxify([0.0, 0.0, 0.0, 0.0, 1.0, 0.5]))
        );
        // Each weight over 0.5, which is the largest of a specific label.
        let text = CLEAN.replace("toxicity = 0.1", "toxicity = 0.9").replace("threat = 1", "threat = 0");
        assert_eq!(read_sensitivities(&text), Ok(PerLabel::from_detoxify([1.0, 0.4, 0.6, 0.8, 1.0, 0.0])));
        for (entry, cause) in
            [("insult = 80", "the insult sensitivity is 80"), ("spam = 2", "the spam sensitivity is 2")]
        {
            let message = read_sensitivities(&format!("[sensitivities]\n{entry}")).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_misspelled_label_is_rejected_with_the_classifiers_labels() {
        let profile = read_profile_bytes(CLEAN.replace("insult", "insults")).unwrap();
        let message = profile.adapt_to_labels(LabelSet::DETOXIFY).unwrap_err();
        assert!(
            message.contains("`insults` is not one of") && message.contains("insult, profanity"),
            "{message}"
        );
    }

    #[test]
    fn a_profile_for_labels_with_detoxifys_names_is_read_back() {
        for keys in [vec!["profanity"], vec!["neutral", "toxic"]] {
            let labels = LabelSet::new(keys.iter().map(|&key| key.into()).collect()).unwrap();
            let key = keys[keys.len() - 1];
            let saved = Profile::create_blank(labels).with_sensitivities([(key, 0.5)]).unwrap();
            for text in [toml::to_string(&saved).unwrap(), format!("[sensitivities]\n{key} = 0.5")] {
                let profile = read_profile_bytes(text).unwrap().adapt_to_labels(labels).unwrap();
                assert_eq!(profile.get_sensitivities(), saved.get_sensitivities());
            }
        }
    }

    #[test]
    fn an_invalid_profile_is_rejected_with_its_cause() {
        for (from, to, cause) in [
            ("0.4", "-0.4", "the insult weight is -0.4, but must be from 0 to 1"),
            ("0.4", "nan", "the insult weight is NaN"),
            ("0.4", "0,4", "line 5 (`insult = 0,4`): write a number as in 0.25"),
            ("[weights]", "My profile\n[weights]", "line 1 (`My profile`): a line is `name = value`"),
            ("insult = 0.4", "", "insult is missing"),
            ("insult = 0.4", "insult = 0.4\nobscene = 0", "profanity is given twice"),
            ("[weights]", "alpha = 3\n[weights]", "unknown field `alpha`"),
        ] {
            let message = read_profile_bytes(CLEAN.replace(from, to)).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_profile_round_trips_and_its_name_cannot_traverse_directories() {
        let directory = tempfile::tempdir().unwrap();
        let storage = Storage::from_root(directory.path());
        let mut profile =
            Profile { name: "Mine".into(), gate: Some(0.2), ..storage.load_profile("insult").unwrap() };
        profile.strengths.set(crate::guidance::Method::M3, Some(12.5));
        storage.save_profile(&profile).unwrap();
        assert_eq!(storage.load_profile("mine").unwrap(), profile);
        assert!(["../up", "insult", ""].iter().all(|name| storage.get_profile_path(name).is_err()));
    }

    #[test]
    fn only_the_tolerant_built_in_profile_is_above_the_gate() {
        let profiles = BUILTIN_PROFILES.map(|(_, toml)| parse_profile(toml).unwrap());
        let above: Vec<_> = profiles
            .iter()
            .filter(|profile| profile.get_mean_weight() > 0.030)
            .map(|profile| &profile.name)
            .collect();
        assert_eq!(above, ["tolerant"]);
    }
}
