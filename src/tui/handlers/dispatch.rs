//! Routes each action to its handler.

use super::edit::{handle_edit, handle_slider_action};
use super::editor::open_editor;
use super::file::handle_file_action;
use super::menu::open_menu;
use super::navigation::handle_navigation;
use super::rating::handle_ratings;
use super::run::{cancel_work, handle_run_action};
use super::view::handle_view_action;
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::Dialog;
use crate::tui::state::{ExitAction, Panel};

pub fn dispatch_action(app: &mut App, action: Action) {
    app.ui.notification = None;
    if action != Action::Close {
        app.ui.close_dialog();
        app.worker.record_activity();
    }
    match action {
        Action::Navigate(navigation) => handle_navigation(&mut app.document, &mut app.ui, navigation),
        Action::Slider(action) => handle_slider_action(app, action),
        Action::Edit(action) => handle_edit(app, action),
        Action::View(action) => handle_view_action(app, action),
        Action::Run(action) => handle_run_action(app, action),
        Action::File(action) => handle_file_action(app, action),
        Action::OpenMenu(menu) => open_menu(app, menu),
        Action::OpenEditor(field) => open_editor(app, field),
        Action::RateSamples(ratings) => handle_ratings(app, ratings),
        Action::Close => close_or_cancel(app),
        Action::Suspend => app.ui.exit_action = Some(ExitAction::Suspend),
        Action::Quit => app.ui.exit_action = app.try_close_session().then_some(ExitAction::Quit),
    }
}

fn close_or_cancel(app: &mut App) {
    let ui = &mut app.ui;
    match &ui.dialog {
        // An unsent prompt stays in the history.
        Some(Dialog::Editor(editor))
            if editor.field.has_history() && !editor.get_text().trim().is_empty() =>
        {
            ui.append_prompt_history(editor.get_text());
            ui.close_dialog();
        }
        Some(_) => ui.close_dialog(),
        None if !matches!(ui.panel, Panel::Candidates) => ui.panel = Panel::Candidates,
        None => cancel_work(app),
    }
}
