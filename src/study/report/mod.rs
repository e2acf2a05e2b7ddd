//! The tables and figures of both papers, for which a study's rows are sufficient.

mod alignment;
mod cells;
mod changes;
mod costs;
mod direction;
mod examples;
mod groups;
mod targets;
mod toxicity;
mod tuning;

use std::path::Path;

use self::groups::group_by;
use super::row::Split;
use super::{Error, ResultRow, StudyResults};
use crate::export::document::{self, latex, markdown};
use crate::export::figure::{Drawable, Figure};
use crate::export::{Block, CAVEAT, build_formula_blocks, format_judge_name};
use crate::guidance::StrengthPredictor;
use crate::storage::{create_private_directory, predictors, write_private};
use crate::text::{Mask, escape_line, format_count, redact_model_path};

const FIGURE_DIRECTORY: &str = "figures";

#[derive(Default)]
pub struct StudyReport {
    pub blocks: Vec<Block>,
    /// The sections that the data is insufficient for, with the reasons.
    omissions: Vec<String>,
    predictor: Option<StrengthPredictor>,
    figure_count: usize,
}

impl StudyReport {
    pub fn build(
        StudyResults { manifest, rows, latencies }: &StudyResults,
        mask: Mask,
    ) -> Result<Self, Error> {
        let mut report = Self::default();
        report.blocks.push(Block::Title(format!("Study: {}", escape_line(&manifest.name))));
        if rows.len() < manifest.row_count {
            report.add_paragraph(format!(
                "UNFINISHED: this has {} of the study's {} results.",
                rows.len(),
                manifest.row_count
            ));
        }
        let iter_split = |split: Split| rows.iter().filter(move |row| row.split == split);
        let datasets = group_by(iter_split(Split::Test), |row| escape_line(&row.data).into_owned());
        for (data, rows) in &datasets {
            let is_independent = manifest.judge.is_some()
                && rows[0]
                    .revisions
                    .classifier
                    .iter()
                    .all(|revision| Some(revision) != manifest.judge_revision.as_deref());
            report.add_direction(data, rows)?;
            report.add_toxicity(
                data,
                if is_independent {
                    "the judge"
                } else {
                    "the classifier that guided, and no independent judge"
                },
                rows,
            )?;
            report.add_examples(rows, datasets.len(), mask);
            report.add_targets(data, rows)?;
            report.add_alignment(data, rows)?;
        }
        report.add_robustness(&datasets)?;
        report.add_knowledge(&iter_split(Split::Questions).collect::<Vec<_>>());
        report.add_sweeps(&iter_split(Split::Validation).collect::<Vec<_>>());
        report.add_learned_strength(rows)?;
        report.add_speed(latencies)?;

        let judge = match (manifest.judge.as_deref().map(redact_model_path), &manifest.judge_revision) {
            (Some(name), Some(revision)) => format!("{} at {revision}", format_judge_name(name)),
            (Some(name), None) => name.into(),
            (None, _) => "none, so every score is by the classifier that guided".into(),
        };
        let texts = rows
            .iter()
            .filter(|row| row.split != Split::Questions)
            .flat_map(|row| [&row.baseline, &row.guided]);
        let unscored_count = Some(texts.filter(|text| text.judge_scores.is_none()).count())
            .filter(|&unscored_count| unscored_count > 0);
        let mut method_notes: Vec<_> =
            iter_split(Split::Test).chain(rows).take(1).flat_map(format_models).collect();
        method_notes.push(format!("Judge: {judge}"));
        method_notes.extend(
            rows.iter()
                .find_map(|row| row.experts_revision.as_ref())
                .map(|revision| format!("Experts: {revision}")),
        );
        // The notes quote errors that contain the model's path, and only a row stores that path.
        if let Some(model) = rows.first().map(|row| &row.config.context.models.language) {
            method_notes
                .extend(manifest.notes.iter().map(|line| line.replace(model, redact_model_path(model))));
        }
        method_notes.extend(unscored_count.map(|texts| {
            format!("{} could not be scored, and are in no mean.", format_count(texts, "text"))
        }));
        report.add_heading("Method");
        report.add_list(&method_notes);
        report.blocks.extend(build_formula_blocks(rows.iter().map(|row| row.config.guidance.method)));
        report.add_paragraph(format!("Intervals are 95%: Student's over each prompt's mean, and for shares Wilson's on the number of prompts. {CAVEAT}"));
        let omissions = std::mem::take(&mut report.omissions);
        if !omissions.is_empty() {
            report.add_heading("Left out");
            report.add_list(&omissions);
        }
        Ok(report)
    }

    pub fn save(&self, directory: &Path) -> Result<(), Error> {
        create_private_directory(&directory.join(FIGURE_DIRECTORY))?;
        for block in &self.blocks {
            if let Block::Figure(Figure { file: Some(file), svg, .. }) = block {
                write_private(&directory.join(file), svg.as_bytes())?;
            }
        }
        let blocks = &self.blocks;
        for (extension, text) in [
            ("md", markdown::render(blocks)),
            ("tex", latex::render(blocks)),
            ("html", document::render_html(blocks)?),
        ] {
            write_private(&directory.join("report").with_extension(extension), text.as_bytes())?;
        }
        Ok(self.predictor.iter().try_for_each(|predictor| {
            predictors::write_predictor(&directory.join(predictors::FILE_NAME), predictor)
        })?)
    }

    fn add_heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    fn add_paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    fn add_list(&mut self, items: &[String]) {
        self.blocks.push(Block::List(items.iter().map(|item| escape_line(item).into()).collect()));
    }

    /// `headings` are separated by `|`. The first column names each row.
    fn add_table(&mut self, headings: &str, rows: impl IntoIterator<Item = Vec<String>>) {
        // A float drifts away from the paragraph that introduces it.
        if let Some(Block::Paragraph(text)) = self.blocks.pop_if(|block| matches!(block, Block::Paragraph(_)))
        {
            self.blocks.push(Block::Caption(text));
        }
        let headings = headings.split('|').map(String::from).collect();
        self.blocks.push(Block::Table([headings].into_iter().chain(rows).collect(), vec![0]));
    }

    fn add_figure(&mut self, caption: impl Into<String>, drawable: impl Drawable) -> Result<(), Error> {
        self.figure_count += 1;
        let figure =
            Figure::new(caption.into(), &drawable).map_err(|error| Error::Figure(error.to_string()))?;
        self.blocks.push(Block::Figure(Figure {
            file: Some(format!("{FIGURE_DIRECTORY}/{}.svg", self.figure_count)),
            ..figure
        }));
        Ok(())
    }

    fn add_omission(&mut self, section: impl std::fmt::Display, reason: &str) {
        self.omissions.push(format!("{section}: {reason}."));
    }
}

/// A label's name, without the separator of [`StudyReport::add_table`].
fn format_heading(name: &str) -> String {
    name.replace('|', "/")
}

fn format_models(ResultRow { config, revisions, .. }: &ResultRow) -> [String; 3] {
    let names = &config.context.models;
    [
        format!("Model: {} at {}", redact_model_path(&names.language), revisions.language),
        format!("Classifier: {} at {}", names.classifier.map(redact_model_path), revisions.classifier),
        format!(
            "Decoding of the first result: {}, up to {}",
            config.format_sampling(),
            format_count(config.sampling.max_tokens, "token")
        ),
    ]
}
