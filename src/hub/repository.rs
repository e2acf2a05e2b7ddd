//! One model or dataset in the cache: `KIND--OWNER--NAME/{refs/main, blobs/ETAG, snapshots/COMMIT/FILE}`.
//! An empty `.no_exist/COMMIT/FILE` records that the commit has no such file.

use std::cell::{Cell, OnceCell};
use std::fs;
use std::path::PathBuf;

use super::client::{FileMetadata, HubClient};
use super::config::Hub;
use super::files::{
    acquire_lock, is_safe_path_component, link_blob, list_directory, verify_checksum, write_to_cache,
};
use crate::error::Error;
use crate::progress::{ProgressEvent, ProgressReporter};

#[derive(Clone, Copy, PartialEq)]
pub enum RepoType {
    Model,
    Dataset,
}

impl RepoType {
    /// The prefix of a repository's directory name in the cache.
    pub fn get_directory_prefix(self) -> &'static str {
        match self {
            Self::Model => "models--",
            Self::Dataset => "datasets--",
        }
    }
}

/// A repository at one commit.
pub struct Repository<'a> {
    hub: &'a Hub,
    /// As in hub URLs, so a dataset has the prefix `datasets/`.
    name: String,
    directory_name: String,
    commit: Option<String>,
    reporter: &'a dyn ProgressReporter,
    client: OnceCell<HubClient<'a>>,
    /// Whether the server has returned metadata for any file of this commit.
    is_served: Cell<bool>,
}

impl<'a> Repository<'a> {
    pub(super) fn open(
        hub: &'a Hub,
        repo_type: RepoType,
        name: &str,
        commit: Option<&str>,
        reporter: &'a dyn ProgressReporter,
    ) -> Result<Self, Error> {
        if name.split('/').count() > 2 || !name.split('/').chain(commit).all(is_safe_path_component) {
            return Err(Error::InvalidName { name: name.into() });
        }
        let directory_name = format!("{}{}", repo_type.get_directory_prefix(), name.replace('/', "--"));
        let read_main_ref = || {
            fs::read_to_string(hub.cache_directory.join(&directory_name).join("refs/main"))
                .ok()
                .map(|commit| commit.trim().to_owned())
        };
        let commit =
            commit.map(str::to_owned).or_else(read_main_ref).filter(|commit| is_safe_path_component(commit));
        let name = if repo_type == RepoType::Dataset { format!("datasets/{name}") } else { name.into() };
        let repository = Self {
            hub,
            name,
            directory_name,
            commit,
            reporter,
            client: OnceCell::new(),
            is_served: Cell::new(false),
        };
        if hub.verify_checksums {
            repository.remove_corrupt_blobs().map(|()| repository)
        } else {
            Ok(repository)
        }
    }

    /// Deletes the blobs whose checksums do not match their names, so that they are downloaded again.
    fn remove_corrupt_blobs(&self) -> Result<(), Error> {
        self.reporter.report_event(ProgressEvent::Verifying { model: self.name.clone() });
        for blob_path in list_directory(&self.build_path(&["blobs"])) {
            if verify_checksum(&blob_path, &blob_path.file_name().unwrap_or_default().to_string_lossy())
                .is_ok_and(|is_valid| !is_valid)
            {
                write_to_cache(&blob_path, |path| fs::remove_file(path))?;
            }
        }
        Ok(())
    }

    pub fn get_commit(&self) -> &str {
        self.commit.as_deref().unwrap_or("main")
    }

    fn build_path(&self, components: &[&str]) -> PathBuf {
        components
            .iter()
            .fold(self.hub.cache_directory.join(&self.directory_name), |path, component| path.join(component))
    }

    /// `None` if no commit was requested and the cache has no `refs/main`.
    pub fn get_snapshot_directory(&self) -> Option<PathBuf> {
        self.commit.as_ref().map(|commit| self.build_path(&["snapshots", commit]))
    }

    /// The snapshot directory. If the commit is unknown, it is read from the metadata of `file` on `main`.
    pub fn resolve_snapshot_directory(&mut self, file: &str) -> Result<PathBuf, Error> {
        if self.commit.is_none() {
            let metadata = self.fetch_metadata(file)?.ok_or_else(|| self.build_missing_file_error(file))?;
            write_to_cache(&self.build_path(&["refs", "main"]), |path| fs::write(path, &metadata.commit))?;
            self.commit = Some(metadata.commit);
        }
        Ok(self.build_path(&["snapshots", self.get_commit()]))
    }

