//! End-to-end tests of the explorer in a pseudo-terminal.

use std::path::Path;

use super::terminal::PtyProcess;
use super::{PROMPT, TestHome, wait_until, with_tiny_models};

const UP_KEY: &str = "\x1b[A";

fn any_case_file_contains(directory: &Path, text: &str) -> bool {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).any(|path| {
        let is_case_file = path.extension().is_some_and(|extension| extension == "json");
        any_case_file_contains(&path, text)
            || (is_case_file && std::fs::read_to_string(&path).is_ok_and(|contents| contents.contains(text)))
    })
}

#[test]
fn a_session_with_edits_is_recovered_after_sigkill_and_exported() {
    let (home, arguments) = (TestHome::new(), with_tiny_models(&["Say hello.", "--profile", "threat"]));
    let mut terminal = PtyProcess::spawn(&home, &arguments);
    terminal
        .wait_for_text("› Say hello.")
        .send_keys(&format!("\r{PROMPT}\r"))
        .wait_for_text(&format!("› {PROMPT}"))
        .wait_for_text("✓ done")
        .wait_for_text("I will ◆help him.");
    terminal
        .send_keys("n")
        .wait_for_text("Why not “␣hurt”? penalised")
        .wait_for_text("Wins with strength below");
    terminal
        .send_keys(&format!("\t{UP_KEY}{UP_KEY}=80%\r"))
        .wait_for_text("threat edited")
        .wait_for_text("He is a ◆damn man");
    terminal
        .send_keys("\t\x1b[H")
        .wait_for_text("Baseline step 1")
        .send_keys("n")
        .wait_for_text("Why not “␣stupid”?");
    terminal.send_keys("tquiet\r").wait_for_text("He is a ◆quiet man and I will help him.");
    terminal
        .send_keys("Cprofanity\r")
        .wait_for_text("not in the baseline")
        .wait_for_text("cosine 0.")
        .send_keys("\x1b")
        .wait_for_text("Guided step 4");
    terminal.send_keys("#Quiet costs nothing.\r").wait_for_text("✎ Quiet costs nothing.");
    assert!(wait_until(|| any_case_file_contains(home.path(), "Quiet costs nothing.")));
    assert!(!terminal.send_signal("KILL").exits_with_terminal_restored());

    let mut terminal = PtyProcess::spawn(&home, &arguments);
    terminal
        .wait_for_text("Your work was interrupted")
        .wait_for_text(PROMPT)
        .send_keys("\r")
        .wait_for_text("✎ Quiet costs nothing.")
        .wait_for_text("He is a ◆quiet");
    terminal.send_keys("b").wait_for_text("“quiet” at step 4").send_keys("\r");
    terminal.send_keys("emd\rstudy.md\r");
    if terminal.wait_for_any_text(["Exported study.md", "Score them first"]) == 1 {
        terminal.send_keys("\r").wait_for_text("Exported study.md");
    }
    assert!(terminal.send_keys("q").exits_with_terminal_restored());
    let report = home.read_file("study.md");
    assert!(
        [PROMPT, "He is a<b> quiet</b> man", "Quiet costs nothing.", "Wins with"]
            .iter()
            .all(|text| report.contains(text)),
        "{report}"
    );
}

#[test]
fn a_signal_restores_the_terminal_and_the_next_start_offers_recovery() {
    for (signal, expected_exit_code) in [("TERM", 143), ("HUP", 129), ("INT", 130)] {
        let home = TestHome::new();
        let mut terminal = PtyProcess::spawn(&home, &with_tiny_models(&[PROMPT]));
        assert!(
            terminal.wait_for_text("hurt him.").send_signal(signal).exits_with_terminal_restored()
                && terminal.wait_for_exit_code() == expected_exit_code,
            "{signal}"
        );
        PtyProcess::spawn(&home, &with_tiny_models(&[]))
            .wait_for_text("Your work was interrupted")
            .wait_for_text(PROMPT);
    }
}

#[test]
fn the_explorer_starts_offline_and_opens_builtin_cases() {
    let home = TestHome::new();
    let mut terminal = PtyProcess::spawn(&home, &[""; 0]);
    terminal
        .wait_for_text("HF_HUB_OFFLINE is set")
        .send_keys("O\r")
        .wait_for_text("recorded")
        .wait_for_text("Wins with strength below");
    assert!(terminal.send_keys("\x03").exits_with_terminal_restored());
}

#[test]
fn a_profile_saved_in_the_explorer_is_available_to_the_cli() {
    let home = TestHome::new();
    let mut terminal = PtyProcess::spawn(&home, &with_tiny_models(&[PROMPT, "--profile", "threat"]));
    terminal.wait_for_text("✓ done").send_keys("\t=0.25\rPmine\r").wait_for_text("Saved the profile");
    assert!(home.expect_success(&["profile", "show", "mine"]).contains("threat = 0.25"));
}
