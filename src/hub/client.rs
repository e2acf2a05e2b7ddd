//! The hub's HTTP protocol: file metadata, and resumable downloads with checksum verification.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{StatusCode, header};

use super::config::Hub;
use super::files::{is_safe_path_component, verify_checksum, write_to_cache};
use crate::error::Error;
use crate::http::{self, HttpClient, HttpOptions, RedirectPolicy, get_header};
use crate::progress::{ProgressEvent, ProgressReporter};
use crate::text::format_root_cause;

/// An interrupted download fails after this many consecutive attempts that receive no new bytes.
const MAX_ATTEMPTS_WITHOUT_PROGRESS: u32 = 3;
const RESUME_DELAY: Duration = Duration::from_millis(300);

pub struct FileMetadata {
    pub commit: String,
    /// The SHA-256 of an LFS file, or the git blob hash of any other.
    pub etag: String,
    pub size: Option<u64>,
    file: String,
    url: String,
}

/// Sends the requests for one repository or release.
pub struct HubClient<'a> {
    hub: &'a Hub,
    name: String,
    reporter: &'a dyn ProgressReporter,
    /// Follows only same-origin redirects, because the redirect to storage has the metadata in its headers.
    metadata_client: HttpClient,
    download_client: HttpClient,
}

impl<'a> HubClient<'a> {
    pub fn new(hub: &'a Hub, name: &str, reporter: &'a dyn ProgressReporter) -> Result<Self, Error> {
        let create_client = |redirect_policy| {
            HttpClient::new(HttpOptions { redirect_policy, ..hub.http_options })
                .map_err(|error| build_network_error(name, format_root_cause(&error)))
        };
        Ok(Self {
            hub,
            name: name.into(),
            reporter,
            metadata_client: create_client(RedirectPolicy::SameOrigin)?,
            download_client: create_client(RedirectPolicy::Always)?,
        })
    }

    fn build_url(&self, commit: &str, file: &str) -> String {
        format!("{}/{}/resolve/{commit}/{file}", self.hub.endpoint, self.name)
    }

    fn send_request(
        &self,
        http_client: &HttpClient,
        build_request: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let build_authorized_request = |client: &Client| {
            let request = build_request(client).header(header::ACCEPT_ENCODING, "identity");
            self.hub.token.iter().fold(request, RequestBuilder::bearer_auth)
        };
        http_client.send_request(build_authorized_request, self.reporter).map_err(|error| match error {
            http::Error::Cancelled => Error::Cancelled,
            http::Error::Status { status, .. } | http::Error::RetryDelayTooLong { status, .. } => {
                match status {
                    StatusCode::TOO_MANY_REQUESTS => Error::RateLimited { name: self.name.clone() },
                    _ => self.build_status_error(status),
                }
            }
            http::Error::Transport { reason, .. } => build_network_error(&self.name, reason),
        })
    }

    /// Converts the hub's responses for a gated or nonexistent repository to errors.
    fn check_access(&self, response: Response) -> Result<Response, Error> {
        let name = self.name.clone();
        match (response.status(), get_header(&response, "x-error-code")) {
            (_, Some("GatedRepo")) | (StatusCode::FORBIDDEN, _) => Err(Error::Gated { name }),
            (_, Some("RepoNotFound")) | (StatusCode::UNAUTHORIZED, _) => Err(Error::NotFound { name }),
            _ => Ok(response),
        }
    }

    fn build_status_error(&self, status: StatusCode) -> Error {
        build_network_error(&self.name, format!("unexpected response (HTTP {status})"))
    }

