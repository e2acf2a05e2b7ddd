//! Copies from the GPU through one reusable buffer of pinned host memory.
//!
//! A study's step downloads megabytes of logits, which `Tensor::to_vec1` would allocate and copy twice.

use std::sync::{Mutex, PoisonError};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::result::{free_host, malloc_host, memcpy_dtoh_async};
use candle_core::{DType, Result, Tensor};

use super::runtime::{get_pointer, get_runtime};

const MIN_BUFFER_LENGTH: usize = 1 << 16;

static PINNED_BUFFER: Mutex<Option<&'static mut [f32]>> = Mutex::new(None);

/// Passes the elements of `tensor` to `consume`, which must not call this function.
pub fn with_host_copy<T>(tensor: &Tensor, consume: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let (stream, length) = (&get_runtime()?.stream, tensor.elem_count());
    stream.context().bind_to_thread().w()?;
    let mut pinned_buffer = PINNED_BUFFER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(buffer) = pinned_buffer.take_if(|buffer| buffer.len() < length) {
        // SAFETY: `allocate_pinned` returned it, and this was the only reference to it.
        unsafe { free_host(buffer.as_mut_ptr().cast()) }.w()?;
    }
    let buffer = match &mut *pinned_buffer {
        Some(buffer) => buffer,
        empty => empty.insert(allocate_pinned((length + length / 2).max(MIN_BUFFER_LENGTH))?),
    };
    let (source, destination) = (get_pointer(tensor, DType::F32)?, &mut buffer[..length]);
    // SAFETY: both sides have `length` elements, and the copy ends before `destination` is read.
    unsafe { memcpy_dtoh_async(destination, source, stream.cu_stream()) }.w()?;
    stream.synchronize().w()?;
    Ok(consume(destination))
}

fn allocate_pinned(length: usize) -> Result<&'static mut [f32]> {
    // SAFETY: the allocation is page-aligned, has `length` elements, and is zeroed before it is borrowed.
    unsafe {
        let start = malloc_host(length * size_of::<f32>(), 0).w()?.cast::<f32>();
        start.write_bytes(0, length);
        Ok(std::slice::from_raw_parts_mut(start, length))
    }
}
