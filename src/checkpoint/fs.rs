//! Size-limited reads of the files that are loaded into memory in full.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub const MAX_CONFIG_MEGABYTES: u64 = 100;
pub const MAX_ADAPTER_MEGABYTES: u64 = 4000;

pub fn read_with_size_limit(path: &Path, max_megabytes: u64) -> io::Result<Vec<u8>> {
    let (mut bytes, file) = (Vec::new(), File::open(path)?);
    let length = file.metadata()?.len();
    if length > max_megabytes * 1_000_000 {
        return Err(io::Error::other(format!(
            "its size is {length} bytes, over the limit of {max_megabytes} MB"
        )));
    }
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}
