//! Files from outside the hub, such as Detoxify's GitHub releases, which are identified by their SHA-256.

use std::fs;
use std::path::PathBuf;

use super::client::HubClient;
use super::config::Hub;
use super::files::{acquire_lock, verify_checksum, write_to_cache};
use crate::error::Error;
use crate::progress::ProgressReporter;

fn get_file_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

impl Hub {
    /// The size of the file from `url`, if it is cached.
    pub fn get_release_size(&self, url: &str) -> Option<u64> {
        Some(fs::metadata(self.torch_directory.join(get_file_name(url))).ok()?.len())
    }

    /// The path of the file from `url`, which is downloaded unless a copy that matches `sha256` is cached.
    pub fn download_release(
        &self,
        name: &str,
        url: &str,
        sha256: &str,
        reporter: &dyn ProgressReporter,
    ) -> Result<PathBuf, Error> {
        let file = get_file_name(url);
        let path = self.torch_directory.join(file);
        let is_cached = || verify_checksum(&path, sha256).unwrap_or(false);
        if is_cached() {
            return Ok(path);
        } else if self.is_offline {
            return Err(Error::Offline { name: name.into(), file: file.into() });
        }
        let _lock = acquire_lock(&path.with_extension("lock"), reporter)?;
        // Another process may have downloaded it while this one waited for the lock.
        if !is_cached() {
            // The hub's token must not be sent to another host.
            let anonymous_hub = Self { token: None, ..self.clone() };
            let client = HubClient::new(&anonymous_hub, name, reporter)?;
            let (metadata, partial_path) =
                (client.fetch_release_metadata(url, file, sha256)?, self.get_partial_path(&path));
            self.check_disk_and_memory(name, &[(&metadata, partial_path.clone())])?;
            client.download_file(&metadata, &partial_path)?;
            write_to_cache(&path, |path| fs::rename(&partial_path, path))?;
        }
        Ok(path)
    }
}
