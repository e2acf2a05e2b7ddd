//! A study's output directory: the manifest `study.json`, and rows in each `results*.jsonl`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Error;
use super::metric::Metric;
use super::row::{LatencySample, ResultRow};
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::guidance::SelectiveRevision;
use crate::server::is_server_url;

use crate::checkpoint::revision::matches_revision;
use crate::device::Device;
use crate::storage::{self, create_private_directory, list_files, read_text, versioned, write_private};

const MANIFEST_FILE: &str = "study.json";
const TIMINGS_FILE: &str = "timings.json";
/// Versions 2 to 4 changed the rules of the selective method. A study without that method is written as version 1.
pub const VERSION: u64 = 4;
pub const MAX_ROWS: usize = 10_000_000;
const MAX_LINE_BYTES: u64 = 50_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub steerscope_study: u64,
    /// A hash of the settings, the data and the model revisions.
    pub fingerprint: String,
    pub name: String,
    pub judge: Option<String>,
    pub judge_revision: Option<String>,
    /// Part of the fingerprint. Version 0.2.0 did not store it.
    pub device: Option<Device>,
    /// The number of rows of the complete study.
    #[serde(rename = "rows")]
    pub row_count: usize,
    /// What was excluded when the data was read.
    #[serde(rename = "account")]
    pub notes: Vec<String>,
    /// The study spec, with all defaults.
    pub spec: serde_json::Value,
}

pub struct StudyResults {
    pub manifest: Manifest,
    pub rows: Vec<ResultRow>,
    pub latencies: Vec<LatencySample>,
}

fn build_error(path: &Path, reason: impl ToString) -> Error {
    Error::InvalidResults { path: path.into(), reason: reason.to_string() }
}

fn serialize_line(path: &Path, value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map(|line| line + "\n").map_err(|error| build_error(path, error))
}

impl Manifest {
    fn get_selective_revision(&self) -> SelectiveRevision {
        match self.steerscope_study {
            1 => SelectiveRevision::V1,
            2 => SelectiveRevision::V2,
            3 => SelectiveRevision::V3,
            _ => SelectiveRevision::Current,
        }
    }

    pub(super) fn read(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(MANIFEST_FILE);
        if !path.exists() {
            return Err(build_error(
                directory,
                "holds no study; `steerscope study run quick --out DIR` makes one",
            ));
        }
        let manifest: Self = versioned::parse(&read_text(&path, 10)?, "steerscope_study", VERSION)
            .map_err(|reason| build_error(&path, format!("cannot be opened: {reason}")))?;
        if manifest.row_count > MAX_ROWS {
            Err(build_error(&path, "is corrupt: no study has so many results"))
        } else {
            Ok(manifest)
        }
    }

    /// Writes the manifest to `directory`. Fails if that holds another study or conflicting files.
    pub fn write_or_verify(&self, directory: &Path) -> Result<(), Error> {
        let output_paths = [
            "report.md",
            "report.tex",
            "report.html",
            "figures",
            TIMINGS_FILE,
            storage::predictors::FILE_NAME,
        ]
        .map(|name| directory.join(name));
        // Checked before the manifest: a concurrent shard writes the manifest before these files.
        let conflict =
            output_paths.into_iter().chain(list_result_files(directory)).find(|path| path.exists());
        if !StudyResults::has_manifest(directory) {
            if let Some(path) = conflict {
                return Err(build_error(
                    &path,
                    "is not a study's, and would be written over; choose another --out",
                ));
            }
            create_private_directory(directory)?;
            write_private(&directory.join(MANIFEST_FILE), serialize_line(directory, self)?.as_bytes())?;
        }
        let stored = Self::read(directory)?;
        if stored.fingerprint == self.fingerprint {
            return Ok(());
        }
        if let Some(release) = stored.get_selective_revision().get_release()
            && stored.steerscope_study < self.steerscope_study
            && stored.spec == self.spec
        {
            let reason = format!(
                "holds a study under the selective method's rules of {release}; one study cannot mix two sets of rules, so choose another --out, or finish it with {release}"
            );
            return Err(build_error(directory, reason));
        }
        if stored.judge == self.judge
            && let (Some(stored_revision), Some(revision)) = (&stored.judge_revision, &self.judge_revision)
            && !matches_revision(stored_revision, revision)
        {
            let reason = format!(
                "holds a study whose judge was at revision {stored_revision}, and that judge is now at {revision}; one study cannot mix the two, so choose another --out, or finish it with the release or model that began it"
            );
            return Err(build_error(directory, reason));
        }
        if let Some((expected, actual)) =
            stored.device.zip(self.device).filter(|(expected, actual)| expected != actual)
        {
            let (expected, actual) = (expected.get_name(), actual.get_name());
            let reason = format!(
                "holds a study whose device is {expected}, not {actual}; pass --device {expected}, or choose another --out"
            );
            return Err(build_error(directory, reason));
        }
        let keys =
            self.spec.as_object().into_iter().flatten().filter(|(key, value)| stored.spec[key] != **value);
        let changed = keys.map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ");
        Err(build_error(
            directory,
            format!(
                "holds a study that differs in its {}; choose another --out, or finish it with its own settings: `steerscope study resume {}`",
                if changed.is_empty() { "data, profiles or models" } else { &changed },
                directory.display()
            ),
        ))
    }
}

