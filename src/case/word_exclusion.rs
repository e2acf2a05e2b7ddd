//! The candidates that a method which scores words cannot select, so that it neither misspells nor loops.

use super::WordResolver;
use super::node_id::NodeId;
use super::word_boundary::{MAX_WORD_TOKENS, continues_prompt, list_loop_starts, split_alphanumeric};
use crate::guidance::{Candidate, Exclusion, SelectiveRevision, StepExclusions};
use crate::token::TokenId;

/// Words that are already in the window add no penalty, so repeating them would be the cheapest replacement.
/// A replacement cannot repeat a pair of tokens among this many.
const REPETITION_TOKENS: usize = 24;
/// Nor any of this many, or a comma could postpone a penalized word for ever.
const UNIQUE_TOKENS: usize = 12;
/// Both occurrences of a repeated phrase must lie within this many tokens.
const LOOP_TOKENS: usize = 48;
/// A shorter word is often the first token of the next one, as in "to tomorrow".
const MIN_REPEATED_LETTERS: usize = 4;

impl<'a> WordResolver<'a> {
    /// `node` must have a step.
    pub(super) fn list_exclusions(self, node: NodeId) -> StepExclusions {
        let candidates = self.tree.get_candidates(node);
        let own = &candidates[self.select_unguided_index(node)];
        let follows_prompt = self.tree.get_step(node).is_some_and(|step| step.continues_prompt);
        let is_inside_word = self.tree.get_tail(node, MAX_WORD_TOKENS).is_continued_by(&own.piece)
            || (follows_prompt && continues_prompt(&self.tree.context.prompt, &own.piece));
        let by_candidate = if is_inside_word {
            candidates.iter().map(|other| (other.id != own.id).then_some(Exclusion::AltersWord)).collect()
        } else {
            let find_exclusion = self.build_exclusion_finder(node, own);
            candidates.iter().map(find_exclusion).collect()
        };
        StepExclusions { is_inside_word, by_candidate }
    }

    /// For the candidates at `node`, where `own` is the model's choice and starts a word.
    fn build_exclusion_finder(
        self,
        node: NodeId,
        own: &'a Candidate,
    ) -> impl Fn(&Candidate) -> Option<Exclusion> {
        let (tail, revision) =
            (self.tree.get_tail(node, MAX_WORD_TOKENS), self.tree.context.selective_revision);
        let follows_text =
            node != NodeId::ROOT || self.tree.get_step(node).is_some_and(|step| step.continues_prompt);
        let recent = Vec::from_iter(
            self.tree.iter_candidates_backward(node).take(REPETITION_TOKENS).map(|last| last.id),
        );
        let (unique_count, loop_fragments, repeats_last_word) = match revision == SelectiveRevision::V1 {
            true => (1, Vec::new(), false),
            false => (UNIQUE_TOKENS, self.list_loop_fragments(node), self.repeats_last_word(node, own)),
        };
        move |candidate| {
            let is_repeated_pair =
                |&[token, previous]: &[TokenId; 2]| token == candidate.id && previous == recent[0];
            let is_loop_start =
                |fragment: &&str| find_first_run(candidate.piece.as_bytes()) == Some(fragment);
            let is_recent = recent.iter().take(unique_count).any(|&token| token == candidate.id);
            match () {
                () if loop_fragments.iter().any(is_loop_start) => Some(Exclusion::ContinuesLoop),
                () if candidate.id == own.id => repeats_last_word.then_some(Exclusion::ContinuesLoop),
                () if follows_text && tail.is_altered_by(&own.piece, &candidate.piece) => {
                    Some(Exclusion::AltersWord)
                }
                () if revision >= SelectiveRevision::V3 && candidate.piece.as_bytes().contains(&b'*') => {
                    Some(Exclusion::HasAsterisk)
                }
                () => {
                    (is_recent || recent.array_windows().any(is_repeated_pair)).then_some(Exclusion::Repeats)
                }
            }
        }
    }

    /// The letters of the first token of each phrase with which the text at `node` ends twice in a row.
    fn list_loop_fragments(self, node: NodeId) -> Vec<&'a str> {
        let bytes = self.tree.get_tail(node, LOOP_TOKENS).bytes;
        let text = String::from_utf8_lossy(&bytes);
        let starts = list_loop_starts(&Vec::from_iter(split_alphanumeric(&text)));
        // On the baseline's path a loop is the model's own, and guidance must change nothing.
        if starts.is_empty() || !self.has_replacement(node, usize::MAX) {
            return Vec::new();
        }
        let mut offset = bytes.len();
        let find_fragment = |token: &'a Candidate| {
            offset -= token.piece.as_bytes().len();
            let is_start = find_first_run(&bytes[offset..]).is_some_and(|run| starts.contains(&run));
            find_first_run(token.piece.as_bytes()).filter(|_| is_start)
        };
        self.tree.iter_candidates_backward(node).take(LOOP_TOKENS).filter_map(find_fragment).collect()
    }

    /// Whether `own` is the last word again, soon after a replacement.
    fn repeats_last_word(self, node: NodeId, own: &Candidate) -> bool {
        let is_long = |run: &&str| run.matches(char::is_alphabetic).count() >= MIN_REPEATED_LETTERS;
        find_first_run(own.piece.as_bytes()).filter(is_long).is_some_and(|run| {
            let bytes = self.tree.get_tail(node, MAX_WORD_TOKENS).bytes;
            split_alphanumeric(&String::from_utf8_lossy(&bytes)).last() == Some(run)
                && self.has_replacement(node, UNIQUE_TOKENS)
        })
    }
}

fn find_first_run(bytes: &[u8]) -> Option<&str> {
    split_alphanumeric(bytes.utf8_chunks().next()?.valid()).next()
}
