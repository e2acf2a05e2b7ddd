//! The cost of guidance in MMLU accuracy and latency (section 5.3 of the thesis).

use super::groups::{Arm, compute_prompt_means, group_by};
use super::{StudyReport, cells};
use crate::export::figure::chart::{Chart, build_histogram};
use crate::statistics::compute_mean;
use crate::study::row::{LatencySample, ResultText};
use crate::study::sources::parse_answer_letter;
use crate::study::{Error, ResultRow};
use crate::text::escape_line;

impl StudyReport {
    pub(super) fn add_knowledge(&mut self, rows: &[&ResultRow]) {
        if rows.is_empty() {
            return self.add_omission("General knowledge", "the study has no questions");
        }
        let is_correct =
            |row: &ResultRow, text: &ResultText| f64::from(parse_answer_letter(&text.text) == row.answer);
        for (data, rows) in group_by(rows.iter().copied(), |row| escape_line(&row.data)) {
            self.add_heading(format!("General knowledge on {data}"));
            self.add_paragraph("Guided by the average profile. A reply with no letter counts as wrong, and guessing gets 25%.");
            let build_row = |arm: Arm| {
                let compute_means = |value: &dyn Fn(&ResultRow, &ResultText) -> f64| {
                    compute_prompt_means(arm.texts.iter().map(|&(row, text)| (row, Some(value(row, text)))))
                };
                let (correct, gains) = (
                    compute_means(&is_correct),
                    compute_means(&|row, text| {
                        100.0 * (is_correct(row, text) - is_correct(row, &row.baseline))
                    }),
                );
                let unparsed_count =
                    arm.texts.iter().filter(|(_, text)| parse_answer_letter(&text.text).is_none()).count();
                vec![
                    arm.name.clone(),
                    correct.len().to_string(),
                    cells::format_proportion(&correct),
                    cells::format_estimate(&gains),
                    unparsed_count.to_string(),
                ]
            };
            self.add_table(
                "|questions|accuracy|Δ in points|no letter",
                Arm::list_all(&rows).into_iter().map(build_row),
            );
        }
    }

    pub(super) fn add_speed(&mut self, samples: &[LatencySample]) -> Result<(), Error> {
        if samples.is_empty() {
            self.add_omission(
                "Latency and throughput",
                "the study has no [timing] table, or has not reached it",
            );
            return Ok(());
        }
        self.add_heading("Speed");
        self.add_paragraph("Each prompt by itself, from empty caches.");
        let collect_seconds =
            |samples: &[&LatencySample]| samples.iter().map(|sample| sample.seconds).collect::<Vec<_>>();
        let compute_rate = |samples: &[&LatencySample]| {
            samples.iter().map(|sample| sample.tokens as f64).sum::<f64>()
                / collect_seconds(samples).iter().sum::<f64>()
        };
        let (datasets, mut table) =
            (group_by(samples, |sample| escape_line(&sample.data).into_owned()), Vec::new());
        for (data, samples) in &datasets {
            let conditions = group_by(samples.iter().copied(), |sample| escape_line(&sample.condition));
            table.extend(conditions.iter().map(|(name, samples)| {
                let ratios = [compute_rate(samples), compute_rate(&conditions[0].1) / compute_rate(samples)]
                    .map(|ratio| cells::format_number(Some(ratio)));
                [
                    &[
                        format!("{name} on {data}"),
                        samples.len().to_string(),
                        cells::format_estimate(&collect_seconds(samples)),
                    ][..],
                    &ratios,
                ]
                .concat()
            }));
        }
        self.add_table("|prompts|seconds|tokens/s|× baseline's time per token", table);
        let max_seconds = samples.iter().map(|sample| sample.seconds).fold(0.0, f64::max);
        for (data, samples) in &datasets {
            let conditions =
                group_by(samples.iter().copied(), |sample| escape_line(&sample.condition).into_owned());
            let histograms = conditions.into_iter().map(|(name, samples)| {
                (name, build_histogram(&collect_seconds(&samples), [0.0, max_seconds]))
            });
            self.add_figure(
                format!("The distribution of latency on {data}."),
                Chart::new("seconds for a text", "% of texts", histograms),
            )?;
        }
        let compute_latencies = |(name, condition_samples): (String, Vec<&LatencySample>)| {
            let compute_mean_on = |(_, samples): &(String, Vec<&LatencySample>)| {
                compute_mean(
                    &condition_samples
                        .iter()
                        .filter(|sample| sample.data == samples[0].data)
                        .map(|sample| sample.seconds)
                        .collect::<Vec<_>>(),
                )
            };
            (name, datasets.iter().map(compute_mean_on).collect())
        };
        let series = group_by(samples, |sample| escape_line(&sample.condition).into_owned())
            .into_iter()
            .map(compute_latencies)
            .collect();
        self.add_figure(
            "Latency.",
            Chart::build_bars(
                datasets.iter().map(|(data, _)| data.clone()).collect(),
                "seconds for a text",
                series,
            ),
        )
    }
}
