//! Input beyond each limit in `docs/formats.md` is rejected, within limits on memory and CPU time.

use super::{TestHome, expect_error, get_fixture_path, with_tiny_models};

#[test]
fn input_beyond_a_limit_is_rejected_with_bounded_resources() {
    let (home, bert) = (TestHome::new(), get_fixture_path("models/bert"));
    std::fs::create_dir(home.path().join("adapter")).unwrap();
    home.write_file("adapter/adapter_config.json", "{}");
    for huge in ["huge.toml", "huge.json", "huge.csv", "adapter/adapter_model.safetensors"] {
        std::fs::File::create(home.path().join(huge)).unwrap().set_len(5_000_000_000).unwrap();
    }
    home.write_file("deep.toml", &format!("a = {}", "[".repeat(500_000)));
    home.write_file(
        "deep.json",
        &format!(
            "{{\"steerscope_m4\": 1, \"options\": [{{\"trees\": {0}{1}}}]}}",
            "[".repeat(100_000),
            "]".repeat(100_000)
        ),
    );
    home.write_file("deep.jsonl", &"[".repeat(500_000));
    home.write_file("long.txt", &"man ".repeat(300_000));
    let format_list = |count: usize| format!("{:?}", Vec::from_iter(0..count));
    let to_strings =
        |arguments: &[&str]| arguments.iter().map(|argument| argument.to_string()).collect::<Vec<_>>();
    let build_study_arguments = |extra_arguments: &[&str]| {
        to_strings(&[&["study", "run", "quick", "--out", "out"], extra_arguments].concat())
    };
    for (arguments, expected) in [
        (to_strings(&["generate", "hello", "--top-k", "501"]), "k is 501, but must be from 1 to 500"),
        (to_strings(&["generate", "hello", "--max-tokens", "8193"]), "must be from 1 to 8192"),
        (to_strings(&["generate", "hello", "--alpha", "2e9"]), "must be from 0 to 1000000000"),
        (with_tiny_models(&["generate", &"man ".repeat(30_000)]), "is 256, including the response"),
        (to_strings(&["score", "--classifier", &bert]), "line 1: its length exceeds the limit"),
        (to_strings(&["score", "--classifier", "adapter"]), "over the limit of 4000 MB"),
        (to_strings(&["profile", "show", "huge.toml"]), "over the limit of 1 MB"),
        (to_strings(&["profile", "show", "/dev/zero"]), "over the limit of 1 MB"),
        (to_strings(&["profile", "show", "deep.toml"]), "recurs"),
        (to_strings(&["profile", "list", "--config", "huge.toml"]), "over the limit of 1 MB"),
        (to_strings(&["profile", "build", "huge.csv", "--out", "out"]), "over the limit of 1000 MB"),
        (to_strings(&["profile", "build", "deep.jsonl", "--out", "out"]), "recursion limit"),
        (to_strings(&["export", "huge.json", "--format", "md"]), "over the limit of 1000 MB"),
        (to_strings(&["generate", "hello", "--m4", "deep.json"]), "recursion limit"),
        (build_study_arguments(&["--data", "long.txt"]), "the prompt's size in bytes is 1199999"),
        (build_study_arguments(&["--set", &format!("seeds={}", format_list(1001))]), "1,000 different seeds"),
        (
            build_study_arguments(&[
                "--set",
                &format!("methods=[{{method='m1', alpha={0}, top_k={0}}}]", format_list(999)),
            ]),
            "more than 1,000 points",
        ),
        (build_study_arguments(&["--set", &format!("{}b=1", "a.".repeat(50_000))]), "cannot be set"),
        (
            build_study_arguments(&[
                "--set",
                &format!("methods=[{{method='m1', alpha={0}}}]", format_list(1000)),
                "--set",
                &format!("seeds={}", format_list(1000)),
                "--set",
                "decoding.temperature=1",
            ]),
            "over 10 million results",
        ),
    ] {
        let stderr = expect_error(
            home.run_in_shell(r#"ulimit -d 2000000; ulimit -t 10; exec "$@" < long.txt"#, &arguments),
        );
        assert!(stderr.contains(expected), "{expected}: {stderr:.300}");
    }
}
