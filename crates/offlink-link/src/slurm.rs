//! Lets Slurm's nodes help with a link.
//!
//! Each task is offlink, doing the device half of the same link on the same cache. The tasks and the link
//! divide the work by the cache's claims, and the link uses only entries whose checksum is right. So it
//! relies on nothing that Slurm reports: a task that is lost, late or has other tools just does not help.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use offlink_core::{Diagnostic, HostLink, LinkRequest, Session, Settings, SlurmSettings, Toolchains};
use offlink_jobs::cleanup::{self, TerminationGuard};
use offlink_jobs::process::Command;
use offlink_jobs::worker::{receive_message, send_message};
use serde_bytes::ByteBuf;

/// The argument with which Slurm runs offlink.
pub const SLURM_TASK_ARGUMENT: &str = "--slurm-task";

const DEFAULT_TASK_COUNT: u32 = 4;
const DEFAULT_CORE_COUNT: u32 = 4;

/// They describe the user's own tasks, as under `sbatch -c 2`, and would confine offlink's one task on each node.
const TASK_SHAPE_VARIABLES: [&str; 4] =
    ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_NODE"];

pub struct Cluster(Mutex<State>);

enum State {
    Inactive,
    Ready { task: ByteBuf },
    Running { srun: TerminationGuard, log: std::fs::File },
}

impl Cluster {
    /// From here on, a backlog of jobs may start `srun`.
    pub fn attach(session: &Session, request: &LinkRequest) -> Arc<Self> {
        let (settings, cluster) = (&session.settings, Arc::new(Self(Mutex::new(State::Inactive))));
        let has_cache = settings.cache.directory.is_some() && !settings.saves_temporaries;
        let Some(slurm) = settings.slurm.clone().filter(|_| has_cache) else { return cluster };
        let serialize = || {
            let linkers = request.device_linkers.iter().map(|linker| linker.serialize_options());
            let linkers: Vec<_> = linkers.try_collect()?;
            let settings = Settings { job_limit: None, memory_limit: None, ..settings.clone() };
            anyhow::Ok(State::Ready { task: postcard::to_vec(&(settings, &request.host, linkers))?.into() })
        };
        *cluster.0.lock().unwrap() = or_inactive(serialize().ok().context("a path is not UTF-8"));
        let shared = Arc::clone(&cluster);
        let _ = session.backlog_callback.set(Box::new(move |session: &Session, backlog: Duration| {
            let mut state = shared.0.lock().unwrap();
            if let State::Ready { task } = &*state
                && session.report.start.elapsed().min(backlog) >= slurm.delay
            {
                *state = or_inactive(start_tasks(session, &slurm, task.clone()));
            }
        }));
        cluster
    }

    pub fn cancel_tasks(&self) {
        let state = std::mem::replace(&mut *self.0.lock().unwrap(), State::Inactive);
        if let State::Running { mut srun, mut log } = state
            && srun.0.try_wait().is_ok_and(|status| status.is_some_and(|status| !status.success()))
        {
            let mut text = String::new();
            let _ = log.rewind().and_then(|()| log.read_to_string(&mut text));
            Diagnostic::SlurmFailed { cause: text.lines().take(1).collect() }.print();
        }
    }
}

fn or_inactive(state: Result<State>) -> State {
    let warn = |error: &anyhow::Error| Diagnostic::SlurmUnavailable { cause: format!("{error:#}") }.print();
    state.inspect_err(warn).unwrap_or(State::Inactive)
}

fn create_srun_command(settings: &SlurmSettings) -> Command {
    let SlurmSettings { partition, account, task_count, cores_per_task, .. } = settings.clone();
    let srun = Command::new("srun")
        .args(["--job-name=offlink", "--quiet", "--mpi=none", "--input=all", "--export=ALL"])
        .args(["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]);
    match std::env::var("SLURM_JOB_NUM_NODES") {
        Ok(nodes) if task_count.or(cores_per_task).is_none() => {
            let srun = TASK_SHAPE_VARIABLES.into_iter().fold(srun, Command::without_variable);
            srun.args(["--overlap", "--whole", &format!("--nodes={nodes}"), &format!("--ntasks={nodes}")])
        }
        Ok(_) => srun
            .arg("--overlap")
            .args(task_count.map(|count| format!("--ntasks={count}")))
            .args(cores_per_task.map(|count| format!("--cpus-per-task={count}"))),
        Err(_) => srun
            .arg(format!("--ntasks={}", task_count.unwrap_or(DEFAULT_TASK_COUNT)))
            .arg(format!("--cpus-per-task={}", cores_per_task.unwrap_or(DEFAULT_CORE_COUNT)))
            .args(partition.map(|name| format!("--partition={name}")))
            .args(account.map(|name| format!("--account={name}"))),
    }
}

fn start_tasks(session: &Session, settings: &SlurmSettings, task: ByteBuf) -> Result<State> {
    let srun = create_srun_command(settings).arg(std::env::current_exe()?).arg(SLURM_TASK_ARGUMENT);
    // A node need not have this link's temporary directory.
    let srun = Command { environment: srun.environment.clone(), ..session.prepare_command(srun)? };

    let log = tempfile::tempfile_in(&session.temporary_directory)?;
    let standard_error = log.try_clone()?;
    // In a process group of its own it gets no Ctrl-C, which it would treat as a request for its status.
    let mut child = srun.spawn(|command| {
        _ = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(standard_error).process_group(0)
    })?;
    // It reads nothing while it is in the queue. The pipe stays open for as long as this process lives.
    let mut pipe = std::mem::ManuallyDrop::new(child.stdin.take().context("srun has no input")?);
    std::thread::spawn(move || send_message(&mut *pipe, &task));
    Ok(State::Running { srun: TerminationGuard::new(child), log })
}

/// Runs in a task, which from here on ends when the link does.
pub fn receive_task(toolchains: &Toolchains) -> Result<(Settings, LinkRequest)> {
    let task: ByteBuf = receive_message(&mut std::io::stdin().lock())?;
    let (settings, host, linkers) = postcard::from_bytes_exact::<(Settings, HostLink, Vec<_>)>(&task)?;
    cleanup::install_signal_handlers()?;
    std::thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM);
    });
    let create_linker = |(name, options): &(String, Vec<u8>)| {
        let toolchain = toolchains.0.iter().find(|toolchain| toolchain.name() == name);
        toolchain.with_context(|| format!("unsupported toolchain {name}"))?.create_linker(options)
    };
    let read_count = |name| std::env::var(name).ok()?.parse().ok();
    let job_limit = read_count("SLURM_CPUS_PER_TASK").or_else(|| read_count("SLURM_CPUS_ON_NODE"));
    let device_linkers = linkers.iter().map(create_linker).try_collect()?;
    Ok((Settings { job_limit, ..settings }, LinkRequest { host, device_linkers }))
}
