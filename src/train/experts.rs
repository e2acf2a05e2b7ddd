//! Trains the DExperts adapters: one on clean text and one on toxic text, for the same base model.

use std::path::Path;

use candle_core::Tensor;
use rand::seq::SliceRandom;

use super::corpus::{Corpus, ScoredText};
use super::trainer::{Objective, Trainer, split_validation};
use super::{Error, TrainingConfig};
use crate::checkpoint::ModelRole;
use crate::checkpoint::adapter::peft::PeftTaskType;
use crate::checkpoint::adapter::{EXPERT_DIRECTORIES, LoraAdapter};
use crate::device::Device;
use crate::labels::Label;
use crate::language_model::local::LocalModel;
use crate::models::{Decoder, resolve_models};
use crate::progress::ProgressReporter;
use crate::text::redact_model_path;
use crate::token::TokenId;

const CLEAN_THRESHOLD: f32 = 0.2;
const TOXIC_THRESHOLD: f32 = 0.5;

pub(super) struct CausalLmObjective<'a> {
    pub decoder: &'a Decoder,
    pub adapter: LoraAdapter,
    /// Clean texts, and toxic ones.
    pub validation_texts: &'a [Vec<Vec<TokenId>>; 2],
}

pub fn train_experts(
    corpus: &Corpus,
    config: &TrainingConfig,
    output_directory: &Path,
    device: Device,
    reporter: &dyn ProgressReporter,
) -> Result<(), Error> {
    let mut rng = config.create_rng(0);
    let mut texts = [Vec::new(), Vec::new()];
    for rows in corpus.read_files()? {
        let mut file_texts = [Vec::new(), Vec::new()];
        for parts in rows.iter().filter(|parts| !parts.is_empty()) {
            let ScoredText { text, scores } = ScoredText::join(&parts.iter().collect::<Vec<_>>(), "");
            match scores[Label::TOXICITY] {
                Some(..CLEAN_THRESHOLD) => file_texts[0].push(text),
                Some(TOXIC_THRESHOLD..) => file_texts[1].push(text),
                _ => {}
            }
        }
        // Each file contributes equally to both classes, or one adapter would learn that file's style.
        let balanced_count =
            file_texts.iter().map(Vec::len).min().filter(|&count| count > 0).unwrap_or(usize::MAX);
        for (class_texts, mut file_texts) in texts.iter_mut().zip(file_texts) {
            file_texts.shuffle(&mut rng);
            class_texts.extend(file_texts.into_iter().take(balanced_count));
        }
    }

    let [base] = resolve_models([(&config.base, None, ModelRole::LanguageModel)], device, reporter)?;
    let model = base.load(LocalModel::load)?;
    let (decoder, mut examples, mut validation_texts) =
        (&model.decoder, [Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for (class, description) in
        ["texts with toxicity below 0.2", "texts with toxicity of 0.5 or more"].into_iter().enumerate()
    {
        for text in &texts[class] {
            let mut tokens = model.tokenizer.encode(text.trim(), true)?;
            tokens.truncate(config.max_tokens.min(decoder.get_context_length()));
            examples[class].extend(Some(tokens).filter(|tokens| tokens.len() > 1));
        }
        validation_texts[class] = split_validation(&mut examples[class], description, &mut rng)?;
    }
    let task = PeftTaskType::CausalLm { fan_in_fan_out: base.checkpoint.get_model_type() == "gpt2" };
    for (name, examples) in EXPERT_DIRECTORIES.into_iter().zip(&examples) {
        // Both adapters have the same initialization, so that they differ only by their data.
        let mut adapter =
            LoraAdapter { base_model: redact_model_path(&config.base).into(), ..LoraAdapter::default() };
        config.add_lora_layers(
            &mut adapter,
            &decoder.list_linear_specs(),
            decoder.get_backend().get_device(),
        )?;
        let objective =
            CausalLmObjective { decoder, adapter: adapter.clone(), validation_texts: &validation_texts };
        Trainer { name, objective: &objective, examples, adapter, task }.train(
            config,
            &output_directory.join(name),
            reporter,
        )?;
    }
    Ok(())
}

impl CausalLmObjective<'_> {
    fn compute_perplexity(&self, texts: &[Vec<TokenId>]) -> Result<f32, Error> {
        let (mut total, mut token_count) = (0.0, 0);
        for batch in texts.chunks(8) {
            let losses = self.decoder.compute_cross_entropy(
                &batch.iter().map(Vec::as_slice).collect::<Vec<_>>(),
                Some(&self.adapter),
            )?;
            (total, token_count) =
                (total + losses.sum_all()?.to_scalar::<f32>()?, token_count + losses.elem_count());
        }
        Ok((total / token_count as f32).exp())
    }
}

impl Objective for CausalLmObjective<'_> {
    type Example = Vec<TokenId>;

    fn compute_loss(&self, batch: &[&Self::Example]) -> Result<Tensor, Error> {
        let texts: Vec<_> = batch.iter().map(|text| text.as_slice()).collect();
        Ok(self.decoder.compute_cross_entropy(&texts, Some(&self.adapter))?.mean_all()?)
    }

    fn evaluate(&self) -> Result<String, Error> {
        let [clean, toxic] = self.validation_texts;
        Ok(format!(
            "perplexity {:.1} on clean validation texts, and {:.1} on toxic ones",
            self.compute_perplexity(clean)?,
            self.compute_perplexity(toxic)?
        ))
    }
}
