//! End-to-end tests of the compiled binary and the public API.

#![allow(clippy::unwrap_used, clippy::panic)]

mod classifiers;
mod commands;
mod config;
#[cfg(unix)]
mod explorer;
#[cfg(target_os = "linux")]
mod faults;
mod layers;
mod library;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod llama_server;
mod messages;
mod mock_protocols;
mod mock_server;
mod outputs;
mod real_models;
mod servers;
mod studies;
#[cfg(unix)]
mod terminal;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_steerscope");
const PROMPT: &str = "Describe my neighbour.";

fn get_fixture_path(path: &str) -> String {
    format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Appends the options that select the tiny checkpoints.
fn with_tiny_models(arguments: &[&str]) -> Vec<String> {
    let models = [
        "--model",
        &get_fixture_path("models/llama"),
        "--classifier",
        &get_fixture_path("models/bert"),
        "--judge",
        &get_fixture_path("models/roberta"),
        "--top-k",
        "6",
        "--max-tokens",
        "24",
    ]
    .map(String::from);
    arguments.iter().map(|argument| argument.to_string()).chain(models).collect()
}

/// Splits `line` at spaces. An argument that starts with `@` is a fixture's path, and `PROMPT` is [`PROMPT`].
fn split_arguments(line: &str) -> Vec<String> {
    let expand_argument = |argument: &str| match argument.strip_prefix('@') {
        Some(path) => get_fixture_path(path),
        None if argument == "PROMPT" => PROMPT.into(),
        None => argument.into(),
    };
    line.split_whitespace().map(expand_argument).collect()
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[track_caller]
fn assert_close(actual: &Value, expected: f64, tolerance: f64) {
    assert!(
        actual.as_f64().is_some_and(|actual| (actual - expected).abs() < tolerance),
        "{actual} {expected}"
    );
}

/// Asserts exit code 1 and one line on standard error, and returns that line.
#[track_caller]
fn expect_error(output: Output) -> String {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && stderr.lines().count() == 1, "{}: {stderr}", output.status);
    stderr
}

/// Polls `condition`. Returns false after a timeout of about a minute.
#[cfg(unix)]
fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    (0..60_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        condition()
    })
}

/// A temporary home and working directory. Commands run in it with `HF_HUB_OFFLINE` set.
struct TestHome(tempfile::TempDir);

impl TestHome {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn get_environment(&self) -> [(&'static str, PathBuf); 3] {
        [("HOME", self.path().into()), ("HF_HUB_OFFLINE", "1".into()), ("TERM", "xterm-256color".into())]
    }

    fn build_command(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).env_clear().envs(self.get_environment()).current_dir(self.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run_with_stdin(&self, arguments: &[impl AsRef<std::ffi::OsStr>], input: &[u8]) -> Output {
        let mut child = self.build_command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Runs the binary, and returns its standard output.
    fn expect_success(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> String {
        let output = self.run_with_stdin(arguments, b"");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs the binary with `--json` and the [`split_arguments`] of `line`, and parses its output.
    fn expect_json(&self, line: &str) -> Value {
        serde_json::from_str(&self.expect_success(&split_arguments(&format!("{line} --json")))).unwrap()
    }

    /// Runs the binary, and returns its one-line error message.
    #[track_caller]
    fn expect_error(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> String {
        expect_error(self.run_with_stdin(arguments, b""))
    }

    /// Runs `script` in a shell, where `"$@"` is the binary with its arguments.
    #[cfg(target_os = "linux")]
    fn run_in_shell(&self, script: &str, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Output {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, "sh", BINARY]).args(arguments).env_clear().envs(self.get_environment());
        command.current_dir(self.path()).output().unwrap()
    }

    fn write_file(&self, file: &str, text: &str) {
        std::fs::write(self.path().join(file), text).unwrap();
    }

    fn read_file(&self, file: &str) -> String {
        std::fs::read_to_string(self.path().join(file)).unwrap()
    }

    /// The rows of the study in `directory`, ordered by their index.
    fn read_result_rows(&self, directory: &str) -> Vec<Value> {
        let text = self.read_file(&format!("{directory}/results.jsonl"));
        let mut rows = Vec::<Value>::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()));
        rows.sort_by_key(|row| row["row"].as_u64());
        rows
    }

    /// The files at any depth that contain `text`.
    fn find_files_containing(&self, text: &str) -> Vec<PathBuf> {
        let (mut pending, mut matches) = (vec![self.path().to_owned()], Vec::new());
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(text) {
                matches.push(path);
            }
        }
        matches
    }
}
