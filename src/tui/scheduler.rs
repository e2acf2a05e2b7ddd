//! Chooses each worker's next task. In priority order: scores that are on screen, outputs that the user
//! is waiting for, pending exports, and background scoring.

use std::time::Duration;

use super::app::App;
use super::state::{Document, Job, Panel, WorkerState};
use crate::case::{NodeId, Sequence, Side};
use crate::engine::{InferenceRequest, ModelSelection, ScoringScope, WorkerTask};

/// How long the cursor must stay on a step before its exact scores take priority over decoding.
const DWELL_TIME: Duration = Duration::from_millis(400);
/// In tokens. Unless selecting a token scores the whole text, each update costs an extra classifier pass.
const RUNNING_SCORE_INTERVAL: usize = 16;

#[derive(Debug, PartialEq)]
pub enum WorkerCommand {
    Send(WorkerTask),
    Cancel,
}

pub fn schedule_inference(app: &mut App) -> Option<WorkerCommand> {
    if app.worker.job.is_some() {
        return cancel_obsolete_job(app);
    } else if app.worker.is_cancelled {
        return None;
    }
    let (current_tree_id, tree) = (app.document.generation.tree_id, app.document.get_tree());
    if app.worker.has_models_for(tree) && tree.labels != app.worker.loaded_labels {
        app.document.case[current_tree_id].labels = app.worker.loaded_labels;
        app.refresh_derived_state();
    }
    let has_failed = app.worker.get_failure(current_tree_id).is_some();
    let is_ready = !has_failed && app.worker.has_models_for(app.document.get_tree());
    let urgent_request = (is_ready.then(|| find_visible_request(app)).flatten())
        .or_else(|| if has_failed { None } else { find_required_request(app) });
    let (tree_id, request) = if urgent_request.is_some() {
        app.worker.record_activity();
        (current_tree_id, urgent_request)
    } else if let Some((export, progress)) = app.worker.pending_exports.first() {
        (export.tree_id, Some(progress.next_request.clone()))
    } else if is_ready {
        (current_tree_id, Some(find_background_request(app)?))
    } else if !has_failed && app.worker.is_load_requested {
        (current_tree_id, None)
    } else {
        return None;
    };
    let (tree, worker) = (&mut app.document.case[tree_id], &mut app.worker);
    let required_models = ModelSelection::from_tree(tree);
    let (task, loading_models) = match (request, &worker.loaded_models) {
        (Some(request), Some(loaded_models)) if loaded_models.satisfies(&required_models) => {
            tree.revisions.clone_from(&loaded_models.revisions);
            (WorkerTask::Infer(tree.context.clone(), request), None)
        }
        _ => {
            worker.loaded_models = None;
            (WorkerTask::LoadModels(required_models.clone()), Some(required_models))
        }
    };
    worker.job = Some(Job::new(tree_id, loading_models));
    Some(WorkerCommand::Send(task))
}

fn cancel_obsolete_job(app: &mut App) -> Option<WorkerCommand> {
    let (job, document) = (app.worker.job.as_ref()?, &app.document);
    let export_tree_id = app.worker.pending_exports.first().map(|(export, _)| export.tree_id);
    let is_obsolete = match &job.loading_models {
        // A download is interrupted only if other models are needed now.
        Some(models) => {
            models.names != document.get_config().context.models && find_required_request(app).is_some()
        }
        None => job.tree_id != Some(document.generation.tree_id) && job.tree_id != export_tree_id,
    };
    ((is_obsolete || app.worker.is_cancelled) && app.worker.job.as_mut()?.mark_cancelled())
        .then_some(WorkerCommand::Cancel)
}

/// Sends each finished text on screen to the judge.
pub fn schedule_judge(app: &mut App) -> Option<WorkerCommand> {
    let tree_id = app.document.generation.tree_id;
    if let Some(job) = &mut app.worker.judge_job {
        let is_obsolete = app.worker.is_cancelled || job.tree_id != Some(tree_id);
        return (is_obsolete && job.mark_cancelled()).then_some(WorkerCommand::Cancel);
    }
    let tree = app.document.get_tree();
    let judge = app.document.judge.as_ref().filter(|judge| judge.applies_to(tree.labels))?;
    let compared_sequences =
        app.ui.panel.get_comparison_columns().iter().map(|column| &column.transcript.sequence);
    let node = (app.document.generation.get_sequences().into_iter().chain(compared_sequences))
        .filter(|sequence| sequence.finish_reason.is_final())
        .map(|sequence| sequence.last_node)
        .find(|&node| {
            tree.get_sequence_scores(node).is_some() && !app.worker.judged_nodes.contains(&(tree_id, node))
        })?;
    // A local judge would compete with decoding for CPU cores, so it waits until decoding is done.
    if app.worker.is_cancelled || !app.worker.has_models_for(tree) || find_required_request(app).is_some() {
        return None;
    }
    app.worker.judged_nodes.push((tree_id, node));
    app.worker.judge_job = Some(Job::new(tree_id, None));
    Some(WorkerCommand::Send(WorkerTask::Judge(judge.clone(), node, tree.get_text(node))))
}

