//! Computes the softmax of a batch of logit rows, on the device that holds them.

use candle_core::Result;
use steerscope_kernels::parallel::parallel_map;

use super::distribution::{Distributions, LogitsQuery};

/// Calls `process` in parallel with each query's index and its distributions, which are `None` if a
/// logit is NaN or infinite.
pub fn map_distributions<T: Send>(
    queries: &[LogitsQuery],
    process: impl Fn(usize, Option<Distributions>) -> T + Sync,
) -> Result<Vec<T>> {
    #[cfg(feature = "cuda")]
    if queries.first().is_some_and(|query| query.raw.device().is_cuda()) {
        return super::cuda_top_k::select_logits(queries, |selections| {
            let selections = selections.into_iter().enumerate().collect();
            parallel_map(selections, |(index, selection)| process(index, selection.into_distributions()))
        });
    }
    let queries = queries.iter().enumerate().collect();
    parallel_map(queries, |(index, query)| Ok(process(index, query.compute_on_host()?))).into_iter().collect()
}
