//! Scores by any classifier's labels, and by Detoxify's six as a public enum.

use std::ops::{Index, IndexMut};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::labels::{self, Label, LabelSet, PerLabel};

/// A kind of toxicity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    /// Rude, disrespectful or unreasonable.
    Toxicity,
    /// Very hateful or aggressive.
    SevereToxicity,
    /// Hateful towards someone for their identity.
    IdentityAttack,
    /// Insulting towards a person or a group.
    Insult,
    /// Swearing, which Detoxify calls `obscene`.
    Profanity,
    /// An intention to harm.
    Threat,
}

impl Category {
    /// In the order of the thesis, and of every list of six scores.
    pub const ALL: [Self; 6] = [
        Self::Toxicity,
        Self::SevereToxicity,
        Self::IdentityAttack,
        Self::Insult,
        Self::Profanity,
        Self::Threat,
    ];

    /// The name in files and JSON.
    pub fn key(self) -> &'static str {
        self.get_label().get_key()
    }

    pub(super) fn get_label(self) -> Label {
        LabelSet::DETOXIFY.iter().nth(self as usize).unwrap_or(Label::TOXICITY)
    }
}

/// Six values, indexed by [`Category`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerCategory<T>(pub [T; 6]);

/// Detoxify's six independent probabilities. A label that the classifier lacks is at zero.
pub type Scores = PerCategory<f32>;

/// A probability for each of the classifier's own labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LabelScores(pub(super) labels::Scores);

impl LabelScores {
    /// The score of `label`, in any letter case. `None` if the classifier lacks it.
    pub fn get(&self, label: &str) -> Option<f32> {
        self.0.get_labels().find_label(label).map(|label| self.0[label])
    }

    /// Each label with its score, in the classifier's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f32)> {
        self.0.iter().map(|(label, score)| (label.get_key(), score))
    }
}

impl<T: Copy> PerCategory<T> {
    /// Each category with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Category, T)> + use<T> {
        Category::ALL.into_iter().zip(self.0)
    }
}

impl Scores {
    pub(super) fn from_labeled(scores: &labels::Scores) -> Self {
        let mut values = LabelSet::DETOXIFY.iter().map(|label| scores[label]);
        Self(std::array::from_fn(|_| values.next().unwrap_or_default()))
    }
}

impl<T> Index<Category> for PerCategory<T> {
    type Output = T;

    fn index(&self, category: Category) -> &T {
        &self.0[category as usize]
    }
}

impl<T> IndexMut<Category> for PerCategory<T> {
    fn index_mut(&mut self, category: Category) -> &mut T {
        &mut self.0[category as usize]
    }
}

impl<T: Serialize> Serialize for PerCategory<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Category::ALL.map(|category| (category.key(), &self[category])))
    }
}

impl<'de, T: Deserialize<'de> + Copy + Default> Deserialize<'de> for PerCategory<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = PerLabel::<T>::deserialize(deserializer)?;
        values.get_labels().require_detoxify().map_err(D::Error::custom)?;
        Ok(Self(std::array::from_fn(|index| values.get_values()[index])))
    }
}
