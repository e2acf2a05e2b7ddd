//! M4 (sections 3.3.4 and 5.2 of the thesis): trains a predictor of the best strength in M1's sweep.

use std::collections::BTreeMap;

use forust_ml::tree::Tree;
use forust_ml::{GradientBooster, Matrix};

use super::hash::shuffle;
use super::row::{ResultRow, Split};
use crate::guidance::{
    Features, GuidanceConfig, Method, Parameter, StrengthClass, StrengthPredictor, TreeNode,
};

pub const FOLD_COUNT: usize = 5;

/// One user's prompt, decoded at every strength.
#[derive(Clone)]
pub struct TrainingExample {
    user: String,
    features: Features,
    pub baseline_error: f64,
    /// The MAE at each strength.
    pub errors: Vec<f64>,
}

pub struct TrainingSet {
    /// Each strength's name and its ratio to the profile's strength, in ascending order.
    pub strengths: Vec<(String, f64)>,
    pub examples: Vec<TrainingExample>,
}

/// The index of the first minimum.
pub fn argmin(errors: &[f64]) -> usize {
    (0..errors.len()).fold(0, |best, index| if errors[index] < errors[best] { index } else { best })
}

impl TrainingSet {
    /// The error says why `rows` are insufficient.
    pub fn from_rows(rows: &[ResultRow]) -> Result<Self, &'static str> {
        let sweep_rows = rows.iter().filter(|row| {
            row.split == Split::Validation
                && row.config.guidance.method == Method::M1
                && !row.config.guidance.has_experts()
        });
        // A sweep over k has few strengths at each k, so only the most frequent k is used.
        let mut rows_by_top_k = BTreeMap::<_, Vec<_>>::new();
        sweep_rows.for_each(|row| rows_by_top_k.entry(row.config.sampling.top_k).or_default().push(row));
        let sweep_rows = rows_by_top_k.into_values().max_by_key(Vec::len).into_iter().flatten();
        let (mut strengths, mut rows_by_prompt) = (BTreeMap::new(), BTreeMap::<_, Vec<&ResultRow>>::new());
        for row in sweep_rows.filter(|row| row.compute_errors().is_some()) {
            let GuidanceConfig { profile, .. } = &row.config.guidance;
            strengths
                .entry(&row.condition)
                .or_insert(row.config.guidance.get_value(Parameter::Strength) / row.profile_strength);
            rows_by_prompt
                .entry((&row.data, &profile.name, &row.id, row.config.sampling.seed))
                .or_default()
                .push(row);
        }
        let mut strengths: Vec<_> =
            strengths.into_iter().map(|(name, factor)| (name.clone(), factor)).collect();
        strengths.sort_by(|a, b| a.1.total_cmp(&b.1));
        let build_example = |rows: Vec<&ResultRow>| {
            let errors = strengths
                .iter()
                .map(|(name, _)| Some(rows.iter().find(|row| row.condition == *name)?.compute_errors()?[1]))
                .collect::<Option<_>>()?;
            let profile = &rows[0].config.guidance.profile;
            Some(TrainingExample {
                user: profile.name.clone(),
                features: StrengthPredictor::build_features(profile, rows[0].prompt_scores.as_ref()?),
                baseline_error: rows[0].compute_errors()?[0],
                errors,
            })
        };
        let training_set =
            Self { examples: rows_by_prompt.into_values().filter_map(build_example).collect(), strengths };
        match () {
            () if training_set.strengths.len() < 2 => {
                Err("it needs a sweep of M1's α on validation prompts that have targets")
            }
            () if training_set.list_users().len() < FOLD_COUNT => {
                Err("its five folds need validation prompts from five users or more")
            }
            () => Ok(training_set),
        }
    }

    fn list_users(&self) -> Vec<&str> {
        let mut users: Vec<_> = self.examples.iter().map(|example| example.user.as_str()).collect();
        users.sort_unstable();
        users.dedup();
        shuffle(&mut users, 0);
        users
    }

    /// The training and test examples of each fold. No user is in both.
    pub fn split_folds(&self) -> Vec<(Vec<TrainingExample>, Vec<TrainingExample>)> {
        let folds: BTreeMap<_, _> = self.list_users().into_iter().zip((0..FOLD_COUNT).cycle()).collect();
        (0..FOLD_COUNT)
            .map(|fold| {
                self.examples.iter().cloned().partition(|example| folds[example.user.as_str()] != fold)
            })
            .collect()
    }

    /// One-vs-rest: a boosted ensemble for each strength that is best for some example.
    pub fn fit(&self, examples: &[TrainingExample]) -> Result<StrengthPredictor, String> {
        let columns: Vec<_> = (0..examples[0].features.len())
            .flat_map(|feature| examples.iter().map(move |example| example.features[feature]))
            .collect();
        let matrix = Matrix::new(&columns, examples.len(), columns.len() / examples.len());
        let mut classes = Vec::new();
        for (index, &(_, factor)) in self.strengths.iter().enumerate() {
            let labels: Vec<_> =
                examples.iter().map(|example| f64::from(argmin(&example.errors) == index)).collect();
            if !labels.contains(&0.0) {
                return Ok(StrengthPredictor { classes: vec![StrengthClass { factor, trees: Vec::new() }] });
            } else if labels.contains(&1.0) {
                // scikit-learn's defaults.
                let mut booster = GradientBooster::default()
                    .set_iterations(100)
                    .set_learning_rate(0.1)
                    .set_max_depth(3)
                    .set_min_leaf_weight(0.0)
                    .set_parallel(false);
                booster.fit_unweighted(&matrix, &labels, None).map_err(|error| error.to_string())?;
                classes.push(StrengthClass {
                    factor,
                    trees: [TreeNode::Leaf(booster.base_score)]
                        .into_iter()
                        .chain(booster.trees.iter().map(|tree| convert_tree(tree, 0)))
                        .collect(),
                });
            }
        }
        Ok(StrengthPredictor { classes })
    }

    /// The index of the strength that `predictor` selects.
    pub fn predict_index(&self, predictor: &StrengthPredictor, example: &TrainingExample) -> usize {
        let factor = predictor.predict_factor(&example.features);
        self.strengths.iter().position(|strength| strength.1 == factor).unwrap_or(0)
    }
}

