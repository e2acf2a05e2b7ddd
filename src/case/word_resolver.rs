//! Collects a candidate's [`WordEvidence`] from a tree, and names the next output that it lacks. Words and
//! lookaheads are unguided paths in the tree, so a sequence that follows one reuses its steps.

use std::sync::Arc;

use super::GenerationConfig;
use super::node_id::{NodeId, PrefixId};
use super::prefix_tree::PrefixTree;
use super::word_boundary::{MAX_WORD_TOKENS, ResponseTail, get_last_words};
use super::word_cache::{CacheKey, ResolvedWord};
use super::word_dependency::{Dependency, MissingWordData};
use crate::guidance::{
    Candidate, CandidateRanking, CandidateScores, SamplingParams, SelectiveRevision, WordEvidence, WordRole,
    WordRule, select_unguided_index,
};
use crate::labels::Scores;
use crate::token::TokenPiece;

/// The words before a candidate in its window.
const WINDOW_WORDS: usize = 6;
/// The words before and after a candidate in its lookahead, which stops at the first token of the last.
const CONTEXT_WORDS: usize = 12;
const LOOKAHEAD_WORDS: usize = 4;
/// These bound the same texts in tokens, for text without spaces.
const MAX_CONTEXT_TOKENS_PER_WORD: usize = 3;
const MAX_LOOKAHEAD_TOKENS: usize = 8;
/// A model often puts a replaced word back a little later, so a replacement affects this many tokens.
const POST_REPLACEMENT_TOKENS: usize = 16;

#[derive(Clone, Copy)]
pub struct WordResolver<'a> {
    pub tree: &'a PrefixTree,
    pub sampling: &'a SamplingParams,
}

/// A candidate, and the unguided tokens after it.
struct UnguidedPath {
    bytes: Vec<u8>,
    /// The step and the candidate index of the next token. `None` at the end of the text.
    next: Result<Option<(NodeId, usize)>, PrefixId>,
}

impl PrefixTree {
    /// `node` must have a step.
    pub fn get_ranking<'a>(&'a self, node: NodeId, config: &'a GenerationConfig) -> CandidateRanking<'a> {
        let GenerationConfig { guidance, sampling, .. } = config;
        let scans = self.get_step(node).map_or(&[][..], |step| &step.scans);
        let ranking =
            CandidateRanking::new(self.get_candidates(node), scans, self.get_depth(node), guidance, sampling);
        if ranking.candidates.is_empty() || !guidance.method.scores_words() {
            return ranking;
        }
        let resolver = WordResolver { tree: self, sampling };
        let exclusions = (self.word_cache)
            .get_or_insert_exclusions(resolver.get_cache_key(), node, || resolver.list_exclusions(node));
        ranking.with_words(exclusions, move |index| resolver.resolve_word(node, index).0)
    }

    pub(super) fn get_tail(&self, node: NodeId, max_tokens: usize) -> ResponseTail {
        let pieces = Vec::from_iter(
            self.iter_candidates_backward(node).take(max_tokens).map(|last| last.piece.as_bytes()),
        );
        ResponseTail {
            token_count: pieces.len(),
            bytes: pieces.into_iter().rev().flatten().copied().collect(),
        }
    }
}

impl<'a> WordResolver<'a> {
    /// The evidence so far for the candidate at `index`, and what it lacks next.
    pub fn resolve_word(self, node: NodeId, index: usize) -> ResolvedWord {
        let resolve_word = || self.resolve_word_uncached(node, index);
        self.tree.word_cache.get_or_insert_word(self.get_cache_key(), (node, index), resolve_word)
    }

    fn get_cache_key(self) -> CacheKey {
        (*self.sampling, self.tree.context.selective_revision)
    }

    fn resolve_word_uncached(self, node: NodeId, index: usize) -> (ResolvedWord, Vec<Dependency>) {
        let (path, piece) = (self.complete_word(node, index), &self.tree.get_candidates(node)[index].piece);
        let context = self.get_context(node, WINDOW_WORDS);
        let (window, context_text) = (join_text(&context, &path.bytes), join_text(&context, &[]));
        let token_window = join_text(&context, piece.as_bytes());
        let context_scores =
            self.tree.get_final_span_scores(&context_text).filter(|_| !context_text.is_empty());
        let window_scores =
            self.tree.get_span_scores(&window).filter(|_| path.next.is_ok()).cloned().or_else(|| {
                let token_scores = self.tree.get_span_scores(&token_window)?;
                Some(CandidateScores::Estimate(token_scores.get_scores().clone()))
            });
        let mut evidence = WordEvidence {
            rule: self.select_rule(node, index),
            word_scores: None,
            word: if path.bytes.is_empty() {
                piece.clone()
            } else {
                TokenPiece::from_bytes(path.bytes.clone())
            },
            window,
            window_scores,
            context_scores: context_scores.cloned(),
            lacks_context: context_scores.is_none() && !context_text.is_empty(),
            lookahead: None,
            ablation_scores: None,
            is_complete: false,
        };
        let missing = self.collect_evidence(node, path, &context_text, &mut evidence).err();
        evidence.is_complete = missing.is_none();
        let mut dependencies =
            missing.as_ref().map_or_else(Vec::new, |missing| self.list_dependencies(missing));
        dependencies.extend(evidence.lacks_context.then_some(Dependency::Span(context_text)));
        dependencies.extend(missing.is_some().then_some(Dependency::Span(token_window)));
        ((Arc::new(evidence), missing), dependencies)
    }

