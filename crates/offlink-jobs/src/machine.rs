//! Queries about this machine and its processes, through `/proc` and `/sys`.

use std::cell::LazyCell;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::key::key;

/// Returns `field` from `/proc/<process>/status`.
pub fn read_process_status(process: impl std::fmt::Display, field: &str) -> Option<String> {
    read_field(Path::new(&format!("/proc/{process}/status")), field)
}

/// Returns the peak resident set size of `process` in bytes, or zero if unknown.
pub fn read_peak_memory(process: impl std::fmt::Display) -> u64 {
    read_process_status(process, "VmHWM:").and_then(parse_kilobytes).unwrap_or(0)
}

/// Runs `task` with a data limit that makes allocation fail beyond `max_bytes` of additional memory.
pub fn run_with_memory_limit<T>(max_bytes: u64, task: impl FnOnce() -> T) -> T {
    let previous_limit = getrlimit(Resource::Data);
    let used = read_process_status("self", "VmData:").and_then(parse_kilobytes);
    let limit = used.map(|used| used.saturating_add(max_bytes));
    let current = limit.into_iter().chain(previous_limit.current).min();
    let _ = setrlimit(Resource::Data, Rlimit { current, ..previous_limit });
    let result = task();
    let _ = setrlimit(Resource::Data, previous_limit);
    result
}

fn read_field(file: &Path, field: &str) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
}

fn parse_kilobytes(text: String) -> Option<u64> {
    Some(text.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// Returns the model and features of the host CPU, on which the output of `-march=native` depends.
pub fn describe_cpu() -> Vec<String> {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let fields = ["vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features"];
    let is_relevant = |line: &&str| fields.iter().any(|field| line.starts_with(field));
    text.lines().take_while(|line| !line.is_empty()).filter(is_relevant).map(str::to_owned).collect()
}

/// Returns an id that is equal for all processes of the same boot and PID namespace.
pub fn get_machine_id() -> &'static str {
    static MACHINE_ID: LazyLock<String> = LazyLock::new(|| {
        let boot_id = fs::read("/proc/sys/kernel/random/boot_id").ok();
        key("machine", &(boot_id, fs::read_link("/proc/self/ns/pid").ok())).to_hex()[..12].to_owned()
    });
    &MACHINE_ID
}

/// Returns an id for this process that is unique across the machines that share a file system.
pub fn format_process_id() -> String {
    format!("{}-{}", get_machine_id(), std::process::id())
}

/// Whether `process`, a result of [`format_process_id`], is known to have exited.
pub fn has_process_exited(process: &str) -> bool {
    let id = process.strip_prefix(get_machine_id()).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
    let id = id.filter(|&id| id > 0).and_then(rustix::process::Pid::from_raw);
    id.is_some_and(|id| rustix::process::test_kill_process(id) == Err(rustix::io::Errno::SRCH))
}

/// Scales with the size of `files`, because starting a thread per core takes longer than reading a few small files.
pub fn choose_reader_thread_count(files: impl IntoIterator<Item: AsRef<Path>>) -> usize {
    const BYTES_PER_THREAD: u64 = 2_000_000;
    let core_count = LazyCell::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let (mut total_size, mut thread_count) = (0, 1);
    for file in files {
        total_size += fs::metadata(file).map_or(0, |metadata| metadata.len());
        thread_count = (total_size / BYTES_PER_THREAD).max(1) as usize;
        if thread_count > 1 && thread_count >= *core_count {
            return *core_count;
        }
    }
    thread_count
}

/// Returns the minimum of the system's available memory and the memory that this process's cgroups still allow.
pub fn read_available_memory() -> u64 {
    let free = read_field(Path::new("/proc/meminfo"), "MemAvailable:").and_then(parse_kilobytes);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let headroom = read_cgroup_headroom(Path::new("/sys/fs/cgroup"), &groups);
    headroom.into_iter().chain(free).min().unwrap_or(u64::MAX)
}

/// Slurm and systemd set their limits on a parent of the process's own cgroup.
fn read_cgroup_headroom(root: &Path, groups: &str) -> Option<u64> {
    let mut headrooms = Vec::new();
    for (controllers, group) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")) {
        // Above `memory.high` nothing is killed, but the kernel throttles every process of the group.
        let (root, limit_files, usage_field) = match controllers {
            "" => (root.to_owned(), &["memory.max", "memory.high"][..], "anon "),
            "memory" => (root.join("memory"), &["memory.limit_in_bytes"][..], "total_rss "),
            _ => continue,
        };
        let read_headroom = |group: &Path| {
            let read_u64 =
                |file: &str, field| read_field(&root.join(group).join(file), field)?.parse::<u64>().ok();
            let limit = limit_files.iter().filter_map(|file| read_u64(file, "")).min()?;
            Some(limit.saturating_sub(read_u64("memory.stat", usage_field).unwrap_or(0)))
        };
        headrooms.extend(Path::new(group).ancestors().filter_map(read_headroom));
    }
    headrooms.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smallest_cgroup_limit_applies() {
        let root = tempfile::tempdir().unwrap();
        let write_file = |name: &str, text: &str| {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        };
        write_file("job/memory.max", "1000\n");
        write_file("job/memory.stat", "anon 300\nfile 600\n");
        write_file("job/step/memory.max", "max\n");
        write_file("memory/old/memory.limit_in_bytes", "500\n");
        assert_eq!(read_cgroup_headroom(root.path(), "0::/job/step\n"), Some(700));
        write_file("job/throttled/memory.max", "max\n");
        write_file("job/throttled/memory.high", "400\n");
        assert_eq!(read_cgroup_headroom(root.path(), "0::/job/throttled\n"), Some(400));
        assert_eq!(read_cgroup_headroom(root.path(), "5:cpu:/job\n4:memory:/old\n"), Some(500));
        assert_eq!(read_cgroup_headroom(root.path(), "0::/\n"), None);
    }
}
