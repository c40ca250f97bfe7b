//! Read-only file mappings, and detection of files that change during a link.

#![allow(unsafe_code)]

use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use fs_err::File;
use memmap2::{Mmap, UncheckedAdvice};

/// `vm.max_map_count` is 65,530 by default, and thread stacks and the allocator need some mappings.
const MAX_MAPPING_COUNT: usize = 40_000;

/// Releasing the pages of a smaller file saves too little memory to justify faulting them in again.
pub const LARGE_FILE_SIZE: usize = 200_000;

static MAPPING_COUNT: AtomicUsize = AtomicUsize::new(0);

/// The metadata of a file at the time when it was opened.
#[derive(Clone, serde::Serialize)]
pub struct Snapshot {
    #[serde(skip)]
    path: PathBuf,
    /// Changes whenever the file is replaced or written, even if its size and mtime are preserved.
    state: [i64; 7],
}

impl Snapshot {
    fn new(path: &Path, file: &Metadata) -> Self {
        let [device, inode, size] = [file.dev(), file.ino(), file.size()].map(|value| value as i64);
        Self {
            path: path.to_owned(),
            state: [device, inode, size, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()],
        }
    }

    /// Ignores the ctime, because creating a hard link to the file also updates it.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let current = self.path.metadata().map(|metadata| Self::new(&self.path, &metadata));
        let is_unchanged = current.is_ok_and(|current| current.state[..5] == self.state[..5]);
        ensure!(is_unchanged, "{} changed during the link; link again", self.path.display());
        Ok(())
    }
}

enum Contents {
    Mapped(Mmap),
    Read(Vec<u8>),
}

/// A read-only mapping. It keeps no file descriptor open, so `RLIMIT_NOFILE` does not limit the number of inputs.
pub struct Mapping {
    contents: Contents,
    pub snapshot: Snapshot,
}

impl Mapping {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a FIFO would block, so the file type is checked first.
        let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
        ensure!(!is_special, "cannot open {}: not a regular file", path.display());
        let mut file = File::open(path)?;
        let snapshot = Snapshot::new(path, &file.metadata()?);
        if MAPPING_COUNT.fetch_add(1, Ordering::Relaxed) < MAX_MAPPING_COUNT {
            // SAFETY: results derived from a file are kept only if `Snapshot::ensure_unchanged` succeeds.
            let mmap =
                unsafe { Mmap::map(&file) }.with_context(|| format!("cannot mmap {}", path.display()))?;
            return Ok(Self { contents: Contents::Mapped(mmap), snapshot });
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self { contents: Contents::Read(bytes), snapshot })
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Mapped(mapping) => mapping,
            Contents::Read(bytes) => bytes,
        }
    }

    /// Releases the pages of `part`, a slice of this file that will be read again, if it is large.
    pub fn release_pages_if_large(&self, part: &[u8]) {
        if part.len() >= LARGE_FILE_SIZE {
            self.release_range(part);
        }
    }

    /// Releases the resident pages, so that memory does not grow with the number of files read.
    pub fn release_pages(&self) {
        self.release_range(self.bytes());
    }

    fn release_range(&self, part: &[u8]) {
        let Contents::Mapped(mapping) = &self.contents else { return };
        if let Some(start) = part.first().and_then(|first| mapping.element_offset(first)) {
            // SAFETY: the range is inside a read-only file mapping, so later reads return the same bytes.
            let _ = unsafe { mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, start, part.len()) };
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPING_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn replacement_with_equal_size_and_mtime_is_detected() {
        let directory = tempfile::tempdir().unwrap();
        let (tool, upgrade) = (directory.path().join("tool"), directory.path().join("upgrade"));
        fs::write(&tool, "old").unwrap();
        let snapshot = Mapping::open(&tool).unwrap().snapshot.clone();
        fs::write(&upgrade, "new").unwrap();
        File::open(&upgrade).unwrap().set_modified(tool.metadata().unwrap().modified().unwrap()).unwrap();
        snapshot.ensure_unchanged().unwrap();
        fs::rename(&upgrade, &tool).unwrap();
        assert!(snapshot.ensure_unchanged().is_err());
    }
}
