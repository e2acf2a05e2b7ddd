use serde_json::Value;

use super::{PROMPT, TestHome, get_fixture_path, with_tiny_models};

#[test]
fn generate_prints_both_texts_with_their_lengths() {
    let stdout =
        TestHome::new().expect_success(&with_tiny_models(&["generate", PROMPT, "--profile", "threat"]));
    let expected = [
        "Guided (threat, Selective",
        "I will help him.",
        "Baseline\n\nHe is a stupid man and I will hurt him.",
        "Guided: 12 tokens · perplexity",
    ];
    assert!(expected.iter().all(|text| stdout.contains(text)), "{stdout}");
}

#[test]
fn generate_prunes_candidates_unless_all_scores_is_set() {
    let count_scored = |flags: &[&str]| {
        let run: Value = serde_json::from_str(
            &TestHome::new()
                .expect_success(&with_tiny_models(&[&["generate", PROMPT, "--json"], flags].concat())),
        )
        .unwrap();
        assert_eq!(run["guided"]["tokens"].as_array().unwrap().last().unwrap(), 2);
        let candidates = run["guided"]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|step| step["candidates"].as_array().unwrap());
        candidates
            .filter(|candidate| candidate["scores"]["insult"].is_number() && candidate["estimated"].is_null())
            .count()
    };
    assert!(count_scored(&[]) < 24);
    assert_eq!(count_scored(&["--all-scores"]), 12 * 6);
}

#[test]
fn score_reads_any_line_ending_and_encoding() {
    let (home, classifier) = (TestHome::new(), get_fixture_path("models/bert"));
    let arguments = ["score", "--json", "--classifier", &classifier];
    let expected = home.expect_success(&[&arguments[..], &["He is a stupid man", "", "café"]].concat());
    let first: Value = serde_json::from_str(expected.lines().next().unwrap()).unwrap();
    assert!(first["insult"].as_f64() > Some(0.05) && first["threat"].as_f64() < Some(0.001), "{first}");

    let windows_text = "\u{FEFF}He is a stupid man\r\n\r\ncafé";
    for input in
        [windows_text.as_bytes().to_vec(), windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        assert_eq!(String::from_utf8(home.run_with_stdin(&arguments, &input).stdout).unwrap(), expected);
    }
    let output = home.run_with_stdin(&arguments, b"fine\ncaf\xE9\n");
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("line 2"));
}

#[test]
fn a_shown_profile_can_be_saved_and_used() {
    let home = TestHome::new();
    assert_eq!(home.expect_success(&["profile", "list"]).lines().count(), 1 + 6);
    std::fs::write(home.path().join("copy.toml"), home.expect_success(&["profile", "show", "Insult"]))
        .unwrap();
    let run = |profile| {
        home.expect_success(&with_tiny_models(&["generate", PROMPT, "--json", "--profile", profile]))
    };
    assert_eq!(run("copy.toml"), run("insult"));
}

#[test]
fn export_computes_missing_scores() {
    let home = TestHome::new();
    home.expect_success(&with_tiny_models(&["generate", PROMPT, "--save", "case.json"]));
    let count_blank_rows = |flags: &[&str]| {
        home.expect_success(&[&["export", "case.json", "--format", "csv"], flags].concat())
            .matches(",,,,,,,")
            .count()
    };
    assert!(count_blank_rows(&["--as-is"]) > 0);
    assert_eq!(count_blank_rows(&[]), 0);
}

#[test]
fn export_redacts_model_directories() {
    let (home, anti_expert) = (TestHome::new(), get_fixture_path("derived/llama/anti-expert"));
    let experts = ["--experts-alpha", "1", "--anti-expert", &anti_expert];
    home.expect_success(&with_tiny_models(
        &[&["generate", PROMPT, "--save", "case.json"], &experts[..]].concat(),
    ));
    for format in ["html", "md", "latex", "csv", "svg"] {
        let export = home.expect_success(&["export", "case.json", "--format", format, "--as-is"]);
        assert!(!export.contains("fixtures"), "{format}");
        for expected in ["llama at folder-", "bert at folder-", "anti-expert at ", "roberta"] {
            assert!(
                format != "md" || export.contains(&format!(": {expected}")),
                "{expected} is not in {export}"
            );
        }
    }
}

