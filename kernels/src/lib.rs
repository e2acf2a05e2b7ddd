//! SIMD kernels for the CPU over f32 slices, dispatched at run time to AVX2, AVX-512 or NEON.
//!
//! Every output is accumulated in a fixed order, so results are bit-identical for any batch composition,
//! with or without a KV cache, and on any number of threads.
//!
//! This is a separate crate so that a debug build can optimise it alone.

// Its items are public only for steerscope.
#![allow(missing_docs, unsafe_code)]

pub mod attention;
pub mod backward;
pub mod bandwidth;
mod buffer;
pub mod gemm;
#[cfg(target_arch = "x86_64")]
pub mod gemm_i16;
pub mod gguf_repack;
pub mod kv_pages;
pub mod matrix;
pub mod parallel;
mod quantized_input;
pub mod rows;
pub mod thread_pool;
mod vectors;