    /// `None` if `commit` has no such file.
    pub fn fetch_metadata(&self, commit: &str, file: &str) -> Result<Option<FileMetadata>, Error> {
        let url = self.build_url(commit, file);
        let response =
            self.check_access(self.send_request(&self.metadata_client, |client| client.head(&url))?)?;
        let (status, read_header) = (response.status(), |name: &str| get_header(&response, name));
        if status == StatusCode::NOT_FOUND {
            let name = self.name.clone();
            return match read_header("x-error-code") {
                Some("RevisionNotFound") => Err(Error::MissingRevision { name, revision: commit.into() }),
                // A mirror may send no error code, and then nothing shows that the repository exists.
                None if commit == "main" && read_header("x-repo-commit").is_none() => {
                    Err(Error::NotFound { name })
                }
                _ => Ok(None),
            };
        }
        let etag = read_header("x-linked-etag")
            .or(read_header("etag"))
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let size =
            read_header("x-linked-size").or(read_header("content-length").filter(|_| status.is_success()));
        match (read_header("x-repo-commit"), etag) {
            // Both are used as file names in the cache.
            (Some(commit), Some(etag))
                if status.as_u16() < 400
                    && is_safe_path_component(commit)
                    && is_safe_path_component(etag) =>
            {
                Ok(Some(FileMetadata {
                    commit: commit.into(),
                    etag: etag.into(),
                    file: file.into(),
                    url: self.build_url(commit, file),
                    size: size.and_then(|size| size.parse().ok()),
                }))
            }
            _ => Err(self.build_status_error(status)),
        }
    }

    pub fn fetch_release_metadata(&self, url: &str, file: &str, sha256: &str) -> Result<FileMetadata, Error> {
        let response = self
            .send_request(&self.download_client, |client| client.head(url))?
            .error_for_status()
            .map_err(|error| build_network_error(&self.name, format_root_cause(&error)))?;
        let size = get_header(&response, "content-length").and_then(|size| size.parse().ok());
        Ok(FileMetadata {
            commit: String::new(),
            etag: sha256.into(),
            size,
            file: file.into(),
            url: url.into(),
        })
    }

    /// Downloads to `partial_path`, resuming from its current length, and verifies the checksum.
    pub fn download_file(&self, metadata: &FileMetadata, partial_path: &Path) -> Result<(), Error> {
        let get_length = || fs::metadata(partial_path).map_or(0, |partial_file| partial_file.len());
        let (mut max_length, mut failure_count) = (get_length(), 0);
        while let Err(error) = self.resume_download(metadata, partial_path, get_length()) {
            failure_count = if get_length() > max_length { 0 } else { failure_count + 1 };
            max_length = max_length.max(get_length());
            if failure_count == MAX_ATTEMPTS_WITHOUT_PROGRESS || !matches!(error, Error::Network { .. }) {
                return Err(error);
            }
            std::thread::sleep(RESUME_DELAY * failure_count);
        }
        if metadata.size.is_some_and(|size| size != get_length())
            || !write_to_cache(partial_path, |path| verify_checksum(path, &metadata.etag))?
        {
            write_to_cache(partial_path, |path| fs::remove_file(path))?;
            return Err(Error::ChecksumMismatch { name: self.name.clone(), file: metadata.file.clone() });
        }
        Ok(())
    }

    fn resume_download(
        &self,
        metadata: &FileMetadata,
        partial_path: &Path,
        mut downloaded_bytes: u64,
    ) -> Result<(), Error> {
        let mut file =
            write_to_cache(partial_path, |path| File::options().create(true).append(true).open(path))?;
        if metadata.size.is_some_and(|size| downloaded_bytes >= size) {
            return Ok(());
        }
        let build_request = |client: &Client| match downloaded_bytes {
            0 => client.get(&metadata.url),
            offset => client.get(&metadata.url).header(header::RANGE, format!("bytes={offset}-")),
        };
        let mut response = self.check_access(self.send_request(&self.download_client, build_request)?)?;
        let to_cache_error = |cause| Error::CacheWrite { path: partial_path.into(), cause };
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            // The server ignored any `Range` header.
            StatusCode::OK => downloaded_bytes = file.set_len(0).map(|()| 0).map_err(to_cache_error)?,
            status => return Err(self.build_status_error(status)),
        }
        let mut buffer = vec![0; 1 << 18];
        loop {
            self.reporter.report_event(ProgressEvent::Downloading {
                model: self.name.clone(),
                file: metadata.file.clone(),
                completed: downloaded_bytes,
                total: metadata.size,
            });
            self.reporter.check_cancelled()?;
            let byte_count = response
                .read(&mut buffer)
                .map_err(|error| build_network_error(&self.name, format_root_cause(&error)))?;
            if byte_count == 0 {
                return file.sync_all().map_err(to_cache_error);
            }
            file.write_all(&buffer[..byte_count]).map_err(to_cache_error)?;
            downloaded_bytes += byte_count as u64;
        }
    }
}

fn build_network_error(name: &str, reason: String) -> Error {
    Error::Network { name: name.into(), reason }
}
