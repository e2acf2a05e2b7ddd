//! An int16 GEMM for estimated scores. x86 has twice the multiply throughput in int16 as in f32.
//!
//! Each row of the input and of the weights is scaled to the L2 norm `TARGET_NORM`, so no dot product can
//! overflow an i32. Unlike int8, int16 has the range for BERT's outlier activations.

use std::arch::x86_64::*;
use std::mem::transmute;

use memmap2::MmapMut;
use rten_simd::SimdOp;
use rten_vecmath::SumSquare;

use crate::buffer::allocate_words;
use crate::gemm::{TILE_ROWS, WeightFormat, get_panel_width, split_into_tiles};
use crate::matrix::PackedMatrix;
use crate::parallel::{self, SharedOutput};

const TARGET_NORM: f32 = 32_000.0;

/// For each column of a panel, the weights at two consecutive depths.
type Line<const WIDTH: usize> = [[i16; 2]; WIDTH];

pub struct Int16Matrix {
    lines: MmapMut,
    /// The dequantization scale of each output column.
    column_scales: Vec<f32>,
}

impl Int16Matrix {
    /// `None` for a quantized matrix, and where int16 is no faster than f32: without AVX2, or with AVX-512
    /// but no VNNI.
    pub fn quantize(matrix: &PackedMatrix) -> Option<Self> {
        match get_panel_width() {
            _ if matrix.get_panels().format == WeightFormat::F16 => {
                Self::quantize(&matrix.copy_to_f32(false).ok()?)
            }
            _ if matrix.get_panels().format != WeightFormat::F32
                || !matrix.get_in_features().is_multiple_of(2) =>
            {
                None
            }
            16 if is_x86_feature_detected!("avx2") => Self::pack::<16>(matrix),
            32 if is_x86_feature_detected!("avx512vnni") => Self::pack::<32>(matrix),
            _ => None,
        }
    }

    fn pack<const WIDTH: usize>(matrix: &PackedMatrix) -> Option<Self> {
        let panels = matrix.get_panels();
        let mut lines = allocate_words(panels.words.len() / 2).ok()?;
        let mut column_scales = vec![0.0; panels.words.len() / matrix.get_in_features()];
        let quantized = bytemuck::cast_slice_mut(&mut lines)
            .as_chunks_mut::<WIDTH>()
            .0
            .chunks_mut(matrix.get_in_features() / 2);
        let tasks =
            panels.words.chunks(panels.panel_stride).zip(quantized).zip(column_scales.as_chunks_mut().0);
        parallel::run_tasks(tasks, |((source, quantized), scales)| {
            // SAFETY: `quantize` detected AVX2.
            *scales = unsafe { quantize_panel(source.as_chunks().0, quantized) }
        });
        Some(Self { lines, column_scales })
    }

    /// `matrix` must be the one that was passed to `quantize`.
    pub fn multiply(&self, matrix: &PackedMatrix, input: &[f32]) -> Vec<f32> {
        let mut input_pairs = vec![[0; 2]; input.len() / 2];
        let rows =
            input.chunks(matrix.get_in_features()).zip(input_pairs.chunks_mut(matrix.get_in_features() / 2));
        // SAFETY: an `Int16Matrix` is constructed only on a CPU with AVX2.
        let row_scales: Vec<_> = rows
            .map(|(source, quantized)| unsafe { quantize_row(source, quantized.as_flattened_mut()) })
            .collect();
        let (width, depth) = (get_panel_width(), matrix.get_in_features() / 2);
        let lines: &[[i16; 2]] = bytemuck::cast_slice(&self.lines);
        matrix.compute_in_parallel(row_scales.len(), |panel_range, output, stride| {
            let tile_count = split_into_tiles(row_scales.len(), TILE_ROWS).len();
            for panel in panel_range {
                let columns = panel * width..(panel + 1) * width;
                let bias = matrix.bias.as_ref().map_or(&[0.0; 32][..], |bias| &bias[columns.clone()]);
                for (index, rows) in split_into_tiles(row_scales.len(), TILE_ROWS).enumerate() {
                    let tile = Tile {
                        input_pairs: &input_pairs[rows.start * depth..rows.end * depth],
                        lines: &lines[panel * depth * width..][..depth * width],
                        prefetch_pointer: lines
                            .as_ptr()
                            .wrapping_add(((panel + 1) * depth + index * depth / tile_count) * width),
                        prefetch_step: (width * size_of::<[i16; 2]>()).div_ceil(tile_count),
                        row_scales: &row_scales[rows.clone()],
                        column_scales: &self.column_scales[columns.clone()],
                        bias,
                        output: (output, rows.start * stride + columns.start, stride),
                    };
                    // SAFETY: `quantize` detected these target features, and the panel ranges are disjoint.
                    unsafe {
                        if width == 16 { avx2::compute_tile(&tile) } else { avx512::compute_tile(&tile) }
                    }
                }
            }
        })
    }
}

