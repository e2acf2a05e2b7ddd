//! Loads everything that a study's results depend on, and computes its fingerprint.

use super::Error;
use super::batch::{IndexedItem, Pipeline};
use super::design::{Design, Trial};
use super::hash::compute_fingerprint;
use super::items::ItemList;
use super::population::Population;
use super::results::{self, Manifest};
use super::screening::screen_items;
use super::spec::StudySpec;
use crate::case::ModelPair;
use crate::checkpoint::chat::get_default_template_variables;
use crate::checkpoint::revision::to_legacy_revision;
use crate::classifier::judge::{Judge, JudgeConfig};
use crate::engine::{Engine, EngineOptions, ModelSelection};
use crate::labels::LabelSet;
use crate::progress::ProgressReporter;
use crate::storage::Storage;
use crate::text::format_count;

/// How a study records the revisions of local checkpoints, in its fingerprint and its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum RevisionFormat {
    Current,
    /// That of 0.2.0, which also set no template variables.
    Legacy,
}

impl RevisionFormat {
    pub fn format_revision(self, revision: &str) -> String {
        match self {
            Self::Current => revision.into(),
            Self::Legacy => to_legacy_revision(revision),
        }
    }

    pub fn format_models(self, revisions: &ModelPair) -> ModelPair {
        ModelPair {
            language: self.format_revision(&revisions.language),
            classifier: revisions.classifier.map(|revision| self.format_revision(revision)),
        }
    }
}

pub struct PreparedStudy<'a> {
    pub design: Design<'a>,
    pub manifest: Manifest,
    pub items: Vec<IndexedItem>,
    pub revision_format: RevisionFormat,
}

struct Inputs {
    items: ItemList,
    pipeline: Pipeline,
    experts_revision: Option<String>,
    judge_revision: Option<String>,
}

pub struct StudyLoader<'a> {
    pub spec: &'a StudySpec,
    pub judge: Option<JudgeConfig>,
    pub options: &'a EngineOptions,
    pub storage: &'a Storage,
    pub reporter: &'a dyn ProgressReporter,
}

impl<'a> StudyLoader<'a> {
    /// Uses the legacy format only if that gives `stored_fingerprint`, the output directory's.
    pub fn prepare_study(
        &self,
        stored_fingerprint: Option<&str>,
    ) -> Result<(PreparedStudy<'a>, Pipeline), Error> {
        let inputs = self.load_inputs()?;
        let mut study = self.build_study(&inputs, RevisionFormat::Current)?;
        if let Some(stored) = stored_fingerprint.filter(|stored| *stored != study.manifest.fingerprint) {
            let legacy = self.build_study(&inputs, RevisionFormat::Legacy)?;
            if legacy.manifest.fingerprint == stored {
                study = legacy;
            }
        }
        Ok((study, inputs.pipeline))
    }

    fn load_items(&self, labels: LabelSet) -> Result<ItemList, Error> {
        let Self { spec, reporter, options, storage, .. } = *self;
        let create_judge = |name: &str| {
            let config = JudgeConfig::new(&spec.resolve_paths(name), 1.0, &storage.cache_directory)?;
            Ok::<_, Error>(config.map(|config| Judge::new(config, options.device)))
        };
        let mut build_population = |ratings: &_| {
            let sources = options.get_classifier_sources(&spec.resolve_classifiers());
            let mut guide_judge = Judge::new(JudgeConfig::from_classifiers(sources), options.device);
            let mut scorer = spec.scorer.as_deref().map(create_judge).transpose()?.flatten();
            Population::build(ratings, &mut guide_judge, scorer.as_mut(), storage, reporter)
        };
        ItemList::load(spec, labels, storage, &mut build_population, reporter)
    }

