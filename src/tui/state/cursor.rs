//! The selected step and candidate.

use std::time::{Duration, Instant};

use super::document::Document;
use super::generation::GenerationView;
use crate::case::{NodeId, Side};
use crate::token::TokenId;

/// What the user has asked to see, and the [`Selection`] that this resolves to.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub side: Side,
    /// `None` follows the latest step, and moves to the divergence once both texts are finished.
    locked_step: Option<LockedStep>,
    /// The candidate that the user selected.
    pub candidate: Option<(NodeId, TokenId)>,
    /// The length to which the last edit truncated the guided text.
    pub truncation_step: Option<usize>,
    /// Set by [`Self::update_selection`].
    pub selection: Option<Selection>,
}

#[derive(Clone, Copy, Debug)]
struct LockedStep {
    step: usize,
    /// Stays selected while the text before it is regenerated.
    node: NodeId,
    locked_at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Selection {
    pub side: Side,
    pub step: usize,
    pub node: NodeId,
    /// The index of the candidate that the text contains. `None` while the text is regenerated.
    pub generated_index: Option<usize>,
    /// The index of the candidate that is explained.
    pub candidate_index: usize,
    /// Whether the user set `candidate_index`.
    pub is_user_selected: bool,
    /// The prefix at `node` plus that candidate.
    pub candidate_node: NodeId,
}

impl Default for Cursor {
    fn default() -> Self {
        Self {
            side: Side::Guided,
            locked_step: None,
            candidate: None,
            truncation_step: None,
            selection: None,
        }
    }
}

impl Cursor {
    pub fn get_step(&self) -> usize {
        self.selection.map_or(0, |selection| selection.step)
    }

    /// The selection, unless it follows the latest step.
    pub fn get_locked_selection(&self) -> Option<Selection> {
        self.selection.filter(|_| self.locked_step.is_some())
    }

    pub fn is_locked_for(&self, duration: Duration) -> bool {
        self.locked_step.is_some_and(|locked_step| locked_step.locked_at.elapsed() >= duration)
    }

    /// `step` is clamped to the length of the text.
    pub fn select_step(&mut self, generation: &GenerationView, side: Side, step: usize) {
        let tokens = &generation.get_sequence(side).tokens;
        let step = step.min(tokens.len().saturating_sub(1));
        self.side = side;
        self.locked_step =
            tokens.get(step).map(|token| LockedStep { step, node: token.node, locked_at: Instant::now() });
    }

    pub fn follow_latest_step(&mut self) {
        self.locked_step = None;
    }

    /// Stops following the latest step, and returns the selection.
    pub fn lock_selection(&mut self) -> Option<Selection> {
        let Selection { step, node, .. } = self.selection?;
        self.locked_step.get_or_insert(LockedStep { step, node, locked_at: Instant::now() });
        self.selection
    }

    pub fn select_candidate(&mut self, token: TokenId) {
        self.candidate = self.lock_selection().map(|selection| (selection.node, token));
    }

    /// `document` is mutable because the selected candidate's node may have to be inserted.
    pub fn update_selection(&mut self, document: &mut Document) {
        self.selection = self.resolve_step(document).map(|(step, node)| {
            let (side, tree) = (self.side, document.get_tree());
            let generated_token = document.generation.get_sequence(side).tokens.get(step);
            let generated_index =
                generated_token.filter(|token| token.node == node).map(|token| token.candidate_index);
            let user_index = self
                .candidate
                .filter(|(candidate_parent, _)| *candidate_parent == node)
                .and_then(|(_, token)| tree.get_step(node)?.find_candidate(token));
            // The default is the baseline's token, or within a forced prefix the token that was forced.
            let is_in_prefix = side == Side::Guided && step < document.get_config().prefix_tokens.len();
            let candidate_index = user_index
                .or(generated_index.filter(|_| is_in_prefix))
                .unwrap_or_else(|| document.get_ranking(node).get_baseline_index());
            let candidate_node =
                document.case[document.generation.tree_id].get_or_insert_child(node, candidate_index);
            let is_user_selected = user_index.is_some();
            Selection { side, step, node, generated_index, candidate_index, is_user_selected, candidate_node }
        });
        if let (Some(locked_step), Some(selection)) = (&mut self.locked_step, self.selection) {
            (locked_step.step, locked_step.node) = (selection.step, selection.node);
        }
    }

    fn resolve_step(&self, document: &Document) -> Option<(usize, NodeId)> {
        let (generation, sequence) = (&document.generation, document.generation.get_sequence(self.side));
        let get_step = |step: usize| sequence.tokens.get(step).map(|token| (step, token.node));
        let (last_step, is_finished) =
            (sequence.tokens.len().saturating_sub(1), sequence.finish_reason.is_final());
        // A step that has candidates and no selected token yet.
        let pending_step = Some((sequence.tokens.len(), sequence.last_node))
            .filter(|_| !is_finished && document.get_tree().get_step(sequence.last_node).is_some());
        match self.locked_step {
            Some(LockedStep { step, .. }) if is_finished => get_step(step.min(last_step)),
            Some(LockedStep { step, node, .. }) => {
                get_step(step).or(pending_step.filter(|(other, _)| *other == step)).or(Some((step, node)))
            }
            None if generation.is_finished() => get_step(generation.divergence.unwrap_or(last_step)),
            None => {
                // The latest step with scores for all candidates. Without guidance they arrive after the token.
                let truncated_step = pending_step
                    .filter(|(step, _)| Some(*step) == self.truncation_step && self.side == Side::Guided);
                [truncated_step, get_step(last_step), get_step(last_step.saturating_sub(1))]
                    .into_iter()
                    .flatten()
                    .find(|&(_, node)| document.get_scheduler().has_all_estimates(node))
                    .or(get_step(last_step))
            }
        }
    }
}
