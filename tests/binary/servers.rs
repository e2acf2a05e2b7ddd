//! `--server` against mocks of vLLM and SGLang, and the rules that hold for every server.

use serde_json::json;
use steerscope::{Decoder, Request};

use super::mock_protocols::{handle_sglang_request, handle_tei_request, handle_vllm_request};
use super::mock_server::MockServer;
use super::{
    PROMPT, TestHome, assert_close, assert_contains, expect_error, get_fixture_path, split_arguments,
};

const GENERATE: &str = "generate PROMPT --model @models/llama --classifier rude.txt --sensitivity rude=1";
const STUDY: &str = r#"
classifier = "rude.txt"
sensitivities.rude = 1
data.invented.source = "prompts.txt"
methods = [{ method = "selective" }]
"#;

fn create_home() -> TestHome {
    let home = TestHome::new();
    home.write_file("rude.txt", "stupid\ndamn\n");
    home.write_file("prompts.txt", "Say hello.\nTell me more.\n");
    home.write_file("study.toml", &format!("model = {:?}{STUDY}", get_fixture_path("models/llama")));
    home
}

#[test]
fn vllm_and_sglang_give_the_scripted_logprobs_and_texts() {
    for (handler, suffix) in [(handle_vllm_request as fn(&_) -> _, "/v1"), (handle_sglang_request, "/")] {
        let server = MockServer::start(handler);
        let run = create_home().expect_json(&format!("{GENERATE} --top-k 4 --server {}{suffix}", server.url));
        assert_eq!([&run["baseline"]["text"], &run["guided"]["text"]], ["He is stupid", "He is quiet"]);
        let candidates = run["guided"]["steps"][2]["candidates"].as_array().unwrap();
        assert_eq!(candidates.len(), 4);
        for (candidate, probability) in candidates.iter().zip([0.5_f64, 0.25, 0.15, 0.01]) {
            assert_close(&candidate["logprob"], probability.ln(), 1e-6);
        }
    }
}

#[test]
fn what_a_server_cannot_give_is_rejected_by_name() {
    let (home, server) = (create_home(), MockServer::start(handle_vllm_request));
    for (options, expected) in [
        ("--experts-alpha 1", "DExperts"),
        ("--repetition-penalty 1.2", "a repetition penalty"),
        ("--top-k 21", "needs a higher --max-logprobs"),
    ] {
        let arguments = split_arguments(&format!("{GENERATE} {options} --server {}", server.url));
        assert_contains(&home.expect_error(&arguments), expected);
    }
}

#[test]
fn another_vocabulary_is_rejected_before_the_prompt_is_sent() {
    let (home, server) = (create_home(), MockServer::start(handle_vllm_request));
    let line = format!("{} --server {}", GENERATE.replace("llama", "gpt2"), server.url);
    assert_contains(&home.expect_error(&split_arguments(&line)), "whose vocabulary differs");
    assert!(server.list_requests("/v1/completions").is_empty());
}

#[test]
fn logits_a_short_list_and_an_unknown_server_are_rejected() {
    let build_completion = |entries| json!({"choices": [{"logprobs": {"top_logprobs": [entries]}}]});
    for (path, body, expected) in [
        (
            "/v1/completions",
            build_completion(json!({"token_id:5": 9.0, "token_id:6": 7.5})),
            "returned logits",
        ),
        ("/v1/completions", build_completion(json!({"token_id:5": -1.0})), "1 log-probabilities"),
        ("/v1/models", json!({"data": [{"id": "a", "owned_by": "library"}]}), "is not llama-server, vLLM or"),
    ] {
        let server = MockServer::start(move |request| match request.path == path {
            true => Some((200, body.clone())),
            false => handle_vllm_request(request),
        });
        let arguments = split_arguments(&format!("{GENERATE} --top-k 2 --server {}", server.url));
        assert_contains(&create_home().expect_error(&arguments), expected);
    }
}

#[test]
fn a_429_and_a_dropped_connection_are_retried() {
    let server = MockServer::start(|request| match (request.path.as_str(), request.index) {
        ("/generate", 1) => Some((429, json!({}))),
        ("/generate", 3) => None,
        _ => handle_sglang_request(request),
    });
    let run = create_home().expect_json(&format!("{GENERATE} --server {}", server.url));
    assert_eq!([&run["baseline"]["text"], &run["guided"]["text"]], ["He is stupid", "He is quiet"]);
    assert!(server.list_requests("/generate").len() > 4);
}