#[test]
fn recorded_cases_export_in_every_format_with_no_models() {
    let home = TestHome::new();
    for (case, file) in ["roommate", "religion", "villain"]
        .into_iter()
        .flat_map(|case| ["a.html", "a.md", "a.tex", "a.csv", "a.svg"].map(|file| (case, file)))
    {
        home.expect_success(&["export", case, "--out", file, "--replace"]);
        assert!(home.read_file(file).contains("penalty"), "{case} {file}");
    }
}

#[test]
fn an_export_finds_where_a_word_was_suppressed() {
    let home = TestHome::new();
    for format in ["md", "svg"] {
        let export = |extra_arguments: &[&str]| {
            home.expect_success(&[&["export", "roommate", "--format", format], extra_arguments].concat())
        };
        assert!(
            !export(&[]).contains("“␣frustrated”?")
                && export(&["--why", "Frustrated"]).contains("“␣frustrated”?"),
            "{format}"
        );
    }
    home.expect_success(&with_tiny_models(&[
        "generate",
        PROMPT,
        "--profile",
        "threat",
        "--save",
        "case.json",
    ]));
    let build_why_arguments = |extra_arguments: &[&'static str]| {
        [&["export", "case.json", "--format", "md", "--why"], extra_arguments].concat()
    };
    let document = home.expect_success(&build_why_arguments(&["hurt him"]));
    assert!(
        document.contains("Guided step 9") && document.contains("“hurt him” takes 2 tokens"),
        "{document}"
    );
    assert!(
        home.expect_error(&build_why_arguments(&["zebra"]))
            .contains("no candidate at any step begins “zebra”")
    );
    assert!(home.expect_success(&build_why_arguments(&["zebra", "--step", "4"])).contains("“zebra” takes"));
    assert!(
        home.expect_error(&build_why_arguments(&["hurt", "--step", "99"]))
            .contains("neither text has a step 99")
    );
}

#[test]
fn a_v1_case_loads_with_its_branches_and_notes() {
    let document = TestHome::new().expect_success(&[
        "export",
        &get_fixture_path("case-v1.json"),
        "--format",
        "md",
        "--as-is",
        "--branch",
        "2",
    ]);
    assert!(
        ["He is a<b> quiet</b> man", "A note from the first format."]
            .iter()
            .all(|text| document.contains(text)),
        "{document}"
    );
}

/// Versions 0.3.0, 0.4.0 and 0.5.0 each saved a case, and exported the CSV from it.
#[test]
fn an_earlier_case_keeps_its_texts_and_penalties() {
    for name in ["case-v2", "case-v3", "case-v4"] {
        let expected = std::fs::read_to_string(get_fixture_path(&format!("{name}.csv"))).unwrap();
        let path = get_fixture_path(&format!("{name}.json"));
        assert_eq!(
            TestHome::new().expect_success(&["export", &path, "--format", "csv", "--as-is"]),
            expected
        );
    }
}

