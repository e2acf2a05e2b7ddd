//! Bounded text reads, and atomic writes.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::NamedTempFile;

use super::Error;

/// The name prefix of the temporary file of an atomic write.
const TEMPORARY_PREFIX: &str = ".steerscope";

/// Decodes UTF-8, or the encoding of a byte-order mark.
pub fn create_text_reader(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn read_text(path: &Path, megabytes: u64) -> Result<String, Error> {
    let (limit, mut text) = (megabytes * 1_000_000, String::new());
    let to_read_error = |cause| Error::Read { path: path.into(), cause };
    let file = File::open(path).map_err(to_read_error)?;
    let build_size_error = || Error::TooLarge { path: path.into(), megabytes };
    if file.metadata().map_err(to_read_error)?.len() > limit {
        return Err(build_size_error());
    }
    // A pipe has no length, so the read is bounded too.
    match create_text_reader(file).take(limit + 1).read_to_string(&mut text) {
        Ok(length) if length as u64 > limit => Err(build_size_error()),
        Ok(_) if !text.contains('\0') => Ok(text),
        Err(cause) if cause.kind() != io::ErrorKind::InvalidData => Err(to_read_error(cause)),
        _ => Err(Error::NotText { path: path.into() }),
    }
}

/// For paths from the explorer or a file, which no shell has expanded.
pub fn expand_home(path: &str) -> PathBuf {
    shellexpand::tilde(path).into_owned().into()
}

/// Resolves `name` against `directory` if that path exists. Otherwise it is a hub or built-in name.
pub fn resolve_path(name: &str, directory: &Path) -> String {
    Some(directory.join(expand_home(name)))
        .filter(|path| path.exists())
        .map_or(name.into(), |path| path.display().to_string())
}

/// Checks before a long job that `path` is writable. An existing file needs `replace`.
pub fn check_output(path: &Path, replace: bool) -> Result<(), Error> {
    let result = match fs::metadata(path) {
        Ok(existing) if existing.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        // Writing to a device or a pipe replaces nothing.
        Ok(existing) if !existing.is_file() => Ok(()),
        Ok(_) if !replace => return Err(Error::OutputExists { path: path.into() }),
        _ => create_temporary_file(path).map(drop),
    };
    result.map_err(|cause| Error::Write { path: path.into(), cause })
}

/// Also returns the path to replace, with symbolic links resolved.
fn create_temporary_file(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let temporary = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .make_in(target.parent().unwrap_or(&target), |path| File::create_new(path))?;
    Ok((temporary, target))
}

/// For a file that is meant to be shared. Keeps the permissions of the file that it replaces.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    write_and_rename(path, bytes, false)
}

/// For prompts, profiles and results, which only this user may read, whatever their directory allows.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    write_and_rename(path, bytes, true)
}

/// Opens for appending, with the permissions of [`write_private`].
pub fn open_private_append(path: &Path) -> Result<File, Error> {
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|file| make_private(&file).map(|()| file))
        .map_err(|cause| Error::Write { path: path.into(), cause })
}

fn make_private(file: &File) -> io::Result<()> {
    std::cfg_select! {
        unix => {
            let result = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
            // FAT and some network file systems have no permissions to set, and nor has another user's file.
            result.or_else(|error| match error.kind() {
                io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported => Ok(()),
                _ => Err(error),
            })
        }
        // A file inherits its directory's access list, which is private under the user's profile.
        _ => { file.metadata().map(drop) }
    }
}

fn write_and_rename(path: &Path, bytes: &[u8], is_private: bool) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        // Renaming must never replace a device or a pipe.
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fs::write(path, bytes);
        }
        let (file, target) = create_temporary_file(path)?;
        match is_private {
            true => make_private(file.as_file())?,
            false => {
                existing.map_or(Ok(()), |existing| file.as_file().set_permissions(existing.permissions()))?
            }
        }
        file.as_file().write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(target).map(drop).map_err(|error| error.error)
    };
    write().map_err(|cause| Error::Write { path: path.into(), cause })
}

/// Removes the temporary files of killed writes. A recent one may belong to a running process.
pub fn remove_stale_temporary_files(directory: &Path) {
    let is_old = |entry: &fs::DirEntry| {
        Some(entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > Duration::from_hours(24))
    };
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) && is_old(&entry) == Some(true) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Uses one write, so that concurrent appends do not interleave. Each line starts with a line break, which
/// terminates a line truncated by a crash.
pub fn append_lines(path: &Path, lines: impl IntoIterator<Item = String>) -> Result<(), Error> {
    let text: String = lines.into_iter().flat_map(|line| ["\n".into(), line]).collect();
    open_private_append(path)?
        .write_all(text.as_bytes())
        .map_err(|cause| Error::Write { path: path.into(), cause })
}

/// Creates a directory that only this user can read, as prompts and profiles are personal data.
pub fn create_private_directory(path: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(|cause| Error::Write { path: path.into(), cause })
}

/// Sorted by name. Empty if `directory` does not exist.
pub fn list_files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = entries
        .filter(|path| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension)))
        .collect();
    paths.sort();
    paths
}
