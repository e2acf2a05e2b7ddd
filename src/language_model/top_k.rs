//! Selects the tokens that a [`TopKQuery`] requests from the logits after its prefix.

use candle_core::Tensor;

use super::distribution::{Distributions, LogitsQuery, SelectionBounds};
use super::local::LocalModel;
use super::traits::{TokenLogprobs, TopKOutput, TopKQuery};
use crate::error::Error;

pub fn build_logits_query<'a>(
    query: &'a TopKQuery,
    raw: Tensor,
    [expert, anti_expert]: [Option<Tensor>; 2],
    model: &LocalModel,
) -> LogitsQuery<'a> {
    LogitsQuery {
        vocab_size: model.tokenizer.get_vocab_size().min(raw.elem_count()),
        raw,
        expert,
        anti_expert,
        seen_tokens: &query.tokens,
        repetition_penalty: query.repetition_penalty,
        selection: SelectionBounds {
            top_k: query.top_k,
            top_p: query.top_p_values.iter().copied().reduce(f64::max),
            required_tokens: query.required_tokens,
        },
    }
}

pub fn select_tokens(
    query: &TopKQuery,
    distributions: &Distributions,
    model: &LocalModel,
) -> Result<TopKOutput, Error> {
    let Distributions { raw, penalized, expert, anti_expert, .. } = distributions;
    let base = distributions.get_base();
    let build_token = |index, rank| TokenLogprobs {
        id: distributions.get_token(index),
        rank,
        logprob: base.get_logprob(index),
        raw_logprob: penalized.is_some().then(|| raw.get_logprob(index)),
        // The language model itself is the expert if only an anti-expert is named.
        expert_logprobs: anti_expert.as_ref().map(|anti_expert| {
            [expert.as_ref().unwrap_or(raw).get_logprob(index), anti_expert.get_logprob(index)]
        }),
    };
    let build_ranked_tokens = |indices: Vec<usize>| -> Vec<_> {
        indices.into_iter().zip(1..).map(|(index, rank)| build_token(index, rank)).collect()
    };

    let mut tokens = build_ranked_tokens(distributions.select_top_k(query.top_k));
    for &token in query.required_tokens {
        let index = distributions
            .find_index(token)
            .ok_or_else(|| model.build_error(format!("token id {} is not in its vocabulary", token.0)))?;
        tokens.push(build_token(index, distributions.compute_rank(index)));
    }
    let nuclei =
        query.top_p_values.iter().map(|&top_p| build_ranked_tokens(distributions.select_top_p(top_p)));
    Ok(TopKOutput { tokens, nuclei: nuclei.collect(), entropy: Some(base.entropy) })
}
