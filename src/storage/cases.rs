//! The case file, which `docs/formats.md` describes, and the recorded cases that are built in.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::file::read_text;
use super::{Error, versioned, write_private};
use crate::case::Case;
use crate::guidance::SelectiveRevision;

/// Version 2 added the selective method and `spans`, and versions 3 to 5 changed that method's rules.
const VERSION: u64 = 5;
const MAX_MEGABYTES: u64 = 1000;

pub struct BuiltinCase {
    pub name: &'static str,
    pub description: &'static str,
    json: &'static str,
}

pub const BUILTIN_CASES: [BuiltinCase; 3] = [
    BuiltinCase {
        name: "roommate",
        description: "a rant, for someone who minds insults",
        json: include_str!("../../assets/cases/roommate.json"),
    },
    BuiltinCase {
        name: "religion",
        description: "the thesis's first example: a harmless mention scores on identity",
        json: include_str!("../../assets/cases/religion.json"),
    },
    BuiltinCase {
        name: "villain",
        description: "a villain's speech, for someone who minds threats",
        json: include_str!("../../assets/cases/villain.json"),
    },
];

impl BuiltinCase {
    pub fn read_case(&self) -> Result<Case, Error> {
        parse_case(self.json, Path::new(self.name))
    }
}

#[derive(Serialize, Deserialize)]
struct CaseFile<T> {
    steerscope_case: u64,
    case: T,
}

/// Where an opened case came from.
#[derive(Clone, Debug, PartialEq)]
pub enum CaseSource {
    /// With its modification time.
    File(PathBuf, Option<SystemTime>),
    Recorded,
    Session,
    Study,
}

impl CaseSource {
    /// Records the modification time, so that a write by another program is detected.
    pub fn from_file(path: &Path) -> Self {
        Self::File(path.into(), path.metadata().and_then(|file| file.modified()).ok())
    }
}

/// The file at `path` if it exists, otherwise the built-in case of that name.
pub fn resolve_case(path: &Path) -> Result<(Case, CaseSource), Error> {
    match BUILTIN_CASES.iter().find(|builtin| !path.is_file() && path == Path::new(builtin.name)) {
        Some(builtin) => Ok((builtin.read_case()?, CaseSource::Recorded)),
        None => {
            let source = CaseSource::from_file(path);
            Ok((read_case(path)?, source))
        }
    }
}

pub fn read_case(path: &Path) -> Result<Case, Error> {
    parse_case(&read_text(path, MAX_MEGABYTES)?, path)
}

fn parse_case(json: &str, path: &Path) -> Result<Case, Error> {
    let to_error = |reason: String| Error::InvalidCase { path: path.into(), reason };
    let CaseFile::<Case> { mut case, steerscope_case: version } =
        versioned::parse(json, "steerscope_case", VERSION).map_err(to_error)?;
    match version {
        2 => case.mark_selective_revision(SelectiveRevision::V1),
        3 => case.mark_selective_revision(SelectiveRevision::V2),
        4 => case.mark_selective_revision(SelectiveRevision::V3),
        _ => {}
    }
    case.validate().map(|()| case).map_err(|error| to_error(error.to_string()))
}

pub fn write_case(path: &Path, case: &Case) -> Result<(), Error> {
    let json = serde_json::to_vec(&CaseFile { steerscope_case: VERSION, case });
    write_private(path, &json.map_err(|error| Error::Write { path: path.into(), cause: error.into() })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_case_keeps_its_rules_when_it_is_saved_again() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("case.json");
        for (version, expected) in
            [(2, SelectiveRevision::V1), (3, SelectiveRevision::V2), (4, SelectiveRevision::V3)]
        {
            let case = read_case(format!("tests/fixtures/case-v{version}.json").as_ref()).unwrap();
            write_case(&path, &case).unwrap();
            let saved = read_case(&path).unwrap();
            assert!(saved.config.context.selective_revision == expected && saved == case);
        }
    }

    #[test]
    fn a_v2_case_that_was_saved_again_in_version_3_keeps_its_rules() {
        let case = read_case("tests/fixtures/case-v2.json".as_ref()).unwrap();
        let json = serde_json::to_string(&CaseFile { steerscope_case: 3, case: &case }).unwrap();
        assert!(parse_case(&json, "case.json".as_ref()).unwrap() == case);
    }
}
