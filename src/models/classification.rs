//! What a classifier requires of an encoder with a classification head.

use candle_core::{Result, Tensor};

use crate::checkpoint::adapter::LoraAdapter;
use crate::nn::{Backend, LayerKvCache, LinearSpec};

/// The provided methods are those of a model that takes no adapter and reuses no keys or values.
pub trait ClassificationModel: Send + Sync {
    fn get_backend(&self) -> &Backend;

    /// The maximum length of an input, in tokens.
    fn get_max_length(&self) -> usize;

    fn get_label_count(&self) -> usize;

    /// Returns `[inputs, labels]`. `allow_int16` permits the int16 GEMM on CPUs where it is faster.
    fn compute_logits(
        &self,
        inputs: &[EncoderInput],
        kv_cache_mode: KvCacheMode,
        allow_int16: bool,
    ) -> Result<Tensor>;

    /// Whether it accepts another mode than [`KvCacheMode::Discard`].
    fn supports_kv_reuse(&self) -> bool {
        false
    }

    /// For each layer, the linear layers that an adapter can target.
    fn list_linear_specs(&self) -> Vec<Vec<LinearSpec>> {
        Vec::new()
    }

    fn get_adapter(&self) -> Option<&LoraAdapter> {
        None
    }

    /// `adapter` targets only layers of [`Self::list_linear_specs`].
    fn set_adapter(&mut self, _adapter: LoraAdapter) {}
}

/// One sequence of a batch.
pub struct EncoderInput {
    /// Including the special tokens.
    pub token_ids: Vec<u32>,
    /// The number of tokens after the first whose keys and values are not computed, but reused from
    /// [`KvCacheMode::Reuse`] and earlier inputs of the batch. The result is exact only if this is 0.
    pub cached_token_count: usize,
}

/// What a forward pass does with the keys and values of each layer.
pub enum KvCacheMode<'a> {
    Discard,
    /// Stores those of the last input.
    Store(&'a mut Vec<LayerKvCache>),
    /// Starts from a copy of those that `Store` produced.
    Reuse(&'a [LayerKvCache]),
}
