//! The `/completion` route of llama.cpp's `llama-server`.

use serde_json::{Value, json};

use super::protocol::{ServerLimits, ServerProtocol, StepRequest};
use crate::error::Error;
use crate::progress::ProgressReporter;
use crate::server::JsonServer;

pub struct LlamaServer;

impl ServerProtocol for LlamaServer {
    fn get_owner(&self) -> &'static str {
        "llamacpp"
    }

    fn build_request(&self, request: &StepRequest) -> (&'static str, Value) {
        let body = json!({
            "prompt": request.tokens, "n_predict": 1, "n_probs": request.top_k, "cache_prompt": true,
            "response_fields": ["completion_probabilities"], "samplers": ["top_k"], "top_k": 1,
            // The server omits the probabilities if it samples part of a character. They are computed
            // before any bias, unless the backend samples.
            "logit_bias": [[request.plain_token, 1e4]], "post_sampling_probs": false, "backend_sampling": false,
        });
        ("/completion", body)
    }

    fn parse_logprobs(&self, response: &Value) -> Option<Vec<(u64, f64)>> {
        let entries = response["completion_probabilities"][0]["top_logprobs"].as_array()?;
        entries.iter().map(|entry| entry["id"].as_u64().zip(entry["logprob"].as_f64())).collect()
    }

    fn get_detokenized_key(&self) -> &'static str {
        "content"
    }

    /// Each slot caches one sequence, so more sequences than slots would evict each other.
    fn fetch_limits(
        &self,
        _: &Value,
        server: &JsonServer,
        reporter: &dyn ProgressReporter,
    ) -> Result<ServerLimits, Error> {
        let properties = server.probe_path("/props", reporter)?;
        Ok(ServerLimits {
            context_length: properties["default_generation_settings"]["n_ctx"].as_u64(),
            slot_count: properties["total_slots"].as_u64().unwrap_or(1).clamp(1, 256) as usize,
        })
    }
}
