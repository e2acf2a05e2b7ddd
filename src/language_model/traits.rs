//! What the engine requires of a language model, whether it is local or remote.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::checkpoint::chat::ChatMessage;
use crate::error::Error;
use crate::progress::ProgressReporter;
use crate::token::{TokenId, TokenPiece};

/// Converts between a language model's tokens and text.
pub trait ModelTokenizer: Send + Sync {
    fn get_name(&self) -> &str;

    /// The maximum number of tokens in the prompt and the response together.
    fn get_context_length(&self) -> usize;

    /// The tokens that precede the response. Fails if there are none, or if they fill the context.
    fn encode_prompt(
        &self,
        messages: &[ChatMessage],
        template_variables: &BTreeMap<String, Value>,
    ) -> Result<Vec<TokenId>, Error>;

    /// The tokens that append `text` to a response. `is_first` is true if the response is empty.
    fn encode_continuation(&self, text: &str, is_first: bool) -> Result<Vec<TokenId>, Error>;

    /// Omits special tokens.
    fn decode(&self, tokens: &[TokenId]) -> Result<String, Error>;

    /// What `token` appends to a response. `is_first` is true if the response is empty.
    fn token_to_piece(&self, token: TokenId, is_first: bool) -> Result<TokenPiece, Error>;

    /// Whether the chat template reads the variable `name`.
    fn uses_template_variable(&self, _name: &str) -> bool {
        false
    }

    /// Without one, the response continues the prompt's text.
    fn has_chat_template(&self) -> bool {
        false
    }
}

/// Returns the top-k log-probabilities after a batch of prefixes.
pub trait LanguageModel: Send + Sync {
    fn get_tokenizer(&self) -> &dyn ModelTokenizer;

    /// Returns one output for each of `queries`, in the same order.
    fn compute_top_k(
        &mut self,
        queries: &[TopKQuery],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<TopKOutput>, Error>;

    /// Replaces the experts of later queries. `names` are the expert and the anti-expert, the
    /// anti-expert alone, or empty for the built-in pair.
    fn load_experts(
        &mut self,
        _names: &[String],
        _reporter: &dyn ProgressReporter,
    ) -> Result<ExpertsInfo, Error> {
        Err(Error::NoExperts { name: self.get_tokenizer().get_name().into() })
    }

    /// How many sequences it decodes at once, if that is not for the caller to choose.
    fn get_slot_count(&self) -> Option<usize> {
        None
    }

    /// Discards cached computation, so that a benchmark starts cold.
    fn clear_cache(&mut self) {}
}

/// One prefix, and which of the tokens that could follow it to return.
pub struct TopKQuery<'a> {
    /// The prompt, then the response so far.
    pub tokens: Vec<TokenId>,
    pub top_k: usize,
    pub repetition_penalty: f32,
    /// Returned even if they are outside the top k.
    pub required_tokens: &'a [TokenId],
    /// The output has the whole top-p set for each of these.
    pub top_p_values: Vec<f64>,
    /// Whether to return [`TokenLogprobs::expert_logprobs`].
    pub needs_experts: bool,
}

pub struct TopKOutput {
    /// The top k in order of rank, then the required tokens.
    pub tokens: Vec<TokenLogprobs>,
    /// For each of [`TopKQuery::top_p_values`], its top-p set in order of rank.
    pub nuclei: Vec<Vec<TokenLogprobs>>,
    /// Of the whole distribution, in nats. A server does not give it.
    pub entropy: Option<f32>,
}

#[derive(Clone, Copy)]
pub struct TokenLogprobs {
    pub id: TokenId,
    /// In the whole vocabulary, from 1.
    pub rank: u32,
    pub logprob: f32,
    /// Before the repetition penalty, if there is one.
    pub raw_logprob: Option<f32>,
    /// Under the expert, and under the anti-expert.
    pub expert_logprobs: Option<[f32; 2]>,
}

/// Describes a loaded expert and anti-expert.
pub struct ExpertsInfo {
    pub revision: String,
    /// The shortest context length among the language model and its experts.
    pub context_length: usize,
    /// The name of the model that has that context length.
    pub limiting_model: String,
}

impl ExpertsInfo {
    /// Fails unless at least one token can follow a prompt of `token_count` tokens.
    pub fn check_prompt_length(&self, token_count: usize) -> Result<(), Error> {
        let context_length = self.context_length;
        match token_count < context_length {
            true => Ok(()),
            false => {
                Err(Error::PromptTooLong { name: self.limiting_model.clone(), token_count, context_length })
            }
        }
    }
}
