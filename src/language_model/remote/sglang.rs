//! The `/generate` route of SGLang.

use serde_json::{Value, json};

use super::protocol::{ServerProtocol, StepRequest};

pub struct Sglang;

impl ServerProtocol for Sglang {
    fn get_owner(&self) -> &'static str {
        "sglang"
    }

    fn build_request(&self, request: &StepRequest) -> (&'static str, Value) {
        // Its log-probabilities come after the temperature and the penalties.
        let body = json!({
            "input_ids": request.tokens, "return_logprob": true, "top_logprobs_num": request.top_k,
            "sampling_params": {"max_new_tokens": 1, "temperature": 1, "repetition_penalty": 1},
        });
        ("/generate", body)
    }

    /// Each entry is `[logprob, token id, text]`.
    fn parse_logprobs(&self, response: &Value) -> Option<Vec<(u64, f64)>> {
        let entries = response["meta_info"]["output_top_logprobs"][0].as_array()?;
        entries.iter().map(|entry| entry[1].as_u64().zip(entry[0].as_f64())).collect()
    }

    fn get_detokenized_key(&self) -> &'static str {
        "text"
    }
}
