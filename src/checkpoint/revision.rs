//! The revision of a local checkpoint: `folder-SAMPLES[.TOKENIZER]-WEIGHTS[+ADAPTER]`.
//!
//! Each release appended a hash, so that an older recorded revision can still be checked: 0.1 had
//! `SAMPLES` alone, and 0.2.0 added `TOKENIZER`. Changing either of those invalidates stored data.

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::checksum::ChecksumCache;
use super::files::{CONFIG_FILES, Checkpoint, TOKENIZER_FILES};
use super::fs::{MAX_CONFIG_MEGABYTES, read_with_size_limit};
use crate::error::Error;
use crate::progress::ProgressReporter;

/// Distinguishes the revision of a local checkpoint from a hub commit.
pub(super) const LOCAL_PREFIX: &str = "folder-";

/// The revision that version 0.2.0 computed for the same files.
pub fn to_legacy_revision(revision: &str) -> String {
    truncate_local_parts(revision, &['-'])
}

/// Whether `recorded` is `current`, in the current format or an older one.
pub fn matches_revision(recorded: &str, current: &str) -> bool {
    [current, &to_legacy_revision(current), &truncate_local_parts(current, &['-', '.'])].contains(&recorded)
}

/// Truncates each local part of a `+`-separated revision at the first of `separators`.
fn truncate_local_parts(revision: &str, separators: &[char]) -> String {
    let truncate = |part: &str| match part.strip_prefix(LOCAL_PREFIX) {
        Some(hashes) => format!("{LOCAL_PREFIX}{}", hashes.split(separators).next().unwrap_or_default()),
        None => part.to_owned(),
    };
    revision.split('+').map(truncate).collect::<Vec<_>>().join("+")
}

impl Checkpoint {
    /// Sets the revision to a hash of `config.json` and of samples of the weights.
    pub(super) fn set_sample_hash(&mut self) -> Result<(), Error> {
        const SAMPLE_COUNT: u64 = 256;
        let mut hash = Sha256::new();
        let mut hash_samples = || -> io::Result<()> {
            hash.update(self.find_file("config.json").map(std::fs::read).transpose()?.unwrap_or_default());
            for path in &self.weight_paths {
                let mut file = File::open(path)?;
                let length = file.metadata()?.len();
                for sample_index in 0..SAMPLE_COUNT {
                    file.seek(SeekFrom::Start(length / SAMPLE_COUNT * sample_index))?;
                    io::copy(&mut (&file).take(4096), &mut hash)?;
                }
            }
            Ok(())
        };
        hash_samples().map_err(|error| self.build_error(error))?;
        self.revision = format!("{LOCAL_PREFIX}{:.16x}", hash.finalize());
        Ok(())
    }

    /// Appends a hash of the tokenizer, the chat template and the EOS tokens.
    pub(super) fn append_tokenizer_hash(&mut self) -> Result<(), Error> {
        let mut hash = Sha256::new();
        for file in [&CONFIG_FILES[..], &["chat_template.jinja"], &TOKENIZER_FILES.concat()].concat() {
            let bytes = self
                .find_file(file)
                .map(|path| read_with_size_limit(&path, MAX_CONFIG_MEGABYTES))
                .transpose();
            hash.update(
                bytes.map_err(|error| self.build_error(format!("{file}: {error}")))?.unwrap_or_default(),
            );
        }
        self.revision += &format!(".{:.8x}", hash.finalize());
        Ok(())
    }

    /// Inserts a hash of every byte of the weights, before any adapter's hash.
    pub(super) fn insert_weights_hash(&mut self, reporter: &dyn ProgressReporter) -> Result<(), Error> {
        let (cache, mut hash) = (ChecksumCache::for_user(), Sha256::new());
        for path in &self.weight_paths {
            hash.update(cache.get_checksum(&self.name, path, SystemTime::now(), reporter)?);
        }
        let index = self.revision.find('+').unwrap_or(self.revision.len());
        self.revision.insert_str(index, &format!("-{:.16x}", hash.finalize()));
        Ok(())
    }
}
