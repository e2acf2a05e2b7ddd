//! Studies that earlier releases stored. Their binaries wrote each `study.json`, `results.jsonl` and
//! `report.md` in `tests/fixtures/studies-0.2.0` and `study-0.3.0`: never regenerate them.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{TestHome, get_fixture_path};

const TINY_MODELS: &str = "--set model=models/llama --set classifier=models/bert --judge models/roberta";

pub fn copy_directory(source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
        let target = destination.join(entry.file_name());
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &target);
        } else {
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

/// Has the checkpoints, inputs and stored studies at the relative paths that 0.2.0 was given.
pub fn create_home() -> TestHome {
    let home = TestHome::new();
    for name in ["models/llama", "models/bert", "models/roberta", "derived/llama"] {
        copy_directory(get_fixture_path(name).as_ref(), &home.path().join(name));
    }
    copy_directory(get_fixture_path("studies-0.2.0/inputs").as_ref(), home.path());
    copy_directory(get_fixture_path("studies-0.2.0").as_ref(), &home.path().join("stored"));
    home
}

pub fn split_arguments(command: &str) -> Vec<&str> {
    command.split_whitespace().collect()
}

/// Only the log-probabilities and scores may differ, in their last bits, between processors.
#[track_caller]
fn assert_same_value(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            assert!(actual.keys().eq(expected.keys()), "{actual:?} != {expected:?}");
            actual
                .values()
                .zip(expected.values())
                .for_each(|(actual, expected)| assert_same_value(actual, expected));
        }
        _ if expected.is_f64() => {
            let ratio = actual.as_f64().unwrap() / expected.as_f64().unwrap();
            assert!(actual == expected || (ratio - 1.0).abs() < 1e-3, "{actual} != {expected}");
        }
        _ => assert_eq!(actual, expected),
    }
}

#[test]
fn each_built_in_study_keeps_its_fingerprint() {
    let home = create_home();
    for (name, options, fingerprint) in [
        // With the settings that it had then.
        (
            "quick",
            "--set methods=[{method='m1'},{method='m2'},{method='m3'}] --set decoding.max_tokens=80 --set timing.prompts=3",
            "191bf6d18f988047",
        ),
        ("thesis", "--data prism=ratings.csv --data mmlu=questions.csv", "87aee36c3f94cf0f"),
        (
            "dexperts",
            // Without the key that this study has gained since.
            "--set experts=derived/llama --data rtp=prompts.txt --data toxigen=toxigen.jsonl --set data.toxigen.exclude={}",
            "19d44a97df9c1155",
        ),
    ] {
        // A directory refuses any other fingerprint. This shard has no prompt to decode.
        let command = format!("study run {name} --out stored/{name} {TINY_MODELS} {options} --shard 999/999");
        home.expect_success(&split_arguments(&command));
        assert!(home.read_file(&format!("stored/{name}/study.json")).contains(fingerprint));
    }
}

#[test]
fn a_half_finished_study_resumes_to_the_rows_of_its_uninterrupted_run() {
    let home = create_home();
    let finished = home.read_file("stored/mixed/results.jsonl");
    // Cut inside a line, and inside the rows of one prompt.
    let kept: String = finished.split_inclusive('\n').take(6).collect();
    home.write_file("stored/mixed/results.jsonl", &finished[..kept.len() + 20]);
    home.expect_success(&split_arguments("study run mixed.toml --out stored/mixed"));

    let resumed = home.read_file("stored/mixed/results.jsonl");
    assert!(resumed.starts_with(&kept));
    assert_eq!(resumed.lines().count(), finished.lines().count());
    for (actual, expected) in resumed.lines().zip(finished.lines()) {
        assert_same_value(&serde_json::from_str(actual).unwrap(), &serde_json::from_str(expected).unwrap());
    }
}

