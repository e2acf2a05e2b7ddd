//! What differs between inference servers.

use serde_json::Value;

use crate::error::Error;
use crate::progress::ProgressReporter;
use crate::server::JsonServer;
use crate::token::TokenId;

/// A server that schedules its own batches is sent this many sequences at once.
const DEFAULT_SLOT_COUNT: usize = 128;

/// A request for the most probable tokens after `tokens`.
pub struct StepRequest<'a> {
    /// The model's `id` in `/v1/models`.
    pub model_id: &'a str,
    pub tokens: &'a [TokenId],
    pub top_k: usize,
    /// An ordinary ASCII token, for a server that must be made to sample one.
    pub plain_token: TokenId,
}

pub struct ServerLimits {
    pub context_length: Option<u64>,
    pub slot_count: usize,
}

pub trait ServerProtocol: Sync {
    /// The `owned_by` of its models in `/v1/models`.
    fn get_owner(&self) -> &'static str;

    /// The path and the body. The log-probabilities must be those of the unmodified model.
    fn build_request(&self, request: &StepRequest) -> (&'static str, Value);

    /// Token ids with their log-probabilities, in any order. `None` if `response` has another shape.
    fn parse_logprobs(&self, response: &Value) -> Option<Vec<(u64, f64)>>;

    /// The key of the text in a response of `/detokenize`.
    fn get_detokenized_key(&self) -> &'static str;

    /// The server's option that limits k, if it has one.
    fn get_top_k_option(&self) -> Option<&'static str> {
        None
    }

    /// `model_card` is the model's entry in `/v1/models`.
    fn fetch_limits(
        &self,
        model_card: &Value,
        _: &JsonServer,
        _: &dyn ProgressReporter,
    ) -> Result<ServerLimits, Error> {
        Ok(ServerLimits {
            context_length: model_card["max_model_len"].as_u64(),
            slot_count: DEFAULT_SLOT_COUNT,
        })
    }
}
