//! The HTTP client, with the retry policy that all requests share.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::redirect::Policy;

use crate::progress::ProgressReporter;
use crate::text::format_root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cancelled")]
    Cancelled,
    /// The server still answered 429 or 5xx at the last attempt.
    #[error("failed {attempt_count} times ({status})")]
    Status { status: StatusCode, attempt_count: u32 },
    #[error("answered {status} with a Retry-After of {} s; the maximum is {} s", delay.as_secs(), max_delay.as_secs())]
    RetryDelayTooLong { status: StatusCode, delay: Duration, max_delay: Duration },
    /// `reason` omits the URL, whose query may hold an API key.
    #[error("failed {attempt_count} times ({reason})")]
    Transport { reason: String, attempt_count: u32 },
}

#[derive(Clone, Copy)]
pub enum RedirectPolicy {
    Never,
    SameOrigin,
    /// reqwest removes the `Authorization` header when the origin changes.
    Always,
}

#[derive(Clone, Copy)]
pub struct HttpOptions {
    pub redirect_policy: RedirectPolicy,
    /// For the response headers, and for each read of the body.
    pub timeout: Duration,
    pub use_proxy: bool,
    /// The minimum time between the starts of two requests.
    pub min_interval: Duration,
    pub max_attempts: u32,
    /// A server that requests a longer delay is not retried.
    pub max_retry_delay: Duration,
    /// The minimum delay before the first retry. It doubles with each further one.
    pub initial_backoff: Duration,
    /// If false, an unreachable server fails at once. 429 and 5xx are always retried.
    pub retry_transport_errors: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            redirect_policy: RedirectPolicy::Never,
            timeout: Duration::from_secs(60),
            use_proxy: true,
            min_interval: Duration::ZERO,
            max_attempts: 6,
            // The length of the hub's rate-limit window.
            max_retry_delay: Duration::from_secs(300),
            initial_backoff: Duration::from_millis(500),
            retry_transport_errors: false,
        }
    }
}

pub struct HttpClient {
    client: Client,
    options: HttpOptions,
    next_request_time: Mutex<Instant>,
    failure_count: AtomicU64,
}

impl HttpClient {
    pub fn new(options: HttpOptions) -> reqwest::Result<Self> {
        Ok(Self {
            client: build_client(options)?,
            options,
            next_request_time: Instant::now().into(),
            failure_count: 0.into(),
        })
    }

    /// The number of attempts that have failed so far.
    pub fn get_failure_count(&self) -> u64 {
        self.failure_count.load(Ordering::Relaxed)
    }

    /// Returns the first response whose status is not 429 or 5xx, with its body unread.
    pub fn send_request(
        &self,
        build_request: impl Fn(&Client) -> RequestBuilder,
        reporter: &dyn ProgressReporter,
    ) -> Result<Response, Error> {
        self.send_with_retries(build_request, Ok, reporter)
    }

    /// Like [`Self::send_request`], but reads up to `max_bytes` of the body as part of each attempt.
    pub fn fetch_body(
        &self,
        build_request: impl Fn(&Client) -> RequestBuilder,
        max_bytes: u64,
        reporter: &dyn ProgressReporter,
    ) -> Result<(StatusCode, Vec<u8>), Error> {
        let read_body = |response: Response| {
            let (status, mut body) = (response.status(), Vec::new());
            response.take(max_bytes).read_to_end(&mut body).map(|_| (status, body))
        };
        self.send_with_retries(build_request, read_body, reporter)
    }

