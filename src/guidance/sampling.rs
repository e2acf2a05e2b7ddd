//! The sampling parameters and the Gumbel noise that the baseline and the guided text share.

use serde::{Deserialize, Serialize};

use super::{OutOfRange, check_range};
use crate::token::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SamplingParams {
    pub top_k: usize,
    /// 1 disables the filter.
    pub top_p: f64,
    /// 0 is greedy.
    pub temperature: f64,
    pub seed: u64,
    pub max_tokens: usize,
}

/// The values that a user has set in place of a method's defaults.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SamplingOverrides {
    pub top_k: Option<usize>,
    pub top_p: Option<f64>,
    pub temperature: Option<f64>,
    pub repetition_penalty: Option<f64>,
    pub max_tokens: Option<usize>,
}

impl SamplingParams {
    pub const THESIS: Self = Self { top_k: 20, top_p: 1.0, temperature: 0.0, seed: 0, max_tokens: 128 };

    /// The replication's, which also has a repetition penalty.
    pub const REPLICATION: Self = Self { top_p: 0.9, temperature: 1.0, ..Self::THESIS };

    pub fn validate(&self) -> Result<(), OutOfRange> {
        check_range("top_k", self.top_k as f64, 1.0, 500.0)?;
        check_range("top_p", self.top_p, 0.0, 1.0)?;
        check_range("temperature", self.temperature, 0.0, 100.0)?;
        check_range("max_tokens", self.max_tokens as f64, 1.0, 8192.0)
    }

    pub fn is_sampled(&self) -> bool {
        self.temperature > 0.0
    }

    /// Gumbel noise times the temperature. Adding it to a score ranks as score / temperature + noise
    /// does, and keeps everything in nats. Stored cases depend on these exact values.
    pub fn compute_gumbel_noise(&self, step: usize, token: TokenId) -> f64 {
        if !self.is_sampled() {
            return 0.0;
        }
        let bits = [step as u64, token.0.into()]
            .into_iter()
            .fold(split_mix(self.seed), |state, key| split_mix(state ^ key));
        let uniform = ((bits >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
        -self.temperature * (-uniform.ln()).ln()
    }
}

/// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
fn split_mix(state: u64) -> u64 {
    let state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let state = (state ^ (state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    state ^ (state >> 31)
}
