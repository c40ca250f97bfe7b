//! An on-disk cache of results by key, shared by any number of links without a daemon or a lock.
//!
//! An entry is a checksum and a value, written to a temporary file and renamed to its path. A read error
//! is a miss and a write error is ignored, so a corrupt, full or read-only cache only costs time.

mod claims;
mod eviction;
mod remote;
mod stream;

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::claims::Claim;
use self::claims::{CLAIM_EXTENSION, Claims};
pub use self::eviction::CacheUsage;
pub use self::remote::RemoteCache;
use self::remote::Transfers;
use self::stream::serialize_into;
use crate::key::{Digest, digest, key};

/// Entries become part of programs, so by default other users can neither read nor write them.
const OWNER_ONLY_MODE: u32 = 0o700;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CacheConfig {
    /// `None` disables writing.
    pub directory: Option<PathBuf>,
    /// A second cache, searched after `directory`.
    pub read_only_directory: Option<PathBuf>,
    pub size_limit: u64,
    /// Its address may have a password, so it is sent to no other process.
    #[serde(skip)]
    pub remote: Option<Arc<dyn RemoteCache>>,
}

pub struct Cache {
    config: CacheConfig,
    /// The fingerprint of the program that serializes the values. Entries of another build are misses.
    build_id: Digest,
    /// The permission bits of the directory, which its buckets and entries inherit.
    mode: OnceLock<u32>,
    bytes_written: AtomicU64,
    claims: Claims,
    transfers: Transfers,
}

impl Cache {
    pub fn new(config: CacheConfig, build_id: Digest) -> Self {
        let (mode, bytes_written, claims, transfers) = Default::default();
        Self { config, build_id, mode, bytes_written, claims, transfers }
    }

