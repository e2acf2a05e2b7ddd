//! Verifies and completes the stored rows when a study resumes.

use std::collections::BTreeMap;
use std::path::Path;

use super::batch::{IndexedItem, Pipeline, find_missing_scores};
use super::items::StudyItem;
use super::results::ResultsWriter;
use super::row::ResultText;
use super::{Error, ResultRow};
use crate::labels::Scores;
use crate::progress::ProgressReporter;

/// The number of stored texts that are scored again, to detect a changed model.
const SAMPLE_SIZE: usize = 16;
/// Above the differences between processors, and between batches in half precision.
const SCORE_TOLERANCE: f32 = 0.02;
const ROWS_PER_JUDGE_CALL: usize = 256;

#[derive(Default)]
pub struct StoredRows<'a> {
    sample: Vec<ResultText>,
    /// The rows that lack a judge score, by index.
    unscored: BTreeMap<usize, (&'a StudyItem, ResultRow)>,
}

impl<'a> StoredRows<'a> {
    /// `items` are this shard's, in order.
    pub fn add_row(&mut self, mut row: ResultRow, items: &[&'a IndexedItem]) {
        if self.sample.len() < SAMPLE_SIZE && row.baseline.scores.is_some() {
            let texts = [&row.baseline, &row.guided].into_iter().filter(|text| !self.sample.contains(text));
            self.sample.extend(texts.cloned().collect::<Vec<_>>());
        }
        let position = items.partition_point(|(_, rows)| rows.end <= row.index);
        if let Some((item, _)) = items.get(position).filter(|(_, rows)| rows.contains(&row.index))
            && find_missing_scores(item, &mut row).next().is_some()
        {
            self.unscored.insert(row.index, (item, row));
        }
    }

    /// A 0.2.0 revision misses a retrained classification head, so the scores themselves are compared.
    pub fn check_scores_unchanged(
        &self,
        pipeline: &mut Pipeline,
        directory: &Path,
        reporter: &dyn ProgressReporter,
    ) -> Result<(), Error> {
        let texts: Vec<_> = self.sample.iter().map(|text| text.text.as_str()).collect();
        let check_model = |model: &str,
                           current: Vec<Option<Scores>>,
                           get_stored: fn(&ResultText) -> Option<&Scores>| {
            let pairs = self
                .sample
                .iter()
                .zip(&current)
                .filter_map(|(text, current)| get_stored(text).zip(current.as_ref()));
            let mut scores =
                pairs.flat_map(|(stored, current)| stored.get_values().iter().zip(current.get_values()));
            match scores.find(|(stored, current)| (**stored - **current).abs() > SCORE_TOLERANCE) {
                None => Ok(()),
                Some((stored, current)) => Err(Error::InvalidResults {
                    path: directory.into(),
                    reason: format!(
                        "holds scores by another revision of the {model} ({stored:.3} for a text that now scores {current:.3}); restore that {model}, or choose another --out"
                    ),
                }),
            }
        };
        let classifier_scores = pipeline.engine.score_texts(&texts)?.into_iter().map(Some).collect();
        check_model("classifier", classifier_scores, |text| text.scores.as_ref())?;
        if let Some(judge) = &mut pipeline.judge
            && judge.get_revision(reporter)?.is_some()
        {
            let judge_scores = judge.score_texts(&texts, reporter)?.into_iter().map(Result::ok).collect();
            check_model("judge", judge_scores, |text| text.judge_scores.as_ref())?;
        }
        Ok(())
    }

    pub fn fill_judge_scores(
        self,
        pipeline: &mut Pipeline,
        writer: &mut ResultsWriter,
        reporter: &dyn ProgressReporter,
    ) -> Result<(), Error> {
        let mut rows: Vec<_> = self.unscored.into_values().collect();
        let row_count = rows.len();
        for (index, chunk) in rows.chunks_mut(ROWS_PER_JUDGE_CALL).enumerate() {
            reporter.set_progress("Filling in judge scores", index * ROWS_PER_JUDGE_CALL, row_count);
            pipeline.fill_judge_scores(chunk, reporter)?;
        }
        writer.replace_rows(&rows.into_iter().map(|(_, row)| (row.index, row)).collect())
    }
}
