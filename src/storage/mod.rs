//! Cases, profiles, config and history on disk, and those that are built in.

pub mod cases;
pub mod config;
pub mod examples;
mod file;
mod history;
pub mod messages;
pub mod predictors;
mod profiles;
mod sessions;
pub mod settings;
#[cfg(feature = "cli")]
pub mod table;
pub mod versioned;

use std::io;
use std::path::PathBuf;

pub use file::{
    append_lines, check_output, create_private_directory, create_text_reader, expand_home, list_files,
    open_private_append, read_text, resolve_path, write_atomically, write_private,
};
pub use profiles::{BUILTIN_PROFILES, DEFAULT_PROFILE, ProfileSource};
pub use sessions::{Session, SessionEntry};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}; check that its directory exists, is writable and has space", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} already exists; pass --replace to overwrite it, or choose another path", path.display())]
    OutputExists { path: PathBuf },
    #[error("{} is not UTF-8 text; save it as that (in a spreadsheet, as CSV UTF-8)", path.display())]
    NotText { path: PathBuf },
    #[error("{} is over the limit of {megabytes} MB; is it the right file?", path.display())]
    TooLarge { path: PathBuf, megabytes: u64 },
    #[error("{} is not a valid profile: {reason}; `steerscope profile show balanced` prints one to copy", path.display())]
    InvalidProfile { path: PathBuf, reason: String },
    #[error("{} is not a valid config file: {reason}; `steerscope config` prints one to copy", path.display())]
    InvalidConfig { path: PathBuf, reason: String },
    #[error("cannot use {}: {reason}", path.display())]
    InvalidTable { path: PathBuf, reason: String },
    #[error("there is no profile or file called {name}; the profiles are {known}")]
    UnknownProfile { name: String, known: String },
    #[error(
        "a profile's name may hold only letters, digits, - and _, and must not be that of a built-in one"
    )]
    InvalidProfileName,
    #[error("cannot open {} as a case: {reason}", path.display())]
    InvalidCase { path: PathBuf, reason: String },
    #[error("{} is not M4's model ({reason}); the `thesis` study writes one as m4.json", path.display())]
    InvalidPredictor { path: PathBuf, reason: String },
    #[error("M4 needs a model; name the m4.json that the `thesis` study writes with --m4 (in a study, as `m4`), or copy it to {}", path.display())]
    MissingPredictor { path: PathBuf },
    #[error("there is no home directory for profiles and sessions; set HOME")]
    MissingHomeDirectory,
}

/// The user's config, data and cache directories.
#[derive(Clone)]
pub struct Storage {
    config_directory: PathBuf,
    data_directory: PathBuf,
    pub cache_directory: PathBuf,
    /// Additional directories to list profiles from.
    pub profile_directories: Vec<PathBuf>,
}

impl Storage {
    pub fn for_current_user() -> Result<Self, Error> {
        let directories =
            directories::ProjectDirs::from("", "", "steerscope").ok_or(Error::MissingHomeDirectory)?;
        Ok(Self {
            config_directory: directories.config_dir().into(),
            data_directory: directories.data_local_dir().into(),
            cache_directory: directories.cache_dir().into(),
            profile_directories: Vec::new(),
        })
    }

    #[cfg(test)]
    pub fn from_root(directory: &std::path::Path) -> Self {
        Self {
            config_directory: directory.join("config"),
            data_directory: directory.join("data"),
            cache_directory: directory.join("cache"),
            profile_directories: Vec::new(),
        }
    }
}
