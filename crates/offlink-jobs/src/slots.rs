//! Shares one machine's cores and memory among all of a user's links.
//!
//! A running job locks a numbered file, and writes its memory estimate to it. The kernel releases
//! the lock when the process exits, so a slot is never leaked.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::machine::{get_machine_id, read_process_status};

pub struct Slots {
    directory: PathBuf,
    /// `None` if a jobserver or an explicit job count limits the parallelism.
    core_limit: Option<usize>,
    memory_limit: u64,
}

/// A locked slot file, released on drop.
pub struct Slot(File);

impl Slots {
    /// If the per-user directory is unusable, the limits apply to this link alone, in `fallback_directory`.
    pub fn new(core_limit: Option<usize>, memory_limit: u64, fallback_directory: &Path) -> Self {
        let uid = rustix::process::geteuid().as_raw();
        let name = format!("offlink-{uid}-{}", get_machine_id());
        let create_owned = |parent: PathBuf| {
            let shared = parent.join(&name);
            let _ = DirBuilder::new().mode(0o700).create(&shared);
            shared.symlink_metadata().is_ok_and(|file| file.is_dir() && file.uid() == uid).then_some(shared)
        };
        // A batch job inherits `XDG_RUNTIME_DIR` from a login session that has ended, or that is on another machine.
        let mut parents =
            dirs::runtime_dir().into_iter().chain([format!("/run/user/{uid}").into(), "/dev/shm".into()]);
        let directory = parents.find_map(create_owned).unwrap_or_else(|| fallback_directory.into());
        Self { directory, core_limit, memory_limit }
    }

    /// Returns `None` if the job must wait. With `has_core`, it waits only for memory. It never waits if no
    /// other job is running. A slot without `memory` stands for its process while that is between jobs.
    pub fn try_acquire(&self, memory: u64, has_core: bool) -> io::Result<Option<Slot>> {
        let open = |name: &str, create| {
            File::options().read(true).write(true).create(create).open(self.directory.join(name))
        };
        let directory_lock = open("lock", true)?;
        directory_lock.lock()?;
        let (mut free_slot, mut reservations, mut index) = (None, Vec::new(), 0);
        while let Ok(mut file) = open(&index.to_string(), false) {
            index += 1;
            if file.try_lock().is_ok() {
                free_slot.get_or_insert(file);
            } else {
                reservations.extend(read_reservation(&mut file));
            }
        }
        let used_memory = reservations.iter().fold(0, |sum, (_, memory)| memory.saturating_add(sum));
        let has_job = |pid: &String| reservations.iter().any(|(other, memory)| other == pid && *memory > 0);
        let job_count = reservations.iter().filter(|(pid, memory)| *memory > 0 || !has_job(pid)).count();
        let lacks_core = !has_core && self.core_limit.is_some_and(|limit| job_count >= limit);
        if lacks_core || used_memory > 0 && used_memory.saturating_add(memory) > self.memory_limit {
            return Ok(None);
        }
        let file = free_slot.map_or_else(|| open(&index.to_string(), true), Ok)?;
        file.lock()?;
        file.write_all_at(format!("{:10} {memory:20}", std::process::id()).as_bytes(), 0)?;
        Ok(Some(Slot(file)))
    }
}

/// Returns the process id and the estimate in a locked slot `file`, or `None` if its owner is suspended and must not block other links.
fn read_reservation(file: &mut File) -> Option<(String, u64)> {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).ok()?;
    let (pid, memory) = text.trim().split_once(' ')?;
    let is_own = pid == std::process::id().to_string();
    let is_stopped = || read_process_status(pid, "State:").is_some_and(|state| state.starts_with(['T', 't']));
    let memory = memory.trim().parse().ok()?;
    (is_own || !is_stopped()).then(|| (pid.to_owned(), memory))
}

impl Drop for Slot {
    /// A child that is between `fork` and `exec` has the file open too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_between_jobs_keeps_one_core_and_no_memory() {
        let directory = tempfile::tempdir().unwrap();
        let slots = Slots { directory: directory.path().into(), core_limit: Some(1), memory_limit: 10 };
        let _process = slots.try_acquire(0, true).unwrap().unwrap();
        assert!(slots.try_acquire(1, false).unwrap().is_none());
        let _job = slots.try_acquire(99, true).unwrap().unwrap();
        let slots = Slots { core_limit: Some(2), memory_limit: 100, ..slots };
        assert!(slots.try_acquire(1, false).unwrap().is_some());
    }
}
