//! Attention for a ragged batch on the candle backend, with an operation count that is independent of the
//! batch size. CUDA inference uses two fused kernels; other devices and training use a padded batch.

use std::cell::OnceCell;

use candle_core::{D, DType, Device, Result, Tensor};
use steerscope_kernels::attention::AttentionConfig;

use super::attention::check_qkv_width;
use super::backend::Backend;
#[cfg(feature = "cuda")]
use super::cuda;
use super::rope::RotaryEmbedding;
use super::slot_mapping::SlotMapping;

/// The index tensors of one forward pass, which are uploaded once and used by every layer.
pub struct BatchedAttention<'a> {
    mapping: SlotMapping,
    config: AttentionConfig,
    backend: &'a Backend,
    /// For full attention, and for the sliding window.
    paddings: [OnceCell<Padding>; 2],
    #[cfg(feature = "cuda")]
    tiles: OnceCell<cuda::attention::Tiles>,
}

/// The number of elements in one slot of one layer of a KV cache: the keys, then the values.
pub fn get_slot_width(config: AttentionConfig, backend: &Backend) -> usize {
    // The CUDA kernel loads 8 elements at a time.
    let head_stride = config.head_dim.next_multiple_of(if backend.get_device().is_cuda() { 8 } else { 1 });
    2 * config.num_kv_heads * head_stride
}

/// Pads every sequence to the longest, by repeating its last row and its last key.
struct Padding {
    /// `[sequences × longest row count]`
    query_rows: Tensor,
    /// `[sequences × longest key count]`
    key_slots: Tensor,
    /// `[sequences, 1, longest row count, longest key count]`: 0 or −∞.
    mask: Tensor,
    /// The index of each row of the batch among the padded rows.
    output_rows: Tensor,
    /// `[rows, 1]`
    row_slots: Tensor,
}

impl<'a> BatchedAttention<'a> {
    pub fn new(mapping: SlotMapping, config: AttentionConfig, backend: &'a Backend) -> Self {
        Self {
            mapping,
            config,
            backend,
            paddings: Default::default(),
            #[cfg(feature = "cuda")]
            tiles: OnceCell::new(),
        }
    }

    /// `input` is the fused QKV projection. Its keys and values are written to `kv_cache`. If that is
    /// `None`, the mapping must come from [`SlotMapping::for_uncached`].
    pub fn forward(
        &self,
        input: &Tensor,
        rope: Option<&RotaryEmbedding>,
        kv_cache: Option<&Tensor>,
        is_sliding: bool,
    ) -> Result<Tensor> {
        let config = AttentionConfig {
            sliding_window: self.config.sliding_window.filter(|_| is_sliding),
            ..self.config
        };
        check_qkv_width(input, config)?;
        #[cfg(feature = "cuda")]
        if cuda::is_fusable(input) {
            let tiles =
                get_or_try_init(&self.tiles, || cuda::attention::Tiles::new(&self.mapping, self.config))?;
            let kv_cache = match kv_cache {
                Some(kv_cache) => kv_cache.clone(),
                None => {
                    let width = get_slot_width(self.config, self.backend);
                    cuda::attention::allocate_scratch_cache(input.dim(0)?, width, self.backend.get_dtype())?
                }
            };
            return tiles.attend(input, rope.map(RotaryEmbedding::get_tables), &kv_cache, config);
        }
        let rotated = rope.map(|rope| rope.forward(input, self.config, self.backend)).transpose()?;
        self.attend_padded(rotated.as_ref().unwrap_or(input), kv_cache, config)
    }

