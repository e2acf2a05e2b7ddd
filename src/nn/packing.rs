//! Packs checkpoint tensors for the SIMD GEMM. The int16 and transposed copies are built on first use.

use std::sync::{Arc, OnceLock};

use candle_core::{DType, Result, Tensor, bail};
use steerscope_kernels::gemm::WeightFormat;
#[cfg(target_arch = "x86_64")]
use steerscope_kernels::gemm_i16::Int16Matrix;
use steerscope_kernels::gguf_repack;
use steerscope_kernels::matrix::{PackedMatrix, WeightRow};

use super::custom_op;
use crate::checkpoint::weights::{RawTensor, StorageType};

/// The format in which the SIMD kernels keep `storage_type`, or `None` if it must be converted to f32.
pub fn get_packed_format(storage_type: StorageType) -> Option<WeightFormat> {
    match storage_type {
        StorageType::Float(DType::F32) => Some(WeightFormat::F32),
        StorageType::Float(DType::BF16) => Some(WeightFormat::Bf16),
        StorageType::Float(DType::F16) => Some(WeightFormat::F16),
        StorageType::Quantized(ggml_dtype) => gguf_repack::get_weight_format(ggml_dtype),
        StorageType::Float(_) | StorageType::Unsupported => None,
    }
}

pub struct PackedWeight {
    pub matrix: PackedMatrix,
    #[cfg(target_arch = "x86_64")]
    int16_matrix: OnceLock<Option<Int16Matrix>>,
    transposed: OnceLock<Arc<PackedMatrix>>,
}

impl PackedWeight {
    /// `parts` must have one storage type. `is_transposed` selects GPT-2's `Conv1D` layout, `[in_features,
    /// out_features]`.
    pub fn new(parts: &[RawTensor], is_transposed: bool, bias: Option<Tensor>) -> Result<Self> {
        let (in_features, storage_type) =
            (parts[0].get_linear_shape(is_transposed)?.1, parts[0].storage_type);
        let format = get_packed_format(storage_type)
            .filter(|_| !is_transposed && in_features.is_multiple_of(2))
            .unwrap_or(WeightFormat::F32);
        let converted = parts.iter().map(|part| match (storage_type, format) {
            (StorageType::Quantized(ggml_dtype), WeightFormat::Quantized { .. }) => {
                Ok(Some(gguf_repack::repack_blocks(part.as_bytes(), ggml_dtype, format)))
            }
            _ if get_packed_format(storage_type) == Some(format) => Ok(None),
            _ => part.to_f32_vec().map(|values| Some(values.into_iter().map(f32::to_bits).collect())),
        });
        let converted: Vec<_> = converted.collect::<Result<_>>()?;

        let mut rows = Vec::new();
        for (part, converted) in parts.iter().zip(&converted) {
            let (out_features, part_in_features) = part.get_linear_shape(is_transposed)?;
            let words = converted.as_deref().map_or(part.as_bytes(), bytemuck::cast_slice).as_chunks().0;
            if part_in_features != in_features
                || words.is_empty()
                || words.len() != out_features * format.count_words(in_features)
            {
                bail!(
                    "a weight has shape {:?}; expected a nonempty matrix with in_features={in_features}",
                    part.shape
                );
            }
            let (row_stride, stride) =
                if is_transposed { (1, out_features) } else { (format.count_words(in_features), 1) };
            rows.extend((0..out_features).map(|row| WeightRow { words: &words[row * row_stride..], stride }));
        }
        let bias = bias.map(|bias| bias.reshape(rows.len())?.to_vec1()).transpose()?;
        Ok(Self {
            matrix: PackedMatrix::pack(&rows, in_features, format, bias)?,
            #[cfg(target_arch = "x86_64")]
            int16_matrix: OnceLock::new(),
            transposed: OnceLock::new(),
        })
    }

    pub fn multiply(&self, input: &[f32], allow_int16: bool) -> Vec<f32> {
        match allow_int16 {
            #[cfg(target_arch = "x86_64")]
            true if let Some(int16_matrix) =
                self.int16_matrix.get_or_init(|| Int16Matrix::quantize(&self.matrix)) =>
            {
                int16_matrix.multiply(&self.matrix, input)
            }
            _ => self.matrix.multiply(input),
        }
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        if !input.track_op() {
            return custom_op::create_output_tensor(
                input,
                custom_op::with_cpu_slice(input, |input| self.matrix.multiply(input))?,
            );
        }
        let transposed = match self.transposed.get() {
            Some(cached) => cached.clone(),
            None => {
                self.matrix.transpose().map(|matrix| self.transposed.get_or_init(|| matrix.into()).clone())?
            }
        };
        custom_op::run_kernel(
            input,
            |input| self.matrix.multiply(input),
            || move |_: &[f32], grad_output: &[f32]| transposed.multiply(grad_output),
        )
    }
}
