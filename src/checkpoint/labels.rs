//! The labels of a classifier's outputs and their activation, from `config.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::files::Checkpoint;
use crate::error::Error;
use crate::labels::{Label, LabelSet, PerLabel};

#[derive(Deserialize)]
struct LabelConfig {
    #[serde(default)]
    id2label: BTreeMap<usize, String>,
    architectures: Option<Vec<String>>,
    problem_type: Option<String>,
}

pub struct LabelColumns {
    /// The index of each label among the logits.
    pub columns: PerLabel<usize>,
    /// The scores are a softmax over all logits. Otherwise each is the sigmoid of its logit.
    pub is_softmax: bool,
}

impl Checkpoint {
    /// A checkpoint that has Detoxify's six labels, in any order and under any alias, gives only those.
    pub fn find_label_columns(&self) -> Result<LabelColumns, Error> {
        let LabelConfig { mut id2label, architectures, problem_type } = self.parse_config()?;
        // An adapter's head replaces the one that `problem_type` describes, and is trained with sigmoids.
        let has_adapter_head = self.adapter.as_ref().is_some_and(|adapter| adapter.labels.is_some());
        let problem_type =
            if has_adapter_head { Some("multi_label_classification") } else { problem_type.as_deref() };
        let find_column = |label| {
            id2label
                .iter()
                .find(|(_, name)| Label::parse_detoxify(name) == Some(label))
                .map(|(&column, _)| column)
        };
        if let Some(columns) = LabelSet::DETOXIFY.iter().map(find_column).collect::<Option<Vec<_>>>() {
            let columns = PerLabel::from_values(LabelSet::DETOXIFY, columns);
            return Ok(LabelColumns {
                columns,
                is_softmax: problem_type == Some("single_label_classification"),
            });
        }
        let has_head =
            architectures.map(|names| names.iter().any(|name| name.ends_with("ForSequenceClassification")));
        if !has_head.filter(|_| !has_adapter_head).unwrap_or(!id2label.is_empty()) {
            return Err(Error::NotClassifier { name: self.name.clone() });
        } else if problem_type == Some("regression") {
            return Err(
                self.build_error("its problem_type is regression, whose outputs are not probabilities")
            );
        } else if id2label.is_empty() {
            // transformers omits its default from `config.json`.
            id2label = (0..2).map(|column| (column, format!("LABEL_{column}"))).collect();
        }
        // As in transformers' text-classification pipeline.
        let is_softmax = id2label.len() > 1 && problem_type != Some("multi_label_classification");
        let keys = id2label.values().cloned();
        let groups = if is_softmax { keys.map(|key| vec![key]).collect() } else { vec![keys.collect()] };
        let labels = LabelSet::from_groups(groups)
            .map_err(|reason| self.build_error(format!("id2label: {reason}")))?;
        Ok(LabelColumns { columns: PerLabel::from_values(labels, id2label.into_keys()), is_softmax })
    }

    /// Sets and validates `id2label`, for a classification head that `config.json` does not describe.
    pub(super) fn set_labels(&mut self, id2label: Value) -> Result<(), Error> {
        self.json_files.entry("config.json").or_default()["id2label"] = id2label;
        self.find_label_columns().map(drop)
    }
}
