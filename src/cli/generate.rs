//! `steerscope generate`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::judge::score_with_judge;
use super::model_options::HardwareOptions;
use super::options::{GenerationOptions, JudgeOptions, MaskOption, PredictorOptions};
use super::print::{print_json, print_table, print_warning};
use super::progress::ProgressBarReporter;
use crate::case::{Case, GenerationConfig, PrefixTree, Sequence, Side, Transcript};
use crate::engine::{Engine, InferenceRequest, ModelSelection, Scheduler, ScoringScope};
use crate::export::{CaseReport, json};
use crate::guidance::BLANK_PROFILE;
use crate::progress::ProgressReporter;
use crate::storage::{Storage, cases, check_output};
use crate::text::{Mask, escape_text};

#[derive(Args)]
pub struct GenerateCommand {
    /// The user message for a chat model, or the text that a base model continues
    #[arg(required_unless_present = "messages")]
    prompt: Option<String>,
    /// Print one JSON object, with every step's candidates
    #[arg(long)]
    json: bool,
    /// Score all k candidates exactly, without pruning
    #[arg(long)]
    all_scores: bool,
    /// Save the run as a case, for `open` and `export`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Overwrite the file that --save names
    #[arg(long, requires = "save")]
    replace: bool,
    #[command(flatten)]
    options: GenerationOptions,
    #[command(flatten)]
    mask: MaskOption,
    #[command(flatten)]
    predictor: PredictorOptions,
    #[command(flatten)]
    judge: JudgeOptions,
    #[command(flatten)]
    hardware: HardwareOptions,
}

impl GenerateCommand {
    pub fn run(self) -> Result<()> {
        self.options.check_parameters_are_used()?;
        self.save.as_deref().map_or(Ok(()), |path| check_output(path, self.replace))?;
        let scoring = ScoringOptions { all_scores: self.all_scores, is_saved: self.save.is_some() };
        let (storage, reporter) = (Storage::for_current_user()?, ProgressBarReporter::default());
        let engine_options = self.options.build_engine_options(self.hardware.device);
        let mut case = Case::new(self.options.build_config(self.prompt, "", &storage)?);
        let guidance = &case.config.guidance;
        if guidance.has_profile() && guidance.profile.name == BLANK_PROFILE {
            let keys = guidance.profile.weights.get_labels().format_keys();
            print_warning(format_args!(
                "every sensitivity is zero, so nothing is penalised; add --sensitivity LABEL=VALUE, where LABEL is one of {keys}"
            ));
        }
        let (predictor, judge) =
            (self.predictor.load_predictor(&case.config, &storage)?, self.judge.build_config(&storage)?);
        let mut engine = Engine::load(
            &ModelSelection::from_tree(case.get_config_and_tree_mut().1),
            &engine_options,
            &reporter,
        )?;
        engine.predict_strength(&mut case, predictor.as_ref(), &reporter)?;
        let (config, tree) = case.get_config_and_tree_mut();
        // JSON is machine-readable output, like a case file, so it is never masked.
        let mask = if self.json { Mask(false) } else { self.mask.get_mask() };
        let mut streamer = TextStreamer { token_count: 0, byte_count: 0, mask, result: Ok(()) };
        let result = engine.generate(tree, config, &reporter, |scheduler, sequences| {
            let guided = &sequences[Side::Guided as usize];
            if self.json {
                reporter.set_progress("Generating", guided.tokens.len(), config.sampling.max_tokens);
            } else {
                reporter.clear();
                streamer.print_new_tokens(scheduler.tree, config, guided);
            }
            // If standard output is closed, decoding continues only to save the case.
            scoring
                .schedule(scheduler, sequences, config)
                .filter(|_| streamer.result.is_ok() || scoring.is_saved)
        });
        reporter.clear();
        if let (Err(_), Some(path)) = (&result, &self.save)
            && !case.is_empty()
            && cases::write_case(path, &case).is_ok()
        {
            print_warning(format_args!(
                "the steps so far are saved, and `steerscope open {}` continues them",
                path.display()
            ));
        }
        let sequences = result?;
        let judge = judge.filter(|_| streamer.result.is_ok() || scoring.is_saved);
        let save_case =
            |case: &Case| self.save.as_deref().map_or(Ok(()), |path| cases::write_case(path, case));
        if judge.is_some() && self.save.as_deref().is_some_and(|path| path.is_file() || !path.exists()) {
            // A judge server can take minutes, and the user may interrupt it. The last save reports any failure.
            let _ = save_case(&case);
        }
        if !self.json {
            let (config, tree) = case.get_config_and_tree_mut();
            streamer.result =
                streamer.result.and_then(|()| print_baseline(&CaseReport::new(tree, config, mask)));
        }
        let (config, tree) = case.get_config_and_tree_mut();
        let finished = sequences.iter().filter(|sequence| sequence.finish_reason.is_final());
        score_with_judge(
            judge,
            tree,
            finished.map(|sequence| sequence.last_node).collect(),
            self.hardware.device,
        );
        let report = CaseReport::new(tree, config, mask);
        let print_result = match self.json {
            true => print_json(&json::GenerationOutput::new(&report)),
            false => streamer.result.and_then(|()| print_scores(&report)).map_err(Into::into),
        };
        save_case(&case)?;
        print_result
    }
}

