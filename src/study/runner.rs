//! Runs a study: decodes and scores the rows that its output directory lacks.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::str::FromStr;
use std::time::Instant;

use super::batch::{DecodeRequest, get_default_batch_size};
use super::preparation::{PreparedStudy, RevisionFormat, StudyLoader};
use super::results::{self, Manifest, ResultsWriter};
use super::resume::StoredRows;
use super::spec::StudySpec;
use super::{Error, ResultRow, latency};
use crate::classifier::judge::JudgeConfig;
use crate::engine::EngineOptions;
use crate::error::Error as ModelError;
use crate::language_model::remote::is_served_revision;
use crate::progress::ProgressReporter;
use crate::storage::{Storage, list_files};
use crate::text::format_count;

/// Selects every `count`th item, starting at the 1-based `index`.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub fn is_unsharded(self) -> bool {
        self.count == 1
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard.filter(|shard| (1..=shard.count).contains(&shard.index)).ok_or("write I/N, with I from 1 to N")
    }
}

pub struct StudyRunner<'a> {
    pub spec: &'a StudySpec,
    pub judge: Option<JudgeConfig>,
    pub shard: Shard,
    /// The number of live texts. On the CPU it changes the speed, and never a result.
    pub batch_size: Option<usize>,
    pub options: &'a EngineOptions,
    pub storage: &'a Storage,
    pub reporter: &'a dyn ProgressReporter,
}

/// All rows of a study have the same models, so only the first of each file is read.
fn has_served_rows(directory: &Path) -> bool {
    let read_first_row = |path: &Path| {
        let line = BufReader::new(File::open(path).ok()?).lines().next()?.ok()?;
        serde_json::from_str::<ResultRow>(&line).ok()
    };
    let paths = list_files(directory, "jsonl").into_iter().filter(|path| results::is_study_output(path));
    paths.filter_map(|path| read_first_row(&path)).any(|row| is_served_revision(&row.revisions.language))
}

impl StudyRunner<'_> {
    pub fn run(&self, output_directory: &Path) -> Result<(), Error> {
        let (reporter, Shard { index, count: shard_count }) = (self.reporter, self.shard);
        let Self { spec, options, storage, .. } = *self;
        // Otherwise the served model's weights would be downloaded, only for the fingerprint to differ.
        if options.server_url.is_none() && has_served_rows(output_directory) {
            return Err(ModelError::MissingServerUrl { role: "language model", option: "--server" }.into());
        }
        let loader = StudyLoader { spec, judge: self.judge.clone(), options, storage, reporter };
        let stored_fingerprint = Manifest::read(output_directory).ok().map(|manifest| manifest.fingerprint);
        let (PreparedStudy { design, manifest, items, revision_format }, mut pipeline) =
            loader.prepare_study(stored_fingerprint.as_deref())?;
        let file = if shard_count == 1 {
            "results.jsonl".into()
        } else {
            format!("results-{index}-of-{shard_count}.jsonl")
        };
        let shard_items: Vec<_> = items.iter().skip(index - 1).step_by(shard_count).collect();
        let mut stored_rows = StoredRows::default();
        let mut writer = ResultsWriter::open(output_directory, &file, &manifest, |row| {
            stored_rows.add_row(row, &shard_items)
        })?;
        if revision_format == RevisionFormat::Legacy {
            stored_rows.check_scores_unchanged(&mut pipeline, output_directory, reporter)?;
        }
        manifest.notes.iter().for_each(|line| reporter.log_message(line.clone()));
        stored_rows.fill_judge_scores(&mut pipeline, &mut writer, reporter)?;

        let total: usize = shard_items.iter().map(|(_, rows)| rows.len()).sum();
        let pending: Vec<_> = shard_items
            .into_iter()
            .filter(|(_, rows)| writer.is_row_stored[rows.clone()].contains(&false))
            .collect();
        let write_rows = |mut rows: Vec<ResultRow>| {
            for ResultRow { revisions, experts_revision, .. } in &mut rows {
                *revisions = revision_format.format_models(revisions);
                *experts_revision =
                    experts_revision.take().map(|revision| revision_format.format_revision(&revision));
            }
            writer.append_rows(&rows)
        };
        let stored_count = total - pending.iter().map(|(_, rows)| rows.len()).sum::<usize>();
        let start_time = Instant::now();
        let batch_size = self
            .batch_size
            .or(pipeline.engine.get_slot_count())
            .unwrap_or(get_default_batch_size(options.device));
        let text_count = pipeline.decode_items(
            DecodeRequest {
                design: &design,
                items: &pending,
                fingerprint: &manifest.fingerprint,
                batch_size,
            },
            write_rows,
            |row_count| reporter.set_progress("Decoding", stored_count + row_count, total),
            reporter,
        )?;
        let rate = (text_count > 0).then(|| {
            format!(
                " This run decoded and scored {text_count} different texts, {:.1} a second.",
                text_count as f64 / start_time.elapsed().as_secs_f64()
            )
        });
        reporter.log_message(format!(
            "{} holds {}.{}",
            output_directory.join(file).display(),
            format_count(total, "result"),
            rate.unwrap_or_default()
        ));
        if index == 1 && self.spec.timing.prompts > 0 && !results::has_latencies(output_directory) {
            results::write_latencies(
                output_directory,
                &latency::measure_latencies(
                    &design,
                    items.iter().map(|(item, _)| item),
                    &mut pipeline.engine,
                    reporter,
                )?,
            )?;
        }
        Ok(())
    }
}