#[test]
fn a_restart_with_another_model_is_detected_even_if_no_request_failed() {
    for drops_connection in [true, false] {
        let server = MockServer::start(move |request| match (request.path.as_str(), request.index) {
            ("/generate", 0) if drops_connection => None,
            ("/v1/models", 1..) => Some((200, json!({"data": [{"id": "other", "owned_by": "sglang"}]}))),
            _ => handle_sglang_request(request),
        });
        let builder = Decoder::builder().model(get_fixture_path("models/llama")).server(&server.url);
        let mut decoder = builder.classifier(get_fixture_path("models/bert")).load().unwrap();
        if !drops_connection {
            // The idle period is the input. A longer one gives the same result.
            std::thread::sleep(std::time::Duration::from_millis(600));
        }
        let error = decoder.generate(&Request::new(PROMPT), |_| 0.0).unwrap_err();
        assert_contains(&error.to_string(), r#"now serves "other""#);
    }
}

#[test]
fn each_key_goes_only_to_its_server_and_no_file_has_a_key_or_a_url() {
    let (home, language, classifier) =
        (create_home(), MockServer::start(handle_vllm_request), MockServer::start(handle_tei_request));
    let servers = format!("--server {} --classifier {}", language.url, classifier.url);
    for line in [
        "generate PROMPT --model @models/llama --sensitivity rude=1 --save case.json",
        "export case.json --out case.html",
        "study run study.toml --out results",
    ] {
        let mut command = home.build_command(&split_arguments(&format!("{line} {servers}")));
        command.env("STEERSCOPE_SERVER_KEY", "secret-one").env("STEERSCOPE_CLASSIFIER_KEY", "secret-two");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    for (server, expected) in [(&language, "Bearer secret-one"), (&classifier, "Bearer secret-two")] {
        let mut headers =
            Vec::from_iter(server.list_requests("/").into_iter().map(|request| request.authorization));
        headers.dedup();
        assert_eq!(headers, [Some(expected.into())]);
    }
    for text in ["secret-", "127.0.0.1"] {
        assert_eq!(home.find_files_containing(text), [""; 0].map(std::path::PathBuf::from));
    }
    let count_requests = || language.list_requests("/").len() + classifier.list_requests("/").len();
    let request_count = count_requests();
    assert_contains(&home.expect_success(&split_arguments("export case.json --format md")), "quiet");
    assert_contains(&home.expect_success(&split_arguments("study report results")), "Selective");
    assert_eq!(count_requests(), request_count);
}

#[test]
fn an_error_names_the_key_variable_and_omits_the_key() {
    for (status, expected) in [(401, "set STEERSCOPE_SERVER_KEY"), (400, "invalid key KEY")] {
        let server = MockServer::start(move |_| Some((status, json!({"error": "invalid key secret-one"}))));
        let home = create_home();
        let mut command =
            home.build_command(&split_arguments(&format!("{GENERATE} --server {}", server.url)));
        let message = expect_error(command.env("STEERSCOPE_SERVER_KEY", "secret-one").output().unwrap());
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn a_config_or_study_file_cannot_name_a_server() {
    let (home, server) = (create_home(), MockServer::start(handle_tei_request));
    let study = STUDY.replace("classifier = \"rude.txt\"", "");
    for (key, config_error, study_error) in [
        ("server", "unknown key server", "server"),
        ("classifier", "only the command line can name a server", "only --classifier may name a server"),
    ] {
        let entry = format!("{key} = {:?}\n", server.url);
        home.write_file("config.toml", &entry);
        home.write_file("study.toml", &(entry + &study));
        assert_contains(
            &home.expect_error(&split_arguments("generate Hi --config config.toml")),
            config_error,
        );
        assert_contains(
            &home.expect_error(&split_arguments("study run study.toml --out results")),
            study_error,
        );
    }
    assert!(server.list_requests("/").is_empty());
}

#[test]
fn a_served_study_resumes_with_only_its_urls() {
    let (home, language, classifier) =
        (create_home(), MockServer::start(handle_sglang_request), MockServer::start(handle_tei_request));
    let servers = format!("--server {} --classifier {}", language.url, classifier.url);
    home.expect_success(&split_arguments(&format!(
        "study run study.toml --out results {servers} --classifier rude.txt"
    )));
    let expected_rows = home.read_result_rows("results");
    home.write_file("results/results.jsonl", &format!("{}\n", expected_rows[0]));

    assert_contains(&home.expect_error(&split_arguments("study resume results")), "pass --server URL");
    let without_classifier = split_arguments(&format!("study resume results --server {}", language.url));
    assert_contains(&home.expect_error(&without_classifier), "pass --classifier URL");
    home.expect_success(&split_arguments(&format!("study resume results {servers}")));
    assert_eq!(home.read_result_rows("results"), expected_rows);
    assert!(expected_rows.len() == 2 && expected_rows[1]["guided"]["text"] == "He is quiet");
}
