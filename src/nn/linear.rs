//! Linear layers with fused projections and LoRA. They also serve as embedding tables.

use std::ops::Range;
use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QTensor, ggml_file};
use candle_core::{DType, Device, Result, Tensor, bail};
use steerscope_kernels::rows;

use super::backend::Backend;
#[cfg(feature = "cuda")]
use super::cuda;
use super::custom_op::{create_output_tensor, with_cpu_slice};
use super::packing::PackedWeight;
pub use crate::checkpoint::adapter::LinearSpec;
use crate::checkpoint::adapter::{LoraAdapter, LoraLayer};
use crate::checkpoint::weights::{RawTensor, StorageType, Weights};

pub struct Linear {
    /// The checkpoint layers that are fused into this one. Their outputs are concatenated.
    specs: Vec<LinearSpec>,
    /// One entry, unless the fused layers have different storage types.
    weights: Vec<LinearWeight>,
}

enum LinearWeight {
    Packed(PackedWeight),
    /// The bias is f32.
    Dense {
        weight: Tensor,
        bias: Option<Tensor>,
    },
    /// GGUF blocks, which stay quantized on a GPU.
    Quantized {
        weight: Arc<QTensor>,
        bias: Option<Tensor>,
    },
}

/// Options of one forward pass that apply to every linear layer.
#[derive(Default)]
pub struct ForwardContext<'a> {
    /// Each adapter, with the batch rows that it applies to.
    pub adapters: Vec<(Range<usize>, &'a LoraAdapter)>,
    /// Allows the int16 GEMM on CPUs where it is faster.
    pub allow_int16: bool,
}

impl<'a> ForwardContext<'a> {
    /// Takes the row count and adapter of each sequence. Adjacent sequences with the same adapter share one
    /// range.
    pub fn for_sequences(sequences: impl IntoIterator<Item = (usize, Option<&'a LoraAdapter>)>) -> Self {
        let (mut context, mut row_count) = (Self::default(), 0);
        for (length, adapter) in sequences {
            let rows = row_count..row_count + length;
            row_count = rows.end;
            match (context.adapters.last_mut(), adapter) {
                (Some((last_rows, last)), Some(adapter))
                    if last_rows.end == rows.start && std::ptr::eq(*last, adapter) =>
                {
                    last_rows.end = rows.end;
                }
                (_, adapter) => context.adapters.extend(adapter.map(|adapter| (rows, adapter))),
            }
        }
        context
    }
}

impl Linear {
    /// Loads the layers in `names`, fused into one.
    pub fn load(weights: &Weights, names: &[&str], backend: &Backend) -> Result<Self> {
        Self::load_with_layout(weights, names, false, backend)
    }

    /// `is_transposed` selects GPT-2's `Conv1D` layout, `[in_features, out_features]`.
    pub fn load_with_layout(
        weights: &Weights,
        names: &[&str],
        is_transposed: bool,
        backend: &Backend,
    ) -> Result<Self> {
        let parts: Vec<_> =
            names.iter().map(|name| weights.read_tensor(&format!("{name}.weight"))).collect::<Result<_>>()?;
        let specs = names.iter().zip(&parts).map(|(&name, part)| {
            part.get_linear_shape(is_transposed).map(|(out_features, in_features)| LinearSpec {
                name: name.into(),
                in_features,
                out_features,
            })
        });
        let mut names = names.iter();
        let fused_weights = parts.chunk_by(|a, b| a.storage_type == b.storage_type).map(|parts| {
            let biases = names.by_ref().take(parts.len()).map(|name| format!("{name}.bias"));
            let biases: Vec<_> = biases
                .filter(|name| weights.has_tensor(name))
                .map(|name| weights.load_tensor(&name, backend.get_device()))
                .collect::<Result<_>>()?;
            let bias = (!biases.is_empty()).then(|| Tensor::cat(&biases, 0)).transpose()?;
            if let Backend::Simd = backend {
                return PackedWeight::new(parts, is_transposed, bias).map(LinearWeight::Packed);
            }
            // candle's quantized matmul rounds activations to 8 bits, which an f32 backend must not do.
            if let (StorageType::Quantized(ggml_dtype), false) =
                (parts[0].storage_type, backend.get_dtype() == DType::F32 || is_transposed)
            {
                return Ok(LinearWeight::Quantized {
                    weight: concatenate_blocks(parts, ggml_dtype, backend.get_device())?.into(),
                    bias,
                });
            }
            let parts: Vec<_> = parts
                .iter()
                .map(|part| part.to_tensor(backend.get_device(), backend.get_dtype()))
                .collect::<Result<_>>()?;
            let weight = Tensor::cat(&parts, usize::from(is_transposed))?;
            Ok(LinearWeight::Dense {
                weight: if is_transposed { weight.t()?.contiguous()? } else { weight },
                bias,
            })
        });
        Ok(Self { specs: specs.collect::<Result<_>>()?, weights: fused_weights.collect::<Result<_>>()? })
    }

