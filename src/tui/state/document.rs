//! The open case, with its derived texts, undo history and autosave.

use std::path::Path;
use std::time::{Duration, Instant};

use super::autosave::Autosave;
use super::generation::GenerationView;
use super::undo::{Change, UndoHistory};
use crate::case::{Case, GenerationConfig, InferenceOutput, NodeId, PrefixTree, TreeId};
use crate::classifier::judge::JudgeConfig;
use crate::engine::{InferenceRequest, Scheduler};
use crate::guidance::{CandidateRanking, Profile, StrengthPredictor};
use crate::labels::Scores;
use crate::storage::cases::{self, CaseSource};
use crate::storage::{self, Session};
use crate::text::Mask;

/// Config edits come in bursts.
const CONFIG_SAVE_DELAY: Duration = Duration::from_millis(500);
/// Model outputs can be recomputed.
const OUTPUT_SAVE_DELAY: Duration = Duration::from_secs(5);

pub struct Document {
    pub case: Case,
    /// Derived from `case` after every change.
    pub generation: GenerationView,
    pub source: Option<CaseSource>,
    pub judge: Option<JudgeConfig>,
    pub predictor: Option<StrengthPredictor>,
    pub history: UndoHistory,
    /// The profiles as they were selected or saved. Any other is shown as edited.
    pub unedited_profiles: Vec<Profile>,
    /// The loss that the user has been warned of since their last note or branch.
    pub warned_loss: Option<DataLoss>,
    autosave: Autosave,
}

/// What closing the document would discard.
#[derive(Clone, Copy, PartialEq)]
pub enum DataLoss {
    UserEdits,
    PendingExport,
}

impl Document {
    pub fn new(mut case: Case, session: Session, mask: Mask) -> Self {
        case.adapt_configs();
        Self {
            generation: GenerationView::new(&mut case, [None; 2], mask),
            source: None,
            judge: None,
            predictor: None,
            history: UndoHistory::default(),
            unedited_profiles: vec![case.config.guidance.profile.clone()],
            warned_loss: None,
            autosave: Autosave::new(session),
            case,
        }
    }

    /// Leaves `generation` stale until [`Self::update_generation`].
    pub fn replace_case(&mut self, case: Case, source: CaseSource, session: Session) {
        self.unedited_profiles.push(case.config.guidance.profile.clone());
        (self.case, self.source, self.autosave) = (case, Some(source), Autosave::new(session));
        (self.history, self.warned_loss) = (UndoHistory::default(), None);
    }

    pub fn get_config(&self) -> &GenerationConfig {
        &self.case.config
    }

    pub fn get_tree(&self) -> &PrefixTree {
        &self.case[self.generation.tree_id]
    }

