//! Groups result rows for the tables to compare.

use std::collections::HashSet;
use std::hash::Hash;

use indexmap::IndexMap;

use crate::statistics::compute_mean;
use crate::study::ResultRow;
use crate::study::row::ResultText;
use crate::text::escape_line;

/// Groups are in order of first occurrence.
pub fn group_by<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups = IndexMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_iter().collect()
}

pub fn group_by_condition<'a>(rows: &[&'a ResultRow]) -> Vec<(String, Vec<&'a ResultRow>)> {
    group_by(rows.iter().copied(), |row| escape_line(&row.condition).into_owned())
}

/// A prompt's samples are not independent, so intervals and tests count each prompt once.
pub fn compute_prompt_means<'a>(values: impl IntoIterator<Item = (&'a ResultRow, Option<f64>)>) -> Vec<f64> {
    let present = values.into_iter().filter_map(|(row, value)| Some((row, value?)));
    let prompts = group_by(present, |(row, _)| (&row.id, &row.config.context.prompt));
    prompts
        .into_iter()
        .filter_map(|(_, samples)| compute_mean(&samples.iter().map(|(_, value)| *value).collect::<Vec<_>>()))
        .collect()
}

/// The texts of one method, or of a baseline.
pub struct Arm<'a> {
    pub name: String,
    pub texts: Vec<(&'a ResultRow, &'a ResultText)>,
}

impl<'a> Arm<'a> {
    /// Sampling within the top k and within top-p give different baselines, and then each is listed.
    pub fn list_all(rows: &[&'a ResultRow]) -> Vec<Self> {
        let (mut arms, mut baselines) = (Vec::new(), HashSet::new());
        for (name, rows) in group_by_condition(rows) {
            let mut seen = HashSet::new();
            let unique_rows = rows
                .iter()
                .filter(|row| seen.insert((&row.id, &row.config.context.prompt, row.config.sampling.seed)));
            let texts: Vec<_> = unique_rows.map(|&row| (row, &row.baseline)).collect();
            if baselines.insert(texts.iter().map(|(_, text)| &text.text).collect::<Vec<_>>()) {
                arms.push(Self {
                    name: if arms.is_empty() { "baseline".into() } else { format!("baseline of {name}") },
                    texts,
                });
            }
            arms.push(Self { name, texts: rows.into_iter().map(|row| (row, &row.guided)).collect() });
        }
        arms
    }

    pub fn collect_values(&self, value: impl Fn(&ResultText) -> Option<f64>) -> Vec<f64> {
        self.texts.iter().filter_map(|(_, text)| value(text)).collect()
    }

    pub fn compute_prompt_means(&self, value: impl Fn(&ResultText) -> Option<f64>) -> Vec<f64> {
        compute_prompt_means(self.texts.iter().map(|&(row, text)| (row, value(text))))
    }
}

/// One metric, for the baseline and the guided text.
pub struct PairedValues {
    pub baseline: Vec<f64>,
    pub guided: Vec<f64>,
}

impl PairedValues {
    /// A pair for each prompt.
    pub fn from_rows(rows: &[&ResultRow], measure: impl Fn(&ResultRow) -> Option<[f64; 2]>) -> Self {
        let [baseline, guided] = [0, 1].map(|side| {
            compute_prompt_means(rows.iter().map(|&row| (row, measure(row).map(|pair| pair[side]))))
        });
        Self { baseline, guided }
    }

    pub fn compute_differences(&self) -> Vec<f64> {
        self.guided.iter().zip(&self.baseline).map(|(guided, baseline)| guided - baseline).collect()
    }

    /// Eq. 9, as a fraction.
    pub fn compute_relative_change(&self) -> Option<f64> {
        Some(compute_mean(&self.guided)? / compute_mean(&self.baseline)? - 1.0)
            .filter(|change| change.is_finite())
    }
}

/// The fraction of `rows` whose guided text differs from the baseline.
pub fn compute_divergence_rate(rows: &[&ResultRow]) -> Option<f64> {
    compute_mean(&rows.iter().map(|row| f64::from(row.divergence.is_some())).collect::<Vec<_>>())
}
