//! The names or the revisions of combined classifiers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// It is never empty. One name is stored as a string, and several as an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredNames", into = "StoredNames")]
pub struct NameList(Vec<String>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
enum StoredNames {
    One(String),
    Several(Vec<String>),
}

impl NameList {
    /// `None` if there are no `names`.
    pub fn new(names: impl IntoIterator<Item = String>) -> Option<Self> {
        Some(Vec::from_iter(names)).filter(|names| !names.is_empty()).map(Self)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.0.iter().map(String::as_str)
    }

    pub fn map<'a, T: Into<String>>(&'a self, convert: impl FnMut(&'a str) -> T) -> Self {
        Self(self.iter().map(convert).map(Into::into).collect())
    }
}

impl From<&str> for NameList {
    fn from(name: &str) -> Self {
        Self(vec![name.into()])
    }
}

impl PartialEq<str> for NameList {
    fn eq(&self, name: &str) -> bool {
        self.0 == [name]
    }
}

impl fmt::Display for NameList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.join(" + "))
    }
}

impl From<NameList> for StoredNames {
    fn from(NameList(names): NameList) -> Self {
        <[_; 1]>::try_from(names).map_or_else(Self::Several, |[name]| Self::One(name))
    }
}

impl TryFrom<StoredNames> for NameList {
    type Error = &'static str;

    fn try_from(names: StoredNames) -> Result<Self, Self::Error> {
        match names {
            StoredNames::One(name) => Ok(Self(vec![name])),
            StoredNames::Several(names) => Self::new(names).ok_or("the list of classifiers is empty"),
        }
    }
}
