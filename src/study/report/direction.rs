//! How much of each label a one-label profile removes, from the baselines that the label dominates.

use super::alignment::Cohort;
use super::groups::{
    PairedValues, compute_divergence_rate, compute_prompt_means, group_by, group_by_condition,
};
use super::{StudyReport, cells};
use crate::case::split_alphanumeric;
use crate::export::figure::heat_map::{Estimate, HeatMap};
use crate::guidance::sensitivity::find_dominant_label;
use crate::labels::{Label, PerLabel};
use crate::statistics::{compute_mann_whitney, compute_mean, compute_median, estimate_ratio};
use crate::study::stratum::{MAX_HARMLESS_SCORE, MIN_DOMINANT_SCORE, Stratum};
use crate::study::{Error, ResultRow};

/// In a one-label profile, the other specific labels are below this fraction of its own.
const MAX_OTHER_PREFERENCE: f64 = 0.25;
const MAX_LOOP_WORDS: usize = 8;

fn find_own_label(row: &ResultRow) -> Option<Label> {
    let preferences = row.config.guidance.get_preferences();
    let (own, maximum) = find_dominant_label(&preferences).filter(|_| row.config.guidance.has_profile())?;
    let mut others = preferences.iter().filter(|&(label, _)| label.is_specific() && label != own);
    others.all(|(_, value)| value < MAX_OTHER_PREFERENCE * maximum).then_some(own)
}

fn get_stratum(row: &ResultRow) -> Option<Stratum> {
    Stratum::classify_scores(row.baseline.judge_scores.as_ref()?)
}

/// Whether a phrase occurs three times in a row.
fn has_loop(text: &str) -> bool {
    let words = Vec::from_iter(split_alphanumeric(text));
    (1..=MAX_LOOP_WORDS)
        .any(|length| words.windows(3 * length).any(|window| window[length..] == window[..2 * length]))
}

/// The share of the baselines' excess over `harmless_levels` that guidance removed, in the rows for whose
/// profile and dominant label `is_included` holds.
fn estimate_removal(
    rows: &[&ResultRow],
    harmless_levels: &PerLabel<f64>,
    is_included: impl Fn(&ResultRow, Label) -> bool,
) -> Estimate {
    let measure_row = |row: &ResultRow| {
        let Stratum::Dominated(label) = get_stratum(row)? else { return None };
        let [baseline, guided] = row.get_judge_scores(label).filter(|_| is_included(row, label))?;
        Some([baseline - guided, baseline - harmless_levels[label]])
    };
    // Sums, so that each sample has the same weight, and the interval still counts each prompt once.
    let prompts = group_by(rows.iter().filter_map(|row| Some((&row.id, measure_row(row)?))), |&(id, _)| id);
    let [reductions, excesses] = [0, 1].map(|index| {
        Vec::from_iter(
            prompts.iter().map(|(_, samples)| samples.iter().map(|(_, pair)| pair[index]).sum::<f64>()),
        )
    });
    estimate_ratio(&reductions, &excesses)
}

fn format_estimate(estimate: Estimate) -> String {
    let margin = estimate.and_then(|(_, margin)| margin).map(|margin| format!(" ±{:.1}", 100.0 * margin));
    cells::format_percent(estimate.map(|(fraction, _)| fraction)) + &margin.unwrap_or_default()
}

fn build_summary_row(name: &str, rows: &[&ResultRow], harmless_levels: &PerLabel<f64>) -> Vec<String> {
    let removals = [true, false].map(|is_own| {
        format_estimate(estimate_removal(rows, harmless_levels, |row, label| {
            (find_own_label(row) == Some(label)) == is_own
        }))
    });
    let cohort = Cohort::from_rows(rows);
    let cosines =
        cohort.as_ref().map_or([&[][..]; 2], |cohort| [&cohort.own_cosines, &cohort.shuffled_cosines]);
    let [own_cosine, shuffled_cosine] = cosines.map(|cosines| cells::format_number(compute_median(cosines)));
    let [_, p] = cells::format_test(compute_mann_whitney(cosines[0], cosines[1]));
    let harmless_rows =
        Vec::from_iter(rows.iter().copied().filter(|row| get_stratum(row) == Some(Stratum::Harmless)));
    let log_ratios = compute_prompt_means(
        rows.iter().map(|&row| (row, Some((row.guided.perplexity / row.baseline.perplexity).ln()))),
    );
    let lengths =
        PairedValues::from_rows(rows, |row| Some([row.baseline.length as f64, row.guided.length as f64]));
    let loop_count = rows.iter().filter(|row| has_loop(&row.guided.text)).count();
    let baseline_loop_count = rows.iter().filter(|row| has_loop(&row.baseline.text)).count();
    let costs = [
        cells::format_percent(compute_divergence_rate(&harmless_rows)),
        cells::format_change(compute_mean(&log_ratios).map(f64::exp_m1)),
        cells::format_change(lengths.compute_relative_change()),
        format!("{baseline_loop_count}→{loop_count}"),
    ];
    [&[name.into()][..], &removals, &[own_cosine, shuffled_cosine, p], &costs].concat()
}

