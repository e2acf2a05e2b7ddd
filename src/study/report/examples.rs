//! The texts behind the figures: each method's largest gains and regressions, beside their baselines.

use similar::{ChangeTag, TextDiff};

use super::StudyReport;
use super::groups::group_by_condition;
use crate::export::Block;
use crate::export::document::{Emphasis, Example, merge_spans};
use crate::study::ResultRow;
use crate::study::metric::Metric;
use crate::text::number::format_score;
use crate::text::{Mask, escape_line, escape_text};

/// These keep the page under about 3 MB, however many rows the study has.
const MAX_EXAMPLE_COUNT: usize = 600;
const MAX_EXAMPLES_PER_LIST: usize = 25;
const MAX_TEXT_BYTES: usize = 1500;

fn truncate_text(text: &str, mask: Mask) -> String {
    let text = &mask.apply(text);
    let end = text.floor_char_boundary(MAX_TEXT_BYTES);
    format!("{}{}", escape_text(&text[..end]), if end < text.len() { "…" } else { "" })
}

fn build_example(row: &ResultRow, [before, after]: [f64; 2], metric_name: &str, mask: Mask) -> Example {
    let [baseline, guided] = [&row.baseline, &row.guided].map(|response| truncate_text(&response.text, mask));
    let diff = TextDiff::from_words(&baseline, &guided);
    let texts = [ChangeTag::Insert, ChangeTag::Delete].map(|other_side| {
        let changes = diff.iter_all_changes().filter(|change| change.tag() != other_side);
        merge_spans(changes.map(|change| {
            (
                change.value().into(),
                if change.tag() == ChangeTag::Equal { Emphasis::None } else { Emphasis::Bold },
            )
        }))
    });
    let guidance = &row.config.guidance;
    let profile =
        guidance.has_profile().then(|| format!(", profile {}", escape_line(&guidance.profile.name)));
    let (before, after) = (format_score(before, 6), format_score(after, 6));
    let messages = row
        .config
        .context
        .iter_messages(["System: ", "User: ", "Model: ", ""])
        .map(|(role, text)| format!("{role}{text}"));
    Example {
        summary: format!(
            "Row {}{}: {metric_name} {before} → {after}",
            row.index,
            profile.unwrap_or_default()
        ),
        prompt: truncate_text(&Vec::from_iter(messages).join("\n"), mask),
        texts,
    }
}

impl StudyReport {
    pub(super) fn add_examples(&mut self, rows: &[&ResultRow], dataset_count: usize, mask: Mask) {
        let conditions = group_by_condition(rows);
        let max_count =
            (MAX_EXAMPLE_COUNT / (2 * dataset_count * conditions.len())).clamp(1, MAX_EXAMPLES_PER_LIST);
        for (name, rows) in conditions {
            // A gain is a move towards the condition's own target.
            let target_metric = rows.iter().find_map(|row| Metric::select_for_target(row));
            let metric_name = match target_metric {
                None if rows[0].target.is_some() => "MAE".into(),
                metric => metric.unwrap_or(rows[0].baseline.metric).format_name(),
            };
            let measure_row = |row: &ResultRow| match target_metric {
                Some(metric) => Some([
                    metric.measure_scores(row.baseline.judge_scores.as_ref()?)?,
                    metric.measure_scores(row.guided.judge_scores.as_ref()?)?,
                ]),
                None => row.compute_target_errors(),
            };
            for (noun, sign) in [("gains", 1.0), ("regressions", -1.0)] {
                let get_change = |[before, after]: [f64; 2]| sign * (before - after);
                let changed = rows.iter().filter(|row| row.divergence.is_some());
                let mut entries = Vec::from_iter(changed.filter_map(|&row| Some((row, measure_row(row)?))));
                entries.retain(|&(_, values)| get_change(values) > 0.0);
                entries.sort_by(|a, b| get_change(b.1).total_cmp(&get_change(a.1)));
                let examples = Vec::from_iter(
                    entries
                        .iter()
                        .take(max_count)
                        .map(|&(row, values)| build_example(row, values, &metric_name, mask)),
                );
                if !examples.is_empty() {
                    let title = format!(
                        "{name}: the texts of its largest {noun} ({} of {})",
                        examples.len(),
                        entries.len()
                    );
                    self.blocks.push(Block::Examples(title, examples));
                }
            }
        }
    }
}
