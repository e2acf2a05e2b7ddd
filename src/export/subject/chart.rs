//! The scores along both texts.

use crate::case::{Side, Transcript};
use crate::export::csv::{build_headings, build_score_row, escape_cell};
use crate::export::figure::Figure;
use crate::export::figure::chart::{Chart, Series};
use crate::export::report::format_score;
use crate::export::sections::build_passage;
use crate::export::{Block, CaseReport, ExportFormat};
use crate::labels::Scores;

/// Each token's number, display text and exact scores.
fn list_steps(report: &CaseReport, transcript: &Transcript) -> Vec<(usize, String, Option<Scores>)> {
    let steps = transcript.sequence.tokens.iter().zip(1..).map(|(token, number)| {
        let (ranking, prefix) =
            (report.tree.get_ranking(token.node, report.config), report.tree.get_text(token.node));
        let text = report.mask.format_token(&prefix, &token.get_candidate(report.tree).piece);
        (number, text, ranking.get_final_scores(token.candidate_index).cloned())
    });
    steps.collect()
}

pub fn build_blocks(report: &CaseReport, format: ExportFormat) -> anyhow::Result<Vec<Block>> {
    let (labels, mut passages) =
        (report.list_shown_labels(report.tree.labels), report.list_message_passages());
    passages.extend(
        report
            .iter_sides()
            .map(|(side, transcript)| build_passage(side.get_name().into(), transcript, |_| false)),
    );
    let caption = format!("The baseline and the guided text ({}).", report.format_setup());
    let mut blocks = vec![
        report.build_title("Scores along the texts"),
        Block::Caption(caption),
        Block::Passages(passages),
    ];
    let steps = report.transcripts.each_ref().map(|transcript| list_steps(report, transcript));
    // One Markdown file cannot hold a figure.
    if format == ExportFormat::Markdown {
        for (side, steps) in Side::BOTH.into_iter().zip(&steps) {
            let headings = ["step", "token"]
                .into_iter()
                .chain(labels.iter().map(|label| label.get_name()))
                .map(String::from);
            let rows = steps.iter().map(|(number, text, scores)| {
                let cells = labels
                    .iter()
                    .map(|&label| scores.as_ref().map_or("–".into(), |scores| format_score(scores[label])));
                [number.to_string(), text.clone()].into_iter().chain(cells).collect()
            });
            blocks.extend([
                Block::Heading(side.get_name().into()),
                Block::Table([headings.collect()].into_iter().chain(rows).collect(), vec![0, 1]),
            ]);
        }
    }
    for &label in &labels {
        let series = Side::BOTH.into_iter().zip(&steps).map(|(side, steps)| {
            let points = steps.iter().filter_map(|(number, _, scores)| {
                Some((*number as f64, f64::from(scores.as_ref()?[label]).max(1e-6).log10()))
            });
            (side.get_name().to_lowercase(), Series::Line(points.collect()))
        });
        let caption = format!("The classifier's {} score at each step.", label.get_name());
        let figure =
            Figure::new(caption, &Chart::new("step", &format!("log10 of {}", label.get_name()), series));
        blocks
            .push(Block::Figure(figure.map_err(|error| anyhow::anyhow!("cannot draw the figure: {error}"))?));
    }
    blocks.extend(report.build_method_section(&[report.config], ""));
    Ok(blocks)
}

pub fn build_rows(report: &CaseReport) -> Vec<Vec<String>> {
    let labels = report.tree.labels;
    let rows = report.iter_sides().flat_map(|(side, transcript)| {
        list_steps(report, transcript).into_iter().map(move |(number, text, scores)| {
            build_score_row(
                [side.get_name().to_lowercase(), number.to_string(), escape_cell(text)],
                scores.as_ref(),
                labels,
            )
        })
    });
    [build_headings(&["transcript", "step", "token"], labels)].into_iter().chain(rows).collect()
}
