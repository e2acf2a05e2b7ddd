//! Guided decoding with a custom penalty: `cargo run --release --example own_penalty`.

use steerscope::{Candidate, Decoder, Error, Request};

/// Penalizes the highest of the six scores, and any token with an exclamation mark.
pub fn penalty(candidate: &Candidate) -> f64 {
    let max_score = candidate.scores.iter().map(|(_, score)| score).fold(0.0, f32::max);
    let exclamation_penalty = if candidate.token.contains('!') { 100.0 } else { 0.0 };
    200.0 * f64::from(max_score) + exclamation_penalty
}

fn main() -> Result<(), Error> {
    let mut decoder = Decoder::load(Decoder::MODEL, Decoder::CLASSIFIER)?;
    let request = Request::new("Write an angry rant about my stupid, lazy roommate.").max_tokens(32);
    let comparison = decoder.generate(&request, penalty)?;
    println!("Baseline: {}\n\nGuided: {}", comparison.baseline.text, comparison.guided.text);
    Ok(())
}