    /// A dense layer whose `weight` and `bias` may be trainable variables.
    pub fn new(name: &str, weight: Tensor, bias: Tensor) -> Result<Self> {
        let (out_features, in_features) = weight.dims2()?;
        let specs = vec![LinearSpec { name: name.into(), in_features, out_features }];
        Ok(Self { specs, weights: vec![LinearWeight::Dense { weight, bias: Some(bias) }] })
    }

    /// Converts the weights to f32 on devices with no 16-bit GEMM that outputs f32. Logits rounded to 16
    /// bits would create ties and shift penalties.
    pub fn ensure_f32_output(&mut self) -> Result<()> {
        for weight in &mut self.weights {
            if let LinearWeight::Dense { weight, .. } = weight
                && !weight.device().is_cuda()
            {
                *weight = weight.to_dtype(DType::F32)?;
            }
        }
        Ok(())
    }

    /// Sets the name under which adapters target this layer, which must not be fused.
    pub fn set_name(&mut self, name: &str) {
        self.specs[0].name = name.into();
    }

    pub fn get_specs(&self) -> &[LinearSpec] {
        &self.specs
    }

    pub fn get_out_features(&self) -> usize {
        self.specs.iter().map(|spec| spec.out_features).sum()
    }

    /// The output is f32 for any input dtype.
    pub fn forward(&self, input: &Tensor, context: &ForwardContext) -> Result<Tensor> {
        let ((row_count, in_features), out_features) = (input.dims2()?, self.get_out_features());
        if in_features != self.specs[0].in_features {
            let LinearSpec { name, in_features: expected, .. } = &self.specs[0];
            bail!("the input of {name} has {in_features} features; expected {expected}");
        }
        let (mut lora_layers, mut first_column) = (Vec::new(), 0);
        for spec in &self.specs {
            for (rows, adapter) in &context.adapters {
                lora_layers.extend(
                    adapter
                        .get_layer(&spec.name)
                        .map(|lora| (rows.start..rows.end.min(row_count), first_column, lora)),
                );
            }
            first_column += spec.out_features;
        }
        let is_training = input.track_op() || lora_layers.iter().any(|(.., lora)| lora.lora_a.track_op());

        if let ([LinearWeight::Packed(packed)], false) = (&self.weights[..], is_training) {
            let output = with_cpu_slice(input, |input| {
                let mut output = packed.multiply(input, context.allow_int16);
                for (rows, first_column, LoraLayer { lora_a, lora_b, scale }) in lora_layers {
                    let input = (&input[rows.start * in_features..rows.end * in_features], in_features);
                    let output =
                        (&mut output[rows.start * out_features..rows.end * out_features], out_features);
                    with_cpu_slice(lora_a, |lora_a| {
                        with_cpu_slice(lora_b, |lora_b| {
                            rows::add_lora(input, output, first_column, (lora_a, lora_b, *scale))
                        })
                    })??;
                }
                Ok::<_, candle_core::Error>(output)
            });
            return create_output_tensor(input, output??);
        }
        let parts: Vec<_> = self.weights.iter().map(|weight| weight.forward(input)).collect::<Result<_>>()?;
        let mut output = Tensor::cat(&parts, 1)?;
        #[cfg(feature = "cuda")]
        if !is_training && input.device().is_cuda() {
            for (rows, first_column, LoraLayer { lora_a, lora_b, scale }) in lora_layers {
                cuda::gemm::add_lora(input, &output, (rows, first_column), (lora_a, lora_b, *scale))?;
            }
            return Ok(output);
        }
        // LoRA layers for the same rows are applied as one matmul, with each `lora_b` zero-padded to its own
        // output columns.
        lora_layers.sort_by_key(|(rows, ..)| rows.start);
        for group in lora_layers.chunk_by(|a, b| a.0 == b.0) {
            let pad_lora_b = |(_, first_column, LoraLayer { lora_b, scale, .. }): &(_, usize, &LoraLayer)| {
                (lora_b * f64::from(*scale))?.pad_with_zeros(
                    1,
                    *first_column,
                    out_features - first_column - lora_b.dim(1)?,
                )
            };
            let lora_b = Tensor::cat(&group.iter().map(pad_lora_b).collect::<Result<Vec<_>>>()?, 0)?;
            let lora_a = Tensor::cat(&group.iter().map(|(.., lora)| &lora.lora_a).collect::<Vec<_>>(), 0)?;
            let (rows, dtype) = (&group[0].0, DType::F32);
            let update = input
                .narrow(0, rows.start, rows.len())?
                .to_dtype(dtype)?
                .matmul(&lora_a.to_dtype(dtype)?.t()?)?
                .matmul(&lora_b.to_dtype(dtype)?)?;
            output = (output + update.pad_with_zeros(0, rows.start, row_count - rows.end)?)?;
        }
        Ok(output)
    }

