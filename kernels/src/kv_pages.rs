//! The keys and values of one KV head in one layer, in copy-on-write pages that forks share.

use std::sync::Arc;

use crate::gemm::{Panels, WeightFormat, get_panel_width};

/// In slots. It is a multiple of every panel width.
pub const PAGE_SIZE: usize = 128;

#[derive(Clone, Default)]
pub struct HeadKvCache {
    pages: Vec<Arc<Page>>,
}

/// In the GEMM's panel layout. The buffers grow as slots are written.
#[derive(Clone, Default)]
pub(super) struct Page {
    /// `[slot / panel_width][head_dim][slot % panel_width]`
    keys: Vec<f32>,
    /// `[slot][head_dim]`, with `head_dim` padded to a multiple of the panel width.
    values: Vec<f32>,
}

impl HeadKvCache {
    /// The last page keeps its later slots, which no query attends to before they are written again.
    pub fn truncate(&mut self, slot_count: usize) {
        self.pages.truncate(slot_count.div_ceil(PAGE_SIZE));
    }

    /// Equal for caches that share a full page.
    pub(super) fn get_prefix_id(&self) -> Option<usize> {
        (self.pages.len() > 1).then(|| Arc::as_ptr(&self.pages[0]).addr())
    }

    pub(super) fn get_page(&self, slot: usize) -> Option<&Page> {
        self.pages.get(slot / PAGE_SIZE).map(|page| &**page)
    }

    pub(super) fn write_slot(&mut self, slot: usize, key: &[f32], value: &[f32]) {
        let (head_dim, panel_width) = (key.len(), get_panel_width());
        let (page_index, slot, value_stride) =
            (slot / PAGE_SIZE, slot % PAGE_SIZE, head_dim.next_multiple_of(panel_width));
        self.pages.resize_with(self.pages.len().max(page_index + 1), Arc::default);
        let Page { keys, values } = Arc::make_mut(&mut self.pages[page_index]);
        let panel_start = slot / panel_width * panel_width * head_dim;
        keys.resize(keys.len().max(panel_start + panel_width * head_dim), 0.0);
        values.resize(values.len().max((slot + 1) * value_stride), 0.0);
        for (line, &key) in keys[panel_start..].chunks_exact_mut(panel_width).zip(key) {
            line[slot % panel_width] = key;
        }
        values[slot * value_stride..][..head_dim].copy_from_slice(value);
    }
}

impl Page {
    /// A column for each slot.
    pub fn get_keys(&self, head_dim: usize) -> Panels<'_> {
        let width = get_panel_width();
        Panels {
            words: &self.keys,
            format: WeightFormat::F32,
            panel_stride: head_dim * width,
            depth_stride: width,
        }
    }

    /// A line for each slot.
    pub fn get_values(&self, head_dim: usize) -> Panels<'_> {
        let width = get_panel_width();
        Panels {
            words: &self.values,
            format: WeightFormat::F32,
            panel_stride: width,
            depth_stride: head_dim.next_multiple_of(width),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attention::{AttentionConfig, SequenceSlots, compute_attention};

    const CONFIG: AttentionConfig =
        AttentionConfig { num_heads: 1, num_kv_heads: 1, head_dim: 4, is_causal: true, sliding_window: None };

    /// The output of the last row, in f64.
    fn attend_naively(rows: &[[[f32; 4]; 3]]) -> [f64; 4] {
        let query = rows[rows.len() - 1][0];
        let weights = rows.iter().map(|[_, key, _]| {
            ((0..4).map(|index| f64::from(query[index] * key[index])).sum::<f64>() / 2.0).exp()
        });
        let total: f64 = weights.clone().sum();
        std::array::from_fn(|index| {
            weights.clone().zip(rows).map(|(weight, row)| weight * f64::from(row[2][index])).sum::<f64>()
                / total
        })
    }

    #[test]
    fn a_fork_shares_full_pages_and_attends_as_an_unpaged_sequence_does() {
        let generate_row = |seed: usize| {
            [0, 1, 2].map(|head| [0, 1, 2, 3].map(|index| ((seed * 12 + head * 4 + index) as f32).sin()))
        };
        let (length, fork_length) = (2 * PAGE_SIZE + 40, PAGE_SIZE + 9);
        let rows = Vec::from_iter((0..length).map(generate_row));
        let mut parent = [HeadKvCache::default()];
        let prefill = [SequenceSlots { first_row: 0, slots: (0..length).collect() }];
        compute_attention(rows.as_flattened().as_flattened(), CONFIG, vec![(&mut parent, &prefill)]);
        let mut fork = parent.clone();
        fork[0].truncate(fork_length);

        let next_rows = [generate_row(1000), generate_row(2000)];
        let steps = [(0, fork_length), (1, length)]
            .map(|(first_row, slot)| [SequenceSlots { first_row, slots: vec![slot] }]);
        let output = compute_attention(
            next_rows.as_flattened().as_flattened(),
            CONFIG,
            vec![(&mut fork, &steps[0]), (&mut parent, &steps[1])],
        );
        let expected = [(fork_length, next_rows[0]), (length, next_rows[1])]
            .map(|(count, row)| attend_naively(&[&rows[..count], &[row]].concat()));
        assert!(
            output
                .iter()
                .zip(expected.as_flattened())
                .all(|(&actual, expected)| (f64::from(actual) - expected).abs() < 1e-6)
        );
        assert!(Arc::ptr_eq(&parent[0].pages[0], &fork[0].pages[0]));
    }
}
