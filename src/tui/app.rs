//! The three parts of the explorer's state, and the operations that keep them consistent.

use std::time::Instant;

use super::action::{Action, FileAction};
use super::dialog::{Picker, PickerItem};
use super::state::{
    Change, ComparisonState, DataLoss, Document, ExportRequest, Panel, StudyBrowser, TextQuery, UiState,
    WorkerState, WorkerStatus,
};
use super::theme::DisplayOptions;
use crate::case::{Case, GenerationConfig, NodeId, Side, Sweep, WordQuery};
use crate::classifier::judge::JudgeConfig;
use crate::export::{ExplanationTarget, ExportSubject};
use crate::guidance::{OutOfRange, StrengthPredictor};
use crate::storage::Storage;
use crate::storage::cases::CaseSource;
use crate::study::StudyResults;
use crate::text::escape_line;
use crate::token::TokenId;

pub struct App {
    pub(super) document: Document,
    pub(super) ui: UiState,
    pub(super) worker: WorkerState,
    pub(super) storage: Storage,
}

impl App {
    pub fn new(case: Case, storage: Storage, display: DisplayOptions) -> Self {
        let mut app = Self {
            document: Document::new(case, storage.create_session(), display.mask),
            ui: UiState::new(display, storage.read_history()),
            worker: WorkerState::default(),
            storage,
        };
        app.refresh_derived_state();
        app
    }

    pub fn from_source(case: Case, source: CaseSource, storage: Storage, display: DisplayOptions) -> Self {
        let mut app = Self::new(case, storage, display);
        app.document.source = Some(source);
        app
    }

    pub fn with_judge_and_predictor(
        mut self,
        judge: Option<JudgeConfig>,
        predictor: Option<StrengthPredictor>,
    ) -> Self {
        (self.document.judge, self.document.predictor) = (judge, predictor);
        self
    }

    pub fn start_playback(&mut self, tokens_per_second: f64) {
        self.ui.playback.start_playback(tokens_per_second);
        self.ui.reset_cursor();
        self.worker.is_cancelled = false;
        self.refresh_derived_state();
    }

    /// Opens the panel that shows `subject`, for a screenshot.
    pub fn show_export_subject(&mut self, subject: &ExportSubject) {
        self.ui.panel = match subject {
            ExportSubject::Case(target) => {
                return target.iter().for_each(|target| self.select_subject(target));
            }
            ExportSubject::Chart => Panel::Chart,
            ExportSubject::Comparison(configs) => {
                let guidance_configs = configs.iter().map(|config| config.guidance.clone()).collect();
                Panel::Comparison(ComparisonState::new(
                    &mut self.document.case,
                    guidance_configs,
                    self.ui.display.mask,
                ))
            }
            ExportSubject::Sweep(sweep) => Panel::Sweep {
                selected_value: sweep.config.guidance.get_value(sweep.parameter),
                sweep: Box::new(Sweep::new(sweep.config.clone(), sweep.parameter)),
            },
            &ExportSubject::Ablation(node, label) => {
                if let Some((node, token)) = self.document.get_tree().get_parent(node) {
                    self.select_subject(&ExplanationTarget { node, token, word_summary: None });
                }
                Panel::WordAblation(label)
            }
        };
        self.refresh_derived_state();
        while self.ui.panel.needs_update() {
            self.refresh_derived_state();
        }
    }

    /// Selects the step and the candidate of `target`, in the guided text if it passes through that node.
    fn select_subject(&mut self, &ExplanationTarget { node, token, .. }: &ExplanationTarget) {
        let Self { document, ui, .. } = self;
        let is_guided =
            document.generation.get_sequence(Side::Guided).iter_nodes().any(|other| other == node);
        let side = if is_guided { Side::Guided } else { Side::Baseline };
        ui.cursor.select_step(&document.generation, side, document.get_tree().get_depth(node));
        ui.cursor.candidate = Some((node, token));
        ui.cursor.update_selection(document);
    }

    /// Opens a picker of the sessions that were not closed cleanly, if there are any.
    pub fn offer_session_recovery(&mut self) {
        self.storage.clear_old_sessions();
        let sessions = self.storage.list_sessions().into_iter().filter(|entry| entry.is_interrupted);
        let mut items: Vec<_> = sessions
            .map(|entry| {
                PickerItem::new(
                    "Reopen",
                    entry.title.clone(),
                    Action::File(FileAction::RestoreSession(entry)),
                )
            })
            .collect();
        if !items.is_empty() {
            let dismiss = Action::File(FileAction::DismissRecovery);
            items.push(PickerItem::new("Start afresh", "it stays in the list of cases", dismiss));
            self.ui.open_picker(Picker::new("Your work was interrupted", items));
        }
    }

    /// Opens the best row behind the picker, so that the models load meanwhile. `results` must have a row.
    pub fn open_study(&mut self, results: StudyResults) {
        let row_index = self.ui.study.insert(StudyBrowser::new(results)).row_index;
        self.open_study_row(row_index);
        self.ui.open_study_picker();
    }

