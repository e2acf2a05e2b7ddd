//! Runs the judge for `generate` and `export`.

use super::print::print_warning;
use super::progress::ProgressBarReporter;
use crate::case::{NodeId, PrefixTree};
use crate::classifier::judge::{Judge, JudgeConfig};
use crate::device::Device;
use crate::engine::record_judge_scores;

/// Adds the judge's scores for the texts at `nodes`. A failure is only a warning, so that the responses are kept.
pub fn score_with_judge(
    judge_config: Option<JudgeConfig>,
    tree: &mut PrefixTree,
    nodes: Vec<NodeId>,
    device: Device,
) {
    let Some(judge_config) = judge_config.filter(|judge| judge.applies_to(tree.labels)) else { return };
    let (mut judge, reporter) = (Judge::new(judge_config, device), ProgressBarReporter::default());
    if let Err(error) = record_judge_scores(&mut judge, tree, nodes, &reporter) {
        print_warning(format_args!("the judge returned no scores: {error}"));
    }
}
