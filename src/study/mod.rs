//! Profiles from people's ratings, and studies of many prompts.
//!
//! A [`StudySpec`] and its data define a list of items. The runner decodes them and appends [`ResultRow`]s
//! to an output directory. The report depends only on those rows.

mod batch;
mod design;
mod error;
mod grid;
mod hash;
mod items;
mod job;
mod latency;
mod m4;
mod metric;
pub mod population;
mod preparation;
mod ratings;
pub mod report;
mod results;
mod resume;
pub mod row;
mod runner;
mod score_cache;
mod screening;
mod sources;
mod spec;
mod stratum;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use ratings::read_ratings;
pub use results::StudyResults;
pub use row::ResultRow;
pub use runner::{Shard, StudyRunner};
pub use spec::{BUILTIN_STUDIES, StudySpec};
