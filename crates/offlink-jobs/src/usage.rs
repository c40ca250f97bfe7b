//! Resource usage of the child processes that the current thread ran. The scheduler reads it after each job.

use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use wait4::{ResUse, Wait4};

use crate::machine;

#[derive(Clone, Copy, Default)]
pub struct ChildUsage {
    /// In bytes, or zero if unknown.
    pub peak_memory: u64,
    /// Whether a child was terminated by `SIGKILL`, the signal of the Linux OOM killer.
    pub was_killed: bool,
}

thread_local! {
    pub static CHILD_USAGE: Cell<ChildUsage> = Cell::default();
}

pub fn record_usage(peak_memory: u64, status: Option<ExitStatus>) {
    let previous = CHILD_USAGE.get();
    let was_killed = previous.was_killed || status.and_then(|status| status.signal()) == Some(libc::SIGKILL);
    CHILD_USAGE.set(ChildUsage { peak_memory: previous.peak_memory.max(peak_memory), was_killed });
}

/// Like [`Child::wait`], but also records the peak memory of `child`.
pub fn wait_for_child(child: Child) -> std::io::Result<ExitStatus> {
    let ResUse { status, rusage } = child.wait4()?;
    // A child inherits the peak RSS of its parent, so only a larger value is its own.
    let is_own_peak = rusage.maxrss > machine::read_peak_memory("self");
    record_usage(if is_own_peak { rusage.maxrss } else { 0 }, Some(status));
    Ok(status)
}
