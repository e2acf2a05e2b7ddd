//! Maps `model_type` in `config.json` to the loader of its architecture.

use super::classification::ClassificationModel;
use super::decoder::{Decoder, DecoderWeights};
use super::encoder::{Encoder, EncoderConfig, EncoderLayout};
use super::padded_encoder::{PaddedEncoder, PooledLoader};
use super::{bert, deberta, distilbert, gemma3, gpt2, llama, modernbert, phi3, roberta, smollm3};
use crate::checkpoint::{Checkpoint, ModelRole};
use crate::error::Error;
use crate::nn::{Backend, LinearSpec};

#[derive(Clone, Copy)]
enum Loader {
    Decoder(DecoderLoader),
    Encoder(EncoderLoader),
    /// An encoder of candle-transformers, which takes no adapter.
    Padded(PooledLoader),
}

type DecoderLoader = fn(&Checkpoint, Backend) -> Result<DecoderWeights, Error>;
type EncoderLoader = fn(&EncoderConfig) -> EncoderLayout;

const ARCHITECTURES: &[(&str, Loader)] = &[
    ("llama", Loader::Decoder(llama::load_weights)),
    ("mistral", Loader::Decoder(llama::load_weights)),
    ("qwen2", Loader::Decoder(llama::load_weights)),
    ("qwen3", Loader::Decoder(llama::load_weights)),
    ("smollm3", Loader::Decoder(smollm3::load_weights)),
    ("gemma3", Loader::Decoder(gemma3::load_weights)),
    ("gemma3_text", Loader::Decoder(gemma3::load_weights)),
    ("phi3", Loader::Decoder(phi3::load_weights)),
    ("gpt2", Loader::Decoder(gpt2::load_weights)),
    ("bert", Loader::Encoder(bert::get_layout)),
    ("roberta", Loader::Encoder(roberta::get_layout)),
    ("xlm-roberta", Loader::Encoder(roberta::get_layout)),
    ("distilbert", Loader::Encoder(distilbert::get_layout)),
    ("deberta-v2", Loader::Padded(deberta::load_model)),
    ("modernbert", Loader::Padded(modernbert::load_model)),
];
/// The GGUF files of other architectures have tensors and metadata that are not mapped.
const GGUF_ARCHITECTURES: [&str; 3] = ["llama", "qwen2", "qwen3"];

pub fn load_decoder(checkpoint: &Checkpoint, backend: Backend) -> Result<Decoder, Error> {
    let weights = find_decoder_loader(checkpoint)?(checkpoint, backend)?;
    Decoder::new(weights).map_err(|error| checkpoint.build_error(error))
}

/// Applies the checkpoint's adapter, if it has one.
pub fn load_encoder(
    checkpoint: &Checkpoint,
    backend: Backend,
) -> Result<Box<dyn ClassificationModel>, Error> {
    if let (Loader::Padded(load_model), None) = (find_classifier_loader(checkpoint)?, &checkpoint.adapter) {
        return Ok(Box::new(PaddedEncoder::load(checkpoint, load_model, backend)?));
    }
    let config = checkpoint.parse_config()?;
    let (layout, weights) = (find_encoder_loader(checkpoint)?(&config), checkpoint.open_weights()?);
    let encoder = Encoder::new(&config, &layout, &weights, checkpoint.adapter.clone(), backend);
    Ok(Box::new(encoder.map_err(|error| checkpoint.build_error(error))?))
}

/// The layers of a classification head with `label_count` outputs that the base encoder does not have.
pub fn list_head_specs(checkpoint: &Checkpoint, label_count: usize) -> Result<Vec<LinearSpec>, Error> {
    let config = checkpoint.parse_config()?;
    Ok(find_encoder_loader(checkpoint)?(&config).list_head_specs(&config, label_count))
}

/// Fails unless `checkpoint` has an architecture that supports `role`.
pub(super) fn validate_architecture(checkpoint: &Checkpoint, role: ModelRole) -> Result<(), Error> {
    match role {
        ModelRole::LanguageModel | ModelRole::Expert => find_decoder_loader(checkpoint).map(drop),
        ModelRole::Classifier => find_classifier_loader(checkpoint).map(drop),
        ModelRole::Encoder | ModelRole::Tokenizer => find_encoder_loader(checkpoint).map(drop),
        ModelRole::ServedModel => Ok(()),
    }
}

fn find_decoder_loader(checkpoint: &Checkpoint) -> Result<DecoderLoader, Error> {
    let is_gguf = checkpoint.gguf.is_some();
    let role = if is_gguf { "language model in a GGUF file" } else { "language model" };
    find_loader(checkpoint, role, |model_type, loader| match loader {
        Loader::Decoder(loader) => (!is_gguf || GGUF_ARCHITECTURES.contains(&model_type)).then_some(loader),
        Loader::Encoder(_) | Loader::Padded(_) => None,
    })
}

fn find_classifier_loader(checkpoint: &Checkpoint) -> Result<Loader, Error> {
    find_loader(checkpoint, "classifier", |_, loader| {
        (!matches!(loader, Loader::Decoder(_))).then_some(loader)
    })
}

fn find_encoder_loader(checkpoint: &Checkpoint) -> Result<EncoderLoader, Error> {
    find_loader(checkpoint, "base of a classifier's adapter", |_, loader| match loader {
        Loader::Decoder(_) | Loader::Padded(_) => None,
        Loader::Encoder(loader) => Some(loader),
    })
}

/// Looks up the checkpoint's `model_type` among the rows for which `select_loader` returns a loader.
fn find_loader<T>(
    checkpoint: &Checkpoint,
    role: &'static str,
    select_loader: impl Fn(&str, Loader) -> Option<T>,
) -> Result<T, Error> {
    let list_rows = || {
        ARCHITECTURES
            .iter()
            .filter_map(|(model_type, loader)| Some((*model_type, select_loader(model_type, *loader)?)))
    };
    let model_type = checkpoint.get_model_type();
    list_rows().find_map(|(name, loader)| (name == model_type).then_some(loader)).ok_or_else(|| {
        Error::UnsupportedArchitecture {
            name: checkpoint.name.clone(),
            architecture: model_type.into(),
            role,
            supported: list_rows().map(|(name, _)| name).collect::<Vec<_>>().join(", "),
        }
    })
}
