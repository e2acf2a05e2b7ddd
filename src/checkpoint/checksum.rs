//! Checksums of whole weight files, cached so that a large file is hashed once after each change.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::error::Error;
use crate::progress::{ProgressEvent, ProgressReporter};

/// Chunks are hashed in parallel, and a file of one chunk is not cached. Revisions depend on this value.
const CHUNK_BYTES: u64 = 16 << 20;
/// The coarsest timestamp resolution of common file systems. A file modified more recently than this
/// could be modified again with no change to its metadata, so its checksum is not cached.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// One file per checkpoint path, containing a metadata key and the checksum.
pub struct ChecksumCache {
    directory: Option<PathBuf>,
}

impl ChecksumCache {
    pub fn for_user() -> Self {
        let directories = directories::ProjectDirs::from("", "", "steerscope");
        Self { directory: directories.map(|directories| directories.cache_dir().join("checksums")) }
    }

    pub fn get_checksum(
        &self,
        model_name: &str,
        path: &Path,
        now: SystemTime,
        reporter: &dyn ProgressReporter,
    ) -> Result<String, Error> {
        let build_error = |error| Error::invalid_model(model_name, format!("{}: {error}", path.display()));
        let metadata = fs::metadata(path).map_err(build_error)?;
        let key = format_metadata_key(&metadata);
        let entry_path = self.get_entry_path(path).filter(|_| metadata.len() > CHUNK_BYTES);
        let entry = entry_path.as_ref().and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        // The length check rejects an entry that another process is still writing.
        if let Some(checksum) = entry.strip_prefix(&key).filter(|checksum| checksum.len() == 64) {
            return Ok(checksum.into());
        }

        let mut hash = Sha256::new();
        let offsets: Vec<_> = (0..metadata.len()).step_by(CHUNK_BYTES as usize).collect();
        if offsets.len() > 1 {
            reporter.report_event(ProgressEvent::Verifying { model: model_name.into() });
        }
        for batch in offsets.chunks(candle_core::utils::get_num_threads().max(1)) {
            reporter.check_cancelled()?;
            for digest in hash_chunks(path, batch) {
                hash.update(digest.map_err(build_error)?);
            }
        }
        let checksum = format!("{:x}", hash.finalize());

        let is_recent = metadata.modified().map_or(true, |modified| {
            now.duration_since(modified).unwrap_or_else(|future| future.duration()) < TIMESTAMP_RESOLUTION
        });
        if let (Some(directory), Some(entry_path), false) = (&self.directory, entry_path, is_recent) {
            // An unwritable cache costs only time.
            let _ = fs::create_dir_all(directory).and_then(|()| fs::write(entry_path, key + &checksum));
        }
        Ok(checksum)
    }

    fn get_entry_path(&self, path: &Path) -> Option<PathBuf> {
        let digest = Sha256::digest(path.canonicalize().ok()?.as_os_str().as_encoded_bytes());
        Some(self.directory.as_ref()?.join(format!("{digest:.32x}")))
    }
}

/// Unlike the modification time, the status change time cannot be preserved by `cp -p` or `rsync`.
#[cfg(unix)]
fn format_metadata_key(metadata: &Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    format!("{} {} {times:?}\n", metadata.len(), metadata.ino())
}

#[cfg(not(unix))]
fn format_metadata_key(metadata: &Metadata) -> String {
    format!("{} {:?} {:?}\n", metadata.len(), metadata.modified().ok(), metadata.created().ok())
}

/// Hashes the chunk at each of `offsets` on its own thread.
fn hash_chunks(path: &Path, offsets: &[u64]) -> Vec<io::Result<[u8; 32]>> {
    std::thread::scope(|scope| {
        let spawn_thread =
            |&offset: &u64| std::thread::Builder::new().spawn_scoped(scope, move || hash_chunk(path, offset));
        let threads: Vec<_> = offsets.iter().map(spawn_thread).collect();
        // Where no thread can be started, the chunk is hashed on this one.
        let join_thread = |(thread, &offset): (io::Result<ScopedJoinHandle<_>>, &u64)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => hash_chunk(path, offset),
        };
        threads.into_iter().zip(offsets).map(join_thread).collect()
    })
}

fn hash_chunk(path: &Path, offset: u64) -> io::Result<[u8; 32]> {
    let (mut file, mut hash) = (File::open(path)?, Sha256::new());
    file.seek(SeekFrom::Start(offset))?;
    io::copy(&mut BufReader::with_capacity(1 << 20, file.take(CHUNK_BYTES)), &mut hash)?;
    Ok(hash.finalize().into())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::io::Write;

    use super::*;

    #[derive(Default)]
    struct HashCounter(Cell<usize>);

    impl ProgressReporter for HashCounter {
        fn report_event(&self, _: ProgressEvent) {
            self.0.set(self.0.get() + 1);
        }
    }

    #[test]
    fn a_large_file_is_hashed_once_after_each_change() {
        let directory = tempfile::tempdir().unwrap();
        let cache = ChecksumCache { directory: Some(directory.path().join("checksums")) };
        let (path, counter) = (directory.path().join("model.safetensors"), HashCounter::default());
        let write_file = |last_byte: u8| {
            let mut file = tempfile::NamedTempFile::new_in(directory.path()).unwrap();
            file.seek(SeekFrom::Start(CHUNK_BYTES)).unwrap();
            file.write_all(&[last_byte]).unwrap();
            file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            file.persist(&path).unwrap();
        };
        let get_checksum = |age_seconds| {
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(age_seconds);
            (cache.get_checksum("model", &path, now, &counter).unwrap(), counter.0.get())
        };
        // Python: sha256(sha256(bytes(16 << 20)).digest() + sha256(b"\x01").digest()).hexdigest()
        let expected = "74637ca3876e53bee450a3540bf40d7f2ed03d2eb4becd21478a8e42b812395e".to_owned();

        write_file(1);
        assert_eq!(get_checksum(1), (expected.clone(), 1));
        assert_eq!(get_checksum(60), (expected.clone(), 2), "a recently modified file is not cached");
        assert_eq!(get_checksum(60), (expected.clone(), 2));

        // The size and the modification time stay the same.
        write_file(2);
        let (checksum, hash_count) = get_checksum(60);
        assert_ne!(checksum, expected);
        assert_eq!(hash_count, 3);
    }
}
