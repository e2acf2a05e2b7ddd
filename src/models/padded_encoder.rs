//! Runs an encoder of candle-transformers on padded batches, in f32.

use std::collections::HashMap;

use candle_core::{DType, Result, Tensor};
use candle_nn::{Linear, Module, VarBuilder};
use serde_json::Value;

use super::classification::{ClassificationModel, EncoderInput, KvCacheMode};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::weights::StorageType;
use crate::error::Error;
use crate::nn::Backend;

/// Attention is quadratic in the length, so a longer text is scored in windows.
const MAX_LENGTH: usize = 2048;

/// From token ids and their attention mask, each `[inputs, length]`, to the input of the `classifier` layer.
pub(super) type PooledForward = Box<dyn Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync>;
/// Takes `config.json`.
pub(super) type PooledLoader = fn(&Value, VarBuilder) -> Result<PooledForward>;

pub(super) struct PaddedEncoder {
    backend: Backend,
    forward: PooledForward,
    classifier: Linear,
    max_length: usize,
}

impl PaddedEncoder {
    pub fn load(
        checkpoint: &Checkpoint,
        load_model: PooledLoader,
        backend: Backend,
    ) -> std::result::Result<Self, Error> {
        let (weights, config) = (checkpoint.open_weights()?, checkpoint.get_json("config.json"));
        let load_layers = || {
            let device = backend.get_device();
            let names = weights.0.iter().filter(|(_, info)| info.storage_type != StorageType::Unsupported);
            let tensors = names.map(|(name, _)| Ok((name.clone(), weights.load_tensor(name, device)?)));
            let builder =
                VarBuilder::from_tensors(tensors.collect::<Result<HashMap<_, _>>>()?, DType::F32, device);
            let classifier = Linear::new(
                builder.get_unchecked("classifier.weight")?,
                Some(builder.get_unchecked("classifier.bias")?),
            );
            classifier.weight().dims2()?;
            Ok::<_, candle_core::Error>((load_model(config, builder)?, classifier))
        };
        let (forward, classifier) = load_layers().map_err(|error| checkpoint.build_error(error))?;
        let max_length = config["max_position_embeddings"].as_u64().map_or(0, |length| length as usize);
        Ok(Self { backend, forward, classifier, max_length: max_length.min(MAX_LENGTH) })
    }
}

impl ClassificationModel for PaddedEncoder {
    fn get_backend(&self) -> &Backend {
        &self.backend
    }

    fn get_max_length(&self) -> usize {
        self.max_length
    }

    fn get_label_count(&self) -> usize {
        self.classifier.weight().dims()[0]
    }

    fn compute_logits(&self, inputs: &[EncoderInput], _: KvCacheMode, _: bool) -> Result<Tensor> {
        let length = inputs.iter().map(|input| input.token_ids.len()).max().unwrap_or(0);
        let (mut token_ids, mut mask) = (Vec::new(), Vec::new());
        for (input, row_count) in inputs.iter().zip(1..) {
            token_ids.extend(&input.token_ids);
            mask.resize(token_ids.len(), 1u32);
            token_ids.resize(row_count * length, 0);
            mask.resize(row_count * length, 0);
        }
        let upload = |values| Tensor::from_vec(values, (inputs.len(), length), self.backend.get_device());
        self.classifier.forward(&(self.forward)(&upload(token_ids)?, &upload(mask)?)?)
    }
}
