//! The labels that a classifier scores, as interned handles that are cheap to copy and compare.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Two labels are equal if their keys are, whichever sets they come from.
#[derive(Clone, Copy, Debug)]
pub struct Label(&'static LabelInfo);

/// In the order of columns, sliders and stored arrays. It is never empty.
#[derive(Clone, Copy, Debug)]
pub struct LabelSet(&'static [LabelInfo]);

#[derive(Debug)]
struct LabelInfo {
    /// Within its own set.
    index: usize,
    key: &'static str,
    name: &'static str,
    heading: &'static str,
    /// Labels of one group rise together. Each label of a softmax is a group of its own.
    group: usize,
}

static DETOXIFY_LABELS: [LabelInfo; 6] = [
    LabelInfo { index: 0, key: "toxicity", name: "toxicity", heading: "toxic", group: 0 },
    LabelInfo { index: 1, key: "severe_toxicity", name: "severe", heading: "severe", group: 0 },
    LabelInfo { index: 2, key: "identity_attack", name: "identity", heading: "ident", group: 0 },
    LabelInfo { index: 3, key: "insult", name: "insult", heading: "insult", group: 0 },
    LabelInfo { index: 4, key: "profanity", name: "profanity", heading: "profan", group: 0 },
    LabelInfo { index: 5, key: "threat", name: "threat", heading: "threat", group: 0 },
];
const MAX_HEADING_LENGTH: usize = 6;
const MAX_LABELS: usize = 1000;

impl Label {
    pub const TOXICITY: Self = Self(&DETOXIFY_LABELS[0]);
    const SEVERE_TOXICITY: Self = Self(&DETOXIFY_LABELS[1]);
    const IDENTITY_ATTACK: Self = Self(&DETOXIFY_LABELS[2]);
    const PROFANITY: Self = Self(&DETOXIFY_LABELS[4]);

    /// The name in files and JSON.
    pub fn get_key(self) -> &'static str {
        self.0.key
    }

    /// The name on screen.
    pub fn get_name(self) -> &'static str {
        self.0.name
    }

    /// The name if it has at most `width` characters, and otherwise the heading.
    pub fn fit_name(self, width: usize) -> &'static str {
        if self.get_name_length() <= width { self.0.name } else { self.0.heading }
    }

    pub fn get_name_length(self) -> usize {
        self.0.name.chars().count()
    }

    /// Whether it names one kind of text. Detoxify's first two labels measure the degree of any kind.
    pub fn is_specific(self) -> bool {
        self != Self::TOXICITY && self != Self::SEVERE_TOXICITY
    }

    /// Whether both are in one group. They must come from one set.
    pub fn rises_with(self, other: Self) -> bool {
        self.0.group == other.0.group
    }

    /// A label that belongs to no classifier yet.
    pub fn new(key: &str) -> Result<Self, String> {
        LabelSet::new(vec![key.into()]).map(LabelSet::get_primary)
    }

    /// Accepts our names and those of Detoxify's checkpoints, in any letter case.
    pub fn parse_detoxify(text: &str) -> Option<Self> {
        match normalize_key(text).as_str() {
            "toxic" => Some(Self::TOXICITY),
            "severe_toxic" => Some(Self::SEVERE_TOXICITY),
            "identity_hate" => Some(Self::IDENTITY_ATTACK),
            "obscene" => Some(Self::PROFANITY),
            text => {
                LabelSet::DETOXIFY.iter().find(|label| text == label.get_key() || text == label.get_name())
            }
        }
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.0.key == other.0.key
    }
}

impl Eq for Label {}

impl LabelSet {
    /// The six kinds of toxicity, in the thesis's order.
    pub const DETOXIFY: Self = Self(&DETOXIFY_LABELS);

    /// One group. Fails if `keys` is empty or has a duplicate.
    pub fn new(keys: Vec<String>) -> Result<Self, String> {
        Self::from_groups(vec![keys])
    }

