//! Rotary position embeddings (Su et al., 2021).

use candle_core::{Result, Tensor};
use steerscope_kernels::attention::AttentionConfig;
use steerscope_kernels::rows;

use super::backend::Backend;
use super::custom_op;

/// For each pair of a head's dimensions.
pub struct RopeConfig {
    pub inverse_frequencies: Vec<f32>,
    /// LongRoPE scales the pairs that it rotates.
    pub amplitudes: Vec<f32>,
}

/// The cosines and sines for the rows of one batch, each `[rows, head_dim / 2]`.
pub struct RotaryEmbedding([Tensor; 2]);

impl RotaryEmbedding {
    pub fn new(positions: &[u32], config: &RopeConfig, backend: &Backend) -> Result<Self> {
        let RopeConfig { inverse_frequencies, amplitudes } = config;
        let pairs = positions.iter().flat_map(|&position| {
            inverse_frequencies.iter().zip(amplitudes).map(move |(frequency, amplitude)| {
                let (sin, cos) = (position as f32 * frequency).sin_cos();
                (amplitude * sin, amplitude * cos)
            })
        });
        let (sin, cos): (Vec<_>, Vec<_>) = pairs.unzip();
        let upload_table = |table| {
            Tensor::from_vec(table, (positions.len(), inverse_frequencies.len()), backend.get_device())
        };
        Ok(Self([upload_table(cos)?, upload_table(sin)?]))
    }

    pub fn get_tables(&self) -> &[Tensor; 2] {
        &self.0
    }

    /// Rotates the queries and keys of the fused QKV projection `input`. The values are unchanged.
    pub fn forward(&self, input: &Tensor, config: AttentionConfig, backend: &Backend) -> Result<Tensor> {
        let ((row_count, width), [cos, sin]) = (input.dims2()?, self.get_tables());
        let (rotated_head_count, half_dim) = (config.num_heads + config.num_kv_heads, config.head_dim / 2);
        if let Backend::Simd = backend {
            let rotate = |cos: &[f32], sin: &[f32]| {
                let backward = || {
                    let (cos, sin): (_, Vec<_>) = (cos.to_vec(), sin.iter().map(|sin| -sin).collect());
                    move |_: &[f32], grad_output: &[f32]| {
                        rows::apply_rope(grad_output, width, rotated_head_count, half_dim, &cos, &sin)
                    }
                };
                custom_op::run_kernel(
                    input,
                    |input| rows::apply_rope(input, width, rotated_head_count, half_dim, cos, sin),
                    backward,
                )
            };
            return custom_op::with_cpu_slice(cos, |cos| {
                custom_op::with_cpu_slice(sin, |sin| rotate(cos, sin))
            })??;
        }
        // `[1, heads, rows, head_dim]`. Only `rope_slow` has a backward pass.
        let by_head = input.reshape((1, row_count, (), config.head_dim))?.transpose(1, 2)?;
        let rope =
            if input.track_op() { candle_nn::rotary_emb::rope_slow } else { candle_nn::rotary_emb::rope };
        let rotated = rope(&by_head.narrow(1, 0, rotated_head_count)?.contiguous()?, cos, sin)?;
        let values = by_head.narrow(1, rotated_head_count, config.num_kv_heads)?;
        Tensor::cat(&[rotated, values], 1)?.transpose(1, 2)?.reshape((row_count, width))
    }
}
