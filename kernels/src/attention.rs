//! Scaled dot-product attention over a KV cache that is stored in the GEMM's panel layout.

use std::collections::HashMap;
use std::ops::Range;

use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use crate::gemm::{Gemm, get_panel_width};
use crate::kv_pages::{HeadKvCache, PAGE_SIZE, Page};
use crate::parallel::{self, SharedOutput};

/// Query rows per block, chosen so that the attention weights fit in the CPU cache at long contexts.
const QUERY_BLOCK_SIZE: usize = 48;
/// The sequences of one task. More would leave threads idle.
const MAX_GROUP_SIZE: usize = 4;

/// The layout of a fused QKV row: `num_heads` query heads, then `num_kv_heads` key heads, then
/// `num_kv_heads` value heads, each of `head_dim` elements.
#[derive(Clone, Copy, Debug)]
pub struct AttentionConfig {
    pub num_heads: usize,
    pub num_kv_heads: usize,
    pub head_dim: usize,
    pub is_causal: bool,
    /// The number of latest keys that a causal query attends to. `None` for all.
    pub sliding_window: Option<usize>,
}

/// The consecutive batch rows of one sequence, and the KV cache slots that they write.
#[derive(Clone)]
pub struct SequenceSlots {
    pub first_row: usize,
    /// The slot of each row, in ascending order. Slots after the last one are not attended to.
    pub slots: Vec<usize>,
}

/// For each entry of `caches`, and each of its sequences in order, writes K and V to the cache and computes
/// attention. Panics unless the sequences cover every row of `input` exactly once.
pub fn compute_attention(
    input: &[f32],
    config: AttentionConfig,
    caches: Vec<(&mut [HeadKvCache], &[SequenceSlots])>,
) -> Vec<f32> {
    let AttentionConfig { num_heads, num_kv_heads, head_dim, .. } = config;
    let stride = (num_heads + 2 * num_kv_heads) * head_dim;
    let row_count = input.len() / stride;
    let covered_row_count =
        caches.iter().flat_map(|(_, sequences)| *sequences).try_fold(0, |next_row, sequence| {
            (sequence.first_row == next_row).then(|| next_row + sequence.slots.len())
        });
    assert_eq!(covered_row_count, Some(row_count));

    let mut output = vec![0.0; row_count * num_heads * head_dim];
    let shared_output = SharedOutput::new(&mut output);
    parallel::run_tasks(group_shared_heads(caches).into_iter(), |(kv_head_index, mut heads)| {
        let mut task = KvHeadTask { input, stride, config, kv_head_index, scratch: Default::default() };
        if heads.iter().all(|(_, sequences)| matches!(sequences, [sequence] if sequence.slots.len() == 1)) {
            heads.iter_mut().for_each(|(kv_cache, sequences)| task.write_slots(kv_cache, &sequences[0]));
            let blocks = heads.iter().map(|(kv_cache, sequences)| QueryBlock {
                kv_cache,
                sequence: &sequences[0],
                rows: 0..1,
            });
            return task.attend_query_blocks(&Vec::from_iter(blocks), &shared_output);
        }
        let block_size = QUERY_BLOCK_SIZE.div_ceil(num_heads / num_kv_heads);
        for (kv_cache, sequences) in heads {
            for sequence in sequences {
                task.write_slots(kv_cache, sequence);
                for start in (0..sequence.slots.len()).step_by(block_size) {
                    let rows = start..sequence.slots.len().min(start + block_size);
                    task.attend_query_blocks(&[QueryBlock { kv_cache, sequence, rows }], &shared_output);
                }
            }
        }
    });
    output
}

type HeadGroup<'a> = (usize, Vec<(&'a mut HeadKvCache, &'a [SequenceSlots])>);

/// Heads that share a prefix form one task, so that a decode step reads that prefix once.
fn group_shared_heads<'a>(caches: Vec<(&'a mut [HeadKvCache], &'a [SequenceSlots])>) -> Vec<HeadGroup<'a>> {
    let (mut groups, mut open_groups) = (Vec::<HeadGroup>::new(), HashMap::new());
    for (heads, sequences) in caches {
        for (kv_head_index, head) in heads.iter_mut().enumerate() {
            let prefix_id = head.get_prefix_id();
            let open_index = prefix_id.and_then(|id| open_groups.get(&id).copied());
            let index = open_index
                .filter(|&index: &usize| groups[index].1.len() < MAX_GROUP_SIZE)
                .unwrap_or_else(|| {
                    open_groups.extend(prefix_id.map(|id| (id, groups.len())));
                    groups.push((kv_head_index, Vec::new()));
                    groups.len() - 1
                });
            groups[index].1.push((head, sequences));
        }
    }
    groups
}

/// Computes attention for the query heads that share one KV head.
struct KvHeadTask<'a> {
    input: &'a [f32],
    stride: usize,
    config: AttentionConfig,
    kv_head_index: usize,
    scratch: [Vec<f32>; 3],
}

/// Consecutive rows of one sequence.
struct QueryBlock<'a> {
    kv_cache: &'a HeadKvCache,
    sequence: &'a SequenceSlots,
    rows: Range<usize>,
}

/// The query rows that attend to one page. They belong to several blocks if those share it.
struct PageQueries<'a> {
    page: &'a Page,
    slots: Range<usize>,
    rows: Range<usize>,
}