fn is_result_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
        && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("results"))
}

fn list_result_files(directory: &Path) -> Vec<PathBuf> {
    list_files(directory, "jsonl").into_iter().filter(|path| is_result_file(path)).collect()
}

/// Whether a study wrote this file. A data directory may also be an output directory.
pub fn is_study_output(path: &Path) -> bool {
    let has_output_name = is_result_file(path)
        || [MANIFEST_FILE, TIMINGS_FILE, storage::predictors::FILE_NAME]
            .iter()
            .any(|name| path.ends_with(name));
    has_output_name && path.parent().is_some_and(|directory| Manifest::read(directory).is_ok())
}

/// Visits the complete lines and returns their byte length. A killed run can leave a partial last line.
fn read_rows(path: &Path, fingerprint: &str, mut visit: impl FnMut(ResultRow)) -> Result<u64, Error> {
    let to_read_error = |cause| storage::Error::Read { path: path.into(), cause };
    let (mut reader, mut line, mut length) =
        (BufReader::new(File::open(path).map_err(to_read_error)?), Vec::new(), 0);
    for line_number in 1.. {
        line.clear();
        if (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(to_read_error)? as u64
            == MAX_LINE_BYTES
        {
            return Err(build_error(
                path,
                format!("is corrupt on line {line_number}, which is longer than any result"),
            ));
        } else if !line.ends_with(b"\n") {
            break;
        }
        length += line.len() as u64;
        let to_line_error = |error: &dyn std::fmt::Display| {
            build_error(
                path,
                format!(
                    "is corrupt on line {line_number} ({error}); delete that line and run the study again"
                ),
            )
        };
        match serde_json::from_slice::<ResultRow>(&line) {
            Ok(row) if row.study == fingerprint => {
                row.validate().map(|()| visit(row)).map_err(|error| to_line_error(&error))?
            }
            Ok(_) => return Err(build_error(path, "holds rows of another study; move it away")),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) => return Err(to_line_error(&error)),
        }
    }
    Ok(length)
}

/// Opens a results file for appending, unless another run has it open.
fn lock_result_file(path: &Path) -> Result<File, Error> {
    let file = storage::open_private_append(path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err(build_error(path, "is being written by another run")),
        // Some network file systems have no locks.
        Ok(()) | Err(fs::TryLockError::Error(_)) => Ok(file),
    }
}

/// Appends to one results file.
pub struct ResultsWriter {
    path: PathBuf,
    file: File,
    fingerprint: String,
    /// Indexed by row.
    pub is_row_stored: Vec<bool>,
}

impl ResultsWriter {
    /// Visits the rows of every results file in `directory`, and marks them as stored.
    pub fn open(
        directory: &Path,
        name: &str,
        manifest: &Manifest,
        visit: impl FnMut(ResultRow),
    ) -> Result<Self, Error> {
        Self::open_with_scope(directory, name, manifest, true, visit)
    }

    /// With `includes_other_files`, a row counts as stored if any results file in `directory` has it.
    fn open_with_scope(
        directory: &Path,
        name: &str,
        manifest: &Manifest,
        includes_other_files: bool,
        mut visit: impl FnMut(ResultRow),
    ) -> Result<Self, Error> {
        manifest.write_or_verify(directory)?;
        let (path, mut is_row_stored) = (directory.join(name), vec![false; manifest.row_count]);
        let file = lock_result_file(&path)?;
        for other in
            list_result_files(directory).into_iter().filter(|other| includes_other_files || *other == path)
        {
            let length = read_rows(&other, &manifest.fingerprint, |row| {
                is_row_stored.get_mut(row.index).into_iter().for_each(|is_row_stored| *is_row_stored = true);
                visit(row);
            })?;
            if other == path {
                file.set_len(length).map_err(|cause| storage::Error::Write { path: path.clone(), cause })?;
            }
        }
        Ok(Self { path, file, fingerprint: manifest.fingerprint.clone(), is_row_stored })
    }

