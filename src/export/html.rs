//! One self-contained page. It has no script: a token is a link, and CSS shows its step.

use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;

use super::CaseReport;
use super::report::CAVEAT;
use crate::case::{SelectedToken, SelectionReason, Side, Transcript};
use crate::labels::Label;
use crate::presentation::CandidateRow;
use crate::text::number::format_significant;
use crate::text::{escape_text, format_token};

#[derive(Serialize)]
struct StepView {
    id: String,
    heading: String,
    note: String,
    rows: Vec<CandidateView>,
}

#[derive(Serialize)]
struct CandidateView {
    cells: Vec<String>,
    outcome: &'static str,
    open: bool,
    title: String,
    summary: String,
    /// The label, the width in per cent, and the formatted value.
    bars: Vec<(&'static str, u32, String)>,
    flips: Vec<String>,
}

pub fn render(report: &CaseReport) -> Result<String, minijinja::Error> {
    // The two texts share their steps before the divergence.
    let shared_step_count =
        report.find_divergence().unwrap_or(report.transcripts[Side::Guided as usize].len());
    let is_own_step = |side: Side, index: usize| side == Side::Guided || index >= shared_step_count;
    let format_id = |side: Side, index: usize| {
        format!("{}{}", if side == Side::Baseline && is_own_step(side, index) { 'b' } else { 'g' }, index + 1)
    };

    let build_transcript = |(side, transcript): (Side, &Transcript)| {
        let interventions = report.find_interventions(side);
        let build_token = |(index, (token, part)): (usize, (&SelectedToken, &String))| {
            let deciding_step = transcript.sequence.find_deciding_step(index);
            let intervention = interventions.iter().find(|intervention| intervention.step == deciding_step);
            let class = match (transcript.sequence.tokens[deciding_step].reason, intervention) {
                (SelectionReason::Forced, _) => "forced",
                (SelectionReason::Guided, _) => "steered",
                (SelectionReason::Unguided, Some(intervention)) if intervention.is_cause => {
                    "suppressed cause"
                }
                (SelectionReason::Unguided, Some(_)) => "suppressed",
                (SelectionReason::Unguided | SelectionReason::Prefix, _) => "",
            };
            let piece = &token.get_candidate(report.tree).piece;
            let text = if part.is_empty() && piece.ends_text() {
                format_token(piece)
            } else {
                escape_text(part).replace('\n', "↵\n")
            };
            let has_note = !report.tree.get_note(token.node).is_empty();
            json!({"id": format_id(side, index), "text": text, "class": class, "noted": has_note})
        };
        let tokens =
            transcript.sequence.tokens.iter().zip(&transcript.token_texts).enumerate().map(build_token);
        json!({"name": side.get_name(), "figures": transcript.format_statistics(), "ending": transcript.sequence.finish_reason.get_name(), "tokens": tokens.collect::<Vec<_>>()})
    };
    let steps = report.iter_sides().flat_map(|(side, transcript)| {
        let links =
            transcript.sequence.tokens.iter().enumerate().filter(move |(index, _)| is_own_step(side, *index));
        links.map(move |(index, &token)| build_step(report, token, format_id(side, index)))
    });
    let target = report.iter_sides().find_map(|(side, transcript)| {
        Some(format_id(
            side,
            transcript
                .sequence
                .iter_nodes()
                .position(|node| Some(node) == report.target.map(|target| target.node))?,
        ))
    });
    let page = json!({
        "conversation": report.list_messages(),
        "texts": report.iter_sides().map(build_transcript).collect::<Vec<_>>(),
        "findings": report.format_findings(),
        "scores": report.build_score_tables(),
        "settings": report.list_settings(&[report.config]),
    "formula": report.config.guidance.method.get_info().formula.text,
        "headings": report.list_headings(&report.list_shown_labels(report.tree.labels)),
        "first": target.unwrap_or(format_id(Side::Guided, report.find_divergence().unwrap_or(0))),
        "caveat": CAVEAT,
    });
    let variables = minijinja::context! { page => Serde(page), steps => Serde(steps.collect::<Vec<_>>()) };
    // The `.html` extension enables auto-escaping.
    Environment::new().render_named_str("page.html", include_str!("../../assets/page.html"), variables)
}

fn build_step(report: &CaseReport, token: SelectedToken, id: String) -> StepView {
    let step = report.build_step(token);
    let labels = report.list_shown_labels(report.tree.labels);
    let open_index = step.target_index.unwrap_or(step.get_baseline_index());
    let build_candidate = |row: &CandidateRow| {
        let explanation = step.explain(row.index);
        let causes = explanation.list_causes();
        let build_bar = |(label, part): &(Label, f64)| {
            (label.get_name(), (100.0 * (part / causes[0].1).abs()) as u32, format_significant(*part, 3))
        };
        let bars = causes.iter().map(build_bar).collect();
        CandidateView {
            cells: step.format_cells(row, &labels),
            outcome: row.outcome.get_name(),
            open: row.index == open_index,
            summary: explanation.format_paragraph() + &step.format_word_summary(row.index),
            title: explanation.title,
            bars,
            flips: explanation.boundary_sentences,
        }
    };
    StepView {
        id,
        heading: step.format_heading(),
        note: step.format_note(),
        rows: step.rows.iter().map(build_candidate).collect(),
    }
}
