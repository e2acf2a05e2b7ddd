//! Assembles a [`GenerationConfig`] for the command line, the library and studies.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::case::{ChatHistory, GenerationConfig, ModelPair, PromptContext};
use crate::checkpoint::chat::get_default_template_variables;
use crate::guidance::{GuidanceConfig, Method, SamplingOverrides, SamplingParams};

/// The settings that do not depend on the prompt or the profile. The fields are those of
/// [`PromptContext`] and [`GenerationConfig`].
pub struct ConfigBuilder {
    pub models: ModelPair,
    pub system: Option<String>,
    pub template_variables: BTreeMap<String, serde_json::Value>,
    pub experts: Vec<String>,
    pub fast: bool,
    pub repetition_penalty: f64,
    pub sampling: SamplingParams,
}

impl ConfigBuilder {
    /// Starts from the sampling defaults of `method`, and applies `overrides`.
    pub fn new(models: ModelPair, method: Method, overrides: SamplingOverrides) -> Self {
        let (sampling, repetition_penalty) = method.resolve_sampling(overrides);
        Self {
            models,
            system: None,
            template_variables: get_default_template_variables(),
            experts: Vec::new(),
            fast: false,
            repetition_penalty,
            sampling,
        }
    }

    /// A system prompt in `history` has priority.
    pub fn build_context(&self, history: ChatHistory, prompt: String) -> Arc<PromptContext> {
        Arc::new(PromptContext {
            system: history.system.or_else(|| self.system.clone()),
            turns: history.turns,
            template_variables: self.template_variables.clone(),
            experts: self.experts.clone(),
            fast: self.fast,
            repetition_penalty: self.repetition_penalty,
            ..PromptContext::new(self.models.clone(), prompt)
        })
    }

    /// `context` comes from [`Self::build_context`], and several configs can share it.
    pub fn build_config(&self, context: Arc<PromptContext>, guidance: GuidanceConfig) -> GenerationConfig {
        GenerationConfig { context, guidance, sampling: self.sampling, prefix_tokens: Vec::new() }
    }
}
