//! The hyperparameters of a training run, and the initialization that they determine.

use candle_core::{DType, Device, Tensor, Var};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde::Serialize;

use super::Error;
use crate::checkpoint::adapter::{LoraAdapter, LoraLayer};
use crate::nn::LinearSpec;

#[derive(Clone, Debug, Serialize)]
pub struct TrainingConfig {
    pub base: String,
    pub rank: usize,
    /// The number of final layers that are adapted. `None` means all.
    #[serde(rename = "blocks")]
    pub layer_count: Option<usize>,
    pub epochs: usize,
    #[serde(rename = "batch")]
    pub batch_size: usize,
    pub learning_rate: f64,
    /// Longer texts are truncated.
    pub max_tokens: usize,
    pub seed: u64,
}

/// A trainable tensor, uniform in (−`bound`, `bound`).
pub fn create_uniform_variable(
    shape: &[usize],
    bound: f32,
    rng: &mut StdRng,
    device: &Device,
) -> Result<Tensor, Error> {
    let values = (0..shape.iter().product()).map(|_| bound * rng.random_range(-1.0..1.0));
    Ok(Var::from_vec(values.collect::<Vec<f32>>(), shape, device)?.into_inner())
}

impl TrainingConfig {
    pub fn create_rng(&self, stream: u64) -> StdRng {
        StdRng::seed_from_u64(self.seed ^ stream << 32)
    }

    /// `lora_b` starts at zero, as in PEFT.
    pub fn add_lora_layers(
        &self,
        adapter: &mut LoraAdapter,
        layer_specs: &[Vec<LinearSpec>],
        device: &Device,
    ) -> Result<(), Error> {
        let mut rng = self.create_rng(1);
        for LinearSpec { name, in_features, out_features } in
            layer_specs.iter().rev().take(self.layer_count.unwrap_or(usize::MAX)).flatten()
        {
            let lora_a = create_uniform_variable(
                &[self.rank, *in_features],
                (*in_features as f32).sqrt().recip(),
                &mut rng,
                device,
            )?;
            let lora_b = Var::zeros((self.rank, *out_features), DType::F32, device)?.into_inner();
            adapter.layers.insert(name.clone(), LoraLayer { lora_a, lora_b, scale: 2.0 });
        }
        Ok(())
    }
}
