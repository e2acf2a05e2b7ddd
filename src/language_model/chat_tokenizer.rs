//! A checkpoint's tokenizer, with its chat template and EOS tokens.

use std::collections::BTreeMap;

use serde_json::Value;
use tokenizers::{DecoderWrapper, Tokenizer};

use super::traits::ModelTokenizer;
use crate::checkpoint::Checkpoint;
use crate::checkpoint::chat::{ChatMessage, ChatTemplate, find_special_token};
use crate::error::Error;
use crate::token::{TokenId, TokenPiece};

pub struct ChatTokenizer {
    name: String,
    context_length: usize,
    tokenizer: Tokenizer,
    template: Option<ChatTemplate>,
    eos_tokens: Vec<TokenId>,
    vocab_size: usize,
    is_byte_level: bool,
}

impl ChatTokenizer {
    pub fn new(checkpoint: &Checkpoint, tokenizer: Tokenizer, context_length: usize) -> Result<Self, Error> {
        let get_eos_ids = |config: &Value| match &config["eos_token_id"] {
            Value::Array(ids) => ids.iter().filter_map(Value::as_u64).collect(),
            id => Vec::from_iter(id.as_u64()),
        };
        let mut eos_tokens = ["config.json", "generation_config.json"]
            .map(|file| get_eos_ids(checkpoint.get_json(file)))
            .concat();
        // Fine-tuning often changes the end-of-turn token in the tokenizer's configuration alone.
        let eos_token = find_special_token(
            "eos_token",
            checkpoint.get_json("tokenizer_config.json"),
            checkpoint.get_json("special_tokens_map.json"),
        );
        eos_tokens.extend(eos_token.and_then(|token| tokenizer.token_to_id(token)).map(u64::from));
        let added_vocab_sizes =
            tokenizer.get_added_vocabulary().get_added_tokens_decoder().keys().map(|&id| id as usize + 1);
        Ok(Self {
            name: checkpoint.name.clone(),
            context_length,
            template: ChatTemplate::load(checkpoint)?,
            eos_tokens: eos_tokens.into_iter().map(|id| TokenId(id as u32)).collect(),
            vocab_size: added_vocab_sizes.fold(tokenizer.get_vocab_size(false), usize::max),
            is_byte_level: tokenizer.get_decoder().is_some_and(is_byte_level),
            tokenizer,
        })
    }

    /// The tokenizer's vocabulary size. The LM head may be padded to more rows.
    pub fn get_vocab_size(&self) -> usize {
        self.vocab_size
    }

    pub fn has_same_vocabulary(&self, other: &Tokenizer) -> bool {
        self.tokenizer.get_vocab(false) == other.get_vocab(false)
    }

    fn build_error(&self, reason: impl ToString) -> Error {
        Error::invalid_model(&self.name, reason)
    }

    pub fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>, Error> {
        let encoding =
            self.tokenizer.encode_fast(text, add_special_tokens).map_err(|error| self.build_error(error))?;
        Ok(encoding.get_ids().iter().copied().map(TokenId).collect())
    }
}

impl ModelTokenizer for ChatTokenizer {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_context_length(&self) -> usize {
        self.context_length
    }

    fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    fn uses_template_variable(&self, name: &str) -> bool {
        self.template.as_ref().is_some_and(|template| template.uses_variable(name))
    }

    /// Without a chat template, the messages are concatenated.
    fn encode_prompt(
        &self,
        messages: &[ChatMessage],
        template_variables: &BTreeMap<String, Value>,
    ) -> Result<Vec<TokenId>, Error> {
        let tokens = match &self.template {
            // A chat template includes the BOS token if the model needs one.
            Some(template) => {
                let text = template
                    .render(messages, template_variables)
                    .map_err(|error| self.build_error(format!("its chat template failed: {error}")))?;
                self.encode(&text, false)?
            }
            None => {
                let segments = messages
                    .iter()
                    .flat_map(|message| [message.content, if message.role == "user" { "" } else { "\n" }]);
                self.encode(&segments.collect::<String>(), true)?
            }
        };
        match tokens.len() {
            0 => Err(Error::EmptyPrompt),
            token_count if token_count >= self.context_length => Err(Error::PromptTooLong {
                name: self.name.clone(),
                token_count,
                context_length: self.context_length,
            }),
            _ => Ok(tokens),
        }
    }

    fn encode_continuation(&self, text: &str, is_first: bool) -> Result<Vec<TokenId>, Error> {
        if self.is_byte_level || is_first {
            return self.encode(text, false);
        }
        // SentencePiece prepends a space, so `text` is encoded after a newline, whose tokens are then removed.
        let (newline_tokens, mut tokens) =
            (self.encode("\n", false)?, self.encode(&format!("\n{text}"), false)?);
        Ok(tokens.split_off(newline_tokens.len().min(tokens.len())))
    }

    fn decode(&self, tokens: &[TokenId]) -> Result<String, Error> {
        let ids: Vec<u32> =
            tokens.iter().filter(|token| !self.eos_tokens.contains(token)).map(|token| token.0).collect();
        self.tokenizer.decode(&ids, true).map_err(|error| self.build_error(error))
    }

    fn token_to_piece(&self, token: TokenId, is_first: bool) -> Result<TokenPiece, Error> {
        let name = self.tokenizer.id_to_token(token.0).unwrap_or_default();
        let ends = self.eos_tokens.contains(&token);
        if ends || self.tokenizer.get_added_vocabulary().is_special_token(&name) {
            return Ok(TokenPiece::Special { special: name, ends });
        }
        if self.is_byte_level {
            let bytes: Option<Vec<u8>> = name.chars().map(unicode_to_byte).collect();
            return Ok(bytes.map_or(TokenPiece::Text(name), TokenPiece::from_bytes));
        }
        let hex = name.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
        if let Some(byte) = hex.and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            return Ok(TokenPiece::from_bytes(vec![byte]));
        }
        // SentencePiece strips a leading space, so a later token is decoded after a copy of itself.
        let first_text = self.decode(&[token])?;
        Ok(TokenPiece::Text(if is_first {
            first_text
        } else {
            self.decode(&[token, token])?.get(first_text.len()..).unwrap_or_default().to_owned()
        }))
    }
}

fn is_byte_level(decoder: &DecoderWrapper) -> bool {
    match decoder {
        DecoderWrapper::Sequence(sequence) => sequence.get_decoders().iter().any(is_byte_level),
        other => matches!(other, DecoderWrapper::ByteLevel(_)),
    }
}

/// The inverse of GPT-2's `bytes_to_unicode`: a printable byte maps to itself, and the others to U+0100
/// onward, in order.
fn unicode_to_byte(character: char) -> Option<u8> {
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
    match u8::try_from(character) {
        Ok(byte) => Some(byte).filter(is_printable),
        Err(_) => (0..=u8::MAX).filter(|byte| !is_printable(byte)).nth(character as usize - 0x100),
    }
}