    fn get_client(&self, file: &str) -> Result<&HubClient<'a>, Error> {
        match self.client.get() {
            _ if self.hub.is_offline => Err(Error::Offline { name: self.name.clone(), file: file.into() }),
            Some(client) => Ok(client),
            None => HubClient::new(self.hub, &self.name, self.reporter)
                .map(|client| self.client.get_or_init(|| client)),
        }
    }

    fn fetch_metadata(&self, file: &str) -> Result<Option<FileMetadata>, Error> {
        let metadata = self.get_client(file)?.fetch_metadata(self.get_commit(), file)?;
        self.is_served.set(self.is_served.get() || metadata.is_some());
        Ok(metadata)
    }

    fn build_missing_file_error(&self, file: &str) -> Error {
        Error::MissingFile { name: self.name.clone(), file: file.into() }
    }

    /// `models fetch` verifies the cache, so it ignores the markers unless it is offline.
    fn is_known_absent(&self, file: &str) -> bool {
        (self.hub.is_offline || !self.hub.verify_checksums)
            && self.build_path(&[".no_exist", self.get_commit(), file]).is_file()
    }

    /// A wrong `HF_ENDPOINT` answers 404 for every file, so absence is recorded only if the server has
    /// some other file of this commit.
    fn record_absence(&self, file: &str) -> Result<(), Error> {
        if !self.is_served.get() {
            let cached_files = list_directory(&self.build_path(&["snapshots", self.get_commit()]));
            let Some(cached_file) =
                cached_files.iter().filter(|path| path.is_file()).find_map(|path| path.file_name()?.to_str())
            else {
                return Ok(());
            };
            self.fetch_metadata(cached_file)?.ok_or_else(|| Error::NotFound { name: self.name.clone() })?;
        }
        // In a read-only cache, the cost is one more request at the next start.
        let _ = write_to_cache(&self.build_path(&[".no_exist", self.get_commit(), file]), |path| {
            fs::write(path, "")
        });
        Ok(())
    }

    fn get_partial_path(&self, metadata: &FileMetadata) -> PathBuf {
        self.hub.get_partial_path(&self.build_path(&["blobs", &metadata.etag]))
    }

    /// Checks disk space and memory for all of `files`, before the first shard is downloaded.
    pub fn check_space_for_files<'f>(
        &self,
        files: impl IntoIterator<Item = &'f String>,
    ) -> Result<(), Error> {
        let missing_files = files
            .into_iter()
            .filter(|file| !self.build_path(&["snapshots", self.get_commit(), file]).is_file());
        let all_metadata: Vec<_> = missing_files
            .filter_map(|file| self.fetch_metadata(file).transpose())
            .collect::<Result<_, _>>()?;
        self.hub.check_disk_and_memory(
            &self.name,
            &all_metadata
                .iter()
                .map(|metadata| (metadata, self.get_partial_path(metadata)))
                .collect::<Vec<_>>(),
        )
    }

    /// The path of `file`, which is downloaded unless it is cached.
    pub fn download_required_file(&mut self, file: &str) -> Result<PathBuf, Error> {
        let path = self.resolve_snapshot_directory(file)?.join(file);
        if path.is_file() || self.download_file(file)? {
            Ok(path)
        } else {
            Err(self.build_missing_file_error(file))
        }
    }

    /// Downloads `file` and links it into the snapshot. Returns false if the commit has no such file.
    pub fn download_file(&self, file: &str) -> Result<bool, Error> {
        if self.is_known_absent(file) {
            return Ok(false);
        }
        let Some(metadata) = self.fetch_metadata(file)? else {
            return self.record_absence(file).map(|()| false);
        };
        let _lock = acquire_lock(
            &self
                .hub
                .cache_directory
                .join(".locks")
                .join(&self.directory_name)
                .join(format!("{}.lock", metadata.etag)),
            self.reporter,
        )?;
        let blob_path = self.build_path(&["blobs", &metadata.etag]);
        if !blob_path.exists() {
            let partial_path = self.get_partial_path(&metadata);
            self.hub.check_disk_and_memory(&self.name, &[(&metadata, partial_path.clone())])?;
            self.get_client(file)?.download_file(&metadata, &partial_path)?;
            write_to_cache(&blob_path, |blob_path| fs::rename(&partial_path, blob_path))?;
        }
        let snapshot_path = self.build_path(&["snapshots", self.get_commit(), file]);
        write_to_cache(&snapshot_path, |snapshot_path| {
            if snapshot_path.exists() {
                Ok(())
            } else {
                link_blob(
                    &blob_path,
                    &format!("{}blobs/{}", "../".repeat(1 + file.split('/').count()), metadata.etag),
                    snapshot_path,
                )
            }
        })?;
        Ok(true)
    }
}

impl Hub {
    /// Opens the model `name` at `commit`, or at the cached `main` if that is `None`.
    pub fn open_repository<'a>(
        &'a self,
        name: &str,
        commit: Option<&str>,
        reporter: &'a dyn ProgressReporter,
    ) -> Result<Repository<'a>, Error> {
        Repository::open(self, RepoType::Model, name, commit, reporter)
    }

    /// The path of `file` in the dataset `name`. `file` may include subdirectories.
    pub fn download_dataset_file(
        &self,
        name: &str,
        file: &str,
        reporter: &dyn ProgressReporter,
    ) -> Result<PathBuf, Error> {
        if !file.split('/').all(is_safe_path_component) {
            return Err(Error::InvalidName { name: format!("{name}/{file}") });
        }
        let unlimited_hub = Self { available_memory: None, ..self.clone() };
        let mut repository = Repository::open(&unlimited_hub, RepoType::Dataset, name, None, reporter)?;
        repository.download_required_file(file)
    }
}
