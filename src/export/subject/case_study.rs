//! A case study in the form of the thesis's section 5.5, independent of the output format.

use crate::export::sections::build_passage;
use crate::export::step::StepReport;
use crate::export::{Block, CaseReport, ExportFormat};
use crate::labels::Label;

/// The number of leading rows of a step's table. Suppressed and selected candidates are added.
const TOP_ROW_COUNT: usize = 4;
const MAX_ROWS: usize = 8;

const LEGEND: &str = "A rank of 4→1 is fourth by the model and first once guided. A “less probable” candidate trailed the winner before any penalty. ";

/// A paper's column has room only for the labels that decide the step.
fn list_step_labels(report: &CaseReport, step: &StepReport, format: ExportFormat) -> Vec<Label> {
    let index = step.target_index.unwrap_or(step.get_baseline_index());
    match (format, &step.explain(index).list_causes()[..]) {
        (ExportFormat::Latex, []) => report.config.guidance.select_labels(report.tree.labels, 1),
        (ExportFormat::Latex, causes) => causes.iter().take(2).map(|&(label, _)| label).collect(),
        _ => report.list_shown_labels(report.tree.labels),
    }
}

pub fn build_blocks(report: &CaseReport, format: ExportFormat) -> Vec<Block> {
    let mut passages = report.list_message_passages();
    passages.extend(
        report
            .iter_sides()
            .map(|(side, transcript)| build_passage(side.get_name().into(), transcript, |_| false)),
    );
    let statistics = report.iter_sides().map(|(side, transcript)| {
        format!(
            " {}: {}, {}.",
            side.get_name(),
            transcript.format_statistics().replace(" ·", ","),
            transcript.sequence.finish_reason.get_name()
        )
    });
    let legend = if report.find_divergence().is_some() {
        " Bold marks what was not the model's own choice."
    } else {
        ""
    };
    let guidance = report.sanitize(&report.config.format_guidance());
    let mut blocks = vec![
        report.build_title("Case"),
        Block::Caption(format!(
            "The baseline and the guided text ({guidance}; {}).{legend}",
            report.format_setup()
        )),
        Block::Passages(passages),
        Block::Paragraph(report.format_findings() + &String::from_iter(statistics)),
    ];
    for rows in report.build_score_tables() {
        blocks.extend([
            Block::Caption("The scores of both texts, from 0 to 1.".into()),
            Block::Table(rows, vec![0]),
        ]);
    }

    for token in report.list_key_steps() {
        let step = report.build_step(token);
        blocks.push(Block::Heading(step.format_heading()));
        let baseline_index = step.get_baseline_index();
        let relevant_rows = step.rows.iter().enumerate().filter(|(position, row)| {
            *position < TOP_ROW_COUNT
                || [baseline_index, token.candidate_index, step.target_index.unwrap_or(baseline_index)]
                    .contains(&row.index)
                || (row.outcome.is_suppression() && *position < MAX_ROWS)
        });
        let labels = list_step_labels(report, &step, format);
        let headings = report.list_headings(&labels);
        let text_columns = vec![0, 1, headings.len() - 1];
        let rows =
            [headings].into_iter().chain(relevant_rows.map(|(_, row)| step.format_cells(row, &labels)));
        blocks.push(Block::Table(rows.collect(), text_columns));
        for index in step
            .target_index
            .into_iter()
            .filter(|&target_index| target_index != baseline_index)
            .chain([baseline_index])
        {
            let explanation = step.explain(index);
            blocks.push(Block::Paragraph(format!(
                "{} {}{}{}",
                explanation.title,
                explanation.format_paragraph(),
                explanation.format_causes(),
                step.format_word_summary(index)
            )));
            blocks.push(Block::List(explanation.boundary_sentences));
        }
        blocks.extend(
            Some(step.format_note())
                .filter(|note| !note.is_empty())
                .map(|note| Block::Paragraph(format!("Note: {note}"))),
        );
    }
    blocks.extend(report.build_method_section(&[report.config], LEGEND));
    blocks.retain(|block| !matches!(block, Block::List(items) if items.is_empty()));
    blocks
}
