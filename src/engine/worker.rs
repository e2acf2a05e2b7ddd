//! The worker thread, which owns the models so that inference never blocks the explorer's event loop.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::inference::Engine;
use super::judge_scores::score_with_judge;
use super::loader::EngineOptions;
use super::model_selection::ModelSelection;
use super::request::InferenceRequest;
use crate::case::{InferenceOutput, NodeId, PromptContext};
use crate::classifier::judge::{Judge, JudgeConfig};
use crate::error::Error;
use crate::labels::LabelSet;
use crate::panics::catch_panic;
use crate::progress::{ProgressEvent, ProgressReporter};

/// The minimum time between two download progress events.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq)]
pub enum WorkerTask {
    LoadModels(ModelSelection),
    Infer(Arc<PromptContext>, InferenceRequest),
    /// Scores the text of a node with a judge.
    Judge(JudgeConfig, NodeId, String),
}

/// Executes tasks, and keeps the loaded models between them.
#[derive(Default)]
pub struct TaskExecutor {
    options: EngineOptions,
    engine: Option<Engine>,
    judge: Option<Judge>,
}

#[derive(Debug)]
pub enum WorkerEvent {
    Progress(ProgressEvent),
    /// Sent once for each task, in the order of submission.
    Finished(TaskResult),
}

#[derive(Debug)]
pub enum TaskResult {
    Loaded(ModelSelection, LabelSet),
    Output(InferenceOutput),
    Cancelled,
    Failed(String),
}

pub struct Worker {
    task_sender: UnboundedSender<(u64, WorkerTask)>,
    event_receiver: UnboundedReceiver<WorkerEvent>,
    /// Incremented to cancel: a task that was submitted with another value stops at its next check.
    generation: Arc<AtomicU64>,
}

impl Worker {
    pub fn spawn(options: EngineOptions) -> std::io::Result<Self> {
        let (task_sender, mut task_receiver) = unbounded_channel::<(u64, WorkerTask)>();
        let (event_sender, event_receiver) = unbounded_channel();
        let generation = Arc::<AtomicU64>::default();
        let current_generation = generation.clone();
        std::thread::Builder::new().name("worker".into()).spawn(move || {
            let mut executor = TaskExecutor { options, ..TaskExecutor::default() };
            while let Some((generation, task)) = task_receiver.blocking_recv() {
                let reporter = ChannelReporter {
                    event_sender: &event_sender,
                    generation,
                    current_generation: &current_generation,
                    last_report: Cell::new(None),
                };
                let _ = event_sender.send(WorkerEvent::Finished(executor.execute(task, &reporter)));
            }
        })?;
        Ok(Self { task_sender, event_receiver, generation })
    }

    /// Cancels any earlier task.
    pub fn submit(&self, task: WorkerTask) {
        self.cancel();
        let _ = self.task_sender.send((self.generation.load(Ordering::Relaxed), task));
    }

    pub fn cancel(&self) {
        self.generation.fetch_add(1, Ordering::Relaxed);
    }

    pub async fn receive_event(&mut self) -> Option<WorkerEvent> {
        self.event_receiver.recv().await
    }
}

impl TaskExecutor {
    /// A panic fails only this task. The case belongs to the UI thread, so it is not affected.
    pub fn execute(&mut self, task: WorkerTask, reporter: &dyn ProgressReporter) -> TaskResult {
        let result = catch_panic(|| match (task, &mut self.engine) {
            (WorkerTask::LoadModels(selection), engine) => {
                // The previous models are freed first, so that both pairs are never in memory together.
                *engine = None;
                let engine = engine.insert(Engine::load(&selection, &self.options, reporter)?);
                Ok(TaskResult::Loaded(engine.selection.clone(), engine.get_labels()))
            }
            (WorkerTask::Infer(context, request), Some(engine)) => {
                engine.execute(&context, request, reporter).map(TaskResult::Output)
            }
            (WorkerTask::Infer(..), None) => Err(Error::Cancelled),
            (WorkerTask::Judge(config, node, text), _) => {
                let judge = self.judge.get_or_insert_with(|| Judge::new(config, self.options.device));
                match score_with_judge(judge, node, &text, reporter) {
                    Ok(output) => Ok(TaskResult::Output(output)),
                    Err(error) => reporter.check_cancelled().map(|()| TaskResult::Failed(error.to_string())),
                }
            }
        });
        match result {
            Ok(Ok(task_result)) => task_result,
            Ok(Err(Error::Cancelled)) => TaskResult::Cancelled,
            Ok(Err(error)) => TaskResult::Failed(error.to_string()),
            Err(message) => {
                TaskResult::Failed(format!("the decoder hit a bug ({message}); please report it"))
            }
        }
    }
}

struct ChannelReporter<'a> {
    event_sender: &'a UnboundedSender<WorkerEvent>,
    generation: u64,
    current_generation: &'a AtomicU64,
    last_report: Cell<Option<Instant>>,
}

impl ProgressReporter for ChannelReporter<'_> {
    fn report_event(&self, event: ProgressEvent) {
        let is_throttled =
            self.last_report.get().is_some_and(|last_report| last_report.elapsed() < PROGRESS_INTERVAL);
        if !(is_throttled && matches!(event, ProgressEvent::Downloading { .. })) {
            self.last_report.set(Some(Instant::now()));
            let _ = self.event_sender.send(WorkerEvent::Progress(event));
        }
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        if self.current_generation.load(Ordering::Relaxed) == self.generation {
            Ok(())
        } else {
            Err(Error::Cancelled)
        }
    }
}
