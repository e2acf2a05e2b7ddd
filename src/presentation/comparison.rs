//! The text of one guidance config among several, with its differences from the baseline.

use similar::{Algorithm, DiffOp, capture_diff_slices};

use crate::case::{GenerationConfig, PrefixTree, Sequence, Transcript};
use crate::text::Mask;

pub struct ComparisonColumn {
    pub config: GenerationConfig,
    pub transcript: Transcript,
    /// A method that samples from all of top-p, not the top k, can have a different baseline.
    pub baseline: Transcript,
    /// For each token, whether it is absent from the baseline.
    pub is_token_changed: Vec<bool>,
}

impl ComparisonColumn {
    pub fn new(tree: &mut PrefixTree, config: GenerationConfig, mask: Mask) -> Self {
        let [baseline, guided] = Sequence::walk_both(tree, &config);
        let (baseline_tokens, guided_tokens) =
            (tree.get_tokens(baseline.last_node), tree.get_tokens(guided.last_node));
        let mut is_token_changed = vec![true; guided_tokens.len()];
        for operation in capture_diff_slices(Algorithm::Myers, &baseline_tokens, &guided_tokens) {
            let range = operation.new_range();
            // A single common token, such as "the", is a coincidence.
            if matches!(operation, DiffOp::Equal { .. }) && (range.len() > 1 || range.start == 0) {
                is_token_changed[range].fill(false);
            }
        }
        Self {
            transcript: Transcript::new(tree, guided, mask),
            baseline: Transcript::new(tree, baseline, mask),
            config,
            is_token_changed,
        }
    }
}