/// The stored format is independent of the library's, which may change.
fn convert_tree(tree: &Tree, index: usize) -> TreeNode {
    match &tree.nodes[index] {
        leaf if leaf.is_leaf => TreeNode::Leaf(leaf.weight_value.into()),
        split => TreeNode::Split(
            split.split_feature,
            split.split_value,
            convert_tree(tree, split.left_child).into(),
            convert_tree(tree, split.right_child).into(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The strong setting is best exactly when the prompt's first score exceeds 0.605.
    fn build_training_set() -> TrainingSet {
        let build_example = |index: usize| {
            let features: [f64; 12] =
                std::array::from_fn(|feature| ((index * (feature + 5) * 7919) % 101) as f64 / 100.0);
            TrainingExample {
                user: format!("user {}", index % 17),
                features: features.into(),
                baseline_error: 1.0,
                errors: vec![features[6], 0.605],
            }
        };
        TrainingSet {
            strengths: vec![("weak".into(), 0.5), ("strong".into(), 2.0)],
            examples: (0..200).map(build_example).collect(),
        }
    }

    #[test]
    fn a_threshold_rule_is_learned_and_generalizes_to_other_users() {
        let training_set = build_training_set();
        for (train_examples, test_examples) in training_set.split_folds() {
            assert!(
                !test_examples.is_empty()
                    && test_examples
                        .iter()
                        .all(|test| train_examples.iter().all(|example| example.user != test.user))
            );
            let predictor: StrengthPredictor =
                serde_json::from_value(serde_json::json!(training_set.fit(&train_examples).unwrap()))
                    .unwrap();
            let separable = test_examples.iter().filter(|example| (example.features[6] - 0.605).abs() > 0.03);
            assert!(
                separable.clone().count() > 20 && { separable }
                    .all(|example| training_set.predict_index(&predictor, example)
                        == usize::from(example.features[6] > 0.605))
            );
        }
    }
}
