//! Lossless repacking of GGUF's quantized blocks into `WeightFormat::Quantized`.

use candle_core::quantized::GgmlDType;
use half::f16;

use crate::gemm::WeightFormat;
use crate::parallel;

/// `None` for types of fewer than 4 bits per weight, which this format would expand.
pub fn get_weight_format(ggml_dtype: GgmlDType) -> Option<WeightFormat> {
    let (bits, group_size, has_offsets) = match ggml_dtype {
        GgmlDType::Q4_0 => (4, 32, false),
        GgmlDType::Q4_1 | GgmlDType::Q4K => (4, 32, true),
        GgmlDType::Q5_0 | GgmlDType::Q8_0 => (8, 32, false),
        GgmlDType::Q5_1 | GgmlDType::Q5K => (8, 32, true),
        GgmlDType::Q6K => (8, 16, false),
        _ => return None,
    };
    Some(WeightFormat::Quantized { bits, group_size, has_offsets })
}

/// `format` must be `get_weight_format(ggml_dtype)`.
pub fn repack_blocks(blocks: &[u8], ggml_dtype: GgmlDType, format: WeightFormat) -> Vec<u32> {
    const BLOCKS_PER_TASK: usize = 1024;
    let (block_bytes, block_words) = (ggml_dtype.type_size(), format.count_words(ggml_dtype.block_size()));
    let mut output = vec![0; blocks.len() / block_bytes * block_words];
    parallel::run_tasks(
        blocks.chunks(BLOCKS_PER_TASK * block_bytes).zip(output.chunks_mut(BLOCKS_PER_TASK * block_words)),
        |(blocks, output)| {
            let mut writer = BlockWriter(output.iter_mut());
            blocks.chunks(block_bytes).for_each(|block| writer.write_block(block, ggml_dtype));
        },
    );
    output
}

struct BlockWriter<'a>(std::slice::IterMut<'a, u32>);

