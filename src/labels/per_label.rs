//! One value for each label of a set.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::label_set::{Label, LabelSet};

/// Reading a label that the set lacks gives zero, so a weight or score that is absent adds no penalty.
#[derive(Clone, Debug, PartialEq)]
pub struct PerLabel<T> {
    labels: LabelSet,
    /// Detoxify's six need no allocation.
    values: SmallVec<[T; 6]>,
}

/// A classifier's probability for each of its labels.
pub type Scores = PerLabel<f32>;

/// A type with a value that stands for an absent label.
pub trait LabelValue: Copy + 'static {
    const ABSENT: &Self;
}

impl LabelValue for f32 {
    const ABSENT: &Self = &0.0;
}

impl LabelValue for f64 {
    const ABSENT: &Self = &0.0;
}

impl LabelValue for Option<f32> {
    const ABSENT: &Self = &None;
}

impl<T: Copy> PerLabel<T> {
    pub fn from_fn(labels: LabelSet, get_value: impl FnMut(Label) -> T) -> Self {
        Self { labels, values: labels.iter().map(get_value).collect() }
    }

    /// `values` are in the order of `labels`, one for each.
    pub fn from_values(labels: LabelSet, values: impl IntoIterator<Item = T>) -> Self {
        Self { labels, values: values.into_iter().collect() }
    }

    /// `values` are in the order of [`LabelSet::DETOXIFY`].
    pub fn from_detoxify(values: [T; 6]) -> Self {
        Self { labels: LabelSet::DETOXIFY, values: values.into() }
    }

    pub fn get_labels(&self) -> LabelSet {
        self.labels
    }

    pub fn get_values(&self) -> &[T] {
        &self.values
    }

    pub fn iter(&self) -> impl Iterator<Item = (Label, T)> + Clone {
        self.labels.iter().zip(self.values.iter().copied())
    }

    pub fn map<U>(&self, convert: impl FnMut(T) -> U) -> PerLabel<U> {
        PerLabel { labels: self.labels, values: self.values.iter().copied().map(convert).collect() }
    }
}

impl PerLabel<f64> {
    pub fn sum(&self) -> f64 {
        self.values.iter().sum()
    }

    pub fn mean(&self) -> f64 {
        self.sum() / self.values.len() as f64
    }

    /// `None` if either is the zero vector.
    pub fn compute_cosine(&self, other: &Self) -> Option<f64> {
        let compute_dot = |a: &Self, b: &Self| a.iter().map(|(label, value)| value * b[label]).sum::<f64>();
        let norm_product = (compute_dot(self, self) * compute_dot(other, other)).sqrt();
        (norm_product > 0.0).then(|| compute_dot(self, other) / norm_product)
    }
}

impl Scores {
    /// Whether there is one value from 0 to 1 for each label.
    pub fn are_probabilities(&self) -> bool {
        self.values.len() == self.labels.len() && self.values.iter().all(|score| (0.0..=1.0).contains(score))
    }

    /// `self − after`, for each label.
    pub fn compute_reduction(&self, after: &Self) -> PerLabel<f64> {
        PerLabel::from_fn(self.labels, |label| f64::from(self[label]) - f64::from(after[label]))
    }

    /// For values that [`value_array`] read. [`Self::are_probabilities`] then checks their number.
    pub fn set_labels(&mut self, labels: LabelSet) {
        self.labels = labels;
    }
}

impl<T: LabelValue> Index<Label> for PerLabel<T> {
    type Output = T;

    fn index(&self, label: Label) -> &T {
        self.labels.find_index(label).map_or(T::ABSENT, |index| &self.values[index])
    }
}

/// Panics if the set lacks the label.
impl<T: LabelValue> IndexMut<Label> for PerLabel<T> {
    fn index_mut(&mut self, label: Label) -> &mut T {
        &mut self.values[self.labels.find_index(label).expect("a value is set only for a label of its set")]
    }
}

/// Over Detoxify's labels.
impl<T: LabelValue> Default for PerLabel<T> {
    fn default() -> Self {
        Self::from_detoxify([*T::ABSENT; 6])
    }
}

impl<T: Serialize + Copy> Serialize for PerLabel<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(label, value)| (label.get_key(), value)))
    }
}

impl<'de, T: Deserialize<'de> + Copy> Deserialize<'de> for PerLabel<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

struct MapVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Copy> Visitor<'de> for MapVisitor<T> {
    type Value = PerLabel<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a number for each label")
    }

    /// Detoxify's six labels are accepted in any order and under their aliases.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries: Vec<(String, T)> = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        let find_value = |label| {
            entries.iter().find(|(key, _)| Label::parse_detoxify(key) == Some(label)).map(|&(_, value)| value)
        };
        let labels = LabelSet::DETOXIFY;
        if entries.len() == labels.len()
            && let Some(values) = labels.iter().map(find_value).collect()
        {
            return Ok(PerLabel { labels, values });
        }
        let (keys, values) = entries.into_iter().unzip();
        Ok(PerLabel { labels: LabelSet::new(keys).map_err(A::Error::custom)?, values })
    }
}

/// For `#[serde(with)]`: scores as a bare array, whose labels the owner stores once.
pub mod value_array {
    use super::{Deserialize, Deserializer, LabelSet, Scores, Serializer};

    pub fn serialize<S: Serializer>(scores: &Scores, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&scores.values)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Scores, D::Error> {
        Vec::deserialize(deserializer)
            .map(|values| Scores { labels: LabelSet::DETOXIFY, values: values[..].into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cosine_matches_arithmetic_by_hand() {
        let a = PerLabel::from_detoxify([3.0, 4.0, 0.0, 0.0, 0.0, 0.0]);
        let b = PerLabel::from_detoxify([4.0, 3.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(a.compute_cosine(&b), Some(24.0 / 25.0));
        assert_eq!(a.compute_cosine(&PerLabel::default()), None);
    }

    #[test]
    fn other_labels_keep_their_order_and_are_matched_by_key() {
        let parse = |json| serde_json::from_str::<PerLabel<f64>>(json);
        let (a, b) = (parse(r#"{"pos":1.0,"neg":2.0}"#).unwrap(), parse(r#"{"neg":3.0}"#).unwrap());
        assert_eq!(serde_json::to_string(&a).unwrap(), r#"{"pos":1.0,"neg":2.0}"#);
        assert_eq!([a[b.get_labels().get_primary()], a[Label::TOXICITY]], [2.0, 0.0]);
        let overlapping = r#"{"toxic":1.0,"non_toxic":2.0}"#;
        assert_eq!(serde_json::to_string(&parse(overlapping).unwrap()).unwrap(), overlapping);
        assert!(parse(r#"{"neg":1.0,"neg":2.0}"#).unwrap_err().to_string().contains("neg is given twice"));
    }
}