    fn send_with_retries<T>(
        &self,
        build_request: impl Fn(&Client) -> RequestBuilder,
        read_response: impl Fn(Response) -> io::Result<T>,
        reporter: &dyn ProgressReporter,
    ) -> Result<T, Error> {
        let HttpOptions { min_interval, max_attempts, max_retry_delay, retry_transport_errors, .. } =
            self.options;
        let (mut attempt_count, mut backoff) = (0, self.options.initial_backoff);
        loop {
            let request_time = *self.lock_next_request_time();
            sleep_until(request_time, reporter)?;
            self.delay_next_request(min_interval);
            attempt_count += 1;

            let (error, requested_delay) = match build_request(&self.client).send() {
                Ok(response) if is_retryable(response.status()) => {
                    let (status, delay) =
                        (response.status(), get_requested_delay(&response).unwrap_or_default());
                    if delay > max_retry_delay {
                        return Err(Error::RetryDelayTooLong { status, delay, max_delay: max_retry_delay });
                    }
                    (Error::Status { status, attempt_count }, delay)
                }
                Ok(response) => match read_response(response) {
                    Ok(output) => return Ok(output),
                    Err(error) => (
                        Error::Transport { reason: format_root_cause(&error), attempt_count },
                        Duration::ZERO,
                    ),
                },
                Err(error) => (
                    Error::Transport { reason: format_root_cause(&error.without_url()), attempt_count },
                    Duration::ZERO,
                ),
            };
            self.failure_count.fetch_add(1, Ordering::Relaxed);
            if attempt_count >= max_attempts
                || (matches!(error, Error::Transport { .. }) && !retry_transport_errors)
            {
                return Err(error);
            }
            self.delay_next_request(backoff.max(min_interval).max(requested_delay));
            backoff *= 2;
        }
    }

    /// Never shortens a delay that another thread has set.
    fn delay_next_request(&self, delay: Duration) {
        let mut request_time = self.lock_next_request_time();
        *request_time = (*request_time).max(Instant::now() + delay);
    }

    fn lock_next_request_time(&self) -> MutexGuard<'_, Instant> {
        self.next_request_time.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The only place where a reqwest client is built.
fn build_client(options: HttpOptions) -> reqwest::Result<Client> {
    let policy = match options.redirect_policy {
        RedirectPolicy::Never => Policy::none(),
        RedirectPolicy::SameOrigin => Policy::custom(|attempt| match attempt.previous() {
            urls @ [first, ..] if urls.len() < MAX_REDIRECTS && first.origin() == attempt.url().origin() => {
                attempt.follow()
            }
            _ => attempt.stop(),
        }),
        RedirectPolicy::Always => Policy::limited(MAX_REDIRECTS),
    };
    // Fails only if the process already has a provider, which reqwest then uses.
    #[expect(
        deprecated,
        reason = "`ring` has no post-quantum key exchange, but builds much faster than `aws-lc`"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .redirect(policy)
        .user_agent(concat!("steerscope/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(options.timeout);
    if options.use_proxy { builder } else { builder.no_proxy() }.build()
}

pub fn get_header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_retryable(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

/// From `Retry-After`, or the hub's `RateLimit: "resolvers";r=0;t=SECONDS`.
fn get_requested_delay(response: &Response) -> Option<Duration> {
    let get_reset_time =
        || get_header(response, "ratelimit")?.split(';').find_map(|field| field.trim().strip_prefix("t="));
    get_header(response, "retry-after")
        .or_else(get_reset_time)
        .and_then(parse_retry_after)
        .map(Duration::from_secs)
}

/// In seconds. RFC 9110 allows a number or a date.
fn parse_retry_after(value: &str) -> Option<u64> {
    let parse_date = || {
        let date = chrono::DateTime::parse_from_rfc2822(value).ok()?;
        Some((date.timestamp() - chrono::Utc::now().timestamp()).max(0) as u64)
    };
    value.parse().ok().or_else(parse_date)
}

/// Checks for cancellation at least once, even if `deadline` has passed.
fn sleep_until(deadline: Instant, reporter: &dyn ProgressReporter) -> Result<(), Error> {
    loop {
        reporter.check_cancelled().map_err(|_| Error::Cancelled)?;
        let Some(remaining) = deadline.checked_duration_since(Instant::now()) else { return Ok(()) };
        std::thread::sleep(remaining.min(CANCELLATION_POLL_INTERVAL));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_a_number_or_a_date() {
        let in_one_hour = (chrono::Utc::now() + Duration::from_hours(1)).to_rfc2822();
        assert!((3000..=3600).contains(&parse_retry_after(&in_one_hour).unwrap()));
        assert_eq!(
            ["Sun, 06 Nov 1994 08:49:37 GMT", "300", "soon"].map(parse_retry_after),
            [Some(0), Some(300), None]
        );
    }
}
