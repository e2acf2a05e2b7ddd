//! Identifies a prefix in a tree.

use serde::{Deserialize, Serialize};

use crate::token::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeId(pub(super) usize);

impl NodeId {
    /// The empty response.
    pub const ROOT: Self = Self(0);
}

/// The prefix of `node`, followed by any `token`. The tree may have no node for it yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PrefixId {
    pub node: NodeId,
    pub token: Option<TokenId>,
}

impl From<NodeId> for PrefixId {
    fn from(node: NodeId) -> Self {
        Self { node, token: None }
    }
}
