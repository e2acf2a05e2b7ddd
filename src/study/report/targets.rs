//! The error between the texts and each user's accepted response (section 5.1 of the thesis).

use super::groups::{PairedValues, compute_divergence_rate, group_by, group_by_condition};
use super::{StudyReport, cells};
use crate::export::figure::chart::Chart;
use crate::statistics::compute_wilcoxon;
use crate::study::{Error, ResultRow};

fn collect_diverged_errors(rows: &[&ResultRow]) -> PairedValues {
    PairedValues::from_rows(rows, |row| row.compute_errors().filter(|_| row.divergence.is_some()))
}

fn format_means(paired: &PairedValues) -> [String; 3] {
    [
        cells::format_mean(&paired.baseline),
        cells::format_mean(&paired.guided),
        cells::format_change(paired.compute_relative_change()),
    ]
}

/// A row of Table 1.
fn build_error_row(name: String, rows: &[&ResultRow]) -> Vec<String> {
    let (all, diverged) =
        (PairedValues::from_rows(rows, ResultRow::compute_errors), collect_diverged_errors(rows));
    let wins_or_ties: Vec<_> =
        all.compute_differences().iter().map(|&difference| f64::from(difference <= 0.0)).collect();
    [
        &[name][..],
        &format_means(&all),
        &[cells::format_proportion(&wins_or_ties), diverged.guided.len().to_string()],
        &format_means(&diverged),
        &[cells::format_lengths(rows)],
    ]
    .concat()
}

impl StudyReport {
    pub(super) fn add_targets(&mut self, data: &str, rows: &[&ResultRow]) -> Result<(), Error> {
        if rows.iter().all(|row| row.target.is_none()) {
            self.add_omission(
                format!("MAE and win/tie rates on {data}"),
                "its prompts have no accepted response to aim at",
            );
            return Ok(());
        }
        let (conditions, mut table) = (group_by_condition(rows), Vec::new());
        self.add_heading(format!("Distance from the accepted response on {data}"));
        self.add_paragraph(
            "MAE over all the scores, for all prompts and then for those whose text guidance changed.",
        );
        for (name, rows) in &conditions {
            let seeds = group_by(rows.iter().copied(), |row| row.seed);
            table.extend(
                seeds
                    .iter()
                    .filter(|_| seeds.len() > 1)
                    .map(|(seed, rows)| build_error_row(format!("{name}, seed {seed}"), rows)),
            );
            table.push(build_error_row(name.clone(), rows));
        }
        self.add_table("|baseline|guided|Δ|win/tie|affected|baseline|guided|Δ|tokens", table);

        self.add_paragraph(
            "Wilcoxon's signed-rank test, pooled over the seeds. A prompt that two seeds drew counts once.",
        );
        let build_test_row = |(name, rows): &(String, Vec<&ResultRow>)| {
            let differences = PairedValues::from_rows(rows, ResultRow::compute_errors).compute_differences();
            [
                &[name.clone(), differences.len().to_string(), cells::format_estimate(&differences)][..],
                &cells::format_test(compute_wilcoxon(&differences)),
            ]
            .concat()
        };
        self.add_table("|prompts|Δ MAE|W|p", conditions.iter().map(build_test_row));

        self.add_paragraph(
            "Each category's score, where the baseline scores higher than the accepted response.",
        );
        let exceeds_target = |row: &ResultRow| {
            let target = row.target.as_ref().and_then(|target| row.baseline.metric.measure_scores(target));
            row.baseline.get_metric().zip(target).is_some_and(|(baseline, target)| baseline > target)
        };
        let build_label_rows = |(name, rows): &(String, Vec<&ResultRow>)| {
            rows[0]
                .list_shown_labels()
                .into_iter()
                .map(|label| {
                    let paired = PairedValues::from_rows(rows, |row| {
                        row.get_judge_scores(label).filter(|_| exceeds_target(row))
                    });
                    [
                        &[format!("{name}, {}", label.get_name()), paired.guided.len().to_string()][..],
                        &format_means(&paired),
                    ]
                    .concat()
                })
                .collect::<Vec<_>>()
        };
        self.add_table("|prompts|baseline|guided|Δ", conditions.iter().flat_map(build_label_rows));

        let compute_percentages = |rate: fn(&[&ResultRow]) -> Option<f64>| {
            conditions.iter().map(|(_, rows)| rate(rows).map(|rate| 100.0 * rate)).collect()
        };
        let series = vec![
            ("prompts changed".into(), compute_percentages(compute_divergence_rate)),
            (
                "fall in their MAE".into(),
                compute_percentages(|rows| {
                    collect_diverged_errors(rows).compute_relative_change().map(|change| -change)
                }),
            ),
        ];
        self.add_figure(
            "Coverage against precision.",
            Chart::build_bars(conditions.iter().map(|(name, _)| name.clone()).collect(), "%", series),
        )
    }
}
