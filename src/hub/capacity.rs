//! Checks that downloads fit on disk and in memory before they start.

use std::fs;
use std::path::PathBuf;

use super::client::FileMetadata;
use super::config::Hub;
use crate::device::check_memory_limit;
use crate::error::Error;

impl Hub {
    /// Each of `downloads` has the path of its partial file, whose bytes are already on disk.
    pub(super) fn check_disk_and_memory(
        &self,
        name: &str,
        downloads: &[(&FileMetadata, PathBuf)],
    ) -> Result<(), Error> {
        let Some((_, first_path)) = downloads.first() else { return Ok(()) };
        let total_bytes: u64 = downloads.iter().filter_map(|(metadata, _)| metadata.size).sum();
        let downloaded_bytes: u64 = downloads
            .iter()
            .filter_map(|(_, partial_path)| Some(fs::metadata(partial_path).ok()?.len()))
            .sum();
        let required_bytes = total_bytes.saturating_sub(downloaded_bytes);
        match first_path
            .ancestors()
            .find_map(|directory| Some((directory, fs4::available_space(directory).ok()?)))
        {
            Some((directory, available_bytes)) if available_bytes < required_bytes => {
                Err(Error::InsufficientDiskSpace {
                    name: name.into(),
                    required_bytes,
                    directory: directory.into(),
                    available_bytes,
                })
            }
            _ => check_memory_limit(name, total_bytes, self.available_memory),
        }
    }
}
