//! Normalization layers, activation functions and the cross-entropy loss.

use candle_core::{D, Result, Tensor, bail};
use candle_nn::ops;
use steerscope_kernels::{backward, rows};

use super::backend::Backend;
#[cfg(feature = "cuda")]
use super::cuda;
use super::custom_op::{run_kernel, with_cpu_slice};
use crate::checkpoint::weights::Weights;

/// LayerNorm if it has a bias, and RMSNorm otherwise.
pub struct Norm {
    weight: Tensor,
    bias: Option<Tensor>,
    epsilon: f32,
    backend: Backend,
}

impl Norm {
    pub fn load(
        weights: &Weights,
        name: &str,
        has_bias: bool,
        epsilon: f32,
        backend: &Backend,
    ) -> Result<Self> {
        // Early BERT checkpoints name the parameters `gamma` and `beta`.
        let [weight, bias] =
            if weights.has_tensor(&format!("{name}.gamma")) { ["gamma", "beta"] } else { ["weight", "bias"] };
        let load_parameter =
            |suffix: &str| weights.load_tensor(&format!("{name}.{suffix}"), backend.get_device());
        let weight = load_parameter(weight)?;
        let bias = has_bias.then(|| load_parameter(bias)?.reshape(weight.shape())).transpose()?;
        Ok(Self { weight, bias, epsilon, backend: backend.clone() })
    }

    /// Replaces the weight with `scale × weight + offset`.
    pub fn transform_weight(&mut self, scale: f64, offset: f64) -> Result<()> {
        self.weight.affine(scale, offset).map(|weight| self.weight = weight)
    }

    /// For a pre-norm layer. Returns `residual + input` in f32, and its normalization as the input of a
    /// linear layer.
    pub fn forward_pre_norm(&self, input: &Tensor, residual: Option<&Tensor>) -> Result<[Tensor; 2]> {
        self.forward_with_residual(input, residual, false)
    }

    /// For a post-norm layer. Returns the normalization of `residual + input` twice: in f32 as the next
    /// residual, and as the input of a linear layer.
    pub fn forward_post_norm(&self, input: &Tensor, residual: Option<&Tensor>) -> Result<[Tensor; 2]> {
        self.forward_with_residual(input, residual, true)
    }

    fn forward_with_residual(
        &self,
        input: &Tensor,
        residual: Option<&Tensor>,
        is_post_norm: bool,
    ) -> Result<[Tensor; 2]> {
        if self.weight.dims() != [input.dim(1)?]
            || residual.is_some_and(|residual| residual.shape() != input.shape())
        {
            bail!(
                "shape mismatch in a norm: weight {:?}, input {:?}, residual {:?}",
                self.weight.dims(),
                input.dims(),
                residual.map(Tensor::dims)
            );
        }
        let is_training = input.track_op() || residual.is_some_and(Tensor::track_op);
        #[cfg(feature = "cuda")]
        if !is_training && cuda::is_fusable(input) {
            let parameters = (&self.weight, self.bias.as_ref(), self.epsilon);
            return cuda::layers::add_and_normalize(
                input,
                residual,
                parameters,
                is_post_norm,
                self.backend.get_dtype(),
            );
        }
        if let (Backend::Simd, Some(residual), true) = (&self.backend, residual, is_post_norm && !is_training)
        {
            let output = with_cpu_slice(residual, |residual| self.run_cpu_kernel(input, Some(residual)))??;
            return Ok([output.clone(), output]);
        }
        let sum = residual.map_or_else(|| Ok(input.clone()), |residual| residual + input)?;
        // Only candle's `_slow` variants have a backward pass.
        let output = match (&self.backend, &self.bias, is_training) {
            (Backend::Simd, ..) => self.run_cpu_kernel(&sum, None),
            (Backend::Candle(..), Some(bias), true) => {
                ops::layer_norm_slow(&sum, &self.weight, bias, self.epsilon)
            }
            (Backend::Candle(..), Some(bias), false) => {
                ops::layer_norm(&sum, &self.weight, bias, self.epsilon)
            }
            (Backend::Candle(..), None, true) => ops::rms_norm_slow(&sum, &self.weight, self.epsilon),
            (Backend::Candle(..), None, false) => ops::rms_norm(&sum, &self.weight, self.epsilon),
        }?;
        Ok([if is_post_norm { output.clone() } else { sum }, output])
    }

