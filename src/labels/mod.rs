//! A classifier's labels, and values indexed by them.

mod label_set;
mod per_label;

pub use label_set::{Label, LabelSet};
pub use per_label::{PerLabel, Scores, value_array};
