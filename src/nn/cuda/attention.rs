//! Launches the kernels of `attention.cu`.

use candle_core::DType::{F32, U32};
use candle_core::{DType, Result, Tensor, bail};
use steerscope_kernels::attention::AttentionConfig;

use super::runtime::{build_launch_config, build_row_launch_config, get_pointer, get_runtime};
use crate::nn::slot_mapping::SlotMapping;

const QUERIES_PER_TILE: usize = 16;
/// With more blocks than this the GPU is saturated, and one warp per block does the least work.
const MAX_SPLIT_BLOCKS: usize = 1024;

/// For a batch with no cached tokens, in which [`Tiles::attend`] writes every slot.
pub fn allocate_scratch_cache(row_count: usize, slot_width: usize, dtype: DType) -> Result<Tensor> {
    // SAFETY: each row writes its own slot before attention reads any.
    unsafe { get_runtime()?.allocate((row_count, slot_width), dtype) }
}

/// A [`SlotMapping`] on the device.
pub struct Tiles {
    /// `[tiles, fields of Tile]`
    tiles: Tensor,
    key_slots: Tensor,
    row_slots: Tensor,
}

impl Tiles {
    pub fn new(mapping: &SlotMapping, heads: AttentionConfig) -> Result<Self> {
        let tiles = mapping.sequences.iter().flat_map(|sequence| {
            let (rows, keys) = (&sequence.rows, &sequence.keys);
            (0..rows.len() * heads.num_heads / heads.num_kv_heads).step_by(QUERIES_PER_TILE).flat_map(
                |first_query| {
                    [rows.start, rows.len(), keys.start, keys.len(), first_query].map(|field| field as u32)
                },
            )
        });
        let device = &get_runtime()?.device;
        Ok(Self {
            tiles: Tensor::from_iter(tiles, device)?.reshape(((), 5))?,
            key_slots: Tensor::new(&mapping.key_slots[..], device)?,
            row_slots: Tensor::from_iter(mapping.get_row_slots(), device)?,
        })
    }

    /// Rotates the rows of `input` by `rotation` (cosines and sines), writes their keys and values to
    /// `kv_cache`, and attends. `kv_cache` is `[slots, 2 × KV heads × head stride]`, with every slot
    /// of the mapping, and the caller has checked the width of `input`.
    pub fn attend(
        &self,
        input: &Tensor,
        rotation: Option<&[Tensor; 2]>,
        kv_cache: &Tensor,
        heads: AttentionConfig,
    ) -> Result<Tensor> {
        let AttentionConfig { num_heads, num_kv_heads, head_dim, is_causal: causal, sliding_window } = heads;
        let Some(max_dim) = [64, 128, 256].into_iter().find(|&max_dim| head_dim <= max_dim) else {
            bail!("head_dim is {head_dim}; the maximum on a GPU is 256")
        };
        let (runtime, row_count, dtype) = (get_runtime()?, input.dim(0)?, kv_cache.dtype());
        let head_stride = kv_cache.dim(1)? / (2 * num_kv_heads);
        let sizes = [num_heads, num_kv_heads, head_dim, head_stride].map(|size| size as u64);

        let grid = [self.tiles.dim(0)?, num_kv_heads];
        // 48 KB of shared memory hold the partial results of 4 warps, or 2 at the largest size.
        let warp_count = if grid[0] * grid[1] > MAX_SPLIT_BLOCKS { 1 } else { (512 / max_dim).min(4) };
        let mut config = build_launch_config(grid, 32 * warp_count);
        config.shared_mem_bytes = (warp_count * QUERIES_PER_TILE * (max_dim + 3) * size_of::<f32>()) as u32;

        // SAFETY: the mapping has one slot for each row of `input`, and its tiles cover each row and
        // head once, so both buffers are written whole. Its slots are within `kv_cache`.
        unsafe {
            let queries = runtime.allocate((row_count, num_heads * head_stride), dtype)?;
            let output = runtime.allocate((row_count, num_heads * head_dim), dtype)?;
            let buffers = [get_pointer(&queries, dtype)?, get_pointer(kv_cache, dtype)?];
            let sources = [
                get_pointer(input, F32)?,
                get_pointer(rotation.map(|[cos, _]| cos), F32)?,
                get_pointer(rotation.map(|[_, sin]| sin), F32)?,
                get_pointer(&self.row_slots, U32)?,
            ];
            runtime.launch(
                &format!("rotate_and_cache_{}", dtype.as_str()),
                build_row_launch_config(row_count, (num_heads + 2 * num_kv_heads) * head_stride),
                &[&sources[..], &buffers, &sizes].concat(),
            )?;
            let pointers = [
                get_pointer(&self.key_slots, U32)?,
                get_pointer(&self.tiles, U32)?,
                get_pointer(&output, dtype)?,
            ];
            let window = sliding_window.unwrap_or(usize::MAX).min(i32::MAX as usize) as u64;
            let arguments = [&buffers[..], &pointers, &sizes, &[causal.into(), window]].concat();
            runtime.launch(&format!("attend_{max_dim}_{}", dtype.as_str()), config, &arguments)?;
            Ok(output)
        }
    }
}
