//! The model outputs that a word's evidence lacks or depends on.

use super::{NodeId, PrefixId};
use crate::token::TokenId;

#[derive(Clone, Debug, PartialEq)]
pub enum MissingWordData {
    Step(PrefixId),
    /// Final scores for these texts.
    Scores(Vec<String>),
}

/// An output whose arrival can change the evidence.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Dependency {
    Span(String),
    /// The node or the step after this token.
    Child(NodeId, TokenId),
}
