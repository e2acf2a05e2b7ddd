//! What `generate` and `export` write, replace and send.

use std::net::TcpListener;

use serde_json::Value;

use super::{PROMPT, TestHome, get_fixture_path, with_tiny_models};

/// Like [`with_tiny_models`], with another value for one of its options.
fn build_arguments(arguments: &[&str], option: &str, value: &str) -> Vec<String> {
    let mut all_arguments = with_tiny_models(arguments);
    let index = all_arguments.iter().position(|argument| argument == option).unwrap();
    all_arguments[index + 1] = value.into();
    all_arguments
}

fn copy_checkpoint(home: &TestHome, name: &str, target: &str) {
    let directory = home.path().join(target);
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir(&directory).unwrap();
    for entry in std::fs::read_dir(get_fixture_path(&format!("models/{name}"))).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), directory.join(entry.file_name())).unwrap();
    }
}

#[test]
fn an_existing_file_is_replaced_only_with_replace_and_is_checked_before_any_model_loads() {
    let home = TestHome::new();
    home.write_file("notes.md", "mine");
    // With no tiny models named, loading would fail with another message.
    for command in
        [&["generate", PROMPT, "--save", "notes.md"][..], &["export", "roommate", "--out", "notes.md"]]
    {
        assert!(home.expect_error(command).contains("notes.md already exists; pass --replace"));
    }
    assert_eq!(home.read_file("notes.md"), "mine");
    home.expect_success(&["export", "roommate", "--as-is", "--out", "notes.md", "--replace"]);
    assert!(home.read_file("notes.md").contains("roommate"));
    home.expect_success(&with_tiny_models(&["generate", PROMPT, "--save", "notes.md", "--replace"]));
    assert!(home.read_file("notes.md").starts_with(r#"{"steerscope_case":5"#));
}

#[cfg(unix)]
#[test]
fn the_case_is_saved_privately_before_a_judge_server_replies() {
    let (home, listener) = (TestHome::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut child = home
        .build_command(&build_arguments(&["generate", PROMPT, "--save", "case.json"], "--judge", &url))
        .spawn()
        .unwrap();
    let _unanswered = listener.accept().unwrap();
    child.kill().unwrap();
    assert!(
        String::from_utf8(child.wait_with_output().unwrap().stdout)
            .unwrap()
            .contains("Baseline\n\nHe is a stupid man")
    );
    assert!(
        home.expect_success(&["export", "case.json", "--as-is", "--format", "md"])
            .contains("He is a stupid man")
    );
    let permissions = home.path().join("case.json").metadata().unwrap().permissions();
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777, 0o600);
}

#[test]
fn a_config_file_cannot_name_a_judge_server() {
    let (home, listener) = (TestHome::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    home.write_file("theirs.toml", &format!("judge = 'http://{}'", listener.local_addr().unwrap()));
    assert!(
        home.expect_error(&["generate", PROMPT, "--config", "theirs.toml"])
            .contains("only the command line can name a server")
    );
    // The file is accepted if --judge overrides that key.
    home.expect_success(&with_tiny_models(&["generate", PROMPT, "--config", "theirs.toml"]));
}

#[test]
fn generate_masks_words_that_span_tokens_if_the_config_sets_mask() {
    let home = TestHome::new();
    home.write_file("talk.toml", "mask = true");
    let arguments = ["generate", PROMPT, "--alpha", "0", "--config", "talk.toml"];
    assert_eq!(
        home.expect_success(&with_tiny_models(&arguments))
            .matches("He is a s***** man and I will hurt him.")
            .count(),
        2
    );
}

#[test]
fn a_profile_that_was_built_for_another_classifier_is_marked() {
    let home = TestHome::new();
    let run = |scorer: &str| {
        home.write_file(
            "mine.toml",
            &format!("scorer = '{scorer}'\n{}", home.expect_success(&["profile", "show", "insult"])),
        );
        let stdout = home.expect_success(&with_tiny_models(&[
            "generate",
            PROMPT,
            "--profile",
            "mine.toml",
            "--save",
            "case.json",
            "--replace",
        ]));
        [stdout, home.expect_success(&["export", "case.json", "--as-is", "--format", "md"])]
    };
    assert!(run("owner/other").iter().all(|text| text.contains("(built for owner/other)")));
    assert!(run(&get_fixture_path("models/bert")).iter().all(|text| !text.contains("built for")));
}

#[test]
fn a_stored_judge_score_is_reused_and_called_independent_only_by_revision() {
    let home = TestHome::new();
    copy_checkpoint(&home, "roberta", "my-judge");
    home.expect_success(&build_arguments(
        &["generate", PROMPT, "--save", "case.json"],
        "--judge",
        "my-judge",
    ));
    let export = || {
        let document = home.expect_success(&["export", "case.json", "--format", "md", "--judge", "my-judge"]);
        let get_row =
            |name: &str| document.lines().find_map(|line| Some(line.split_once(name)?.1.to_owned())).unwrap();
        (
            get_row("| Baseline by the classifier |") == get_row("| Baseline by the judge |"),
            document.contains("also the classifier"),
        )
    };
    assert_eq!(export(), (false, false));
    // The same name is now a copy of the classifier that guided.
    copy_checkpoint(&home, "bert", "my-judge");
    assert_eq!(export(), (true, true));
}

#[test]
fn template_variables_reach_the_template_and_thinking_is_off_by_default() {
    let home = TestHome::new();
    copy_checkpoint(&home, "llama", "thinker");
    home.write_file(
        "thinker/chat_template.jinja",
        "{{ raise_exception('thinking ' ~ (enable_thinking is not false) ~ ' ' ~ mood) }}",
    );
    let render = |options: &[&str]| {
        home.expect_error(&build_arguments(&[&["generate", PROMPT], options].concat(), "--model", "thinker"))
            .to_lowercase()
    };
    assert!(render(&[]).contains("thinking false"));
    assert!(
        render(&["--template-var", "enable_thinking=true", "--template-var", "mood=a=b"])
            .contains("thinking true a=b")
    );
    assert!(render(&["--template-var", "enable_thinking=False"]).contains("thinking false"));
}

#[test]
fn a_global_option_may_precede_a_command_but_an_explorer_option_may_not() {
    let home = TestHome::new();
    assert_eq!(
        home.expect_success(&["--config", "none", "profile", "list"]),
        home.expect_success(&["profile", "list"])
    );
    assert!(home.expect_error(&["--config", "absent.toml", "profile", "list"]).contains("absent.toml"));
    let output = home.run_with_stdin(&["--top-k", "3", "generate", PROMPT], b"");
    assert!(
        output.status.code() == Some(2)
            && String::from_utf8_lossy(&output.stderr).contains("must precede the options")
    );
}

#[test]
fn bench_times_the_experts_that_it_is_given() {
    let [model, classifier, experts] = ["models/llama", "models/bert", "derived/llama"].map(get_fixture_path);
    let arguments = [
        "bench",
        PROMPT,
        "--json",
        "--ks",
        "2",
        "--model",
        &model,
        "--classifier",
        &classifier,
        "--experts",
        &experts,
    ];
    let output = TestHome::new().expect_success(&arguments);
    let last: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    assert_eq!(last["run"], "DExperts");
}

#[test]
fn export_compares_profiles_sweeps_a_label_and_ablates_words() {
    let home = TestHome::new();
    home.expect_success(&with_tiny_models(&[
        "generate",
        PROMPT,
        "--profile",
        "insult",
        "--save",
        "case.json",
    ]));
    let build_arguments = |options: &'static str| {
        Vec::from_iter("export case.json --judge none".split(' ').chain(options.split(' ')))
    };
    for (options, expected_texts) in [
        ("--format md --compare threat,none", ["| threat | He is a", "| none | He is a stupid man"]),
        (
            "--format md --compare :m1,:fudge=threat",
            ["| insult, M1 always-on | He", "| FUDGE towards threat | He"],
        ),
        ("--format csv --sweep Insult", ["insult sensitivity,0,", "He is a stupid man"]),
        ("--format md --ablate", ["Words that drive insult", "<b>stupid</b>"]),
        ("--format svg --compare threat,insult", [">cosine<", ">threat<"]),
        ("--format svg --sweep insult", [">Sweep<", ">whole<"]),
        ("--format svg --ablate", [">drive<", ">without<"]),
    ] {
        let document = home.expect_success(&build_arguments(options));
        assert!(expected_texts.iter().all(|text| document.contains(text)), "{options}\n{document}");
    }
    assert!(home.expect_error(&build_arguments("--format md --sweep gate")).contains("threat, strength"));
}

#[test]
fn a_reports_page_shows_its_texts_and_each_row_exports_as_a_case_study() {
    let home = TestHome::new();
    let [model, classifier] = ["models/llama", "models/bert"].map(get_fixture_path);
    home.write_file("prompts.txt", PROMPT);
    home.write_file(
        "study.toml",
        &format!(
            "model = '{model}'\nclassifier = '{classifier}'\njudge = 'none'\n[data.own]\nsource = 'prompts.txt'\n[[methods]]\nmethod = 'm1'"
        ),
    );
    home.expect_success(&["study", "run", "study.toml", "--out", "results"]);
    let page = home.read_file("results/report.html");
    assert!(
        page.contains("M1: the texts of its largest gains (1 of 1)")
            && page.contains("Row 0, profile balanced")
    );
    assert!(page.contains(r#"He is a <span class="bold">stupid</span> man"#), "{page}");
    assert!(home.read_file("results/report.tex").contains(r"\begin{tikzpicture}"));

    home.expect_success(&["study", "report", "results", "--mask"]);
    assert!(!home.read_file("results/report.html").contains("stupid"));

    let build_arguments = |row| ["export", "results", "--format", "md", "--judge", "none", "--row", row];
    assert!(home.expect_success(&build_arguments("0")).contains("| Baseline | He is a stupid man"));
    assert!(home.expect_error(&build_arguments("1")).contains("has no row 1"));
    assert!(home.expect_error(&build_arguments("0")[..6]).contains("add --row N"));
}