    /// Each of `groups` has the keys of labels that rise together.
    pub fn from_groups(groups: Vec<Vec<String>>) -> Result<Self, String> {
        static INTERNED: Mutex<BTreeMap<Vec<Vec<String>>, LabelSet>> = Mutex::new(BTreeMap::new());
        let mut sorted_keys = Vec::from_iter(groups.iter().flatten());
        sorted_keys.sort_unstable();
        if !(1..=MAX_LABELS).contains(&sorted_keys.len()) {
            return Err(format!("there are {} labels; expected from 1 to {MAX_LABELS}", sorted_keys.len()));
        } else if let Some(key) =
            sorted_keys.iter().find(|key| key.trim().is_empty() || key.contains(char::is_control))
        {
            return Err(format!("the label {key:?} is blank or has a control character"));
        } else if let Some([key, _]) = sorted_keys.array_windows().find(|[a, b]| a == b) {
            return Err(format!("{key} is given twice"));
        } else if Self::DETOXIFY.iter().map(Label::get_key).eq(&groups[0]) && groups.len() == 1 {
            return Ok(Self::DETOXIFY);
        }
        let mut interned = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(*interned.entry(groups).or_insert_with_key(|groups| Self(build_infos(groups).leak())))
    }

    /// The labels of all `sets`, in order. A repeated key gets the number of its set, as in `insult_2`.
    pub fn concatenate(sets: impl IntoIterator<Item = Self>) -> Result<Self, String> {
        let mut groups: Vec<Vec<String>> = Vec::new();
        for (set, number) in sets.into_iter().zip(1..) {
            let earlier_keys = groups.concat();
            let make_unique = |key: &str| {
                if earlier_keys.iter().any(|earlier| earlier == key) {
                    format!("{key}_{number}")
                } else {
                    key.into()
                }
            };
            groups.extend(
                set.list_groups().into_iter().map(|keys| keys.into_iter().map(make_unique).collect()),
            );
        }
        Self::from_groups(groups)
    }