impl BlockWriter<'_> {
    fn write_block(&mut self, block: &[u8], ggml_dtype: GgmlDType) {
        let read_f16 =
            |byte_offset: usize| f16::from_le_bytes([block[byte_offset], block[byte_offset + 1]]).to_f32();
        // In the legacy types, 16 bytes hold weights 0 to 15 in their low nibbles and 16 to 31 in their high
        // nibbles.
        let read_4_bits =
            |byte_offset: usize, index: usize| block[byte_offset + index % 16] >> (index / 16 * 4) & 15;
        let read_5_bits = |byte_offset: usize, index: usize| {
            read_4_bits(byte_offset + 4, index) | (block[byte_offset + index / 8] >> (index % 8) & 1) << 4
        };
        match ggml_dtype {
            GgmlDType::Q4_0 => {
                self.write_group::<4, 32>(read_f16(0), None, |index| read_4_bits(2, index) ^ 8)
            }
            GgmlDType::Q4_1 => {
                self.write_group::<4, 32>(read_f16(0), Some(read_f16(2) + 8.0 * read_f16(0)), |index| {
                    read_4_bits(4, index) ^ 8
                })
            }
            GgmlDType::Q5_0 => {
                self.write_group::<8, 32>(read_f16(0), None, |index| read_5_bits(2, index).wrapping_sub(16))
            }
            GgmlDType::Q5_1 => {
                self.write_group::<8, 32>(read_f16(0), Some(read_f16(2)), |index| read_5_bits(4, index))
            }
            GgmlDType::Q8_0 => self.write_group::<8, 32>(read_f16(0), None, |index| block[2 + index]),
            GgmlDType::Q4K | GgmlDType::Q5K => {
                for group in 0..8 {
                    // 12 bytes hold 8 scales and 8 minima, of 6 bits each.
                    let read_6_bits = |byte_offset: usize, shift: usize| match group {
                        ..4 => block[byte_offset + group] & 63,
                        _ => block[8 + group] >> shift & 15 | (block[byte_offset + group - 4] >> 6) << 4,
                    };
                    let (scale, minimum) = (
                        read_f16(0) * f32::from(read_6_bits(4, 0)),
                        -read_f16(2) * f32::from(read_6_bits(8, 4)),
                    );
                    let nibbles = &block[block.len() - 128 + group / 2 * 32..][..32];
                    let read_low_bits = |index: usize| nibbles[index] >> (group % 2 * 4) & 15;
                    match ggml_dtype {
                        GgmlDType::Q4K => {
                            self.write_group::<4, 32>(scale, Some(minimum + 8.0 * scale), |index| {
                                read_low_bits(index) ^ 8
                            })
                        }
                        _ => self.write_group::<8, 32>(scale, Some(minimum), |index| {
                            read_low_bits(index) | (block[16 + index] >> group & 1) << 4
                        }),
                    }
                }
            }
            // Q6_K
            _ => {
                for group in 0..16 {
                    let (half, quarter, start) = (group / 8, group % 8 / 2, group % 2 * 16);
                    let low = &block[64 * half + 32 * (quarter % 2) + start..][..16];
                    let high = &block[128 + 32 * half + start..][..16];
                    let read_6_bits = |index: usize| {
                        low[index] >> (quarter / 2 * 4) & 15 | (high[index] >> (2 * quarter) & 3) << 4
                    };
                    let scale = read_f16(208) * f32::from(block[192 + group] as i8);
                    self.write_group::<8, 16>(scale, None, |index| read_6_bits(index).wrapping_sub(32));
                }
            }
        }
    }

    /// `get_weight(index)` returns a quantized weight in two's complement.
    fn write_group<const BITS: usize, const COUNT: usize>(
        &mut self,
        scale: f32,
        offset: Option<f32>,
        get_weight: impl Fn(usize) -> u8,
    ) {
        let weights: [u8; COUNT] = std::array::from_fn(get_weight);
        let header =
            [Some(scale / (1u32 << (32 - BITS)) as f32), offset].into_iter().flatten().map(f32::to_bits);
        let words = weights
            .chunks_exact(32 / BITS)
            .map(|word| word.iter().fold(0, |word, &weight| word << BITS | u32::from(weight)));
        header
            .chain(words)
            .for_each(|word| self.0.next().into_iter().for_each(|destination| *destination = word));
    }
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::QTensor;
    use candle_core::{Device, Tensor};

    use super::*;
    use crate::matrix::{PackedMatrix, WeightRow};

    #[test]
    fn repacked_blocks_match_candle_dequantization_for_every_dtype() {
        use GgmlDType::*;
        let (out_features, in_features) = (37, 512);
        let generate_tensor = |rows: usize| {
            let values = (0..rows * in_features)
                .map(|index| (index as f32).powf(1.3).sin() * (1.0 + (index / 16 % 7) as f32));
            Tensor::from_iter(values, &Device::Cpu).unwrap().reshape((rows, in_features)).unwrap()
        };
        let flatten = |tensor: &Tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap();
        for (ggml_dtype, row_count) in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K]
            .into_iter()
            .flat_map(|ggml_dtype| [(ggml_dtype, 2), (ggml_dtype, 11)])
        {
            let (quantized, format) = (
                QTensor::quantize(&generate_tensor(out_features), ggml_dtype).unwrap(),
                get_weight_format(ggml_dtype).unwrap(),
            );
            let words = repack_blocks(&quantized.data().unwrap(), ggml_dtype, format);
            let rows: Vec<_> = words
                .chunks(format.count_words(in_features))
                .map(|row| WeightRow { words: bytemuck::cast_slice(row), stride: 1 })
                .collect();
            let (matrix, weights) = (
                PackedMatrix::pack(&rows, in_features, format, None).unwrap(),
                quantized.dequantize(&Device::Cpu).unwrap(),
            );

            let mut unpacked = Vec::new();
            (0..out_features).for_each(|row| matrix.read_row(row, &mut unpacked));
            let is_close = |actual: &[f32], expected: &Tensor, tolerance: f32| {
                actual.len() == expected.elem_count()
                    && actual
                        .iter()
                        .zip(flatten(expected))
                        .all(|(actual, expected)| (actual - expected).abs() < tolerance)
            };
            assert!(is_close(&unpacked, &weights, 1e-5), "{ggml_dtype:?}");
            assert!(
                is_close(
                    &matrix.multiply(&flatten(&generate_tensor(row_count))),
                    &generate_tensor(row_count).matmul(&weights.t().unwrap()).unwrap(),
                    0.02
                ),
                "{ggml_dtype:?}"
            );
        }
    }
}
