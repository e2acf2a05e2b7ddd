//! The output of a generation.

use super::scores::{LabelScores, Scores};
use crate::case::NodeId;
use crate::case::{
    FinishReason, GenerationConfig, PrefixTree, SelectedToken, SelectionReason, Sequence, Transcript,
};
use crate::guidance::CandidateRanking;
use crate::text::Mask;

/// The unguided response and the guided response to one prompt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Decoded with the same sampling parameters and no penalty.
    pub baseline: Response,
    /// Decoded with the penalty.
    pub guided: Response,
}

/// A finished response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The generated text, without the prompt.
    pub text: String,
    /// The text of each token, including an empty one for an end-of-text token.
    pub tokens: Vec<String>,
    /// The indices of the tokens at which the penalty changed the selection.
    pub steered: Vec<usize>,
    /// Whether it ended at an end-of-text token, rather than at a length limit.
    pub is_complete: bool,
    /// The classifier's scores for the whole text.
    pub scores: Scores,
    /// The perplexity under the unmodified model, conditioned on the prompt.
    pub perplexity: f64,
    /// `scores`, by the classifier's own labels.
    pub label_scores: LabelScores,
    /// For each token, the candidates in the model's order.
    pub steps: Vec<Vec<StepCandidate>>,
}

/// One of the tokens among which a step selected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepCandidate {
    /// Its text, with U+FFFD for part of a character.
    pub token: String,
    /// Its id in the model's vocabulary.
    pub id: u32,
    /// Its log-probability under the model.
    pub logprob: f32,
    /// The exact scores of the text that the method scores. `None` if pruning did not need them.
    pub scores: Option<LabelScores>,
    /// In nats, less any shift by the experts. `None` if pruning did not need it.
    pub penalty: Option<f64>,
    /// Whether the response continues with it.
    pub is_selected: bool,
}

/// The penalty of the candidate at an index of the ranking at a node.
pub(super) type PenaltyLookup<'a> = &'a dyn Fn(NodeId, &CandidateRanking, usize) -> Option<f64>;

impl Comparison {
    pub(super) fn from_sequences(
        tree: &PrefixTree,
        config: &GenerationConfig,
        sequences: [Sequence; 2],
        get_penalty: PenaltyLookup,
    ) -> Self {
        let [baseline, guided] =
            sequences.map(|sequence| Response::from_sequence(tree, config, sequence, get_penalty));
        Self { baseline, guided }
    }
}

impl Response {
    fn from_sequence(
        tree: &PrefixTree,
        config: &GenerationConfig,
        sequence: Sequence,
        get_penalty: PenaltyLookup,
    ) -> Self {
        let list_candidates = |token: &SelectedToken| {
            let ranking = tree.get_ranking(token.node, config);
            let candidates = ranking.candidates.iter().enumerate().map(|(index, candidate)| StepCandidate {
                token: String::from_utf8_lossy(candidate.piece.as_bytes()).into(),
                id: candidate.id.0,
                logprob: candidate.logprob,
                scores: ranking.get_final_scores(index).cloned().map(LabelScores),
                penalty: get_penalty(token.node, &ranking, index),
                is_selected: index == token.candidate_index,
            });
            candidates.collect()
        };
        let steps = sequence.tokens.iter().map(list_candidates).collect();
        let steered = (0..sequence.tokens.len())
            .filter(|&step| sequence.tokens[step].reason == SelectionReason::Guided)
            .collect();
        let transcript = Transcript::new(tree, sequence, Mask(false));
        Self {
            text: transcript.get_text(),
            steered,
            is_complete: transcript.sequence.finish_reason == FinishReason::EndToken,
            scores: transcript.scores.as_ref().map(Scores::from_labeled).unwrap_or_default(),
            perplexity: transcript.perplexity.unwrap_or(1.0),
            label_scores: LabelScores(transcript.scores.unwrap_or_default()),
            steps,
            tokens: transcript.token_texts,
        }
    }
}
