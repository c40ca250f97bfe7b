//! The services that every stage of one link shares.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::response;
use offlink_jobs::arena::Arena;
use offlink_jobs::cache::{Cache, CacheConfig};
use offlink_jobs::key::{Digest, digest, key};
use offlink_jobs::mapping::{LARGE_FILE_SIZE, Mapping, Snapshot};
use offlink_jobs::process::Command;
use offlink_jobs::scheduler::{Jobserver, Scheduler};
use offlink_jobs::{cleanup, machine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::input::InputObject;
use crate::program_files::{ProgramFiles, list_program_files};
use crate::report::Report;
use crate::settings::Settings;

/// Well below Linux's smallest limit for a command line and its environment.
const MAX_COMMAND_LINE_LENGTH: usize = 100_000;

type BacklogCallback = Box<dyn Fn(&Session, Duration) + Send + Sync>;

pub struct Session {
    pub settings: Settings,
    /// Owns the mapped inputs, from which every stage borrows names.
    pub arena: Arc<Arena>,
    pub cache: Cache,
    pub scheduler: Scheduler,
    pub report: Report,
    pub temporary_directory: PathBuf,
    /// Called with the estimated duration of the jobs that have not started.
    pub backlog_callback: OnceLock<BacklogCallback>,
    temporary_file_count: AtomicUsize,
    /// The tools and libraries that keys have been computed from.
    file_digests: Mutex<HashMap<PathBuf, (Snapshot, Digest)>>,
    programs: Mutex<HashMap<PathBuf, Arc<ProgramFiles>>>,
    missed_image_keys: Mutex<HashSet<Digest>>,
}

/// Every key in the returned cache also covers this build of offlink.
pub fn open_cache(config: CacheConfig) -> Result<Cache> {
    let offlink = Mapping::open(Path::new("/proc/self/exe"))?;
    Ok(Cache::new(config, digest_build_id(&offlink).unwrap_or_else(|| digest(offlink.bytes()))))
}

fn digest_build_id(file: &Mapping) -> Option<Digest> {
    let id = Elf::parse(file.bytes()).ok()?.build_id().filter(|id| id.len() >= 8)?;
    Some(key("build id", &(id, file.bytes().len())))
}

impl Session {
    pub fn new(settings: Settings, jobserver: Option<Jobserver>, temporary_directory: &Path) -> Result<Self> {
        let Settings { job_limit, memory_limit, .. } = settings;
        let scheduler = Scheduler::new(job_limit, memory_limit, jobserver, temporary_directory);
        // Idle threads of this pool spin, so it has no more than the cores, however many jobs there may be.
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let thread_count = scheduler.thread_count().min(core_count);
        let _ = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build_global();
        let arena = Arc::default();
        cleanup::report_truncated_inputs(&arena);
        // A cache hit would leave no intermediate files.
        let config = if settings.saves_temporaries { CacheConfig::default() } else { settings.cache.clone() };
        Ok(Self {
            settings,
            arena,
            cache: open_cache(config)?,
            scheduler,
            report: Report::default(),
            temporary_directory: temporary_directory.to_owned(),
            backlog_callback: OnceLock::new(),
            temporary_file_count: AtomicUsize::new(0),
            file_digests: Mutex::default(),
            programs: Mutex::default(),
            missed_image_keys: Mutex::default(),
        })
    }

    /// It depends only on the contents of the tool or library, and so is the same on every machine.
    pub(crate) fn compute_file_digest(&self, path: &Path) -> Result<Digest> {
        if let Some(&(_, known)) = self.file_digests.lock().unwrap().get(path) {
            return Ok(known);
        }
        let file = Mapping::open(path)?;
        let snapshot_key = key("contents", &(machine::get_machine_id(), &file.snapshot));
        let read = || {
            let contents = digest(file.bytes());
            file.snapshot.ensure_unchanged().map(|()| contents)
        };
        let read_cached = || self.cache.get_or_compute(snapshot_key, read);
        let result = digest_build_id(&file).map_or_else(read_cached, Ok)?;
        self.file_digests.lock().unwrap().insert(path.to_owned(), (file.snapshot.clone(), result));
        Ok(result)
    }

    pub(crate) fn list_program_files(&self, program: &Path) -> Arc<ProgramFiles> {
        let mut programs = self.programs.lock().unwrap();
        Arc::clone(programs.entry(program.to_owned()).or_insert_with(|| list_program_files(program).into()))
    }

    pub(crate) fn prefetch_entries(&self, keys: impl IntoIterator<Item: Into<Option<Digest>>>) {
        let count = self.cache.prefetch(keys.into_iter().filter_map(Into::into));
        self.report.lock_record().remote_hit_count += count;
    }

    /// An entry also has the time that its value took to compute.
    pub(crate) fn find_cached<T: DeserializeOwned>(&self, key: impl Into<Option<Digest>>) -> Option<T> {
        let (cost, value): (Duration, T) = self.cache.get(key.into()?)?;
        self.report.lock_record().reused_work += cost;
        Some(value)
    }

    /// For an entry that stands for all jobs of one image.
    pub fn find_cached_image<T: DeserializeOwned>(&self, key: impl Into<Option<Digest>>) -> Option<T> {
        let key = key.into()?;
        self.prefetch_entries([key]);
        let image = self.find_cached(key);
        self.missed_image_keys.lock().unwrap().extend(image.is_none().then_some(key));
        image
    }

    /// Returns the share of the work so far that a later hit on `key` would skip too.
    fn measure_earlier_work(&self, key: Digest) -> Duration {
        let (keys, record) = (self.missed_image_keys.lock().unwrap(), self.report.lock_record());
        if keys.contains(&key) {
            (record.reused_work + record.new_work) / keys.len() as u32
        } else {
            Duration::ZERO
        }
    }

    /// Fails if `objects` or any tool changed during `compute`, because `key` may then not describe its result.
    pub fn get_or_compute<'a, T: Serialize + DeserializeOwned>(
        &self,
        key: impl Into<Option<Digest>>,
        objects: impl IntoIterator<Item = &'a InputObject<'a>>,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let compute_and_check = || {
            let result = compute();
            let files = objects.into_iter().filter_map(|object| object.file);
            files.dedup_by(|a, b| Arc::ptr_eq(a, b)).try_for_each(|file| file.snapshot.ensure_unchanged())?;
            self.file_digests.lock().unwrap().values().try_for_each(|(tool, _)| tool.ensure_unchanged())?;
            result
        };
        let (Some(key), start) = (key.into(), Instant::now()) else { return compute_and_check() };
        let store =
            |value: &T| self.cache.put(key, &(start.elapsed() + self.measure_earlier_work(key), value));
        self.find_cached(key).map_or_else(|| compute_and_check().inspect(store), Ok)
    }

    /// The name depends on timing, so it must not reach any output.
    pub fn create_temporary_path(&self, suffix: &str) -> PathBuf {
        let number = self.temporary_file_count.fetch_add(1, Ordering::Relaxed);
        self.temporary_directory.join(format!("{number}.{suffix}"))
    }

    pub fn create_job_directory(&self, suffix: &str) -> Result<PathBuf> {
        let directory = self.create_temporary_path(suffix);
        Ok(fs_err::create_dir_all(&directory).map(|()| directory)?)
    }

    /// Does nothing under `-save-temps`.
    pub fn remove_job_directory(&self, directory: &Path) {
        if !self.settings.saves_temporaries {
            let _ = std::fs::remove_dir_all(directory);
        }
    }

    pub fn write_temporary_file(&self, suffix: &str, contents: &[u8]) -> Result<PathBuf> {
        let path = self.create_temporary_path(suffix);
        Ok(fs_err::write(&path, contents).map(|()| path)?)
    }

    /// Keeps `bytes` until the link ends. Large ones take memory only while they are read.
    pub fn spill_to_disk(&self, bytes: Vec<u8>) -> Result<&[u8]> {
        if bytes.len() < LARGE_FILE_SIZE {
            return Ok(self.arena.store_bytes(bytes));
        }
        Ok(self.arena.map_file(&self.write_temporary_file("bytes", &bytes)?)?.bytes())
    }

    /// Gives `command` this link's temporary directory, and a response file if its arguments are too long.
    pub fn prepare_command(&self, command: Command) -> Result<Command> {
        if self.settings.is_verbose {
            offlink_jobs::warn!(" {command}");
        }
        let mut command = command.with_temporary_directory(&self.temporary_directory).with_tuned_malloc();
        if command.arguments.iter().map(|word| word.len() + 9).sum::<usize>() > MAX_COMMAND_LINE_LENGTH {
            // lld looks for its flavor before it reads any response file.
            let moved = command.arguments.split_off(if command.arguments[0] == "-flavor" { 2 } else { 0 });
            let contents = response::join(moved.iter().map(|word| word.as_bytes()));
            let file = self.write_temporary_file("rsp", &contents)?;
            let prefix = response::get_option_prefix(command.tool_name());
            command.arguments.push(OsString::from_iter([prefix.as_ref(), file.as_os_str()]));
        }
        Ok(command)
    }
}

/// It is serial, because threads that fill one directory would wait for each other.
pub fn write_numbered_files(
    directory: &Path,
    suffix: &str,
    files: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Result<Vec<PathBuf>> {
    let paths = (0..).map(|index| directory.join(format!("{index}.{suffix}")));
    paths.zip(files).map(|(path, contents)| Ok(fs_err::write(&path, contents).map(|()| path)?)).collect()
}
