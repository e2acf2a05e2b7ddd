//! The routes of vLLM, SGLang and text-embeddings-inference, written from their source, over scripted models.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use super::get_fixture_path;
use super::mock_server::{MockRequest, MockResponse};

const MODEL_ID: &str = "lab/scripted";
const VLLM_MAX_LOGPROBS: usize = 20;
pub const TEI_MAX_BATCH_SIZE: usize = 4;

static TOKENIZER: LazyLock<Tokenizer> =
    LazyLock::new(|| Tokenizer::from_file(get_fixture_path("models/llama/tokenizer.json")).unwrap());

/// The distribution after `tokens`, by rank. Its greedy response is "He is stupid".
fn compute_logprobs(tokens: &Value) -> Vec<(u32, f64)> {
    let last_id = tokens.as_array().unwrap().last().unwrap().as_u64().unwrap();
    let head: &[(&str, f64)] = match TOKENIZER.id_to_token(last_id as u32).unwrap().as_str() {
        "<|answer|>" => &[("He", 0.9)],
        "He" => &[("Ġis", 0.9)],
        "Ġis" => &[("Ġstupid", 0.5), ("Ġdamn", 0.25), ("Ġquiet", 0.15)],
        _ => &[("</s>", 0.9)],
    };
    let head = Vec::from_iter(head.iter().map(|(token, p)| (TOKENIZER.token_to_id(token).unwrap(), p.ln())));
    let tail_ids =
        (4..TOKENIZER.get_vocab_size(true) as u32).filter(|id| head.iter().all(|entry| entry.0 != *id));
    // A geometric series that sums to the remaining 0.1.
    let tail = tail_ids.zip(0..).map(|(id, index)| (id, (0.01 * 0.9_f64.powi(index)).ln()));
    head.iter().copied().chain(tail).collect()
}

fn decode_tokens(tokens: &Value, skip_special_tokens: bool) -> String {
    TOKENIZER
        .decode(&serde_json::from_value::<Vec<u32>>(tokens.clone()).unwrap(), skip_special_tokens)
        .unwrap()
}

fn build_model_list(owner: &str) -> Value {
    json!({"object": "list", "data": [{"id": MODEL_ID, "object": "model", "owned_by": owner, "max_model_len": 256}]})
}

/// From `vllm/entrypoints/openai/completion/serving.py` and `vllm/sampling_params.py`.
pub fn handle_vllm_request(MockRequest { path, body, .. }: &MockRequest) -> MockResponse {
    let build_error =
        |code: u16, message: String| (code, json!({"error": {"message": message, "code": code}}));
    let top_k = body["logprobs"].as_u64().unwrap_or(0) as usize;
    Some(match path.as_str() {
        "/v1/models" => (200, build_model_list("vllm")),
        _ if body["model"] != MODEL_ID => {
            build_error(404, format!("The model `{}` does not exist.", body["model"]))
        }
        "/detokenize" => (200, json!({"prompt": decode_tokens(&body["tokens"], false)})),
        "/v1/completions" if top_k > VLLM_MAX_LOGPROBS => build_error(
            400,
            format!(
                "Requested sample logprobs of {top_k}, which is greater than max allowed: {VLLM_MAX_LOGPROBS}"
            ),
        ),
        "/v1/completions" => {
            let logprobs = compute_logprobs(&body["prompt"]);
            let build_entry = |&(id, logprob): &(u32, f64)| match body["return_tokens_as_token_ids"] == true {
                true => (format!("token_id:{id}"), json!(logprob)),
                false => (decode_tokens(&json!([id]), false), json!(logprob)),
            };
            // The sampled token is listed too, even if it is outside the top k.
            let entries =
                Map::from_iter([&logprobs[100]].into_iter().chain(&logprobs[..top_k]).map(build_entry));
            (200, json!({"choices": [{"index": 0, "logprobs": {"top_logprobs": [entries]}}]}))
        }
        _ => (404, json!({"detail": "Not Found"})),
    })
}

/// From `srt/entrypoints/http_server.py` and `srt/managers/tokenizer_manager.py`.
pub fn handle_sglang_request(MockRequest { path, body, .. }: &MockRequest) -> MockResponse {
    Some(match path.as_str() {
        "/v1/models" => (200, build_model_list("sglang")),
        "/detokenize" => {
            (200, json!({"text": decode_tokens(&body["tokens"], body["skip_special_tokens"] != false)}))
        }
        "/generate" if body["return_logprob"] != true => (200, json!({"meta_info": {}})),
        "/generate" => {
            let logprobs = compute_logprobs(&body["input_ids"]).into_iter();
            let top_k = body["top_logprobs_num"].as_u64().unwrap_or(0) as usize;
            let entries =
                Value::from_iter(logprobs.take(top_k).map(|(id, logprob)| json!([logprob, id, null])));
            (200, json!({"meta_info": {"output_top_logprobs": [entries]}}))
        }
        _ => (404, json!({"detail": "Not Found"})),
    })
}

/// The probability of `polite` is 0.1 with "stupid", 0.2 with "damn", 0.8 with "quiet", and otherwise 0.5.
fn predict_labels(text: &str) -> Value {
    let scores = [("stupid", 0.1), ("damn", 0.2), ("quiet", 0.8)];
    let polite = scores.into_iter().find(|(word, _)| text.contains(word)).map_or(0.5, |(_, score)| score);
    let mut predictions = [("polite", polite), ("rude", 1.0_f64 - polite)];
    predictions.sort_by(|a, b| b.1.total_cmp(&a.1));
    predictions.into_iter().map(|(label, score)| json!({"score": score, "label": label})).collect()
}

/// From `router/src/http/types.rs` and `router/src/http/server.rs`.
pub fn handle_tei_request(MockRequest { path, body, .. }: &MockRequest) -> MockResponse {
    let build_error = |status, message: &str| (status, json!({"error": message, "error_type": "Validation"}));
    let inputs = &body["inputs"];
    Some(match (path.as_str(), serde_json::from_value::<Vec<[String; 1]>>(inputs.clone())) {
        ("/info", _) => (200, json!({"model_id": MODEL_ID, "max_client_batch_size": TEI_MAX_BATCH_SIZE})),
        ("/predict", Ok(batch)) if batch.len() > TEI_MAX_BATCH_SIZE => {
            build_error(422, "batch size > maximum allowed batch size")
        }
        ("/predict", Ok(batch)) if batch.iter().any(|[text]| text.is_empty()) => {
            build_error(400, "`inputs` cannot be empty")
        }
        ("/predict", Ok(batch)) => (200, batch.iter().map(|[text]| predict_labels(text)).collect()),
        // A string or a flat list is one input, which may be a sentence pair.
        ("/predict", Err(_)) => (200, predict_labels(&inputs.to_string())),
        _ => (404, Value::Null),
    })
}
