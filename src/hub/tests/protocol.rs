//! Environment variables, rate limits and error responses.

use super::*;

fn start_scripted_server(scripted_responses: &[&'static str]) -> MockHub {
    MockHub::start(MockState { scripted_responses: scripted_responses.into(), ..Default::default() })
}

#[test]
fn environment_variables_have_the_python_clients_precedence() {
    let home = tempfile::tempdir().unwrap();
    let (home_path, token_path) = (home.path().to_str().unwrap(), home.path().join("other-token"));
    fs::write(home.path().join("token"), "from-home\n").unwrap();
    fs::write(&token_path, "from-path\n").unwrap();
    let build_hub = |variables: &[(&str, &str)]| {
        let variables = [variables, &[("HF_HOME", home_path)]].concat();
        Hub::from_variables(|name| variables.iter().find(|entry| entry.0 == name).map(|entry| entry.1.into()))
    };
    let (path, token) = (("HF_TOKEN_PATH", token_path.to_str().unwrap()), ("HF_TOKEN", "from-variable"));
    assert_eq!(build_hub(&[]).token.unwrap(), "from-home");
    assert_eq!(build_hub(&[path]).token.unwrap(), "from-path");
    assert_eq!(build_hub(&[path, token]).token.unwrap(), "from-variable");
    assert_eq!(build_hub(&[path, token, ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True")]).token, None);
    assert!(build_hub(&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0")]).token.is_some());

    let legacy_cache = ("HUGGINGFACE_HUB_CACHE", "legacy");
    assert_eq!(build_hub(&[]).cache_directory, home.path().join("hub"));
    assert_eq!(build_hub(&[legacy_cache]).cache_directory, Path::new("legacy"));
    assert_eq!(build_hub(&[legacy_cache, ("HF_HUB_CACHE", "current")]).cache_directory, Path::new("current"));
}

#[test]
fn a_rate_limited_head_request_is_retried() {
    let server =
        start_scripted_server(&["429 Limit", "503 Busy\r\nRetry-After: 0", "429 Limit\r\nRetry-After: 0"]);
    let cache = tempfile::tempdir().unwrap();
    resolve_language_model("tiny/llama", &server.create_hub(cache.path())).unwrap();
    let requests = server.take_requests();
    assert!(
        requests[..4].iter().all(|request| request.starts_with("head /tiny/llama/resolve/main/config.json"))
    );
}

#[test]
fn a_rate_limit_that_persists_or_exceeds_the_maximum_delay_is_an_error() {
    for (response, expected_request_count) in [
        ("429 Limit\r\nRetry-After: 0", 6),
        ("429 Limit\r\nRetry-After: 3600", 1),
        ("429 Limit\r\nRateLimit: \"resolvers\";r=0;t=3600", 1),
    ] {
        let (server, cache) = (start_scripted_server(&[response; 10]), tempfile::tempdir().unwrap());
        assert!(
            expect_error("tiny/llama", &server.create_hub(cache.path())).contains("rate limit was exceeded")
        );
        assert_eq!(server.take_requests().len(), expected_request_count, "{response}");
    }
}

#[test]
fn a_retry_delay_can_be_cancelled() {
    let (server, cache) =
        (start_scripted_server(&["429 Limit\r\nRetry-After: 300"]), tempfile::tempdir().unwrap());
    let reporter = CancellingReporter(|| !server.take_requests().is_empty());
    let result = resolve_checkpoint(
        "tiny/llama",
        None,
        ModelRole::LanguageModel,
        &server.create_hub(cache.path()),
        &reporter,
    );
    assert!(matches!(result, Err(Error::Cancelled)));
}

#[test]
fn a_missing_file_a_missing_repository_and_a_gated_one_have_different_messages() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = server.create_hub(cache.path());
    for (name, expected) in [
        ("tiny/llama/typo.gguf", "tiny/llama exists on the hub, but has no file typo.gguf"),
        ("variants/pickled", "variants/pickled exists on the hub, but has no file config.json"),
        ("nobody/llama/model.gguf", "nobody/llama was not found on the hub"),
        ("mirror/llama", "mirror/llama was not found on the hub"),
        ("gated/llama/model.gguf", "the hub denied access to gated/llama"),
    ] {
        let actual = expect_error(name, &hub);
        assert!(actual.starts_with(expected), "{actual}");
    }
    let error = hub.download_dataset_file("tiny/bert", "typo.csv", &NoopReporter).unwrap_err();
    assert!(error.to_string().contains("has no file typo.csv"), "{error}");

    let server = start_scripted_server(&["404 No\r\nX-Error-Code: RevisionNotFound"]);
    let result = resolve_checkpoint(
        "tiny/llama",
        Some("abc"),
        ModelRole::LanguageModel,
        &server.create_hub(cache.path()),
        &NoopReporter,
    );
    assert!(result.err().unwrap().to_string().contains("has no revision abc"));
}

#[test]
fn server_errors_are_retried_and_client_errors_are_not() {
    for (response, expected_request_count) in [("502 Bad Gateway", 6), ("400 Bad Request", 1)] {
        let (server, cache) = (start_scripted_server(&[response; 10]), tempfile::tempdir().unwrap());
        assert!(expect_error("tiny/llama", &server.create_hub(cache.path())).contains(response));
        assert_eq!(server.take_requests().len(), expected_request_count, "{response}");
    }
}
