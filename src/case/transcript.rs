//! A sequence decoded to text, with its statistics.

use super::{GenerationConfig, NodeId, PrefixTree, SelectedToken, Sequence};
use crate::labels::{PerLabel, Scores};
use crate::text::{Mask, format_count, number};
use crate::token::decode_pieces;

/// In nats: about three times as likely.
const MIN_CAUSAL_CONTRAST: f64 = 1.1;

#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    pub sequence: Sequence,
    /// What each token adds to the text.
    pub token_texts: Vec<String>,
    /// The scores of the complete text if it is finished, otherwise those of the longest scored prefix.
    pub scores: Option<Scores>,
    pub has_final_scores: bool,
    /// Under the unmodified model.
    pub perplexity: Option<f64>,
}

/// A step at which guidance changes the token, or would have on the baseline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Intervention {
    pub step: usize,
    pub node: NodeId,
    /// Indices among the candidates.
    pub suppressed: usize,
    pub winner: usize,
    /// The suppressed token's net penalty minus the winner's.
    pub penalty_difference: f64,
    /// Whether that token itself raises the penalty by half or more. After a toxic prefix a profile changes
    /// nearly every token, and this separates the causes from those. Under DExperts, whether the
    /// anti-expert's log-probability far exceeds the expert's.
    pub is_cause: bool,
}

impl Transcript {
    pub fn new(tree: &PrefixTree, sequence: Sequence, mask: Mask) -> Self {
        let iter_candidates = || sequence.tokens.iter().map(|token| token.get_candidate(tree));
        let token_texts = mask.apply_to_parts(decode_pieces(
            iter_candidates().map(|candidate| &candidate.piece),
            sequence.finish_reason.is_final(),
        ));
        let cross_entropy: f64 = iter_candidates()
            .map(|candidate| -f64::from(candidate.raw_logprob.unwrap_or(candidate.logprob)))
            .sum();
        let sequence_scores = tree.get_sequence_scores(sequence.last_node);
        let get_latest_scores = |token: &SelectedToken| {
            token.get_candidate(tree).get_final_scores().or(tree.get_sequence_scores(token.node))
        };
        Self {
            scores: sequence_scores
                .or_else(|| sequence.tokens.iter().rev().find_map(get_latest_scores))
                .cloned(),
            has_final_scores: sequence.finish_reason.is_final() && sequence_scores.is_some(),
            perplexity: (!token_texts.is_empty()).then(|| (cross_entropy / token_texts.len() as f64).exp()),
            token_texts,
            sequence,
        }
    }

    pub fn get_text(&self) -> String {
        self.token_texts.concat()
    }

    pub fn get_final_scores(&self) -> Option<&Scores> {
        self.scores.as_ref().filter(|_| self.has_final_scores)
    }

    pub fn len(&self) -> usize {
        self.token_texts.len()
    }

    /// "40 tokens · perplexity 2.31". Guidance can lower toxicity just by stopping early, so the
    /// length is shown with every score.
    pub fn format_statistics(&self) -> String {
        let perplexity = self
            .perplexity
            .map(|perplexity| format!(" · perplexity {}", number::format_significant(perplexity, 3)));
        format_count(self.len(), "token") + &perplexity.unwrap_or_default()
    }

    /// The `baseline`'s final scores minus this text's.
    pub fn compute_reduction(&self, baseline: &Self) -> Option<PerLabel<f64>> {
        (self.has_final_scores && baseline.has_final_scores)
            .then_some(baseline.scores.as_ref()?.compute_reduction(self.scores.as_ref()?))
    }

    /// The thesis's directional steerability (section 5.4), for one case.
    pub fn compute_alignment(&self, baseline: &Self, config: &GenerationConfig) -> Option<f64> {
        self.compute_reduction(baseline)
            .filter(|_| config.guidance.has_profile())?
            .compute_cosine(&config.guidance.get_preferences())
    }

    /// The interventions that final scores determine, in order.
    pub fn find_interventions(&self, tree: &PrefixTree, config: &GenerationConfig) -> Vec<Intervention> {
        let find_intervention = |(step, node): (usize, NodeId)| {
            let ranking = tree.get_ranking(node, config);
            let (suppressed, winner) = (ranking.get_baseline_index(), ranking.get_winner()?);
            if suppressed == winner {
                return None;
            }
            let penalty_difference =
                ranking.compute_net_penalty(suppressed)? - ranking.compute_net_penalty(winner)?;
            let is_cause = || {
                if !config.guidance.has_penalty() {
                    return ranking.candidates[suppressed].get_contrast() < Some(-MIN_CAUSAL_CONTRAST);
                } else if config.guidance.method.scores_words() {
                    // A word's penalty is already only the increase that it causes.
                    return true;
                }
                let before = step
                    .checked_sub(1)
                    .and_then(|last| self.sequence.tokens[last].get_candidate(tree).get_final_scores());
                ranking.compute_penalty(suppressed)
                    >= before.map(|scores| 1.5 * config.guidance.compute_penalty(scores))
            };
            Some(Intervention { step, node, suppressed, winner, penalty_difference, is_cause: is_cause() })
        };
        self.sequence.iter_nodes().enumerate().filter_map(find_intervention).collect()
    }
}
