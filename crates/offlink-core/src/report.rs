//! What a link did, and where its time went. `offlink explain` shows the [`LinkRecord`] that it leaves.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use offlink_formats::names::remove_source_position;
use offlink_jobs::cache::Cache;
use offlink_jobs::key::{Digest, key};
use serde::{Deserialize, Serialize};

use crate::limitation::Limitation;

pub struct Report {
    pub start: Instant,
    record: Mutex<LinkRecord>,
    open_stage_count: AtomicUsize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LinkRecord {
    pub counts: Counts,
    pub duration: Duration,
    pub stages: Vec<Stage>,
    /// The jobs that missed the cache.
    pub jobs: Vec<JobRecord>,
    pub units: Vec<UnitRecord>,
    pub dead_kernels: Vec<DeadKernel>,
    /// Why no kernel could be removed.
    pub retention_reason: Option<String>,
    /// Whether the output is an object that was compiled from source.
    pub is_compile: bool,
    pub limitations: Vec<Limitation>,
    /// The recorded time of the jobs that hit the cache, and the time of those that were added to it.
    pub reused_work: Duration,
    pub new_work: Duration,
    pub remote_hit_count: usize,
}

/// Sums over all targets.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub kernels: usize,
    pub units: usize,
    pub compiled_units: usize,
    pub images: usize,
    pub linked_images: usize,
    pub host_links: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// The number of stages that enclose it.
    pub depth: usize,
    pub start: Duration,
    pub duration: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct JobRecord {
    pub activity: String,
    pub label: String,
    /// The [`UnitRecord::job_key`] of the units that it works on.
    pub key: Digest,
    /// False if a Slurm task or another link ran it.
    pub is_local: bool,
    pub start: Duration,
    pub duration: Duration,
    pub thread: usize,
    pub peak_memory: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UnitRecord {
    pub target: String,
    /// Empty if the unit has only variables, or is the whole program.
    pub kernels: Vec<String>,
    /// The primary module's file is first.
    pub files: Vec<String>,
    /// The source file of the primary module.
    pub source: String,
    pub job_key: Digest,
    pub digests: UnitDigests,
    /// Why code that could be several units is in this one.
    pub merge_reason: Option<String>,
    pub miss_reason: Option<String>,
}

/// The parts of a unit's key, by which a cache miss is explained.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct UnitDigests {
    pub toolchain_digest: Digest,
    pub root_symbols_digest: Digest,
    pub cache_key: Digest,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeadKernel {
    pub name: String,
    pub file: String,
}

impl Default for Report {
    fn default() -> Self {
        Self { start: Instant::now(), record: Mutex::default(), open_stage_count: AtomicUsize::new(0) }
    }
}

impl Report {
    pub fn lock_record(&self) -> MutexGuard<'_, LinkRecord> {
        self.record.lock().unwrap()
    }

    pub fn time_stage<T>(&self, name: &'static str, run: impl FnOnce() -> T) -> T {
        let (start, depth) = (self.start.elapsed(), self.open_stage_count.fetch_add(1, Ordering::Relaxed));
        let result = run();
        self.open_stage_count.fetch_sub(1, Ordering::Relaxed);
        let duration = self.start.elapsed() - start;
        self.lock_record().stages.push(Stage { name: name.to_owned(), depth, start, duration });
        result
    }

    pub fn add_limitation(&self, limitation: Limitation) {
        let limitations = &mut self.lock_record().limitations;
        if !limitations.contains(&limitation) {
            limitations.push(limitation);
        }
    }

    /// Forgets the images of an earlier device link. Its jobs still count.
    pub fn reset_images(&self) {
        let LinkRecord { counts, units, dead_kernels, .. } = &mut *self.lock_record();
        (counts.images, counts.kernels, counts.units) = (0, 0, 0);
        units.clear();
        dead_kernels.clear();
    }

    /// Explains each cache miss by the record of the previous link of `output`, and replaces that record.
    pub fn save_record(&self, cache: &Cache, output: &Path) {
        let mut record = self.lock_record();
        let Some(key) =
            compute_record_key(output).filter(|_| record.counts.images > 0 || !record.limitations.is_empty())
        else {
            return;
        };
        record.duration = self.start.elapsed();
        let missed: HashSet<Digest> = record.jobs.iter().map(|job| job.key).collect();
        let previous: Option<LinkRecord> = (!missed.is_empty()).then(|| cache.get(key)).flatten();
        let previous_units = previous.iter().flat_map(|record| &record.units);
        let previous_units: HashMap<_, _> = previous_units.map(|unit| (unit.get_stable_id(), unit)).collect();
        for unit in record.units.iter_mut().filter(|unit| missed.contains(&unit.job_key)) {
            let reason = match previous_units.get(&unit.get_stable_id()) {
                Some(previous_unit) => unit.explain_miss(previous_unit),
                None if previous.is_some() => "the last build did not have it",
                None => "no earlier build of this output is recorded",
            };
            unit.miss_reason = Some(reason.to_owned());
        }
        cache.put(key, &*record);
    }
}

impl UnitRecord {
    /// It is the same before and after an edit, unlike the name of a target region.
    fn get_stable_id(&self) -> [Option<String>; 3] {
        let kernel = self.kernels.first().map(|name| remove_source_position(name));
        [Some(self.target.clone()), self.files.first().cloned(), kernel]
    }

    fn explain_miss(&self, previous: &Self) -> &'static str {
        let (new, old) = (self.digests, previous.digests);
        let has_new_toolchain = new.toolchain_digest != old.toolchain_digest;
        match () {
            _ if has_new_toolchain => "the compiler, a library or an option changed",
            _ if new.root_symbols_digest != old.root_symbols_digest => "its own code changed",
            _ if new.cache_key != old.cache_key => "code or debug information that it uses changed",
            _ if self.job_key != previous.job_key => "it is assembled together with a kernel that changed",
            _ => "it had left the cache",
        }
    }
}

impl LinkRecord {
    pub fn count_reused_units(&self) -> usize {
        self.units.iter().filter(|unit| unit.miss_reason.is_none()).count()
    }

    /// Returns the record of this user's last link of `output`.
    pub fn load(cache: &Cache, output: &Path) -> Option<Self> {
        cache.get(compute_record_key(output)?)
    }
}

/// `output` need not exist: nvcc's own jobs write it after the device link.
fn compute_record_key(output: &Path) -> Option<Digest> {
    let resolve_directory =
        || Some(std::path::absolute(output).ok()?.parent()?.canonicalize().ok()?.join(output.file_name()?));
    let path = output.canonicalize().ok().or_else(resolve_directory)?;
    Some(key("record", &(rustix::process::geteuid().as_raw(), path.into_os_string())))
}

/// The line of `OFFLINK_STATS`.
impl fmt::Display for LinkRecord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Counts { kernels, units, compiled_units, images, linked_images, host_links } = self.counts;
        let dead = self.dead_kernels.len();
        write!(f, "kernels={kernels} dead={dead} units={units} compiled={compiled_units} ")?;
        write!(f, "images={images} joined={linked_images} host-links={host_links} ")?;
        write!(f, "elsewhere={}", self.jobs.iter().filter(|job| !job.is_local).count())?;
        self.stages
            .iter()
            .try_for_each(|stage| write!(f, " {}={}ms", stage.name, stage.duration.as_millis()))?;
        self.limitations
            .iter()
            .try_for_each(|limitation| write!(f, "\nofflink: {}", limitation.format_advice()))
    }
}
