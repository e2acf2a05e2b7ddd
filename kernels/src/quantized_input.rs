//! Prepares the input of a GEMM on quantized weights, so that a weight costs a mask, a conversion and an FMA.
//!
//! The kernel does not shift a weight to the top of its word, so its input is scaled by that power of two
//! instead. It also flips the sign bit of every weight but a word's first, which makes them unsigned by adding
//! a constant. Each group of inputs starts with the sum that cancels that constant, and with its plain sum.

use std::borrow::Cow;

use crate::gemm::{HEADER_LENGTH, WeightFormat};

/// Any other format takes `input` as it is.
pub fn prepare_input(input: &[f32], format: WeightFormat) -> Cow<'_, [f32]> {
    match format {
        WeightFormat::Quantized { bits: 8, group_size, .. } => prepare_groups::<4>(input, group_size).into(),
        WeightFormat::Quantized { group_size, .. } => prepare_groups::<8>(input, group_size).into(),
        WeightFormat::F32 | WeightFormat::Bf16 | WeightFormat::F16 => input.into(),
    }
}

fn prepare_groups<const PER_WORD: usize>(input: &[f32], group_size: usize) -> Vec<f32> {
    let factors: [f32; PER_WORD] = std::array::from_fn(|index| (1u32 << (32 / PER_WORD * index)) as f32);
    let mut prepared = vec![0.0; input.len() / group_size * (HEADER_LENGTH + group_size)];
    for (group, output) in
        input.chunks_exact(group_size).zip(prepared.chunks_exact_mut(HEADER_LENGTH + group_size))
    {
        let ((header, scaled), mut sums) = (output.split_at_mut(HEADER_LENGTH), [0.0; PER_WORD]);
        for (values, scaled) in
            group.as_chunks::<PER_WORD>().0.iter().zip(scaled.as_chunks_mut::<PER_WORD>().0)
        {
            *scaled = std::array::from_fn(|index| values[index] * factors[index]);
            sums = std::array::from_fn(|index| sums[index] + values[index]);
        }
        let unsigned_sum: f32 = sums[1..].iter().sum();
        header.copy_from_slice(&[i32::MIN as f32 * unsigned_sum, sums[0] + unsigned_sum]);
    }
    prepared
}
