//! Least-recently-used eviction. Removing an entry is safe at any time: a link that has it open can still
//! read it, and a later lookup misses.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::claims::CLAIM_EXTENSION;

/// Has one line for each link since the cache was last measured: the number of bytes that the link added.
const GROWTH_FILE: &str = "growth";

#[derive(Clone, Copy, Default)]
pub struct CacheUsage {
    pub entry_count: u64,
    pub byte_count: u64,
}

struct StoredEntry {
    path: PathBuf,
    size: u64,
    last_used: SystemTime,
}

impl CacheUsage {
    fn add_entry(self, entry: &StoredEntry) -> Self {
        Self { entry_count: self.entry_count + 1, byte_count: self.byte_count + entry.size }
    }
}

/// Measuring the cache lists every entry, so it is pruned only after growing by a tenth of `size_limit`.
pub fn record_growth(directory: &Path, growth: u64, size_limit: u64, mode: Permissions) -> io::Result<()> {
    let path = directory.join(GROWTH_FILE);
    let mut file = fs_err::File::options().append(true).create(true).open(&path)?;
    let _ = file.set_permissions(mode);
    // On NFS concurrent appends may overwrite each other, which only delays the next measurement.
    let is_recorded = file.write_all(format!("{growth}\n").as_bytes()).is_ok();
    let text = String::from_utf8_lossy_owned(fs_err::read(&path)?);
    let total_growth = text.lines().filter_map(|line| line.parse().ok()).fold(0, u64::saturating_add);
    if total_growth >= size_limit / 10 || !is_recorded {
        fs_err::remove_file(path)?;
        prune_entries(directory, size_limit / 10 * 9);
    }
    Ok(())
}

pub fn measure_usage(directory: &Path) -> CacheUsage {
    list_entries(directory).iter().fold(CacheUsage::default(), CacheUsage::add_entry)
}

pub fn prune_entries(directory: &Path, max_size: u64) -> CacheUsage {
    let mut entries = list_entries(directory);
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
    let mut total_size = 0;
    let excess = entries.iter().skip_while(|entry| {
        total_size += entry.size.max(1);
        total_size <= max_size
    });
    let removed = excess.filter(|entry| fs::remove_file(&entry.path).is_ok());
    removed.fold(CacheUsage::default(), CacheUsage::add_entry)
}

/// Lists only files with names that the cache generates, because `directory` may contain the user's files too.
fn list_entries(directory: &Path) -> Vec<StoredEntry> {
    let is_cache_file = |name: &str| {
        let name = name.strip_suffix(CLAIM_EXTENSION).map_or(name, |stem| stem.trim_end_matches('.'));
        name.len() == 38 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
            || name.len() == 10 && name.starts_with(".tmp")
    };
    (0..=255)
        .flat_map(|bucket| fs::read_dir(directory.join(format!("{bucket:02x}"))))
        .flat_map(Iterator::flatten)
        .filter(|file| file.file_name().to_str().is_some_and(is_cache_file))
        .filter_map(|file| {
            let metadata = file.metadata().ok()?;
            let last_used = metadata.modified().ok()?;
            Some(StoredEntry { path: file.path(), size: metadata.len(), last_used })
        })
        .collect()
}
