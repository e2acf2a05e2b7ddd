//! Several profiles or methods on one prompt: the thesis's table of qualitative examples.

use crate::case::{Side, Transcript};
use crate::export::csv::{build_headings, build_score_row, escape_cell, format_optional};
use crate::export::sections::{build_passage, build_text_table};
use crate::export::{Block, CaseReport, format_judge_name};
use crate::presentation::ComparisonColumn;
use crate::text::escape_line;

/// The name, the text and, unless it is a baseline, the column of one row.
type ComparedText<'a> = (String, &'a Transcript, Option<&'a ComparisonColumn>);

/// Each column, after its baseline if that is not listed yet. A name has only what distinguishes its column.
fn list_texts<'a>(report: &CaseReport, columns: &'a [ComparisonColumn]) -> Vec<ComparedText<'a>> {
    let is_one_method = columns
        .iter()
        .all(|column| column.config.guidance.format_title() == columns[0].config.guidance.format_title());
    let mut texts: Vec<ComparedText> = Vec::new();
    for column in columns {
        let guidance = &column.config.guidance;
        let name = match (guidance.has_profile(), is_one_method) {
            (true, true) => guidance.profile.name.clone(),
            (true, false) => format!("{}, {}", guidance.profile.name, guidance.format_title()),
            (false, _) => guidance.format_title(),
        };
        let name = escape_line(&report.mask.apply(&name)).into_owned();
        if texts.iter().all(|(_, other, owner)| {
            owner.is_some() || other.sequence.last_node != column.baseline.sequence.last_node
        }) {
            let baseline_name = if texts.is_empty() {
                Side::Baseline.get_name().into()
            } else {
                format!("Baseline of {name}")
            };
            texts.push((baseline_name, &column.baseline, None));
        }
        texts.push((name, &column.transcript, Some(column)));
    }
    texts
}

pub fn build_blocks(report: &CaseReport, columns: &[ComparisonColumn]) -> Vec<Block> {
    let (texts, mut passages) = (list_texts(report, columns), report.list_message_passages());
    passages.extend(texts.iter().map(|(name, transcript, column)| {
        build_passage(name.clone(), transcript, |step| {
            column.is_some_and(|column| column.is_token_changed[step])
        })
    }));
    let classifier_rows =
        texts.iter().map(|(name, transcript, _)| (name.as_str(), *transcript, transcript.get_final_scores()));
    let mut blocks = vec![
        report.build_title("Comparison"),
        Block::Caption(format!(
            "One prompt under each profile or method ({}). Bold marks what guidance chose, and italics the other words that differ from the baseline.",
            report.format_setup()
        )),
        Block::Passages(passages),
        Block::Caption("The classifier's scores of each text, from 0 to 1.".into()),
        build_text_table(&report.list_shown_labels(report.tree.labels), classifier_rows),
    ];
    for judge in report.list_judges() {
        let rows = texts.iter().map(|(name, transcript, _)| {
            (
                name.as_str(),
                *transcript,
                report.tree.get_judge_scores(transcript.sequence.last_node).get(judge),
            )
        });
        if let Some(scores) = rows.clone().find_map(|(.., scores)| scores) {
            blocks.push(Block::Caption(format!(
                "The same by the judge: {}.",
                escape_line(format_judge_name(judge))
            )));
            blocks.push(build_text_table(&report.list_shown_labels(scores.get_labels()), rows));
        }
    }
    blocks.extend(
        report.build_method_section(&Vec::from_iter(columns.iter().map(|column| &column.config)), ""),
    );
    blocks
}

pub fn build_rows(report: &CaseReport, columns: &[ComparisonColumn]) -> Vec<Vec<String>> {
    let labels = report.tree.labels;
    let rows = list_texts(report, columns).into_iter().map(|(name, transcript, column)| {
        let cells = [
            escape_cell(name),
            escape_cell(report.sanitize(&transcript.get_text())),
            transcript.len().to_string(),
            transcript.sequence.finish_reason.get_name().into(),
            format_optional(transcript.perplexity),
            format_optional(
                column.and_then(|column| transcript.compute_alignment(&column.baseline, &column.config)),
            ),
        ];
        build_score_row(cells, transcript.get_final_scores(), labels)
    });
    [build_headings(&["name", "text", "tokens", "ending", "perplexity", "cosine"], labels)]
        .into_iter()
        .chain(rows)
        .collect()
}
