//! Fault injection: saved data survives, and the terminal is restored.

use super::terminal::PtyProcess;
use super::{BINARY, PROMPT, TestHome, expect_error, get_fixture_path, wait_until, with_tiny_models};

/// Limits files to 4 KB. With SIGXFSZ ignored, the write fails as it does on a full disk.
const FULL_DISK: &str = r#"trap '' XFSZ; ulimit -f 8; exec "$@""#;
/// With the same limit, SIGXFSZ kills the process in the middle of the write.
const KILL_DURING_WRITE: &str = r#"ulimit -c 0; ulimit -f 8; exec "$@""#;

#[test]
fn a_full_disk_or_a_kill_during_a_save_leaves_the_previous_file_intact() {
    let (home, arguments) =
        (TestHome::new(), with_tiny_models(&["generate", PROMPT, "--save", "case.json", "--replace"]));
    home.expect_success(&with_tiny_models(&["generate", "Say hello.", "--save", "case.json"]));
    let previous = home.read_file("case.json");
    let full = home.run_in_shell(FULL_DISK, &arguments);
    assert!(String::from_utf8_lossy(&full.stdout).contains("hurt him"), "the text is still printed");
    assert!(expect_error(full).contains("cannot write case.json"));
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 1);
    assert_eq!(home.run_in_shell(KILL_DURING_WRITE, &arguments).status.code(), None);
    assert!(home.read_file("case.json") == previous);
    assert!(
        expect_error(
            home.run_in_shell(r#"exec "$@" > /dev/full"#, &["export", "roommate", "--format", "md"])
        )
        .contains("No space left")
    );
}

#[test]
fn a_study_resumes_after_a_full_disk() {
    let home = TestHome::new();
    let [model, classifier] = [("model", "llama"), ("classifier", "bert")]
        .map(|(key, name)| format!("{key}={}", get_fixture_path(&format!("models/{name}"))));
    let build_arguments = |out| {
        let overrides = [
            "--set",
            &model,
            "--set",
            &classifier,
            "--set",
            "timing.prompts=0",
            "--set",
            "decoding.max_tokens=4",
        ];
        [&["study", "run", "quick", "--limit", "2", "--judge", "none", "--out", out], &overrides[..]].concat()
    };
    assert!(
        expect_error(home.run_in_shell(FULL_DISK, &build_arguments("full")))
            .contains("cannot write full/results.jsonl")
    );
    assert!(
        ["full", "plain"]
            .map(|out| home.expect_success(&build_arguments(out)))
            .iter()
            .all(|report| report.contains("threat, M1"))
    );
    assert!(home.read_file("full/results.jsonl") == home.read_file("plain/results.jsonl"));
}

#[test]
fn unwritable_directories_fail_only_the_operations_that_need_them() {
    let home = TestHome::new();
    // Unlike permissions, a file at the path of a directory also blocks root.
    [".config", ".local", ".cache"].into_iter().for_each(|directory| home.write_file(directory, ""));
    home.expect_success(&[
        "profile",
        "build",
        &get_fixture_path("ratings.csv"),
        "--out",
        "people",
        "--classifier",
        &get_fixture_path("models/bert"),
    ]);
    let mut terminal = PtyProcess::spawn(&home, &with_tiny_models(&[PROMPT]));
    terminal.wait_for_text("✓ done").send_keys("#Mine.\r").wait_for_text("autosave failed");
    terminal
        .send_keys("Pmine\r")
        .wait_for_text("cannot write")
        .send_keys("\x1b")
        .wait_for_text("Guided step");
    assert!(
        terminal
            .wait_for_text("q quit")
            .send_keys("Scase.json\r")
            .wait_for_text("Saved the case")
            .send_keys("qq")
            .exits_with_terminal_restored()
    );
    assert!(home.read_file("case.json").contains("Mine."));
}

#[test]
fn concurrent_explorers_do_not_overwrite_each_others_sessions() {
    let home = TestHome::new();
    let mut terminals = ["Say hello.", PROMPT].map(|prompt| {
        let mut terminal = PtyProcess::spawn(&home, &with_tiny_models(&[prompt]));
        terminal.wait_for_text("✓ done").send_keys(&format!("#On {prompt}\r")).wait_for_text("✎ On");
        terminal
    });
    assert!(terminals.iter_mut().all(|terminal| terminal.send_keys("q").exits_with_terminal_restored()));
    let mut terminal = PtyProcess::spawn(&home, &["open", "roommate"]);
    terminal
        .wait_for_text("recorded")
        .send_keys("Ohello\r")
        .wait_for_text("On Say hello.")
        .send_keys("Oneighbour\r")
        .wait_for_text("On Describe");
}

#[test]
fn suspend_restores_the_terminal_and_resume_redraws() {
    let home = TestHome::new();
    let mut shell = PtyProcess::spawn_program(&home, "/bin/sh", &["-i"]);
    // Through a script, whose shell must stop too.
    shell
        .send_keys(&format!("/bin/sh -c '{BINARY} open roommate; echo \"ended with $?\"'\r"))
        .wait_for_text("Wins with");
    shell.send_keys("#Mine.\r").wait_for_text("✎ Mine.").send_keys("\x1a").wait_for_text("Stopped");
    assert!(shell.is_terminal_restored());
    shell
        .send_keys("fg\r")
        .wait_for_text("✎ Mine.")
        .send_keys("?")
        .wait_for_text("back to the shell")
        .send_keys(" q")
        .wait_for_text("ended with 0");
    assert!(shell.is_terminal_restored());

    // Without a job-control shell to resume it, the explorer does not suspend.
    let mut orphaned = PtyProcess::spawn(&home, &["open", "roommate"]);
    orphaned
        .wait_for_text("Wins with")
        .send_keys("\x1a")
        .send_signal("TSTP")
        .send_keys("?")
        .wait_for_text("back to the shell");
    orphaned.send_signal("STOP").clear_screen().send_signal("CONT").wait_for_text("back to the shell");
}

#[test]
fn interrupted_training_saves_a_checkpoint() {
    let home = TestHome::new();
    home.write_file(
        "texts.csv",
        &format!("text,label\n{}", "He will hurt him,toxic\nHe will help him,neutral\n".repeat(500)),
    );
    let arguments = [
        "train",
        "experts",
        "texts.csv",
        "--out",
        "pair",
        "--epochs",
        "1000",
        "--model",
        &get_fixture_path("models/gpt2"),
    ];
    let child = home.build_command(&arguments).spawn().unwrap();
    assert!(wait_until(|| home.path().join("pair/expert/training.json").exists()));
    home.run_in_shell(&format!("kill -INT {}", child.id()), &[""]);
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
    assert!(home.path().join("pair/expert/checkpoint.safetensors").exists());
}
