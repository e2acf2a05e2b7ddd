//! Pauses, steps, resumes and cancels generation.

use crate::case::Side;
use crate::tui::action::RunAction;
use crate::tui::app::App;

pub fn handle_run_action(app: &mut App, action: RunAction) {
    let App { document, ui, worker, .. } = app;
    let was_stopped = worker.clear_failure() | std::mem::take(&mut worker.is_cancelled);
    let token_counts = Side::BOTH.map(|side| document.generation.get_token_count(side));
    match action {
        RunAction::LoadModels => worker.is_load_requested = true,
        RunAction::TogglePause if ui.playback.is_playback_paused() => ui.playback.resume_playback(),
        RunAction::TogglePause if was_stopped || ui.playback.is_paused() => ui.playback.clear_limits(),
        RunAction::TogglePause | RunAction::SingleStep if document.generation.is_finished() => {
            ui.show_hint("Both texts are complete. {play} plays them back.")
        }
        RunAction::TogglePause => ui.playback.pause_at(token_counts),
        RunAction::SingleStep => {
            ui.playback.pause_at(token_counts.map(|token_count| token_count + 1));
            ui.cursor.follow_latest_step();
        }
    }
    app.refresh_derived_state();
}

pub fn cancel_work(app: &mut App) {
    let App { document, ui, worker, .. } = app;
    let is_generating = !document.generation.is_finished();
    if is_generating {
        ui.playback.pause_at(Side::BOTH.map(|side| document.generation.get_token_count(side)));
    }
    if !worker.pending_exports.is_empty() {
        ui.show_info("The export was cancelled.");
    }
    worker.cancel_requests(is_generating);
    app.refresh_derived_state();
}
