//! Allocation of large weight buffers.

use std::io;

use memmap2::MmapMut;

/// A zeroed anonymous mapping of 32-bit words, which is aligned to cache lines and eligible for huge pages.
pub fn allocate_words(word_count: usize) -> io::Result<MmapMut> {
    let buffer = MmapMut::map_anon(word_count * size_of::<f32>())?;
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    Ok(buffer)
}