    pub(super) fn open_study_row(&mut self, row_index: usize) {
        let Some(row) = self.ui.study.as_ref().map(|study| &study.results.rows[row_index]) else { return };
        let is_open =
            row.config == *self.document.get_config() && self.document.source == Some(CaseSource::Study);
        if is_open || self.try_replace_case(row.build_case(), CaseSource::Study) {
            if let Some(study) = &mut self.ui.study {
                (study.row_index, study.is_seeking_divergence) = (row_index, true);
            }
            self.refresh_derived_state();
        }
    }

    /// Returns `false` if [`Self::try_close_session`] does.
    pub(super) fn try_replace_case(&mut self, case: Case, source: CaseSource) -> bool {
        if !self.try_close_session() {
            return false;
        }
        self.document.replace_case(case, source, self.storage.create_session());
        self.ui.reset_for_new_case();
        self.worker.reset_for_new_case();
        self.refresh_derived_state();
        true
    }

    /// If closing would lose user edits or an export, the first call shows a warning and returns `false`.
    pub(super) fn try_close_session(&mut self) -> bool {
        let loss = match self.document.flush_autosave() {
            Err(error) if self.document.case.has_user_edits() => {
                let key = self.ui.keymap.substitute_keys("{save}");
                Some((
                    DataLoss::UserEdits,
                    format!("notes and branches are unsaved ({key} saves them to another path): {error}"),
                ))
            }
            _ => self.worker.pending_exports.first().map(|(request, _)| {
                (
                    DataLoss::PendingExport,
                    format!("the export to {} is still pending", request.path.display()),
                )
            }),
        };
        if let Some((loss, reason)) = loss
            && self.document.warned_loss.replace(loss) != Some(loss)
        {
            self.ui.show_error(format!("Do that again to leave anyway: {reason}"));
            return false;
        }
        self.document.close_session();
        true
    }

    /// Validates `config` and applies it as an undoable edit.
    pub(super) fn set_config(&mut self, mut config: GenerationConfig) -> Result<(), OutOfRange> {
        config.validate()?;
        if self.document.is_prediction_stale(&config) {
            config.guidance.predicted_alpha = None;
        }
        let (current, parameter) = (self.document.get_config(), self.ui.selected_parameter);
        if config != *current {
            let is_drag = self.ui.is_dragging
                && current.with_parameter(parameter, config.guidance.get_value(parameter)) == config;
            let inverse = self.apply_change(Change::Config(Box::new(config)));
            self.document.history.record_config_edit(inverse, is_drag);
        }
        Ok(())
    }

    pub(super) fn set_config_or_show_error(&mut self, config: GenerationConfig) {
        self.set_config(config).unwrap_or_else(|error| self.ui.show_error(error));
    }

    /// Returns the inverse change, and does not record it.
    pub(super) fn apply_change(&mut self, change: Change) -> Change {
        let Self { document, ui, worker, .. } = self;
        let config = match change {
            Change::Config(config) => *config,
            Change::Note(tree_id, node, note) => return document.replace_note(tree_id, node, note),
        };
        let is_new_context = config.context != document.get_config().context;
        if config.guidance.has_experts() != document.get_config().guidance.has_experts() {
            worker.clear_failure();
        }
        if is_new_context {
            worker.text_query = None;
        }
        if std::mem::take(&mut worker.is_cancelled) || is_new_context {
            ui.playback.clear_limits();
        }
        if ui.panel.is_fullscreen() || (is_new_context && matches!(ui.panel, Panel::WordAblation(_))) {
            ui.panel = Panel::Candidates;
        }
        let inverse = document.replace_config(config);
        worker.reset_throughput();
        self.refresh_derived_state();
        self.ui.cursor.truncation_step = Some(self.document.generation.get_token_count(Side::Guided));
        self.ui.cursor.update_selection(&mut self.document);
        inverse
    }

    /// Continues the guided text from `node` with `tokens`, and keeps the old and new configs as branches.
    pub(super) fn force_tokens(&mut self, node: NodeId, tokens: &[TokenId], display_text: &str) {
        let (previous_config, tree) = (self.document.get_config().clone(), self.document.get_tree());
        let (mut config, step_number) = (previous_config.clone(), tree.get_depth(node) + 1);
        config.force_prefix(&tree.get_tokens(node), tokens);
        self.ui.cursor.side = Side::Guided;
        if let Err(error) = self.set_config(config.clone()) {
            return self.ui.show_error(error);
        }
        let previous_name = if previous_config.prefix_tokens.is_empty() {
            "as guided".into()
        } else {
            format!("before step {step_number} was forced")
        };
        self.document.case.add_branch(previous_name, &previous_config);
        self.document.case.add_branch(format!("“{display_text:.30}” at step {step_number}"), &config);
        self.document.schedule_immediate_save();
        let hint = self.ui.keymap.substitute_keys("{branches} lists the branches, and {undo} undoes it.");
        self.ui.show_info(format!("Forced “{display_text:.30}” at step {step_number}. {hint}"));
    }

