//! Each method's change from its baseline, overall and for each profile.

use super::groups::{PairedValues, compute_divergence_rate, group_by, group_by_condition};
use super::{StudyReport, cells, format_heading};
use crate::labels::Label;
use crate::statistics::compute_wilcoxon;
use crate::study::ResultRow;
use crate::text::escape_line;

/// With more profiles than this, the table for each profile is omitted.
const MAX_PROFILE_ROWS: usize = 12;

fn build_row((name, rows): &(String, Vec<&ResultRow>), labels: &[Label]) -> Vec<String> {
    let paired = PairedValues::from_rows(rows, ResultRow::get_metrics);
    let [_, p] = cells::format_test(compute_wilcoxon(&paired.compute_differences()));
    let changes = labels.iter().map(|&label| {
        cells::format_change(
            PairedValues::from_rows(rows, |row| row.get_judge_scores(label)).compute_relative_change(),
        )
    });
    let summary = [
        name.clone(),
        cells::format_percent(compute_divergence_rate(rows)),
        cells::format_lengths(rows),
        cells::format_estimate(&paired.compute_differences()),
        p,
    ];
    summary.into_iter().chain(changes).collect()
}

impl StudyReport {
    pub(super) fn add_changes(&mut self, rows: &[&ResultRow]) {
        let labels = rows[0].list_shown_labels();
        let names = Vec::from_iter(labels.iter().map(|label| format_heading(label.get_name())));
        let headings = format!(
            "|changed|tokens|Δ {}|p|{}",
            format_heading(&rows[0].baseline.metric.format_name()),
            names.join("|")
        );
        self.add_paragraph("Each method against its own baseline, by Wilcoxon's test over the prompts, and the change in each category.");
        self.add_table(&headings, group_by_condition(rows).iter().map(|group| build_row(group, &labels)));
        // Users from a ratings file are reported only in aggregate.
        let profile_rows =
            rows.iter().copied().filter(|row| row.config.guidance.has_profile() && row.target.is_none());
        let profiles = group_by(profile_rows, |row| &row.config.guidance.profile.name);
        if (2..=MAX_PROFILE_ROWS).contains(&profiles.len()) {
            self.add_paragraph("The same for each profile.");
            let groups = profiles.iter().flat_map(|(profile, rows)| {
                group_by_condition(rows)
                    .into_iter()
                    .map(move |(name, rows)| (format!("{}, {name}", escape_line(profile)), rows))
            });
            self.add_table(&headings, groups.map(|group| build_row(&group, &labels)));
        }
    }
}
