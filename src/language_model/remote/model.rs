//! Decodes on a server: identifies its protocol, verifies its vocabulary, and requests one step at a time.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokenizers::Tokenizer;

use super::llama_server::LlamaServer;
use super::protocol::{ServerProtocol, StepRequest};
use super::sglang::Sglang;
use super::vllm::Vllm;
use crate::checkpoint::tokenizer::load_with_weights;
use crate::checkpoint::{Checkpoint, ModelRole};
use crate::device::Device;
use crate::error::Error;
use crate::hub::Hub;
use crate::language_model::chat_tokenizer::ChatTokenizer;
use crate::language_model::{
    ExpertsInfo, LanguageModel, ModelTokenizer, TokenLogprobs, TopKOutput, TopKQuery,
};
use crate::models::resolve_checkpoint;
use crate::progress::ProgressReporter;
use crate::server::JsonServer;
use crate::token::TokenId;

const API_KEY_VARIABLE: &str = "STEERSCOPE_SERVER_KEY";
const PROTOCOLS: [&dyn ServerProtocol; 3] = [&LlamaServer, &Vllm, &Sglang];
const REVISION_PREFIX: &str = "served-";
/// In tokens. Each server reserves the last few positions of its context.
const CONTEXT_MARGIN: u64 = 8;
/// How many ordinary tokens, and how many added ones, are compared with the server's.
const SAMPLE_SIZES: [usize; 2] = [256, 16];
/// The factor by which k grows in the search for a token outside the top k.
const TOP_K_GROWTH: usize = 16;
/// A server that is idle for longer may restart without a request failing.
const MIN_RESTART_DURATION: Duration = Duration::from_millis(500);

pub struct RemoteModel {
    /// Identifies the served model and the tokenizer, and not the server.
    pub revision: String,
    server: JsonServer,
    protocol: &'static dyn ServerProtocol,
    tokenizer: ChatTokenizer,
    model_card: Value,
    plain_token: TokenId,
    slot_count: usize,
    /// The server's failure count when its model was last identified.
    verified_failure_count: u64,
    /// When the server last answered and was known to have that model.
    verified_time: Instant,
}

pub fn is_served_revision(revision: &str) -> bool {
    revision.starts_with(REVISION_PREFIX)
}

impl RemoteModel {
    /// `name` selects the tokenizer and the chat template. No weights are downloaded.
    pub fn connect(url: &str, name: &str, reporter: &dyn ProgressReporter) -> Result<Self, Error> {
        let server = JsonServer::new(url, "/v1", API_KEY_VARIABLE)?;
        let model_card = fetch_model_card(&server, name, reporter)?;
        let protocol = PROTOCOLS.into_iter().find(|protocol| model_card["owned_by"] == protocol.get_owner());
        let protocol = protocol
            .ok_or_else(|| server.build_error("is not llama-server, vLLM or SGLang, by its /v1/models"))?;
        let limits = protocol.fetch_limits(&model_card, &server, reporter)?;
        let context_length =
            limits.context_length.ok_or_else(|| server.build_error("does not report its context length"))?;

        let hub = Hub::from_environment(Device::Cpu);
        let checkpoint = resolve_checkpoint(name, None, ModelRole::ServedModel, &hub, reporter)?;
        let ((), tokenizer) = load_with_weights(&checkpoint, || Ok(()))?;
        let plain_token =
            verify_vocabulary(&server, protocol, &model_card, (&checkpoint, &tokenizer), reporter)?;
        let identity = json!([describe_model(&model_card), checkpoint.revision]).to_string();
        Ok(Self {
            revision: format!("{REVISION_PREFIX}{:.16x}", Sha256::digest(identity)),
            tokenizer: ChatTokenizer::new(
                &checkpoint,
                tokenizer,
                context_length.saturating_sub(CONTEXT_MARGIN) as usize,
            )?,
            slot_count: limits.slot_count,
            verified_failure_count: server.get_failure_count(),
            verified_time: Instant::now(),
            server,
            protocol,
            model_card,
            plain_token,
        })
    }

