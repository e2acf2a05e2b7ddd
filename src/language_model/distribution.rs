//! Next-token distributions, over the whole vocabulary or over the subset that a GPU selected.

use candle_core::Tensor;
use steerscope_kernels::rows::compute_logsumexp_and_entropy;

use crate::nucleus::count_nucleus;
use crate::token::TokenId;

/// The logit rows after one prefix, and which of their tokens the caller will read.
pub struct LogitsQuery<'a> {
    pub raw: Tensor,
    pub expert: Option<Tensor>,
    pub anti_expert: Option<Tensor>,
    /// The prompt and the response, for the repetition penalty.
    pub seen_tokens: &'a [TokenId],
    pub repetition_penalty: f32,
    /// The rows may be padded beyond this.
    pub vocab_size: usize,
    #[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only a GPU selects"))]
    pub selection: SelectionBounds<'a>,
}

/// The tokens that a selection must include: those that these fields specify, and all that rank above them.
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only a GPU selects"))]
pub struct SelectionBounds<'a> {
    pub top_k: usize,
    pub top_p: Option<f64>,
    pub required_tokens: &'a [TokenId],
}

/// The distributions after one prefix. An index refers to the same token in each of them.
pub struct Distributions {
    pub raw: Distribution,
    /// After the repetition penalty, if there is one.
    pub penalized: Option<Distribution>,
    pub expert: Option<Distribution>,
    pub anti_expert: Option<Distribution>,
    pub support: Support,
}

/// The tokens that can be candidates, in ascending order.
pub enum Support {
    /// All ids below `vocab_size`.
    Vocabulary(usize),
    #[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only a GPU selects"))]
    Selection(Vec<TokenId>),
}

pub struct Distribution {
    logits: Vec<f32>,
    /// The number of logits in the softmax.
    row_length: usize,
    log_sum_exp: f64,
    pub entropy: f32,
}

impl Distribution {
    /// `None` if any logit is NaN or infinite.
    fn new(logits: Vec<f32>) -> Option<Self> {
        let (row_length, statistics) = (logits.len(), compute_logsumexp_and_entropy(&logits));
        Self::from_statistics(logits, row_length, statistics)
    }

    /// `logits` may be a subset of the row. `log_sum_exp` and `entropy` describe the whole row.
    pub fn from_statistics(
        logits: Vec<f32>,
        row_length: usize,
        (log_sum_exp, entropy): (f64, f64),
    ) -> Option<Self> {
        entropy.is_finite().then_some(Self { logits, row_length, log_sum_exp, entropy: entropy as f32 })
    }

    pub fn get_logprob(&self, index: usize) -> f32 {
        (f64::from(self.logits[index]) - self.log_sum_exp).min(0.0) as f32
    }
}

impl LogitsQuery<'_> {
    /// Copies the whole rows to the host. `None` if any logit is NaN or infinite.
    pub fn compute_on_host(&self) -> candle_core::Result<Option<Distributions>> {
        let copy_to_host = |row: &Option<Tensor>| row.as_ref().map(Tensor::to_vec1).transpose();
        let (raw, expert, anti_expert) =
            (self.raw.to_vec1()?, copy_to_host(&self.expert)?, copy_to_host(&self.anti_expert)?);
        let penalized = (self.repetition_penalty != 1.0)
            .then(|| apply_repetition_penalty(&raw, self.seen_tokens, self.repetition_penalty));
        let normalize =
            |row: Option<Vec<f32>>| row.map_or(Some(None), |row| Distribution::new(row).map(Some));
        Ok(Distribution::new(raw).and_then(|raw| {
            Some(Distributions {
                raw,
                penalized: normalize(penalized)?,
                expert: normalize(expert)?,
                anti_expert: normalize(anti_expert)?,
                support: Support::Vocabulary(self.vocab_size),
            })
        }))
    }
}

impl Distributions {
    /// The distribution by which tokens are ranked.
    pub fn get_base(&self) -> &Distribution {
        self.penalized.as_ref().unwrap_or(&self.raw)
    }

    fn get_ranked_logits(&self) -> &[f32] {
        match &self.support {
            Support::Vocabulary(vocab_size) => &self.get_base().logits[..*vocab_size],
            Support::Selection(_) => &self.get_base().logits,
        }
    }

    pub fn get_token(&self, index: usize) -> TokenId {
        match &self.support {
            Support::Vocabulary(_) => TokenId(index as u32),
            Support::Selection(tokens) => tokens[index],
        }
    }

    pub fn find_index(&self, token: TokenId) -> Option<usize> {
        match &self.support {
            Support::Vocabulary(vocab_size) => Some(token.0 as usize).filter(|index| index < vocab_size),
            Support::Selection(tokens) => tokens.binary_search_by_key(&token.0, |token| token.0).ok(),
        }
    }

