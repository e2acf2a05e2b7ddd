//! Converts between the prefixes of a prefix tree and the queries and outputs of a language model.

use super::request::PrefixRequest;
use crate::error::Error;
use crate::guidance::{Candidate, NucleusFilter, NucleusScan, NucleusToken};
use crate::language_model::{ModelTokenizer, TokenLogprobs, TopKOutput, TopKQuery};
use crate::token::TokenId;

pub fn build_query<'a>(
    prompt: &[TokenId],
    prefix: &'a PrefixRequest,
    top_k: usize,
    repetition_penalty: f64,
) -> TopKQuery<'a> {
    TopKQuery {
        tokens: [prompt, &prefix.tokens].concat(),
        top_k,
        repetition_penalty: repetition_penalty as f32,
        required_tokens: &prefix.required_tokens,
        top_p_values: group_filters(prefix).map(|filters| filters[0].get_top_p()).collect(),
        needs_experts: prefix.filters.iter().any(|filter| filter.needs_experts()),
    }
}

/// The union of the top k, the required tokens and those that the filters select, in order of rank.
pub fn select_candidates(
    prefix: &PrefixRequest,
    output: TopKOutput,
    tokenizer: &dyn ModelTokenizer,
) -> Result<(Vec<Candidate>, Vec<NucleusScan>), Error> {
    let (mut selected, mut scans) = (output.tokens, Vec::new());
    for (filters, tokens) in group_filters(prefix).zip(&output.nuclei) {
        let nucleus: Vec<_> = tokens
            .iter()
            .map(|&TokenLogprobs { id, logprob, expert_logprobs, .. }| NucleusToken {
                id,
                logprob,
                expert_logprobs,
            })
            .collect();
        for &filter in filters {
            selected.extend(
                filter.select_indices(&nucleus, prefix.tokens.len()).into_iter().map(|index| tokens[index]),
            );
            scans.push(NucleusScan { filter, nucleus_size: nucleus.len() as u32 });
        }
    }
    selected.sort_by_key(|token| token.rank);
    selected.dedup_by_key(|token| (token.id, token.rank));

    let build_candidate = |TokenLogprobs { id, rank, logprob, raw_logprob, expert_logprobs }| {
        let piece = tokenizer.token_to_piece(id, prefix.tokens.is_empty())?;
        Ok(Candidate { id, piece, rank, logprob, raw_logprob, scores: None, expert_logprobs })
    };
    Ok((selected.into_iter().map(build_candidate).collect::<Result<_, Error>>()?, scans))
}

/// Consecutive filters with the same top-p share one nucleus.
fn group_filters(prefix: &PrefixRequest) -> impl Iterator<Item = &[NucleusFilter]> {
    prefix.filters.chunk_by(|a, b| a.get_top_p() == b.get_top_p())
}
