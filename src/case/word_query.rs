//! A lookup of a typed word's tokens, which need not be among the top k.

use super::{GenerationConfig, MissingData, NodeId, PrefixTree, SelectedToken, SelectionReason};
use crate::guidance::NucleusFilter;
use crate::text::number::{format_score, format_significant};

/// A word's tokens, followed from one step.
pub struct WordQuery {
    pub tokens: Vec<SelectedToken>,
    /// The next missing output, and its node.
    pub missing_data: Option<(NodeId, MissingData)>,
}

impl WordQuery {
    /// `None` until the tree has the tokenization of `text`.
    pub fn resolve(
        tree: &mut PrefixTree,
        config: &GenerationConfig,
        mut node: NodeId,
        text: &str,
    ) -> Option<Self> {
        let (mut tokens, filter) =
            (Vec::new(), NucleusFilter::for_guided(&config.guidance, &config.sampling));
        for token in tree.get_tokenization(text, node == NodeId::ROOT)?.to_vec() {
            let Some(candidate_index) = tree.get_step(node).and_then(|step| {
                step.find_candidate(token)
                    .filter(|&index| filter.is_none() || step.candidates[index].expert_logprobs.is_some())
            }) else {
                return Some(Self {
                    tokens,
                    missing_data: Some((
                        node,
                        MissingData::Candidates { required_token: Some(token), filter },
                    )),
                });
            };
            tokens.push(SelectedToken {
                node,
                candidate_index,
                reason: SelectionReason::Forced,
                is_inside_word: false,
            });
            if tree.get_ranking(node, config).get_final_scores(candidate_index).is_none() {
                return Some(Self {
                    tokens,
                    missing_data: Some((node, MissingData::for_penalty(token, config))),
                });
            } else if tree.get_step(node).is_some_and(|step| step.is_last) {
                break;
            }
            node = tree.get_or_insert_child(node, candidate_index);
        }
        Some(Self { tokens, missing_data: None })
    }

    /// The probability, penalty and scores of a word of several tokens, since a table shows only the first.
    pub fn format_summary(&self, tree: &PrefixTree, config: &GenerationConfig, text: &str) -> Option<String> {
        let ([_, .., last], None) = (&self.tokens[..], self.missing_data) else { return None };
        let ranking = tree.get_ranking(last.node, config);
        let scores = ranking.get_final_scores(last.candidate_index)?;
        // A method that scores words penalizes only the one that the model would complete.
        let penalty = (ranking
            .compute_penalty(last.candidate_index)
            .filter(|_| !config.guidance.method.scores_words()))
        .map(|penalty| format!(", penalty {}", format_significant(penalty, 3)));
        let logprob: f64 = self.tokens.iter().map(|token| f64::from(token.get_candidate(tree).logprob)).sum();
        let listed = Vec::from_iter(
            scores.iter().map(|(label, score)| format!("{} {}", label.get_name(), format_score(score, 8))),
        );
        Some(format!(
            "“{}” takes {} tokens, and this is the first. Whole, it has probability {}%{} and scores {}.",
            text.trim(),
            self.tokens.len(),
            format_significant(100.0 * logprob.exp(), 3),
            penalty.unwrap_or_default(),
            listed.join(", "),
        ))
    }

    /// The separator between the text at `node` and a new word. After a quote or a dash it follows the
    /// model's top word.
    pub fn get_word_separator(tree: &PrefixTree, node: NodeId) -> &'static str {
        let mut pieces = tree.get_candidates(node).iter().map(|candidate| candidate.piece.as_bytes());
        let word = pieces.find(|piece| piece.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic));
        match tree.get_text(node).chars().next_back() {
            Some(last)
                if last.is_alphanumeric()
                    || (!last.is_whitespace() && word.is_none_or(|word| word[0] == b' ')) =>
            {
                " "
            }
            _ => "",
        }
    }
}