    /// Call after the config, the model outputs or the token limits have changed.
    pub(super) fn refresh_derived_state(&mut self) {
        let Self { document, ui, .. } = self;
        document.predict_strengths(
            ui.panel.get_comparison_columns_mut().iter_mut().map(|column| &mut column.config),
        );
        if document.update_generation(ui.playback.get_token_limits(), ui.display.mask) {
            ui.reset_cursor();
        }
        ui.sync_with_document(document);
        self.advance_text_query();
        for (request, _) in std::mem::take(&mut self.worker.pending_exports) {
            self.queue_export(request);
        }
    }

    /// Resolves a typed word or continuation as far as the stored model outputs allow.
    fn advance_text_query(&mut self) {
        let Some(TextQuery { node, text, is_forced, word_query }) = &mut self.worker.text_query else {
            return;
        };
        let (node, (config, tree)) = (*node, self.document.case.get_config_and_tree_mut());
        if *is_forced {
            if let Some(tokens) = tree.get_tokenization(text, node == NodeId::ROOT).map(<[_]>::to_vec) {
                let display_text = escape_line(text.trim()).into_owned();
                self.worker.text_query = None;
                self.force_tokens(node, &tokens, &display_text);
            }
            return;
        }
        let had_first_token = word_query.as_ref().is_some_and(|query| !query.tokens.is_empty());
        *word_query = WordQuery::resolve(tree, config, node, text);
        if !had_first_token
            && let Some(first_token) = word_query.as_ref().and_then(|query| query.tokens.first())
        {
            self.ui.cursor.candidate = Some((node, first_token.get_candidate(tree).id));
            self.ui.cursor.update_selection(&mut self.document);
        }
    }

    /// Writes the export now if no score is missing, and otherwise when they have all arrived.
    pub(super) fn queue_export(&mut self, mut request: ExportRequest) {
        match request.compute_progress(&mut self.document.case) {
            Some(progress) => self.worker.pending_exports.push((request, progress)),
            None => self.write_export(&request, String::new()),
        }
    }

    pub(super) fn write_export(&mut self, request: &ExportRequest, screenshot: String) {
        match request.write_file(&mut self.document.case, self.ui.display.mask, screenshot) {
            Ok(()) => self.ui.show_info(format!("Exported {}", request.path.display())),
            Err(error) => self.ui.show_error(error),
        }
    }

    pub(super) fn format_word_summary(&self) -> Option<String> {
        self.worker.text_query.as_ref()?.format_summary(&self.document, self.ui.cursor.selection?)
    }

    pub(super) fn get_status(&self) -> WorkerStatus<'_> {
        let Self { document, ui, worker, .. } = self;
        if let Some(message) = worker.get_failure(document.generation.tree_id) {
            WorkerStatus::Failed(message)
        } else if worker.is_cancelled {
            WorkerStatus::Cancelled
        } else if ui.playback.is_playing() {
            WorkerStatus::Playing
        } else if worker.is_loading() || worker.progress.is_some() {
            WorkerStatus::Preparing(worker.progress.as_ref())
        } else if ui.playback.is_paused() {
            WorkerStatus::Paused
        } else if !document.generation.is_finished() && !ui.panel.is_fullscreen() {
            WorkerStatus::Generating { tokens_per_second: worker.compute_tokens_per_second() }
        } else if let Some((_, progress)) = worker.pending_exports.first() {
            WorkerStatus::Exporting {
                completed_count: progress.completed_count,
                total_count: progress.total_count,
            }
        } else if worker.job.is_some() || worker.judge_job.is_some() {
            let nodes =
                document.generation.get_sequences().into_iter().flat_map(|sequence| sequence.iter_nodes());
            let completed_count =
                nodes.clone().filter(|&node| document.schedule_background_scores(node).is_none()).count();
            WorkerStatus::Scoring { completed_count, total_count: nodes.count() }
        } else {
            WorkerStatus::Idle
        }
    }

    /// When [`Self::run_timers`] must next be called.
    pub(super) fn get_next_deadline(&self) -> Option<Instant> {
        let panel_deadline = self.ui.panel.needs_update().then(Instant::now);
        [self.document.get_autosave_deadline(), self.ui.playback.get_next_deadline(), panel_deadline]
            .into_iter()
            .flatten()
            .min()
    }

    /// Runs the autosave, playback and sweep updates that are due. Returns whether the screen has changed.
    pub(super) fn run_timers(&mut self, now: Instant) -> bool {
        let save_result = self.document.autosave_if_due(now);
        if let Err(error) = &save_result {
            self.ui.show_error(format!("autosave failed: {error}"));
        }
        let needs_refresh = self.ui.playback.advance_if_due(now) || self.ui.panel.needs_update();
        if needs_refresh {
            self.refresh_derived_state();
        }
        save_result.is_err() || needs_refresh
    }
}
