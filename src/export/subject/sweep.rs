//! The distinct guided texts over the range of one parameter.

use crate::case::{Sweep, SweepStatus, Transcript};
use crate::export::csv::{build_headings, build_score_row, escape_cell, format_optional};
use crate::export::sections::{build_passage, build_text_table};
use crate::export::{Block, CaseReport};

fn list_transcripts(report: &CaseReport, sweep: &Sweep) -> Vec<Transcript> {
    sweep
        .segments
        .iter()
        .map(|segment| Transcript::new(report.tree, segment.sequence.clone(), report.mask))
        .collect()
}

pub fn build_blocks(report: &CaseReport, sweep: &Sweep) -> Vec<Block> {
    let (parameter, transcripts, mut passages) =
        (sweep.parameter, list_transcripts(report, sweep), report.list_message_passages());
    let names = Vec::from_iter(sweep.segments.iter().map(|segment| {
        format!(
            "{} to {}",
            parameter.format_value(segment.interval.from),
            parameter.format_value(segment.interval.to)
        )
    }));
    let texts = names.iter().zip(&transcripts);
    passages
        .extend(texts.clone().map(|(name, transcript)| build_passage(name.clone(), transcript, |_| false)));
    let coverage = match sweep.status {
        SweepStatus::Finished => "Every guided text".into(),
        _ => format!(
            "Unfinished: the guided texts for {:.0}% of the range",
            (100.0 * sweep.get_coverage()).floor()
        ),
    };
    let guidance = report.sanitize(&report.config.format_guidance());
    let mut blocks = vec![
        report.build_title(&format!("Sweep of the {parameter}")),
        Block::Caption(format!(
            "{coverage} as the {parameter} rises ({guidance}; {}). Bold marks what guidance chose.",
            report.format_setup()
        )),
        Block::Passages(passages),
        Block::Caption(format!("The classifier's scores of the text at each {parameter}, from 0 to 1.")),
        build_text_table(
            &report.list_shown_labels(report.tree.labels),
            texts.map(|(name, transcript)| (name.as_str(), transcript, transcript.get_final_scores())),
        ),
    ];
    blocks.extend(report.build_method_section(&[report.config], ""));
    blocks
}

pub fn build_rows(report: &CaseReport, sweep: &Sweep) -> Vec<Vec<String>> {
    let labels = report.tree.labels;
    let rows = sweep.segments.iter().zip(list_transcripts(report, sweep)).map(|(segment, transcript)| {
        let cells = [
            escape_cell(sweep.parameter.to_string()),
            segment.interval.from.to_string(),
            segment.interval.to.to_string(),
            escape_cell(report.sanitize(&transcript.get_text())),
            transcript.len().to_string(),
            format_optional(transcript.perplexity),
        ];
        build_score_row(cells, transcript.get_final_scores(), labels)
    });
    [build_headings(&["parameter", "from", "to", "text", "tokens", "perplexity"], labels)]
        .into_iter()
        .chain(rows)
        .collect()
}