fn compute_scale(sum_of_squares: f32) -> f32 {
    TARGET_NORM / sum_of_squares.sqrt().max(1e-20)
}

/// Adding 1.5 × 2²³ leaves the nearest integer in the low mantissa bits. Unlike `as`, this is vectorized.
#[inline(always)]
fn round_to_i16(value: f32) -> i16 {
    (value + 12_582_912.0).to_bits() as i16
}

#[target_feature(enable = "avx2")]
fn quantize_panel<const WIDTH: usize>(
    source: &[[f32; WIDTH]],
    quantized: &mut [Line<WIDTH>],
) -> [f32; WIDTH] {
    let mut scales = [0.0; WIDTH];
    for line in source {
        (0..WIDTH).for_each(|column| scales[column] += line[column] * line[column]);
    }
    let scales = scales.map(compute_scale);
    for ([first, second], line) in source.as_chunks().0.iter().zip(quantized) {
        for column in 0..WIDTH {
            line[column] =
                [round_to_i16(first[column] * scales[column]), round_to_i16(second[column] * scales[column])];
        }
    }
    scales.map(f32::recip)
}

#[target_feature(enable = "avx2")]
fn quantize_row(source: &[f32], quantized: &mut [i16]) -> f32 {
    let sum_of_squares = SumSquare::new(source).dispatch();
    let scale = compute_scale(sum_of_squares);
    quantized
        .iter_mut()
        .zip(source)
        .for_each(|(quantized, source)| *quantized = round_to_i16(source * scale));
    // Not `scale.recip()`, so that a NaN in the row propagates to the output.
    sum_of_squares.sqrt() / TARGET_NORM
}

struct Tile<'a> {
    input_pairs: &'a [[i16; 2]],
    lines: &'a [[i16; 2]],
    /// The part of the next panel that this tile prefetches, and the stride per line in bytes.
    prefetch_pointer: *const [i16; 2],
    prefetch_step: usize,
    row_scales: &'a [f32],
    column_scales: &'a [f32],
    bias: &'a [f32],
    /// The output buffer, the offset of the tile's first element, and the row stride.
    output: (SharedOutput<'a>, usize, usize),
}

