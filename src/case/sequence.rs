//! Walks a tree from its root under a config: the token-selection half of the decoding loop.

use super::{GenerationConfig, NodeId, PrefixToken, PrefixTree};
use crate::guidance::{
    Candidate, CandidateRanking, Interval, NucleusFilter, Parameter, SamplingParams, ScorePolicy,
    SelectionResult,
};
use crate::token::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Baseline,
    Guided,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Baseline, Self::Guided];

    pub fn get_name(self) -> &'static str {
        ["Baseline", "Guided"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sequence {
    pub tokens: Vec<SelectedToken>,
    /// The node of the prefix that `tokens` form.
    pub last_node: NodeId,
    pub finish_reason: FinishReason,
}

/// One token of a sequence: the candidate at `candidate_index` in the step of `node`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SelectedToken {
    pub node: NodeId,
    pub candidate_index: usize,
    pub reason: SelectionReason,
    /// The method scores words, and this token continues one.
    pub is_inside_word: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SelectionReason {
    Unguided,
    /// Guidance selected another token than the baseline would.
    Guided,
    /// Retained on the way to a forced token.
    Prefix,
    Forced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FinishReason {
    EndToken,
    Length,
    ContextFull,
    /// The walk reached its `token_limit`.
    TokenLimit,
    /// A model must run at the last node.
    Missing(MissingData),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MissingData {
    /// The top k, with any `required_token` and the scan for any `filter`.
    Candidates { required_token: Option<TokenId>, filter: Option<NucleusFilter> },
    /// The input of the strength predictor.
    PromptScores,
    /// Final scores for this candidate.
    Scores(TokenId),
    /// The evidence for the word that this candidate starts, which depends on the sampling noise.
    Word(TokenId, SamplingParams),
}

impl MissingData {
    /// What the method of `config` needs to compute the penalty of `token`.
    pub fn for_penalty(token: TokenId, config: &GenerationConfig) -> Self {
        if config.guidance.method.scores_words() {
            Self::Word(token, config.sampling)
        } else {
            Self::Scores(token)
        }
    }
}

/// The values of a parameter that give the same sequence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StabilityInterval {
    pub interval: Interval,
    /// A candidate whose exact scores could still move the interval's ends.
    pub unscored_candidate: Option<(NodeId, TokenId)>,
}

impl FinishReason {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::TokenLimit | Self::Missing(_))
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::EndToken => "end of text",
            Self::Length => "length limit",
            Self::ContextFull => "context full",
            Self::TokenLimit | Self::Missing(_) => "unfinished",
        }
    }
}

impl SelectedToken {
    pub fn get_candidate(self, tree: &PrefixTree) -> &Candidate {
        &tree.get_candidates(self.node)[self.candidate_index]
    }
}

impl Sequence {
    pub const EMPTY: Self =
        Self { tokens: Vec::new(), last_node: NodeId::ROOT, finish_reason: FinishReason::TokenLimit };

    /// Selects tokens until a model output is missing, the text ends, or there are `token_limit`.
    pub fn walk(
        tree: &mut PrefixTree,
        config: &GenerationConfig,
        side: Side,
        token_limit: Option<usize>,
    ) -> Self {
        Self::walk_with(tree, config, side, token_limit, |_, _, ranking| ranking.select_token())
    }

    /// As [`Self::walk`], with `select` choosing each guided token.
    pub fn walk_with(
        tree: &mut PrefixTree,
        config: &GenerationConfig,
        side: Side,
        token_limit: Option<usize>,
        select: impl FnMut(&PrefixTree, NodeId, &CandidateRanking) -> SelectionResult,
    ) -> Self {
        let mut sequence = Self::EMPTY;
        sequence.extend_by(tree, config, side, token_limit, select);
        sequence
    }

    /// Continues a walk with the same `config` and `side`, at a cost independent of its length. Only
    /// `last_node`, `finish_reason` and the length stay valid: a later output at an earlier node can shift
    /// that token's `candidate_index`, so walk from the root before reading the candidates.
    pub fn extend_from_tip(&mut self, tree: &mut PrefixTree, config: &GenerationConfig, side: Side) {
        self.extend_by(tree, config, side, None, |_, _, ranking| ranking.select_token());
    }

    fn extend_by(
        &mut self,
        tree: &mut PrefixTree,
        config: &GenerationConfig,
        side: Side,
        token_limit: Option<usize>,
        mut select: impl FnMut(&PrefixTree, NodeId, &CandidateRanking) -> SelectionResult,
    ) {
        let prefix_tokens = if side == Side::Guided { &config.prefix_tokens[..] } else { &[] };
        while !self.finish_reason.is_final()
            && token_limit.is_none_or(|token_limit| self.tokens.len() < token_limit)
        {
            let token = match select_token(
                tree,
                self.last_node,
                config,
                side,
                prefix_tokens.get(self.tokens.len()),
                &mut select,
            ) {
                Ok(token) => token,
                Err(missing_data) => {
                    self.finish_reason = FinishReason::Missing(missing_data);
                    return;
                }
            };
            self.tokens.push(token);
            self.last_node = tree.get_or_insert_child(token.node, token.candidate_index);
            self.finish_reason = match tree.get_step(token.node) {
                _ if token.get_candidate(tree).piece.ends_text() => FinishReason::EndToken,
                Some(step) if step.is_last => FinishReason::ContextFull,
                _ if self.tokens.len() >= config.sampling.max_tokens => FinishReason::Length,
                _ => FinishReason::TokenLimit,
            };
        }
    }

