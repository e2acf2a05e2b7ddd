//! Opens cases and restores sessions.

use std::path::Path;

use super::export::export_case;
use crate::storage::cases::{self, CaseSource};
use crate::storage::{self, SessionEntry};
use crate::tui::action::FileAction;
use crate::tui::app::App;

pub fn handle_file_action(app: &mut App, action: FileAction) {
    match action {
        FileAction::OpenCase(path) => open_case(app, &path).unwrap_or_else(|error| app.ui.show_error(error)),
        FileAction::OpenStudyRow(row_index) => app.open_study_row(row_index),
        FileAction::RestoreSession(entry) => {
            restore_session(app, entry).unwrap_or_else(|error| app.ui.show_error(error))
        }
        FileAction::DismissRecovery => {
            app.storage.list_sessions().iter().for_each(SessionEntry::acknowledge);
            app.ui.show_hint("The interrupted work stays in the list that {open} opens.");
        }
        FileAction::Export { format, path, waits_for_scores } => {
            export_case(app, format, path, waits_for_scores)
        }
    }
}

pub fn open_case(app: &mut App, path: &Path) -> Result<(), storage::Error> {
    let (case, source) = cases::resolve_case(path)?;
    app.try_replace_case(case, source);
    Ok(())
}

fn restore_session(app: &mut App, entry: SessionEntry) -> Result<(), storage::Error> {
    if app.try_replace_case(cases::read_case(&entry.path)?, CaseSource::Session) {
        // The new session file is written before the old one is removed.
        app.document.schedule_immediate_save();
        app.document.flush_autosave()?;
        entry.remove();
    }
    Ok(())
}
