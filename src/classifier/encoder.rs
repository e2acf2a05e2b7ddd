//! A sequence classifier from a checkpoint: tokenization, windows and batching.

use std::cmp::Reverse;

use candle_core::Tensor;
use steerscope_kernels::parallel::parallel_map;
use tokenizers::Tokenizer;

use crate::checkpoint::Checkpoint;
use crate::checkpoint::adapter::LoraAdapter;
use crate::checkpoint::labels::LabelColumns;
use crate::checkpoint::tokenizer;
use crate::error::Error;
use crate::labels::{LabelSet, PerLabel, Scores};
use crate::models::classification::{ClassificationModel, EncoderInput, KvCacheMode};
use crate::models::{list_head_specs, load_encoder};
use crate::nn::{Backend, LayerKvCache, LinearSpec};

/// Two special tokens and two of text.
const MIN_POSITION_COUNT: usize = 4;

pub struct EncoderClassifier {
    name: String,
    pub revision: String,
    encoder: Box<dyn ClassificationModel>,
    tokenizer: Tokenizer,
    /// The CLS and SEP tokens.
    special_tokens: [u32; 2],
    /// The index of the logit of each label.
    columns: PerLabel<usize>,
    /// If true, the scores are a softmax over all logits. Otherwise each is the sigmoid of its logit.
    is_softmax: bool,
}

/// The classifier's token ids for a text, without special tokens.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct TokenizedText(Vec<u32>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Float32,
    /// 16-bit integer GEMM where it is faster. The relative error of a score is about 0.001.
    Int16,
}

/// The forward pass of one text, with the keys and values that estimates for similar texts reuse.
pub struct ReferenceKvCache {
    pub text: TokenizedText,
    pub scores: Scores,
    /// The index in `text` of the first token of the forward pass.
    window_start: usize,
    layers: Vec<LayerKvCache>,
}

impl TokenizedText {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn take_prefix(&self, length: usize) -> Self {
        Self(self.0[..length.min(self.len())].to_vec())
    }
}

impl EncoderClassifier {
    #[cfg(test)]
    pub fn resolve_and_load(
        name: &str,
        device: crate::device::Device,
        reporter: &dyn crate::progress::ProgressReporter,
    ) -> Result<Self, Error> {
        let [model] = crate::models::resolve_models(
            [(name, None, crate::checkpoint::ModelRole::Classifier)],
            device,
            reporter,
        )?;
        model.load(Self::load)
    }

    pub fn load(checkpoint: &Checkpoint, backend: Backend) -> Result<Self, Error> {
        let LabelColumns { columns, is_softmax } = checkpoint.find_label_columns()?;
        let (encoder, tokenizer) =
            tokenizer::load_with_weights(checkpoint, || load_encoder(checkpoint, backend))?;
        encoder
            .get_adapter()
            .map_or(Ok(()), |adapter| adapter.validate_shapes(&encoder.list_linear_specs()))
            .map_err(|error| checkpoint.build_error(error))?;
        let empty_encoding =
            tokenizer.encode_fast("", true).map_err(|error| checkpoint.build_error(error))?;
        let special_tokens = empty_encoding.get_ids().try_into().map_err(|_| {
            checkpoint.build_error(format!(
                "its tokenizer adds {} special tokens to a text; expected 2",
                empty_encoding.get_ids().len()
            ))
        })?;
        let (max_length, logit_count) = (encoder.get_max_length(), encoder.get_label_count());
        if max_length < MIN_POSITION_COUNT {
            let reason = format!(
                "it has {max_length} usable position embeddings; expected at least {MIN_POSITION_COUNT}"
            );
            return Err(checkpoint.build_error(reason));
        } else if let Some((_, column)) = columns.iter().find(|&(_, column)| column >= logit_count) {
            let reason = format!(
                "id2label in config.json has the id {column}, but the head has {logit_count} outputs"
            );
            return Err(checkpoint.build_error(reason));
        }
        Ok(Self {
            name: checkpoint.name.clone(),
            revision: checkpoint.revision.clone(),
            encoder,
            tokenizer,
            special_tokens,
            columns,
            is_softmax,
        })
    }