    pub fn walk_both(tree: &mut PrefixTree, config: &GenerationConfig) -> [Self; 2] {
        Side::BOTH.map(|side| Self::walk(tree, config, side, None))
    }

    pub fn iter_nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + Clone {
        self.tokens.iter().map(|token| token.node)
    }

    /// The step that decided the token at `step`, whose marks it shares: the start of its word.
    pub fn find_deciding_step(&self, step: usize) -> usize {
        self.tokens[..=step].iter().rposition(|token| !token.is_inside_word).unwrap_or(step)
    }

    /// Whether guidance or the user chose the token at `step`, or the word that it is in.
    pub fn is_changed(&self, step: usize) -> bool {
        matches!(
            self.tokens[self.find_deciding_step(step)].reason,
            SelectionReason::Guided | SelectionReason::Forced
        )
    }

    /// The first step at which the two sequences differ.
    pub fn find_divergence(&self, other: &Self) -> Option<usize> {
        self.tokens.iter().zip(&other.tokens).position(|(a, b)| a.candidate_index != b.candidate_index)
    }

    /// The interval of `parameter`, within its slider's range, in which this guided sequence is unchanged.
    pub fn compute_stability_interval(
        &self,
        tree: &PrefixTree,
        config: &GenerationConfig,
        parameter: Parameter,
    ) -> StabilityInterval {
        self.compute_stability_intervals(tree, config, &[parameter])[0]
    }

    pub fn compute_stability_intervals(
        &self,
        tree: &PrefixTree,
        config: &GenerationConfig,
        parameters: &[Parameter],
    ) -> Vec<StabilityInterval> {
        let rankings: Vec<_> = self
            .tokens
            .iter()
            .skip(config.prefix_tokens.len())
            .map(|token| (token, tree.get_ranking(token.node, config)))
            .collect();
        let compute_interval = |&parameter: &Parameter| {
            let value = config.guidance.get_value(parameter);
            let slider = Interval::up_to(config.guidance.method.get_scale(parameter).high.max(value));
            let interval = rankings.iter().fold(slider, |within, (token, ranking)| {
                let wins = ranking.find_winning_intervals(
                    token.candidate_index,
                    parameter,
                    within,
                    ScorePolicy::AllowEstimates,
                );
                wins.into_iter()
                    .find(|part| part.contains(value))
                    .unwrap_or(Interval { from: value, to: value })
            });
            let unscored_candidate = rankings.iter().find_map(|(token, ranking)| {
                ranking
                    .find_unscored_candidate(token.candidate_index, parameter, interval)
                    .map(|index| (token.node, ranking.candidates[index].id))
            });
            StabilityInterval { interval, unscored_candidate }
        };
        parameters.iter().map(compute_interval).collect()
    }
}

fn select_token(
    tree: &PrefixTree,
    node: NodeId,
    config: &GenerationConfig,
    side: Side,
    prefix_token: Option<&PrefixToken>,
    select: impl FnOnce(&PrefixTree, NodeId, &CandidateRanking) -> SelectionResult,
) -> Result<SelectedToken, MissingData> {
    let filter = (if side == Side::Guided { NucleusFilter::for_guided } else { NucleusFilter::for_baseline })(
        &config.guidance,
        &config.sampling,
    );
    let missing = MissingData::Candidates {
        required_token: prefix_token.map(|prefix_token| prefix_token.token),
        filter,
    };
    if side == Side::Guided && config.guidance.needs_predicted_strength() {
        return Err(MissingData::PromptScores);
    }
    let step =
        tree.get_step(node).filter(|step| step.covers(config.sampling.top_k, filter)).ok_or(missing)?;
    if let Some(prefix_token) = prefix_token {
        let reason = if prefix_token.is_forced { SelectionReason::Forced } else { SelectionReason::Prefix };
        return Ok(SelectedToken {
            node,
            candidate_index: step.find_candidate(prefix_token.token).ok_or(missing)?,
            reason,
            is_inside_word: false,
        });
    }
    let ranking = tree.get_ranking(node, config);
    let baseline_index = ranking.get_baseline_index();
    match if side == Side::Baseline {
        SelectionResult::Winner(baseline_index)
    } else {
        select(tree, node, &ranking)
    } {
        SelectionResult::Winner(candidate_index) => Ok(SelectedToken {
            node,
            candidate_index,
            reason: if candidate_index == baseline_index {
                SelectionReason::Unguided
            } else {
                SelectionReason::Guided
            },
            is_inside_word: ranking.is_inside_word(),
        }),
        SelectionResult::NeedsScores(index) => {
            Err(MissingData::for_penalty(step.candidates[index].id, config))
        }
        SelectionResult::NeedsScan(_) => Err(missing),
    }
}