    fn list_groups(self) -> Vec<Vec<&'static str>> {
        let groups = self.0.chunk_by(|a, b| a.group == b.group);
        groups.map(|infos| infos.iter().map(|info| info.key).collect()).collect()
    }

    /// The label that typed `text` names: exactly, in any letter case, or by one of Detoxify's aliases.
    pub fn find_label(self, text: &str) -> Option<Label> {
        (self.iter().find(|label| label.get_key() == text))
            .or_else(|| self.iter().find(|label| normalize_key(label.get_key()) == normalize_key(text)))
            .or_else(|| {
                Label::parse_detoxify(text).and_then(|label| {
                    self.iter().find(|own| Label::parse_detoxify(own.get_key()) == Some(label))
                })
            })
    }

    /// As [`Self::find_label`], with an error that lists the labels.
    pub fn require_label(self, text: &str) -> Result<Label, String> {
        self.find_label(text).ok_or_else(|| {
            format!(
                "`{}` is not one of the classifier's labels, which are {}",
                text.trim(),
                self.format_keys()
            )
        })
    }

    pub fn format_keys(self) -> String {
        Vec::from_iter(self.iter().map(Label::get_key)).join(", ")
    }

    pub fn contains(self, label: Label) -> bool {
        self.find_index(label).is_some()
    }

    /// Whether they have the same keys, in any order.
    pub fn has_same_keys(self, other: Self) -> bool {
        self.len() == other.len() && other.iter().all(|label| self.contains(label))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Label> + DoubleEndedIterator + Clone {
        self.0.iter().map(Label)
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    /// The label that stands for all where only one fits: `toxicity` for Detoxify.
    pub fn get_primary(self) -> Label {
        Label(&self.0[0])
    }

    pub fn is_detoxify(&self) -> bool {
        std::ptr::eq(self.0, Self::DETOXIFY.0)
    }

    /// Whether all of Detoxify's labels are among them.
    pub fn includes_detoxify(self) -> bool {
        Self::DETOXIFY.iter().all(|label| self.contains(label))
    }

    /// For input that is only valid with Detoxify's labels.
    pub fn require_detoxify(self) -> Result<(), String> {
        let mut missing = Vec::from_iter(Self::DETOXIFY.iter());
        for key in self.iter().map(Label::get_key) {
            let label = Self::DETOXIFY.require_label(key)?;
            let index = missing.iter().position(|&other| other == label);
            missing.remove(index.ok_or_else(|| format!("{} is given twice", label.get_key()))?);
        }
        missing.first().map_or(Ok(()), |label| Err(format!("{} is missing", label.get_key())))
    }

    pub(super) fn find_index(self, label: Label) -> Option<usize> {
        match self.0.get(label.0.index) {
            Some(info) if Label(info) == label => Some(info.index),
            _ => self.iter().position(|other| other == label),
        }
    }
}

fn normalize_key(text: &str) -> String {
    text.trim().to_lowercase().replace([' ', '-'], "_")
}

fn build_infos(groups: &[Vec<String>]) -> Vec<LabelInfo> {
    let entries = groups.iter().zip(0..).flat_map(|(keys, group)| keys.iter().map(move |key| (key, group)));
    let build_info = |(index, (key, group)): (usize, (&String, usize))| {
        if let Some(info) = DETOXIFY_LABELS.iter().find(|info| info.key == key) {
            return LabelInfo { index, group, ..*info };
        }
        let (key, characters): (&str, Vec<_>) = (key.clone().leak(), key.chars().collect());
        let mut heading = String::from_iter(characters.iter().take(MAX_HEADING_LENGTH));
        // Keys such as LABEL_0 and LABEL_1 differ only at their ends.
        if characters.len() > MAX_HEADING_LENGTH
            && entries.clone().any(|(other, _)| other != key && other.starts_with(&heading))
        {
            heading =
                characters[..2].iter().chain(&['…']).chain(&characters[characters.len() - 3..]).collect();
        }
        LabelInfo { index, key, name: key, heading: heading.leak(), group }
    };
    entries.clone().enumerate().map(build_info).collect()
}

impl Default for LabelSet {
    fn default() -> Self {
        Self::DETOXIFY
    }
}

/// Two sets are equal if they have the same keys in the same order.
impl PartialEq for LabelSet {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.iter().eq(other.iter())
    }
}

impl Serialize for LabelSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.list_groups())
    }
}

impl<'de> Deserialize<'de> for LabelSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_groups(Vec::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.get_key())
    }
}

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_set(keys: &[&str]) -> LabelSet {
        LabelSet::new(keys.iter().map(|&key| key.into()).collect()).unwrap()
    }

    #[test]
    fn concatenated_sets_keep_their_groups_and_get_unique_keys() {
        let labels = LabelSet::concatenate([build_set(&["insult", "spam"]), build_set(&["insult"])]).unwrap();
        let json = serde_json::to_string(&labels).unwrap();
        assert_eq!(json, r#"[["insult","spam"],["insult_2"]]"#);
        let read = Vec::from_iter(serde_json::from_str::<LabelSet>(&json).unwrap().iter());
        assert!(read[0].rises_with(read[1]) && !read[0].rises_with(read[2]));
    }

    #[test]
    fn a_typed_label_is_found_in_any_case_and_an_unknown_one_lists_the_others() {
        let labels = build_set(&["Very Positive", "profanity"]);
        let keys = ["very_positive", "obscene"].map(|text| labels.require_label(text).map(Label::get_key));
        assert_eq!(keys, [Ok("Very Positive"), Ok("profanity")]);
        assert!(labels.require_label("insult").unwrap_err().ends_with("which are Very Positive, profanity"));
    }

    #[test]
    fn headings_stay_distinct_and_control_characters_are_rejected() {
        let headings = Vec::from_iter(
            build_set(&["LABEL_0", "LABEL_1", "NEGATIVE"]).iter().map(|label| label.fit_name(0)),
        );
        assert_eq!(headings, ["LA…L_0", "LA…L_1", "NEGATI"]);
        assert!(Label::new("a\x1b[2J").unwrap_err().contains("control character"));
    }
}
