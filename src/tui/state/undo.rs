//! The undo and redo stacks.

use crate::case::{GenerationConfig, NodeId, TreeId};

const MAX_UNDO_DEPTH: usize = 1000;

/// A value to put into the document. Applying a change returns its inverse.
pub enum Change {
    Config(Box<GenerationConfig>),
    Note(TreeId, NodeId, String),
}

#[derive(Clone, Copy)]
pub enum HistoryDirection {
    Undo,
    Redo,
}

#[derive(Default)]
pub struct UndoHistory {
    undo_stack: Vec<Change>,
    redo_stack: Vec<Change>,
    /// The current slider drag already has an entry.
    is_drag_recorded: bool,
}

impl UndoHistory {
    pub fn record_edit(&mut self, inverse: Change) {
        self.redo_stack.clear();
        self.undo_stack.push(inverse);
        if self.undo_stack.len() > MAX_UNDO_DEPTH {
            self.undo_stack.remove(0);
        }
    }

    pub fn start_drag(&mut self) {
        self.is_drag_recorded = false;
    }

    /// Consecutive edits of one slider drag share one entry.
    pub fn record_config_edit(&mut self, inverse: Change, is_drag: bool) {
        if !(std::mem::replace(&mut self.is_drag_recorded, is_drag) && is_drag) {
            self.record_edit(inverse);
        }
    }

    pub fn pop_change(&mut self, direction: HistoryDirection) -> Option<Change> {
        match direction {
            HistoryDirection::Undo => self.undo_stack.pop(),
            HistoryDirection::Redo => self.redo_stack.pop(),
        }
    }

    /// Stores the inverse of the change that [`Self::pop_change`] returned for `direction`.
    pub fn push_inverse(&mut self, direction: HistoryDirection, inverse: Change) {
        match direction {
            HistoryDirection::Undo => self.redo_stack.push(inverse),
            HistoryDirection::Redo => self.undo_stack.push(inverse),
        }
    }
}