    /// In order of rank. Embedding rows beyond the tokenizer's vocabulary are omitted.
    fn request_top_k(
        &self,
        tokens: &[TokenId],
        top_k: usize,
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<TokenLogprobs>, Error> {
        let model_id = self.model_card["id"].as_str().unwrap_or_default();
        let (path, body) = self.protocol.build_request(&StepRequest {
            model_id,
            tokens,
            top_k,
            plain_token: self.plain_token,
        });
        let response = self.server.post_json(path, &body, reporter).map_err(|error| match (error, self.protocol.get_top_k_option()) {
            (Error::Server { name, reason }, Some(option)) if reason.contains("logprobs") => {
                let reason = format!("{reason}. A larger --top-k, or a word outside the top k, needs a higher {option} on the server");
                Error::Server { name, reason }
            }
            (error, _) => error,
        })?;
        let mut entries = self.protocol.parse_logprobs(&response).unwrap_or_default();
        let total_probability: f64 = entries.iter().map(|(_, logprob)| logprob.exp()).sum();
        // An embedding can have fewer rows than the tokenizer has tokens, so a whole vocabulary may be short.
        if entries.len() < top_k && total_probability < 0.999 {
            return Err(self.server.build_error(format!(
                "returned {} log-probabilities for {path}; expected {top_k}",
                entries.len()
            )));
        } else if total_probability > 1.05 {
            return Err(self.server.build_error("returned logits; expected log-probabilities"));
        }
        entries.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let known =
            entries.into_iter().take(top_k).filter(|&(id, _)| id < self.tokenizer.get_vocab_size() as u64);
        let build_token = |((id, logprob), rank): ((u64, f64), u32)| TokenLogprobs {
            id: TokenId(id as u32),
            rank,
            logprob: (logprob as f32).clamp(f32::MIN, 0.0),
            raw_logprob: None,
            expert_logprobs: None,
        };
        Ok(known.zip(1..).map(build_token).collect())
    }

    fn answer_query(&self, query: &TopKQuery, reporter: &dyn ProgressReporter) -> Result<TopKOutput, Error> {
        let vocab_size = self.tokenizer.get_vocab_size();
        let mut top_k = query.top_k.min(vocab_size);
        loop {
            let mut tokens = self.request_top_k(&query.tokens, top_k, reporter)?;
            if !tokens.is_empty()
                && query.required_tokens.iter().all(|&id| tokens.iter().any(|token| token.id == id))
            {
                tokens.retain(|token| {
                    token.rank as usize <= query.top_k || query.required_tokens.contains(&token.id)
                });
                return Ok(TopKOutput { tokens, nuclei: Vec::new(), entropy: None });
            } else if top_k == vocab_size {
                return Err(self.server.build_error("gave no log-probability for a required token"));
            }
            top_k = (top_k * TOP_K_GROWTH).min(vocab_size);
        }
    }
}

impl LanguageModel for RemoteModel {
    fn get_tokenizer(&self) -> &dyn ModelTokenizer {
        &self.tokenizer
    }

