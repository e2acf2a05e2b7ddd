//! Applies actions, editor submissions and worker events to the `App`.

mod dispatch;
mod edit;
mod editor;
mod export;
mod file;
mod menu;
mod navigation;
mod rating;
mod run;
mod submission;
mod view;
mod worker_event;

pub use dispatch::dispatch_action;
pub use submission::submit_editor;
pub use worker_event::{handle_judge_event, handle_worker_event};
