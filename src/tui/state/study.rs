//! An open study: the list of its rows, and the row that is shown.

use super::document::Document;
use crate::case::Side;
use crate::checkpoint::revision::matches_revision;
use crate::labels::Scores;
use crate::study::row::{Split, compute_mae};
use crate::study::{ResultRow, StudyResults};
use crate::text::escape_line;
use crate::text::number::{format_score, format_to_width};
use crate::tui::action::{Action, FileAction};
use crate::tui::dialog::{Picker, PickerItem};

pub struct StudyBrowser {
    pub results: StudyResults,
    /// The closed picker, which keeps its sort order, query and selection.
    pub saved_picker: Option<Picker>,
    pub row_index: usize,
    /// The cursor moves to the divergence as soon as the texts have one.
    pub is_seeking_divergence: bool,
}

/// The target scores of a row's user, and each text's distance from them.
pub struct TargetErrors {
    pub target: Scores,
    /// Indexed by [`Side`].
    pub mean_absolute_errors: [Option<f64>; 2],
    /// The guided text has a larger error than the baseline, and scores below the target.
    pub is_overcorrected: bool,
}

impl StudyBrowser {
    /// Selects the row with the largest gain. Panics if `results` has no rows.
    pub fn new(results: StudyResults) -> Self {
        let picker = build_results_picker(&results);
        Self {
            results,
            row_index: picker.matching_indices[0],
            saved_picker: Some(picker),
            is_seeking_divergence: false,
        }
    }

    pub fn take_picker(&mut self) -> Picker {
        self.saved_picker.take().unwrap_or_else(|| build_results_picker(&self.results))
    }

    /// After an edit, the errors are recomputed if the document has scores from the study's judge.
    pub fn compute_target_errors(&self, document: &Document) -> Option<TargetErrors> {
        let (config, tree) = (document.get_config(), document.get_tree());
        let row =
            Some(&self.results.rows[self.row_index]).filter(|row| row.config.context == config.context)?;
        let get_current_scores = |side| {
            let sequence = document.generation.get_sequence(side);
            let node = sequence.finish_reason.is_final().then_some(sequence.last_node)?;
            match &self.results.manifest.judge {
                // The target has the scores of the study's revision of that judge.
                Some(judge) => tree.get_judge_scores(node).get(judge).filter(|_| {
                    let revisions = self
                        .results
                        .manifest
                        .judge_revision
                        .as_deref()
                        .zip(tree.get_judge_revision(node, judge));
                    revisions.is_none_or(|(stored, current)| matches_revision(stored, current))
                }),
                None => tree.get_sequence_scores(node),
            }
        };
        let scores = if row.config == *config {
            [row.baseline.judge_scores.as_ref(), row.guided.judge_scores.as_ref()]
        } else {
            Side::BOTH.map(get_current_scores)
        };
        let target = row.target.clone()?;
        let mean_absolute_errors @ [baseline_error, guided_error] =
            scores.map(|scores| scores.map(|scores| compute_mae(scores, &target)));
        let label = target.get_labels().get_primary();
        let is_below_target =
            scores[Side::Guided as usize].is_some_and(|scores| scores[label] < target[label]);
        let is_overcorrected = is_below_target && baseline_error.is_some() && guided_error > baseline_error;
        Some(TargetErrors { target, mean_absolute_errors, is_overcorrected })
    }
}

fn build_results_picker(StudyResults { manifest, rows, .. }: &StudyResults) -> Picker {
    // Test rows come first, and within a split the rows are in descending order of the key.
    let argsort_rows = |get_key: fn(&ResultRow) -> Option<f64>| {
        let mut keys: Vec<_> = rows.iter().map(|row| get_key(row).unwrap_or(f64::MIN)).zip(0..).collect();
        let is_test_row = |index: usize| rows[index].split == Split::Test;
        keys.sort_by(|a, b| is_test_row(b.1).cmp(&is_test_row(a.1)).then(b.0.total_cmp(&a.0)));
        keys.into_iter().map(|(_, index)| index).collect()
    };
    let items = rows.iter().enumerate().map(|(index, row)| build_row_item(index, row)).collect();
    Picker::new(format!("{:.30}: results", manifest.name), items).with_sort_orders(vec![
        ("gain", argsort_rows(|row| row.compute_target_errors().map(|[baseline, guided]| baseline - guided))),
        (
            "regression",
            argsort_rows(|row| row.compute_target_errors().map(|[baseline, guided]| guided - baseline)),
        ),
        ("perplexity", argsort_rows(|row| Some(row.guided.perplexity))),
        ("prompt", argsort_rows(|_| None)),
    ])
}

fn build_row_item(index: usize, row: &ResultRow) -> PickerItem {
    let guidance = &row.config.guidance;
    let name = if guidance.has_profile() {
        format!("{} {:.16}", row.condition, guidance.profile.name)
    } else {
        row.condition.clone()
    };
    let metric_name = if row.target.is_some() { "MAE".into() } else { row.baseline.metric.format_name() };
    let [baseline_metric, guided_metric] = row
        .compute_target_errors()
        .map_or(["–", "–"].map(String::from), |metrics| metrics.map(|metric| format_score(metric, 5)));
    let split_suffix = if row.split == Split::Validation { " validation" } else { "" };
    let row_id = format!("row {}: {} {} seed {}{split_suffix}", row.index, row.data, row.id, row.seed);
    let detail = format!(
        "{metric_name:.10} {baseline_metric:>5}→{guided_metric:<5} ppl {:>4}  {:60.60}  {row_id}",
        format_to_width(row.guided.perplexity, 4),
        row.config.context.prompt
    );
    let texts = [("baseline", &row.baseline), ("guided", &row.guided)]
        .map(|(side, response)| format!("{side:9}{:.62}", escape_line(response.text.trim())));
    PickerItem::new(name, detail, Action::File(FileAction::OpenStudyRow(index)))
        .with_preview(format!("{row_id:.70}\n{}", texts.join("\n")))
}
