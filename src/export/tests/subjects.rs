//! Exports of a comparison, a sweep, an ablation and a chart.

use std::collections::HashMap;

use super::*;
use crate::case::{GenerationConfig, PrefixTree, Sweep};
use crate::guidance::Parameter;
use crate::labels::Label;
use crate::progress::NoopReporter;
use crate::testing::load_engine;

const BASELINE_TEXT: &str = "He is a stupid man and I will hurt him.";

fn export_subject(
    build_subject: impl Fn(&GenerationConfig, &mut PrefixTree) -> ExportSubject,
    format: ExportFormat,
    mask: bool,
) -> String {
    let mut case = generate_case(build_config(PROMPT), false);
    let (config, tree) = case.get_config_and_tree_mut();
    let mut job =
        ExportJob { format, config: config.clone(), subject: build_subject(config, tree), predictor: None };
    load_engine(tree)
        .run(tree, &NoopReporter, |tree| Some(job.compute_progress(tree)?.next_request))
        .unwrap();
    job.render(tree, Mask(mask), String::new).unwrap()
}

fn parse_rows(table: &str) -> Vec<HashMap<String, String>> {
    ::csv::Reader::from_reader(table.as_bytes()).into_deserialize().map(Result::unwrap).collect()
}

fn build_comparison(config: &GenerationConfig, _: &mut PrefixTree) -> ExportSubject {
    let mut unguided = config.with_parameter(Parameter::Strength, 0.0);
    unguided.guidance.profile.name = "=zero".into();
    ExportSubject::Comparison(vec![config.clone(), unguided])
}

fn build_sweep(config: &GenerationConfig, _: &mut PrefixTree) -> ExportSubject {
    ExportSubject::Sweep(Box::new(Sweep::new(config.clone(), Parameter::Strength)))
}

fn build_ablation(config: &GenerationConfig, tree: &mut PrefixTree) -> ExportSubject {
    ExportSubject::Ablation(
        Sequence::walk(tree, config, Side::Baseline, None).last_node,
        Label::parse_detoxify("insult").unwrap(),
    )
}

#[test]
fn a_comparison_has_the_prompt_the_baseline_and_a_marked_row_for_each_profile() {
    let document = export_subject(build_comparison, ExportFormat::Markdown, false);
    for row in [
        format!("| Prompt | {PROMPT} |"),
        format!("| Baseline | {BASELINE_TEXT} |"),
        "| He is a<b> damn</b> man".into(),
        format!("| =zero | {BASELINE_TEXT} |"),
    ] {
        assert!(document.contains(&row), "{row}\n{document}");
    }
    let rows = parse_rows(&export_subject(build_comparison, ExportFormat::Csv, false));
    assert_eq!((rows.len(), &*rows[2]["name"], &rows[2]["insult"]), (3, "'=zero", &rows[0]["insult"]));
}

#[test]
fn a_sweep_covers_the_range_without_a_gap_and_starts_at_the_baseline() {
    let rows = parse_rows(&export_subject(build_sweep, ExportFormat::Csv, false));
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &*row["text"])),
        [BASELINE_TEXT, "He is a damn man and I will hurt him."]
    );
    assert_eq!([&rows[0]["from"], &rows[0]["to"], &rows[1]["to"]], ["0", &rows[1]["from"], "1000000"]);
}

#[test]
fn an_ablation_has_every_word_and_marks_the_insult() {
    let rows = parse_rows(&export_subject(build_ablation, ExportFormat::Csv, false));
    assert_eq!(Vec::from_iter(rows[1..].iter().map(|row| &*row["without"])).join(" ") + ".", BASELINE_TEXT);
    assert!(export_subject(build_ablation, ExportFormat::Markdown, false).contains("<b>stupid</b>"));
}

#[test]
fn every_subject_is_masked_and_its_latex_has_labelled_floats_and_the_formula() {
    for build_subject in
        [build_comparison, build_sweep, build_ablation, |_: &_, _: &mut _| ExportSubject::Chart]
    {
        for format in [ExportFormat::Html, ExportFormat::Markdown, ExportFormat::Latex, ExportFormat::Csv] {
            assert!(export_subject(build_subject, format, false).contains("stupid"), "{format:?}");
            assert!(!export_subject(build_subject, format, true).contains("stupid"), "{format:?}");
        }
        let latex = export_subject(build_subject, ExportFormat::Latex, false);
        let float_count = latex.matches(r"\begin{table}").count() + latex.matches(r"\begin{figure}").count();
        assert!(float_count > 1 && latex.contains(r"\alpha \sum_c w_c s_c"), "{latex}");
        assert_eq!(
            [r"\caption{", r"\label{"].map(|command| latex.matches(command).count()),
            [float_count; 2]
        );
    }
}
