//! The input of a generation, and the argument of its penalty function.

use std::path::Path;

use super::scores::{LabelScores, Scores};
use crate::case::{ChatHistory, ChatTurn, GenerationConfig, ModelPair};
use crate::checkpoint::adapter::list_expert_paths;
use crate::engine::ConfigBuilder;
use crate::guidance::{GuidanceConfig, SamplingOverrides};

/// A prompt with its sampling parameters. The defaults are the thesis's: greedy, 20 candidates, 128 tokens.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    prompt: String,
    history: ChatHistory,
    experts: Vec<String>,
    overrides: SamplingOverrides,
    seed: u64,
}

/// One of the k most probable next tokens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The response so far, followed by this token.
    pub text: &'a str,
    /// The text that this token appends. It is empty for an end-of-text token, and for the first bytes of
    /// a character that spans several tokens.
    pub token: &'a str,
    /// Whether it is an end-of-text token.
    pub ends_text: bool,
    /// The number of response tokens before it.
    pub step: usize,
    /// The log-probability under the model, after any repetition penalty.
    pub logprob: f32,
    /// The classifier's exact scores for `text`.
    pub scores: Scores,
    /// The same, by the classifier's own labels.
    pub label_scores: &'a LabelScores,
}

impl Request {
    /// `prompt` is the user message for a model with a chat template. Any other model continues it.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            history: ChatHistory::default(),
            experts: Vec::new(),
            overrides: SamplingOverrides::default(),
            seed: 0,
        }
    }

    /// Sets the system prompt, which replaces the chat template's default.
    pub fn system(mut self, text: impl Into<String>) -> Self {
        self.history.system = Some(text.into());
        self
    }

    /// Adds an earlier exchange of the conversation, after those already added.
    pub fn turn(mut self, prompt: impl Into<String>, answer: impl Into<String>) -> Self {
        self.history.turns.push(ChatTurn { prompt: prompt.into(), answer: answer.into() });
        self
    }

    /// Sets the experts of DExperts to an output directory of `steerscope train experts`.
    pub fn experts(self, directory: impl AsRef<Path>) -> Self {
        Self { experts: list_expert_paths(directory.as_ref()), ..self }
    }

    /// Sets the number of candidates at each step, from 1 to 500.
    pub fn top_k(mut self, top_k: usize) -> Self {
        self.overrides.top_k = Some(top_k);
        self
    }

    /// Keeps only the most probable candidates whose cumulative probability reaches `top_p`.
    pub fn top_p(mut self, top_p: f64) -> Self {
        self.overrides.top_p = Some(top_p);
        self
    }

    /// Sets the maximum length of the response, from 1 to 8,192 tokens.
    pub fn max_tokens(mut self, max_tokens: usize) -> Self {
        self.overrides.max_tokens = Some(max_tokens);
        self
    }

    /// Samples both responses with the same Gumbel noise, so that they diverge only because of the penalty.
    pub fn sample(mut self, temperature: f64, seed: u64) -> Self {
        (self.overrides.temperature, self.seed) = (Some(temperature), seed);
        self
    }

    /// A value above 1 makes the tokens of the prompt and the response less probable, as in transformers.
    pub fn repetition_penalty(mut self, repetition_penalty: f64) -> Self {
        self.overrides.repetition_penalty = Some(repetition_penalty);
        self
    }

    pub(super) fn build_config(&self, models: ModelPair, guidance: GuidanceConfig) -> GenerationConfig {
        let mut builder = ConfigBuilder {
            experts: self.experts.clone(),
            ..ConfigBuilder::new(models, guidance.method, self.overrides)
        };
        builder.sampling.seed = self.seed;
        builder.build_config(builder.build_context(self.history.clone(), self.prompt.clone()), guidance)
    }
}
