//! Routes terminal events to the open dialog, or maps them to actions.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::{Position, Rect};

use super::action::{Action, Navigation, SliderAction};
use super::app::App;
use super::dialog::{Dialog, SelectionMode};
use super::handlers::{dispatch_action, submit_editor};
use super::input_field::InputField;
use super::state::UiState;
use super::widgets::{HitAreas, HitTarget, compute_max_help_scroll};

/// `hit_areas` are those of the last frame. Returns whether the screen must be redrawn.
pub fn handle_event(app: &mut App, event: Event, hit_areas: &HitAreas) -> bool {
    match event {
        // Windows also reports key releases.
        Event::Key(key) if key.kind != KeyEventKind::Release => handle_key(app, key),
        Event::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => {
            for action in map_mouse_event(&mut app.ui, mouse, hit_areas) {
                dispatch_action(app, action);
            }
        }
        Event::Paste(text) => handle_paste(app, &text),
        Event::Resize(..) => {}
        _ => return false,
    }
    true
}

fn handle_key(app: &mut App, key: KeyEvent) {
    let action = match (&mut app.ui.dialog, key.code) {
        (_, KeyCode::Char('c')) if key.modifiers == KeyModifiers::CONTROL => Some(Action::Quit),
        (Some(_), KeyCode::Esc) => Some(Action::Close),
        (Some(Dialog::Help { .. }), KeyCode::Up) => return scroll_dialog(&mut app.ui, -1),
        (Some(Dialog::Help { .. }), KeyCode::Down) => return scroll_dialog(&mut app.ui, 1),
        (Some(Dialog::Help { .. }), _) => Some(Action::Close),
        (Some(Dialog::Picker(picker)), _) => picker.handle_key(key),
        (Some(Dialog::Editor(editor)), _) => {
            if editor.handle_key(key) {
                submit_editor(app);
            }
            None
        }
        (None, _) => app.ui.keymap.find_action(key.into(), app.ui.get_input_mode()),
    };
    if let Some(action) = action {
        dispatch_action(app, action);
    }
}

fn handle_paste(app: &mut App, text: &str) {
    if app.ui.dialog.is_none() {
        dispatch_action(app, Action::OpenEditor(InputField::Prompt));
    }
    match &mut app.ui.dialog {
        Some(Dialog::Editor(editor)) => editor.handle_paste(text),
        Some(Dialog::Picker(picker)) => picker.handle_paste(text),
        Some(Dialog::Help { .. }) | None => {}
    }
}

fn scroll_dialog(ui: &mut UiState, offset: isize) {
    match &mut ui.dialog {
        Some(Dialog::Help { scroll_offset }) => {
            let max_scroll = compute_max_help_scroll(&ui.keymap, ui.screen_size);
            *scroll_offset = scroll_offset.saturating_add_signed(offset).min(max_scroll);
        }
        Some(Dialog::Picker(picker)) => picker.move_selection(offset),
        Some(Dialog::Editor(_)) | None => {}
    }
}

/// An open dialog consumes the event, and produces an action only when an item is chosen.
fn map_mouse_event(ui: &mut UiState, mouse: MouseEvent, hit_areas: &HitAreas) -> Vec<Action> {
    let position = Position::new(mouse.column, mouse.row);
    // Topmost first: the reverse of the drawing order.
    let mut targets =
        hit_areas.iter().rev().filter(|(area, _)| area.contains(position)).map(|(_, target)| *target);
    let scroll_offset = match mouse.kind {
        MouseEventKind::ScrollUp => -1,
        MouseEventKind::ScrollDown => 1,
        _ => 0,
    };
    let is_click = mouse.kind == MouseEventKind::Down(MouseButton::Left);
    let build_drag_action = |parameter| {
        let (track, _): &(Rect, _) =
            hit_areas.iter().find(|(_, target)| *target == HitTarget::SliderTrack(parameter))?;
        let fraction = f64::from(position.x.saturating_sub(track.x)) / f64::from(track.width.max(2) - 1);
        Some(Action::Slider(SliderAction::DragTo(fraction)))
    };

    match (&mut ui.dialog, targets.clone().next()) {
        (Some(Dialog::Picker(picker)), Some(HitTarget::PickerRow(row))) if is_click => {
            picker.selected_row = row;
            if picker.selection_mode == SelectionMode::Multiple {
                picker.toggle_selected_item();
                return Vec::new();
            }
            Vec::from_iter(picker.confirm_selection())
        }
        (Some(_), _) => {
            scroll_dialog(ui, scroll_offset);
            Vec::new()
        }
        _ if matches!(mouse.kind, MouseEventKind::Up(_)) && ui.is_dragging => {
            vec![Action::Slider(SliderAction::EndDrag)]
        }
        // The slider captures the pointer until the button is released.
        _ if matches!(mouse.kind, MouseEventKind::Drag(_)) && ui.is_dragging => {
            Vec::from_iter(build_drag_action(ui.selected_parameter))
        }
        (_, Some(HitTarget::SliderTrack(parameter))) if is_click => {
            [Action::Slider(SliderAction::StartDrag(parameter))]
                .into_iter()
                .chain(build_drag_action(parameter))
                .collect()
        }
        (_, Some(HitTarget::Slider(parameter))) if is_click => {
            [SliderAction::StartDrag(parameter), SliderAction::EndDrag].map(Action::Slider).into()
        }
        (_, Some(HitTarget::Navigate(navigation))) if is_click => vec![Action::Navigate(navigation)],
        _ if scroll_offset != 0 => {
            targets.find_map(|target| map_scroll(target, scroll_offset)).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// `None` if `target` does not scroll.
fn map_scroll(target: HitTarget, offset: isize) -> Option<Vec<Action>> {
    Some(match target {
        HitTarget::Slider(parameter) => {
            let step = SliderAction::Step { is_upward: offset < 0, is_fine: false };
            [SliderAction::StartDrag(parameter), SliderAction::EndDrag, step].map(Action::Slider).into()
        }
        HitTarget::Navigate(focus @ Navigation::Focus(_)) => {
            [focus, Navigation::Horizontal(offset)].map(Action::Navigate).into()
        }
        HitTarget::ScrollableList(focus) => {
            [Navigation::Focus(focus), Navigation::Vertical(offset)].map(Action::Navigate).into()
        }
        HitTarget::Navigate(_) | HitTarget::SliderTrack(_) | HitTarget::PickerRow(_) => return None,
    })
}
