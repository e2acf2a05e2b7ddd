//! Scores the texts of a prefix tree with a judge.

use crate::case::{InferenceOutput, NodeId, PrefixTree};
use crate::classifier::judge::Judge;
use crate::error::Error;
use crate::progress::ProgressReporter;

pub(super) fn score_with_judge(
    judge: &mut Judge,
    node: NodeId,
    text: &str,
    reporter: &dyn ProgressReporter,
) -> Result<InferenceOutput, Error> {
    let scores = judge.score_texts(&[text], reporter)?.swap_remove(0).map_err(Error::UnscorableText)?;
    Ok(InferenceOutput::JudgeScores {
        node,
        revision: judge.get_revision(reporter)?,
        judge: judge.config.name.clone(),
        scores,
    })
}

/// Scores each of `nodes` that has no scores from this revision of `judge`. If the judge rejects a text,
/// the others are still scored before the error is returned.
pub fn record_judge_scores(
    judge: &mut Judge,
    tree: &mut PrefixTree,
    nodes: impl IntoIterator<Item = NodeId>,
    reporter: &dyn ProgressReporter,
) -> Result<(), Error> {
    let mut result = Ok(());
    for node in nodes {
        let (name, revision) = (&judge.config.name, tree.get_judge_revision(node, &judge.config.name));
        if !(tree.get_judge_scores(node).contains_key(name) && judge.is_current(revision, reporter)?) {
            match score_with_judge(judge, node, &tree.get_text(node), reporter) {
                Ok(output) => tree.record(output),
                Err(error @ Error::UnscorableText(_)) => result = Err(error),
                Err(error) => return Err(error),
            }
        }
    }
    result
}