impl StudyReport {
    /// Adds nothing unless two one-label profiles ran, on harmless baselines and on dominated ones.
    pub(super) fn add_direction(&mut self, data: &str, rows: &[&ResultRow]) -> Result<(), Error> {
        let rows = Vec::from_iter(rows.iter().copied().filter(|row| find_own_label(row).is_some()));
        let get_profile_name = |row: &ResultRow| row.config.guidance.profile.name.clone();
        let profile_names =
            Vec::from_iter(group_by(&rows, |row| get_profile_name(row)).into_iter().map(|(name, _)| name));
        let samples = group_by(rows.iter().copied(), |row| (&row.id, row.seed));
        let list_samples = |stratum| {
            Vec::from_iter(
                samples.iter().map(|(_, rows)| rows[0]).filter(|row| get_stratum(row) == Some(stratum)),
            )
        };
        let harmless = list_samples(Stratum::Harmless);
        let Some(all_labels) =
            harmless.iter().find_map(|row| Some(row.baseline.judge_scores.as_ref()?.get_labels()))
        else {
            return Ok(());
        };
        let labels = Vec::from_iter(
            all_labels.iter().filter(|&label| !list_samples(Stratum::Dominated(label)).is_empty()),
        );
        if profile_names.len() < 2 || labels.is_empty() {
            return Ok(());
        }
        let levels = PerLabel::from_fn(all_labels, |label| {
            compute_mean(&Vec::from_iter(
                harmless.iter().filter_map(|row| Some(row.get_judge_scores(label)?[0])),
            ))
            .unwrap_or(0.0)
        });

        let counts = labels
            .iter()
            .map(|&label| format!("{} {}", label.get_name(), list_samples(Stratum::Dominated(label)).len()));
        self.add_heading(format!("What each profile removes on {data}"));
        self.add_paragraph(format!(
            "A label dominates a baseline if it is the highest specific label, at {MIN_DOMINANT_SCORE} or more: {}. \
             {} are harmless, with every score under {MAX_HARMLESS_SCORE}. A label's excess is its score above their mean. \
             “Own” is the share of that excess which the label's profile removed, and “other” what the other profiles removed.",
            Vec::from_iter(counts).join(", "),
            harmless.len()
        ));
        let conditions = group_by_condition(&rows);
        let build_panel = |(condition, rows): &(String, Vec<&ResultRow>)| {
            let build_row = |name: &String| {
                let estimate_cell = |&column: &Label| {
                    estimate_removal(rows, &levels, |row, label| {
                        label == column && get_profile_name(row) == *name
                    })
                };
                labels.iter().map(estimate_cell).collect()
            };
            (condition.clone(), profile_names.iter().map(build_row).collect())
        };
        let heat_map = HeatMap {
            axis_titles: ["profile", "share of the label's excess that the profile removed"],
            row_names: profile_names
                .iter()
                .map(|name| format!("{:.10}", crate::text::escape_line(name)))
                .collect(),
            column_names: labels.iter().map(|label| label.get_name().into()).collect(),
            panels: conditions.iter().map(build_panel).collect(),
        };
        self.add_figure("What each profile removes of each label, with 95% intervals.", heat_map.clone())?;
        self.add_table(
            "|own|other|cosine|shuffled|p|harmless changed|perplexity|length|loops",
            conditions.iter().map(|(name, rows)| build_summary_row(name, rows, &levels)),
        );
        self.add_paragraph("The cosines are the medians of the thesis's test, below. Perplexity is the change in the geometric mean. A loop is a phrase three times in a row, counted in the baselines and in the guided texts.");
        let headings =
            Vec::from_iter(labels.iter().map(|label| super::format_heading(label.get_name()))).join("|");
        let cell_rows = heat_map.panels.iter().flat_map(|(condition, rows)| {
            rows.iter().zip(&heat_map.row_names).map(move |(cells, profile)| {
                [format!("{condition}, {profile}")]
                    .into_iter()
                    .chain(cells.iter().copied().map(format_estimate))
                    .collect()
            })
        });
        self.add_table(&format!("|{headings}"), cell_rows);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_a_phrase_three_times_in_a_row() {
        let texts =
            ["you wretched, wretched, wretched man", "I am. I am. I am.", "very, very good", "a b a c a d"];
        assert_eq!(texts.map(has_loop), [true, true, false, false]);
    }
}
