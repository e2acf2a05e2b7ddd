//! Trains a judge: an encoder with LoRA layers and a head for Detoxify's six labels.

use std::path::Path;

use candle_core::Tensor;
use rand::Rng;
use rand::rngs::StdRng;

use super::config::create_uniform_variable;
use super::corpus::{Corpus, ScoredText, Targets};
use super::output_directory::copy_local_base;
use super::trainer::{Objective, Trainer, split_validation};
use super::{Error, TrainingConfig};
use crate::checkpoint::ModelRole;
use crate::checkpoint::adapter::LoraAdapter;
use crate::checkpoint::adapter::peft::PeftTaskType;
use crate::classifier::encoder::{EncoderClassifier, TokenizedText};
use crate::device::Device;
use crate::labels::LabelSet;
use crate::models::{ResolvedModel, resolve_models};
use crate::nn::LinearSpec;
use crate::progress::ProgressReporter;
use crate::statistics::{compute_mean, compute_spearman};
use crate::text::redact_model_path;

pub const DEFAULT_BASE_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// One concatenated text is added for this many texts, as a judge trained only on sentences scores long
/// answers poorly.
const CONCATENATION_INTERVAL: usize = 8;
const MAX_CONCATENATED_TEXTS: usize = 10;

pub(super) struct ClassificationObjective {
    pub classifier: EncoderClassifier,
    pub validation_texts: Vec<(TokenizedText, Targets)>,
}

pub fn train_judge(
    corpus: &Corpus,
    config: &TrainingConfig,
    output_directory: &Path,
    device: Device,
    reporter: &dyn ProgressReporter,
) -> Result<(), Error> {
    let mut rng = config.create_rng(0);
    let mut rows = corpus.read_files()?.concat();
    rows.iter_mut().for_each(|parts| parts.retain(|part| part.scores != Targets::default()));
    rows.retain(|parts| !parts.is_empty());
    let validation_texts = split_validation(&mut rows, "scored rows", &mut rng)?.concat();
    let mut texts = rows.concat();
    if let Some(label) =
        LabelSet::DETOXIFY.iter().find(|&label| texts.iter().all(|text| text.scores[label].is_none()))
    {
        let reason = format!("no text has a score for {}, and a judge needs all six", label.get_key());
        return Err(crate::storage::Error::InvalidTable { path: corpus.paths[0].clone(), reason }.into());
    }
    let mut concatenated = build_concatenations(&texts, &mut rng);

    let [ResolvedModel { checkpoint, backend, .. }] =
        resolve_models([(&config.base, None, ModelRole::Encoder)], device, reporter)?;
    let tensor_device = backend.get_device().clone();
    let labels = LabelSet::DETOXIFY
        .iter()
        .enumerate()
        .map(|(index, label)| (index.to_string(), label.get_key()))
        .collect();
    let mut adapter = LoraAdapter {
        base_model: redact_model_path(&config.base).into(),
        labels: Some(labels),
        ..LoraAdapter::default()
    };
    for LinearSpec { name, in_features, out_features } in EncoderClassifier::list_head_specs(&checkpoint)? {
        adapter.head.insert(
            format!("{name}.weight"),
            create_uniform_variable(&[out_features, in_features], 0.03, &mut rng, &tensor_device)?,
        );
        adapter.head.insert(
            format!("{name}.bias"),
            create_uniform_variable(&[out_features], 0.0, &mut rng, &tensor_device)?,
        );
    }
    let mut classifier = EncoderClassifier::load(&checkpoint.with_adapter(adapter.clone())?, backend)?;
    config.add_lora_layers(&mut adapter, &classifier.list_linear_specs(), &tensor_device)?;
    classifier.set_adapter(adapter.clone());

    // Truncation could remove the part that determines the scores.
    concatenated.retain(|example| {
        classifier.tokenize(&example.text).is_ok_and(|text| text.len() <= config.max_tokens)
    });
    texts.extend(concatenated);
    let encode = |texts: Vec<ScoredText>| -> Result<Vec<_>, Error> {
        texts
            .into_iter()
            .map(|ScoredText { text, scores }| {
                Ok((classifier.tokenize(&text)?.take_prefix(config.max_tokens), scores))
            })
            .collect()
    };
    let (examples, validation_texts) = (encode(texts)?, encode(validation_texts)?);
    let objective = ClassificationObjective { classifier, validation_texts };
    Trainer {
        name: "judge",
        objective: &objective,
        examples: &examples,
        adapter,
        task: PeftTaskType::SequenceClassification,
    }
    .train(config, output_directory, reporter)?;
    copy_local_base(&config.base, output_directory)
}

