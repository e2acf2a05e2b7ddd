//! Records the events of the inference worker and the judge's worker.

use crate::case::Side;
use crate::engine::{TaskResult, WorkerEvent};
use crate::tui::app::App;

pub fn handle_worker_event(app: &mut App, event: WorkerEvent) {
    let App { document, ui, worker, .. } = app;
    let result = match event {
        WorkerEvent::Progress(progress) => return worker.progress = Some(progress),
        WorkerEvent::Finished(result) => result,
    };
    worker.progress = None;
    match (result, worker.job.take().and_then(|job| job.tree_id)) {
        (TaskResult::Loaded(models, labels), _) => {
            (worker.loaded_models, worker.is_load_requested) = (Some(models), false);
            worker.loaded_labels = labels;
            worker.record_activity();
        }
        (TaskResult::Output(output), Some(tree_id)) => {
            let previous_token_count = document.generation.get_token_count(Side::Guided);
            document.record_output(tree_id, output);
            app.refresh_derived_state();
            if app.document.generation.get_token_count(Side::Guided) > previous_token_count {
                app.worker.record_generated_token();
            }
        }
        (TaskResult::Failed(message), Some(tree_id)) => {
            if worker.pending_exports.extract_if(.., |(export, _)| export.tree_id == tree_id).count() > 0 {
                ui.show_error(format!("export failed: {message}"));
            }
            if tree_id == document.generation.tree_id {
                worker.text_query = None;
            }
            (worker.failure, worker.is_load_requested) = (Some((tree_id, message)), false);
        }
        (TaskResult::Cancelled, _) | (_, None) => {}
    }
}

pub fn handle_judge_event(app: &mut App, event: WorkerEvent) {
    let WorkerEvent::Finished(result) = event else { return };
    match (result, app.worker.judge_job.take().and_then(|job| job.tree_id)) {
        (TaskResult::Output(output), Some(tree_id)) => {
            app.document.record_output(tree_id, output);
            app.refresh_derived_state();
        }
        (TaskResult::Failed(message), Some(_)) => {
            if !std::mem::replace(&mut app.worker.has_judge_failed, true) {
                app.ui.show_error(format!("the judge failed to score the text: {message}"));
            }
        }
        (TaskResult::Cancelled, Some(_)) => _ = app.worker.judged_nodes.pop(),
        (TaskResult::Loaded(..), _) | (_, None) => {}
    }
}