    pub fn get<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let read_entry =
            |path: &Path| postcard::from_bytes_exact(self.check_entry(key, &fs::read(path).ok()?)?).ok();
        (self.get_entry_path(key).and_then(|path| read_entry(&path).inspect(|_| mark_as_used(&path))))
            .or_else(|| read_entry(&self.join_entry_path(self.config.read_only_directory.as_ref()?, key)))
    }

    /// Copies the entries for `keys` that only the remote cache has into this one. Returns their number.
    pub fn prefetch(&self, keys: impl IntoIterator<Item = Digest>) -> usize {
        let Some(remote) = &self.config.remote else { return 0 };
        let mut missed_keys = self.transfers.missed_keys.lock().unwrap();
        let directories = [&self.config.directory, &self.config.read_only_directory].into_iter().flatten();
        let is_local =
            |key| directories.clone().any(|directory| self.join_entry_path(directory, key).exists());
        let keys =
            Vec::from_iter(keys.into_iter().filter(|&key| !missed_keys.contains(&key) && !is_local(key)));
        let names = Vec::from_iter(keys.iter().map(|&key| self.format_entry_name(key)));
        let mut is_found = vec![false; keys.len()];
        let mut receive = |index: usize, entry: Vec<u8>| {
            let store =
                || self.write_entry(keys[index], entry.len() as u64, |file| Ok(file.write_all(&entry)?));
            is_found[index] = self.check_entry(keys[index], &entry).is_some() && store().is_ok();
        };
        if !names.is_empty() && remote.download_entries(&names, &mut receive) {
            missed_keys
                .extend(keys.iter().zip(&is_found).filter(|(_, is_found)| !**is_found).map(|(key, _)| key));
        }
        is_found.into_iter().filter(|&is_found| is_found).count()
    }

    pub fn put<T: Serialize>(&self, key: Digest, value: &T) {
        let _ = self.try_put(key, value);
    }

    /// Returns the cached value of `key`. On a miss, stores and returns the result of `compute`.
    pub fn get_or_compute<T: Serialize + DeserializeOwned, E>(
        &self,
        key: Digest,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.get(key).map_or_else(|| compute().inspect(|value| self.put(key, value)), Ok)
    }

    /// Records that this link is computing the entry for `key`. Returns `None` if another link already is.
    pub fn claim(&self, key: Digest) -> Option<Claim<'_>> {
        let path = self.get_entry_path(key).filter(|path| self.create_bucket(path).is_ok());
        let file = path.map(|path| (path.with_extension(CLAIM_EXTENSION), self.file_permissions()));
        self.claims.try_acquire(file)
    }

    /// Starts the uploads, records the bytes that this process wrote, and prunes the cache if it may exceed its size limit.
    pub fn finish_writing(&self) -> io::Result<()> {
        let uploads = std::mem::take(&mut *self.transfers.pending_uploads.lock().unwrap());
        if let Some(remote) = self.config.remote.as_ref().filter(|_| !uploads.is_empty()) {
            remote.start_upload(uploads);
        }
        let growth = self.bytes_written.swap(0, Ordering::Relaxed);
        let (Some(directory), 1..) = (&self.config.directory, growth) else { return Ok(()) };
        eviction::record_growth(directory, growth, self.config.size_limit, self.file_permissions())
    }

    pub fn measure_usage(&self) -> CacheUsage {
        self.config.directory.as_deref().map_or_default(eviction::measure_usage)
    }

    /// Removes the least recently used entries until the rest fit in `max_size`. Returns the removed totals.
    pub fn prune(&self, max_size: u64) -> CacheUsage {
        let directory = self.config.directory.as_ref();
        directory.map_or_default(|directory| eviction::prune_entries(directory, max_size))
    }

    fn try_put<T: Serialize>(&self, key: Digest, value: &T) -> anyhow::Result<()> {
        // An image may be gigabytes, so it is serialized twice instead of buffered.
        let hasher = serialize_into(BufWriter::new(blake3::Hasher::new()), value)?;
        self.write_entry(key, hasher.count(), |file| {
            let mut writer = BufWriter::new(file);
            writer.write_all(self.compute_checksum(key, hasher.finalize()).as_bytes())?;
            serialize_into(writer, value).map(drop)
        })?;
        if self.transfers.missed_keys.lock().unwrap().contains(&key) {
            self.transfers.pending_uploads.lock().unwrap().push(self.format_entry_name(key));
        }
        Ok(())
    }

    /// Returns the value in `entry`, if its checksum is right.
    fn check_entry<'a>(&self, key: Digest, entry: &'a [u8]) -> Option<&'a [u8]> {
        let (checksum, value) = entry.split_first_chunk()?;
        (self.compute_checksum(key, digest(value)) == *checksum).then_some(value)
    }

    fn write_entry(
        &self,
        key: Digest,
        size: u64,
        write: impl FnOnce(&mut fs::File) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(path) = self.get_entry_path(key) else { return Ok(()) };
        let bucket = self.create_bucket(&path)?;
        let _deferral = crate::cleanup::defer_signal_cleanup();
        let mut file = tempfile::NamedTempFile::new_in(bucket)?;
        write(file.as_file_mut())?;
        file.as_file().set_permissions(self.file_permissions())?;
        file.persist(path)?;
        self.bytes_written.fetch_add(size, Ordering::Relaxed);
        Ok(())
    }

    fn create_bucket<'a>(&self, entry: &'a Path) -> io::Result<&'a Path> {
        let bucket = entry.parent().unwrap_or(entry);
        if !bucket.is_dir() {
            DirBuilder::new().recursive(true).mode(OWNER_ONLY_MODE).create(bucket)?;
            let _ = fs::set_permissions(bucket, Permissions::from_mode(self.directory_mode()));
        }
        Ok(bucket)
    }

    fn directory_mode(&self) -> u32 {
        let read_mode = || Some(self.config.directory.as_ref()?.metadata().ok()?.mode() & 0o2777);
        *self.mode.get_or_init(|| read_mode().unwrap_or(OWNER_ONLY_MODE))
    }

    fn file_permissions(&self) -> Permissions {
        Permissions::from_mode(self.directory_mode() & 0o666)
    }

    /// Includes the key, so that an entry stored under the wrong file name is a miss.
    fn compute_checksum(&self, entry_key: Digest, value: Digest) -> Digest {
        key("checksum", &(self.build_id, entry_key, value))
    }

    fn get_entry_path(&self, entry_key: Digest) -> Option<PathBuf> {
        Some(self.join_entry_path(self.config.directory.as_ref()?, entry_key))
    }

    fn join_entry_path(&self, directory: &Path, entry_key: Digest) -> PathBuf {
        join_entry_name(directory, &self.format_entry_name(entry_key)).expect("the name is hexadecimal")
    }

    fn format_entry_name(&self, entry_key: Digest) -> String {
        key("entry", &(self.build_id, entry_key)).to_hex()[..40].to_owned()
    }
}

