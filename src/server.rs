//! A server that the user names on the command line: its URL, its API key and its JSON requests.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::{StatusCode, Url, header};
use serde_json::Value;

use crate::error::Error;
use crate::http::{self, HttpClient, HttpOptions};
use crate::progress::{ProgressEvent, ProgressReporter};

/// Enough for the log-probabilities of a whole vocabulary.
const MAX_RESPONSE_BYTES: u64 = 100_000_000;
/// A large model can take this long to read a prompt.
const TIMEOUT: Duration = Duration::from_secs(300);
/// The delays between this many attempts add up to two minutes, which outlasts most restarts.
const MAX_ATTEMPTS: u32 = 9;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A server receives the user's texts, so only the command line may name one.
pub fn is_server_url(name: &str) -> bool {
    name.contains("://")
}

/// Errors omit `url`, in case it contains a secret.
pub fn parse_server_url(url: &str, key_variable: &str) -> Result<Url, Error> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or(Error::InvalidServerUrl("is invalid; expected an http or https URL".into()))?;
    if url.query().is_some()
        || url.fragment().is_some()
        || url.password().is_some()
        || !url.username().is_empty()
    {
        return Err(Error::InvalidServerUrl(format!(
            "must not contain a query, a fragment or credentials; set {key_variable} to the API key"
        )));
    }
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// `None` for a blank key. Fails if `url` would send it over the network in plain text.
pub fn check_api_key(
    api_key: Option<String>,
    url: &Url,
    key_variable: &str,
) -> Result<Option<String>, Error> {
    let api_key = api_key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    if api_key.is_some() && url.scheme() == "http" && !is_loopback(url) {
        return Err(Error::InvalidServerUrl(format!(
            "uses plain http, which would expose {key_variable}; use https or an SSH tunnel, or unset the variable"
        )));
    }
    Ok(api_key)
}

/// Sends the API key as a bearer token, and never follows a redirect.
pub struct JsonServer {
    /// Without a trailing slash.
    base_url: String,
    key_variable: &'static str,
    api_key: Option<String>,
    /// For the first request, so that a wrong URL fails at once.
    probe_client: HttpClient,
    client: HttpClient,
}

impl JsonServer {
    /// `url` may end with `optional_suffix`, the path that the server's documentation shows.
    pub fn new(url: &str, optional_suffix: &str, key_variable: &'static str) -> Result<Self, Error> {
        let url = parse_server_url(url, key_variable)?;
        let build_client = |retry_transport_errors| {
            let options = HttpOptions {
                timeout: TIMEOUT,
                use_proxy: !is_loopback(&url),
                max_attempts: MAX_ATTEMPTS,
                retry_transport_errors,
                ..HttpOptions::default()
            };
            HttpClient::new(options)
                .map_err(|error| Error::Server { name: url.to_string(), reason: error.to_string() })
        };
        Ok(Self {
            base_url: url.as_str().trim_end_matches('/').trim_end_matches(optional_suffix).into(),
            key_variable,
            api_key: check_api_key(std::env::var(key_variable).ok(), &url, key_variable)?,
            probe_client: build_client(false)?,
            client: build_client(true)?,
        })
    }

    /// A GET that does not wait for an unreachable server. `Value::Null` if the server has no such path.
    pub fn probe_path(&self, path: &str, reporter: &dyn ProgressReporter) -> Result<Value, Error> {
        match self.send_request(&self.probe_client, path, None, reporter)? {
            (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED, _) => Ok(Value::Null),
            response => self.parse_response(path, response),
        }
    }

    /// Repeats the request after a timeout, a 429, a 5xx or a lost connection.
    pub fn post_json(
        &self,
        path: &str,
        body: &Value,
        reporter: &dyn ProgressReporter,
    ) -> Result<Value, Error> {
        self.parse_response(path, self.send_request(&self.client, path, Some(body), reporter)?)
    }

