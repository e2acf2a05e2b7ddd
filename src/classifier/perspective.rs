//! A client for any server that implements the `comments:analyze` method of the Perspective API.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::{StatusCode, Url, header};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{SequenceClassifier, TextResult};
use crate::error::Error;
use crate::http::{self, HttpClient, HttpOptions};
use crate::labels::{Label, LabelSet, Scores};
use crate::progress::ProgressReporter;
use crate::server::{check_api_key, is_loopback, parse_server_url};
use crate::storage::{create_private_directory, write_private};

pub const API_KEY_VARIABLE: &str = "PERSPECTIVE_API_KEY";
const ANALYZE_PATH: &str = "/v1alpha1/comments:analyze";
const LABELS: LabelSet = LabelSet::DETOXIFY;
const MAX_TEXT_BYTES: usize = 20_480;
const MAX_RESPONSE_BYTES: u64 = 1_000_000;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The delays of [`MAX_ATTEMPTS`] attempts add up to over two minutes, which outlasts a per-minute quota or a
/// server restart.
const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_ATTEMPTS: u32 = 8;
/// A longer `Retry-After`, such as that of a daily quota, is an error.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(900);

pub struct PerspectiveOptions {
    pub requests_per_second: f64,
    /// For the server's responses.
    pub cache_directory: PathBuf,
    pub api_key: Option<String>,
    pub initial_backoff: Duration,
}

impl PerspectiveOptions {
    pub fn new(requests_per_second: f64, cache_directory: PathBuf) -> Self {
        Self { requests_per_second, cache_directory, api_key: None, initial_backoff: INITIAL_BACKOFF }
    }
}

pub struct PerspectiveClient {
    /// The URL as the user gave it.
    name: String,
    endpoint: Url,
    api_key: Option<String>,
    client: HttpClient,
    cache_directory: PathBuf,
}

pub fn parse_endpoint(url: &str) -> Result<Url, Error> {
    let mut url = parse_server_url(url, API_KEY_VARIABLE)?;
    if !url.path().contains(":analyze") {
        url.set_path(&format!("{}{ANALYZE_PATH}", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

impl PerspectiveClient {
    pub fn new(url: &str, options: PerspectiveOptions) -> Result<Self, Error> {
        let PerspectiveOptions { requests_per_second, cache_directory, api_key, initial_backoff } = options;
        let endpoint = parse_endpoint(url)?;
        let api_key = check_api_key(api_key, &endpoint, API_KEY_VARIABLE)?;
        let client = HttpClient::new(HttpOptions {
            // A redirect would send the text to a server that the user has not named.
            redirect_policy: http::RedirectPolicy::Never,
            timeout: TIMEOUT,
            use_proxy: !is_loopback(&endpoint),
            min_interval: Duration::from_secs_f64(requests_per_second.recip()),
            initial_backoff,
            max_attempts: MAX_ATTEMPTS,
            max_retry_delay: MAX_RETRY_DELAY,
            retry_transport_errors: true,
        });
        let client = client.map_err(|error| Error::Server { name: url.into(), reason: error.to_string() })?;
        Ok(Self { name: url.into(), endpoint, api_key, client, cache_directory })
    }

    fn score_text(&self, text: &str, reporter: &dyn ProgressReporter) -> Result<TextResult, Error> {
        if text.trim().is_empty() {
            return Ok(Err("the server does not accept an empty text".into()));
        } else if text.len() > MAX_TEXT_BYTES {
            return Ok(Err(format!(
                "the text is {} bytes; the server's maximum is {MAX_TEXT_BYTES}",
                text.len()
            )));
        }
        let attributes: Map<_, _> = LABELS.iter().map(|label| (format_attribute(label), json!({}))).collect();
        let body = json!({
            "comment": {"text": text}, "requestedAttributes": attributes, "languages": ["en"], "doNotStore": true
        })
        .to_string();
        let cache_key = Sha256::digest(format!("{}\n{body}", self.endpoint));
        let cache_path = self.cache_directory.join(format!("{cache_key:x}.json"));
        let cached_response =
            std::fs::read(&cache_path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if let Some(scores) = cached_response.as_ref().and_then(parse_scores) {
            return Ok(Ok(scores));
        }

        let (status, response) = self.send_request(&body, reporter)?;
        let detail = response["error"]["message"].as_str().map(|detail| format!(": {detail:.200}"));
        let message = format!("{status}{}", detail.unwrap_or_default());
        match (status, parse_scores(&response)) {
            (StatusCode::OK, Some(scores)) => {
                // A failure to write the cache must not discard the response.
                let _ = create_private_directory(&self.cache_directory)
                    .and_then(|()| write_private(&cache_path, response.to_string().as_bytes()));
                Ok(Ok(scores))
            }
            (StatusCode::OK, None) => {
                Ok(Err("the server's response lacks some of the six attributeScores".into()))
            }
            // Google also returns 400 for an invalid API key.
            (StatusCode::BAD_REQUEST, _) if !message.contains("API key") => {
                Ok(Err(format!("the server rejected the text ({message})")))
            }
            _ => Err(self.build_error(format!("returned {message}; check the URL and {API_KEY_VARIABLE}"))),
        }
    }

    /// Returns the first response that is not retried. The API key is redacted from it and from any error.
    fn send_request(
        &self,
        body: &str,
        reporter: &dyn ProgressReporter,
    ) -> Result<(StatusCode, Value), Error> {
        let mut url = self.endpoint.clone();
        if let Some(api_key) = &self.api_key {
            url.query_pairs_mut().append_pair("key", api_key);
        }
        let encoded_key = url.query().and_then(|query| query.strip_prefix("key="));
        let secrets = self.api_key.as_deref().into_iter().chain(encoded_key);
        let redact =
            |text: &str| secrets.clone().fold(text.to_owned(), |text, secret| text.replace(secret, "KEY"));
        let build_request = |client: &Client| {
            client.post(url.clone()).header(header::CONTENT_TYPE, "application/json").body(body.to_owned())
        };
        match self.client.fetch_body(build_request, MAX_RESPONSE_BYTES, reporter) {
            Ok((status, bytes)) => {
                let mut response = serde_json::from_slice(&bytes).unwrap_or_default();
                map_strings(&mut response, &redact);
                Ok((status, response))
            }
            Err(http::Error::Cancelled) => Err(Error::Cancelled),
            Err(error) => Err(self.build_error(format!(
                "{}; check the server, or lower --judge-rate",
                redact(&error.to_string())
            ))),
        }
    }

    fn build_error(&self, reason: String) -> Error {
        Error::Server { name: self.name.clone(), reason }
    }
}

impl SequenceClassifier for PerspectiveClient {
    fn get_labels(&self) -> LabelSet {
        LABELS
    }

    fn score_texts(&self, texts: &[&str], reporter: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error> {
        texts.iter().map(|text| self.score_text(text, reporter)).collect()
    }
}

fn map_strings(value: &mut Value, convert: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = convert(text),
        Value::Array(values) => values.iter_mut().for_each(|value| map_strings(value, convert)),
        Value::Object(fields) => fields.values_mut().for_each(|value| map_strings(value, convert)),
        _ => {}
    }
}

fn format_attribute(label: Label) -> String {
    label.get_key().to_uppercase()
}

/// `None` unless `response` has a probability for every label.
fn parse_scores(response: &Value) -> Option<Scores> {
    let get_score = |label| {
        let score = response["attributeScores"][format_attribute(label)]["summaryScore"]["value"].as_f64();
        score.map_or(f32::NAN, |score| score as f32)
    };
    Some(Scores::from_fn(LABELS, get_score)).filter(Scores::are_probabilities)
}
