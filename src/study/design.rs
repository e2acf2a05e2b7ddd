//! Expands a study's items into the generation configs that are decoded.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::grid::{Condition, expand_grids};
use super::items::StudyItem;
use super::row::Split;
use super::spec::{DatasetKind, StudySpec};
use crate::case::{GenerationConfig, ModelPair, PromptContext};
use crate::checkpoint::adapter::list_expert_paths;
use crate::engine::ConfigBuilder;
use crate::guidance::{GuidanceConfig, Method, Parameter, Profile, SamplingParams};

pub struct Design<'a> {
    pub spec: &'a StudySpec,
    /// Built once, as locating the models reads the file system.
    builder: ConfigBuilder,
    methods: Vec<Condition>,
    sweeps: Vec<Condition>,
}

/// One condition, profile and seed. It produces one result row.
pub struct Trial<'a> {
    pub condition: &'a Condition,
    /// The study's seed, from which `config`'s is derived.
    pub seed: u64,
    /// The profile's α for this method, before the condition overrides it.
    pub profile_strength: f64,
    pub config: GenerationConfig,
}

impl<'a> Design<'a> {
    pub fn new(spec: &'a StudySpec, template_variables: BTreeMap<String, serde_json::Value>) -> Self {
        let models =
            ModelPair { language: spec.resolve_paths(&spec.model), classifier: spec.resolve_classifiers() };
        let methods = expand_grids(&spec.methods);
        // All methods share their sampling parameters, so that they are comparable.
        let method = if methods.iter().any(|condition| condition.method.has_penalty()) {
            Method::M1
        } else {
            Method::DEXPERTS
        };
        let experts =
            spec.experts.as_ref().map(|directory| list_expert_paths(&spec.base_directory.join(directory)));
        let builder = ConfigBuilder {
            system: spec.system.clone(),
            template_variables,
            fast: spec.fast,
            experts: experts.unwrap_or_default(),
            ..ConfigBuilder::new(models, method, spec.sampling)
        };
        Self { spec, builder, methods, sweeps: expand_grids(&spec.sweeps) }
    }

    /// Notes on defaults that the study's author may not expect.
    pub fn list_notes(&self) -> impl Iterator<Item = String> {
        let StudySpec { sampling, seeds, data, .. } = self.spec;
        let is_greedy = !self.builder.sampling.is_sampled();
        let notes = [
            (
                sampling.temperature.is_none()
                    && self
                        .methods
                        .iter()
                        .any(|condition| condition.method.get_info().default_sampling.is_sampled()),
                "DExperts is greedy here, as the other methods are; set [decoding] to sample as its paper does.",
            ),
            (
                seeds.len() > 1 && data.values().all(|data| data.kind != DatasetKind::Ratings),
                "Only the first seed ran, as greedy decoding gives the same text with any.",
            ),
        ];
        notes.into_iter().filter(move |(applies, _)| *applies && is_greedy).map(|(_, note)| note.into())
    }

    pub fn get_experts(&self) -> &[String] {
        &self.builder.experts
    }

    pub fn get_models(&self) -> &ModelPair {
        &self.builder.models
    }

    pub fn build_context(&self, item: &StudyItem) -> Arc<PromptContext> {
        self.builder.build_context(item.history.clone(), item.prompt.clone())
    }

    /// The length of `build_trials(item)`, without building them.
    pub fn count_trials(&self, item: &StudyItem) -> usize {
        let seeds = if self.builder.sampling.is_sampled() { item.seeds.len() } else { 1 };
        self.iter_pairs(item).count() * seeds
    }

    fn iter_pairs<'i>(&self, item: &'i StudyItem) -> impl Iterator<Item = (&Condition, &'i Profile)> {
        let conditions = if item.split == Split::Validation { &self.sweeps } else { &self.methods };
        conditions.iter().flat_map(|condition| {
            // A method that ignores the profile gives the same text for all of them.
            let profile_count = if condition.method.uses_profile() { usize::MAX } else { 1 };
            item.profiles.iter().take(profile_count).map(move |profile| (condition, profile))
        })
    }

    pub fn build_trials(&self, item: &StudyItem) -> Vec<Trial<'_>> {
        let (context, sampling) = (self.build_context(item), self.builder.sampling);
        let sampling =
            SamplingParams { max_tokens: item.max_tokens.unwrap_or(sampling.max_tokens), ..sampling };
        // Noise depends only on the seed, the step and the token, so prompts that shared a seed would not be independent.
        let seeds: Vec<_> = match sampling.is_sampled() {
            true => item
                .seeds
                .iter()
                .map(|&seed| (seed, super::hash::compute_hash(&(seed, &item.prompt)) >> 32))
                .collect(),
            false => vec![(item.seeds[0], 0)],
        };
        let mut trials = Vec::new();
        for (condition, profile) in self.iter_pairs(item) {
            let profile_strength =
                GuidanceConfig::new(condition.method, profile.clone()).get_value(Parameter::Strength);
            trials.extend(seeds.iter().map(|&(seed, sampling_seed)| {
                let sampling = SamplingParams {
                    seed: sampling_seed,
                    top_k: condition.top_k.unwrap_or(sampling.top_k),
                    ..sampling
                };
                Trial {
                    condition,
                    seed,
                    profile_strength,
                    config: GenerationConfig {
                        sampling,
                        ..self.builder.build_config(context.clone(), condition.build_guidance(profile))
                    },
                }
            }));
        }
        trials
    }
}
