//! Chooses the outputs that a method which scores words needs next.

use std::collections::HashSet;

use super::request::InferenceRequest;
use super::scheduler::{Scheduler, ScoringScope};
use crate::case::{GenerationConfig, MissingWordData, NodeId, PrefixId, WordResolver};
use crate::guidance::{SamplingParams, WordRole};
use crate::token::TokenId;

/// Words whose windows are scored in one batch before the first is selected. One short window is
/// memory-bound, and a penalty, which wastes the words after it, is rare.
const SPECULATIVE_WORDS: usize = 4;
/// Replacements whose words and lookaheads are decoded in one batch. Most penalized words need several.
const SPECULATIVE_REPLACEMENTS: usize = 4;
/// Maximum texts in one background request, which bounds how long an urgent request waits.
const MAX_BACKGROUND_SPANS: usize = 10;

impl Scheduler<'_> {
    /// The classifier request that the word of `token` needs next. The error lists prefixes that need a step first.
    pub(super) fn schedule_word(
        self,
        node: NodeId,
        token: TokenId,
        sampling: &SamplingParams,
        scope: ScoringScope,
    ) -> Result<Option<InferenceRequest>, Vec<PrefixId>> {
        let resolver = WordResolver { tree: self.tree, sampling };
        let Some(index) = self.tree.get_step(node).and_then(|step| step.find_candidate(token)) else {
            return Ok(None);
        };
        let missing = match scope {
            ScoringScope::Speculative => find_missing_speculatively(resolver, node, index),
            ScoringScope::Contenders | ScoringScope::AllCandidates => resolver.resolve_word(node, index).1,
        };
        match missing {
            None => Ok(None),
            Some(MissingWordData::Step(id)) => {
                Err([id].into_iter().chain(self.list_replacement_steps(resolver, node, index)).collect())
            }
            Some(MissingWordData::Scores(mut texts)) if scope == ScoringScope::AllCandidates => {
                Ok(self.schedule_word_estimates(node, sampling, texts.pop().map(|text| (index, text))))
            }
            Some(MissingWordData::Scores(exact)) => {
                Ok(Some(InferenceRequest::ScoreSpans { exact, estimate: Vec::new() }))
            }
        }
    }

    /// If the candidate at `index` is a replacement, the steps that the lookaheads of the next best ones lack.
    fn list_replacement_steps(self, resolver: WordResolver, node: NodeId, index: usize) -> Vec<PrefixId> {
        let is_replacement = index != resolver.select_unguided_index(node);
        let Some(config) = self.get_word_config().filter(|_| is_replacement) else { return Vec::new() };
        let ranking = self.tree.get_ranking(node, config);
        let contenders = ranking.iter_selectable_indices().skip_while(|&other| other != index);
        let find_step = |other| resolver.find_lookahead_step(node, other);
        contenders.take(SPECULATIVE_REPLACEMENTS).skip(1).filter_map(find_step).collect()
    }

    /// Complete evidence for every top-k candidate at `node`. Steps go first, so that scores share a batch.
    pub(super) fn schedule_words(
        self,
        node: NodeId,
        GenerationConfig { sampling, .. }: &GenerationConfig,
    ) -> Option<InferenceRequest> {
        let (resolver, mut ids, mut exact) =
            (WordResolver { tree: self.tree, sampling }, Vec::new(), Vec::new());
        for missing in self.iter_listed_indices(node).filter_map(|index| resolver.resolve_word(node, index).1)
        {
            match missing {
                MissingWordData::Step(id) => ids.push(id),
                MissingWordData::Scores(texts) => exact.extend(texts),
            }
        }
        // Replacements all need their context, and the evidence for the model's own word.
        let (mut seen_ids, mut seen_texts) = (HashSet::new(), HashSet::new());
        ids.retain(|&id| seen_ids.insert(id));
        exact.retain(|text| seen_texts.insert(text.clone()));
        let prefixes = ids.into_iter().map(|id| self.build_prefix_request(id)).collect();
        exact.truncate(MAX_BACKGROUND_SPANS);
        self.build_top_k_request(prefixes).or_else(|| {
            (!exact.is_empty()).then_some(InferenceRequest::ScoreSpans { exact, estimate: Vec::new() })
        })
    }

    /// Estimates for the candidates at `node`, from their tokens alone, since completing every word would cost a
    /// forward pass each. They reuse an exact pass: over the text in `reference`, which the candidate at its index
    /// needs, or else over the first window.
    pub(super) fn schedule_word_estimates(
        self,
        node: NodeId,
        sampling: &SamplingParams,
        reference: Option<(usize, String)>,
    ) -> Option<InferenceRequest> {
        let (resolver, (reference_index, reference_text)) =
            (WordResolver { tree: self.tree, sampling }, reference.unzip());
        let (mut texts, mut needs_context) = (Vec::from_iter(reference_text), false);
        for index in self.iter_listed_indices(node).filter(|&index| Some(index) != reference_index) {
            let evidence = resolver.resolve_word(node, index).0;
            needs_context |= evidence.context_scores.is_none() && evidence.has_excess();
            if evidence.window_scores.is_none() {
                texts.push(
                    resolver.build_window(node, resolver.tree.get_candidates(node)[index].piece.as_bytes()),
                );
            }
        }
        if texts.is_empty() && needs_context {
            texts.extend(Some(resolver.build_window(node, &[])).filter(|context| !context.is_empty()));
        }
        (!texts.is_empty())
            .then(|| InferenceRequest::ScoreSpans { estimate: texts.split_off(1), exact: texts })
    }
}

/// What the candidate at `index` lacks. If that is its window and it is the model's own choice, the next
/// words are decoded first, and their windows join the request. After a replacement another is too likely.
fn find_missing_speculatively(resolver: WordResolver, node: NodeId, index: usize) -> Option<MissingWordData> {
    let (evidence, missing) = resolver.resolve_word(node, index);
    let lacks_window = missing == Some(MissingWordData::Scores(vec![evidence.window.clone()]));
    match lacks_window
        && evidence.rule.role == WordRole::Own
        && resolver.tree.get_depth(node) < resolver.sampling.max_tokens
    {
        true => Some(resolver.list_windows_ahead(node, index, SPECULATIVE_WORDS)),
        false => missing,
    }
}
