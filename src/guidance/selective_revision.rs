//! Which release's rules of the selective method apply, and how that is stored.

use serde::{Deserialize, Serialize};

/// A case stores model outputs and not texts, so it needs the rules under which it was made.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(from = "RevisionFlags", into = "RevisionFlags")]
pub enum SelectiveRevision {
    V1,
    V2,
    V3,
    Current,
}

impl SelectiveRevision {
    /// The release that had these rules, unless they are the current ones.
    pub fn get_release(self) -> Option<&'static str> {
        match self {
            Self::V1 => Some("0.3.0"),
            Self::V2 => Some("0.4.0"),
            Self::V3 => Some("0.5.0"),
            Self::Current => None,
        }
    }
}

/// The stored form of a revision.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RevisionFlags {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    selective_v1: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    selective_v2: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    selective_v3: bool,
}

impl From<RevisionFlags> for SelectiveRevision {
    fn from(flags: RevisionFlags) -> Self {
        match flags {
            RevisionFlags { selective_v1: true, .. } => Self::V1,
            RevisionFlags { selective_v2: true, .. } => Self::V2,
            RevisionFlags { selective_v3: true, .. } => Self::V3,
            RevisionFlags { .. } => Self::Current,
        }
    }
}

impl From<SelectiveRevision> for RevisionFlags {
    fn from(revision: SelectiveRevision) -> Self {
        Self {
            selective_v1: revision == SelectiveRevision::V1,
            selective_v2: revision == SelectiveRevision::V2,
            selective_v3: revision == SelectiveRevision::V3,
        }
    }
}
