//! The counts that `offlink stats` shows. Each command adds to one small file in the cache, under a lock.

use std::fs::{DirBuilder, File};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use offlink_core::report::LinkRecord;
use offlink_core::{Limitation, Outcome};
use serde::{Deserialize, Serialize};

/// A reason may name a file, so the number of different ones needs a limit.
const MAX_REASON_COUNT: usize = 200;

/// A command does not wait longer for the lock than these attempts take, because its holder may be suspended.
const MAX_LOCK_ATTEMPTS: usize = 50;
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommandKind {
    Compile,
    Link,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Statistics {
    pub commands: Vec<CommandCount>,
    pub units: usize,
    pub reused_units: usize,
    pub remote_hits: usize,
    pub remote_errors: usize,
    pub removed_kernels: usize,
    pub estimated_seconds_saved: f64,
}

#[derive(Serialize, Deserialize)]
pub struct CommandCount {
    pub kind: CommandKind,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub remedy: Option<String>,
    pub count: usize,
}

impl Statistics {
    pub fn from_command(kind: CommandKind, limitation: Option<&Limitation>) -> Self {
        let command = CommandCount {
            kind,
            outcome: limitation.map_or(Outcome::Accelerated, Limitation::get_outcome),
            reason: limitation.map(Limitation::to_string),
            remedy: limitation.map(|limitation| limitation.get_remedy().to_owned()),
            count: 1,
        };
        Self { commands: vec![command], ..Self::default() }
    }

    /// A removed kernel is taken to cost as much as a live one.
    pub fn from_record(record: &LinkRecord) -> Self {
        let (removed_kernels, work) =
            (record.dead_kernels.len(), (record.reused_work + record.new_work).as_secs_f64());
        let live_count = record.counts.kernels.saturating_sub(removed_kernels).max(1);
        let kind = if record.is_compile { CommandKind::Compile } else { CommandKind::Link };
        Self {
            units: record.units.len(),
            reused_units: record.count_reused_units(),
            remote_hits: record.remote_hit_count,
            removed_kernels,
            estimated_seconds_saved: record.reused_work.as_secs_f64()
                + work * removed_kernels as f64 / live_count as f64,
            ..Self::from_command(kind, record.limitations.first())
        }
    }

    /// A file that is missing or corrupt has no counts.
    pub fn load(cache_directory: &Path) -> Self {
        open_locked(cache_directory).map_or_default(|mut file| Self::read(&mut file))
    }

    fn read(file: &mut File) -> Self {
        let mut text = Vec::new();
        file.read_to_end(&mut text).ok().and_then(|_| serde_json::from_slice(&text).ok()).unwrap_or_default()
    }

    fn add(&mut self, other: Self) {
        for mut command in other.commands {
            let is_same = |known: &CommandCount, command: &CommandCount| {
                (known.kind, known.outcome, &known.reason) == (command.kind, command.outcome, &command.reason)
            };
            if self.commands.len() >= MAX_REASON_COUNT
                && !self.commands.iter().any(|known| is_same(known, &command))
            {
                (command.reason, command.remedy) = (Some("other reasons".to_owned()), None);
            }
            match self.commands.iter_mut().find(|known| is_same(known, &command)) {
                Some(known) => known.count += command.count,
                None => self.commands.push(command),
            }
        }
        self.units += other.units;
        self.reused_units += other.reused_units;
        self.remote_hits += other.remote_hits;
        self.remote_errors += other.remote_errors;
        self.removed_kernels += other.removed_kernels;
        self.estimated_seconds_saved += other.estimated_seconds_saved;
    }
}

/// The users of a shared cache each have their own.
pub fn get_path(cache_directory: &Path) -> PathBuf {
    cache_directory.join(format!("statistics-{}.json", rustix::process::geteuid().as_raw()))
}

/// A failure only loses these counts.
pub fn add_to_file(cache_directory: &Path, addition: Statistics) -> Option<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(cache_directory).ok()?;
    let mut file = open_locked(cache_directory)?;
    let mut statistics = Statistics::read(&mut file);
    statistics.add(addition);
    let text = serde_json::to_vec(&statistics).ok()?;
    file.write_all_at(&text, 0).and_then(|()| file.set_len(text.len() as u64)).ok()
}

fn open_locked(cache_directory: &Path) -> Option<File> {
    let mut options = File::options();
    // Another user of a shared cache could have made it a link to a file of this user's.
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        rustix::fs::OFlags::NOFOLLOW.bits().cast_signed(),
    );
    let file =
        options.read(true).write(true).create(true).truncate(false).open(get_path(cache_directory)).ok()?;
    let try_lock = |_| file.try_lock().inspect_err(|_| std::thread::sleep(LOCK_POLL_INTERVAL)).is_ok();
    (0..MAX_LOCK_ATTEMPTS).any(try_lock).then_some(file)
}
