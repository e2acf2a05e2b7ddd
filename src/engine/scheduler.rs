//! Chooses the next inference request. Each `schedule_*` method returns `None` once the prefix tree has
//! all the data that the method requires.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::request::{InferenceRequest, PrefixRequest, ScoreRequest, TopKRequest};
use crate::case::{
    FinishReason, GenerationConfig, MissingData, NodeId, PrefixId, PrefixTree, Sequence, Sweep, SweepStatus,
    Transcript, WordQuery,
};
use crate::guidance::{Candidate, SelectionResult};
use crate::token::TokenId;

/// Maximum classifier tokens in one background request, which bounds how long an urgent request waits.
const MAX_BACKGROUND_TOKENS: usize = 128;

/// Extra candidates in each classifier batch with `--fast`. The forward pass is memory-bound, so one more
/// row costs little.
const FAST_EXTRA_CANDIDATES: usize = 1;

/// Which candidates of a step are scored when its token is selected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScoringScope {
    /// Only those that could be selected.
    Contenders,
    /// The same, and ahead of time those of the next few words, which is faster for a single prompt.
    Speculative,
    /// Exact scores for the contenders, and estimates for the others.
    AllCandidates,
}

#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub tree: &'a PrefixTree,
    top_k: usize,
    /// The config whose tables are shown. A batch of several configs has none.
    config: Option<&'a GenerationConfig>,
}

impl<'a> Scheduler<'a> {
    pub fn new(tree: &'a PrefixTree, config: &'a GenerationConfig) -> Self {
        Self { tree, top_k: config.sampling.top_k, config: Some(config) }
    }

    /// For the sequences of several configs, the largest of whose k is `top_k`.
    pub fn for_batch(tree: &'a PrefixTree, top_k: usize) -> Self {
        Self { tree, top_k, config: None }
    }

