//! The GEMM kernel for linear layers and attention.
//!
//! The right operand is packed into panels that are two SIMD vectors wide. Each 32-bit word of a panel holds
//! one or more weights at consecutive depths (indices of the inner dimension), which are converted to f32 in
//! registers.

use std::ops::Range;

use rten_simd::ops::{BitOps, Extend, IntOps, NumOps, ToFloat};
use rten_simd::{Isa, Simd, SimdOp};

use crate::parallel::SharedOutput;

/// 12 accumulators, 2 weight vectors and 1 input broadcast fit in the 16 registers of AVX2.
pub const TILE_ROWS: usize = 6;
/// The two sums before each group of inputs, for quantized weights.
pub const HEADER_LENGTH: usize = 2;

/// The number of columns in a panel on this CPU.
pub fn get_panel_width() -> usize {
    struct PanelWidthOp;
    impl SimdOp for PanelWidthOp {
        type Output = usize;
        fn eval<I: Isa>(self, isa: I) -> usize {
            2 * isa.f32().len()
        }
    }
    PanelWidthOp.dispatch()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WeightFormat {
    F32,
    /// Two weights per word, with the first in the low 16 bits.
    Bf16,
    /// In the order of the f16-to-f32 instructions: the low half of a vector holds its columns at one depth,
    /// and the high half holds them at the next depth.
    F16,

    /// Signed integers of 4 or 8 `bits`, with the first in the most significant bits of a word. Each
    /// `group_size` weights are preceded by an f32 scale, which applies to a weight shifted to the top of an
    /// i32, and by an f32 offset if `has_offsets`.
    Quantized {
        bits: usize,
        group_size: usize,
        has_offsets: bool,
    },
}

impl WeightFormat {
    /// The length of an input row, as `prepare_input` gives it.
    pub fn count_inputs(self, depth: usize) -> usize {
        match self {
            Self::Quantized { group_size, .. } => depth / group_size * (HEADER_LENGTH + group_size),
            Self::F32 | Self::Bf16 | Self::F16 => depth,
        }
    }

    pub fn count_words(self, weight_count: usize) -> usize {
        match self {
            Self::F32 => weight_count,
            Self::Bf16 | Self::F16 => weight_count / 2,
            Self::Quantized { bits, group_size, has_offsets } => {
                weight_count / group_size * (group_size * bits / 32 + 1 + usize::from(has_offsets))
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Panels<'a> {
    pub words: &'a [f32],
    pub format: WeightFormat,
    /// The distance between consecutive panels, in words.
    pub panel_stride: usize,
    /// The distance between consecutive lines of a panel, in words. A line has one word per column.
    pub depth_stride: usize,
}

/// `output[row][column] = bias[column] + Σ input[row][depth] · panels[depth][column]`
#[derive(Clone, Copy)]
pub struct Gemm<'a> {
    pub input: &'a [f32],
    pub input_stride: usize,
    pub row_count: usize,
    pub depth: usize,
    pub panels: Panels<'a>,
    /// The f32 operand of the next call, which is prefetched in place of later parts of `panels`.
    pub next_words: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    /// Continues the sums in `output`, in the order of one call over both depth ranges.
    pub is_accumulating: bool,
    pub output: SharedOutput<'a>,
    pub output_stride: usize,
}

impl Gemm<'_> {
    /// Computes the output columns of the panels in `panels`.
    ///
    /// # Safety
    /// No other thread may access those columns of `output` during the call.
    pub unsafe fn compute_panels(self, panels: Range<usize>) {
        if self.row_count == 0 || self.depth == 0 || panels.is_empty() {
            return;
        }
        match self.panels.format {
            WeightFormat::F32 => GemmKernel::<1>(self, panels).dispatch(),
            WeightFormat::Bf16 => GemmKernel::<2>(self, panels).dispatch(),
            WeightFormat::F16 => GemmKernel::<2, true>(self, panels).dispatch(),
            WeightFormat::Quantized { bits: 8, .. } => GemmKernel::<4>(self, panels).dispatch(),
            WeightFormat::Quantized { .. } => GemmKernel::<8>(self, panels).dispatch(),
        }
    }
}

/// Splits `0..row_count` into nearly equal ranges of at most `max_rows` rows.
pub fn split_into_tiles(row_count: usize, max_rows: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let tile_count = row_count.div_ceil(max_rows);
    (0..tile_count).map(move |index| index * row_count / tile_count..(index + 1) * row_count / tile_count)
}

/// `PER_WORD` is the number of weights in a word, and `F16` distinguishes f16 from bf16.
struct GemmKernel<'a, const PER_WORD: usize, const F16: bool = false>(Gemm<'a>, Range<usize>);

impl<const PER_WORD: usize, const F16: bool> SimdOp for GemmKernel<'_, PER_WORD, F16> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self(gemm, mut panels) = self;
        let Gemm { row_count, panels: Panels { words, panel_stride, depth_stride, .. }, .. } = gemm;
        // `lead` is how far ahead of `panel` its own words are prefetched. Each tile takes an equal part.
        let plan_prefetch = |panel: usize, lead: usize, tile_index: usize, tile_count: usize| {
            let (start, panel_stride, line_length) = match gemm.next_words {
                Some(next_words) => {
                    (next_words.as_ptr(), gemm.depth * 2 * isa.f32().len(), 2 * isa.f32().len())
                }
                None => (words.as_ptr().wrapping_add(lead), panel_stride, depth_stride),
            };
            let pointer = start.wrapping_add(panel * panel_stride + tile_index * panel_stride / tile_count);
            Prefetch { pointer, panel_stride, step: (line_length * size_of::<f32>()).div_ceil(tile_count) }
        };

        // With few rows the kernel is limited by memory bandwidth and FMA latency. Computing two panels per
        // tile reduces both limits. With three rows that needs more than the 16 registers of AVX2.
        let max_paired_rows = if isa.f32().len() == 8 { 2 } else { 3 };
        while row_count <= max_paired_rows && panels.len() >= 2 {
            let prefetch = plan_prefetch(panels.start, 16 * depth_stride, 0, 1);
            match row_count {
                1 => compute_tile::<I, 1, 2, PER_WORD, F16>(isa, &gemm, 0, panels.start, prefetch),
                2 => compute_tile::<I, 2, 2, PER_WORD, F16>(isa, &gemm, 0, panels.start, prefetch),
                _ => compute_tile::<I, 3, 2, PER_WORD, F16>(isa, &gemm, 0, panels.start, prefetch),
            }
            panels.start += 2;
        }

        // bf16 and quantized formats keep both the packed and the widened weights in registers. On AVX2, a full tile would then
        // spill an accumulator, which halves the speed of a prefill.
        let needs_more_registers = PER_WORD >= 2 && !F16 && isa.f32().len() == 8;
        let max_rows = TILE_ROWS - usize::from(needs_more_registers);

        // Each tile prefetches an equal part of the next panel.
        let tile_count = split_into_tiles(row_count, max_rows).len();
        for panel in panels {
            for (index, Range { start: row, end }) in split_into_tiles(row_count, max_rows).enumerate() {
                let prefetch = plan_prefetch(panel, panel_stride, index, tile_count);
                match end - row {
                    1 => compute_tile::<I, 1, 1, PER_WORD, F16>(isa, &gemm, row, panel, prefetch),
                    2 => compute_tile::<I, 2, 1, PER_WORD, F16>(isa, &gemm, row, panel, prefetch),
                    3 => compute_tile::<I, 3, 1, PER_WORD, F16>(isa, &gemm, row, panel, prefetch),
                    4 => compute_tile::<I, 4, 1, PER_WORD, F16>(isa, &gemm, row, panel, prefetch),
                    5 => compute_tile::<I, 5, 1, PER_WORD, F16>(isa, &gemm, row, panel, prefetch),
                    _ => compute_tile::<I, TILE_ROWS, 1, PER_WORD, F16>(isa, &gemm, row, panel, prefetch),
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Prefetch {
    pointer: *const f32,
    /// Between the panels of one tile, in words.
    panel_stride: usize,
    /// The stride of the prefetch pointer per line of the panel, in bytes.
    step: usize,
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the accumulators in registers")]
fn compute_tile<I: Isa, const ROWS: usize, const PANELS: usize, const PER_WORD: usize, const F16: bool>(
    isa: I,
    gemm: &Gemm,
    first_row: usize,
    first_panel: usize,
    prefetch: Prefetch,
) {
    let (floats, ints) = (isa.f32(), isa.i32());
    let lanes = floats.len();
    let Panels { words, format, panel_stride, depth_stride } = gemm.panels;
    let (group_size, has_offsets) = match format {
        WeightFormat::Quantized { group_size, has_offsets, .. } if PER_WORD > 2 => (group_size, has_offsets),
        _ => (gemm.depth, false),
    };
    let get_column = |panel: usize, half: usize| (2 * (first_panel + panel) + half) * lanes;

    // These two slices are the bounds checks for every read in the loop below.
    let input = &gemm.input[first_row * gemm.input_stride..];
    let mut input = input[..(ROWS - 1) * gemm.input_stride + format.count_inputs(gemm.depth)].as_ptr();
    let last_line_offset = (format.count_words(gemm.depth) - 1) * depth_stride;
    let weights = &words[first_panel * panel_stride..];
    let mut weights = weights[..(PANELS - 1) * panel_stride + last_line_offset + 2 * lanes].as_ptr();
    let mut prefetch_pointer = prefetch.pointer;

    // A macro, because a closure would not inherit the enabled target features.
    macro_rules! load_next_line {
        () => {{
            let mut line = [[floats.zero(); 2]; PANELS];
            for panel in 0..PANELS {
                floats.prefetch(prefetch_pointer.wrapping_add(panel * prefetch.panel_stride));
                for half in 0..2 {
                    let offset = panel * panel_stride + half * lanes;
                    // SAFETY: within `weights`, as sliced above.
                    line[panel][half] = unsafe { floats.load_ptr(weights.add(offset)) };
                }
            }
            weights = weights.wrapping_add(depth_stride);
            prefetch_pointer = prefetch_pointer.wrapping_byte_add(prefetch.step);
            line
        }};
    }

    macro_rules! load_input {
        ($row:expr, $index:expr) => {
            // SAFETY: within `input`, as sliced above.
            floats.splat(unsafe { *input.add($row * gemm.input_stride + $index) })
        };
    }
    // SAFETY: the caller of `compute_panels` has exclusive access to these columns.
    let get_output = |row: usize, column: usize| unsafe {
        gemm.output.get_slice_mut((first_row + row) * gemm.output_stride + column, lanes)
    };

    let zeros = [[floats.zero(); 2]; PANELS];
    let mut totals = [zeros; ROWS];
    if gemm.is_accumulating {
        for row in 0..ROWS {
            for panel in 0..PANELS {
                for half in 0..2 {
                    totals[row][panel][half] = floats.load(get_output(row, get_column(panel, half)));
                }
            }
        }
    }
    let (is_quantized, bits) = (PER_WORD > 2, 32 / PER_WORD);
    // The sign bit of each weight but the first.
    let sign_bits = ints.splat(if PER_WORD == 4 { 0x0080_8080 } else { 0x0888_8888 });
    for _ in 0..gemm.depth / group_size {
        let (mut accumulators, mut scales) = (totals, zeros);
        if is_quantized {
            scales = load_next_line!();
            let offsets = if has_offsets { load_next_line!() } else { zeros };
            for row in 0..ROWS {
                accumulators[row] = [[load_input!(row, 0); 2]; PANELS];
                for panel in 0..if has_offsets { PANELS } else { 0 } {
                    for half in 0..2 {
                        totals[row][panel][half] = floats.mul_add(
                            load_input!(row, 1),
                            offsets[panel][half],
                            totals[row][panel][half],
                        );
                    }
                }
            }
            input = input.wrapping_add(HEADER_LENGTH);
        }
        for _ in 0..group_size / PER_WORD {
            let line = load_next_line!();
            for panel in 0..PANELS {
                for weight_index in 0..PER_WORD {
                    let mut pair = line[panel];
                    for half in 0..2 {
                        let word: I::I32 = pair[half].reinterpret_cast();
                        let mask = ints.splat((u32::MAX << (32 - bits) >> (bits * weight_index)) as i32);
                        pair[half] = match (PER_WORD, weight_index) {
                            (1, _) => pair[half],
                            (2, 0) if F16 => isa.f16().extend_low(word.reinterpret_cast()),
                            (2, _) if F16 => isa.f16().extend_high(word.reinterpret_cast()),
                            (2, 0) => ints.shift_left::<16>(word).reinterpret_cast(),
                            (2, _) => ints.and(word, ints.splat(-1 << 16)).reinterpret_cast(),
                            _ => ints.to_float(ints.and(ints.xor(word, sign_bits), mask)),
                        };
                    }
                    for row in 0..ROWS {
                        let value = load_input!(row, weight_index);
                        for half in 0..2 {
                            accumulators[row][panel][half] =
                                floats.mul_add(value, pair[half], accumulators[row][panel][half]);
                        }
                    }
                }
            }
            input = input.wrapping_add(PER_WORD);
        }
        for row in 0..ROWS {
            for panel in 0..PANELS {
                for half in 0..2 {
                    let (sum, total) = (accumulators[row][panel][half], totals[row][panel][half]);
                    totals[row][panel][half] =
                        if is_quantized { floats.mul_add(sum, scales[panel][half], total) } else { sum };
                }
            }
        }
    }

    for panel in 0..PANELS {
        for half in 0..2 {
            let column = get_column(panel, half);
            let bias = match gemm.bias {
                Some(bias) => floats.load(&bias[column..]),
                None => floats.zero(),
            };
            for row in 0..ROWS {
                floats.store(floats.add(totals[row][panel][half], bias), get_output(row, column));
            }
        }
    }
}
