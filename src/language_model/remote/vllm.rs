//! The `/v1/completions` route of vLLM.

use serde_json::{Value, json};

use super::protocol::{ServerProtocol, StepRequest};

pub struct Vllm;

impl ServerProtocol for Vllm {
    fn get_owner(&self) -> &'static str {
        "vllm"
    }

    fn build_request(&self, request: &StepRequest) -> (&'static str, Value) {
        let body = json!({
            "model": request.model_id, "prompt": request.tokens, "max_tokens": 1, "logprobs": request.top_k,
            "return_tokens_as_token_ids": true,
            // These override the model's generation config, in case `--logprobs-mode` applies it.
            "temperature": 1, "top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1,
        });
        ("/v1/completions", body)
    }

    /// The sampled token is included even if it is outside the top k.
    fn parse_logprobs(&self, response: &Value) -> Option<Vec<(u64, f64)>> {
        let entries = response["choices"][0]["logprobs"]["top_logprobs"][0].as_object()?;
        entries
            .iter()
            .map(|(key, logprob)| key.strip_prefix("token_id:")?.parse().ok().zip(logprob.as_f64()))
            .collect()
    }

    fn get_detokenized_key(&self) -> &'static str {
        "prompt"
    }

    fn get_top_k_option(&self) -> Option<&'static str> {
        Some("--max-logprobs")
    }
}