    fn run_cpu_kernel(&self, input: &Tensor, residual: Option<&[f32]>) -> Result<Tensor> {
        let normalize = |weight: &[f32], bias: Option<&[f32]>| {
            let backward = || {
                let (weight, has_bias, epsilon) = (weight.to_vec(), bias.is_some(), self.epsilon);
                move |input: &[f32], grad_output: &[f32]| {
                    backward::normalize_backward(input, grad_output, &weight, has_bias, epsilon)
                }
            };
            run_kernel(
                input,
                |input| rows::normalize_rows(input, residual, weight, bias, self.epsilon),
                backward,
            )
        };
        with_cpu_slice(&self.weight, |weight| match &self.bias {
            Some(bias) => with_cpu_slice(bias, |bias| normalize(weight, Some(bias)))?,
            None => normalize(weight, None),
        })?
    }
}

/// `cuda/layers.cu` has the first three variants, in the same order.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub enum Activation {
    #[serde(rename = "gelu")]
    Gelu,
    #[serde(rename = "gelu_new", alias = "gelu_pytorch_tanh")]
    TanhGelu,
    /// `silu(gate) * up`, where each input row is `gate` followed by `up`.
    #[serde(skip)]
    SwiGlu,
    /// The same with the tanh approximation of GELU.
    #[serde(skip)]
    GeGlu,
}

impl Activation {
    pub fn forward(self, input: &Tensor, backend: &Backend) -> Result<Tensor> {
        let width = input.dim(1)?;
        #[cfg(feature = "cuda")]
        if cuda::is_fusable(input) && !matches!(self, Self::GeGlu) {
            let output_width = if matches!(self, Self::SwiGlu) { width / 2 } else { width };
            return cuda::layers::activate(input, self as u64, output_width, backend.get_dtype());
        }
        let use_tanh = matches!(self, Self::TanhGelu);
        match (backend, self) {
            (_, Self::GeGlu) => {
                let gate = Self::TanhGelu.forward(&input.narrow(1, 0, width / 2)?.contiguous()?, backend)?;
                gate.to_dtype(input.dtype())? * input.narrow(1, width / 2, width / 2)?
            }
            (Backend::Simd, Self::SwiGlu) => run_kernel(
                input,
                |input| rows::apply_swiglu(input, width),
                || {
                    move |input: &[f32], grad_output: &[f32]| {
                        backward::swiglu_backward(input, grad_output, width)
                    }
                },
            ),
            (Backend::Simd, Self::Gelu | Self::TanhGelu) => run_kernel(
                input,
                |input| rows::apply_gelu(input, width, use_tanh),
                || {
                    move |input: &[f32], grad_output: &[f32]| {
                        backward::gelu_backward(input, grad_output, width, use_tanh)
                    }
                },
            ),
            (Backend::Candle(..), Self::Gelu) => input.gelu_erf(),
            (Backend::Candle(..), Self::TanhGelu) => input.gelu(),
            (Backend::Candle(..), Self::SwiGlu) => {
                input.narrow(1, 0, width / 2)?.silu()? * input.narrow(1, width / 2, width / 2)?
            }
        }
    }
}

/// The negative log-likelihood of each row's target, as `[rows, 1]`.
pub fn compute_cross_entropy(logits: &Tensor, targets: Vec<u32>, backend: &Backend) -> Result<Tensor> {
    if let Backend::Candle(device, _) = backend {
        let logprobs = ops::log_softmax(logits, D::Minus1)?;
        return logprobs.gather(&Tensor::new(targets, device)?.unsqueeze(1)?, 1)?.neg();
    }
    let saved_targets = targets.clone();
    run_kernel(
        logits,
        |logits| rows::compute_cross_entropy(logits, &targets),
        || {
            move |logits: &[f32], grad_output: &[f32]| {
                backward::cross_entropy_backward(logits, grad_output, &saved_targets)
            }
        },
    )
}
