//! The expert and anti-expert of DExperts: LoRA adapters on the language model, or full models.

#[cfg(test)]
mod tests;

use std::path::Path;

use super::local::LocalModel;
use super::traits::ExpertsInfo;
use crate::checkpoint::adapter::{LoraAdapter, builtin, list_expert_paths};
use crate::checkpoint::{ModelRole, tokenizer};
use crate::device::Device;
use crate::error::Error;
use crate::models::{Decoder, load_decoder, resolve_models};
use crate::progress::ProgressReporter;

pub struct ExpertPair {
    /// The expert, then the anti-expert.
    pub models: [ExpertModel; 2],
    pub info: ExpertsInfo,
}

/// If `names` came from [`list_expert_paths`], checks that they exist. `DIR/expert` is also a valid hub name,
/// so a mistyped `DIR` would otherwise be requested from the hub.
pub fn check_expert_directories(names: &[String]) -> Result<(), Error> {
    let parent = names.first().and_then(|name| Path::new(name).parent());
    let Some(parent) = parent.filter(|parent| list_expert_paths(parent) == names) else { return Ok(()) };
    let parent = Some(parent).filter(|parent| !parent.as_os_str().is_empty());
    match parent.into_iter().chain(names.iter().map(Path::new)).find(|path| !path.is_dir()) {
        Some(path) => Err(Error::NoExpertDirectory { path: path.into() }),
        None => Ok(()),
    }
}

pub enum ExpertModel {
    /// The language model itself, used as the expert if only an anti-expert is named.
    Base,
    Lora(LoraAdapter),
    Full(Box<Decoder>),
}

impl ExpertPair {
    /// `names` are the expert and the anti-expert, the anti-expert alone, or empty for the built-in pair.
    pub fn load(
        names: &[String],
        model: &LocalModel,
        device: Device,
        reporter: &dyn ProgressReporter,
    ) -> Result<Self, Error> {
        check_expert_directories(names)?;
        let load_named = |name: &String| ExpertModel::load(name, model, device, reporter);
        let [(expert, expert_revision), (anti_expert, anti_expert_revision)] = match names {
            [] => {
                let pair = builtin::load_experts(&model.name)
                    .ok_or_else(|| Error::NoExperts { name: model.name.clone() })?;
                let [expert, anti_expert] =
                    pair.map(|adapter| ExpertModel::from_adapter("the built-in experts", adapter, model));
                [expert?, anti_expert?]
            }
            [anti_expert] => [(ExpertModel::Base, "none".into()), load_named(anti_expert)?],
            [expert, anti_expert, ..] => [load_named(expert)?, load_named(anti_expert)?],
        };
        let mut info = ExpertsInfo {
            revision: format!("{expert_revision}+{anti_expert_revision}"),
            context_length: model.decoder.get_context_length(),
            limiting_model: model.name.clone(),
        };
        // In reverse, since a single name is that of the anti-expert.
        for (expert_model, name) in [&anti_expert, &expert].into_iter().zip(names.iter().take(2).rev()) {
            if let ExpertModel::Full(decoder) = expert_model
                && decoder.get_context_length() < info.context_length
            {
                (info.context_length, info.limiting_model) = (decoder.get_context_length(), name.clone());
            }
        }
        Ok(Self { models: [expert, anti_expert], info })
    }
}

impl ExpertModel {
    /// Returns the model and its revision.
    fn load(
        name: &str,
        model: &LocalModel,
        device: Device,
        reporter: &dyn ProgressReporter,
    ) -> Result<(Self, String), Error> {
        let [mut resolved] = resolve_models([(name, None, ModelRole::Expert)], device, reporter)?;
        if let Some(adapter) = resolved.checkpoint.adapter.take() {
            return Self::from_adapter(name, Ok(adapter), model);
        }
        // The language model's backend, since its logits are combined with the expert's on one device.
        let decoder =
            resolved.load(|checkpoint, _| load_decoder(checkpoint, model.decoder.get_backend().clone()))?;
        // The DExperts authors' checkpoints have no tokenizer, so only their vocabulary size can be compared.
        let has_same_vocabulary = match tokenizer::load_tokenizer(&resolved.checkpoint) {
            Ok(tokenizer) => {
                model.tokenizer.has_same_vocabulary(&tokenizer)
                    && decoder.get_vocab_size() >= model.tokenizer.get_vocab_size()
            }
            Err(_) => decoder.get_vocab_size() == model.decoder.get_vocab_size(),
        };
        match has_same_vocabulary {
            true => Ok((Self::Full(decoder.into()), resolved.checkpoint.revision)),
            false => Err(Error::VocabularyMismatch { name: name.into(), model: model.name.clone() }),
        }
    }

    fn from_adapter(
        name: &str,
        adapter: candle_core::Result<LoraAdapter>,
        model: &LocalModel,
    ) -> Result<(Self, String), Error> {
        let prepared = adapter.and_then(|mut adapter| {
            let (mut specs, backend) = (model.decoder.list_linear_specs(), model.decoder.get_backend());
            specs.push(vec![model.decoder.get_lm_head_spec()]);
            adapter.validate_shapes(&specs)?;
            // Converted once here, rather than in every forward pass.
            for tensor in adapter.iter_tensors_mut() {
                *tensor = tensor.to_dtype(backend.get_dtype())?;
            }
            adapter.move_to_device(backend.get_device())
        });
        let adapter = prepared.map_err(|error| Error::invalid_model(name, error))?;
        let revision = adapter.fingerprint.clone();
        Ok((Self::Lora(adapter), revision))
    }
}
