//! M4's model: gradient-boosted trees that predict a strength from the weights and the prompt's scores.

use serde::{Deserialize, Serialize};

use super::Profile;
use crate::labels::Scores;

/// The profile's weights, then the prompt's scores.
pub type Features = Vec<f64>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StrengthPredictor {
    /// The class with the highest sum over its trees is predicted, and the earlier on a tie.
    #[serde(rename = "options")]
    pub classes: Vec<StrengthClass>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StrengthClass {
    /// Multiplies the profile's own M1 strength, so that one model suits weights on any scale.
    pub factor: f64,
    pub trees: Vec<TreeNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TreeNode {
    Leaf(f64),
    /// The feature index, the split value, the subtree for smaller values, and the subtree for the rest.
    Split(usize, f64, Box<TreeNode>, Box<TreeNode>),
}

impl TreeNode {
    fn evaluate(&self, features: &[f64]) -> f64 {
        match self {
            Self::Leaf(value) => *value,
            Self::Split(feature, split_value, below, _)
                if features.get(*feature).is_some_and(|value| value < split_value) =>
            {
                below.evaluate(features)
            }
            Self::Split(.., above) => above.evaluate(features),
        }
    }
}

impl StrengthPredictor {
    pub fn build_features(profile: &Profile, prompt_scores: &Scores) -> Features {
        let prompt_scores = prompt_scores.get_values().iter().map(|&score| f64::from(score));
        profile.weights.get_values().iter().copied().chain(prompt_scores).collect()
    }

    pub fn predict_factor(&self, features: &[f64]) -> f64 {
        let logits = self
            .classes
            .iter()
            .map(|class| (class.factor, class.trees.iter().map(|tree| tree.evaluate(features)).sum::<f64>()));
        logits
            .reduce(|best, logit| if logit.1 > best.1 { logit } else { best })
            .map_or(1.0, |(factor, _)| factor)
    }
}
