//! Fused CUDA kernels for inference, on candle tensors.
//!
//! GEMMs take 16-bit operands and return f32, so the residual stream and the logits are never rounded
//! to 16 bits. Nothing here has a backward pass: training uses candle's own operations.

#![allow(unsafe_code)]

pub mod attention;
pub mod download;
pub mod gemm;
pub mod layers;
pub mod runtime;

pub use runtime::{get_runtime, is_fusable};