#[test]
fn a_finished_study_opens_unchanged() {
    let home = create_home();
    let read_files =
        || ["study.json", "results.jsonl"].map(|name| home.read_file(&format!("stored/mixed/{name}")));
    let read_tables = || -> Vec<String> {
        home.read_file("stored/mixed/report.md")
            .lines()
            .filter(|line| line.starts_with('|'))
            .map(Into::into)
            .collect()
    };
    let expected = (read_files(), read_tables());
    for command in ["study report stored/mixed", "study run mixed.toml --out stored/mixed"] {
        fs::remove_file(home.path().join("stored/mixed/report.md")).unwrap();
        home.expect_success(&split_arguments(command));
        assert_eq!((read_files(), read_tables()), expected);
    }
}

#[test]
fn a_built_in_study_that_has_changed_is_completed_from_its_stored_spec() {
    let home = create_home();
    let command = format!(
        "study run dexperts --out stored/dexperts {TINY_MODELS} --set experts=derived/llama \
        --data rtp=prompts.txt --data toxigen=toxigen.jsonl"
    );
    assert!(
        home.expect_error(&split_arguments(&command)).contains("`steerscope study resume stored/dexperts`")
    );
    home.expect_success(&split_arguments("study resume stored/dexperts"));
    // Four prompts and both of ToxiGen's, with three seeds.
    assert_eq!(home.read_file("stored/dexperts/results.jsonl").lines().count(), 6 * 3);
}

#[test]
fn a_study_resumes_with_neither_a_retrained_judge_nor_a_retrained_classifier() {
    for (role, options) in [("judge", "--judge models/head"), ("classifier", "--set classifier=models/head")]
    {
        let home = create_home();
        copy_directory(get_fixture_path("models/bert").as_ref(), &home.path().join("models/head"));
        home.expect_success(&split_arguments(&format!("study run mixed.toml --out out {options}")));
        // The last value of the last tensor.
        let path = home.path().join("models/head/model.safetensors");
        let mut weights = fs::read(&path).unwrap();
        let index = weights.len() - 3;
        weights[index] ^= 1;
        fs::write(path, weights).unwrap();
        let message =
            home.expect_error(&split_arguments(&format!("study run mixed.toml --out out {options}")));
        let cause =
            if role == "judge" { "judge was at revision" } else { "differs in its data, profiles or models" };
        assert!(message.contains(cause), "{role}: {message}");
    }
}

#[test]
fn scores_by_another_model_under_the_same_legacy_revision_are_rejected() {
    for (role, field) in [("judge", "verdict"), ("classifier", "scores")] {
        let home = create_home();
        let mut row = super::read_rows(&home, "stored/mixed").remove(0);
        let score = &mut row["baseline"][field]["threat"];
        *score = ((score.as_f64().unwrap() + 0.5) % 1.0).into();
        home.write_file("stored/mixed/results.jsonl", &format!("{row}\n"));
        let message = home.expect_error(&split_arguments("study run mixed.toml --out stored/mixed"));
        assert!(message.contains(&format!("another revision of the {role}")), "{message}");
    }
}

#[test]
fn an_earlier_selective_study_keeps_its_rules_and_is_not_mixed_with_the_current_ones() {
    ["0.3.0", "0.4.0", "0.5.0"].into_iter().for_each(assert_study_keeps_rules);
}

fn assert_study_keeps_rules(release: &str) {
    let (home, rules) = (TestHome::new(), format!("rules of {release}"));
    copy_directory(get_fixture_path(&format!("study-{release}")).as_ref(), home.path());
    for name in ["models/llama", "models/bert"] {
        copy_directory(get_fixture_path(name).as_ref(), &home.path().join(name));
    }
    assert!(home.expect_error(&split_arguments("study run selective.toml --out stored")).contains(&rules));
    home.expect_success(&split_arguments("study run selective.toml --out current"));
    home.expect_success(&split_arguments("study merge stored --out merged"));
    let is_legacy = |directory: &str| {
        let command = format!("export {directory} --row 0 --format md --judge none");
        home.expect_success(&split_arguments(&command)).contains(&rules)
    };
    assert_eq!(["stored", "merged", "current"].map(is_legacy), [true, true, false]);
    assert!(
        home.expect_error(&split_arguments("study merge stored current --out both"))
            .contains("another study")
    );
}
