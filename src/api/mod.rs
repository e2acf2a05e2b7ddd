//! The public API. It exposes no internal type, so that the rest of the crate can change.

mod builder;
mod decoder;
mod error;
mod profile;
mod request;
mod response;
mod scores;

pub use builder::{DecoderBuilder, Device};
pub use decoder::Decoder;
pub use error::Error;
pub use profile::Profile;
pub use request::{Candidate, Request};
pub use response::{Comparison, Response, StepCandidate};
pub use scores::{Category, LabelScores, PerCategory, Scores};