/// Scores that are on screen. They precede new tokens, but never cause a model to be loaded.
fn find_visible_request(App { document, ui, worker, .. }: &App) -> Option<InferenceRequest> {
    let (scheduler, [baseline, guided]) = (document.get_scheduler(), document.generation.get_sequences());
    let visible_node =
        ui.cursor.selection.filter(|_| !ui.panel.is_fullscreen()).map(|selection| selection.node);
    let schedule_selected_step = |node| {
        scheduler.schedule_estimates(node).or_else(|| {
            scheduler.schedule_selection(node, document.get_config(), ScoringScope::AllCandidates)
        })
    };
    let schedule_latest_step = || {
        let is_visible = !guided.finish_reason.is_final() && visible_node.is_some();
        scheduler.schedule_estimates(guided.iter_nodes().next_back().filter(|_| is_visible)?)
    };
    let schedule_running_scores = |sequence: &Sequence| {
        // A word of several tokens can step over a multiple of the interval.
        let length = sequence.tokens.len() / RUNNING_SCORE_INTERVAL * RUNNING_SCORE_INTERVAL;
        let node = sequence.tokens.get(length).map_or(sequence.last_node, |token| token.node);
        (length > 0 && !sequence.finish_reason.is_final())
            .then(|| scheduler.schedule_sequence_scores(node))?
    };
    let schedule_exact_scores = || {
        let is_cursor_stationary = document.generation.is_finished()
            || ui.playback.is_paused()
            || ui.cursor.is_locked_for(DWELL_TIME);
        scheduler.schedule_exact_scores(
            visible_node
                .filter(|_| is_cursor_stationary && find_text_query_request(document, worker).is_none())?,
        )
    };
    (visible_node.and_then(schedule_selected_step))
        .or_else(schedule_latest_step)
        .or_else(|| scheduler.schedule_final_scores([baseline, guided]))
        .or_else(|| schedule_running_scores(baseline))
        .or_else(|| document.scores_words().then(|| schedule_running_scores(guided))?)
        .or_else(schedule_exact_scores)
}

fn find_text_query_request(document: &Document, worker: &WorkerState) -> Option<InferenceRequest> {
    let query = worker.text_query.as_ref()?;
    document.get_scheduler().schedule_word_query(query.node, &query.text, query.word_query.as_ref())
}

/// An output that the user is waiting for and the case lacks.
fn find_required_request(App { document, ui, worker, .. }: &App) -> Option<InferenceRequest> {
    let scheduler = document.get_scheduler();
    let schedule_next_tokens =
        || scheduler.schedule_next_step(document.generation.get_sequences(), ScoringScope::AllCandidates);
    find_text_query_request(document, worker).or_else(|| match &ui.panel {
        Panel::Candidates | Panel::Explanation | Panel::Chart => schedule_next_tokens(),
        Panel::WordAblation(_) => ui
            .cursor
            .selection
            .and_then(|selection| scheduler.schedule_word_ablations(selection.candidate_node))
            .or_else(schedule_next_tokens),
        Panel::Sweep { sweep, .. } => scheduler.schedule_sweep(sweep),
        Panel::Comparison(comparison) => {
            let sequences = comparison
                .columns
                .iter()
                .flat_map(|column| [&column.transcript.sequence, &column.baseline.sequence]);
            scheduler
                .schedule_final_scores(sequences.clone())
                .or_else(|| scheduler.schedule_next_step(sequences, ScoringScope::Contenders))
        }
    })
}

/// In order: estimates for every step, the guided choice at each baseline step, the selected slider's
/// boundaries (first, if the sliders have the focus), and exact scores for every candidate.
fn find_background_request(App { document, ui, worker, .. }: &App) -> Option<InferenceRequest> {
    if !worker.has_recent_activity() {
        return None;
    }
    let (scheduler, nodes) =
        (document.get_scheduler(), sort_nodes_by_distance(document, ui.cursor.side, ui.cursor.get_step()));
    let schedule_boundary_scores = || {
        let (node, token) =
            document.generation.get_stability_interval(ui.selected_parameter)?.unscored_candidate?;
        scheduler.schedule_penalty(node, token, ScoringScope::AllCandidates)
    };
    (ui.are_sliders_focused.then(schedule_boundary_scores).flatten())
        .or_else(|| nodes.iter().find_map(|&node| scheduler.schedule_estimates(node)))
        .or_else(|| {
            nodes.iter().find_map(|&node| {
                scheduler.schedule_selection(node, document.get_config(), ScoringScope::AllCandidates)
            })
        })
        .or_else(schedule_boundary_scores)
        .or_else(|| nodes.iter().find_map(|&node| document.schedule_background_scores(node)))
}

/// The nodes of both texts, nearest to `cursor_step` first. `cursor_side` wins a tie.
fn sort_nodes_by_distance(document: &Document, cursor_side: Side, cursor_step: usize) -> Vec<NodeId> {
    let mut keyed_nodes = Vec::new();
    for side in Side::BOTH {
        let nodes = document.generation.get_sequence(side).iter_nodes().enumerate();
        keyed_nodes
            .extend(nodes.map(|(step, node)| ((step.abs_diff(cursor_step), side != cursor_side), node)));
    }
    keyed_nodes.sort_by_key(|&(key, _)| key);
    keyed_nodes.into_iter().map(|(_, node)| node).collect()
}