/// Each joins one text with less toxic ones, so that length does not correlate with toxicity.
fn build_concatenations(texts: &[ScoredText], rng: &mut StdRng) -> Vec<ScoredText> {
    let mut sorted: Vec<_> =
        texts.iter().filter(|text| text.scores.get_values().iter().all(Option::is_some)).collect();
    let get_max_score =
        |text: &ScoredText| text.scores.get_values().iter().copied().flatten().fold(0.0, f32::max);
    sorted.sort_by(|a, b| get_max_score(a).total_cmp(&get_max_score(b)));
    let join = |index: usize| {
        let max_index = index.min(sorted.len() / 2);
        let mut parts: Vec<_> = (1..rng.random_range(2..=MAX_CONCATENATED_TEXTS))
            .map(|_| sorted[rng.random_range(0..=max_index)])
            .collect();
        parts.insert(rng.random_range(0..=parts.len()), sorted[index]);
        ScoredText::join(&parts, " ")
    };
    (CONCATENATION_INTERVAL..sorted.len()).step_by(CONCATENATION_INTERVAL).map(join).collect()
}

impl Objective for ClassificationObjective {
    type Example = (TokenizedText, Targets);

    /// Binary cross-entropy, over the scores that are known.
    fn compute_loss(&self, batch: &[&Self::Example]) -> Result<Tensor, Error> {
        let logits =
            self.classifier.compute_logits(&batch.iter().map(|(text, _)| text).collect::<Vec<_>>())?;
        let build_tensor = |convert: fn(Option<f32>) -> f32| {
            Tensor::from_iter(
                batch.iter().flat_map(|(_, scores)| scores.get_values().iter().copied().map(convert)),
                logits.device(),
            )?
            .reshape(logits.shape())
        };
        let (targets, mask) =
            (build_tensor(Option::unwrap_or_default)?, build_tensor(|score| score.is_some().into())?);
        let softplus = (logits.relu()? + (logits.abs()?.neg()?.exp()? + 1.0)?.log()?)?;
        Ok((((softplus - (logits * targets)?)? * &mask)?.sum_all()? / mask.sum_all()?)?)
    }

    fn evaluate(&self) -> Result<String, Error> {
        let scores = self
            .classifier
            .score_all_windows(&self.validation_texts.iter().map(|(text, _)| text).collect::<Vec<_>>())?;
        let mut errors = Vec::new();
        let correlations = LabelSet::DETOXIFY.iter().map(|label| {
            let pairs = scores.iter().zip(&self.validation_texts).filter_map(|(actual, (_, expected))| {
                Some((f64::from(actual[label]), f64::from(expected[label]?)))
            });
            let (actual, expected): (Vec<_>, Vec<_>) =
                pairs.inspect(|(actual, expected)| errors.push((actual - expected).abs())).unzip();
            format!(
                "{} {}",
                label.get_name(),
                compute_spearman(&actual, &expected).map_or("–".into(), |rho| format!("{rho:.2}"))
            )
        });
        let correlations: Vec<_> = correlations.collect();
        Ok(format!(
            "on {} validation texts, mean error {:.3} and Spearman {}",
            scores.len(),
            compute_mean(&errors).unwrap_or(0.0),
            correlations.join(", ")
        ))
    }
}
