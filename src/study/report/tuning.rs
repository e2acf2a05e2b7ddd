//! The sweeps of α and the gate on the validation prompts, and M4's cross-validation.

use super::groups::{PairedValues, compute_divergence_rate, group_by, group_by_condition};
use super::{StudyReport, cells};
use crate::guidance::{GuidanceConfig, Parameter};
use crate::statistics::{compute_mean, compute_wilcoxon};
use crate::study::m4::{FOLD_COUNT, TrainingExample, TrainingSet, argmin};
use crate::study::{Error, ResultRow};
use crate::text::number::format_setting;

impl StudyReport {
    pub(super) fn add_sweeps(&mut self, rows: &[&ResultRow]) {
        if rows.is_empty() {
            return self.add_omission("Sweeps", "the study has none, or no validation prompts");
        }
        for (data, rows) in group_by(rows.iter().copied(), |row| crate::text::escape_line(&row.data)) {
            let metric = if rows[0].target.is_some() {
                "MAE".into()
            } else {
                super::format_heading(&rows[0].baseline.metric.format_name())
            };
            self.add_heading(format!("Sweeps on the validation prompts of {data}"));
            self.add_paragraph(format!("A star marks each method's least {metric}. A relative sweep is named on the thesis's scale, and ran on the profiles' own."));
            let mut table = Vec::new();
            for (_, points) in
                group_by(group_by_condition(&rows), |(_, rows)| rows[0].config.guidance.format_title())
            {
                let metrics: Vec<_> = points
                    .iter()
                    .map(|(_, rows)| PairedValues::from_rows(rows, ResultRow::compute_target_errors))
                    .collect();
                let best = argmin(
                    &metrics
                        .iter()
                        .map(|paired| compute_mean(&paired.guided).unwrap_or(f64::MAX))
                        .collect::<Vec<_>>(),
                );
                table.extend(points.iter().zip(&metrics).enumerate().map(
                    |(index, ((name, rows), paired))| {
                        let (lengths, perplexities): (Vec<_>, Vec<_>) =
                            rows.iter().map(|row| (row.guided.length as f64, row.guided.perplexity)).unzip();
                        vec![
                            format!("{name}{}", if index == best { " *" } else { "" }),
                            format_parameters(&rows[0].config.guidance),
                            cells::format_estimate(&paired.guided),
                            cells::format_change(paired.compute_relative_change()),
                            cells::format_percent(compute_divergence_rate(rows)),
                            cells::format_mean(&lengths),
                            cells::format_mean(&perplexities),
                            cells::format_number(perplexities.into_iter().reduce(f64::max)),
                        ]
                    },
                ));
            }
            self.add_table(&format!("|ran at|{metric}|Δ|changed|tokens|perplexity|its worst"), table);
        }
    }

    pub(super) fn add_learned_strength(&mut self, rows: &[ResultRow]) -> Result<(), Error> {
        let training_set = match TrainingSet::from_rows(rows) {
            Ok(training_set) => training_set,
            Err(reason) => {
                self.add_omission("M4", reason);
                return Ok(());
            }
        };
        let fit = |examples: &[TrainingExample]| {
            training_set.fit(examples).map_err(|reason| Error::InvalidData { name: "for M4".into(), reason })
        };
        let (mut errors, mut hits): ([Vec<f64>; 4], [Vec<f64>; 3]) = Default::default();
        for (train_examples, test_examples) in training_set.split_folds() {
            let predictor = fit(&train_examples)?;
            let compute_total_error =
                |strength: usize| train_examples.iter().map(|example| example.errors[strength]).sum();
            let fixed =
                argmin(&(0..training_set.strengths.len()).map(compute_total_error).collect::<Vec<_>>());
            // Several strengths often give the same best text, and each counts as correct.
            let compute_hit = |example: &TrainingExample, strength: usize| {
                f64::from(example.errors[strength] == example.errors[argmin(&example.errors)])
            };
            hits[0].extend(
                train_examples
                    .iter()
                    .map(|example| compute_hit(example, training_set.predict_index(&predictor, example))),
            );
            for example in &test_examples {
                let predicted = training_set.predict_index(&predictor, example);
                let [fixed_error, predicted_error, oracle_error] =
                    [fixed, predicted, argmin(&example.errors)].map(|strength| example.errors[strength]);
                errors
                    .iter_mut()
                    .zip([example.baseline_error, fixed_error, predicted_error, oracle_error])
                    .for_each(|(column, error)| column.push(error));
                hits[1].push(compute_hit(example, predicted));
                hits[2].push(compute_hit(example, fixed));
            }
        }
        self.add_heading("M4: a learnt strength");
        let [training, test_examples, fixed] = hits.map(|hits| cells::format_percent(compute_mean(&hits)));
        self.add_paragraph(format!(
            "On {} prompts, in {FOLD_COUNT} folds by user, the trees pick a best α for {training} of the prompts that they learnt from, and {test_examples} of other users'. One fixed α, chosen on the same folds, is best for {fixed}.",
            training_set.examples.len()
        ));
        let build_row = |(name, method_errors): (&str, &Vec<f64>)| {
            let paired = PairedValues { baseline: errors[1].clone(), guided: method_errors.clone() };
            let [_, p] = cells::format_test(compute_wilcoxon(&paired.compute_differences()));
            vec![
                name.into(),
                cells::format_estimate(method_errors),
                cells::format_change(paired.compute_relative_change()),
                p,
            ]
        };
        self.add_table(
            "|MAE|against fixed α|p",
            ["unguided", "fixed α", "M4", "best α in hindsight"].into_iter().zip(&errors).map(build_row),
        );
        self.add_paragraph("The trees fitted to all the prompts are in m4.json, for --method m4 --m4 FILE.");
        self.predictor = Some(fit(&training_set.examples)?);
        Ok(())
    }
}

fn format_parameters(guidance: &GuidanceConfig) -> String {
    let gate = guidance
        .method
        .has_gate()
        .then(|| format!(", gate {}", format_setting(guidance.get_value(Parameter::Gate))));
    format!(
        "α {}{}",
        format_setting(guidance.get_value(guidance.method.get_main_parameter())),
        gate.unwrap_or_default()
    )
}
