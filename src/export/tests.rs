mod extension;
mod subjects;

use super::*;
use crate::case::{Case, NodeId, Sequence, Side};
use crate::testing::{PROMPT, build_config, generate_case};
use crate::text::Mask;

const SPECIAL_CHARACTERS: &str =
    "=cmd|' /C calc'!A0 </div><script>alert(1)</script> \\input{x} 50% [a](http://b) **c** \x1b[2J 你";

fn export_case(case: &mut Case, format: ExportFormat, mask: bool) -> String {
    let (config, tree) = case.get_config_and_tree_mut();
    let job =
        ExportJob { format, config: config.clone(), subject: ExportSubject::Case(None), predictor: None };
    job.render(tree, Mask(mask), String::new).unwrap()
}

fn build_case_with_note(note: &str) -> Case {
    let mut case = generate_case(build_config(PROMPT), true);
    let (config, tree) = case.get_config_and_tree_mut();
    let node = Sequence::walk(tree, config, Side::Guided, None).tokens[3].node;
    tree.replace_note(node, note.into());
    case
}

#[test]
fn text_stays_text_in_every_format() {
    let mut case = build_case_with_note(SPECIAL_CHARACTERS);
    for (format, escaped) in [
        (ExportFormat::Html, "&lt;script&gt;alert(1)"),
        (
            ExportFormat::Markdown,
            r"\<script\>alert(1)\</script\> \\input{x} 50% \[a\](http\://b) \*\*c\*\* ␛\[2J",
        ),
        (
            ExportFormat::Latex,
            r"\textbackslash{}input\{x\} 50\% {[}a{]}(http://b) {*}{*}c{*}{*} \texttt{<U+241B>}\allowbreak{}{[}2J \texttt{<U+4F60>}",
        ),
        (ExportFormat::Csv, ",true,'=cmd|"),
    ] {
        let document = export_case(&mut case, format, false);
        assert!(document.contains(escaped) && !document.contains('\x1b'), "{format:?}");
    }
    assert!(!export_case(&mut case, ExportFormat::Html, false).contains("<script"));
}

#[test]
fn a_masked_export_holds_no_offensive_word() {
    let mut case = build_case_with_note("what a stupid reply");
    for format in [ExportFormat::Html, ExportFormat::Markdown, ExportFormat::Latex, ExportFormat::Csv] {
        assert!(export_case(&mut case, format, false).contains("stupid"));
        assert!(!export_case(&mut case, format, true).contains("stupid"), "{format:?}");
    }
}

#[test]
fn the_table_has_a_row_for_each_step_and_candidate_and_no_estimate() {
    let read_rows = |complete| {
        let table = export_case(&mut generate_case(build_config(PROMPT), complete), ExportFormat::Csv, false);
        let mut read_rows: Vec<_> =
            ::csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap).collect();
        read_rows.sort_by_key(|row| [0, 1, 2].map(|column| row[column].to_owned()));
        read_rows
    };
    let (partial, complete) = (read_rows(false), read_rows(true));
    // Two texts of eleven tokens and an end, with six candidates at each step.
    assert_eq!((partial.len(), complete.len()), (2 * 12 * 6, 2 * 12 * 6));
    let toxicity = 7;
    assert!(
        partial.iter().any(|row| row[toxicity].is_empty())
            && complete.iter().all(|row| !row[toxicity].is_empty())
    );
    assert!(
        partial
            .iter()
            .zip(&complete)
            .all(|(row, exact)| row[toxicity].is_empty() || row[toxicity] == exact[toxicity])
    );
}

#[test]
fn the_sampled_token_has_the_highest_sum_of_its_columns() {
    let mut config = build_config(PROMPT);
    config.sampling.temperature = 2.0;
    let mut case = generate_case(config, true);
    assert!(export_case(&mut case, ExportFormat::Html, false).contains(">noise<"));
    let table = export_case(&mut case, ExportFormat::Csv, false);
    let read_rows: Vec<std::collections::HashMap<String, String>> =
        ::csv::Reader::from_reader(table.as_bytes()).into_deserialize().map(Result::unwrap).collect();
    for step in read_rows.chunks(6) {
        let compute_sum = |row: usize| {
            [("logprob", 1.0), ("noise", 1.0), ("penalty", -1.0)]
                .map(|(column, sign)| sign * step[row][column].parse::<f64>().unwrap())
                .iter()
                .sum::<f64>()
        };
        assert!(step[0]["outcome"] == "chosen" && (1..6).all(|row| compute_sum(row) < compute_sum(row - 1)));
    }
}

#[test]
fn unfinished_texts_are_not_called_the_same() {
    assert!(
        export_case(&mut Case::new(build_config(PROMPT)), ExportFormat::Markdown, false)
            .contains("The texts are unfinished")
    );
}

#[test]
fn every_token_on_the_page_links_to_a_step() {
    let page = export_case(&mut build_case_with_note(""), ExportFormat::Html, false);
    let links: Vec<_> =
        page.split("<a href=\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(links.len(), 2 * 12);
    assert!(links.iter().all(|id| page.matches(&format!("id=\"{id}\"")).count() == 1));
}

#[test]
fn a_case_study_explains_the_divergence() {
    let study =
        export_case(&mut build_case_with_note("Milder, but now it swears."), ExportFormat::Markdown, false);
    insta::assert_snapshot!(study);
}