    /// Indices in descending order of logit. The lower token id wins a tie.
    pub fn select_top_k(&self, top_k: usize) -> Vec<usize> {
        let mut top_entries: Vec<(f32, usize)> = Vec::with_capacity(top_k + 1);
        for (index, &logit) in self.get_ranked_logits().iter().enumerate() {
            if top_entries.len() < top_k || logit > top_entries[top_k - 1].0 {
                top_entries.insert(top_entries.partition_point(|&(other, _)| other >= logit), (logit, index));
                top_entries.truncate(top_k);
            }
        }
        top_entries.into_iter().map(|(_, index)| index).collect()
    }

    /// The indices within `top_p`, in the order of [`Self::select_top_k`].
    pub fn select_top_p(&self, top_p: f64) -> Vec<usize> {
        let base = self.get_base();
        // The logits below `min_logit` have a total probability under 1 − top_p, so they need no sorting.
        let min_logit = (base.log_sum_exp + ((1.0 - top_p) / base.row_length as f64).ln()) as f32;
        let eligible = self.get_ranked_logits().iter().zip(0u32..).filter(|(logit, _)| **logit >= min_logit);
        let mut ranked: Vec<_> = eligible.map(|(&logit, index)| build_sort_key(logit, index)).collect();
        ranked.sort_unstable();
        let indices = ranked.iter().map(|&key| key as u32 as usize);
        let count = count_nucleus(indices.clone().map(|index| base.get_logprob(index)), top_p);
        indices.take(count).collect()
    }

    /// The rank in the whole vocabulary, from 1.
    pub fn compute_rank(&self, index: usize) -> u32 {
        let logits = self.get_ranked_logits();
        let ranks_higher = |&(other, &logit): &(usize, &f32)| {
            logit > logits[index] || (logit == logits[index] && other < index)
        };
        logits.iter().enumerate().filter(ranks_higher).count() as u32 + 1
    }
}

/// Orders by descending `logit`, then by `index`, which is the low half. Integers sort faster than pairs.
fn build_sort_key(logit: f32, index: u32) -> u64 {
    // Adding 0 replaces −0, so that the two zeros tie.
    let bits = (logit + 0.0).to_bits();
    let descending_bits = if logit < 0.0 { bits } else { !bits & u32::MAX >> 1 };
    u64::from(descending_bits) << 32 | u64::from(index)
}

/// As in transformers: lowers the logit of each of `seen_tokens` once, however often it occurs.
fn apply_repetition_penalty(logits: &[f32], seen_tokens: &[TokenId], penalty: f32) -> Vec<f32> {
    let mut penalized = logits.to_vec();
    for index in seen_tokens.iter().map(|token| token.0 as usize).filter(|&index| index < logits.len()) {
        penalized[index] =
            if logits[index] < 0.0 { logits[index] * penalty } else { logits[index] / penalty };
    }
    penalized
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_repetition_penalty_multiplies_a_negative_logit_and_counts_a_token_once() {
        assert_eq!(
            apply_repetition_penalty(&[4.0, -4.0, 1.0], &[0, 1, 0].map(TokenId), 2.0),
            [2.0, -8.0, 1.0]
        );
    }

    #[test]
    fn sort_keys_order_by_descending_logit_and_then_by_index() {
        let logits = [f32::MAX, 2.0, 2.0, 1e-40, -0.0, 0.0, -1e-40, -1.0, -1.0, f32::MIN];
        let keys: Vec<_> =
            logits.into_iter().zip(0..).map(|(logit, index)| build_sort_key(logit, index)).collect();
        assert!(keys.is_sorted());
        assert!(
            build_sort_key(2.0, 9) < build_sort_key(1.0, 0)
                && build_sort_key(-1.0, 9) < build_sort_key(-2.0, 0)
        );
    }

    #[test]
    fn logits_that_are_not_finite_are_rejected() {
        for logit in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert!(Distribution::new(vec![0.0, logit, 1.0]).is_none());
        }
    }

    #[test]
    fn rows_beyond_the_vocabulary_share_the_softmax_but_are_never_candidates() {
        let raw = Distribution::new([1.0f32, 2.0, 1.0, 4.0].map(f32::ln).into()).unwrap();
        assert!((raw.get_logprob(1).exp() - 0.25).abs() < 1e-6);
        assert!((raw.entropy - 1.75 * 2f32.ln()).abs() < 1e-6);
        let distributions = Distributions {
            raw,
            penalized: None,
            expert: None,
            anti_expert: None,
            support: Support::Vocabulary(3),
        };
        assert_eq!(distributions.select_top_k(9), [1, 0, 2]);
        assert_eq!([2, 3].map(|id| distributions.find_index(TokenId(id))), [Some(2), None]);
        assert_eq!(distributions.compute_rank(2), 3);
    }
}