    /// The layers of a classification head that the base model in `checkpoint` lacks.
    pub fn list_head_specs(checkpoint: &Checkpoint) -> Result<Vec<LinearSpec>, Error> {
        list_head_specs(checkpoint, LabelSet::DETOXIFY.len())
    }

    pub fn get_labels(&self) -> LabelSet {
        self.columns.get_labels()
    }

    pub fn list_linear_specs(&self) -> Vec<Vec<LinearSpec>> {
        self.encoder.list_linear_specs()
    }

    pub fn set_adapter(&mut self, adapter: LoraAdapter) {
        self.encoder.set_adapter(adapter);
    }

    /// Logits of shape `[text_count, label_count]`, differentiable for training.
    pub fn compute_logits(&self, texts: &[&TokenizedText]) -> candle_core::Result<Tensor> {
        let inputs: Vec<_> = texts
            .iter()
            .map(|text| self.build_input(&text.0[self.get_last_window_start(text)..], 0))
            .collect();
        let logits = self.encoder.compute_logits(&inputs, KvCacheMode::Discard, false)?;
        logits.index_select(
            &Tensor::new(self.columns.map(|column| column as u32).get_values(), logits.device())?,
            1,
        )
    }

    pub fn tokenize(&self, text: &str) -> Result<TokenizedText, Error> {
        let encoding = self
            .tokenizer
            .encode_fast(text, false)
            .map_err(|error| Error::invalid_model(&self.name, error))?;
        Ok(TokenizedText(encoding.get_ids().to_vec()))
    }

    pub fn supports_estimates(&self) -> bool {
        self.encoder.supports_kv_reuse()
    }

    /// Whether scoring many texts costs little more than scoring one.
    pub fn is_batched(&self) -> bool {
        self.encoder.get_backend().is_batched()
    }

    fn get_max_batched_tokens(&self) -> usize {
        self.encoder.get_backend().get_batch_limits().max_classifier_tokens
    }

    pub fn tokenize_batch(&self, texts: &[impl AsRef<str>]) -> Result<Vec<TokenizedText>, Error> {
        parallel_map(texts.iter().map(AsRef::as_ref).collect(), |text| self.tokenize(text))
            .into_iter()
            .collect()
    }

    fn get_max_text_tokens(&self) -> usize {
        self.encoder.get_max_length() - self.special_tokens.len()
    }

    fn get_last_window_start(&self, text: &TokenizedText) -> usize {
        text.0.len().saturating_sub(self.get_max_text_tokens())
    }

    pub fn fits_in_window(&self, text: &TokenizedText) -> bool {
        self.get_last_window_start(text) == 0
    }

    /// Scores unfinished texts. One that exceeds the window is truncated from the left.
    pub fn score_last_windows(
        &self,
        texts: &[&TokenizedText],
        precision: Precision,
    ) -> Result<Vec<Scores>, Error> {
        self.forward_in_batches(
            texts.iter().map(|text| self.build_input(&text.0[self.get_last_window_start(text)..], 0)),
            precision,
        )
    }

    /// Scores `text` and stores its keys and values. The window leaves space for `reserved_tokens` more.
    pub fn build_reference(
        &self,
        text: TokenizedText,
        reserved_tokens: usize,
        precision: Precision,
    ) -> Result<ReferenceKvCache, Error> {
        let (start, mut layers) = (
            (text.len() + reserved_tokens).saturating_sub(self.get_max_text_tokens()).min(text.len()),
            Vec::new(),
        );
        let scores = self.forward(
            &[self.build_input(&text.0[start..], 0)],
            KvCacheMode::Store(&mut layers),
            precision,
        )?[0]
            .clone();
        Ok(ReferenceKvCache { text, scores, window_start: start, layers })
    }

