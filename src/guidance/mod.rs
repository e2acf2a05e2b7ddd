//! Methods, profiles, ranking and explanations: pure functions of the models' outputs.

mod attribution;
mod candidate;
mod config;
mod decision_boundary;
mod dexperts;
mod explanation;
pub mod method;
mod methods;
mod parameter;
mod penalties;
mod profile;
pub mod profile_fitting;
mod profile_labels;
mod range;
mod ranking;
mod sampling;
mod selective_revision;
pub mod sensitivity;
mod strength_predictor;
#[cfg(test)]
mod tests;
mod word_evidence;
mod word_explanation;
mod word_rule;

pub use candidate::{Candidate, CandidateScores};
pub use config::{GuidanceConfig, MAX_UNSORTED_LABELS};
pub use decision_boundary::{Interval, ScorePolicy};
pub use dexperts::{NucleusFilter, NucleusScan, NucleusToken};
pub use explanation::{CandidateOutcome, Explanation};
pub use method::ParameterGroup;
pub use methods::Method;
pub use parameter::{Parameter, SliderScale};
pub use profile::{DEFAULT_THRESHOLD, Profile};
pub use profile_labels::{BLANK_PROFILE, derive_weight};
pub use range::{OutOfRange, check_range};
pub use ranking::{CandidateRanking, SelectionResult, select_unguided_index};
pub use sampling::{SamplingOverrides, SamplingParams};
pub use selective_revision::SelectiveRevision;
pub use strength_predictor::{Features, StrengthClass, StrengthPredictor, TreeNode};
pub use word_evidence::{Exclusion, StepExclusions, WordEvidence};
pub use word_rule::{WordRole, WordRule};
