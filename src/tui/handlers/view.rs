//! Switches panels and display options.

use super::edit::NO_BOUNDARIES_MESSAGE;
use crate::case::Sweep;
use crate::tui::action::ViewAction;
use crate::tui::app::App;
use crate::tui::dialog::Dialog;
use crate::tui::state::{ComparisonState, Document, Panel, UiState};

pub fn handle_view_action(app: &mut App, action: ViewAction) {
    let App { document, ui, .. } = app;
    match (action, &ui.panel) {
        (ViewAction::ToggleExplanation, Panel::Explanation)
        | (ViewAction::ToggleChart, Panel::Chart)
        | (ViewAction::ToggleWordAblation, Panel::WordAblation(_))
        | (ViewAction::ToggleSweep, Panel::Sweep { .. }) => ui.panel = Panel::Candidates,
        (ViewAction::ToggleExplanation, _) => ui.panel = Panel::Explanation,
        (ViewAction::ToggleChart, _) => ui.panel = Panel::Chart,
        (ViewAction::ToggleWordAblation, _) => {
            let penalties = (ui.cursor.lock_selection()).and_then(|selection| {
                document.get_ranking(selection.node).compute_label_penalties(selection.candidate_index)
            });
            ui.panel = Panel::WordAblation(
                document
                    .get_config()
                    .guidance
                    .select_main_label(penalties.as_ref(), document.get_tree().labels),
            );
            ui.are_sliders_focused = false;
        }
        (ViewAction::ToggleSweep, _) => open_sweep(document, ui),
        (ViewAction::Compare(guidance_configs), _) => {
            ui.panel = Panel::Comparison(ComparisonState::new(
                &mut document.case,
                guidance_configs,
                ui.display.mask,
            ));
            ui.playback.clear_limits();
        }
        (ViewAction::ToggleLabelPenalties, _) => ui.shows_label_penalties ^= true,
        (ViewAction::SetColorMode(color_mode), _) => ui.color_mode = color_mode,
        (ViewAction::ToggleMask, _) => ui.display.mask.0 ^= true,
        (ViewAction::CycleTheme, _) => ui.display.theme = ui.display.theme.get_next(),
        (ViewAction::ShowHelp, _) => ui.dialog = Some(Dialog::Help { scroll_offset: 0 }),
    }
    app.refresh_derived_state();
}

fn open_sweep(document: &Document, ui: &mut UiState) {
    let (config, parameter) = (document.get_config(), ui.selected_parameter);
    if document.generation.get_stability_interval(parameter).is_none() {
        ui.show_info(NO_BOUNDARIES_MESSAGE);
    } else if config.guidance.needs_predicted_strength() {
        ui.show_info(format!("{} has no strength for this prompt yet.", config.guidance.method.get_name()));
    } else {
        let sweep = Box::new(Sweep::new(config.clone(), parameter));
        ui.panel = Panel::Sweep { sweep, selected_value: config.guidance.get_value(parameter) };
        ui.playback.clear_limits();
    }
}
