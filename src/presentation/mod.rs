//! View models that the explorer and the exports share.

mod column;
mod comparison;
mod row;
mod summary;

pub use column::CandidateColumn;
pub use comparison::ComparisonColumn;
pub use row::CandidateRow;
pub use summary::ChangeSummary;