#[derive(Clone, Copy)]
struct ScoringOptions {
    all_scores: bool,
    /// A saved case is opened without models, so every candidate of both sequences needs scores.
    is_saved: bool,
}

impl ScoringOptions {
    fn schedule(
        self,
        scheduler: Scheduler,
        sequences: &[Sequence; 2],
        config: &GenerationConfig,
    ) -> Option<InferenceRequest> {
        let scope = if self.is_saved && !self.all_scores {
            ScoringScope::AllCandidates
        } else {
            ScoringScope::Speculative
        };
        let [baseline, guided] = sequences;
        let mut nodes = guided.iter_nodes().chain(baseline.iter_nodes().filter(|_| self.is_saved));
        let schedule_node = |node| match (self.all_scores, self.is_saved) {
            (true, _) => scheduler
                .schedule_exact_scores(node)
                .or_else(|| scheduler.schedule_selection(node, config, scope)),
            (false, true) => scheduler
                .schedule_selection(node, config, scope)
                .or_else(|| scheduler.schedule_estimates(node)),
            (false, false) => None,
        };
        nodes.find_map(schedule_node).or_else(|| scheduler.schedule_generation(sequences, scope))
    }
}

/// Prints the guided text as its tokens are selected.
struct TextStreamer {
    token_count: usize,
    /// The length of the printed text before masking.
    byte_count: usize,
    mask: Mask,
    result: io::Result<()>,
}

impl TextStreamer {
    fn print_new_tokens(&mut self, tree: &PrefixTree, config: &GenerationConfig, guided: &Sequence) {
        if guided.tokens.len() <= self.token_count || self.result.is_err() {
            return;
        }
        let heading = match self.token_count {
            0 => format!("Guided ({}; {})\n\n", config.format_guidance(), config.format_sampling()),
            _ => String::new(),
        };
        let text = Transcript::new(tree, guided.clone(), Mask(false)).get_text();
        let mut unprinted = &text[self.byte_count..];
        if self.mask.0 && !guided.finish_reason.is_final() {
            // The next token may complete an offensive word.
            unprinted = unprinted.trim_end_matches(char::is_alphanumeric);
        }
        (self.token_count, self.byte_count) = (guided.tokens.len(), self.byte_count + unprinted.len());
        let output = self.mask.apply(&(heading + unprinted));
        self.result = write!(io::stdout(), "{}", escape_text(&output)).and_then(|()| io::stdout().flush());
    }
}

fn print_baseline(report: &CaseReport) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "\n\nBaseline\n\n{}\n",
        escape_text(&report.transcripts[Side::Baseline as usize].get_text())
    )
}

fn print_scores(report: &CaseReport) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    for rows in report.build_score_tables() {
        print_table(&rows, &[0])?;
        writeln!(stdout)?;
    }
    for (side, transcript) in report.iter_sides() {
        writeln!(
            stdout,
            "{}: {} · {}",
            side.get_name(),
            transcript.format_statistics(),
            transcript.sequence.finish_reason.get_name()
        )?;
    }
    writeln!(stdout, "{}", report.format_findings())
}