/// Defines the kernel for one instruction set, because `target_feature` cannot be generic.
macro_rules! define_kernel {
    ($name:ident, $features:literal, $width:literal, $vector:ty, $splat:ident, |$sum:ident, $a:ident, $b:ident| $add:expr) => {
        mod $name {
            use super::*;

            /// # Safety
            /// No other thread may access the tile's part of the output during the call.
            #[target_feature(enable = $features)]
            pub unsafe fn compute_tile(tile: &Tile) {
                let sums: &[[i32; $width]] = match tile.row_scales.len() {
                    1 => &accumulate_tile::<1>(tile),
                    2 => &accumulate_tile::<2>(tile),
                    3 => &accumulate_tile::<3>(tile),
                    4 => &accumulate_tile::<4>(tile),
                    5 => &accumulate_tile::<5>(tile),
                    _ => &accumulate_tile::<6>(tile),
                };
                let (output, offset, stride) = tile.output;
                let (column_scales, bias) = (&tile.column_scales[..$width], &tile.bias[..$width]);
                for (row, (sums, row_scale)) in sums.iter().zip(tile.row_scales).enumerate() {
                    // SAFETY: the caller has exclusive access to this range.
                    let output = unsafe { output.get_slice_mut(offset + row * stride, $width) };
                    for column in 0..$width {
                        output[column] =
                            sums[column] as f32 * (row_scale * column_scales[column]) + bias[column];
                    }
                }
            }

            #[target_feature(enable = $features)]
            #[inline(never)]
            fn accumulate_tile<const ROWS: usize>(tile: &Tile) -> [[i32; $width]; ROWS] {
                let (lines, mut prefetch_pointer) =
                    (tile.lines.as_chunks::<$width>().0, tile.prefetch_pointer);
                let input_pairs = tile.input_pairs[..ROWS * lines.len()].as_ptr().cast::<i32>();
                let mut sums = [[$splat(0); 2]; ROWS];
                for (index, line) in lines.iter().enumerate() {
                    for cache_line in 0..$width / 16 {
                        _mm_prefetch::<_MM_HINT_T0>(prefetch_pointer.wrapping_add(16 * cache_line).cast());
                    }
                    prefetch_pointer = prefetch_pointer.wrapping_byte_add(tile.prefetch_step);
                    // SAFETY: both types are plain integers of the same total size.
                    let weights = unsafe { transmute::<Line<$width>, [$vector; 2]>(*line) };
                    for (row, sums) in sums.iter_mut().enumerate() {
                        // SAFETY: within `input_pairs`, as sliced above.
                        let pair = unsafe { input_pairs.add(row * lines.len() + index).read_unaligned() };
                        let $a = $splat(pair);
                        for half in 0..2 {
                            let ($sum, $b) = (sums[half], weights[half]);
                            sums[half] = $add;
                        }
                    }
                }
                // SAFETY: both types are plain integers of the same total size.
                sums.map(|sums| unsafe { transmute::<[$vector; 2], [i32; $width]>(sums) })
            }
        }
    };
}

define_kernel!(avx2, "avx2", 16, __m256i, _mm256_set1_epi32, |sum, a, b| _mm256_add_epi32(
    sum,
    _mm256_madd_epi16(a, b)
));
define_kernel!(
    avx512,
    "avx512f,avx512vnni",
    32,
    __m512i,
    _mm512_set1_epi32,
    |sum, a, b| _mm512_dpwssd_epi32(sum, a, b)
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::matrix::WeightRow;

    fn compute_norm(row: &[f32]) -> f32 {
        row.iter().map(|value| value * value).sum::<f32>().sqrt()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn int16_kernel_is_selected_where_supported_and_is_within_the_rounding_bound(
            row_count in 1..15usize, pair_count in 1..60usize, output_count in 1..40usize, outlier in 0f32..500.0
        ) {
            let input_count = 2 * pair_count;
            let generate_values = |count: usize, step: f32| -> Vec<f32> { (0..count).map(|i| (i as f32 * step).cos()).collect() };
            let (mut input, weights) = (generate_values(row_count * input_count, 0.7), generate_values(output_count * input_count, 1.3));
            let bias = generate_values(output_count, 2.0);
            input[0] = outlier;
            let rows: Vec<_> = weights.chunks(input_count).map(|row| WeightRow { words: bytemuck::cast_slice(row), stride: 1 }).collect();
            let matrix = PackedMatrix::pack(&rows, input_count, WeightFormat::F32, Some(bias.clone())).unwrap();

            let quantized = Int16Matrix::quantize(&matrix);
            let is_supported = match get_panel_width() {
                32 => is_x86_feature_detected!("avx512vnni"),
                width => width == 16,
            };
            prop_assert_eq!(quantized.is_some(), is_supported);
            // Other processors fall back to f32, which must satisfy the same bound.
            let output = quantized.map_or_else(|| matrix.multiply(&input), |quantized| quantized.multiply(&matrix, &input));
            prop_assert_eq!(output.len(), row_count * output_count);
            for (index, actual) in output.iter().enumerate() {
                let input_row = &input[index / output_count * input_count..][..input_count];
                let weight_row = &weights[index % output_count * input_count..][..input_count];
                let expected = bias[index % output_count] + input_row.iter().zip(weight_row).map(|(a, b)| a * b).sum::<f32>();
                // The rounding error of each quantized vector has an L2 norm of at most √n / 2.
                let bound = compute_norm(input_row) * compute_norm(weight_row) * (input_count as f32).sqrt() / TARGET_NORM;
                prop_assert!((actual - expected).abs() <= 1e-6 + 1.01 * bound, "{actual}, expected {expected}");
            }
        }
    }
}
