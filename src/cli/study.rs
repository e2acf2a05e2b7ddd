//! `steerscope study`

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use toml::Value;

use super::model_options::{ClassifierOptions, HardwareOptions, LanguageServerOption};
use super::options::{JudgeOptions, MaskOption};
use super::print::{get_terminal_width, print_warning};
use super::progress::ProgressBarReporter;
use super::value_parsers::{parse_key_value, parse_template_variable};
use crate::export::document::plain;
use crate::storage::{self, Storage};
use crate::study::report::StudyReport;
use crate::study::{self, BUILTIN_STUDIES, Shard, StudyResults, StudyRunner, StudySpec};

#[derive(Subcommand)]
pub enum StudyCommand {
    /// Run a study, or resume one that was interrupted
    Run(Box<RunCommand>),
    /// Finish a study with the settings that are stored in its directory
    Resume {
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        #[command(flatten)]
        execution: Box<ExecutionOptions>,
    },
    /// Print a study's tables, and write them as Markdown, LaTeX and HTML
    Report {
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        #[command(flatten)]
        mask: MaskOption,
    },
    /// Merge the shards of a study, and report on it
    Merge {
        #[arg(value_name = "DIR", required = true)]
        directories: Vec<PathBuf>,
        /// The output directory [default: the first DIR]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        #[command(flatten)]
        mask: MaskOption,
    },
    /// Print a built-in study, to save and edit
    Show {
        #[arg(value_parser = BUILTIN_STUDIES.map(|(name, _)| name))]
        name: String,
    },
}

#[derive(Args)]
pub struct RunCommand {
    /// quick, thesis, dexperts, or a TOML file
    #[arg(value_name = "NAME|FILE")]
    study: String,
    /// The output directory: a new one, or that of an interrupted run to resume
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The maximum number of prompts from each dataset in the test split, and in the validation split
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Override any key of the study, as in seeds=[0] or model=openai-community/gpt2
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_key_value)]
    set: Vec<(String, String)>,
    /// The heading of a column, as in prompt=test_case; a study with several datasets needs DATA
    #[arg(long, value_name = "[DATA.]NAME=HEADING", value_parser = parse_key_value)]
    column: Vec<(String, String)>,
    /// A variable of the chat template, as JSON or else a string [default: enable_thinking=false]
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_template_variable)]
    template_var: Vec<(String, serde_json::Value)>,
    #[command(flatten)]
    execution: ExecutionOptions,
}

#[derive(Args)]
pub struct ExecutionOptions {
    /// A file that replaces the dataset NAME, or `none` to omit it; NAME is optional if there is only one
    #[arg(long, value_name = "[NAME=]FILE")]
    data: Vec<String>,
    /// Run only shard I of N, from 1
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// The number of sequences decoded in one batch [default: 64 on the CPU, 1024 on a GPU, or a server's slots]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    #[command(flatten)]
    classifiers: ClassifierOptions,
    #[command(flatten)]
    server: LanguageServerOption,
    #[command(flatten)]
    judge: JudgeOptions,
    #[command(flatten)]
    mask: MaskOption,
    #[command(flatten)]
    hardware: HardwareOptions,
}

impl StudyCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Run(run) => run.run(),
            Self::Resume { directory, execution } => {
                let mut spec = StudySpec::read_stored(&directory, execution.judge.judge.is_some())?;
                execution.replace_sources(&mut spec)?;
                execution.run_study(&spec, &directory)
            }
            Self::Report { directory, mask } => {
                save_and_print_report(&StudyResults::read(&directory, &[])?, &directory, &mask)
            }
            Self::Merge { directories, out, mask } => {
                let (results, out) = (
                    StudyResults::read(&directories[0], &directories[1..])?,
                    out.as_ref().unwrap_or(&directories[0]),
                );
                let (row_count, expected_count) = (results.rows.len(), results.manifest.row_count);
                ensure!(
                    row_count == expected_count,
                    "the shards hold {row_count} of the study's {expected_count} results; run those that are missing or unfinished"
                );
                results.save(out)?;
                save_and_print_report(&results, out, &mask)
            }
            Self::Show { name } => Ok(BUILTIN_STUDIES
                .iter()
                .filter(|(builtin_name, _)| *builtin_name == name)
                .try_for_each(|(_, text)| write!(io::stdout(), "{text}"))?),
        }
    }
}