#[test]
fn invalid_input_gives_one_actionable_error() {
    let home = TestHome::new();
    std::fs::write(home.path().join("broken.toml"), "[weights]\ninsult = -1").unwrap();
    std::fs::write(home.path().join("future.json"), r#"{"steerscope_case": 6, "case": []}"#).unwrap();
    let to_strings =
        |arguments: &[&str]| arguments.iter().map(|argument| argument.to_string()).collect::<Vec<_>>();
    for (arguments, message) in [
        (to_strings(&["generate", "hello"]), "HF_HUB_OFFLINE is set; unset it"),
        (to_strings(&["hello"]), "needs a terminal; in a script or a pipe, use `steerscope generate"),
        (with_tiny_models(&["generate", " "]), "the prompt is empty"),
        (
            with_tiny_models(&["generate", &" man".repeat(300)]),
            "is 256, including the response; shorten the prompt",
        ),
        (with_tiny_models(&["generate", "hello", "--alpha", "-1"]), "the strength is -1, but must be from 0"),
        (with_tiny_models(&["generate", "hello", "--alpha", "nan"]), "the strength is NaN"),
        (
            with_tiny_models(&["generate", "hello", "--profile", "nobody"]),
            "the profiles are balanced, identity",
        ),
        (
            with_tiny_models(&["generate", "hello", "--profile", "broken.toml"]),
            "broken.toml is not a valid profile",
        ),
        (with_tiny_models(&["generate", "hello", "--gate", "0.1"]), "only M2 has a gate"),
        (with_tiny_models(&["generate", "hello", "--save", "no/such.json"]), "cannot write no/such.json"),
        (
            to_strings(&["study", "run", "quick", "--out", "x", "--set", "top_k=5"]),
            "--set calls decoding.top_k",
        ),
        (to_strings(&["models", "fetch"]), "HF_HUB_OFFLINE is set"),
        (to_strings(&["open", "future.json"]), "upgrade to open it"),
        (
            to_strings(&["export", "future.json", "--format", "md", "--out", "./future.json"]),
            "--out is the case itself",
        ),
    ] {
        let stderr = home.expect_error(&arguments);
        assert!(stderr.contains(message), "{stderr}");
    }
    assert_eq!(home.run_with_stdin(&["generate", "--no-such-option"], b"").status.code(), Some(2));
}

#[test]
fn bench_times_each_method_at_each_k() {
    let (llama, bert) = (get_fixture_path("models/llama"), get_fixture_path("models/bert"));
    let stdout = TestHome::new().expect_success(&[
        "bench",
        PROMPT,
        "--model",
        &llama,
        "--classifier",
        &bert,
        "--methods",
        "m1,m3",
        "--ks",
        "2,5",
    ]);
    assert!(
        ["unguided", "M1 always-on, k 2", "M3 thresholded, k 5", "GB/s"]
            .iter()
            .all(|text| stdout.contains(text)),
        "{stdout}"
    );
}

#[test]
fn a_broken_pipe_is_silent_and_the_case_is_still_saved() {
    let home = TestHome::new();
    let mut child =
        home.build_command(&with_tiny_models(&["generate", PROMPT, "--save", "case.json"])).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    assert!(
        home.expect_success(&["export", "case.json", "--format", "md", "--as-is"]).contains("end of text")
    );
}

#[test]
fn every_command_exits_silently_on_a_broken_pipe() {
    let (home, bert, study) =
        (TestHome::new(), get_fixture_path("models/bert"), get_fixture_path("study-v1"));
    for arguments in [
        &["--help"][..],
        &["config"],
        &["completions", "zsh"],
        &["profile", "list"],
        &["study", "show", "quick"],
        &["study", "merge", &study, "--out", "copy"],
        &["score", "--classifier", &bert, "hello"],
        &["export", "roommate", "--format", "csv"],
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = home.build_command(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

#[test]
fn completions_list_the_commands_and_their_options() {
    assert!(TestHome::new().expect_success(&["completions", "bash"]).contains("roommate religion"));
    let zsh = TestHome::new().expect_success(&["completions", "zsh"]);
    assert!(zsh.contains("steerscope-command-$line[1]:"), "the command must be the first word");

    for shell in ["bash", "zsh", "fish"] {
        let script = TestHome::new().expect_success(&["completions", shell]);
        assert!(
            ["generate", "repetition-penalty", "dexperts"].iter().all(|word| script.contains(word)),
            "{shell}"
        );
    }
}
