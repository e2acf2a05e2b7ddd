//! File operations in the cache: names, locks, links and checksums.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::error::Error;
use crate::progress::ProgressReporter;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Whether `name` is safe to use as one component of a path or URL.
pub fn is_safe_path_component(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

/// The sorted entries of `directory`, or none if it cannot be read.
pub fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Creates the parent directory of `path`, then calls `write`.
pub fn write_to_cache<T>(path: &Path, write: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, Error> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| write(path))
        .map_err(|cause| Error::CacheWrite { path: path.into(), cause })
}

/// Blocks while another process holds the lock at `path`. Dropping the file releases it.
pub fn acquire_lock(path: &Path, reporter: &dyn ProgressReporter) -> Result<File, Error> {
    let lock_file = write_to_cache(path, |path| File::create(path))?;
    while let Err(fs::TryLockError::WouldBlock) = lock_file.try_lock() {
        reporter.check_cancelled()?;
        std::thread::sleep(LOCK_POLL_INTERVAL);
    }
    Ok(lock_file)
}

#[cfg(unix)]
pub fn link_blob(_blob_path: &Path, relative_target: &str, link_path: &Path) -> io::Result<()> {
    // A dangling symlink, whose blob was deleted, would make `symlink` fail.
    let _ = fs::remove_file(link_path);
    match std::os::unix::fs::symlink(relative_target, link_path) {
        // Another host created the same link concurrently.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && link_path.is_file() => Ok(()),
        result => result,
    }
}

#[cfg(not(unix))]
pub fn link_blob(blob_path: &Path, _relative_target: &str, link_path: &Path) -> io::Result<()> {
    fs::hard_link(blob_path, link_path)
}

/// Whether the file matches `etag`. Always true if `etag` is not a SHA-256 or SHA-1 digest.
pub fn verify_checksum(path: &Path, etag: &str) -> io::Result<bool> {
    let git_header = format!("blob {}\0", File::open(path)?.metadata()?.len());
    Ok(match etag.len() {
        _ if !etag.bytes().all(|digit| digit.is_ascii_hexdigit()) => true,
        64 => compute_digest(Sha256::new(), path)? == etag,
        // The hub sends the git blob hash, and a mirror may send the plain SHA-1.
        40 => {
            compute_digest(Sha1::new_with_prefix(git_header), path)? == etag
                || compute_digest(Sha1::new(), path)? == etag
        }
        _ => true,
    })
}

fn compute_digest(mut hasher: impl Digest + Write, path: &Path) -> io::Result<String> {
    io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut hasher)?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
