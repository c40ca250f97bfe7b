//! Claim files record which link is computing an entry, so that other links wait instead of repeating the work.
//!
//! NFS locks are unreliable and client clocks differ, so the owner rewrites its claim as a heartbeat. Another link
//! takes over a claim that stays unchanged for [`CLAIM_TIMEOUT`]. A wrong takeover only duplicates work.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use crate::machine::{format_process_id, has_process_exited};

pub const CLAIM_EXTENSION: &str = "claim";

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const CLAIM_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Claims {
    /// Initialized by the first claim, which starts the heartbeat thread.
    owned_paths: OnceLock<Arc<Mutex<BTreeSet<PathBuf>>>>,
    /// The last contents read from each claim of another link, and the time when they changed.
    observed: Mutex<HashMap<PathBuf, (String, Instant)>>,
}

pub struct Claim<'a> {
    claims: &'a Claims,
    path: Option<PathBuf>,
}

impl Claims {
    /// Returns `None` if another link owns the claim. If `file` is `None` or cannot be created, every link succeeds.
    pub fn try_acquire(&self, file: Option<(PathBuf, Permissions)>) -> Option<Claim<'_>> {
        let claim_without_file = || Some(Claim { claims: self, path: None });
        let Some((path, permissions)) = file else { return claim_without_file() };
        let mut created = File::create_new(&path);
        if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            if !self.is_abandoned(&path) {
                return None;
            }
            let _ = fs::remove_file(&path);
            created = File::create_new(&path);
        }
        let Ok(mut file) = created else { return claim_without_file() };
        let _ = file.set_permissions(permissions).and_then(|()| writeln!(file, "{}", format_process_id()));
        self.lock_owned_paths().insert(path.clone());
        Some(Claim { claims: self, path: Some(path) })
    }

    fn is_abandoned(&self, path: &Path) -> bool {
        let text = fs::read_to_string(path).unwrap_or_default();
        let mut observed = self.observed.lock().unwrap();
        let (last_text, changed_at) = observed.entry(path.into()).or_insert((text.clone(), Instant::now()));
        if *last_text != text {
            (*last_text, *changed_at) = (text, Instant::now());
        }
        changed_at.elapsed() > CLAIM_TIMEOUT || last_text.lines().next().is_some_and(has_process_exited)
    }

    fn lock_owned_paths(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.owned_paths.get_or_init(start_heartbeat_thread).lock().unwrap()
    }
}

/// Returns the set of claim files that the thread rewrites. The thread exits when the set is dropped.
fn start_heartbeat_thread() -> Arc<Mutex<BTreeSet<PathBuf>>> {
    let paths = Arc::<Mutex<BTreeSet<PathBuf>>>::default();
    let weak_paths = Arc::downgrade(&paths);
    std::thread::spawn(move || {
        for sequence_number in 1u64.. {
            std::thread::sleep(HEARTBEAT_INTERVAL);
            let Some(paths) = weak_paths.upgrade() else { return };
            let text = format!("{}\n{sequence_number}\n", format_process_id());
            for path in paths.lock().unwrap().iter() {
                let _ = File::options().write(true).open(path).map(|mut file| write!(file, "{text}"));
            }
        }
    });
    paths
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            self.claims.lock_owned_paths().remove(path);
            let _ = fs::remove_file(path);
        }
    }
}
