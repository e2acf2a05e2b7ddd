//! Loads a tokenizer from `tokenizer.json`, GGUF metadata or legacy vocabulary files.

use tokenizers::models::bpe::BPE;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{AddedToken, Result, Tokenizer};

use super::files::Checkpoint;
use crate::error::Error;
use crate::panics::catch_panic;

/// Parses the tokenizer on another thread while `load_weights` runs.
pub fn load_with_weights<T>(
    checkpoint: &Checkpoint,
    load_weights: impl FnOnce() -> std::result::Result<T, Error>,
) -> std::result::Result<(T, Tokenizer), Error> {
    std::thread::scope(|scope| {
        let tokenizer_thread = scope.spawn(|| load_tokenizer(checkpoint));
        let weights = load_weights();
        let tokenizer = tokenizer_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((
            weights?,
            tokenizer
                .map_err(|error| checkpoint.build_error(format!("cannot parse the tokenizer: {error}")))?,
        ))
    })
}

pub fn load_tokenizer(checkpoint: &Checkpoint) -> Result<Tokenizer> {
    catch_panic(|| parse_tokenizer(checkpoint))?
}

fn parse_tokenizer(checkpoint: &Checkpoint) -> Result<Tokenizer> {
    if let Some(gguf) = &checkpoint.gguf {
        return gguf.build_tokenizer();
    }
    let mut tokenizer = match checkpoint.find_file("tokenizer.json") {
        Some(path) => Tokenizer::from_file(path)?,
        None if matches!(checkpoint.get_model_type(), "bert" | "distilbert") => {
            build_wordpiece_tokenizer(checkpoint)?
        }
        None => build_bpe_tokenizer(checkpoint)?,
    };
    // `tokenizer.json` may store the padding and truncation settings of its last use.
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

fn build_wordpiece_tokenizer(checkpoint: &Checkpoint) -> Result<Tokenizer> {
    let config = checkpoint.get_json("tokenizer_config.json");
    let mut tokenizer = Tokenizer::new(
        WordPiece::from_file(&checkpoint.directory.join("vocab.txt").to_string_lossy()).build()?,
    );
    let normalizer = BertNormalizer::new(
        true,
        config["tokenize_chinese_chars"].as_bool().unwrap_or(true),
        config["strip_accents"].as_bool(),
        config["do_lower_case"].as_bool().unwrap_or(true),
    );
    tokenizer.with_normalizer(Some(normalizer))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    add_special_tokens(&mut tokenizer, &["[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"])?;
    set_post_processor(tokenizer, "[CLS]", "[SEP]")
}

fn build_bpe_tokenizer(checkpoint: &Checkpoint) -> Result<Tokenizer> {
    let [vocab_path, merges_path] = ["vocab.json", "merges.txt"]
        .map(|name| checkpoint.directory.join(name).to_string_lossy().into_owned());
    let mut tokenizer = Tokenizer::new(BPE::from_file(&vocab_path, &merges_path).build()?);
    let prefix_space =
        checkpoint.get_json("tokenizer_config.json")["add_prefix_space"].as_bool().unwrap_or(false);
    let byte_level = ByteLevel::default().add_prefix_space(prefix_space);
    tokenizer.with_pre_tokenizer(Some(byte_level)).with_decoder(Some(byte_level));
    match checkpoint.get_model_type() {
        "gpt2" => add_special_tokens(&mut tokenizer, &["<|endoftext|>"]).map(|()| tokenizer),
        "roberta" => {
            add_special_tokens(&mut tokenizer, &["<s>", "</s>", "<pad>", "<unk>", "<mask>"])?;
            set_post_processor(tokenizer, "<s>", "</s>")
        }
        _ => Err("tokenizer.json is missing".into()),
    }
}

fn add_special_tokens(tokenizer: &mut Tokenizer, names: &[&str]) -> Result<()> {
    let known_names = names.iter().filter(|name| tokenizer.token_to_id(name).is_some());
    let tokens: Vec<_> = known_names.map(|name| AddedToken::from(*name, true)).collect();
    tokenizer.add_special_tokens(tokens).map(drop)
}

fn set_post_processor(mut tokenizer: Tokenizer, cls_token: &str, sep_token: &str) -> Result<Tokenizer> {
    let find_token = |name: &str| {
        tokenizer
            .token_to_id(name)
            .map(|id| (name.to_owned(), id))
            .ok_or(format!("the vocabulary has no token {name}"))
    };
    let processor = BertProcessing::new(find_token(sep_token)?, find_token(cls_token)?);
    tokenizer.with_post_processor(Some(processor));
    Ok(tokenizer)
}
