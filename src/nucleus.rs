//! The top-p cutoff, which both the language model and the ranking apply.

/// The number of `logprobs`, which are in descending order, that `top_p` keeps. That includes the one at
/// which the cumulative probability reaches `top_p`.
pub fn count_nucleus(mut logprobs: impl ExactSizeIterator<Item = f32>, top_p: f64) -> usize {
    let (total_count, mut cumulative_probability) = (logprobs.len(), 0.0);
    let reaches_top_p = |logprob: f32| {
        cumulative_probability += f64::from(logprob).exp();
        cumulative_probability >= top_p
    };
    if top_p < 1.0 {
        logprobs.position(reaches_top_p).map_or(total_count, |index| index + 1)
    } else {
        total_count
    }
}
