//! CSV tables. A case has a row for each step and candidate of both transcripts.

use super::CaseReport;
use crate::labels::{Label, LabelSet, Scores};

pub fn render(report: &CaseReport) -> Result<String, csv::Error> {
    let word_headings =
        report.config.guidance.method.scores_words().then_some(["word", "window", "lookahead"]);
    let leading_cells = ["transcript", "step", "token_id", "token", "base_rank", "guided_rank", "logprob"];
    let trailing_cells = [
        "penalty",
        "outcome",
        "taken",
        "note",
        "fast",
        "expert_logprob",
        "anti_expert_logprob",
        "shift",
        "noise",
    ];
    let mut rows = vec![build_headings(&leading_cells, report.tree.labels)];
    rows[0].extend(trailing_cells.into_iter().chain(word_headings.into_iter().flatten()).map(String::from));
    for (side, transcript) in report.iter_sides() {
        for &token in &transcript.sequence.tokens {
            let step = report.build_step(token);
            let ranking = step.get_ranking();
            for row in &step.rows {
                let is_selected = row.index == token.candidate_index;
                let leading_cells = [
                    side.get_name().to_lowercase(),
                    step.get_number().to_string(),
                    row.candidate.id.0.to_string(),
                    escape_cell(step.format_label(row.index)),
                    row.candidate.rank.to_string(),
                    format_optional(row.guided_rank),
                    row.candidate.logprob.to_string(),
                ];
                let trailing_cells = [
                    format_optional(row.penalty),
                    row.outcome.get_key().into(),
                    is_selected.to_string(),
                    format_optional(is_selected.then(|| escape_cell(step.format_note()))),
                    report.config.context.fast.to_string(),
                    format_optional(row.shift.and(row.candidate.expert_logprobs).map(|[expert, _]| expert)),
                    format_optional(
                        row.shift.and(row.candidate.expert_logprobs).map(|[_, anti_expert]| anti_expert),
                    ),
                    format_optional(row.shift),
                    format_optional(row.noise),
                ];
                let word_cells = ranking.get_word_evidence(row.index).into_iter().flat_map(|evidence| {
                    let lookahead = evidence.lookahead.as_ref().map_or("", |(text, _)| text);
                    [
                        step.format_piece(&evidence.word),
                        report.sanitize(&evidence.window),
                        report.sanitize(lookahead),
                    ]
                });
                let cells = build_score_row(leading_cells, row.scores.as_ref(), report.tree.labels);
                rows.push(
                    cells.into_iter().chain(trailing_cells).chain(word_cells.map(escape_cell)).collect(),
                );
            }
        }
    }
    render_rows(&rows)
}

/// Text cells must be escaped already.
pub fn render_rows(rows: &[Vec<String>]) -> Result<String, csv::Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row))?;
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}

/// `leading` and then the labels.
pub fn build_headings(leading: &[&'static str], labels: LabelSet) -> Vec<String> {
    leading
        .iter()
        .copied()
        .chain(labels.iter().map(Label::get_key))
        .map(|heading| escape_cell(heading.into()))
        .collect()
}

/// `leading` and then the score of each label.
pub fn build_score_row(
    leading: impl IntoIterator<Item = String>,
    scores: Option<&Scores>,
    labels: LabelSet,
) -> Vec<String> {
    leading
        .into_iter()
        .chain(labels.iter().map(|label| format_optional(scores.map(|scores| scores[label]))))
        .collect()
}

pub fn format_optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A leading apostrophe stops a spreadsheet from parsing a cell as a formula, number or date.
pub fn escape_cell(cell: String) -> String {
    let needs_escape =
        cell.trim_start().starts_with(|first: char| first.is_ascii_digit() || "=+-@'".contains(first));
    if needs_escape { format!("'{cell}") } else { cell }
}
