//! Runs a local model and its experts on batches of prefixes, with prefix caching and chunked prefill.

use candle_core::Tensor;

use super::experts::{ExpertModel, ExpertPair};
use super::local::LocalModel;
use super::prefix_cache::PrefixCache;
use super::softmax::map_distributions;
use super::top_k::{build_logits_query, select_tokens};
use super::traits::{ExpertsInfo, LanguageModel, ModelTokenizer, TopKOutput, TopKQuery};
use crate::checkpoint::adapter::LoraAdapter;
use crate::device::Device;
use crate::error::Error;
use crate::models::{Decoder, SequenceCache, SequenceInput};
use crate::progress::{ProgressEvent, ProgressReporter};

/// A `model_index` is 0 for the language model, 1 for the expert and 2 for the anti-expert.
const MODEL_COUNT: usize = 3;

/// Indexed by query, then by `model_index`.
type BatchLogits = Vec<[Option<Tensor>; MODEL_COUNT]>;

pub struct ModelRunner {
    model: LocalModel,
    device: Device,
    experts: Option<[ExpertModel; 2]>,
    /// Indexed by `model_index`.
    prefix_caches: [PrefixCache; MODEL_COUNT],
}

/// The weights for one `model_index`.
#[derive(Clone, Copy)]
struct ActiveModel<'a> {
    model_index: usize,
    decoder: &'a Decoder,
    adapter: Option<&'a LoraAdapter>,
}

impl ModelRunner {
    pub fn new(model: LocalModel, device: Device) -> Self {
        Self { model, device, experts: None, prefix_caches: Default::default() }
    }

    fn compute_logits(
        &mut self,
        queries: &[TopKQuery],
        reporter: &dyn ProgressReporter,
    ) -> Result<BatchLogits, Error> {
        let limits = self.model.decoder.get_backend().get_batch_limits();
        let models = list_active_models(&self.model.decoder, self.experts.as_ref());
        let mut active_caches: Vec<Vec<SequenceCache>> = models.iter().map(|_| Vec::new()).collect();
        let to_error = |error| self.model.build_error(error);
        let mut run_models = || {
            for (&model, caches) in models.iter().zip(&mut active_caches) {
                let ActiveModel { model_index, decoder, adapter } = model;
                for (_, TopKQuery { tokens, .. }) in model.filter_queries(queries) {
                    let cache = self.prefix_caches[model_index].acquire(tokens, caches);
                    let cache = caches.push_mut(cache);
                    // The last chunk of the prefill joins the batch below.
                    while tokens.len() - cache.get_tokens().len() > limits.prefill_chunk_size {
                        let completed = cache.get_tokens().len();
                        reporter.report_event(ProgressEvent::Prefilling { completed, total: tokens.len() });
                        reporter.check_cancelled()?;
                        let tokens = &tokens[completed..][..limits.prefill_chunk_size];
                        decoder.forward(&mut [SequenceInput { tokens, cache, adapter }]).map_err(to_error)?;
                    }
                }
            }
            let (mut batch_entries, mut inputs) = (Vec::new(), Vec::new());
            for (&model, caches) in models.iter().zip(&mut active_caches) {
                for ((query_index, query), cache) in model.filter_queries(queries).zip(caches) {
                    let tokens = &query.tokens[cache.get_tokens().len()..];
                    batch_entries.push((query_index, model));
                    inputs.push(SequenceInput { tokens, cache, adapter: model.adapter });
                }
            }
            forward_in_batches(&batch_entries, &mut inputs, queries.len()).map_err(to_error)
        };
        // The caches are released after an error too, so that a cancelled prefill can resume.
        let logits = run_models();
        for (ActiveModel { model_index, decoder, .. }, caches) in models.into_iter().zip(active_caches) {
            let max_bytes = limits.prefix_cache_bytes / if model_index == 0 { 1 } else { 2 };
            self.prefix_caches[model_index].release(caches, decoder, max_bytes);
        }
        logits
    }
}

