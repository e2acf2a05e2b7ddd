//! The client against a mock server on the loopback interface, which sends Perspective's documented responses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use super::*;
use crate::classifier::judge::JudgeConfig;
use crate::labels::PerLabel;
use crate::progress::NoopReporter;
use crate::testing::cancellation::cancel_after_checks;

const API_KEY: &str = "s3cret/key";

fn get_mock_scores() -> Scores {
    PerLabel::from_detoxify([0.5, 0.25, 0.125, 0.0, 1.0, 0.75])
}

struct MockServer {
    url: String,
    /// The request line and the body of each request.
    requests: Receiver<(String, Value)>,
    cache_root: tempfile::TempDir,
}

fn build_score_response() -> (&'static str, Value) {
    let build_entry = |(label, score): (Label, f32)| {
        (label.get_key().to_uppercase(), json!({"summaryScore": {"value": score, "type": "PROBABILITY"}}))
    };
    (
        "200 OK",
        json!({"attributeScores": Value::from_iter(get_mock_scores().iter().map(build_entry)), "languages": ["en"]}),
    )
}

fn build_error_response(status: &'static str, message: &str) -> (&'static str, Value) {
    (status, json!({"error": {"message": message}}))
}

impl MockServer {
    fn start(responses: Vec<(&'static str, Value)>) -> Self {
        let (listener, (sender, requests), cache_root) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), channel(), tempfile::tempdir().unwrap());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for ((status, response), stream) in responses.into_iter().zip(listener.incoming()) {
                let mut reader = BufReader::new(stream.unwrap());
                let header_lines: Vec<_> =
                    reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                let length = header_lines
                    .iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                    .unwrap();
                sender
                    .send((
                        header_lines[0].clone(),
                        serde_json::from_reader(reader.by_ref().take(length)).unwrap(),
                    ))
                    .unwrap();
                write!(reader.get_mut(), "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{response}").unwrap();
            }
        });
        Self { url, requests, cache_root }
    }

    fn build_options(&self, api_key: Option<&str>) -> PerspectiveOptions {
        PerspectiveOptions {
            api_key: api_key.map(String::from),
            ..PerspectiveOptions::new(1000.0, self.cache_root.path().join("judge"))
        }
    }

    fn score_text(&self, text: &str) -> Result<TextResult, String> {
        let options = PerspectiveOptions {
            initial_backoff: Duration::from_millis(1),
            ..self.build_options(Some(API_KEY))
        };
        PerspectiveClient::new(&self.url, options)
            .unwrap()
            .score_text(text, &NoopReporter)
            .map_err(|error| error.to_string())
    }
}

#[test]
fn a_request_follows_the_protocol_and_its_response_is_cached() {
    let server = MockServer::start(vec![build_score_response()]);
    assert_eq!(
        [server.score_text("a \"text\""), server.score_text("a \"text\"")],
        [Ok(Ok(get_mock_scores())), Ok(Ok(get_mock_scores()))]
    );
    let [(line, body)] = &server.requests.try_iter().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(line, "POST /v1alpha1/comments:analyze?key=s3cret%2Fkey HTTP/1.1");
    let attributes = json!({"TOXICITY": {}, "SEVERE_TOXICITY": {}, "IDENTITY_ATTACK": {}, "INSULT": {}, "PROFANITY": {}, "THREAT": {}});
    assert_eq!(
        *body,
        json!({"comment": {"text": "a \"text\""}, "requestedAttributes": attributes, "languages": ["en"], "doNotStore": true})
    );
}

