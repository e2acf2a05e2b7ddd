//! RoPE's settings in `config.json`, and the frequencies that they give.

use std::f32::consts::TAU;

use candle_core::{Error, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::nn::RopeConfig;

#[derive(Deserialize)]
struct Llama3Scaling {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

/// `parameters` are `rope_parameters` of transformers 5, or `rope_scaling`, which has no `rope_theta`.
pub(super) fn build_rope_config(
    parameters: &Value,
    default_theta: f32,
    rotary_dim: usize,
) -> Result<RopeConfig> {
    let theta = parameters["rope_theta"].as_f64().map_or(default_theta, |theta| theta as f32);
    let unscaled =
        (0..rotary_dim / 2).map(|pair_index| theta.powf((2 * pair_index) as f32 / rotary_dim as f32).recip());
    let inverse_frequencies = match get_rope_type(parameters) {
        "default" => unscaled.collect(),
        "linear" => {
            let factor = f32::deserialize(&parameters["factor"]).map_err(Error::msg)?;
            unscaled.map(|frequency| frequency / factor).collect()
        }
        "llama3" => {
            let scaling = Llama3Scaling::deserialize(parameters).map_err(Error::msg)?;
            unscaled.map(|frequency| apply_llama3_rope_scaling(frequency, &scaling)).collect()
        }
        other => bail!("rope_type is {other}; expected default, linear or llama3"),
    };
    Ok(RopeConfig { inverse_frequencies, amplitudes: vec![1.0; rotary_dim / 2] })
}

pub(super) fn get_rope_type(parameters: &Value) -> &str {
    parameters["rope_type"].as_str().or(parameters["type"].as_str()).unwrap_or("default")
}

/// Llama 3.1 divides by `factor` the frequencies that complete few rotations in the original context, keeps
/// the high frequencies, and interpolates between the two.
fn apply_llama3_rope_scaling(frequency: f32, scaling: &Llama3Scaling) -> f32 {
    let rotation_count = scaling.original_max_position_embeddings * frequency / TAU;
    let smoothing = ((rotation_count - scaling.low_freq_factor)
        / (scaling.high_freq_factor - scaling.low_freq_factor))
        .clamp(0.0, 1.0);
    (1.0 - smoothing) * frequency / scaling.factor + smoothing * frequency
}
