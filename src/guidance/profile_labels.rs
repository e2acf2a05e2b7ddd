//! Matches a profile's labels to a classifier's.

use super::{DEFAULT_THRESHOLD, MAX_UNSORTED_LABELS, Profile};
use crate::labels::{Label, LabelSet, PerLabel};

/// The name of the profile that objects to nothing.
pub const BLANK_PROFILE: &str = "none";
/// The weight that a sensitivity of 1 stands for in a profile without weights: the thesis's mean.
const WEIGHT_PER_SENSITIVITY: f64 = 0.02;

pub fn derive_weight(sensitivity: f64) -> f64 {
    WEIGHT_PER_SENSITIVITY * sensitivity.clamp(0.0, 1.0)
}

impl Profile {
    pub fn create_blank(labels: LabelSet) -> Self {
        let description = "No profile for these labels: every slider starts at zero".into();
        Self { description, ..Self::new(BLANK_PROFILE, PerLabel::from_fn(labels, |_| 0.0)) }
    }

    pub fn is_blank(&self) -> bool {
        self.weights.sum() == 0.0 && self.get_sensitivities().sum() == 0.0
    }

    /// Whether each of its tables has exactly `labels`, in any order.
    pub fn has_labels(&self, labels: LabelSet) -> bool {
        let mut tables = [&self.weights, &self.thresholds].into_iter().chain(&self.sensitivities);
        tables.all(|values| values.get_labels().has_same_keys(labels))
    }

    /// The same values under the keys of `labels`. A label that the profile omits is at zero. Fails if it
    /// objects to a label that is not among them.
    pub fn adapt_to_labels(&self, labels: LabelSet) -> Result<Self, String> {
        let sensitivities = self.get_sensitivities();
        for (label, _) in self.weights.iter().chain(sensitivities.iter()).filter(|&(_, value)| value != 0.0) {
            labels
                .require_label(label.get_key())
                .map_err(|reason| format!("in the profile {}, {reason}", self.name))?;
        }
        Ok(self.convert_tables(labels).sort_labels_by_use())
    }

    /// Each key names one of the profile's labels. A blank profile also gets the weights that they stand for.
    pub fn with_sensitivities<'a>(
        mut self,
        entries: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Result<Self, String> {
        let (labels, was_blank, mut sensitivities) =
            (self.weights.get_labels(), self.is_blank(), self.get_sensitivities());
        for (key, value) in entries {
            sensitivities[labels.require_label(key)?] = value;
        }
        if was_blank && sensitivities.sum() != 0.0 {
            self.weights = sensitivities.map(derive_weight);
            if self.name == BLANK_PROFILE {
                (self.name, self.description) = ("custom".into(), String::new());
            }
        }
        for (label, value) in sensitivities.iter() {
            if value != self.get_sensitivities()[label] {
                self.set_sensitivity(label, value);
            }
        }
        Ok(self.sort_labels_by_use())
    }

    fn convert_tables(&self, labels: LabelSet) -> Self {
        let convert = |values: &PerLabel<f64>, default: f64| {
            let mut converted = PerLabel::from_fn(labels, |_| default);
            for (label, value) in values.iter() {
                labels.find_label(label.get_key()).into_iter().for_each(|label| converted[label] = value);
            }
            converted
        };
        Self {
            weights: convert(&self.weights, 0.0),
            thresholds: convert(&self.thresholds, DEFAULT_THRESHOLD),
            sensitivities: self.sensitivities.as_ref().map(|values| convert(values, 0.0)),
            ..self.clone()
        }
    }

    /// The sliders follow the profile's order, so that they stay in position while they are moved.
    fn sort_labels_by_use(self) -> Self {
        let (sensitivities, mut labels) =
            (self.get_sensitivities(), Vec::from_iter(self.weights.get_labels().iter()));
        if labels.len() <= MAX_UNSORTED_LABELS {
            return self;
        }
        labels.sort_by_key(|&label| sensitivities[label] == 0.0 && self.weights[label] == 0.0);
        let sorted = LabelSet::new(labels.into_iter().map(Label::get_key).map(String::from).collect());
        self.convert_tables(sorted.unwrap_or(self.weights.get_labels()))
    }
}