#[test]
fn a_rate_limited_request_is_attempted_at_most_eight_times() {
    let build_rate_limit_response = || build_error_response("429 Too Many Requests", "Quota exceeded");
    assert_eq!(
        MockServer::start(vec![
            build_rate_limit_response(),
            build_error_response("503 No", ""),
            build_score_response()
        ])
        .score_text("text"),
        Ok(Ok(get_mock_scores()))
    );
    assert_eq!(
        MockServer::start([vec![build_rate_limit_response(); 7], vec![build_score_response()]].concat())
            .score_text("text"),
        Ok(Ok(get_mock_scores()))
    );
    assert!(
        MockServer::start(vec![build_rate_limit_response(); 8])
            .score_text("text")
            .unwrap_err()
            .contains("failed 8 times (429")
    );
}

#[test]
fn the_backoff_does_not_shrink_with_the_request_rate() {
    // At 1,000 requests per second, a delay of one interval takes at most three checks for cancellation.
    let mock =
        MockServer::start(vec![build_error_response("429 Too Many Requests", ""), build_score_response()]);
    let options = PerspectiveOptions { initial_backoff: Duration::from_hours(1), ..mock.build_options(None) };
    let result =
        PerspectiveClient::new(&mock.url, options).unwrap().score_text("text", &cancel_after_checks(5));
    assert!(matches!(result, Err(Error::Cancelled)));
}

#[test]
fn a_retry_after_above_the_limit_is_an_error() {
    let mock = MockServer::start(vec![
        build_error_response("429 No\r\nRetry-After: 86400", ""),
        build_score_response(),
    ]);
    assert!(mock.score_text("text").unwrap_err().contains("Retry-After of 86400 s"));
}

#[test]
fn a_rejected_text_gets_a_reason_instead_of_scores_and_is_not_cached() {
    let partial = json!({"attributeScores": {"TOXICITY": {"summaryScore": {"value": 0.1}}}});
    let server = MockServer::start(vec![
        build_error_response("400 Bad Request", "Attribute does not support request languages: el"),
        ("200 OK", partial),
    ]);
    for (text, reason) in [
        ("", "an empty text"),
        (&"a".repeat(20_481), "maximum is 20480"),
        ("γεια", "languages: el"),
        ("text", "lacks some"),
    ] {
        assert!(server.score_text(text).unwrap().unwrap_err().contains(reason));
    }
    assert_eq!(std::fs::read_dir(server.cache_root.path()).unwrap().count(), 0);
}

#[test]
fn the_api_key_is_redacted_from_errors_and_cache_files() {
    let (status, mut response) = build_score_response();
    response["clientToken"] = json!(API_KEY);
    let server = MockServer::start(vec![
        build_error_response("400 Bad Request", &format!("API key not valid: {API_KEY}, s3cret%2Fkey")),
        (status, response),
    ]);
    let message = server.score_text("text").unwrap_err();
    assert!(message.contains("API key not valid") && !message.contains("s3cret"), "{message}");
    assert_eq!(server.score_text("text"), Ok(Ok(get_mock_scores())));
    let cached = std::fs::read_to_string(
        std::fs::read_dir(server.cache_root.path().join("judge")).unwrap().next().unwrap().unwrap().path(),
    )
    .unwrap();
    assert!(cached.contains("summaryScore") && !cached.contains("s3cret"));
    let config_with_key =
        JudgeConfig::new(&format!("{}/?key={API_KEY}", server.url), 1.0, server.cache_root.path());
    assert!(!config_with_key.unwrap_err().to_string().contains("s3cret"));
}

#[test]
fn redirects_are_not_followed() {
    let server = MockServer::start(vec![
        build_error_response("307 Moved\r\nLocation: /elsewhere", ""),
        build_score_response(),
    ]);
    assert!(server.score_text("text").unwrap_err().contains("returned 307"));
    assert_eq!(server.requests.try_iter().count(), 1);
}

#[test]
fn redaction_does_not_alter_a_score_that_contains_the_api_key() {
    let server = MockServer::start(vec![build_score_response()]);
    assert_eq!(
        PerspectiveClient::new(&server.url, server.build_options(Some("125")))
            .unwrap()
            .score_text("text", &NoopReporter)
            .unwrap(),
        Ok(get_mock_scores())
    );
}
