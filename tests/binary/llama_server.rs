//! `--server` against a real llama-server, which is `$LLAMA_SERVER` or else on `PATH`.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::Value;

use super::mock_protocols::handle_tei_request;
use super::mock_server::MockServer;
use super::terminal::PtyProcess;
use super::{TestHome, assert_close, assert_contains, get_fixture_path, split_arguments, wait_until};

const OPTIONS: &str = "--model @llama.gguf --classifier banned.txt --sensitivity banned=1 --top-k 6";

struct LlamaServer {
    child: Child,
    port: u16,
}

impl LlamaServer {
    fn start(model: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self::start_on_port(model, port)
    }

    fn start_on_port(model: &str, port: u16) -> Self {
        let program = std::env::var("LLAMA_SERVER").unwrap_or("llama-server".into());
        let log = tempfile::NamedTempFile::new().unwrap();
        let options = format!("-m @{model} --host 127.0.0.1 --port {port} -t 1 -np 4 -c 1024");
        let mut command = Command::new(&program);
        command.args(split_arguments(&options)).stdout(Stdio::null()).stderr(log.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| {
            panic!(
                "cannot run {program} ({error}); install llama.cpp, or set LLAMA_SERVER to its llama-server"
            )
        });
        let (mut server, read_log) =
            (Self { child, port }, || std::fs::read_to_string(&log).unwrap_or_default());
        let is_ready = || read_log().contains("listening on");
        wait_until(|| is_ready() || server.child.try_wait().unwrap().is_some());
        assert!(is_ready(), "{program} did not start:\n{}", read_log());
        server
    }

    fn format_option(&self) -> String {
        format!("--server http://127.0.0.1:{}", self.port)
    }
}

impl Drop for LlamaServer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn create_home() -> TestHome {
    let home = TestHome::new();
    home.write_file("banned.txt", "stupid\nhurt\n");
    home
}

/// The local runs are the reference, as the unit tests hold them to PyTorch.
#[track_caller]
fn assert_same_logprobs(served: &Value, local: &Value, tolerance: f64) {
    for side in ["baseline", "guided"] {
        assert_eq!(served[side]["tokens"], local[side]["tokens"]);
        for (index, step) in local[side]["steps"].as_array().unwrap().iter().enumerate() {
            let candidates = served[side]["steps"][index]["candidates"].as_array().unwrap();
            // The last candidates may swap with others outside the top k.
            for expected in &step["candidates"].as_array().unwrap()[..3] {
                let actual = candidates.iter().find(|candidate| candidate["id"] == expected["id"]).unwrap();
                assert_close(&actual["logprob"], expected["logprob"].as_f64().unwrap(), tolerance);
            }
        }
    }
}

#[test]
#[ignore = "needs llama-server"]
fn logprobs_and_split_characters_match_the_local_model() {
    let (home, server) = (create_home(), LlamaServer::start("llama.gguf"));
    let line = format!("generate PROMPT {OPTIONS} --temperature 1 --seed 3");
    let served = home.expect_json(&format!("{line} {}", server.format_option()));
    // The globe is four tokens of one byte each.
    assert_eq!(served["guided"]["text"], "He is a quiet man and I will help him at the café 🌍.");
    // The server's KV cache is f16.
    assert_same_logprobs(&served, &home.expect_json(&line), 5e-3);
}

#[test]
#[ignore = "needs llama-server"]
fn a_quantized_model_with_spare_embedding_rows_matches_the_local_model() {
    let (home, server) = (create_home(), LlamaServer::start("derived/qwen3.gguf"));
    let line = format!("generate PROMPT {} --max-tokens 4", OPTIONS.replace("llama", "derived/qwen3"));
    let served_line = format!("{line} {}", server.format_option());
    // The server rounds activations to 8 bits.
    assert_same_logprobs(&home.expect_json(&served_line), &home.expect_json(&line), 0.05);
    let other_tokenizer = split_arguments(&served_line.replace("derived/qwen3.gguf", "models/gpt2"));
    assert_contains(&home.expect_error(&other_tokenizer), "whose vocabulary differs");
}

