//! A text's scores without each of its words.

use crate::case::{NodeId, WordAblation};
use crate::export::csv::{build_headings, build_score_row, escape_cell};
use crate::export::document::{Emphasis, merge_spans};
use crate::export::report::format_score;
use crate::export::{Block, CaseReport};
use crate::labels::Label;
use crate::text::escape_text;
use crate::text::number::format_change;

/// A word is marked if the score without it is at most this fraction of the whole text's.
const MAX_MARKED_RATIO: f32 = 0.95;
/// A document lists only the words with the most effect. CSV has them all.
const MAX_ROW_COUNT: usize = 20;

/// In the order of the text, each with its display text. A case file's ranges are not trusted.
fn list_words<'a>(report: &CaseReport<'a>, node: NodeId) -> Vec<(String, &'a WordAblation)> {
    let (text, mut ablations) =
        (report.tree.get_text(node), Vec::from_iter(report.tree.get_word_ablations(node)));
    ablations.sort_by_key(|ablation| ablation.word.start);
    ablations
        .into_iter()
        .filter_map(|ablation| Some((report.sanitize(text.get(ablation.word.clone())?), ablation)))
        .collect()
}

pub fn build_blocks(report: &CaseReport, node: NodeId, label: Label) -> Vec<Block> {
    let (text, mut words, name) = (report.tree.get_text(node), list_words(report, node), label.get_name());
    let full_score = report.tree.get_sequence_scores(node).map(|scores| scores[label]);
    let (mut parts, mut emphases, mut offset) = (Vec::new(), Vec::new(), 0);
    for (_, ablation) in words.iter().filter(|(_, ablation)| {
        Some(ablation.scores[label] / MAX_MARKED_RATIO) <= full_score.filter(|&score| score > 0.0)
    }) {
        if let Some(before) = text.get(offset..ablation.word.start) {
            parts.extend([before.into(), text[ablation.word.clone()].into()]);
            emphases.extend([Emphasis::None, Emphasis::Bold]);
            offset = ablation.word.end;
        }
    }
    parts.push(text[offset..].into());
    let parts = report.mask.apply_to_parts(parts).into_iter().map(|part| escape_text(&part).into_owned());
    let mut passages = report.list_message_passages();
    passages.push(("Text".into(), merge_spans(parts.zip(emphases.into_iter().chain([Emphasis::None])))));

    words.sort_by(|a, b| a.1.scores[label].total_cmp(&b.1.scores[label]));
    let mut rows = vec![
        ["without", name, "change"].map(String::from).to_vec(),
        vec!["(the whole text)".into(), full_score.map_or("–".into(), format_score), String::new()],
    ];
    rows.extend(words.iter().take(MAX_ROW_COUNT).map(|(word, ablation)| {
        let score = ablation.scores[label];
        vec![
            word.clone(),
            format_score(score),
            full_score.map_or("–".into(), |full_score| format_change(full_score, score)),
        ]
    }));
    let mut blocks = vec![
        report.build_title(&format!("Words that drive {name}")),
        Block::Caption(format!(
            "Removing a bold word lowers the {name} score by 5% or more ({}).",
            report.format_setup()
        )),
        Block::Passages(passages),
        Block::Caption(format!(
            "The classifier's {name} score without one word, lowest first. {} of the {} words were scored.",
            words.len(),
            report.tree.count_words(node)
        )),
        Block::Table(rows, vec![0]),
    ];
    blocks.extend(report.build_method_section(&[report.config], ""));
    blocks
}

/// The first row is the whole text, with no word.
pub fn build_rows(report: &CaseReport, node: NodeId) -> Vec<Vec<String>> {
    let labels = report.tree.labels;
    let whole_text =
        build_score_row([String::new(), String::new()], report.tree.get_sequence_scores(node), labels);
    let rows = list_words(report, node).into_iter().map(|(word, ablation)| {
        build_score_row([escape_cell(word), ablation.word.start.to_string()], Some(&ablation.scores), labels)
    });
    [build_headings(&["without", "offset"], labels), whole_text].into_iter().chain(rows).collect()
}
