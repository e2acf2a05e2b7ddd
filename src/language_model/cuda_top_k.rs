//! Launches the kernels of `nn/cuda/top_k.cu`, so that only the most probable tokens' logits reach the host.

#![allow(unsafe_code)]

use candle_core::DType::{F32, I64, U32};
use candle_core::{Result, Tensor, bail};

use super::distribution::{Distribution, Distributions, LogitsQuery, Support};
use crate::nn::cuda::download::with_host_copy;
use crate::nn::cuda::runtime::{build_launch_config, get_pointer, get_runtime};
use crate::token::TokenId;

/// The raw, expert, anti-expert and penalized rows.
const ROW_COUNT: usize = 4;
const SUMMARY_FIELDS: usize = 5;

/// The selected tokens of one query, still as the kernel wrote them.
pub struct Selection<'a> {
    summaries: &'a [[f32; SUMMARY_FIELDS]; ROW_COUNT],
    row_lengths: [Option<usize>; ROW_COUNT],
    /// The ids, then the logits of each row that is present.
    columns: &'a [f32],
}

/// Passes the selection for each query to `consume`, which may process them in parallel.
pub fn select_logits<T>(queries: &[LogitsQuery], consume: impl FnOnce(Vec<Selection>) -> T) -> Result<T> {
    let runtime = get_runtime()?;
    let is_penalized = |query: &LogitsQuery| query.repetition_penalty != 1.0;
    let penalized_length: usize =
        queries.iter().filter(|query| is_penalized(query)).map(|query| query.raw.elem_count()).sum();
    // SAFETY: `summarize_logits` fills each penalized row before it is read.
    let penalized_rows = unsafe { runtime.allocate(penalized_length.max(1), F32) }?;
    let mut next_penalized_row = get_pointer(&penalized_rows, F32)?;

    // The first id is unused: an empty tensor cannot be uploaded.
    let (mut fields, mut token_ids, mut all_row_lengths) = (Vec::new(), vec![0], Vec::new());
    for query in queries {
        let rows = [Some(&query.raw), query.expert.as_ref(), query.anti_expert.as_ref()];
        let [raw, expert, anti_expert] = rows.map(|row| row.map(Tensor::elem_count));
        let row_lengths = [raw, expert, anti_expert, raw.filter(|_| is_penalized(query))];
        if let Some(length) = row_lengths.into_iter().flatten().find(|&length| length < query.vocab_size) {
            bail!("a model has {length} logits; expected at least vocab_size ({})", query.vocab_size);
        }
        for row in rows {
            fields.push(get_pointer(row, F32)?);
        }
        fields.push(row_lengths[3].map_or(0, |_| next_penalized_row));
        next_penalized_row += (row_lengths[3].unwrap_or(0) * size_of::<f32>()) as u64;
        fields.extend(row_lengths.map(|length| length.unwrap_or(0) as u64));
        fields.push(token_ids.len() as u64);
        token_ids.extend(query.seen_tokens.iter().filter(|_| is_penalized(query)).map(|token| token.0));
        fields.push(token_ids.len() as u64);
        token_ids.extend(
            query
                .selection
                .required_tokens
                .iter()
                .map(|token| token.0)
                .filter(|&id| (id as usize) < query.vocab_size),
        );
        fields.extend([token_ids.len(), query.vocab_size, query.selection.top_k].map(|field| field as u64));
        fields.extend(
            [query.selection.top_p.unwrap_or(0.0), query.repetition_penalty.into()].map(f64::to_bits),
        );
        all_row_lengths.push(row_lengths);
    }
    let fields = Tensor::new(bytemuck::cast_slice::<_, i64>(&fields), &runtime.device)?;
    let token_ids = Tensor::new(token_ids, &runtime.device)?;
    let summaries = Tensor::zeros(queries.len() * ROW_COUNT * SUMMARY_FIELDS, F32, &runtime.device)?;
    let arguments =
        [get_pointer(&fields, I64)?, get_pointer(&token_ids, U32)?, get_pointer(&summaries, F32)?];
    // SAFETY: `fields` has the layout of `Query`, and the ids that index a row are checked above or in the kernel.
    unsafe {
        runtime.launch("summarize_logits", build_launch_config([queries.len(), ROW_COUNT], 1024), &arguments)
    }?;

    let host_summaries = summaries.to_vec1::<f32>()?;
    let host_summaries = host_summaries.as_chunks::<SUMMARY_FIELDS>().0.as_chunks::<ROW_COUNT>().0;
    let mut offsets = vec![0];
    for (summaries, row_lengths) in host_summaries.iter().zip(&all_row_lengths) {
        let selected_count = summaries.iter().map(|[.., count]| *count as usize).sum::<usize>();
        offsets
            .push(offsets[offsets.len() - 1] + selected_count * (1 + row_lengths.iter().flatten().count()));
    }
    let device_offsets = Tensor::from_iter(offsets.iter().map(|&offset| offset as i64), &runtime.device)?;
    // SAFETY: the kernel selects by the same rule as the one that counted, so it fills each query's range exactly.
    let columns = unsafe {
        let columns = runtime.allocate(offsets[queries.len()], F32)?;
        let arguments =
            [arguments[0], arguments[2], get_pointer(&device_offsets, I64)?, get_pointer(&columns, F32)?];
        runtime.launch("gather_logits", build_launch_config([queries.len(), 1], 1024), &arguments)?;
        columns
    };
    with_host_copy(&columns, |columns| {
        let selections = host_summaries.iter().zip(all_row_lengths).zip(offsets.windows(2)).map(
            |((summaries, row_lengths), range)| Selection {
                summaries,
                row_lengths,
                columns: &columns[range[0]..range[1]],
            },
        );
        consume(selections.collect())
    })
}

impl Selection<'_> {
    /// `None` if a logit is NaN or infinite.
    pub fn into_distributions(self) -> Option<Distributions> {
        let selected_count = self.columns.len() / (1 + self.row_lengths.iter().flatten().count());
        let mut columns = self.columns.chunks(selected_count.max(1));
        let token_ids = columns.next()?.iter().map(|id| TokenId(id.to_bits())).collect();
        let mut distributions = [const { None }; ROW_COUNT];
        for (row, row_length) in self.row_lengths.into_iter().enumerate() {
            let Some(row_length) = row_length else { continue };
            let [maximum, total, weighted_total, ..] = self.summaries[row].map(f64::from);
            let statistics = (maximum + total.ln(), total.ln() - weighted_total / total);
            distributions[row] =
                Some(Distribution::from_statistics(columns.next()?.into(), row_length, statistics)?);
        }
        let [raw, expert, anti_expert, penalized] = distributions;
        Some(Distributions {
            raw: raw?,
            penalized,
            expert,
            anti_expert,
            support: Support::Selection(token_ids),
        })
    }
}
