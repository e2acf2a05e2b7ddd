//! Selects the implementation of the operations: our SIMD kernels, or candle on any device.

use candle_core::{DType, Device};

use crate::device;
use crate::error::Error;

/// The initial size of a KV pool on a GPU. The pool doubles when it is full.
pub const INITIAL_POOL_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub enum Backend {
    /// The CPU kernels in `kernels`, with f32 activations.
    Simd,
    /// candle's operations on this device, with GEMM operands of this dtype.
    Candle(Device, DType),
}

/// Batch sizes that suit a backend.
#[derive(Clone, Copy)]
pub struct BatchLimits {
    /// Prompt tokens per prefill chunk. Cancellation is checked between chunks.
    pub prefill_chunk_size: usize,
    /// Tokens per forward pass of a decoder. At least `prefill_chunk_size`.
    pub max_batched_tokens: usize,
    /// Tokens per forward pass of a classifier.
    pub max_classifier_tokens: usize,
    /// The capacity of a language model's prefix cache. Each expert gets half as much.
    pub prefix_cache_bytes: usize,
}

impl Backend {
    /// The backend for a language model on `device`. On a GPU it uses bf16, as in the thesis, if supported.
    pub fn new(device: device::Device) -> Result<Self, Error> {
        let (feature, is_enabled, backend) = match device {
            device::Device::Cpu => return Ok(Self::Simd),
            device::Device::Cuda => ("cuda", cfg!(feature = "cuda"), create_cuda_backend()),
            device::Device::Metal => (
                "metal",
                cfg!(feature = "metal"),
                Device::new_metal(0).map(|gpu| Self::Candle(gpu, DType::BF16)),
            ),
        };
        backend.map_err(|error| match is_enabled {
            true => Error::invalid_model(feature, error),
            false => Error::FeatureDisabled { feature },
        })
    }

    pub fn get_device(&self) -> &Device {
        match self {
            Self::Simd => &Device::Cpu,
            Self::Candle(device, _) => device,
        }
    }

    /// The dtype of GEMM operands and of the KV cache.
    pub fn get_dtype(&self) -> DType {
        match self {
            Self::Simd => DType::F32,
            Self::Candle(_, dtype) => *dtype,
        }
    }

    /// Replaces bf16 with f16, which has three more mantissa bits and a far smaller range.
    pub fn prefer_f16(self) -> Self {
        match self {
            Self::Candle(device, DType::BF16) => Self::Candle(device, DType::F16),
            Self::Simd | Self::Candle(..) => self,
        }
    }

    /// Whether the latency of a forward pass is nearly independent of the batch size.
    pub fn is_batched(&self) -> bool {
        match self {
            Self::Simd => false,
            Self::Candle(..) => true,
        }
    }

    pub fn get_batch_limits(&self) -> BatchLimits {
        // Activations fit in the CPU cache, and the prefix cache holds about five default transcripts.
        let cpu_limits = BatchLimits {
            prefill_chunk_size: 96,
            max_batched_tokens: 256,
            max_classifier_tokens: 192,
            prefix_cache_bytes: 64 << 20,
        };
        match self {
            Self::Simd => cpu_limits,
            // 32 candidates of 512 tokens are one classifier batch.
            Self::Candle(device, _) if device.is_cuda() => BatchLimits {
                prefill_chunk_size: 2048,
                max_batched_tokens: 8192,
                max_classifier_tokens: 16_384,
                prefix_cache_bytes: INITIAL_POOL_BYTES,
            },
            // Padded attention needs memory that is quadratic in the sequence length.
            Self::Candle(..) => BatchLimits { max_classifier_tokens: 4096, ..cpu_limits },
        }
    }
}

/// Resolves `--device auto`. Metal is untested, so it is used only on request.
pub fn detect_device() -> device::Device {
    #[cfg(feature = "cuda")]
    if super::cuda::runtime::has_supported_device() {
        return device::Device::Cuda;
    }
    device::Device::Cpu
}

fn create_cuda_backend() -> candle_core::Result<Backend> {
    std::cfg_select! {
        feature = "cuda" => {
            let runtime = super::cuda::get_runtime()?;
            let dtype = if runtime.supports_bf16() { DType::BF16 } else { DType::F16 };
            Ok(Backend::Candle(runtime.device.clone(), dtype))
        }
        _ => { Err(candle_core::Error::NotCompiledWithCudaSupport) }
    }
}

/// The free memory of the CUDA device in bytes, if there is one.
pub fn get_free_cuda_memory() -> Option<u64> {
    std::cfg_select! {
        feature = "cuda" => { super::cuda::get_runtime().ok()?.get_free_memory().ok() }
        _ => { None }
    }
}