    fn attend_padded(
        &self,
        input: &Tensor,
        kv_cache: Option<&Tensor>,
        config: AttentionConfig,
    ) -> Result<Tensor> {
        let AttentionConfig { num_heads, num_kv_heads, head_dim, sliding_window, .. } = config;
        let padding = &self.paddings[usize::from(sliding_window.is_some())];
        let padding = get_or_try_init(padding, || Padding::new(&self.mapping, config, input.device()))?;
        let (batch_size, _, row_count, key_count) = padding.mask.dims4()?;

        let new_kv = input.narrow(1, num_heads * head_dim, 2 * num_kv_heads * head_dim)?.contiguous()?;
        if let Some(kv_cache) = kv_cache {
            let slots = padding.row_slots.broadcast_as(new_kv.shape())?.contiguous()?;
            kv_cache.scatter_set(&slots, &new_kv.to_dtype(kv_cache.dtype())?, 0)?;
        }
        let kv = kv_cache.unwrap_or(&new_kv).index_select(&padding.key_slots, 0)?.to_dtype(DType::F32)?;
        let split_heads = |rows: Tensor, length: usize| {
            rows.reshape((batch_size, length, (), head_dim))?.transpose(1, 2)?.force_contiguous()
        };
        let keys = split_heads(kv.narrow(1, 0, num_kv_heads * head_dim)?, key_count)?;
        let values = split_heads(kv.narrow(1, num_kv_heads * head_dim, num_kv_heads * head_dim)?, key_count)?;
        let queries = input.index_select(&padding.query_rows, 0)?.narrow(1, 0, num_heads * head_dim)?;
        // The query heads that share a KV head are stacked as rows, so the keys are not repeated.
        let queries = split_heads(queries, row_count)?.reshape((batch_size, num_kv_heads, (), head_dim))?;

        let scores = (queries / (head_dim as f64).sqrt())?.matmul(&keys.t()?)?;
        let scores =
            scores.reshape((batch_size, num_heads, row_count, key_count))?.broadcast_add(&padding.mask)?;
        // The fused softmax has no backward pass.
        let weights = match scores.track_op() {
            true => candle_nn::ops::softmax(&scores, D::Minus1)?,
            false => candle_nn::ops::softmax_last_dim(&scores)?,
        };
        let output = weights.reshape((batch_size, num_kv_heads, (), key_count))?.matmul(&values)?;
        let output = output.reshape((batch_size, num_heads, row_count, head_dim))?.transpose(1, 2)?;
        output.reshape(((), num_heads * head_dim))?.index_select(&padding.output_rows, 0)
    }
}

impl Padding {
    fn new(mapping: &SlotMapping, config: AttentionConfig, device: &Device) -> Result<Self> {
        let sequences = &mapping.sequences;
        let row_count = sequences.iter().map(|sequence| sequence.rows.len()).max().unwrap_or(0);
        let key_count = sequences.iter().map(|sequence| sequence.keys.len()).max().unwrap_or(0);
        let (mut query_rows, mut key_slots, mut mask, mut output_rows) = (vec![], vec![], vec![], vec![]);
        for sequence in sequences {
            let (rows, slots) = (&sequence.rows, &mapping.key_slots[sequence.keys.clone()]);
            output_rows.extend((query_rows.len() as u32..).take(rows.len()));
            key_slots.extend((0..key_count).map(|key| slots[key.min(slots.len() - 1)]));
            for row in (rows.start..).take(row_count).map(|row| row.min(rows.end - 1)) {
                query_rows.push(row as u32);
                let visible_count = slots.len() - if config.is_causal { rows.end - 1 - row } else { 0 };
                let visible =
                    visible_count.saturating_sub(config.sliding_window.unwrap_or(usize::MAX))..visible_count;
                mask.extend(
                    (0..key_count).map(|key| if visible.contains(&key) { 0.0 } else { f32::NEG_INFINITY }),
                );
            }
        }
        Ok(Self {
            query_rows: Tensor::new(query_rows, device)?,
            key_slots: Tensor::new(key_slots, device)?,
            mask: Tensor::from_vec(mask, (sequences.len(), 1, row_count, key_count), device)?,
            output_rows: Tensor::new(output_rows, device)?,
            row_slots: Tensor::from_iter(mapping.get_row_slots(), device)?.unsqueeze(1)?,
        })
    }
}

fn get_or_try_init<T>(cell: &OnceCell<T>, initialize: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => initialize().map(|value| cell.get_or_init(|| value)),
    }
}
