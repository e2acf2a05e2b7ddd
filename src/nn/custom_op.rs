//! Runs a SIMD kernel on a candle tensor, and registers its backward pass with autograd.

use std::sync::{Mutex, PoisonError};

use candle_core::{CpuStorage, CustomOp1, Device, Layout, Result, Shape, Storage, Tensor};

/// Calls `read` on the elements of a CPU tensor, with no copy if it is contiguous.
pub fn with_cpu_slice<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else {
        candle_core::bail!("a SIMD kernel received a tensor that is not on the CPU")
    };
    Ok(read(&storage.as_slice()?[layout.start_offset()..][..tensor.elem_count()]))
}

pub fn create_output_tensor(input: &Tensor, values: Vec<f32>) -> Result<Tensor> {
    Tensor::from_vec(values, (input.dim(0)?, ()), &Device::Cpu)
}

/// Runs `forward`, which must preserve the row count. `backward` is called only if `input` requires a
/// gradient, and returns a function from `(input, grad_output)` to the gradient of `input`.
pub fn run_kernel<Backward: Fn(&[f32], &[f32]) -> Vec<f32> + Send + Sync + 'static>(
    input: &Tensor,
    forward: impl FnOnce(&[f32]) -> Vec<f32>,
    backward: impl FnOnce() -> Backward,
) -> Result<Tensor> {
    let output = with_cpu_slice(input, forward)?;
    match input.track_op() {
        true => input.apply_op1(PrecomputedOp { output: Mutex::new(output), backward: backward() }),
        false => create_output_tensor(input, output),
    }
}

/// An autograd node whose forward output has already been computed.
struct PrecomputedOp<Backward> {
    output: Mutex<Vec<f32>>,
    backward: Backward,
}

impl<Backward: Fn(&[f32], &[f32]) -> Vec<f32>> CustomOp1 for PrecomputedOp<Backward> {
    fn name(&self) -> &'static str {
        "simd_kernel"
    }

    fn cpu_fwd(&self, _: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let output = std::mem::take(&mut *self.output.lock().unwrap_or_else(PoisonError::into_inner));
        let shape = (layout.dims()[0], output.len() / layout.dims()[0]);
        Ok((CpuStorage::F32(output), shape.into()))
    }

    fn bwd(&self, input: &Tensor, _: &Tensor, grad_output: &Tensor) -> Result<Option<Tensor>> {
        let values = with_cpu_slice(input, |input| {
            with_cpu_slice(grad_output, |grad_output| (self.backward)(input, grad_output))
        })??;
        create_output_tensor(input, values).map(Some)
    }
}
