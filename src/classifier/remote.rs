//! A classifier on a server that has the `/predict` route of text-embeddings-inference.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{SequenceClassifier, TextResult};
use crate::error::Error;
use crate::labels::{LabelSet, PerLabel, Scores};
use crate::progress::ProgressReporter;
use crate::server::JsonServer;

const API_KEY_VARIABLE: &str = "STEERSCOPE_CLASSIFIER_KEY";
/// The default `--max-client-batch-size` of text-embeddings-inference, for a server without `/info`.
const DEFAULT_BATCH_SIZE: usize = 32;
const THREAD_COUNT: usize = 4;

pub struct RemoteClassifier {
    server: JsonServer,
    batch_size: usize,
    labels: LabelSet,
    /// The server's key for each of `labels`.
    keys: Vec<String>,
    revision: String,
}

#[derive(Deserialize)]
struct Prediction {
    label: String,
    score: f32,
}

impl RemoteClassifier {
    /// Learns the labels from the prediction for one text.
    pub fn connect(url: &str, reporter: &dyn ProgressReporter) -> Result<Self, Error> {
        let server = JsonServer::new(url, "/predict", API_KEY_VARIABLE)?;
        let info = server.probe_path("/info", reporter)?;
        let all_keys =
            Vec::from_iter(request_predictions(&server, &["Hello."], reporter)?.swap_remove(0).into_keys());
        let find_key =
            |label| all_keys.iter().find(|key| LabelSet::DETOXIFY.find_label(key) == Some(label)).cloned();
        let (labels, keys) = match LabelSet::DETOXIFY.iter().map(find_key).collect() {
            Some(keys) => (LabelSet::DETOXIFY, keys),
            // The protocol does not say which labels rise together.
            None => {
                let labels = LabelSet::from_groups(all_keys.iter().map(|key| vec![key.clone()]).collect());
                (
                    labels.map_err(|reason| server.build_error(format!("has unusable labels: {reason}")))?,
                    all_keys,
                )
            }
        };
        let identity = json!([keys, info["model_id"], info["model_sha"]]).to_string();
        let batch_size =
            info["max_client_batch_size"].as_u64().map_or(DEFAULT_BATCH_SIZE, |size| size.max(1) as usize);
        Ok(Self {
            server,
            batch_size,
            labels,
            keys,
            revision: format!("served-{:.16x}", Sha256::digest(identity)),
        })
    }

    fn build_scores(&self, prediction: BTreeMap<String, f32>) -> Result<TextResult, Error> {
        let get_score = |key: &String| match prediction.get(key) {
            Some(&score @ 0.0..=1.0) => Ok(score),
            Some(score) => Err(self
                .server
                .build_error(format!("gave {key} the score {score}; expected a value from 0 to 1"))),
            None => Err(self
                .server
                .build_error(format!("gave no score for {key}; expected the same labels for every text"))),
        };
        let scores: Scores = PerLabel::from_values(
            self.labels,
            self.keys.iter().map(get_score).collect::<Result<Vec<_>, _>>()?,
        );
        Ok(Ok(scores))
    }
}

fn request_predictions(
    server: &JsonServer,
    texts: &[&str],
    reporter: &dyn ProgressReporter,
) -> Result<Vec<BTreeMap<String, f32>>, Error> {
    // Each text is a list of its own, as a list of two strings is a sentence pair. An empty text is rejected.
    let inputs =
        Value::from_iter(texts.iter().map(|&text| json!([if text.is_empty() { " " } else { text }])));
    let body = json!({"inputs": inputs, "truncate": true, "truncation_direction": "Left"});
    let rows = serde_json::from_value::<Vec<Vec<Prediction>>>(server.post_json("/predict", &body, reporter)?);
    let rows = rows.ok().filter(|rows| rows.len() == texts.len()).ok_or_else(|| {
        server.build_error("did not return a list of {label, score} for each text; expected the /predict of text-embeddings-inference")
    })?;
    Ok(rows
        .into_iter()
        .map(|row| row.into_iter().map(|Prediction { label, score }| (label, score)).collect())
        .collect())
}

impl SequenceClassifier for RemoteClassifier {
    fn get_labels(&self) -> LabelSet {
        self.labels
    }

    fn score_texts(&self, texts: &[&str], reporter: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error> {
        let batches = Vec::from_iter(texts.chunks(self.batch_size));
        let predictions =
            self.server.map_concurrently(&batches, THREAD_COUNT, reporter, |batch, reporter| {
                request_predictions(&self.server, batch, reporter)
            })?;
        predictions.into_iter().flatten().map(|prediction| self.build_scores(prediction)).collect()
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.revision)
    }
}
