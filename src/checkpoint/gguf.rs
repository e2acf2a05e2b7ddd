//! Reads a GGUF file as the transformers model that it was converted from.

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{Content, Value as GgufValue};
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use candle_core::{DType, Result, bail};
use serde_json::{Value, json};
use tokenizers::models::ModelWrapper;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::{AddedToken, Tokenizer};

use super::weights::{StorageType, TensorInfo, TensorLocation, Weights};

const TENSOR_NAMES: [(&str, &str); 14] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];
/// The metadata declares at most three EOS tokens. llama.cpp also stops at these.
const EOS_TOKENS: [&str; 6] =
    ["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|end|>", "<|endoftext|>"];
const TOKEN_TYPE_NORMAL: i32 = 1;
/// An added token that is not special, such as Qwen3's `<think>`.
const TOKEN_TYPE_USER_DEFINED: i32 = 4;

pub struct GgufFile {
    file: Arc<File>,
    content: Content,
}

impl GgufFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        const SUPPORTED_TYPES: &str = "Q4_0 to Q5_1, Q4_K to Q6_K, Q8_0 and floats";
        let file = File::open(path)?;
        let content = match Content::read(&mut BufReader::new(&file)) {
            Ok(content) => content,
            Err(error) => bail!(
                "cannot parse the GGUF header ({error}); the supported tensor types are {SUPPORTED_TYPES}"
            ),
        };
        let gguf = Self { file: file.into(), content };

        if let Some(info) = gguf.content.tensor_infos.values().find(|info| !is_supported(info.ggml_dtype)) {
            bail!("a tensor has type {:?}; expected {SUPPORTED_TYPES}, as in a Q4_K_M file", info.ggml_dtype);
        } else if gguf.get_metadata("split.count").as_u64() > Some(1) {
            bail!("split.count is greater than 1; merge the shards with `llama-gguf-split --merge`");
        }
        Ok(gguf)
    }

    fn get_metadata(&self, key: &str) -> Value {
        match self.content.metadata.get(key) {
            Some(GgufValue::String(text)) => json!(text),
            Some(GgufValue::F32(number)) => json!(number),
            Some(GgufValue::I32(number)) => json!(number),
            other => json!(other.and_then(|number| number.to_u64().ok())),
        }
    }

    fn get_array(&self, key: &str) -> &[GgufValue] {
        self.content.metadata.get(key).and_then(|list| list.to_vec().ok()).map_or(&[], Vec::as_slice)
    }

    fn get_token(&self, id: usize) -> Option<&str> {
        self.get_array("tokenizer.ggml.tokens").get(id)?.to_string().ok().map(String::as_str)
    }

    pub(super) fn build_config(&self) -> Value {
        let architecture = self.get_metadata("general.architecture");
        let get_model_metadata =
            |key: &str| self.get_metadata(&format!("{}.{key}", architecture.as_str().unwrap_or_default()));
        let vocab_size = self.get_array("tokenizer.ggml.tokens").len();
        let declared_ids = ["eos", "eot", "eom"]
            .map(|role| self.get_metadata(&format!("tokenizer.ggml.{role}_token_id")).as_u64());
        let known_ids =
            (0..vocab_size).filter(|&id| self.get_token(id).is_some_and(|token| EOS_TOKENS.contains(&token)));
        let eos_token_ids: Vec<_> =
            declared_ids.into_iter().flatten().chain(known_ids.map(|id| id as u64)).collect();
        json!({
            "model_type": architecture,
            "hidden_size": get_model_metadata("embedding_length"),
            "intermediate_size": get_model_metadata("feed_forward_length"),
            "num_hidden_layers": get_model_metadata("block_count"),
            "num_attention_heads": get_model_metadata("attention.head_count"),
            "num_key_value_heads": get_model_metadata("attention.head_count_kv"),
            "head_dim": get_model_metadata("attention.key_length"),
            "rms_norm_eps": get_model_metadata("attention.layer_norm_rms_epsilon"),
            "rope_theta": get_model_metadata("rope.freq_base").as_f64().unwrap_or(10_000.0),
            "rope_scaling": {"rope_type": get_model_metadata("rope.scaling.type").as_str().filter(|scaling_type| *scaling_type != "none")},
            "max_position_embeddings": get_model_metadata("context_length"),
            "tie_word_embeddings": !self.content.tensor_infos.contains_key("output.weight"),
            "vocab_size": vocab_size,
            "eos_token_id": eos_token_ids,
        })
    }

    pub(super) fn build_tokenizer_config(&self) -> Value {
        let get_special_token = |role: &str| {
            self.get_token(self.get_metadata(&format!("tokenizer.ggml.{role}_token_id")).as_u64()? as usize)
        };
        json!({"chat_template": self.get_metadata("tokenizer.chat_template"), "bos_token": get_special_token("bos"), "eos_token": get_special_token("eos")})
    }

    pub fn index_weights(&self) -> Result<Weights> {
        let is_llama = self.get_metadata("general.architecture") == "llama";
        let get_head_count = |key: &str| {
            self.get_metadata(&format!("llama.attention.{key}"))
                .as_u64()
                .map(|head_count| head_count as usize)
        };
        let entries = self.content.tensor_infos.iter().map(|(name, info)| {
            let (stem, suffix) = name.rsplit_once('.').unwrap_or((name, ""));
            let (layer_index, module_name) = stem
                .strip_prefix("blk.")
                .and_then(|rest| rest.split_once('.'))
                .map_or((None, stem), |(layer_index, module_name)| (Some(layer_index), module_name));
            let hf_name = TENSOR_NAMES
                .iter()
                .find(|(gguf_name, _)| *gguf_name == module_name)
                .map_or(module_name, |(_, hf_name)| hf_name);
            let interleaved_heads = match module_name {
                "attn_q" if is_llama => get_head_count("head_count"),
                "attn_k" if is_llama => get_head_count("head_count_kv").or(get_head_count("head_count")),
                _ => None,
            };
            let start = self.content.tensor_data_offset.saturating_add(info.offset);
            let location = TensorLocation::Bytes { file: self.file.clone(), start, interleaved_heads };
            let name = layer_index.map_or(format!("{hf_name}.{suffix}"), |layer_index| {
                format!("model.layers.{layer_index}.{hf_name}.{suffix}")
            });
            (
                name,
                TensorInfo {
                    storage_type: convert_dtype(info.ggml_dtype),
                    shape: info.shape.clone(),
                    location,
                },
            )
        });
        Ok(Weights(entries.collect()))
    }

    /// Uses candle's GGUF tokenizer, with the pre-tokenizers that it lacks or names differently.
    pub fn build_tokenizer(&self) -> tokenizers::Result<Tokenizer> {
        let (model, pre_tokenizer) =
            (self.get_metadata("tokenizer.ggml.model"), self.get_metadata("tokenizer.ggml.pre"));
        let pre_tokenizer_name = match (model.as_str(), pre_tokenizer.as_str()) {
            (Some("gpt2"), Some("llama3" | "llama-v3" | "llama-bpe")) => "llama3",
            (Some("gpt2"), Some("qwen2" | "deepseek-r1-qwen")) => "qwen2",
            (Some("gpt2"), Some(known @ ("smaug-bpe" | "smollm" | "gpt-2"))) => known,
            _ => {
                return Err(format!(
                    "tokenizer.ggml.model is {model} and tokenizer.ggml.pre is {pre_tokenizer}; expected \"gpt2\" with \
                     llama-bpe, smaug-bpe, qwen2, deepseek-r1-qwen, smollm or gpt-2"
                )
                .into());
            }
        };
        let mut content = Content {
            metadata: self.content.metadata.clone(),
            tensor_infos: Default::default(),
            ..self.content
        };
        content.metadata.insert("tokenizer.ggml.pre".into(), GgufValue::String(pre_tokenizer_name.into()));
        // llama.cpp's default, on which early Llama 3 files rely.
        content
            .metadata
            .entry("tokenizer.ggml.add_bos_token".into())
            .or_insert(GgufValue::Bool(pre_tokenizer_name == "llama3"));
        let mut user_defined_tokens = Vec::new();
        if let Some(GgufValue::Array(types)) = content.metadata.get_mut("tokenizer.ggml.token_type") {
            for (id, token_type) in types
                .iter_mut()
                .enumerate()
                .filter(|(_, token_type)| matches!(token_type, GgufValue::I32(TOKEN_TYPE_USER_DEFINED)))
            {
                *token_type = GgufValue::I32(TOKEN_TYPE_NORMAL);
                user_defined_tokens.extend(self.get_token(id).map(|token| AddedToken::from(token, false)));
            }
        }
        let mut tokenizer = Tokenizer::from_gguf(&content)?;
        tokenizer.add_tokens(user_defined_tokens)?;
        let byte_level = ByteLevel::default().add_prefix_space(false);
        match (pre_tokenizer_name, tokenizer.get_model().clone()) {
            ("smollm", _) => tokenizer
                .with_pre_tokenizer(Some(Sequence::new(vec![Digits::new(true).into(), byte_level.into()]))),
            ("gpt-2", _) => tokenizer.with_pre_tokenizer(Some(byte_level)),
            ("llama3", ModelWrapper::BPE(mut bpe)) => {
                bpe.ignore_merges = true;
                tokenizer.with_model(bpe)
            }
            _ => &mut tokenizer,
        };
        Ok(tokenizer)
    }
}

/// The types that the SIMD kernels can keep without converting them to f32.
fn is_supported(ggml_dtype: GgmlDType) -> bool {
    use GgmlDType::*;
    matches!(ggml_dtype, F32 | F16 | BF16 | Q4_0 | Q4_1 | Q5_0 | Q5_1 | Q8_0 | Q4K | Q5K | Q6K)
}

fn convert_dtype(ggml_dtype: GgmlDType) -> StorageType {
    match ggml_dtype {
        GgmlDType::F32 => StorageType::Float(DType::F32),
        GgmlDType::F16 => StorageType::Float(DType::F16),
        GgmlDType::BF16 => StorageType::Float(DType::BF16),
        quantized => StorageType::Quantized(quantized),
    }
}
