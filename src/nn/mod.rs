//! Neural network layers, implemented for each [`Backend`].
//!
//! Each operation takes and returns candle tensors of `[rows, features]`. It runs on the SIMD kernels or on
//! candle's operations, which support any device, and both have a backward pass. CUDA inference replaces
//! candle's operations with fused kernels. The residual stream and the logits are always f32.

pub mod attention;
mod backend;
mod batched_attention;
#[cfg(feature = "cuda")]
pub mod cuda;
mod custom_op;
mod kv_cache;
mod layers;
pub mod linear;
mod packing;
mod rope;
mod slot_mapping;
mod weight_size;

pub use attention::{LayerKvCache, compute_attention};
pub use backend::{Backend, INITIAL_POOL_BYTES, detect_device, get_free_cuda_memory};
pub use batched_attention::BatchedAttention;
pub use kv_cache::{KvCache, KvCacheBatch, KvCacheManager, create_kv_cache_manager};
pub use layers::{Activation, Norm, compute_cross_entropy};
pub use linear::{ForwardContext, Linear, LinearSpec};
pub use rope::{RopeConfig, RotaryEmbedding};
pub use slot_mapping::SlotMapping;
pub use weight_size::{compute_gpu_size, compute_packed_size};

pub use steerscope_kernels::attention::{AttentionConfig, SequenceSlots};