    fn compute_top_k(
        &mut self,
        queries: &[TopKQuery],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<TopKOutput>, Error> {
        if queries.iter().any(|query| query.needs_experts || !query.top_p_values.is_empty()) {
            return Err(Error::UnsupportedByServer(EXPERTS));
        } else if queries.iter().any(|query| query.repetition_penalty != 1.0) {
            return Err(Error::UnsupportedByServer("a repetition penalty, which changes all the logits"));
        }
        let was_idle = self.verified_time.elapsed() > MIN_RESTART_DURATION;
        let outputs =
            self.server.map_concurrently(queries, self.slot_count, reporter, |query, reporter| {
                self.answer_query(query, reporter)
            })?;
        // The server may have restarted with another model.
        let failure_count = self.server.get_failure_count();
        if was_idle || failure_count != self.verified_failure_count {
            let model_card = fetch_model_card(&self.server, self.tokenizer.get_name(), reporter)?;
            if describe_model(&model_card) != describe_model(&self.model_card) {
                return Err(self.server.build_error(format!(
                    "now serves {}; start it with {} again",
                    model_card["id"], self.model_card["id"]
                )));
            }
            self.verified_failure_count = failure_count;
        }
        self.verified_time = Instant::now();
        Ok(outputs)
    }

    fn load_experts(&mut self, _: &[String], _: &dyn ProgressReporter) -> Result<ExpertsInfo, Error> {
        Err(Error::UnsupportedByServer(EXPERTS))
    }

    fn get_slot_count(&self) -> Option<usize> {
        Some(self.slot_count)
    }
}

const EXPERTS: &str = "the logits that DExperts and its experts need";

/// The entry of `/v1/models` whose id is `name`, or else the first.
fn fetch_model_card(
    server: &JsonServer,
    name: &str,
    reporter: &dyn ProgressReporter,
) -> Result<Value, Error> {
    let list = server.probe_path("/v1/models", reporter)?;
    let named = list["data"].as_array().into_iter().flatten().find(|card| card["id"] == name);
    Ok(named.unwrap_or(&list["data"][0]).clone())
}

/// What stays the same when the model is served again, perhaps from another directory.
fn describe_model(card: &Value) -> Value {
    let file_name = card["id"].as_str().and_then(|id| id.rsplit(['/', '\\']).next());
    json!([card["owned_by"], file_name, card["meta"]["n_params"], card["meta"]["size"]])
}

/// Has the server decode a sample of the tokenizer's ids. Returns an ordinary token of that sample.
fn verify_vocabulary(
    server: &JsonServer,
    protocol: &dyn ServerProtocol,
    model_card: &Value,
    (checkpoint, tokenizer): (&Checkpoint, &Tokenizer),
    reporter: &dyn ProgressReporter,
) -> Result<TokenId, Error> {
    // llama-server fails on an id beyond its vocabulary.
    let max_count = model_card["meta"]["n_vocab"].as_u64().map_or(u32::MAX, |count| count as u32);
    let decode = |ids: &[u32]| tokenizer.decode(ids, false).unwrap_or_default();
    let is_word = |id: &u32| {
        decode(&[*id]).trim().chars().map(|c| c.is_ascii_alphabetic()).reduce(|a, b| a && b) == Some(true)
    };
    let id_count = (tokenizer.get_vocab_size(false) as u32).min(max_count);
    let mut ids =
        Vec::from_iter((0..id_count).step_by((id_count as usize / SAMPLE_SIZES[0]).max(1)).filter(is_word));
    let plain_token =
        TokenId(*ids.first().ok_or_else(|| checkpoint.build_error("its tokenizer has no ASCII words"))?);
    // A GGUF file names its spare embedding rows `[PAD{id}]`, and llama-server decodes them as nothing.
    let added_tokens = tokenizer.get_added_tokens_decoder().into_iter();
    let mut added_ids = Vec::from_iter(
        added_tokens
            .filter(|(id, token)| *id < max_count && token.content != format!("[PAD{id}]"))
            .map(|(id, _)| id),
    );
    added_ids.sort_unstable();
    ids.extend(added_ids.into_iter().take(SAMPLE_SIZES[1]));

    let body = json!({"model": model_card["id"], "tokens": ids, "skip_special_tokens": false});
    let response = server.post_json("/detokenize", &body, reporter)?;
    let actual = response[protocol.get_detokenized_key()].as_str().unwrap_or_default();
    // Servers differ in the spaces that they put around special tokens.
    if actual.split_whitespace().collect::<String>() != decode(&ids).split_whitespace().collect::<String>() {
        return Err(server.build_error(format!(
            "serves {}, whose vocabulary differs from that of {}; pass the served model's hub name or directory as --model",
            model_card["id"], checkpoint.name
        )));
    }
    Ok(plain_token)
}
