//! Decodes a study's prompts with continuous batching, and emits their rows in order.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::Error;
use super::design::Design;
use super::items::StudyItem;
use super::job::Job;
use super::row::{ResultRow, Split};
use crate::case::PrefixTree;
use crate::classifier::judge::Judge;
use crate::device::Device;
use crate::engine::{Batch, BatchSlot, Engine};
use crate::guidance::StrengthPredictor;
use crate::labels::Scores;
use crate::progress::ProgressReporter;

/// An item, with the indices of its rows in the study.
pub type IndexedItem = (StudyItem, Range<usize>);

/// The default of `--batch`: enough sequences to amortize reading the weights.
pub fn get_default_batch_size(device: Device) -> usize {
    match device {
        Device::Cpu => 64,
        Device::Cuda | Device::Metal => 1024,
    }
}

pub struct Pipeline {
    pub engine: Engine,
    pub judge: Option<Judge>,
    pub predictor: Option<StrengthPredictor>,
}

pub struct DecodeRequest<'a> {
    pub design: &'a Design<'a>,
    pub items: &'a [&'a IndexedItem],
    pub fingerprint: &'a str,
    /// The number of live texts. One prompt is always admitted, even if it has more.
    pub batch_size: usize,
}

impl Pipeline {
    /// Calls `write_rows` with consecutive rows, and `report_progress` with the number decoded.
    /// Returns the number of texts, counting equal responses to one prompt once.
    pub fn decode_items(
        &mut self,
        DecodeRequest { design, items, fingerprint, batch_size }: DecodeRequest,
        mut write_rows: impl FnMut(Vec<ResultRow>) -> Result<(), Error>,
        report_progress: impl Fn(usize),
        reporter: &dyn ProgressReporter,
    ) -> Result<usize, Error> {
        let items = items.iter().filter(|(_, rows)| !rows.is_empty());
        let mut write_order: VecDeque<_> = items.clone().map(|(_, rows)| rows.start).collect();
        let mut queue = items
            .map(|(item, rows)| (item, Job::new(item, rows.start, design.build_trials(item), batch_size)))
            .peekable();
        // Keyed by first row index. Holds a finished prompt until all earlier ones are written.
        let mut reorder_buffer = BTreeMap::new();
        let (mut batch, mut unwritten) = (Batch::<Job>::default(), Vec::new());
        let (mut row_count, mut text_count) = (0, 0);
        while !write_order.is_empty() {
            let mut live_count: usize = batch.iter_states().map(Job::count_live_texts).sum();
            while let Some((item, job)) = queue
                .next_if(|(_, job)| batch.is_empty() || live_count + job.count_live_texts() <= batch_size)
            {
                live_count += job.count_live_texts();
                batch.add_slot(BatchSlot { tree: PrefixTree::new(design.build_context(item)), state: job });
            }
            let plan_work =
                |slot: &mut BatchSlot<Job>| slot.state.plan_work(&mut slot.tree, self.predictor.as_ref());
            for BatchSlot { tree, state: job } in
                self.engine.advance_batch(&mut batch, reporter, plan_work)?
            {
                let (item, rows) = job.build_rows(tree, fingerprint);
                let texts = rows.iter().flat_map(|row| [&row.baseline.text, &row.guided.text]);
                text_count += texts.collect::<HashSet<_>>().len();
                row_count += rows.len();
                reorder_buffer.insert(rows[0].index, (item, rows));
            }
            report_progress(row_count + batch.iter_states().map(Job::get_progress).sum::<f64>() as usize);

            while let Some((item, rows)) = write_order.front().and_then(|first| reorder_buffer.remove(first))
            {
                write_order.pop_front();
                unwritten.extend(rows.into_iter().map(|row| (item, row)));
            }
            // Each flush costs a judge call and an fsync, so it waits for about one batch of texts.
            if 2 * unwritten.len() >= batch_size || write_order.is_empty() {
                self.fill_judge_scores(&mut unwritten, reporter)?;
                write_rows(unwritten.drain(..).map(|(_, row)| row).collect())?;
            }
        }
        Ok(text_count)
    }

    /// By the judge, or by the classifier if there is none. A text that the judge rejects gets `None`.
    pub fn score_finished_texts(
        &mut self,
        texts: &[&str],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<Option<Scores>>, Error> {
        Ok(match &mut self.judge {
            Some(judge) => judge.score_texts(texts, reporter)?.into_iter().map(Result::ok).collect(),
            None => self.engine.score_texts(texts)?.into_iter().map(Some).collect(),
        })
    }

    /// Scores every text of `rows` that has no judge score, in one call to the judge.
    pub fn fill_judge_scores(
        &mut self,
        rows: &mut [(&StudyItem, ResultRow)],
        reporter: &dyn ProgressReporter,
    ) -> Result<(), Error> {
        let missing: Vec<_> =
            rows.iter_mut().flat_map(|(item, row)| find_missing_scores(item, row)).collect();
        let mut seen = HashSet::new();
        let texts: Vec<_> = missing.iter().map(|&(text, _)| text).filter(|text| seen.insert(*text)).collect();
        if texts.is_empty() {
            return Ok(());
        }
        let scores = self.score_finished_texts(&texts, reporter)?;
        let scores_by_text: HashMap<_, _> = texts.into_iter().zip(scores).collect();
        missing.into_iter().for_each(|(text, scores)| *scores = scores_by_text[text].clone());
        Ok(())
    }
}

/// Each text of `row` that should have a judge score and has none, with the field for that score.
pub fn find_missing_scores<'a>(
    item: &'a StudyItem,
    row: &'a mut ResultRow,
) -> impl Iterator<Item = (&'a str, &'a mut Option<Scores>)> {
    [&mut row.baseline, &mut row.guided]
        .into_iter()
        .map(|text| (text.text.as_str(), &mut text.judge_scores))
        .chain(item.target.as_deref().zip(Some(&mut row.target)))
        .filter(|(_, scores)| item.split != Split::Questions && scores.is_none())
}