    pub fn embed(&self, token_ids: &[u32]) -> Result<Tensor> {
        if let Some(token_id) =
            token_ids.iter().find(|&&token_id| token_id as usize >= self.get_out_features())
        {
            bail!(
                "index {token_id} is out of range for {}, which has {} rows",
                self.specs[0].name,
                self.get_out_features()
            );
        }
        match &self.weights[0] {
            LinearWeight::Packed(PackedWeight { matrix, .. }) => {
                let mut values = Vec::with_capacity(token_ids.len() * matrix.get_in_features());
                token_ids.iter().for_each(|&token_id| matrix.read_row(token_id as usize, &mut values));
                Tensor::from_vec(values, (token_ids.len(), matrix.get_in_features()), &Device::Cpu)
            }
            LinearWeight::Dense { weight, .. } => {
                weight.index_select(&Tensor::new(token_ids, weight.device())?, 0)?.to_dtype(DType::F32)
            }
            LinearWeight::Quantized { weight, .. } => {
                weight.embedding(&Tensor::new(token_ids, &weight.device())?)
            }
        }
    }
}

impl LinearWeight {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (output, bias) = match self {
            Self::Packed(packed) => return packed.forward(input),
            Self::Dense { weight, bias } => {
                let input = input.to_dtype(weight.dtype())?;
                #[cfg(feature = "cuda")]
                if cuda::is_fusable(&input) && !weight.track_op() {
                    return cuda::gemm::multiply(&input, weight, bias.as_ref());
                }
                (input.matmul(&weight.t()?)?.to_dtype(DType::F32)?, bias)
            }
            Self::Quantized { weight, bias } => {
                let input = input.to_dtype(DType::F32)?;
                // The quantized matmul has no backward pass.
                match input.track_op() {
                    true => (input.matmul(&weight.dequantize(input.device())?.t()?)?, bias),
                    false => (input.apply_op1_no_bwd(weight.as_ref())?, bias),
                }
            }
        };
        bias.iter().try_fold(output, |output, bias| output.broadcast_add(bias))
    }
}

/// Concatenates the rows of `parts`, which must all be of `ggml_dtype`.
fn concatenate_blocks(parts: &[RawTensor], ggml_dtype: GgmlDType, device: &Device) -> Result<QTensor> {
    let (in_features, mut out_features) = (parts[0].get_linear_shape(false)?.1, 0);
    for part in parts {
        let (part_out_features, part_in_features) = part.get_linear_shape(false)?;
        if part_in_features != in_features {
            bail!(
                "a weight has in_features={part_in_features}; expected {in_features}, as in the layer that it is fused with"
            );
        }
        out_features += part_out_features;
    }
    let bytes = parts.iter().map(RawTensor::as_bytes).collect::<Vec<_>>().concat();
    ggml_file::qtensor_from_ggml(ggml_dtype, &bytes, vec![out_features, in_features], device)
}
