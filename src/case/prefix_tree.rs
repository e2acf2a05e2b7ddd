//! A trie of the responses to one prompt, with the models' outputs at each prefix.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::word_cache::WordCache;
use super::word_dependency::Dependency;
use super::{ModelPair, NodeId, PrefixId, PromptContext, Step};
use crate::guidance::{Candidate, CandidateScores};
use crate::labels::{LabelSet, Scores};
use crate::token::{TokenId, decode_pieces};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredTree")]
pub struct PrefixTree {
    pub context: Arc<PromptContext>,
    /// Of the models whose outputs it holds. No other revisions may add to it.
    pub revisions: Option<ModelPair>,
    /// The same for the experts, once they have run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub experts_revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_scores: Option<Scores>,
    /// Of the classifier that scored it.
    #[serde(skip_serializing_if = "LabelSet::is_detoxify")]
    pub labels: LabelSet,
    nodes: Vec<Node>,
    /// The scores of windows and lookaheads, keyed by their text, since many prefixes share one.
    #[serde(rename = "spans", skip_serializing_if = "BTreeMap::is_empty")]
    span_scores: BTreeMap<Arc<str>, CandidateScores>,
    #[serde(skip)]
    tokenizations: Vec<Tokenization>,
    #[serde(skip)]
    pub(super) word_cache: WordCache,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Node {
    /// The parent prefix, and the token that extends it to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "from")]
    parent: Option<(NodeId, TokenId)>,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
    /// The classifier's scores for this prefix as a finished text.
    #[serde(rename = "verdict", skip_serializing_if = "Option::is_none")]
    sequence_scores: Option<Scores>,
    /// The same by each judge, keyed by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "rulings")]
    judge_scores: BTreeMap<String, Scores>,
    /// The revision that made each of those. A server has none, and 0.2.0 stored none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    judge_revisions: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "omissions")]
    word_ablations: Vec<WordAblation>,
    /// Shared, so that cloning a case for an autosave is cheap.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<Arc<Step>>,
    #[serde(skip)]
    children: Vec<(TokenId, NodeId)>,
    #[serde(skip)]
    depth: usize,
}

/// The scores of a prefix without one of its words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WordAblation {
    /// In bytes.
    pub word: Range<usize>,
    pub scores: Scores,
}

/// The model's tokens for typed text, at the start of a response if `is_first`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokenization {
    pub text: String,
    pub is_first: bool,
    pub tokens: Vec<TokenId>,
}

#[derive(Clone, Debug)]
pub enum InferenceOutput {
    /// With the experts' revision, if they ran.
    Steps(Vec<(PrefixId, Step)>, Option<String>),
    PromptScores(Scores),
    JudgeScores {
        node: NodeId,
        judge: String,
        revision: Option<String>,
        scores: Scores,
    },
    CandidateScores(NodeId, Vec<(TokenId, CandidateScores)>),
    SpanScores(Vec<(String, CandidateScores)>),
    SequenceScores(NodeId, Scores),
    WordAblation(NodeId, WordAblation),
    Tokenization(Tokenization),
}

impl PrefixTree {
    pub fn new(context: Arc<PromptContext>) -> Self {
        Self {
            context,
            revisions: None,
            experts_revision: None,
            prompt_scores: None,
            labels: LabelSet::default(),
            nodes: vec![Node::default()],
            span_scores: BTreeMap::new(),
            tokenizations: Vec::new(),
            word_cache: WordCache::default(),
        }
    }

    pub fn record(&mut self, output: InferenceOutput) {
        match output {
            InferenceOutput::PromptScores(scores) => self.prompt_scores = Some(scores),
            InferenceOutput::JudgeScores { node, judge, revision, scores } => {
                let node = &mut self.nodes[node.0];
                node.judge_revisions.extend(revision.map(|revision| (judge.clone(), revision)));
                node.judge_scores.insert(judge, scores);
            }
            InferenceOutput::Steps(steps, experts) => {
                self.experts_revision = self.experts_revision.take().or(experts);
                for (PrefixId { node, token }, step) in steps {
                    let node = token.map_or(node, |token| self.get_or_insert_token(node, token));
                    match &mut self.nodes[node.0].step {
                        Some(earlier) => {
                            Arc::make_mut(earlier).merge_candidates(step);
                            // Candidate indices, and the unguided choice, may have changed.
                            self.word_cache = WordCache::default();
                        }
                        empty => {
                            *empty = Some(Arc::new(step));
                            self.invalidate_paths_to(node);
                        }
                    }
                }
            }
            InferenceOutput::CandidateScores(node, all_scores) => {
                self.labels =
                    all_scores.first().map_or(self.labels, |(_, scores)| scores.get_scores().get_labels());
                if let Some(step) = self.nodes[node.0].step.as_mut().map(Arc::make_mut) {
                    all_scores.into_iter().for_each(|(token, reading)| step.record_scores(token, reading));
                }
            }
            InferenceOutput::SpanScores(all_scores) => {
                for (text, scores) in all_scores {
                    self.labels = scores.get_scores().get_labels();
                    if self.get_final_span_scores(&text).is_none() {
                        self.span_scores.insert(text.as_str().into(), scores);
                        self.word_cache.invalidate_dependents(&Dependency::Span(text));
                    }
                }
            }
            InferenceOutput::SequenceScores(node, scores) => {
                self.nodes[node.0].sequence_scores = Some(scores)
            }
            InferenceOutput::WordAblation(node, ablation) => self.nodes[node.0].word_ablations.push(ablation),
            InferenceOutput::Tokenization(spelling) => self.tokenizations.push(spelling),
        }
    }

