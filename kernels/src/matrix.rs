//! The weight matrix of a linear layer, packed at load time into the GEMM's panel layout.

use std::io;
use std::ops::Range;

use half::f16;
use memmap2::MmapMut;

use crate::buffer::allocate_words;
use crate::gemm::{Gemm, Panels, WeightFormat, get_panel_width};
use crate::parallel::{self, SharedOutput};
use crate::quantized_input::prepare_input;
use crate::thread_pool::get_thread_count;

/// The weights of one output feature in a checkpoint: little-endian words, `stride` apart.
#[derive(Clone, Copy)]
pub struct WeightRow<'a> {
    pub words: &'a [[u8; 4]],
    pub stride: usize,
}

pub struct PackedMatrix {
    buffer: MmapMut,
    format: WeightFormat,
    in_features: usize,
    out_features: usize,
    /// Padded to a multiple of the panel width.
    pub(super) bias: Option<Vec<f32>>,
}

impl PackedMatrix {
    /// `in_features` must be a multiple of the weights per word and of any quantization group size.
    pub fn pack(
        rows: &[WeightRow],
        in_features: usize,
        format: WeightFormat,
        mut bias: Option<Vec<f32>>,
    ) -> io::Result<Self> {
        let (width, depth) = (get_panel_width(), format.count_words(in_features));
        let padded_row_count = rows.len().next_multiple_of(width);
        let mut buffer = allocate_words(padded_row_count * depth)?;

        // One task per thread, so that two threads seldom fault on the same huge page.
        let rows_per_task = width * (padded_row_count / width).div_ceil(get_thread_count());
        let words: &mut [u32] = bytemuck::cast_slice_mut(&mut buffer);
        parallel::run_tasks(
            words.chunks_mut(rows_per_task * depth).zip(rows.chunks(rows_per_task)),
            |(words, rows)| {
                for (panel, rows) in words.chunks_mut(width * depth).zip(rows.chunks(width)) {
                    transpose_into(panel, rows, width);
                    if format == WeightFormat::F16 {
                        deinterleave_depths(bytemuck::cast_slice_mut(panel), width);
                    }
                }
            },
        );
        if let Some(bias) = &mut bias {
            bias.resize(padded_row_count, 0.0);
        }
        Ok(Self { buffer, format, in_features, out_features: rows.len(), bias })
    }

    /// The matrix that maps the gradient of this layer's output to that of its input.
    pub fn transpose(&self) -> io::Result<Self> {
        self.copy_to_f32(true)
    }

    /// The bias is not copied.
    pub(super) fn copy_to_f32(&self, is_transposed: bool) -> io::Result<Self> {
        let mut values = Vec::with_capacity(self.out_features * self.in_features);
        (0..self.out_features).for_each(|row| self.read_row(row, &mut values));
        let words = bytemuck::cast_slice(&values);
        let (out_features, in_features, row_stride, stride) = match is_transposed {
            true => (self.in_features, self.out_features, 1, self.in_features),
            false => (self.out_features, self.in_features, self.in_features, 1),
        };
        let rows: Vec<_> =
            (0..out_features).map(|row| WeightRow { words: &words[row * row_stride..], stride }).collect();
        Self::pack(&rows, in_features, WeightFormat::F32, None)
    }

    pub fn get_in_features(&self) -> usize {
        self.in_features
    }

