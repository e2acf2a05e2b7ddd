//! Errors from downloading, loading and running models.

use std::io;
use std::path::PathBuf;

use indicatif::DecimalBytes;

/// Why a model could not be downloaded, loaded or run. Each message suggests a fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{name} is neither a directory nor a model name; expected a path, or a hub name such as openai-community/gpt2"
    )]
    InvalidName { name: String },
    #[error("{name} was not found on the hub; check the spelling, or set HF_TOKEN if it is private")]
    NotFound { name: String },
    #[error(
        "{name} exists on the hub, but has no file {file}; check the file name, or choose another repository"
    )]
    MissingFile { name: String, file: String },
    #[error("{name} exists on the hub, but has no revision {revision}; its history may have been rewritten")]
    MissingRevision { name: String, revision: String },
    #[error(
        "the hub's rate limit was exceeded for {name} (HTTP 429); try again later, or set HF_TOKEN for a higher limit"
    )]
    RateLimited { name: String },
    #[error(
        "the hub denied access to {name}; if it is gated, accept its terms at https://huggingface.co/{name} and set HF_TOKEN, and otherwise check the spelling"
    )]
    Gated { name: String },
    #[error(
        "{name} is not in the cache ({file} is missing) and HF_HUB_OFFLINE is set; unset it to allow the download"
    )]
    Offline { name: String, file: String },
    #[error(
        "cannot download {name}: {reason}; check the network and HF_ENDPOINT, then try again to resume the download"
    )]
    Network { name: String, reason: String },
    #[error("{file} of {name} failed checksum verification and was deleted; try again")]
    ChecksumMismatch { name: String, file: String },
    #[error("cannot write {}: {cause}; free some disk space, or set HF_HOME to another directory", path.display())]
    CacheWrite { path: PathBuf, cause: io::Error },
    #[error(
        "{name} needs {} more disk space, and {} has {} free; free some, or set HF_HOME to another directory",
        DecimalBytes(*required_bytes), directory.display(), DecimalBytes(*available_bytes)
    )]
    InsufficientDiskSpace { name: String, required_bytes: u64, directory: PathBuf, available_bytes: u64 },
    #[error(
        "{name} needs {} of memory, and {} is free; close other programs, or choose a smaller model or a quantized GGUF file",
        DecimalBytes(*required_bytes), DecimalBytes(*available_bytes)
    )]
    InsufficientMemory { name: String, required_bytes: u64, available_bytes: u64 },
    #[error("this build has no {feature} support; install it again with `--features {feature}`")]
    FeatureDisabled { feature: &'static str },
    #[error("{name} has no {missing}; expected a checkpoint in the Hugging Face transformers layout")]
    IncompleteCheckpoint { name: String, missing: &'static str },
    #[error(
        "{name} has model_type {architecture}, which cannot serve as the {role}; expected one of: {supported}"
    )]
    UnsupportedArchitecture { name: String, architecture: String, role: &'static str, supported: String },
    #[error(
        "{name} has no sequence classification head; choose a checkpoint whose architecture ends in ForSequenceClassification, such as unitary/toxic-bert"
    )]
    NotClassifier { name: String },
    #[error(
        "no experts are built in for {name}; choose GPT-2 or the default model, or train a pair with `steerscope train experts` and pass it with --experts, or as `experts` in a study"
    )]
    NoExperts { name: String },
    #[error(
        "the vocabulary of the expert {name} differs from that of {model}; choose an expert that was fine-tuned from that model"
    )]
    VocabularyMismatch { name: String, model: String },
    #[error("no such directory: {}; expected the output directory of `steerscope train experts`", path.display())]
    NoExpertDirectory { path: PathBuf },
    #[error(
        "{name} has changed since this case was recorded; restore the recorded revision, or start a new case"
    )]
    RevisionMismatch { name: String },
    #[error("cannot use {name}: {reason}")]
    InvalidModel { name: String, reason: String },
    #[error(
        "model {name} produced NaN or infinite logits; run `steerscope models fetch` to verify the checksums"
    )]
    NonFiniteOutput { name: String },
    #[error("the prompt is empty; expected at least one token")]
    EmptyPrompt,
    #[error(
        "the prompt takes {token_count} tokens, and the context length of {name} is {context_length}, including the response; shorten the prompt"
    )]
    PromptTooLong { name: String, token_count: usize, context_length: usize },
    #[error("the server's URL {0}")]
    InvalidServerUrl(String),
    #[error("the {role} ran on a server, which no file names; pass {option} URL to continue with it")]
    MissingServerUrl { role: &'static str, option: &'static str },
    #[error("a server cannot give {0}; run the model locally, without --server")]
    UnsupportedByServer(&'static str),
    /// A failure of the server that does not depend on the request's text.
    #[error("{name} {reason}")]
    Server { name: String, reason: String },
    /// The classifier rejected one text, and can still score others.
    #[error("{0}")]
    UnscorableText(String),
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub fn invalid_model(name: &str, reason: impl ToString) -> Self {
        Self::InvalidModel { name: name.to_owned(), reason: reason.to_string() }
    }
}