    pub fn get_scheduler(&self) -> Scheduler<'_> {
        Scheduler::new(self.get_tree(), self.get_config())
    }

    pub fn scores_words(&self) -> bool {
        self.get_config().guidance.method.scores_words()
    }

    /// What idle time computes at `node`. Completing every candidate's word at every step would make the case
    /// twenty times larger, so that is left to the step on screen.
    pub fn schedule_background_scores(&self, node: NodeId) -> Option<InferenceRequest> {
        let scheduler = self.get_scheduler();
        if self.scores_words() {
            scheduler.schedule_estimates(node)
        } else {
            scheduler.schedule_exact_scores(node)
        }
    }

    pub fn get_ranking(&self, node: NodeId) -> CandidateRanking<'_> {
        self.get_tree().get_ranking(node, self.get_config())
    }

    /// The configured judge's scores for the text at `node`, or else those of any judge in the case.
    pub fn get_judge_scores(&self, node: NodeId) -> Option<&Scores> {
        let scores_by_judge = self.get_tree().get_judge_scores(node);
        self.judge
            .as_ref()
            .and_then(|judge| scores_by_judge.get(&judge.name))
            .or(scores_by_judge.values().next())
    }

    pub fn is_profile_edited(&self) -> bool {
        !self.unedited_profiles.contains(&self.get_config().guidance.profile)
    }

    /// The response at `node`, which only masking needs, as a word may start before a token.
    pub fn get_masking_prefix(&self, node: NodeId, mask: Mask) -> String {
        if mask.0 { self.get_tree().get_text(node) } else { String::new() }
    }

    /// Predicts the strength of the current config and of `other_configs`, where their methods need it.
    pub fn predict_strengths<'a>(&mut self, other_configs: impl Iterator<Item = &'a mut GenerationConfig>) {
        let prompt_scores = self.case.get_config_and_tree_mut().1.prompt_scores.clone();
        let predict_strength = |config: &mut GenerationConfig| {
            config.guidance.predict_strength(self.predictor.as_ref(), prompt_scores.as_ref())
        };
        other_configs.for_each(predict_strength);
        predict_strength(&mut self.case.config);
    }

    /// Whether `config` changes the prompt's scores, which are the predictor's input. A branch keeps the
    /// strength that it was saved with.
    pub fn is_prediction_stale(&self, config: &GenerationConfig) -> bool {
        let (old, new) = (&self.get_config().context, &config.context);
        self.predictor.is_some()
            && (new.prompt != old.prompt || new.models.classifier != old.models.classifier)
            && self.case.branches.iter().all(|branch| branch.config != *config)
    }

    /// Returns whether the current tree has changed.
    pub fn update_generation(&mut self, token_limits: [Option<usize>; 2], mask: Mask) -> bool {
        let (previous_tree_id, previous_labels) =
            (self.generation.tree_id, self.get_config().guidance.profile.weights.get_labels());
        let was_edited = self.is_profile_edited();
        self.case.adapt_configs();
        let profile = &self.case.config.guidance.profile;
        self.unedited_profiles.extend(
            (profile.weights.get_labels() != previous_labels && (!was_edited || profile.is_blank()))
                .then(|| profile.clone()),
        );
        self.generation = GenerationView::new(&mut self.case, token_limits, mask);
        self.generation.tree_id != previous_tree_id
    }

    /// Returns the inverse change. Leaves `generation` stale until [`Self::update_generation`].
    pub fn replace_config(&mut self, config: GenerationConfig) -> Change {
        // Another conversation must not be saved over the source file without confirmation.
        if !config.context.shares_conversation(&self.get_config().context) {
            self.source = None;
        }
        self.autosave.schedule_save(CONFIG_SAVE_DELAY);
        Change::Config(Box::new(std::mem::replace(&mut self.case.config, config)))
    }

    /// Returns the inverse change.
    pub fn replace_note(&mut self, tree_id: TreeId, node: NodeId, note: String) -> Change {
        self.schedule_immediate_save();
        Change::Note(tree_id, node, self.case[tree_id].replace_note(node, note))
    }

    /// Sets a note in the current tree, as an undoable edit.
    pub fn edit_note(&mut self, node: NodeId, note: String) {
        if note != self.get_tree().get_note(node) {
            let inverse = self.replace_note(self.generation.tree_id, node, note);
            self.history.record_edit(inverse);
        }
    }

    pub fn record_output(&mut self, tree_id: TreeId, output: InferenceOutput) {
        self.case[tree_id].record(output);
        self.autosave.schedule_save(OUTPUT_SAVE_DELAY);
    }

    /// For notes and branches, which cannot be recomputed.
    pub fn schedule_immediate_save(&mut self) {
        self.warned_loss = None;
        self.autosave.schedule_save(Duration::ZERO);
    }

    pub fn get_autosave_deadline(&self) -> Option<Instant> {
        self.autosave.get_next_deadline()
    }

    pub fn autosave_if_due(&mut self, now: Instant) -> Result<(), storage::Error> {
        self.autosave.save_if_due(&self.case, now)
    }

    pub fn flush_autosave(&mut self) -> Result<(), storage::Error> {
        self.autosave.flush_changes(&self.case)
    }

    pub fn close_session(&self) {
        self.autosave.close_session();
    }

    /// Writes the current conversation to `path`, which becomes the source.
    pub fn save_case(&mut self, path: &Path) -> Result<(), storage::Error> {
        cases::write_case(path, &self.case.extract_conversation())?;
        self.source = Some(CaseSource::from_file(path));
        Ok(())
    }
}
