//! The candidate that an export is to explain first.

use super::CaseReport;
use crate::case::NodeId;
use crate::guidance::Candidate;
use crate::token::TokenId;

#[derive(Clone, Debug, PartialEq)]
pub struct ExplanationTarget {
    pub node: NodeId,
    pub token: TokenId,
    /// If the query was a word, a sentence about the word that this token starts.
    pub word_summary: Option<String>,
}

impl CaseReport<'_> {
    /// The first occurrence of any of `tokenizations`, searching the baseline first.
    pub fn find_generated_word(&self, tokenizations: &[Vec<TokenId>]) -> Option<ExplanationTarget> {
        self.transcripts.iter().find_map(|transcript| {
            let tokens = self.tree.get_tokens(transcript.sequence.last_node);
            let starts_word = |step: &usize| {
                tokenizations
                    .iter()
                    .any(|tokenization| !tokenization.is_empty() && tokens[*step..].starts_with(tokenization))
            };
            (0..tokens.len()).find(starts_word).map(|step| ExplanationTarget {
                node: transcript.sequence.tokens[step].node,
                token: tokens[step],
                word_summary: None,
            })
        })
    }

    /// Among the candidates that match `predicate` at the 1-based `step`: the most probable suppressed one,
    /// otherwise the most probable. The guided text takes precedence over the baseline.
    pub fn find_target(
        &self,
        predicate: impl Fn(&Candidate) -> bool,
        step: Option<usize>,
    ) -> Option<ExplanationTarget> {
        let mut best: Option<(_, _, _)> = None;
        for (side, transcript) in self.iter_sides() {
            for (node, _) in transcript
                .sequence
                .iter_nodes()
                .zip(1..)
                .filter(|(_, number)| step.is_none_or(|step| step == *number))
            {
                let ranking = self.tree.get_ranking(node, self.config);
                for (index, candidate) in
                    ranking.candidates.iter().enumerate().filter(|(_, candidate)| predicate(candidate))
                {
                    let is_suppressed = step.is_none()
                        && (ranking.get_outcome(index, ranking.get_winner()).is_suppression()
                            || (index == ranking.get_baseline_index() && ranking.continues_loop(index)));
                    let priority = (is_suppressed, side as usize, candidate.logprob);
                    if best.is_none_or(|(best_priority, ..)| priority > best_priority) {
                        best = Some((priority, node, candidate.id));
                    }
                }
            }
        }
        best.map(|(_, node, token)| ExplanationTarget { node, token, word_summary: None })
    }
}
