//! Removes child processes, temporary files and partial outputs on failure or on a signal.
//!
//! The state is global because signals are delivered to the whole process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jobserver::Acquired;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use signal_hook::consts::{SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::arena::Arena;
use crate::machine::{self, read_process_status};
use crate::stderr::print_to_stderr;

const TERMINATION_TIMEOUT: Duration = Duration::from_secs(3);

static CLEANUP_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
/// The signal thread never releases its write lock, so other threads block in [`defer_signal_cleanup`].
static CLEANUP_LOCK: RwLock<()> = RwLock::new(());
/// Children that do their own cleanup, and so receive `SIGTERM` before `SIGKILL`.
static GRACEFUL_CHILDREN: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
/// The jobserver tokens of running jobs. If they were not returned, the rest of the build would lose those cores.
static TOKENS: Mutex<Vec<Acquired>> = Mutex::new(Vec::new());
static INPUT_ARENA: Mutex<Weak<Arena>> = Mutex::new(Weak::new());
static SIGNAL_RECEIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Ignores poisoning, because cleanup must also run after a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `SIGBUS` report which file of `arena` was truncated while mapped. Replaces any earlier arena.
pub fn report_truncated_inputs(arena: &Arc<Arena>) {
    *lock(&INPUT_ARENA) = Arc::downgrade(arena);
}

/// After this call, a fatal signal runs the cleanup before it terminates the process.
pub fn install_signal_handlers() -> Result<()> {
    // Orphaned descendants are reparented to this process, so `kill_children` finds them too.
    process::set_child_subreaper(Some(process::getpid()))?;
    // SAFETY: this only removes the standard library's handler, which would terminate the process immediately.
    #[allow(unsafe_code)]
    unsafe {
        libc::signal(SIGBUS, libc::SIG_DFL)
    };
    let mut fatal_signals = vec![SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGBUS];
    fatal_signals.retain(|&signal| !is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(&fatal_signals)?;
    for signal in fatal_signals {
        signal_hook::flag::register(signal, Arc::clone(&SIGNAL_RECEIVED))?;
    }
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let _exclusive_lock = CLEANUP_LOCK.write();
        // A thread that reads a truncated mapping raises `SIGBUS` repeatedly until the process exits.
        let cause = (signal == SIGBUS).then(|| lock(&INPUT_ARENA).upgrade()?.ensure_unchanged().err());
        lock(&GRACEFUL_CHILDREN).drain(..).for_each(terminate_gracefully);
        kill_children();
        lock(&TOKENS).clear();
        lock(&CLEANUP_PATHS).iter().for_each(|path| remove_path(path));
        if let Some(Some(cause)) = cause {
            print_to_stderr(format_args!("offlink: error: {cause}\n"));
            signal_hook::low_level::exit(1);
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    });
    Ok(())
}

/// An ignored signal gets no handler, so that a build under `nohup` survives `SIGHUP`.
fn is_ignored(signal: i32) -> bool {
    let mask = read_process_status("self", "SigIgn:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Defers signal cleanup until the returned guard is dropped. Never returns if a signal has been received.
///
/// Children receive Ctrl-C too. Calling this before reporting an error suppresses their resulting failures.
pub fn defer_signal_cleanup() -> RwLockReadGuard<'static, ()> {
    while SIGNAL_RECEIVED.load(Ordering::SeqCst) {
        std::thread::park();
    }
    CLEANUP_LOCK.read().unwrap_or_else(PoisonError::into_inner)
}

/// Returns a token to the jobserver when it is dropped, or on a signal.
pub(crate) struct JobserverToken(());

impl JobserverToken {
    pub fn new(token: Acquired) -> Self {
        lock(&TOKENS).push(token);
        Self(())
    }
}

impl Drop for JobserverToken {
    fn drop(&mut self) {
        lock(&TOKENS).pop();
    }
}

/// Terminates a child process gracefully when dropped, or on a signal.
pub struct TerminationGuard(pub Child);

impl TerminationGuard {
    pub fn new(child: Child) -> Self {
        lock(&GRACEFUL_CHILDREN).push(Pid::from_child(&child));
        Self(child)
    }
}

impl Drop for TerminationGuard {
    fn drop(&mut self) {
        let _deferral = defer_signal_cleanup();
        let pid = Pid::from_child(&self.0);
        lock(&GRACEFUL_CHILDREN).retain(|other| *other != pid);
        if matches!(self.0.try_wait(), Ok(None)) {
            terminate_gracefully(pid);
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

fn terminate_gracefully(child: Pid) {
    let _ = process::kill_process(child, Signal::TERM);
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let start = Instant::now();
    let is_running = || matches!(process::waitid(WaitId::Pid(child), options), Ok(None));
    while is_running() && start.elapsed() < TERMINATION_TIMEOUT {
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn kill_children() {
    let own_pid = Some(std::process::id().to_string());
    loop {
        let children: Vec<Pid> = (fs::read_dir("/proc").into_iter().flatten().flatten())
            .filter(|process| read_process_status(process.file_name().display(), "PPid:") == own_pid)
            .filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
            .collect();
        if children.is_empty() {
            return;
        }
        for child in children {
            let _ = process::kill_process(child, Signal::KILL);
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

/// An output may be a device such as `/dev/null`, which must not be removed.
fn remove_path(path: &Path) {
    let _ = match fs::symlink_metadata(path) {
        Ok(_) if path.is_file() => fs::remove_file(path),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        _ => Ok(()),
    };
}

/// Removes a path when dropped, or on a signal, unless [`Self::cancel_cleanup`] is called.
pub struct CleanupGuard(PathBuf);

impl CleanupGuard {
    /// Returns `None` if `path` is a directory: the writer reports that error, and the directory must not be removed.
    pub fn for_file(path: &Path) -> Option<Self> {
        (!path.is_dir()).then(|| Self::new(path.to_owned()))
    }

    /// Creates a private directory in `TMPDIR`.
    pub fn create_temporary_directory() -> Result<Self> {
        let _deferral = defer_signal_cleanup();
        // Like GCC, fall back to /tmp if `TMPDIR` does not exist.
        if !std::env::temp_dir().is_dir() {
            let _ = tempfile::env::override_temp_dir(Path::new("/tmp"));
        }
        let directory = tempfile::Builder::new().prefix("offlink-").tempdir();
        Ok(Self::new(directory.context("cannot create a temporary directory")?.keep()))
    }

    /// Creates a directory in `parent`, and removes the stale ones that killed processes left there.
    pub fn create_directory_in(parent: &Path) -> std::io::Result<Self> {
        const PREFIX: &str = ".offlink-";
        let is_stale = |name: &str| name.strip_prefix(PREFIX).is_some_and(machine::has_process_exited);
        let entries = fs::read_dir(Path::new(".").join(parent))?.flatten();
        let stale_entries = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_stale));
        stale_entries.for_each(|entry| remove_path(&entry.path()));
        let _deferral = defer_signal_cleanup();
        let directory = parent.join(format!("{PREFIX}{}", machine::format_process_id()));
        fs::create_dir(&directory).map(|()| Self::new(directory))
    }

    fn new(path: PathBuf) -> Self {
        lock(&CLEANUP_PATHS).push(path.clone());
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn cancel_cleanup(self) {
        self.unregister_path();
    }

    fn unregister_path(&self) -> bool {
        let mut paths = lock(&CLEANUP_PATHS);
        paths.iter().position(|path| *path == self.0).map(|index| paths.remove(index)).is_some()
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        let _deferral = defer_signal_cleanup();
        if self.unregister_path() {
            remove_path(&self.0);
        }
    }
}
