//! Launches the kernels of `layers.cu`.

use candle_core::DType::F32;
use candle_core::{DType, Result, Tensor};

use super::runtime::{build_launch_config, build_row_launch_config, get_pointer, get_runtime};

/// Returns the next residual in f32, and the normalized rows in `dtype`. The caller has checked that
/// `residual` has the shape of `input`, and `weight` and `bias` its width.
pub fn add_and_normalize(
    input: &Tensor,
    residual: Option<&Tensor>,
    (weight, bias, epsilon): (&Tensor, Option<&Tensor>, f32),
    is_post_norm: bool,
    dtype: DType,
) -> Result<[Tensor; 2]> {
    let (runtime, (row_count, width)) = (get_runtime()?, input.dims2()?);
    let config = build_launch_config([row_count, 1], width.div_ceil(4).next_multiple_of(32).min(1024));
    // SAFETY: the kernel accesses `width` elements of each of `row_count` rows, and writes all of both outputs.
    unsafe {
        let (stream, output) =
            (runtime.allocate(input.shape(), F32)?, runtime.allocate(input.shape(), dtype)?);
        let arguments = [
            get_pointer(input, F32)?,
            get_pointer(residual, F32)?,
            get_pointer(weight, F32)?,
            get_pointer(bias, F32)?,
            get_pointer(&stream, F32)?,
            get_pointer(&output, dtype)?,
            width as u64,
            epsilon.to_bits().into(),
            is_post_norm.into(),
        ];
        runtime.launch(&format!("add_and_normalize_{}", dtype.as_str()), config, &arguments)?;
        Ok([stream, output])
    }
}

/// `activation` is a value of the kernel's enum. A gated one has an `output_width` of half the input's.
pub fn activate(input: &Tensor, activation: u64, output_width: usize, dtype: DType) -> Result<Tensor> {
    let (runtime, row_count) = (get_runtime()?, input.dim(0)?);
    // SAFETY: the kernel reads no more than the input's width of each row, and writes the whole output.
    unsafe {
        let output = runtime.allocate((row_count, output_width), dtype)?;
        let arguments =
            [get_pointer(input, F32)?, get_pointer(&output, dtype)?, output_width as u64, activation];
        let config = build_row_launch_config(row_count, output_width);
        runtime.launch(&format!("activate_{}", dtype.as_str()), config, &arguments)?;
        Ok(output)
    }
}
