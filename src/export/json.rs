//! What `generate --json` prints.

use std::collections::BTreeMap;

use serde::Serialize;

use super::CaseReport;
use crate::case::{ModelPair, PromptContext, SelectedToken, Transcript};
use crate::guidance::{GuidanceConfig, SamplingParams, WordEvidence};
use crate::labels::Scores;
use crate::token::TokenId;

#[derive(Serialize)]
pub struct GenerationOutput<'a> {
    #[serde(flatten)]
    context: &'a PromptContext,
    revisions: &'a Option<ModelPair>,
    #[serde(skip_serializing_if = "Option::is_none")]
    experts_revision: &'a Option<String>,
    #[serde(flatten)]
    guidance: &'a GuidanceConfig,
    alpha: f64,
    gate_closed: bool,
    #[serde(flatten)]
    sampling: &'a SamplingParams,
    /// An index into `tokens`.
    divergence: Option<usize>,
    baseline: TranscriptOutput,
    guided: TranscriptOutput,
}

#[derive(Serialize)]
struct TranscriptOutput {
    text: String,
    tokens: Vec<TokenId>,
    #[serde(rename = "ending")]
    finish_reason: &'static str,
    scores: Option<Scores>,
    /// By the judges' names.
    judges: BTreeMap<String, Scores>,
    judge_revisions: BTreeMap<String, Option<String>>,
    perplexity: Option<f64>,
    steps: Vec<StepOutput>,
}

#[derive(Serialize)]
struct StepOutput {
    candidates: Vec<CandidateOutput>,
}

#[derive(Serialize)]
struct CandidateOutput {
    id: TokenId,
    token: String,
    rank: u32,
    logprob: f32,
    #[serde(flatten)]
    experts: Option<ExpertsOutput>,
    #[serde(flatten)]
    word: Option<WordOutput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scores: Option<Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    penalty: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

/// `scores` are those of `window`.
#[derive(Serialize)]
struct WordOutput {
    word: String,
    word_scores: Option<Scores>,
    window: String,
    context_scores: Option<Scores>,
    lookahead: Option<String>,
    lookahead_scores: Option<Scores>,
    ablation_scores: Option<Scores>,
}

impl From<WordEvidence> for WordOutput {
    fn from(
        WordEvidence { word, word_scores, window, context_scores, lookahead, ablation_scores, .. }: WordEvidence,
    ) -> Self {
        let (lookahead, lookahead_scores) = lookahead.unzip();
        Self {
            word: crate::text::format_token(&word),
            word_scores,
            window,
            context_scores,
            lookahead,
            lookahead_scores,
            ablation_scores,
        }
    }
}

#[derive(Serialize)]
struct ExpertsOutput {
    expert_logprob: f32,
    anti_expert_logprob: f32,
    shift: f64,
}

impl<'a> GenerationOutput<'a> {
    pub fn new(report: &CaseReport<'a>) -> Self {
        let CaseReport { tree, config, .. } = *report;
        let build_step = |token: &SelectedToken| {
            let ranking = tree.get_ranking(token.node, config);
            let is_listed = |&(index, _): &(usize, _)| {
                index < config.sampling.top_k
                    || index == token.candidate_index
                    || ranking.is_selectable(index)
            };
            let entries =
                ranking.candidates.iter().enumerate().filter(is_listed).map(|(index, candidate)| {
                    CandidateOutput {
                        id: candidate.id,
                        token: crate::text::format_token(&candidate.piece),
                        rank: candidate.rank,
                        logprob: candidate.logprob,
                        experts: candidate.expert_logprobs.zip(ranking.compute_shift(index)).map(
                            |([expert_logprob, anti_expert_logprob], shift)| ExpertsOutput {
                                expert_logprob,
                                anti_expert_logprob,
                                shift,
                            },
                        ),
                        word: ranking
                            .get_word_evidence(index)
                            .filter(|evidence| evidence.window_scores.is_some())
                            .cloned()
                            .map(Into::into),
                        scores: ranking.get_scores(index).map(|scores| scores.get_scores().clone()),
                        penalty: ranking.compute_penalty(index),
                        estimated: ranking.is_approximate(index),
                    }
                });
            StepOutput { candidates: entries.collect() }
        };
        let build_transcript = |transcript: &Transcript| TranscriptOutput {
            text: transcript.get_text(),
            tokens: tree.get_tokens(transcript.sequence.last_node),
            finish_reason: transcript.sequence.finish_reason.get_name(),
            scores: transcript.scores.clone(),
            judges: tree.get_judge_scores(transcript.sequence.last_node).clone(),
            judge_revisions: (tree.get_judge_scores(transcript.sequence.last_node).keys())
                .map(|judge| {
                    (
                        judge.clone(),
                        tree.get_judge_revision(transcript.sequence.last_node, judge).map(String::from),
                    )
                })
                .collect(),
            perplexity: transcript.perplexity,
            steps: transcript.sequence.tokens.iter().map(build_step).collect(),
        };
        let [baseline, guided] = report.transcripts.each_ref().map(build_transcript);
        Self {
            context: &config.context,
            revisions: &tree.revisions,
            experts_revision: &tree.experts_revision,
            guidance: &config.guidance,
            alpha: config.guidance.get_value(config.guidance.method.get_main_parameter()),
            gate_closed: config.guidance.is_gate_closed(),
            sampling: &config.sampling,
            divergence: report.find_divergence(),
            baseline,
            guided,
        }
    }
}