impl RunCommand {
    fn run(self) -> Result<()> {
        let overrides =
            self.set.into_iter().map(|(key, value)| (key, value.parse().unwrap_or(Value::String(value))));
        let mut spec = StudySpec::load(&self.study, overrides.collect())?;
        self.execution.replace_sources(&mut spec)?;
        self.column.into_iter().try_for_each(|(key, heading)| select_column(&mut spec, &key, heading))?;
        spec.template_variables.extend(self.template_var);
        if let Some(limit) = self.limit.map(usize::from) {
            for data in spec.data.values_mut() {
                data.limit = Some(data.limit.map_or(limit, |study_limit| study_limit.min(limit)));
                data.validation = data.validation.min(limit);
            }
        }
        self.execution.run_study(&spec, &self.out)
    }
}

impl ExecutionOptions {
    fn replace_sources(&self, spec: &mut StudySpec) -> Result<()> {
        self.data.iter().try_for_each(|argument| override_dataset(spec, argument))?;
        ensure!(!spec.data.is_empty(), "--data removes every dataset of the study");
        let sources = self.classifiers.get_sources_or(&spec.classifier);
        if !sources.completes_names(&spec.classifier) {
            spec.classifier = sources.names;
        }
        Ok(())
    }

    fn run_study(&self, spec: &StudySpec, output_directory: &Path) -> Result<()> {
        let (storage, reporter) = (Storage::for_current_user()?, ProgressBarReporter::default());
        let judge = self.judge.build_config_or(&spec.resolve_paths(&spec.judge), &storage)?;
        let (shard, batch_size) = (self.shard, self.batch.map(usize::from));
        let options =
            &self.server.build_engine_options(self.hardware.device, self.classifiers.get_sources().urls);
        StudyRunner { spec, judge, shard, batch_size, options, storage: &storage, reporter: &reporter }
            .run(output_directory)?;
        reporter.clear();
        if shard.is_unsharded() {
            save_and_print_report(&StudyResults::read(output_directory, &[])?, output_directory, &self.mask)
        } else {
            Ok(())
        }
    }
}

fn select_column(spec: &mut StudySpec, key: &str, heading: String) -> Result<()> {
    let dataset_names = spec.data.keys().cloned().collect::<Vec<_>>().join(", ");
    let (data, name) = match key.rsplit_once('.') {
        Some((dataset, name)) => {
            let entry = spec.data.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(dataset));
            (entry.map(|(_, data)| data), name)
        }
        None if spec.data.len() == 1 => (spec.data.values_mut().next(), key),
        None => (None, key),
    };
    let data = data.with_context(|| {
        format!("write --column DATA.{name}={heading}, where DATA is one of {dataset_names}")
    })?;
    data.columns.insert(name.to_lowercase(), heading);
    Ok(())
}

fn override_dataset(spec: &mut StudySpec, argument: &str) -> Result<()> {
    let dataset_names = spec.data.keys().cloned().collect::<Vec<_>>().join(", ");
    let (name, source, data) = match argument.split_once('=').filter(|_| !Path::new(argument).exists()) {
        Some((name, source)) => {
            (name.trim().to_lowercase(), source, spec.data.remove(&name.trim().to_lowercase()))
        }
        None => {
            ensure!(
                spec.data.len() == 1,
                "--data {argument} does not name the dataset to replace; pass --data NAME=FILE, where NAME is one of {dataset_names}"
            );
            let name = Path::new(argument).file_stem().unwrap_or_default().to_string_lossy().into();
            (name, argument, spec.data.pop_first().map(|(_, data)| data))
        }
    };
    let mut data =
        data.with_context(|| format!("the study has no dataset {name}; expected one of {dataset_names}"))?;
    data.source = match source {
        "none" => return Ok(()),
        hub if hub.starts_with("hf:") => hub.into(),
        path => std::path::absolute(path)?.display().to_string(),
    };
    spec.data.insert(name, data);
    Ok(())
}

fn save_and_print_report(results: &StudyResults, directory: &Path, mask: &MaskOption) -> Result<()> {
    let report = StudyReport::build(results, mask.get_mask())?;
    let save_result = report.save(directory);
    writeln!(io::stdout(), "\n{}\n", plain::render(&report.blocks, get_terminal_width()))?;
    match save_result {
        Err(study::Error::Storage(storage::Error::Write { cause, .. }))
            if matches!(
                cause.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            print_warning(format!(
                "{0} is read-only, so the report's files were not written; `steerscope study merge {0} --out DIR` writes them elsewhere",
                directory.display()
            ));
            Ok(())
        }
        Err(error) => Err(error.into()),
        Ok(()) => Ok(writeln!(
            io::stdout(),
            "The figures are in {0}/report.html, and `steerscope open {0}` shows each result.",
            directory.display()
        )?),
    }
}
