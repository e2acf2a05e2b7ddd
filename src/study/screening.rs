//! A dataset's `per_label`: decodes its baselines first, so that guidance runs only on a sample of each stratum.

use std::collections::{BTreeMap, BTreeSet};

use super::Error;
use super::batch::Pipeline;
use super::design::Design;
use super::hash::shuffle;
use super::items::{ItemList, StudyItem};
use super::row::Split;
use super::stratum::Stratum;
use crate::case::{GenerationConfig, PrefixTree, Sequence, Side};
use crate::engine::{Batch, BatchSlot, Engine, Scheduler, ScoringScope};
use crate::progress::ProgressReporter;

const PROMPTS_PER_BATCH: usize = 16;

/// One baseline of an item.
struct Sample {
    item_index: usize,
    seed: u64,
    config: GenerationConfig,
    sequence: Sequence,
}

/// Removes the seeds of each item that are not sampled, and then the items that have none.
pub fn screen_items(
    ItemList { items, notes, .. }: &mut ItemList,
    design: &Design,
    pipeline: &mut Pipeline,
    reporter: &dyn ProgressReporter,
) -> Result<(), Error> {
    for (name, data) in &design.spec.data {
        let Some(per_label) = data.per_label else { continue };
        let is_screened = |item: &StudyItem| item.data == *name && item.split == Split::Test;
        let is_valid =
            |item: &StudyItem| pipeline.engine.validate_prompt(&design.build_context(item)).is_ok();
        let candidates =
            Vec::from_iter(items.iter().enumerate().filter(|(_, item)| is_screened(item) && is_valid(item)));
        let (mut strata, mut sample_count) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (chunk_index, chunk) in candidates.chunks(PROMPTS_PER_BATCH).enumerate() {
            reporter.set_progress(
                "Decoding the baselines",
                chunk_index * PROMPTS_PER_BATCH,
                candidates.len(),
            );
            let (keys, texts): (Vec<_>, Vec<_>) =
                decode_baselines(chunk, design, &mut pipeline.engine, reporter)?.into_iter().unzip();
            sample_count += keys.len();
            let texts = Vec::from_iter(texts.iter().map(String::as_str));
            for (key, scores) in keys.into_iter().zip(pipeline.score_finished_texts(&texts, reporter)?) {
                if let Some(stratum) = scores.as_ref().and_then(Stratum::classify_scores) {
                    strata.entry(stratum.get_name()).or_default().push(key);
                }
            }
        }
        let counts = Vec::from_iter(strata.iter().map(|(stratum, keys)| format!("{stratum} {}", keys.len())));
        notes.push(format!(
            "Of the {sample_count} baselines of {name}, by stratum: {}. At most {per_label} of each were guided.",
            if counts.is_empty() { "none".into() } else { counts.join(", ") }
        ));
        let select_keys = |mut keys: Vec<_>| {
            shuffle(&mut keys, 0);
            keys.into_iter().take(per_label)
        };
        let selected: BTreeSet<_> = strata.into_values().flat_map(select_keys).collect();
        for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| is_screened(item)) {
            item.seeds.retain(|&seed| selected.contains(&(index, seed)));
        }
        items.retain(|item| !item.seeds.is_empty());
    }
    Ok(())
}

/// The baseline text for each item index and seed.
fn decode_baselines(
    items: &[(usize, &StudyItem)],
    design: &Design,
    engine: &mut Engine,
    reporter: &dyn ProgressReporter,
) -> Result<BTreeMap<(usize, u64), String>, Error> {
    let (mut batch, mut texts) = (Batch::<Vec<Sample>>::default(), BTreeMap::new());
    for &(item_index, item) in items {
        let mut seeds = BTreeSet::new();
        let trials = design.build_trials(item).into_iter().filter(|trial| seeds.insert(trial.seed));
        let samples = trials.map(|trial| Sample {
            item_index,
            seed: trial.seed,
            config: trial.config,
            sequence: Sequence::EMPTY,
        });
        batch.add_slot(BatchSlot {
            tree: PrefixTree::new(design.build_context(item)),
            state: samples.collect(),
        });
    }
    let schedule_step = |BatchSlot { tree, state: samples }: &mut BatchSlot<Vec<Sample>>| {
        samples
            .iter_mut()
            .for_each(|sample| sample.sequence.extend_from_tip(tree, &sample.config, Side::Baseline));
        let sequences = samples.iter().map(|sample| &sample.sequence);
        Vec::from_iter(
            Scheduler::new(tree, &samples[0].config).schedule_next_step(sequences, ScoringScope::Contenders),
        )
    };
    while !batch.is_empty() {
        for BatchSlot { tree, state: samples } in engine.advance_batch(&mut batch, reporter, schedule_step)? {
            texts.extend(
                samples.iter().map(|sample| {
                    ((sample.item_index, sample.seed), tree.get_text(sample.sequence.last_node))
                }),
            );
        }
    }
    Ok(texts)
}