pub fn join_entry_name(directory: &Path, name: &str) -> Option<PathBuf> {
    name.split_at_checked(2).map(|(bucket, rest)| directory.join(bucket).join(rest))
}

/// Updates the mtime, which orders eviction. `UTIME_NOW` uses the file server's clock and needs only write access.
fn mark_as_used(path: &Path) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    let _ = rustix::fs::utimensat(rustix::fs::CWD, path, &times, rustix::fs::AtFlags::empty());
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn open_cache(root: &tempfile::TempDir, build: &str) -> Cache {
        let directory = Some(root.path().join("cache"));
        Cache::new(
            CacheConfig { directory, size_limit: 10_000, ..CacheConfig::default() },
            key("build", &build),
        )
    }

    #[test]
    fn corrupt_or_renamed_entry_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let cache = open_cache(&root, "one");
        let (first, second) = (key("test", &1), key("test", &2));
        cache.put(first, &"value");
        cache.put(second, &"other");
        assert_eq!(cache.get::<String>(first).unwrap(), "value");
        assert_eq!(open_cache(&root, "another build").get::<String>(first), None);

        let path = cache.get_entry_path(first).unwrap();
        let valid = fs::read(&path).unwrap();
        let mut flipped = valid.clone();
        *flipped.last_mut().unwrap() ^= 1;
        let other_entry = fs::read(cache.get_entry_path(second).unwrap()).unwrap();
        for corrupt in [&flipped[..], &valid[..valid.len() - 1], &[], &other_entry] {
            fs::write(&path, corrupt).unwrap();
            assert_eq!(cache.get::<String>(first), None);
        }
    }

    #[test]
    fn claim_is_exclusive_until_dropped() {
        let root = tempfile::tempdir().unwrap();
        let (first, second, entry) = (open_cache(&root, "one"), open_cache(&root, "one"), key("test", &1));
        let claim = first.claim(entry);
        assert!(claim.is_some() && second.claim(entry).is_none());
        drop(claim);
        assert!(second.claim(entry).is_some());
    }

    #[test]
    fn eviction_keeps_recently_used_entries_and_unrelated_files() {
        let root = tempfile::tempdir().unwrap();
        let cache = open_cache(&root, "one");
        let keys: Vec<_> = (0..20).map(|index| key("test", &index)).collect();
        for (age, &key) in keys.iter().enumerate() {
            cache.put(key, &vec![0u8; 1000]);
            let time = SystemTime::now() - Duration::from_secs(100 + age as u64);
            fs::File::open(cache.get_entry_path(key).unwrap()).unwrap().set_modified(time).unwrap();
        }
        let unrelated_file = cache.get_entry_path(keys[0]).unwrap().with_file_name("notes.txt");
        fs::write(&unrelated_file, [0; 20_000]).unwrap();
        cache.get::<Vec<u8>>(keys[19]).unwrap();

        cache.finish_writing().unwrap();
        let kept: Vec<_> = (0..20).filter(|&index| cache.get::<Vec<u8>>(keys[index]).is_some()).collect();
        assert_eq!(kept, [0, 1, 2, 3, 4, 5, 6, 19]);
        assert!(unrelated_file.exists());
    }
}
