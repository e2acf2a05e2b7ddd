//! Scans the hub cache.

use std::fs;
use std::path::PathBuf;

use super::config::Hub;
use super::files::list_directory;
use super::repository::{RepoType, Repository};
use crate::progress::{NoopReporter, ProgressReporter};

/// A model or a dataset in the cache.
pub struct CachedRepository {
    pub name: String,
    pub is_dataset: bool,
    /// The size of all its revisions, including incomplete downloads.
    pub bytes: u64,
    /// The files of its `main` revision.
    pub files: Vec<PathBuf>,
}

impl Hub {
    pub fn scan_cache(&self, reporter: &dyn ProgressReporter) -> Vec<CachedRepository> {
        let scan_repository = |directory: PathBuf| {
            let directory_name = directory.file_name()?.to_str()?;
            let (repo_type, name) =
                [RepoType::Model, RepoType::Dataset].into_iter().find_map(|repo_type| {
                    Some((
                        repo_type,
                        directory_name.strip_prefix(repo_type.get_directory_prefix())?.replacen("--", "/", 1),
                    ))
                })?;
            let snapshot =
                Repository::open(self, repo_type, &name, None, reporter).ok()?.get_snapshot_directory();
            let bytes = list_directory(&directory.join("blobs"))
                .iter()
                .flat_map(fs::metadata)
                .map(|blob| blob.len())
                .sum();
            Some(CachedRepository {
                name,
                is_dataset: repo_type == RepoType::Dataset,
                bytes,
                files: snapshot.as_deref().map(list_directory).unwrap_or_default(),
            })
        };
        list_directory(&self.cache_directory).into_iter().filter_map(scan_repository).collect()
    }

    /// The snapshot directory of a cached model's `main` revision, without verifying its files.
    pub fn find_snapshot(&self, name: &str) -> Option<PathBuf> {
        Self { verify_checksums: false, ..self.clone() }
            .open_repository(name, None, &NoopReporter)
            .ok()?
            .get_snapshot_directory()
    }
}
