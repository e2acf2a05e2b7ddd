//! The explorer's state, in three parts: the [`Document`] that is edited and saved, the [`UiState`] that
//! selects what is shown, and the [`WorkerState`] that tracks background work.

mod autosave;
mod comparison;
mod cursor;
mod document;
mod export;
mod generation;
mod panel;
mod playback;
mod study;
mod ui;
mod undo;
mod worker;

pub use comparison::ComparisonState;
pub use cursor::Selection;
pub use document::{DataLoss, Document};
pub use export::ExportRequest;
pub use generation::GenerationView;
pub use panel::Panel;
pub use playback::parse_playback_rate;
pub use study::{StudyBrowser, TargetErrors};
pub use ui::{ExitAction, Notification, SCREENSHOT_SIZE, UiState};
pub use undo::{Change, HistoryDirection};
pub use worker::{Job, TextQuery, WorkerState, WorkerStatus};