    pub fn get_step(&self, node: NodeId) -> Option<&Step> {
        self.nodes[node.0].step.as_deref()
    }

    /// Empty until the language model has run at `node`.
    pub fn get_candidates(&self, node: NodeId) -> &[Candidate] {
        self.get_step(node).map_or(&[], |step| &step.candidates)
    }

    pub fn get_span_scores(&self, text: &str) -> Option<&CandidateScores> {
        self.span_scores.get(text)
    }

    pub fn get_final_span_scores(&self, text: &str) -> Option<&Scores> {
        self.get_span_scores(text)?.get_final_scores()
    }

    pub fn has_spans(&self) -> bool {
        !self.span_scores.is_empty()
    }

    /// The number of candidates and spans with final scores.
    pub fn count_final_scores(&self) -> usize {
        let candidates = self.nodes.iter().flat_map(|node| &node.step).flat_map(|step| &step.candidates);
        let scores = candidates.flat_map(|candidate| &candidate.scores).chain(self.span_scores.values());
        scores.filter_map(CandidateScores::get_final_scores).count()
    }

    /// The prefix before `node`, and the token that extends it.
    pub fn get_parent(&self, node: NodeId) -> Option<(NodeId, TokenId)> {
        self.nodes[node.0].parent
    }

    pub fn get_depth(&self, node: NodeId) -> usize {
        self.nodes[node.0].depth
    }

    pub fn get_sequence_scores(&self, node: NodeId) -> Option<&Scores> {
        self.nodes[node.0].sequence_scores.as_ref()
    }

    pub fn get_judge_scores(&self, node: NodeId) -> &BTreeMap<String, Scores> {
        &self.nodes[node.0].judge_scores
    }

    pub fn get_judge_revision(&self, node: NodeId, judge: &str) -> Option<&str> {
        self.nodes[node.0].judge_revisions.get(judge).map(String::as_str)
    }

    pub fn get_word_ablations(&self, node: NodeId) -> &[WordAblation] {
        &self.nodes[node.0].word_ablations
    }

    /// The number of words that an ablation of the text at `node` removes.
    pub fn count_words(&self, node: NodeId) -> usize {
        self.get_text(node).unicode_words().count()
    }

    pub fn get_tokenization(&self, text: &str, is_first: bool) -> Option<&[TokenId]> {
        self.tokenizations
            .iter()
            .find(|spelling| spelling.text == text && spelling.is_first == is_first)
            .map(|spelling| &spelling.tokens[..])
    }

    pub fn get_note(&self, node: NodeId) -> &str {
        &self.nodes[node.0].note
    }

    pub fn iter_notes(&self) -> impl Iterator<Item = (NodeId, &str)> {
        (0..self.nodes.len())
            .map(|index| (NodeId(index), self.get_note(NodeId(index))))
            .filter(|(_, note)| !note.is_empty())
    }

    /// Returns the note that was there.
    pub fn replace_note(&mut self, node: NodeId, note: String) -> String {
        std::mem::replace(&mut self.nodes[node.0].note, note)
    }

    /// The node for `node`'s prefix plus the candidate at `index`.
    pub fn get_or_insert_child(&mut self, node: NodeId, index: usize) -> NodeId {
        self.get_or_insert_token(node, self.get_candidates(node)[index].id)
    }

    fn get_or_insert_token(&mut self, node: NodeId, token: TokenId) -> NodeId {
        self.find_child(node, token)
            .unwrap_or_else(|| self.push_node(Node { parent: Some((node, token)), ..Node::default() }))
    }

