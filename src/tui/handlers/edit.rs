//! Undoable edits of the config, from menus and sliders.

use crate::case::Side;
use crate::guidance::SliderScale;
use crate::text::format_token;
use crate::tui::action::{EditAction, SliderAction};
use crate::tui::app::App;
use crate::tui::state::{HistoryDirection, Panel};

pub const NO_BOUNDARIES_MESSAGE: &str =
    "Beside a profile, the experts' α also changes which tokens are candidates, so it has no ticks or sweep.";

pub fn handle_edit(app: &mut App, action: EditAction) {
    let mut config = app.document.get_config().clone();
    match action {
        EditAction::SetPrompt(prompt) => {
            config.edit_context(|context| (context.prompt, context.turns) = (prompt, Vec::new()))
        }
        EditAction::SetMethod(method) => config.switch_method(method),
        EditAction::SetGuidance(guidance) => {
            app.document.unedited_profiles.push(guidance.profile.clone());
            config.guidance = *guidance;
        }
        EditAction::SetLanguageModel(name) => config.edit_context(|context| context.models.language = name),
        EditAction::SetConfig(new_config) => config = *new_config,
        EditAction::ClearPrefix => config.prefix_tokens.clear(),
        EditAction::RestorePrefix(node) => {
            config.force_prefix(&app.document.get_tree().get_tokens(node), &[]);
            app.set_config_or_show_error(config);
            let step = app.document.get_tree().get_depth(node);
            app.ui.cursor.select_step(&app.document.generation, Side::Guided, step);
            return app.ui.cursor.update_selection(&mut app.document);
        }
        EditAction::ApplySelectedItem => {
            config = app.ui.panel.get_selected_config().unwrap_or(config);
            let is_new_profile = config.guidance.profile != app.document.get_config().guidance.profile;
            if is_new_profile && matches!(app.ui.panel, Panel::Comparison(_)) {
                app.document.unedited_profiles.push(config.guidance.profile.clone());
            }
            app.ui.panel = Panel::Candidates;
        }
        EditAction::ForceCandidate => return force_selected_candidate(app),
        EditAction::Undo => return step_history(app, HistoryDirection::Undo),
        EditAction::Redo => return step_history(app, HistoryDirection::Redo),
    }
    app.set_config_or_show_error(config);
}

pub fn handle_slider_action(app: &mut App, action: SliderAction) {
    let (config, parameter) = (app.document.get_config(), app.ui.selected_parameter);
    let scale = config.guidance.method.get_scale(parameter);
    let value = match action {
        SliderAction::Step { is_upward, is_fine } => {
            scale.step_value(config.guidance.get_value(parameter), is_upward, is_fine)
        }
        SliderAction::DragTo(position) => scale.get_rounded_value(position),
        SliderAction::CrossBoundary { is_upward } => {
            let Some(stability) = app.document.generation.get_stability_interval(parameter) else {
                return app.ui.show_info(NO_BOUNDARIES_MESSAGE);
            };
            let boundary = if is_upward { stability.interval.to } else { stability.interval.from };
            let is_within_scale = if is_upward { boundary < scale.high } else { boundary > 0.0 };
            if !is_within_scale {
                let direction = if is_upward { "higher" } else { "lower" };
                return app.ui.show_info(format!("No {direction} {parameter} changes the text so far."));
            }
            SliderScale::step_past(boundary, is_upward)
        }
        SliderAction::StartDrag(parameter) => {
            (app.ui.selected_parameter, app.ui.are_sliders_focused, app.ui.is_dragging) =
                (parameter, true, true);
            app.document.history.start_drag();
            return app.refresh_derived_state();
        }
        SliderAction::EndDrag => return app.ui.is_dragging = false,
    };
    app.ui.is_dragging &= matches!(action, SliderAction::DragTo(_));
    app.set_config_or_show_error(config.with_parameter(parameter, value));
}

fn step_history(app: &mut App, direction: HistoryDirection) {
    let Some(change) = app.document.history.pop_change(direction) else {
        return app.ui.show_info(match direction {
            HistoryDirection::Undo => "There is nothing to undo.",
            HistoryDirection::Redo => "There is nothing to redo.",
        });
    };
    let inverse = app.apply_change(change);
    app.document.history.push_inverse(direction, inverse);
}

fn force_selected_candidate(app: &mut App) {
    if let Some(selection) = app.ui.cursor.lock_selection() {
        let candidate = &app.document.get_tree().get_candidates(selection.node)[selection.candidate_index];
        app.force_tokens(selection.node, &[candidate.id], &format_token(&candidate.piece));
    }
}