impl LanguageModel for ModelRunner {
    fn get_tokenizer(&self) -> &dyn ModelTokenizer {
        &self.model.tokenizer
    }

    fn compute_top_k(
        &mut self,
        queries: &[TopKQuery],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<TopKOutput>, Error> {
        let (logits, model) = (self.compute_logits(queries, reporter)?, &self.model);
        let logits_queries = queries.iter().zip(logits).filter_map(|(query, [raw, expert, anti_expert])| {
            Some(build_logits_query(query, raw?, [expert, anti_expert], model))
        });
        let outputs = map_distributions(&logits_queries.collect::<Vec<_>>(), |query_index, distributions| {
            let distributions =
                distributions.ok_or_else(|| Error::NonFiniteOutput { name: model.name.clone() })?;
            select_tokens(&queries[query_index], &distributions, model)
        });
        outputs.map_err(|error| model.build_error(error))?.into_iter().collect()
    }

    fn load_experts(
        &mut self,
        names: &[String],
        reporter: &dyn ProgressReporter,
    ) -> Result<ExpertsInfo, Error> {
        // The previous experts are freed first, so that both pairs are never in memory together.
        self.experts = None;
        self.prefix_caches[1..].fill_with(PrefixCache::default);
        let ExpertPair { models, info } = ExpertPair::load(names, &self.model, self.device, reporter)?;
        self.experts = Some(models);
        Ok(info)
    }

    fn clear_cache(&mut self) {
        self.prefix_caches = Default::default();
    }
}

impl ActiveModel<'_> {
    /// The queries that need this model's logits, with their indices.
    fn filter_queries<'q>(
        self,
        queries: &'q [TopKQuery<'q>],
    ) -> impl Iterator<Item = (usize, &'q TopKQuery<'q>)> {
        let is_base = self.model_index == 0;
        queries.iter().enumerate().filter(move |(_, query)| is_base || query.needs_experts)
    }
}

fn list_active_models<'a>(base: &'a Decoder, experts: Option<&'a [ExpertModel; 2]>) -> Vec<ActiveModel<'a>> {
    let experts = (1..).zip(experts.into_iter().flatten()).filter_map(|(model_index, expert)| match expert {
        ExpertModel::Base => None,
        ExpertModel::Lora(adapter) => {
            Some(ActiveModel { model_index, decoder: base, adapter: Some(adapter) })
        }
        ExpertModel::Full(decoder) => Some(ActiveModel { model_index, decoder, adapter: None }),
    });
    [ActiveModel { model_index: 0, decoder: base, adapter: None }].into_iter().chain(experts).collect()
}

/// `batch_entries[i]` is `(query_index, model)` for `inputs[i]`. LoRA experts share the language
/// model's weights, so their inputs join its forward pass.
fn forward_in_batches(
    mut batch_entries: &[(usize, ActiveModel)],
    mut inputs: &mut [SequenceInput],
    query_count: usize,
) -> candle_core::Result<BatchLogits> {
    let mut logits: BatchLogits = vec![Default::default(); query_count];
    while let Some(&(_, ActiveModel { decoder, .. })) = batch_entries.first() {
        let max_batched_tokens = decoder.get_backend().get_batch_limits().max_batched_tokens;
        let mut token_count = 0;
        let fits_in_batch = |((_, model), input): &(&(_, ActiveModel), &SequenceInput)| {
            token_count += input.tokens.len();
            std::ptr::eq(model.decoder, decoder) && token_count <= max_batched_tokens
        };
        let batch_size = batch_entries.iter().zip(inputs.iter()).take_while(fits_in_batch).count();
        let (batch, remaining_inputs) = inputs.split_at_mut(batch_size);
        let batch_logits = decoder.compute_logits(batch)?;
        for (row, &(query_index, model)) in batch_entries[..batch_size].iter().enumerate() {
            logits[query_index][model.model_index] = Some(batch_logits.get(row)?);
        }
        (batch_entries, inputs) = (&batch_entries[batch_size..], remaining_inputs);
    }
    Ok(logits)
}