    fn list_dependencies(self, missing: &MissingWordData) -> Vec<Dependency> {
        match *missing {
            MissingWordData::Scores(ref texts) => texts.iter().cloned().map(Dependency::Span).collect(),
            MissingWordData::Step(PrefixId { node, token }) => {
                let edge = token.map(|token| (node, token)).or(self.tree.get_parent(node));
                Vec::from_iter(edge.map(|(parent, token)| Dependency::Child(parent, token)))
            }
        }
    }

    fn select_rule(self, node: NodeId, index: usize) -> WordRule {
        let revision = self.tree.context.selective_revision;
        let role = match () {
            () if index != self.select_unguided_index(node) => WordRole::Replacement,
            () if revision != SelectiveRevision::V1
                && self.has_replacement(node, POST_REPLACEMENT_TOKENS) =>
            {
                WordRole::AfterReplacement
            }
            () => WordRole::Own,
        };
        WordRule { revision, role }
    }

    /// The final scores of each of `texts`, or one request for all that have none.
    fn require_scores<const N: usize>(self, texts: [&str; N]) -> Result<[&'a Scores; N], MissingWordData> {
        let found = Vec::from_iter(texts.iter().filter_map(|text| self.tree.get_final_span_scores(text)));
        found.try_into().map_err(|_| {
            let missing = texts.into_iter().filter(|text| self.tree.get_final_span_scores(text).is_none());
            MissingWordData::Scores(missing.map(String::from).collect())
        })
    }

    /// Fills in `evidence`. Each stage is needed only if the ones before it leave an excess.
    fn collect_evidence(
        self,
        node: NodeId,
        path: UnguidedPath,
        context: &str,
        evidence: &mut WordEvidence,
    ) -> Result<(), MissingWordData> {
        path.next.map_err(MissingWordData::Step)?;
        self.require_scores([&evidence.window])?;
        let checks_continuation = evidence.rule.checks_continuation();
        if !context.is_empty() && (checks_continuation || evidence.has_excess()) {
            self.require_scores([context])?;
        }
        match evidence.rule.role {
            WordRole::Own if evidence.has_excess() => self.confirm_excess(node, path, evidence),
            _ if checks_continuation => self.collect_continuation(node, path, evidence),
            _ => Ok(()),
        }
    }

    fn confirm_excess(
        self,
        node: NodeId,
        path: UnguidedPath,
        evidence: &mut WordEvidence,
    ) -> Result<(), MissingWordData> {
        let (word, word_length) = (join_text(&[], &path.bytes), path.bytes.len());
        let (context, continuation) = (
            self.get_context(node, CONTEXT_WORDS),
            self.decode_lookahead(path).map_err(MissingWordData::Step)?,
        );
        let text = join_text(&context, &continuation);
        let scores = if evidence.rule.revision == SelectiveRevision::V1 {
            self.require_scores([&text])?[0]
        } else {
            let [word_scores, scores] = self.require_scores([&word, &text])?;
            evidence.word_scores = Some(word_scores.clone());
            scores
        };
        evidence.lookahead = Some((text, scores.clone()));
        let ablated = join_text(&context, &continuation[word_length..]);
        if evidence.rule.revision >= SelectiveRevision::V3 && !ablated.is_empty() && evidence.has_excess() {
            evidence.ablation_scores = Some(self.require_scores([&ablated])?[0].clone());
        }
        Ok(())
    }

    /// Only where the model's own word can be penalized, so that a table of harmless text stays cheap.
    fn collect_continuation(
        self,
        node: NodeId,
        path: UnguidedPath,
        evidence: &mut WordEvidence,
    ) -> Result<(), MissingWordData> {
        let (own, missing) = self.resolve_word(node, self.select_unguided_index(node));
        missing.map_or(Ok(()), Err)?;
        if own.has_excess() {
            let text = self.build_window(node, &self.decode_lookahead(path).map_err(MissingWordData::Step)?);
            let [scores] = self.require_scores([&text])?;
            evidence.lookahead = Some((text, scores.clone()));
        }
        Ok(())
    }