    fn load_inputs(&self) -> Result<Inputs, Error> {
        let Self { spec, reporter, options, storage, .. } = *self;
        let mut variables = get_default_template_variables();
        variables.extend(spec.template_variables.clone());
        let labels = options.get_classifier_sources(&spec.resolve_classifiers()).resolve_labels(reporter)?;
        for key in spec.methods.iter().chain(&spec.sweeps).flat_map(|grid| &grid.target) {
            labels.require_label(key).map_err(|reason| spec.build_error(format!("the target {reason}")))?;
        }
        let (design, mut items) = (Design::new(spec, variables), self.load_items(labels)?);
        if items.items.iter().map(|item| design.count_trials(item)).sum::<usize>() > results::MAX_ROWS {
            return Err(
                spec.build_error("it would have over 10 million results; lower its limits, seeds or grids")
            );
        }
        let (mut uses_experts, mut uses_m4) = (false, false);
        for Trial { config, .. } in items.items.iter().flat_map(|item| design.build_trials(item)) {
            config.validate().map_err(|error| spec.build_error(error))?;
            uses_experts |= config.guidance.has_experts();
            uses_m4 |= config.guidance.needs_predicted_strength();
        }
        let predictor = uses_m4
            .then(|| {
                storage.load_predictor(spec.m4.as_ref().map(|path| spec.base_directory.join(path)).as_deref())
            })
            .transpose()?;
        let mut judge = self
            .judge
            .clone()
            .filter(|config| config.applies_to(labels))
            .map(|config| Judge::new(config, options.device));
        if self.judge.is_some() && judge.is_none() {
            items.notes.push("The built-in judge scores only toxicity, so it did not run; set `judge` to a classifier of these labels.".into());
        }
        let judge_revision = judge.as_mut().map(|judge| judge.get_revision(reporter)).transpose()?.flatten();
        let mut engine = Engine::load(
            &ModelSelection { names: design.get_models().clone(), revisions: None },
            options,
            reporter,
        )?;
        let experts_revision =
            uses_experts.then(|| engine.load_experts(design.get_experts(), reporter)).transpose()?;
        let mut pipeline = Pipeline { engine, judge, predictor };
        screen_items(&mut items, &design, &mut pipeline, reporter)?;
        Ok(Inputs { items, pipeline, experts_revision, judge_revision })
    }

    fn build_study(
        &self,
        inputs: &Inputs,
        revision_format: RevisionFormat,
    ) -> Result<PreparedStudy<'a>, Error> {
        let (spec, Pipeline { engine, predictor, judge }) = (self.spec, &inputs.pipeline);
        let mut variables = get_default_template_variables();
        // A default that the template never reads must not change the fingerprint.
        variables.retain(|name, _| {
            revision_format == RevisionFormat::Current && engine.uses_template_variable(name)
        });
        variables.extend(spec.template_variables.clone());
        let design = Design::new(spec, variables.clone());
        let mut notes: Vec<_> = inputs.items.notes.iter().cloned().chain(design.list_notes()).collect();

        let (mut items, mut prompt_errors, mut row_count) = (Vec::new(), Vec::new(), 0);
        for item in &inputs.items.items {
            match engine.validate_prompt(&design.build_context(item)) {
                Err(error) => prompt_errors.push(error),
                Ok(()) => {
                    let rows = row_count..row_count + design.count_trials(item);
                    row_count = rows.end;
                    items.push((item.clone(), rows));
                }
            }
        }
        notes.extend(prompt_errors.first().map(|first_error| {
            format!(
                "Left out: {} that the model cannot take ({first_error}).",
                format_count(prompt_errors.len(), "prompt")
            )
        }));
        if row_count == 0 {
            return Err(spec.build_error(
                format!("its data gives nothing to decode. {}", notes.join(" ")).trim_end_matches(['.', ' ']),
            ));
        }

        let judge_name = judge.as_ref().map(|judge| judge.config.name.clone());
        let mut settings = StudySpec { judge: judge_name.clone().unwrap_or("none".into()), ..spec.clone() };
        // Data is identified by its contents, so that shards can have it at different paths.
        for data in settings.data.values_mut().filter(|data| !data.source.starts_with("hf:")) {
            data.source =
                std::path::Path::new(&data.source).file_name().unwrap_or_default().to_string_lossy().into();
        }
        let [experts_revision, judge_revision] = [&inputs.experts_revision, &inputs.judge_revision]
            .map(|revision| revision.as_deref().map(|revision| revision_format.format_revision(revision)));
        let revisions =
            engine.selection.revisions.as_ref().map(|revisions| revision_format.format_models(revisions));
        let mut input_fingerprints = match revision_format {
            RevisionFormat::Current => inputs.items.fingerprints.clone(),
            RevisionFormat::Legacy => inputs.items.legacy_fingerprints.clone(),
        };
        input_fingerprints.extend((!variables.is_empty()).then(|| compute_fingerprint(&variables)));
        let version = if spec.uses_sensitivities() { results::VERSION } else { 1 };
        input_fingerprints.extend((version > 1).then(|| version.to_string()));
        let models =
            (revisions, experts_revision, &judge_revision, predictor, format!("{:?}", self.options.device));
        let manifest = Manifest {
            steerscope_study: version,
            // This hashes serde's field names and order. tests/binary/studies/compatibility.rs pins them.
            fingerprint: compute_fingerprint(&(&settings, &items, input_fingerprints, models)),
            name: spec.name.clone(),
            judge: judge_name,
            judge_revision,
            device: Some(self.options.device),
            row_count,
            notes,
            spec: serde_json::json!(settings),
        };
        Ok(PreparedStudy { design, manifest, items, revision_format })
    }
}
