//! The memory that a checkpoint's weights need on each backend, in bytes.

use steerscope_kernels::gemm::WeightFormat;

use super::packing::get_packed_format;
use crate::checkpoint::weights::{StorageType, TensorInfo, Weights};

/// The size after packing for the SIMD kernels.
pub fn compute_packed_size(weights: &Weights) -> u64 {
    let count_words = |info: &TensorInfo| {
        get_packed_format(info.storage_type).unwrap_or(WeightFormat::F32).count_words(info.shape.elem_count())
    };
    weights.0.values().map(|info| 4 * count_words(info) as u64).sum()
}

/// The size on a GPU, where floats have 16 bits and quantized blocks are unchanged.
pub fn compute_gpu_size(weights: &Weights) -> u64 {
    let count_bytes = |TensorInfo { storage_type, shape, .. }: &TensorInfo| match storage_type {
        StorageType::Quantized(ggml_dtype) => {
            shape.elem_count() / ggml_dtype.block_size() * ggml_dtype.type_size()
        }
        StorageType::Float(_) | StorageType::Unsupported => 2 * shape.elem_count(),
    };
    weights.0.values().map(|info| count_bytes(info) as u64).sum()
}