    pub fn get_failure_count(&self) -> u64 {
        self.client.get_failure_count()
    }

    /// Calls `send` for each of `items` on at most `thread_count` threads, and stops at the first error.
    pub fn map_concurrently<T: Sync, U: Send>(
        &self,
        items: &[T],
        thread_count: usize,
        reporter: &dyn ProgressReporter,
        send: impl Fn(&T, &dyn ProgressReporter) -> Result<U, Error> + Sync,
    ) -> Result<Vec<U>, Error> {
        let (next_index, cancellation) = (AtomicUsize::new(0), CancellationFlag::default());
        let (mut outputs, mut failure_count) = (Vec::new(), Some(self.get_failure_count()));
        std::thread::scope(|scope| {
            let (sender, receiver) = channel();
            for sender in std::iter::repeat_n(sender, thread_count.min(items.len())) {
                let (next_index, cancellation, send) = (&next_index, &cancellation, &send);
                scope.spawn(move || {
                    let indices = std::iter::repeat_with(|| next_index.fetch_add(1, Ordering::Relaxed));
                    (indices.take_while(|&index| index < items.len()))
                        .try_for_each(|index| sender.send((index, send(&items[index], cancellation))).ok())
                });
            }
            let mut receive_outputs = || loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok((index, output)) => outputs.push((index, output?)),
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    Err(RecvTimeoutError::Timeout) => reporter.check_cancelled()?,
                }
                if failure_count.take_if(|initial| *initial != self.get_failure_count()).is_some() {
                    reporter.report_event(ProgressEvent::Retrying);
                }
            };
            receive_outputs().inspect_err(|_: &Error| cancellation.0.store(true, Ordering::Relaxed))
        })?;
        outputs.sort_by_key(|&(index, _)| index);
        Ok(outputs.into_iter().map(|(_, output)| output).collect())
    }

    fn send_request(
        &self,
        client: &HttpClient,
        path: &str,
        body: Option<&Value>,
        reporter: &dyn ProgressReporter,
    ) -> Result<(StatusCode, Vec<u8>), Error> {
        let build_request = |client: &Client| {
            let url = format!("{}{path}", self.base_url);
            let request = match body {
                Some(body) => {
                    client.post(url).header(header::CONTENT_TYPE, "application/json").body(body.to_string())
                }
                None => client.get(url),
            };
            self.api_key.iter().fold(request, |request, api_key| request.bearer_auth(api_key))
        };
        client.fetch_body(build_request, MAX_RESPONSE_BYTES, reporter).map_err(|error| match error {
            http::Error::Cancelled => Error::Cancelled,
            error => self.build_error(format!("{error}; check that the server is running")),
        })
    }

    fn parse_response(&self, path: &str, (status, bytes): (StatusCode, Vec<u8>)) -> Result<Value, Error> {
        let json = serde_json::from_slice::<Value>(&bytes);
        if status.is_success() {
            return json
                .map_err(|error| self.build_error(format!("returned invalid JSON for {path} ({error})")));
        } else if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(
                self.build_error(format!("returned {status}; set {} to its API key", self.key_variable))
            );
        }
        let json = json.unwrap_or_default();
        let message =
            [&json["error"]["message"], &json["error"], &json["message"]].into_iter().find_map(Value::as_str);
        let detail = message.map(|message| {
            let message = self.api_key.iter().fold(message.to_owned(), |text, key| text.replace(key, "KEY"));
            format!(": {:.300}", message.replace('\n', " "))
        });
        Err(self.build_error(format!("returned {status} for {path}{}", detail.unwrap_or_default())))
    }

    pub fn build_error(&self, reason: impl Into<String>) -> Error {
        Error::Server { name: self.base_url.clone(), reason: reason.into() }
    }
}

#[derive(Default)]
struct CancellationFlag(AtomicBool);

impl ProgressReporter for CancellationFlag {
    fn report_event(&self, _: ProgressEvent) {}

    fn check_cancelled(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