impl KvHeadTask<'_> {
    fn write_slots(&self, kv_cache: &mut HeadKvCache, sequence: &SequenceSlots) {
        let AttentionConfig { num_heads, num_kv_heads, head_dim, .. } = self.config;
        for (&slot, row) in sequence.slots.iter().zip(sequence.first_row..) {
            let get_head = |first: usize| {
                &self.input[row * self.stride + (first + self.kv_head_index) * head_dim..][..head_dim]
            };
            kv_cache.write_slot(slot, get_head(num_heads), get_head(num_heads + num_kv_heads));
        }
    }

    /// Each row's sums have the same order whichever pages are shared.
    fn attend_query_blocks(&mut self, blocks: &[QueryBlock], output: &SharedOutput) {
        let AttentionConfig { head_dim, is_causal, sliding_window, num_heads, num_kv_heads } = self.config;
        let (panel_width, group_size) = (get_panel_width(), num_heads / num_kv_heads);
        let count_visible_slots = |block: &QueryBlock, row: usize| {
            1 + block.sequence.slots[if is_causal { row } else { block.sequence.slots.len() - 1 }]
        };
        let count_slots = |block: &QueryBlock| count_visible_slots(block, block.rows.end - 1);
        let iter_rows = || blocks.iter().flat_map(|block| block.rows.clone().map(move |row| (block, row)));
        let padded_slot_count =
            blocks.iter().map(count_slots).max().unwrap_or(0).next_multiple_of(panel_width);
        let padded_head_dim = head_dim.next_multiple_of(panel_width);
        let [queries, weights, head_outputs] = &mut self.scratch;

        let scale = (head_dim as f32).sqrt().recip();
        queries.clear();
        for (block, row) in iter_rows() {
            let start =
                (block.sequence.first_row + row) * self.stride + self.kv_head_index * group_size * head_dim;
            queries.extend(self.input[start..][..group_size * head_dim].iter().map(|query| query * scale));
        }
        let mut pages: Vec<PageQueries> = Vec::new();
        for first_slot in (0..padded_slot_count).step_by(PAGE_SIZE) {
            let mut row_count = 0;
            for block in blocks {
                let (slots, first_row) =
                    (first_slot..count_slots(block).min(first_slot + PAGE_SIZE), row_count);
                row_count += block.rows.len() * group_size;
                let Some(page) = block.kv_cache.get_page(first_slot).filter(|_| !slots.is_empty()) else {
                    continue;
                };
                let is_shared = |last: &&mut PageQueries| {
                    std::ptr::eq(last.page, page) && last.slots == slots && last.rows.end == first_row
                };
                match pages.last_mut().filter(is_shared) {
                    Some(last) => last.rows.end = row_count,
                    None => pages.push(PageQueries { page, slots, rows: first_row..row_count }),
                }
            }
        }

        weights.resize(queries.len() / head_dim * padded_slot_count, 0.0);
        for (index, PageQueries { page, slots, rows }) in pages.iter().enumerate() {
            let gemm = Gemm {
                input: &queries[rows.start * head_dim..],
                input_stride: head_dim,
                row_count: rows.len(),
                depth: head_dim,
                panels: page.get_keys(head_dim),
                next_words: pages.get(index + 1).map(|next| next.page.get_keys(head_dim).words),
                bias: None,
                is_accumulating: false,
                output: SharedOutput::new(&mut weights[rows.start * padded_slot_count + slots.start..]),
                output_stride: padded_slot_count,
            };
            // SAFETY: the output is borrowed exclusively.
            unsafe { gemm.compute_panels(0..slots.len().div_ceil(panel_width)) }
        }

        for ((block, row), weights) in iter_rows().zip(weights.chunks_mut(group_size * padded_slot_count)) {
            for weights in weights.chunks_mut(padded_slot_count) {
                let (unmasked, masked) = weights.split_at_mut(count_visible_slots(block, row));
                let (expired, visible) = unmasked
                    .split_at_mut(unmasked.len().saturating_sub(sliding_window.unwrap_or(usize::MAX)));
                Softmax::new_mut(visible).dispatch();
                expired.fill(0.0);
                masked.fill(0.0);
            }
        }
        head_outputs.resize(queries.len() / head_dim * padded_head_dim, 0.0);
        for (index, PageQueries { page, slots, rows }) in pages.iter().enumerate() {
            let gemm = Gemm {
                input: &weights[rows.start * padded_slot_count + slots.start..],
                input_stride: padded_slot_count,
                row_count: rows.len(),
                depth: slots.len(),
                panels: page.get_values(head_dim),
                next_words: pages.get(index + 1).map(|next| next.page.get_values(head_dim).words),
                bias: None,
                is_accumulating: slots.start > 0,
                output: SharedOutput::new(&mut head_outputs[rows.start * padded_head_dim..]),
                output_stride: padded_head_dim,
            };
            // SAFETY: the output is borrowed exclusively.
            unsafe { gemm.compute_panels(0..padded_head_dim / panel_width) }
        }

        for ((block, row), head_outputs) in iter_rows().zip(head_outputs.chunks(group_size * padded_head_dim))
        {
            for (head_output, head) in
                head_outputs.chunks(padded_head_dim).zip(self.kv_head_index * group_size..)
            {
                let offset = ((block.sequence.first_row + row) * num_heads + head) * head_dim;
                // SAFETY: `compute_attention` asserts that each row belongs to one cache, and each head of that
                // cache belongs to one task.
                unsafe { output.get_slice_mut(offset, head_dim) }.copy_from_slice(&head_output[..head_dim]);
            }
        }
    }
}
