//! Moves the cursor and the focus.

use crate::case::Side;
use crate::guidance::ScorePolicy;
use crate::tui::action::{Focus, Navigation};
use crate::tui::state::{Document, Panel, UiState};

const FOCUS_ORDER: [Focus; 3] = [Focus::Text(Side::Guided), Focus::Sliders, Focus::Text(Side::Baseline)];

pub fn handle_navigation(document: &mut Document, ui: &mut UiState, navigation: Navigation) {
    if ui.panel.handle_navigation(navigation) {
        return;
    }
    let (generation, side, step) = (&document.generation, ui.cursor.side, ui.cursor.get_step());
    match navigation {
        Navigation::Horizontal(offset) => {
            ui.cursor.select_step(generation, side, step.saturating_add_signed(offset))
        }
        Navigation::Vertical(offset) => move_row_selection(document, ui, offset),
        Navigation::LatestStep if generation.is_finished() => {
            ui.cursor.select_step(generation, side, usize::MAX)
        }
        Navigation::LatestStep => ui.cursor.follow_latest_step(),
        Navigation::Intervention { is_forward } => {
            let interventions = generation.get_interventions(side);
            let next_intervention = if is_forward {
                interventions.iter().find(|intervention| intervention.step > step).or(interventions.first())
            } else {
                interventions.iter().rfind(|intervention| intervention.step < step).or(interventions.last())
            };
            match next_intervention {
                Some(intervention) => ui.cursor.select_step(generation, side, intervention.step),
                None => ui.show_info("There is no intervention in this text so far."),
            }
        }
        Navigation::Step(side, step) => {
            ui.are_sliders_focused = false;
            ui.cursor.select_step(generation, side, step);
        }
        Navigation::Candidate(token) => ui.cursor.select_candidate(token),
        Navigation::Focus(focus) => ui.set_focus(focus),
        Navigation::CycleFocus { is_forward } => {
            let index = FOCUS_ORDER.iter().position(|&focus| focus == ui.get_focus()).unwrap_or(0);
            let offset = if is_forward { 1 } else { FOCUS_ORDER.len() - 1 };
            ui.set_focus(FOCUS_ORDER[(index + offset) % FOCUS_ORDER.len()]);
        }
        Navigation::Item(_) => {}
    }
    ui.cursor.update_selection(document);
}

fn move_row_selection(document: &Document, ui: &mut UiState, offset: isize) {
    if ui.are_sliders_focused {
        let parameters = document.get_config().guidance.list_parameters();
        ui.selected_parameter = find_item_at_offset(&parameters, ui.selected_parameter, offset);
    } else if let Panel::WordAblation(label) = &mut ui.panel {
        *label = find_item_at_offset(&Vec::from_iter(document.get_tree().labels.iter()), *label, offset);
    } else if let Some(selection) = ui.cursor.selection {
        let ranking = document.get_ranking(selection.node);
        let rows = ranking.build_table(ScorePolicy::AllowEstimates, &[selection.candidate_index]);
        let tokens: Vec<_> = rows.iter().map(|row| row.candidate.id).collect();
        ui.cursor.select_candidate(find_item_at_offset(
            &tokens,
            ranking.candidates[selection.candidate_index].id,
            offset,
        ));
    }
}

/// Clamps to the ends of `items`, which must not be empty.
fn find_item_at_offset<T: Copy + PartialEq>(items: &[T], current_item: T, offset: isize) -> T {
    let index = items.iter().position(|&item| item == current_item).unwrap_or(0);
    items[index.saturating_add_signed(offset).min(items.len() - 1)]
}
