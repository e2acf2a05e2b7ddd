//! The UI thread's record of the two workers: their jobs, loaded models, failures and queued requests.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::cursor::Selection;
use super::document::Document;
use super::export::ExportRequest;
use crate::case::{NodeId, PrefixTree, TreeId, WordQuery};
use crate::engine::ModelSelection;
use crate::export::ExportProgress;
use crate::labels::LabelSet;
use crate::progress::ProgressEvent;

/// The number of recent tokens over which the throughput is averaged.
const THROUGHPUT_WINDOW: usize = 24;
/// Background scoring stops after this long without activity, to save battery power.
const IDLE_TIMEOUT: Duration = Duration::from_secs(180);

/// Each worker runs one job at a time.
#[derive(Default)]
pub struct WorkerState {
    pub loaded_models: Option<ModelSelection>,
    pub loaded_labels: LabelSet,
    /// The user asked to load the models although no output is missing.
    pub is_load_requested: bool,
    pub job: Option<Job>,
    pub progress: Option<ProgressEvent>,
    /// No request is sent for this tree until the user retries.
    pub failure: Option<(TreeId, String)>,
    /// The user cancelled, which also stops background scoring.
    pub is_cancelled: bool,
    /// The judge has its own worker, so that a slow server or a download never delays decoding.
    pub judge_job: Option<Job>,
    /// The texts sent to the judge. A stored score may be from another revision, so each is sent once.
    pub judged_nodes: Vec<(TreeId, NodeId)>,
    pub has_judge_failed: bool,
    pub text_query: Option<TextQuery>,
    /// In request order.
    pub pending_exports: Vec<(ExportRequest, ExportProgress)>,
    last_activity_time: Option<Instant>,
    /// When the latest guided tokens were generated, newest first.
    token_times: VecDeque<Instant>,
}

pub struct Job {
    /// `None` if its case has been closed.
    pub tree_id: Option<TreeId>,
    pub loading_models: Option<ModelSelection>,
    is_cancel_sent: bool,
}

/// Typed text that must be tokenized and scored at `node`.
pub struct TextQuery {
    pub node: NodeId,
    pub text: String,
    /// The text is forced as a continuation. Otherwise it is only looked up.
    pub is_forced: bool,
    pub word_query: Option<WordQuery>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkerStatus<'a> {
    Failed(&'a str),
    /// Loading a model or prefilling a prompt.
    Preparing(Option<&'a ProgressEvent>),
    Generating {
        tokens_per_second: Option<f64>,
    },
    Playing,
    Paused,
    Cancelled,
    Exporting {
        completed_count: usize,
        total_count: usize,
    },
    Scoring {
        completed_count: usize,
        total_count: usize,
    },
    Idle,
}

impl Job {
    pub fn new(tree_id: TreeId, loading_models: Option<ModelSelection>) -> Self {
        Self { tree_id: Some(tree_id), loading_models, is_cancel_sent: false }
    }

    /// Returns `true` the first time only.
    pub fn mark_cancelled(&mut self) -> bool {
        !std::mem::replace(&mut self.is_cancel_sent, true)
    }
}

impl TextQuery {
    /// The summary of a looked-up word, while its first token is the selected candidate.
    pub fn format_summary(&self, document: &Document, selection: Selection) -> Option<String> {
        let word_query = self.word_query.as_ref()?;
        let first_token = word_query.tokens.first()?;
        if (first_token.node, first_token.candidate_index) != (selection.node, selection.candidate_index) {
            return None;
        }
        word_query.format_summary(document.get_tree(), document.get_config(), &self.text)
    }
}

impl WorkerState {
    pub fn record_activity(&mut self) {
        self.last_activity_time = Some(Instant::now());
    }

    pub fn has_recent_activity(&self) -> bool {
        self.last_activity_time.is_some_and(|time| time.elapsed() < IDLE_TIMEOUT)
    }

    pub fn record_generated_token(&mut self) {
        self.token_times.push_front(Instant::now());
        self.token_times.truncate(THROUGHPUT_WINDOW);
    }

    pub fn reset_throughput(&mut self) {
        self.token_times.clear();
    }

    /// `None` before the third token.
    pub fn compute_tokens_per_second(&self) -> Option<f64> {
        let elapsed = *self.token_times.front()? - *self.token_times.back()?;
        (self.token_times.len() > 2).then(|| (self.token_times.len() - 1) as f64 / elapsed.as_secs_f64())
    }

    pub fn get_failure(&self, tree_id: TreeId) -> Option<&str> {
        self.failure
            .as_ref()
            .filter(|(failed_tree_id, _)| *failed_tree_id == tree_id)
            .map(|(_, message)| &**message)
    }

    /// Lets both workers retry. Returns whether inference had failed.
    pub fn clear_failure(&mut self) -> bool {
        if std::mem::take(&mut self.has_judge_failed) {
            self.judged_nodes.clear();
        }
        self.failure.take().is_some()
    }

    pub fn is_loading(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.loading_models.is_some())
    }

    pub fn has_models_for(&self, tree: &PrefixTree) -> bool {
        self.loaded_models
            .as_ref()
            .is_some_and(|loaded_models| loaded_models.satisfies(&ModelSelection::from_tree(tree)))
    }

    /// Drops the queued requests and stops background scoring.
    pub fn cancel_requests(&mut self, is_generating: bool) {
        self.is_cancelled = is_generating || self.is_loading();
        (self.text_query, self.last_activity_time, self.is_load_requested) = (None, None, false);
        self.pending_exports.clear();
    }

    /// Discards the state that refers to the previous case. Loaded models and a running download are kept.
    pub fn reset_for_new_case(&mut self) {
        self.job.iter_mut().chain(&mut self.judge_job).for_each(|job| job.tree_id = None);
        (self.failure, self.text_query, self.is_load_requested, self.is_cancelled) =
            (None, None, false, false);
        self.judged_nodes.clear();
        self.pending_exports.clear();
    }
}