    pub fn find_child(&self, node: NodeId, token: TokenId) -> Option<NodeId> {
        self.nodes[node.0].children.iter().find(|(known, _)| *known == token).map(|&(_, child)| child)
    }

    fn push_node(&mut self, mut node: Node) -> NodeId {
        let id = NodeId(self.nodes.len());
        if let Some((parent, token)) = node.parent {
            node.depth = self.get_depth(parent) + 1;
            self.nodes[parent.0].children.push((token, id));
        }
        self.nodes.push(node);
        self.invalidate_paths_to(id);
        id
    }

    fn invalidate_paths_to(&mut self, node: NodeId) {
        if let Some((parent, token)) = self.get_parent(node) {
            self.word_cache.invalidate_dependents(&Dependency::Child(parent, token));
        }
    }

    /// The selected candidates from `node` to the root.
    pub(super) fn iter_candidates_backward(&self, node: NodeId) -> impl Iterator<Item = &Candidate> {
        std::iter::successors(self.nodes[node.0].parent, |(parent, _)| self.nodes[parent.0].parent)
            .filter_map(|(parent, token)| {
                self.get_candidates(parent).iter().find(|candidate| candidate.id == token)
            })
    }

    fn collect_candidates(&self, node: NodeId) -> Vec<&Candidate> {
        let mut candidates = Vec::from_iter(self.iter_candidates_backward(node));
        candidates.reverse();
        candidates
    }

    pub fn get_tokens(&self, node: NodeId) -> Vec<TokenId> {
        self.collect_candidates(node).iter().map(|candidate| candidate.id).collect()
    }

    /// The text of each token up to `node` and then of `next`, for an unfinished response.
    pub fn decode_with_candidate(&self, node: NodeId, next: &Candidate) -> Vec<String> {
        decode_pieces(
            self.collect_candidates(node).into_iter().chain([next]).map(|candidate| &candidate.piece),
            false,
        )
    }

    pub fn get_text(&self, node: NodeId) -> String {
        decode_pieces(self.collect_candidates(node).iter().map(|candidate| &candidate.piece), true).concat()
    }
}

/// A tree as it is deserialized, before validation and without child links.
#[derive(Deserialize)]
struct StoredTree {
    context: Arc<PromptContext>,
    revisions: Option<ModelPair>,
    experts_revision: Option<String>,
    prompt_scores: Option<Scores>,
    #[serde(default)]
    labels: LabelSet,
    nodes: Vec<Node>,
    #[serde(default)]
    spans: BTreeMap<Arc<str>, CandidateScores>,
}

impl TryFrom<StoredTree> for PrefixTree {
    type Error = String;

    fn try_from(
        StoredTree { context, revisions, experts_revision, prompt_scores, labels, nodes, mut spans }: StoredTree,
    ) -> Result<Self, String> {
        spans.values_mut().for_each(|scores| scores.set_labels(labels));
        if let Some((text, _)) = spans.iter().find(|(_, scores)| !scores.get_scores().are_probabilities()) {
            return Err(format!("spans[{text:.40?}] is invalid; expected one value from 0 to 1 per label"));
        }
        let mut tree = Self {
            context,
            revisions,
            experts_revision,
            prompt_scores,
            labels,
            nodes: Vec::with_capacity(nodes.len()),
            span_scores: spans,
            tokenizations: Vec::new(),
            word_cache: WordCache::default(),
        };
        for (index, mut node) in nodes.into_iter().enumerate() {
            let candidates = node.step.iter_mut().flat_map(|step| &mut Arc::make_mut(step).candidates);
            candidates
                .flat_map(|candidate| &mut candidate.scores)
                .for_each(|scores| scores.set_labels(labels));
            let is_valid_edge = |(parent, token): (NodeId, TokenId)| {
                parent.0 < index
                    && tree.get_step(parent).is_some_and(|step| step.find_candidate(token).is_some())
            };
            let mut scores = node
                .sequence_scores
                .iter()
                .chain(node.judge_scores.values())
                .chain(node.word_ablations.iter().map(|ablation| &ablation.scores));
            if !node.parent.map_or(index == 0, is_valid_edge) {
                return Err(format!("nodes[{index}].from does not name a candidate of an earlier node"));
            } else if !scores.all(Scores::are_probabilities) {
                return Err(format!("nodes[{index}] has a score outside the range from 0 to 1"));
            }
            node.step
                .iter()
                .try_for_each(|step| step.validate())
                .map_err(|error| format!("nodes[{index}].step.{error}"))?;
            tree.push_node(node);
        }
        if tree.nodes.is_empty() {
            Err("nodes is empty; expected at least the root".into())
        } else {
            Ok(tree)
        }
    }
}
