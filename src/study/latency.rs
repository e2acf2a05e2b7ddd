//! Measures latency separately from the batched run, one prompt at a time.

use super::Error;
use super::design::{Design, Trial};
use super::items::StudyItem;
use super::row::{LatencySample, Split};
use crate::case::GenerationConfig;
use crate::engine::{Engine, Workload};
use crate::guidance::SamplingParams;
use crate::progress::ProgressReporter;

pub fn measure_latencies<'a>(
    design: &Design,
    items: impl Iterator<Item = &'a StudyItem>,
    engine: &mut Engine,
    reporter: &dyn ProgressReporter,
) -> Result<Vec<LatencySample>, Error> {
    let (timing, mut samples) = (&design.spec.timing, Vec::new());
    let test_items: Vec<_> = items.filter(|item| item.split == Split::Test).collect();
    let selected_items: Vec<_> = test_items
        .chunk_by(|a, b| a.data == b.data)
        .flat_map(|items| items.iter().take(timing.prompts))
        .collect();
    let mut runs = Vec::new();
    for item in selected_items {
        let mut trials = design.build_trials(item);
        trials.dedup_by(|a, b| a.condition.name == b.condition.name);
        runs.extend(
            trials
                .first()
                .map(|trial| (item, "baseline".to_owned(), trial.config.clone(), Workload::Baseline)),
        );
        for Trial { condition, config, .. } in
            trials.into_iter().filter(|trial| !trial.config.guidance.needs_predicted_strength())
        {
            let build_run = |&top_k: &usize| {
                (
                    item,
                    format!("{} k {top_k}", condition.name),
                    GenerationConfig {
                        sampling: SamplingParams { top_k, ..config.sampling },
                        ..config.clone()
                    },
                    Workload::Guided,
                )
            };
            match timing.top_k.is_empty() || condition.top_k.is_some() || !config.guidance.has_penalty() {
                true => runs.push((item, condition.name.clone(), config, Workload::Guided)),
                false => runs.extend(timing.top_k.iter().map(build_run)),
            }
        }
    }
    let total = runs.len();
    for (item, condition, config, workload) in runs {
        reporter.set_progress("Timing each method by itself", samples.len(), total);
        config.validate().map_err(|error| design.spec.build_error(error))?;
        let measured = engine.measure_timing(config, workload, reporter)?;
        samples.push(LatencySample {
            data: item.data.clone(),
            condition,
            tokens: measured.step_count + 1,
            seconds: measured.prefill_seconds
                + measured.model_seconds
                + measured.classifier_seconds
                + measured.other_seconds,
        });
    }
    Ok(samples)
}