    /// The config, if its method scores words.
    pub(super) fn get_word_config(self) -> Option<&'a GenerationConfig> {
        self.config.filter(|config| config.guidance.method.scores_words())
    }

    /// Extends `sequences` until all have finished, then scores their whole texts.
    pub fn schedule_generation<'s>(
        self,
        sequences: impl IntoIterator<Item = &'s Sequence> + Clone,
        scope: ScoringScope,
    ) -> Option<InferenceRequest> {
        self.schedule_next_step(sequences.clone(), scope).or_else(|| self.schedule_final_scores(sequences))
    }

    /// Extends the unfinished `sequences`. Scoring has priority, so that they all join one top-k batch.
    pub fn schedule_next_step<'s>(
        self,
        sequences: impl IntoIterator<Item = &'s Sequence>,
        scope: ScoringScope,
    ) -> Option<InferenceRequest> {
        let missing = sequences.into_iter().filter_map(|sequence| {
            let FinishReason::Missing(missing_data) = sequence.finish_reason else { return None };
            Some((sequence.last_node, missing_data))
        });
        self.schedule_requests(missing, scope)
    }

    /// All classifier requests that `sequences` need now, at most one for each node. A finished sequence
    /// needs the scores of its whole text. If there are none, one top-k request for all of them.
    pub fn collect_requests<'s>(
        self,
        sequences: impl Iterator<Item = &'s Sequence> + Clone,
    ) -> Vec<InferenceRequest> {
        let (mut requests, mut requested_nodes) = (Vec::new(), HashSet::new());
        for &Sequence { last_node, finish_reason, .. } in sequences.clone() {
            if let FinishReason::Missing(MissingData::Scores(token)) = finish_reason
                && requested_nodes.insert(last_node)
            {
                requests.push(self.build_score_request(last_node, token, ScoringScope::Contenders));
            } else if let FinishReason::Missing(MissingData::Word(token, sampling)) = finish_reason {
                let request = self.schedule_word(last_node, token, &sampling, ScoringScope::Contenders);
                requests.extend(request.ok().flatten());
            } else if finish_reason.is_final() && requested_nodes.insert(last_node) {
                requests.extend(self.schedule_sequence_scores(last_node));
            }
        }
        if requests.is_empty() {
            requests.extend(self.schedule_next_step(sequences, ScoringScope::Contenders));
        }
        requests
    }

    /// The first classifier request that `missing` needs, or else one top-k request for all of it.
    pub fn schedule_requests(
        self,
        missing: impl IntoIterator<Item = (NodeId, MissingData)>,
        scope: ScoringScope,
    ) -> Option<InferenceRequest> {
        let (mut prefixes, mut prefix_indices) = (Vec::new(), HashMap::new());
        for (node, missing_data) in missing {
            let (ids, required_token, filter) = match missing_data {
                MissingData::Scores(token) => return Some(self.build_score_request(node, token, scope)),
                MissingData::Word(token, sampling) => match self.schedule_word(node, token, &sampling, scope)
                {
                    Ok(None) => continue,
                    Ok(request) => return request,
                    Err(ids) => (ids, None, None),
                },
                MissingData::PromptScores if self.tree.prompt_scores.is_none() => {
                    return Some(InferenceRequest::ScorePrompt);
                }
                MissingData::PromptScores => continue,
                MissingData::Candidates { required_token, filter } => {
                    (vec![node.into()], required_token, filter)
                }
            };
            for id in ids {
                let index = *prefix_indices.entry(id).or_insert_with(|| {
                    prefixes.push(self.build_prefix_request(id));
                    prefixes.len() - 1
                });
                let prefix = &mut prefixes[index];
                prefix.required_tokens.extend(required_token);
                prefix.filters.extend(filter.filter(|filter| !prefix.filters.contains(filter)));
            }
        }
        self.build_top_k_request(prefixes)
    }

    pub(super) fn build_top_k_request(self, prefixes: Vec<PrefixRequest>) -> Option<InferenceRequest> {
        let experts_revision = self.tree.experts_revision.clone();
        (!prefixes.is_empty()).then_some(InferenceRequest::TopK(TopKRequest {
            top_k: self.top_k,
            prefixes,
            experts_revision,
        }))
    }

    pub(super) fn build_prefix_request(self, id: PrefixId) -> PrefixRequest {
        // Stored candidates outside the top k are requested again, so that they get expert log-probabilities.
        let stored = self.tree.get_candidates(id.node).iter().skip(self.top_k).filter(|_| id.token.is_none());
        let mut tokens = self.tree.get_tokens(id.node);
        tokens.extend(id.token);
        PrefixRequest {
            id,
            tokens,
            required_tokens: stored.map(|candidate| candidate.id).collect(),
            filters: Vec::new(),
        }
    }

    pub(super) fn iter_listed_indices(self, node: NodeId) -> impl Iterator<Item = usize> {
        self.tree.get_step(node).into_iter().flat_map(move |step| step.iter_listed_indices(self.top_k))
    }

    fn iter_top_k(self, node: NodeId) -> impl Iterator<Item = &'a Candidate> {
        self.iter_listed_indices(node).map(move |index| &self.tree.get_candidates(node)[index])
    }

    /// The top-k candidates that have no scores, or only estimates.
    fn iter_pending_tokens(self, node: NodeId) -> impl Iterator<Item = TokenId> {
        self.iter_top_k(node)
            .filter(|candidate| candidate.get_final_scores().is_none())
            .map(|candidate| candidate.id)
    }

    /// The next output that the penalty of `token` needs.
    pub fn schedule_penalty(
        self,
        node: NodeId,
        token: TokenId,
        scope: ScoringScope,
    ) -> Option<InferenceRequest> {
        self.schedule_requests([(node, MissingData::for_penalty(token, self.config?))], scope)
    }

    /// Exact scores for `token`, and estimates for other candidates as `scope` allows.
    fn build_score_request(self, node: NodeId, token: TokenId, scope: ScoringScope) -> InferenceRequest {
        let estimate_count = match scope {
            ScoringScope::AllCandidates => usize::MAX,
            ScoringScope::Contenders | ScoringScope::Speculative if self.tree.context.fast => {
                FAST_EXTRA_CANDIDATES
            }
            ScoringScope::Contenders | ScoringScope::Speculative => 0,
        };
        let unscored =
            self.iter_top_k(node).filter(|candidate| candidate.scores.is_none() && candidate.id != token);
        let estimate: Vec<_> = unscored.take(estimate_count).map(|candidate| candidate.id).collect();
        let remaining =
            self.iter_pending_tokens(node).filter(|id| *id != token && !estimate.contains(id)).collect();
        let tokens = self.tree.get_tokens(node);
        InferenceRequest::ScoreCandidates(ScoreRequest {
            node,
            tokens,
            exact: vec![token],
            estimate,
            remaining,
        })
    }

    /// Scores, exact or estimated, for every top-k candidate at `node`.
    pub fn schedule_estimates(self, node: NodeId) -> Option<InferenceRequest> {
        if let Some(config) = self.get_word_config() {
            return self.schedule_word_estimates(node, &config.sampling, None);
        }
        let candidate = self.iter_top_k(node).find(|candidate| candidate.scores.is_none())?;
        Some(self.build_score_request(node, candidate.id, ScoringScope::AllCandidates))
    }

    pub fn has_all_estimates(self, node: NodeId) -> bool {
        self.schedule_estimates(node).is_none()
    }

    /// Exact scores for every top-k candidate at `node`.
    pub fn schedule_exact_scores(self, node: NodeId) -> Option<InferenceRequest> {
        if let Some(config) = self.get_word_config() {
            return self.schedule_words(node, config);
        }
        // Each text has the prefix, the candidate and two special tokens.
        let batch_size = (MAX_BACKGROUND_TOKENS / (self.tree.get_depth(node) + 3)).max(1);
        let exact: Vec<_> = self.iter_pending_tokens(node).take(batch_size).collect();
        (!exact.is_empty()).then(|| {
            let tokens = self.tree.get_tokens(node);
            InferenceRequest::ScoreCandidates(ScoreRequest {
                node,
                tokens,
                exact,
                estimate: Vec::new(),
                remaining: Vec::new(),
            })
        })
    }

    pub fn has_all_exact_scores(self, node: NodeId) -> bool {
        self.schedule_exact_scores(node).is_none()
    }

    /// Enough exact scores to determine the token that `config` would select at `node`, which need not be
    /// on its guided sequence.
    pub fn schedule_selection(
        self,
        node: NodeId,
        config: &GenerationConfig,
        scope: ScoringScope,
    ) -> Option<InferenceRequest> {
        let ranking = self.tree.get_ranking(node, config);
        match ranking.select_token() {
            SelectionResult::Winner(_) => None,
            SelectionResult::NeedsScores(index) => self.schedule_requests(
                [(node, MissingData::for_penalty(ranking.candidates[index].id, config))],
                scope,
            ),
            SelectionResult::NeedsScan(filter) => {
                let missing_data = MissingData::Candidates { required_token: None, filter: Some(filter) };
                self.schedule_requests([(node, missing_data)], scope)
            }
        }
    }

    /// The scores of the whole text at `node`.
    pub fn schedule_sequence_scores(self, node: NodeId) -> Option<InferenceRequest> {
        let build_request =
            || InferenceRequest::ScoreSequence { node, text: self.tree.get_text(node), ablated_word: None };
        self.tree.get_sequence_scores(node).is_none().then(build_request)
    }

    /// The scores of the whole text of each finished sequence.
    pub fn schedule_final_scores<'s>(
        self,
        sequences: impl IntoIterator<Item = &'s Sequence>,
    ) -> Option<InferenceRequest> {
        let mut finished = sequences.into_iter().filter(|sequence| sequence.finish_reason.is_final());
        finished.find_map(|sequence| self.schedule_sequence_scores(sequence.last_node))
    }

    /// The scores of the text at `node` with each word left out in turn, the last word first.
    pub fn schedule_word_ablations(self, node: NodeId) -> Option<InferenceRequest> {
        self.schedule_sequence_scores(node).or_else(|| {
            let text = self.tree.get_text(node);
            let is_scored = |word: &Range<usize>| {
                self.tree.get_word_ablations(node).iter().any(|ablation| ablation.word == *word)
            };
            let word = text
                .unicode_word_indices()
                .rev()
                .map(|(start, word)| start..start + word.len())
                .find(|word| !is_scored(word))?;
            Some(InferenceRequest::ScoreSequence { node, text, ablated_word: Some(word) })
        })
    }

    /// What an export needs: both sequences with their scores, then exact scores at `shown_nodes`.
    /// Returns `(request, completed_node_count, total_node_count)`.
    pub fn schedule_export(
        transcripts: &[Transcript; 2],
        tree: &PrefixTree,
        config: &GenerationConfig,
        shown_nodes: &[NodeId],
    ) -> Option<(InferenceRequest, usize, usize)> {
        let (scheduler, scope) = (Scheduler::new(tree, config), ScoringScope::Contenders);
        let schedule_node = |&node: &NodeId| {
            scheduler
                .schedule_exact_scores(node)
                .or_else(|| scheduler.schedule_selection(node, config, scope))
        };
        let request = scheduler
            .schedule_generation(transcripts.iter().map(|transcript| &transcript.sequence), scope)
            .or_else(|| shown_nodes.iter().find_map(schedule_node))?;
        let completed_count =
            shown_nodes.iter().filter(|&&node| scheduler.has_all_exact_scores(node)).count();
        Some((request, completed_count, shown_nodes.len()))
    }

    /// The steps along `text`, starting at `node`. `query` is `None` until `text` is tokenized.
    pub fn schedule_word_query(
        self,
        node: NodeId,
        text: &str,
        query: Option<&WordQuery>,
    ) -> Option<InferenceRequest> {
        match query {
            None => Some(InferenceRequest::Tokenize { text: text.into(), is_first: node == NodeId::ROOT }),
            Some(query) => self.schedule_requests(query.missing_data, ScoringScope::Contenders),
        }
    }

    pub fn schedule_sweep(self, sweep: &Sweep) -> Option<InferenceRequest> {
        let probe = sweep.probe.as_ref().map(|(_, sequence)| sequence);
        match sweep.status {
            SweepStatus::NeedsSequence => self.schedule_generation(probe, ScoringScope::Contenders),
            SweepStatus::NeedsScores(node, token) => {
                self.schedule_penalty(node, token, ScoringScope::Contenders)
            }
            SweepStatus::NeedsUpdate | SweepStatus::Finished => None,
        }
    }
}