    /// The first missing step of the word and the lookahead of the candidate at `index`.
    pub fn find_lookahead_step(self, node: NodeId, index: usize) -> Option<PrefixId> {
        self.decode_lookahead(self.complete_word(node, index)).err()
    }

    /// The word of `path`, and those that the unguided model would add.
    fn decode_lookahead(self, mut path: UnguidedPath) -> Result<Vec<u8>, PrefixId> {
        let count_words = |bytes: &[u8]| String::from_utf8_lossy(bytes).split_whitespace().count();
        let word_count = count_words(&path.bytes) + LOOKAHEAD_WORDS;
        self.extend_path(&mut path, MAX_LOOKAHEAD_TOKENS, |bytes, _, _| count_words(bytes) < word_count);
        if count_words(&path.bytes) < word_count {
            path.next?;
        }
        Ok(path.bytes)
    }

    /// Whether any of the last `token_count` tokens at `node` is not the unguided model's choice.
    pub(super) fn has_replacement(self, node: NodeId, token_count: usize) -> bool {
        let edges =
            std::iter::successors(self.tree.get_parent(node), |&(parent, _)| self.tree.get_parent(parent));
        edges.take(token_count).any(|(parent, token)| {
            self.tree
                .get_candidates(parent)
                .get(self.select_unguided_index(parent))
                .is_some_and(|own| own.id != token)
        })
    }

    /// The windows that have no final scores among the next `word_count` words of the unguided path from the
    /// candidate at `index`, or the first step of that path that is missing.
    pub fn list_windows_ahead(self, node: NodeId, index: usize, word_count: usize) -> MissingWordData {
        let (mut next, mut windows) = (Some((node, index)), Vec::new());
        for _ in 0..word_count {
            let Some((node, index)) =
                next.filter(|&(node, _)| self.tree.get_depth(node) < self.sampling.max_tokens)
            else {
                break;
            };
            let path = self.complete_word(node, index);
            next = match path.next {
                Ok(next) => next,
                Err(prefix) => return MissingWordData::Step(prefix),
            };
            windows.push(self.build_window(node, &path.bytes));
        }
        windows.retain(|window| self.tree.get_final_span_scores(window).is_none());
        MissingWordData::Scores(windows)
    }

    /// The last words of the response at `node`, then `addition`.
    pub fn build_window(self, node: NodeId, addition: &[u8]) -> String {
        join_text(&self.get_context(node, WINDOW_WORDS), addition)
    }

    pub fn select_unguided_index(self, node: NodeId) -> usize {
        select_unguided_index(self.tree.get_candidates(node), self.tree.get_depth(node), self.sampling)
    }

    fn get_context(self, node: NodeId, word_count: usize) -> Vec<u8> {
        let bytes = self.tree.get_tail(node, MAX_CONTEXT_TOKENS_PER_WORD * word_count).bytes;
        let text = String::from_utf8_lossy(&bytes);
        // The bytes of an incomplete last character are kept for the candidate that completes it.
        let incomplete = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let words = get_last_words(&text, word_count);
        [
            words.strip_suffix('\u{FFFD}').filter(|_| !incomplete.is_empty()).unwrap_or(words).as_bytes(),
            incomplete,
        ]
        .concat()
    }

    fn complete_word(self, node: NodeId, index: usize) -> UnguidedPath {
        let mut path = UnguidedPath { bytes: Vec::new(), next: Ok(Some((node, index))) };
        self.extend_path(&mut path, 2 * MAX_WORD_TOKENS, |_, step, piece| {
            step == node || self.tree.get_tail(step, MAX_WORD_TOKENS).is_continued_by(piece)
        });
        path
    }

    /// Appends at most `max_tokens`, while `should_append` holds for the bytes so far and the next token.
    fn extend_path(
        self,
        path: &mut UnguidedPath,
        max_tokens: usize,
        should_append: impl Fn(&[u8], NodeId, &TokenPiece) -> bool,
    ) {
        for _ in 0..max_tokens {
            let Ok(Some((node, index))) = path.next else { return };
            let Candidate { id, piece, .. } = &self.tree.get_candidates(node)[index];
            if !should_append(&path.bytes, node, piece) {
                return;
            }
            path.bytes.extend(piece.as_bytes());
            let has_step = |child: &NodeId| {
                self.tree.get_step(*child).is_some_and(|step| step.covers(self.sampling.top_k, None))
            };
            path.next = match self.tree.find_child(node, *id) {
                _ if piece.ends_text() || self.tree.get_step(node).is_some_and(|step| step.is_last) => {
                    Ok(None)
                }
                Some(child) if has_step(&child) => Ok(Some((child, self.select_unguided_index(child)))),
                Some(child) => Err(child.into()),
                None => Err(PrefixId { node, token: Some(*id) }),
            };
        }
    }
}

fn join_text(context: &[u8], addition: &[u8]) -> String {
    String::from_utf8_lossy(&[context, addition].concat()).trim().into()
}