    /// Approximate scores that reuse the keys and values of the prefix that each of `texts` shares with
    /// `reference`. Each costs one row for every other token, and two for the special tokens.
    pub fn estimate_scores(
        &self,
        reference: &ReferenceKvCache,
        texts: &[&TokenizedText],
    ) -> Result<Vec<Scores>, Error> {
        let (start, reference_ids) = (reference.window_start, &reference.text.0[reference.window_start..]);
        let build_suffix_input = |text: &&TokenizedText| {
            let window = text.0.get(start..).unwrap_or_default();
            self.build_input(window, window.iter().zip(reference_ids).take_while(|(a, b)| a == b).count())
        };
        let mut inputs: Vec<_> = texts.iter().map(build_suffix_input).enumerate().collect();
        // Each input overwrites the KV cache after its shared prefix, so the longest shared prefixes go first.
        inputs.sort_by_key(|(_, input)| Reverse(input.cached_token_count));
        let (order, inputs): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        let mut estimates = vec![Scores::default(); texts.len()];
        let batch_size = self.get_max_batched_tokens() / 3;
        for (order, inputs) in order.chunks(batch_size).zip(inputs.chunks(batch_size)) {
            let scores = self.forward(inputs, KvCacheMode::Reuse(&reference.layers), Precision::Int16)?;
            order.iter().zip(scores).for_each(|(&index, scores)| estimates[index] = scores);
        }
        Ok(estimates)
    }

    #[cfg(test)]
    pub fn score_texts(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Scores>, Error> {
        self.score_all_windows(&self.tokenize_batch(texts)?.iter().collect::<Vec<_>>())
    }

    /// Scores finished texts: each label's maximum over sliding windows that overlap by an eighth.
    pub fn score_all_windows(&self, texts: &[&TokenizedText]) -> Result<Vec<Scores>, Error> {
        let window_size = self.get_max_text_tokens();
        let windows = texts.iter().enumerate().flat_map(|(index, text)| {
            let last_start = self.get_last_window_start(text);
            let starts = (0..last_start).step_by(window_size - window_size / 8).chain([last_start]);
            starts.map(move |start| (index, &text.0[start..text.0.len().min(start + window_size)]))
        });
        let scores = self.forward_in_batches(
            windows.clone().map(|(_, window)| self.build_input(window, 0)),
            Precision::Float32,
        )?;
        let mut maxima = vec![Scores::default(); texts.len()];
        for ((index, _), scores) in windows.zip(scores) {
            maxima[index] =
                Scores::from_fn(self.get_labels(), |label| maxima[index][label].max(scores[label]));
        }
        Ok(maxima)
    }

    fn build_input(&self, ids: &[u32], cached_token_count: usize) -> EncoderInput {
        EncoderInput {
            token_ids: [&self.special_tokens[..1], ids, &self.special_tokens[1..]].concat(),
            cached_token_count,
        }
    }

    fn forward_in_batches(
        &self,
        inputs: impl Iterator<Item = EncoderInput>,
        precision: Precision,
    ) -> Result<Vec<Scores>, Error> {
        let mut inputs = inputs.peekable();
        let mut scores = Vec::new();
        while let Some(first) = inputs.next() {
            let mut token_count = first.token_ids.len();
            let mut batch = vec![first];
            while let Some(next) =
                inputs.next_if(|next| token_count + next.token_ids.len() <= self.get_max_batched_tokens())
            {
                token_count += next.token_ids.len();
                batch.push(next);
            }
            scores.extend(self.forward(&batch, KvCacheMode::Discard, precision)?);
        }
        Ok(scores)
    }

    fn forward(
        &self,
        inputs: &[EncoderInput],
        cache_mode: KvCacheMode,
        precision: Precision,
    ) -> Result<Vec<Scores>, Error> {
        let logits = self.encoder.compute_logits(inputs, cache_mode, precision == Precision::Int16);
        let logits = logits
            .and_then(|logits| logits.to_vec2())
            .map_err(|error| Error::invalid_model(&self.name, error))?;
        let compute_scores = |row: &Vec<f32>| {
            self.columns.map(|column| {
                let logit = row[column];
                match self.is_softmax {
                    true => row.iter().map(|other| (other - logit).exp()).sum::<f32>().recip(),
                    false => (1.0 + (-logit).exp()).recip(),
                }
            })
        };
        let scores: Vec<_> = logits.iter().map(compute_scores).collect();
        match scores.iter().all(Scores::are_probabilities) {
            true => Ok(scores),
            false => Err(Error::NonFiniteOutput { name: self.name.clone() }),
        }
    }
}