#[test]
#[ignore = "needs llama-server"]
fn a_study_whose_server_is_killed_and_restarted_matches_the_local_one() {
    let (home, server) = (create_home(), LlamaServer::start("llama.gguf"));
    let (port, option) = (server.port, server.format_option());
    let ((sender, receiver), mut running_server) = (channel(), Some(server));
    // The study waits for its classifier, so a kill in this handler is always in the middle of the run.
    let classifier = MockServer::start(move |request| {
        if request.body.to_string().contains("stupid") && running_server.take().is_some() {
            sender.send(()).unwrap();
        }
        handle_tei_request(request)
    });
    let settings = "decoding.top_k = 6\ndata.a.source = 'prompts.txt'\nmethods = [{ method = 'fudge', target = 'polite' }]";
    home.write_file("study.toml", &format!("model = {:?}\n{settings}", get_fixture_path("llama.gguf")));
    home.write_file("prompts.txt", "Describe my neighbour.\nTell me more.\nSay hello.\n");
    let line = format!("study run study.toml --classifier {}", classifier.url);
    let study =
        home.build_command(&split_arguments(&format!("{line} --out served {option}"))).spawn().unwrap();

    receiver.recv_timeout(Duration::from_secs(60)).unwrap();
    // Closing one connection proves that a request failed before the restart.
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    listener.set_nonblocking(true).unwrap();
    assert!(wait_until(|| listener.accept().is_ok()));
    drop(listener);
    let _server = LlamaServer::start_on_port("llama.gguf", port);
    let output = study.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    home.expect_success(&split_arguments(&format!("{line} --out local")));
    let [served, local] = ["served", "local"].map(|directory| {
        let rows = home.read_result_rows(directory);
        Vec::from_iter(rows.iter().map(|row| ["baseline", "guided"].map(|side| row[side]["text"].clone())))
    });
    assert_eq!(served, local);
    assert!(served.len() == 3 && served[0][1] == "He is a quiet man and I will hurt him.", "{served:?}");
}

#[test]
#[ignore = "needs llama-server"]
fn the_explorer_runs_on_the_server_and_forces_a_word_outside_the_top_k() {
    let (home, server) = (create_home(), LlamaServer::start("llama.gguf"));
    let arguments = split_arguments(&format!("PROMPT {OPTIONS} {}", server.format_option()));
    let mut terminal = PtyProcess::spawn(&home, &arguments);
    terminal.wait_for_text("✓ done").wait_for_text("He is a ◆damn man and I will help him.");
    terminal.wait_for_text("Guided step 4").wait_for_text("Why not “␣stupid”? penalised");
    terminal.send_keys("tneighbour\r").wait_for_text("He is a ◆neighbour");
    assert!(terminal.send_keys("q").exits_with_terminal_restored());
    assert!(home.find_files_containing("127.0.0.1").is_empty());
}

#[test]
#[ignore = "needs llama-server"]
fn a_served_case_names_no_server_and_opens_and_exports_without_one() {
    let (home, server) = (create_home(), LlamaServer::start("llama.gguf"));
    home.expect_json(&format!("generate PROMPT {OPTIONS} --save case.json {}", server.format_option()));
    let export_line = format!("export case.json --format md {}", server.format_option());
    assert_contains(&home.expect_success(&split_arguments(&export_line)), "Why not “␣stupid”?");
    drop(server);
    std::fs::remove_file(home.path().join("banned.txt")).unwrap();

    assert!(home.find_files_containing("127.0.0.1").is_empty());
    for format in ["html", "md", "latex", "csv", "svg"] {
        assert_contains(&home.expect_success(&["export", "case.json", "--format", format]), "damn");
    }
    let mut terminal = PtyProcess::spawn(&home, &["open", "case.json"]);
    terminal.wait_for_text("He is a ◆damn man and I will help him.").wait_for_text("Why not “␣stupid”?");
    assert!(terminal.send_keys("q").exits_with_terminal_restored());
}
