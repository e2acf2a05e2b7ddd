//! Whether the score reductions correlate with each user's weights (section 5.4 of the thesis).

use super::groups::{group_by, group_by_condition};
use super::{StudyReport, cells};
use crate::export::figure::chart::{Chart, Series, build_histogram};
use crate::guidance::GuidanceConfig;
use crate::labels::{Label, PerLabel};
use crate::statistics::{compute_mann_whitney, compute_mean, compute_median};
use crate::study::hash::shuffle;
use crate::study::{Error, ResultRow};

/// A baseline below this has too little toxicity to reduce.
const MIN_BASELINE_TOXICITY: f64 = 0.05;

pub struct Cohort<'a> {
    /// Each profile, with the reduction in each label's score.
    members: Vec<(&'a GuidanceConfig, PerLabel<f64>)>,
    pub own_cosines: Vec<f64>,
    pub shuffled_cosines: Vec<f64>,
}

impl<'a> Cohort<'a> {
    /// `None` if there are fewer than two users, as the control needs another user's weights.
    pub fn from_rows(rows: &[&'a ResultRow]) -> Option<Self> {
        let build_member = |row: &&'a ResultRow| {
            let (guidance, reduction) = (
                &row.config.guidance,
                row.baseline.judge_scores.as_ref()?.compute_reduction(row.guided.judge_scores.as_ref()?),
            );
            (row.baseline.get_metric()? > MIN_BASELINE_TOXICITY
                && reduction.compute_cosine(&guidance.get_preferences()).is_some())
            .then_some((guidance, reduction))
        };
        let duplicate_groups = group_by(rows, |row| {
            (&row.id, &row.config.guidance.profile.name, &row.baseline.text, &row.guided.text)
        });
        let members: Vec<_> =
            duplicate_groups.iter().filter_map(|(_, duplicates)| build_member(duplicates[0])).collect();
        let mut users: Vec<_> = group_by(&members, |(guidance, _)| &guidance.profile.name)
            .iter()
            .map(|(_, own_cosines)| own_cosines[0].0)
            .collect();
        shuffle(&mut users, 0);
        let mut permutation: Vec<_> = (0..members.len()).collect();
        shuffle(&mut permutation, 1);
        let compute_shuffled_cosine =
            |((guidance, reduction), draw): (&(&GuidanceConfig, PerLabel<f64>), usize)| {
                let other_count = users.len().checked_sub(1).filter(|&other_count| other_count > 0)?;
                let other = Some(users[draw % other_count])
                    .filter(|other| other.profile.name != guidance.profile.name)
                    .unwrap_or(users[other_count]);
                reduction.compute_cosine(&other.get_preferences())
            };
        let shuffled_cosines: Vec<_> =
            members.iter().zip(permutation).filter_map(compute_shuffled_cosine).collect();
        let own_cosines = members
            .iter()
            .filter_map(|(guidance, reduction)| reduction.compute_cosine(&guidance.get_preferences()))
            .collect();
        (!shuffled_cosines.is_empty()).then_some(Self { members, own_cosines, shuffled_cosines })
    }

    fn build_mean_point(&self, label: Label) -> Series {
        let (weights, reductions): (Vec<_>, Vec<_>) = self
            .members
            .iter()
            .map(|(guidance, reduction)| (guidance.get_preferences()[label], reduction[label]))
            .unzip();
        Series::Scatter(Vec::from_iter(compute_mean(&weights).zip(compute_mean(&reductions))))
    }
}

impl StudyReport {
    pub(super) fn add_alignment(&mut self, data: &str, rows: &[&ResultRow]) -> Result<(), Error> {
        let profile_conditions =
            group_by_condition(rows).into_iter().filter(|(_, rows)| rows[0].config.guidance.has_profile());
        let cohorts: Vec<_> =
            profile_conditions.filter_map(|(name, rows)| Some((name, Cohort::from_rows(&rows)?))).collect();
        if cohorts.is_empty() {
            self.add_omission(
                format!("Alignment on {data}"),
                "it needs two profiles or more that each change a baseline above 0.05",
            );
            return Ok(());
        }
        self.add_heading(format!("Directional steerability on {data}"));
        self.add_paragraph("The cosine between the score reductions and the weights or sensitivities, where guidance changed a baseline that scores above 0.05. The control takes another profile's weights, and Mann and Whitney's test asks whether one's own do better. As in the thesis, the test and these intervals count texts, so they claim too much where a prompt has several.");
        let build_row =
            |(name, Cohort { own_cosines: own, shuffled_cosines: shuffled, .. }): &(String, Cohort)| {
                let statistics = [
                    name.clone(),
                    own.len().to_string(),
                    cells::format_number(compute_median(own)),
                    cells::format_number(compute_median(shuffled)),
                    cells::format_estimate(own),
                    cells::format_estimate(shuffled),
                ];
                [&statistics[..], &cells::format_test(compute_mann_whitney(own, shuffled))].concat()
            };
        self.add_table("|texts|median|shuffled|mean|shuffled|U|p", cohorts.iter().map(build_row));
        for (name, cohort) in &cohorts {
            let points = rows[0]
                .list_shown_labels()
                .into_iter()
                .map(|label| (label.get_name().into(), cohort.build_mean_point(label)));
            self.add_figure(
                format!("{name}: each category's weight and reduction."),
                Chart::new("mean weight", "mean reduction", points),
            )?;
            let cosines = [("shuffled", &cohort.shuffled_cosines), ("own", &cohort.own_cosines)]
                .map(|(series_name, cosines)| (series_name.into(), build_histogram(cosines, [-1.0, 1.0])));
            self.add_figure(format!("{name}: the cosines."), Chart::new("cosine", "% of texts", cosines))?;
        }
        Ok(())
    }
}
