//! The KV cache slots that each row of a ragged batch writes and attends to.

use std::ops::Range;

#[derive(Default)]
pub struct SlotMapping {
    pub sequences: Vec<SequenceRanges>,
    /// The KV cache slot of each token of each sequence, in order.
    pub key_slots: Vec<u32>,
}

pub struct SequenceRanges {
    /// The sequence's rows in the batch, which are its last tokens.
    pub rows: Range<usize>,
    /// The sequence's range in `key_slots`.
    pub keys: Range<usize>,
}

impl SlotMapping {
    /// For sequences that have no cached tokens, so that each row's slot is its own index.
    pub fn for_uncached(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut mapping = Self::default();
        for length in lengths {
            let first_slot = mapping.key_slots.len() as u32;
            mapping.push_sequence(length, first_slot..first_slot + length as u32);
        }
        mapping
    }

    /// The last `row_count` of `slots` are those of the new tokens.
    pub fn push_sequence(&mut self, row_count: usize, slots: impl IntoIterator<Item = u32>) {
        let first_row = self.sequences.last().map_or(0, |sequence| sequence.rows.end);
        let first_key = self.key_slots.len();
        self.key_slots.extend(slots);
        let (rows, keys) = (first_row..first_row + row_count, first_key..self.key_slots.len());
        self.sequences.push(SequenceRanges { rows, keys });
    }

    /// The slot that each row writes.
    pub fn get_row_slots(&self) -> impl Iterator<Item = u32> {
        let get_slots =
            |SequenceRanges { rows, keys }: &SequenceRanges| &self.key_slots[keys.end - rows.len()..keys.end];
        self.sequences.iter().flat_map(get_slots).copied()
    }
}
