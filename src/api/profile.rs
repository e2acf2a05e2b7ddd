//! A profile: its sensitivities for the selective method, and the penalties of M1 to M3.

use super::error::Error;
use super::scores::{Category, Scores};
use crate::guidance::{self, GuidanceConfig, Method};
use crate::labels::{LabelSet, PerLabel};
use crate::storage::Storage;

/// One user's sensitivities, weights and thresholds, with the thesis's three penalties.
///
/// ```
/// use steerscope::{Category, Profile, Scores};
///
/// let mut scores = Scores::default();
/// scores[Category::Insult] = 0.5;
/// // The thesis's strength, this profile's weight for insults, and the score.
/// let expected = 30_000.0 * 0.14 * 0.5;
/// assert!((Profile::find("insult")?.always_on(&scores) - expected).abs() < 1e-9);
/// # Ok::<(), steerscope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Profile([GuidanceConfig; 3], Vec<(String, f64)>);

impl Profile {
    /// Loads a profile. As for `--profile`, `name` is a built-in or saved profile, or the path of a TOML file.
    pub fn find(name: &str) -> Result<Self, Error> {
        let profile =
            Storage::for_current_user().and_then(|storage| storage.load_profile(name)).map_err(Error::new)?;
        Ok(Self::from_stored(profile))
    }

    /// A profile that objects to nothing, and so fits any classifier.
    pub fn empty() -> Self {
        Self::from_stored(guidance::Profile::create_blank(LabelSet::DETOXIFY))
    }

    fn from_stored(profile: guidance::Profile) -> Self {
        Self(
            [Method::M1, Method::M2, Method::M3].map(|method| GuidanceConfig::new(method, profile.clone())),
            Vec::new(),
        )
    }

    /// Sets the selective method's sensitivity to one category, from 0, which ignores it, to 1.
    #[must_use]
    pub fn with_sensitivity(self, category: Category, sensitivity: f64) -> Self {
        self.with_label_sensitivity(category.key(), sensitivity)
    }

    /// The same for any label. Generation fails if the classifier lacks it.
    #[must_use]
    pub fn with_label_sensitivity(mut self, label: impl Into<String>, sensitivity: f64) -> Self {
        self.1.push((label.into(), sensitivity));
        self
    }

    pub(super) fn adapt_to_labels(&self, labels: LabelSet) -> Result<guidance::Profile, Error> {
        let overrides = self.1.iter().map(|(key, value)| (key.as_str(), *value));
        self.0[0]
            .profile
            .adapt_to_labels(labels)
            .and_then(|profile| profile.with_sensitivities(overrides))
            .map_err(Error::new)
    }

    /// M1: the strength times the weighted sum of the scores.
    pub fn always_on(&self, scores: &Scores) -> f64 {
        self.0[0].compute_penalty(&PerLabel::from_detoxify(scores.0))
    }

    /// M2: like M1 with its own strength, but zero if the mean weight is above the gate.
    pub fn gated(&self, scores: &Scores) -> f64 {
        self.0[1].compute_penalty(&PerLabel::from_detoxify(scores.0))
    }

    /// M3: penalizes only the scores that exceed the profile's thresholds.
    pub fn thresholded(&self, scores: &Scores) -> f64 {
        self.0[2].compute_penalty(&PerLabel::from_detoxify(scores.0))
    }
}
