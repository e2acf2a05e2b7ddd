//! KV caches for decoders, with one implementation per backend.

mod paged;
mod pooled;
mod traits;

use candle_core::Result;

use self::paged::PagedKvCacheManager;
use self::pooled::KvPool;
pub use self::traits::{KvCache, KvCacheBatch, KvCacheManager};
use steerscope_kernels::attention::AttentionConfig;

use super::backend::Backend;

pub fn create_kv_cache_manager(
    layer_count: usize,
    config: AttentionConfig,
    backend: &Backend,
) -> Result<Box<dyn KvCacheManager>> {
    Ok(match backend {
        Backend::Simd => Box::new(PagedKvCacheManager { layer_count, config }),
        Backend::Candle(..) => Box::new(KvPool::new(layer_count, config, backend)?),
    })
}