    pub(super) fn get_panels(&self) -> Panels<'_> {
        let width = get_panel_width();
        Panels {
            words: bytemuck::cast_slice(&self.buffer),
            format: self.format,
            panel_stride: self.format.count_words(self.in_features) * width,
            depth_stride: width,
        }
    }

    /// Appends the dequantized weights of `row` to `output`, so that tied embeddings can share the LM head's
    /// matrix.
    pub fn read_row(&self, row: usize, output: &mut Vec<f32>) {
        let Panels { words, panel_stride, depth_stride: width, .. } = self.get_panels();
        let panel = &words[row / width * panel_stride..][..panel_stride];
        let mut words = panel[row % width..].iter().step_by(width).copied();
        match self.format {
            WeightFormat::F32 => output.extend(words),
            WeightFormat::Bf16 => output.extend(
                words.map(f32::to_bits).flat_map(|word| [word << 16, word & 0xFFFF_0000].map(f32::from_bits)),
            ),
            WeightFormat::F16 => {
                let (halves, lanes): (&[f16], _) = (bytemuck::cast_slice(panel), width / 2);
                let first_index = row % width / lanes * width + row % lanes;
                let lines = halves[first_index..].chunks(2 * width);
                output.extend(lines.flat_map(|line| [line[0], line[lanes]].map(f16::to_f32)));
            }
            WeightFormat::Quantized { bits, group_size, has_offsets } => {
                while let Some(scale) = words.next() {
                    let offset = if has_offsets { words.next().unwrap_or_default() } else { 0.0 };
                    for word in words.by_ref().take(group_size * bits / 32) {
                        let shifted_weights = (0..32)
                            .step_by(bits)
                            .map(|shift| (word.to_bits() << shift) as i32 & (-1 << (32 - bits)));
                        output.extend(shifted_weights.map(|shifted| (shifted as f32).mul_add(scale, offset)));
                    }
                }
            }
        }
    }

    pub fn multiply(&self, input: &[f32]) -> Vec<f32> {
        let (row_count, depth, panels, bias) =
            (input.len() / self.in_features, self.in_features, self.get_panels(), self.bias.as_deref());
        let (input, input_stride) = (&*prepare_input(input, self.format), self.format.count_inputs(depth));
        self.compute_in_parallel(row_count, |panel_range, output, output_stride| {
            let gemm = Gemm {
                input,
                input_stride,
                row_count,
                depth,
                panels,
                next_words: None,
                bias,
                is_accumulating: false,
                output,
                output_stride,
            };
            // SAFETY: the panel ranges are disjoint.
            unsafe { gemm.compute_panels(panel_range) }
        })
    }

    /// Calls `compute(panel_range, output, output_stride)` on the thread pool, with disjoint ranges that
    /// cover every panel. Returns the output without its padding columns.
    pub(super) fn compute_in_parallel(
        &self,
        row_count: usize,
        compute: impl Fn(Range<usize>, SharedOutput, usize) + Sync,
    ) -> Vec<f32> {
        let width = get_panel_width();
        let panel_count = self.out_features.div_ceil(width);
        let mut output = vec![0.0; row_count * panel_count * width];
        // Guided scheduling: long ranges first, for the prefetcher, then shorter ones, for load balance.
        let mut next_panel = 0;
        let panel_ranges = std::iter::from_fn(|| {
            let length = ((panel_count - next_panel) / (2 * get_thread_count())).max(1).next_multiple_of(2);
            let panel_range = next_panel..panel_count.min(next_panel + length);
            next_panel = panel_range.end;
            (!panel_range.is_empty()).then_some(panel_range)
        });
        let shared_output = SharedOutput::new(&mut output);
        parallel::run_tasks(panel_ranges, |panel_range| {
            compute(panel_range, shared_output, panel_count * width)
        });

        for row in (1..row_count).filter(|_| !self.out_features.is_multiple_of(width)) {
            let start = row * panel_count * width;
            output.copy_within(start..start + self.out_features, row * self.out_features);
        }
        output.truncate(row_count * self.out_features);
        output
    }
}

fn transpose_into(panel: &mut [u32], rows: &[WeightRow], width: usize) {
    // Depths per block, chosen so that a block fits in the L1 cache.
    const BLOCK_SIZE: usize = 64;
    for (block, lines) in panel.chunks_mut(BLOCK_SIZE * width).enumerate() {
        for (column, row) in rows.iter().enumerate() {
            let words = row.words[block * BLOCK_SIZE * row.stride..].iter().step_by(row.stride);
            for (line, word) in lines.chunks_exact_mut(width).zip(words) {
                line[column] = u32::from_le_bytes(*word);
            }
        }
    }
}

/// Reorders each vector of `length` f16 values from `[column][depth]` to `[depth][column]`, for two depths.
fn deinterleave_depths(halves: &mut [u16], length: usize) {
    let mut pairs = vec![[0; 2]; length / 2];
    for vector in halves.chunks_exact_mut(length) {
        pairs.as_flattened_mut().copy_from_slice(vector);
        let (low, high) = vector.split_at_mut(length / 2);
        for ((low, high), pair) in low.iter_mut().zip(high).zip(&pairs) {
            [*low, *high] = *pair;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        // Small integers are exact in f16 and bf16, and their sums are exact in any order.
        #[test]
        fn gemm_matches_naive_dot_products(
            row_count in 1..20usize, pair_count in 1..80usize, out_features in 1..90usize,
            format in prop::sample::select(&[WeightFormat::F32, WeightFormat::Bf16, WeightFormat::F16][..])
        ) {
            let in_features = 2 * pair_count;
            let generate_integers = |count: usize, step: usize| -> Vec<f32> { (0..count).map(|i| (i * step % 23) as f32 - 11.0).collect() };
            let (input, weights, bias) = (generate_integers(row_count * in_features, 7), generate_integers(out_features * in_features, 5), generate_integers(out_features, 3));
            let bytes: Vec<u8> = weights.iter().flat_map(|&weight| match format {
                WeightFormat::F16 => f16::from_f32(weight).to_le_bytes().to_vec(),
                WeightFormat::Bf16 => weight.to_le_bytes()[2..].to_vec(),
                _ => weight.to_le_bytes().to_vec(),
            }).collect();
            let weight_rows: Vec<_> = bytes.chunks(bytes.len() / out_features).map(|row| WeightRow { words: row.as_chunks().0, stride: 1 }).collect();
            let matrix = PackedMatrix::pack(&weight_rows, in_features, format, Some(bias.clone())).unwrap();

            let compute_dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let expected: Vec<f32> = input
                .chunks(in_features)
                .flat_map(|row| weights.chunks(in_features).zip(&bias).map(|(weights, bias)| compute_dot(row, weights) + bias))
                .collect();
            prop_assert_eq!(matrix.multiply(&input), expected);

            let (f32_matrix, mut unpacked) = (matrix.copy_to_f32(false).unwrap(), Vec::new());
            (0..out_features).for_each(|row| f32_matrix.read_row(row, &mut unpacked));
            prop_assert_eq!(unpacked, weights);
        }
    }
}
