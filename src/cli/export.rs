//! `steerscope export`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::export_scorer::ExportScorer;
use super::export_subject::SubjectOptions;
use super::judge::score_with_judge;
use super::model_options::{CaseServerOptions, HardwareOptions};
use super::options::{AppearanceOptions, JudgeOptions, PredictorOptions};
use super::value_parsers::{build_format_parser, find_format};
use crate::case::Case;
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::export::{ExportFormat, ExportJob};
use crate::storage::cases::CaseSource;
use crate::storage::{Storage, cases, check_output, write_atomically};
use crate::study::StudyResults;
use crate::tui::{self, App};

#[derive(Args)]
pub struct ExportCommand {
    /// A case file, a study directory with --row, or a recorded case: roommate, religion or villain
    #[arg(value_name = "FILE|DIR")]
    case: PathBuf,
    /// The result of a study to decode again and export, by its `row` in report.html or results.jsonl
    #[arg(long, value_name = "N", conflicts_with_all = ["as_is", "branch"])]
    row: Option<usize>,
    /// The output format [default: from the extension of --out]
    #[arg(long, value_parser = build_format_parser(), ignore_case = true, required_unless_present = "out")]
    format: Option<ExportFormat>,
    /// The output file [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Overwrite the file that --out names
    #[arg(long, requires = "out")]
    replace: bool,
    /// The branch to export, from 1 [default: the one that was active when the case was saved]
    #[arg(long, value_name = "N")]
    branch: Option<usize>,
    /// Start with an explanation of this word, at the step where it was suppressed
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    why: Option<String>,
    /// Start with an explanation of this step, from 1; with --why, of the word at this step
    #[arg(long, value_name = "N")]
    step: Option<usize>,
    /// Load no models, and leave missing scores blank
    #[arg(long)]
    as_is: bool,
    #[command(flatten)]
    subject: SubjectOptions,
    #[command(flatten)]
    appearance: AppearanceOptions,
    #[command(flatten)]
    predictor: PredictorOptions,
    #[command(flatten)]
    judge: JudgeOptions,
    #[command(flatten)]
    servers: CaseServerOptions,
    #[command(flatten)]
    hardware: HardwareOptions,
}

impl ExportCommand {
    pub fn run(self) -> Result<()> {
        let infer_format = |out: &PathBuf| find_format(out.extension()?.to_str()?);
        let format = self
            .format
            .or(self.out.as_ref().and_then(infer_format))
            .context("cannot infer the format from the extension of --out; add --format")?;
        ensure!(
            !self.out.as_ref().is_some_and(|out| is_same_file(out, &self.case)),
            "--out is the case itself; choose another file"
        );
        self.out.as_deref().map_or(Ok(()), |out| check_output(out, self.replace))?;
        let (mut case, source, default_judge) = self.read_case()?;
        if let Some(number) = self.branch {
            let branch = case.branches.get(number.wrapping_sub(1));
            case.config = branch
                .with_context(|| {
                    format!("--branch is {number}, but the case has {} branches", case.branches.len())
                })?
                .config
                .clone();
        }
        let storage = Storage::for_current_user()?;
        let judge = self.judge.build_config_or(&default_judge, &storage)?;
        case.adapt_configs();
        let mut scorer =
            ExportScorer::new(self.servers.build_engine_options(self.hardware.device), self.as_is);
        if self.row.is_some() || (self.subject.is_ablation() && !self.as_is) {
            scorer.complete_texts(&mut case)?;
        }
        let target = scorer.resolve_target(&mut case, self.why.as_deref(), self.step)?;
        let subject = self.subject.build_subject(&mut case, target, &storage)?;
        let config = case.config.clone();
        let configs = subject.get_compared_configs();
        let predicted = configs.iter().find(|config| config.guidance.needs_predicted_strength());
        let predictor = self.predictor.load_predictor(predicted.unwrap_or(&config), &storage)?;
        let mut job = ExportJob { format, config, subject, predictor };
        scorer.complete_job(&mut case, &mut job)?;
        let (_, tree) = case.get_config_and_tree_mut();
        let nodes = job.list_text_nodes(tree);
        score_with_judge(judge.filter(|_| !self.as_is), tree, nodes, self.hardware.device);

        let (display, screenshot_case) = (self.appearance.build_display_options(), case.clone());
        let document = job.render(case.get_config_and_tree_mut().1, display.mask, || {
            let mut app = App::from_source(screenshot_case, source, storage, display);
            app.show_export_subject(&job.subject);
            tui::render_screenshot(&app, tui::SCREENSHOT_SIZE)
        })?;
        match self.out {
            Some(out) => Ok(write_atomically(&out, document.as_bytes())?),
            None => Ok(io::stdout().write_all(document.as_bytes())?),
        }
    }

    /// Also returns the name of its default judge.
    fn read_case(&self) -> Result<(Case, CaseSource, String)> {
        let path = self.case.display();
        let Some(number) = self.row else {
            ensure!(
                !StudyResults::has_manifest(&self.case),
                "{path} is a study; add --row N to export one result, with N from its report.html"
            );
            return Ok(
                cases::resolve_case(&self.case).map(|(case, source)| (case, source, BUILTIN_JUDGE.into()))?
            );
        };
        let results = StudyResults::read(&self.case, &[])?;
        let row = results.rows.iter().find(|row| row.index == number).with_context(|| {
            format!(
                "{path} has no row {number}; it holds {} of the rows from 0 to {}",
                results.rows.len(),
                results.manifest.row_count.saturating_sub(1)
            )
        })?;
        Ok((row.build_case(), CaseSource::Study, results.get_local_judge().into()))
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