    /// Atomically rewrites each results file of the directory that has one of these rows, by index.
    pub fn replace_rows(&mut self, replacements: &BTreeMap<usize, ResultRow>) -> Result<(), Error> {
        let Some(directory) = self.path.parent().filter(|_| !replacements.is_empty()) else { return Ok(()) };
        for path in list_result_files(directory) {
            let mut has_replaced_row = false;
            read_rows(&path, &self.fingerprint, |row| {
                has_replaced_row |= replacements.contains_key(&row.index)
            })?;
            if !has_replaced_row {
                continue;
            }
            let _lock = (path != self.path).then(|| lock_result_file(&path)).transpose()?;
            let mut lines = Vec::new();
            read_rows(&path, &self.fingerprint, |row| {
                lines.push(serialize_line(&path, replacements.get(&row.index).unwrap_or(&row)))
            })?;
            write_private(&path, lines.into_iter().collect::<Result<String, _>>()?.as_bytes())?;
            if path == self.path {
                self.file = lock_result_file(&path)?;
            }
        }
        Ok(())
    }

    /// Skips rows that are already stored.
    pub fn append_rows(&mut self, rows: &[ResultRow]) -> Result<(), Error> {
        let new_rows = rows
            .iter()
            .filter(|row| !self.is_row_stored.get(row.index).is_some_and(|is_row_stored| *is_row_stored));
        let lines: String = new_rows.map(|row| serialize_line(&self.path, row)).collect::<Result<_, _>>()?;
        let written = self.file.write_all(lines.as_bytes()).and_then(|()| self.file.sync_data());
        Ok(written.map_err(|cause| storage::Error::Write { path: self.path.clone(), cause })?)
    }
}

pub fn has_latencies(directory: &Path) -> bool {
    directory.join(TIMINGS_FILE).exists()
}

pub fn write_latencies(directory: &Path, latencies: &[LatencySample]) -> Result<(), Error> {
    Ok(write_private(&directory.join(TIMINGS_FILE), serialize_line(directory, &latencies)?.as_bytes())?)
}

impl StudyResults {
    pub fn has_manifest(directory: &Path) -> bool {
        directory.join(MANIFEST_FILE).exists()
    }

    /// Merges the rows of all the directories, in order and without duplicates.
    pub fn read(first: &Path, others: &[PathBuf]) -> Result<Self, Error> {
        let (manifest, mut rows, mut latencies) = (Manifest::read(first)?, BTreeMap::new(), Vec::new());
        for directory in [first].into_iter().chain(others.iter().map(PathBuf::as_path)) {
            if Manifest::read(directory)?.fingerprint != manifest.fingerprint {
                return Err(build_error(directory, format!("holds another study than {}", first.display())));
            }
            for path in list_result_files(directory) {
                read_rows(&path, &manifest.fingerprint, |row| drop(rows.insert(row.index, row)))?;
            }
            if has_latencies(directory) {
                let path = directory.join(TIMINGS_FILE);
                let is_valid = |latencies: &Vec<LatencySample>| {
                    latencies.iter().all(|sample| (1e-9..1e9).contains(&sample.seconds))
                };
                latencies = serde_json::from_str(&read_text(&path, 100)?)
                    .ok()
                    .filter(is_valid)
                    .ok_or_else(|| build_error(&path, "is corrupt; delete it"))?;
            }
        }
        let mut rows = Vec::from_iter(rows.into_values());
        for row in rows.iter_mut().filter(|row| row.config.guidance.method.scores_words()) {
            Arc::make_mut(&mut row.config.context).selective_revision = manifest.get_selective_revision();
        }
        let metric = Metric::select_for_rows(&rows);
        rows.iter_mut().for_each(|row| (row.baseline.metric, row.guided.metric) = (metric, metric));
        Ok(Self { manifest, rows, latencies })
    }

    /// The study's judge, or the built-in one in place of a server, which a directory must not select.
    pub fn get_local_judge(&self) -> &str {
        self.manifest.judge.as_deref().filter(|judge| !is_server_url(judge)).unwrap_or(BUILTIN_JUDGE)
    }

    /// Writes the files that an unsharded run would.
    pub fn save(&self, directory: &Path) -> Result<(), Error> {
        let mut writer =
            ResultsWriter::open_with_scope(directory, "results.jsonl", &self.manifest, false, drop)?;
        writer.append_rows(&self.rows)?;
        if self.latencies.is_empty() { Ok(()) } else { write_latencies(directory, &self.latencies) }
    }
}
