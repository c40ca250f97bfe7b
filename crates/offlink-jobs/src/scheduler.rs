//! Runs jobs in parallel, longest first, within the cores and the memory that a link may use.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
pub use jobserver::Client as Jobserver;
use jobserver::HelperThread;

use crate::cleanup::JobserverToken;
use crate::machine;
use crate::slots::{Slot, Slots};
use crate::usage::{CHILD_USAGE, ChildUsage};

/// The progress bar appears only after this delay.
const PROGRESS_BAR_DELAY: Duration = Duration::from_secs(1);

/// The interval between attempts to acquire a slot. Progress is reported at a multiple of it.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Commands that a build tool starts together have all taken their cores by then.
const SIDE_JOB_DELAY: Duration = Duration::from_millis(40);

pub struct Scheduler {
    thread_count: usize,
    jobserver: Option<Jobserver>,
    shares_cores: bool,
    memory_limit: Option<u64>,
    scratch_directory: PathBuf,
    slots: OnceLock<Slots>,
}

#[derive(Clone, Copy)]
pub struct ResourceEstimate {
    /// Proportional to the run time, in arbitrary units.
    pub cost: u64,
    pub memory: u64,
}

impl ResourceEstimate {
    /// The estimate for a job that is faster to run than to coordinate with other links.
    pub const TRIVIAL: Self = Self { cost: 1, memory: 0 };

    pub fn is_trivial(self) -> bool {
        self.memory == 0
    }
}

/// Measurements of one job.
#[derive(Clone, Copy)]
pub struct JobStatistics {
    pub start: Instant,
    pub duration: Duration,
    pub thread_index: usize,
    /// In bytes, or zero if unknown.
    pub peak_memory: u64,
}

/// Returns make's jobserver, if this process inherited one. Call it before opening any file: `MAKEFLAGS`
/// names the descriptor numbers even if make has closed the descriptors.
#[allow(unsafe_code)]
pub fn inherit_jobserver() -> Option<Jobserver> {
    // SAFETY: the descriptors are checked to be pipes, and this process has opened none of its own.
    unsafe { Jobserver::from_env_ext(true) }.client.ok()
}

impl Scheduler {
    /// An explicit `max_jobs` overrides the jobserver. With neither, the user's links share the cores.
    pub fn new(
        max_jobs: Option<NonZeroUsize>,
        memory_limit: Option<u64>,
        jobserver: Option<Jobserver>,
        scratch_directory: &Path,
    ) -> Self {
        Self {
            thread_count: max_jobs.or_else(|| available_parallelism().ok()).map_or(1, usize::from),
            shares_cores: max_jobs.is_none() && jobserver.is_none(),
            jobserver: jobserver.filter(|_| max_jobs.is_none()),
            memory_limit,
            scratch_directory: scratch_directory.to_owned(),
            slots: OnceLock::new(),
        }
    }

    pub fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Returns the result of `run_job` for each index of `estimates`, in order. No job starts after a failure.
    /// While jobs are pending, `report_backlog` periodically receives their estimated total duration.
    pub fn run_jobs<Output: Send + Sync>(
        &self,
        activity: &'static str,
        estimates: &[ResourceEstimate],
        run_job: impl Fn(usize) -> Result<Output> + Sync,
        report_backlog: impl Fn(Duration),
    ) -> Result<Vec<(Output, JobStatistics)>> {
        let mut pending: Vec<_> = estimates.iter().copied().enumerate().collect();
        pending.sort_by_key(|&(index, estimate)| (estimate.cost, Reverse(index)));
        let progress = create_progress_bar(activity, estimates.iter().map(|estimate| estimate.cost).sum());
        let queue = Arc::new(Queue::default());
        queue.update(|state| state.pending = pending);
        let thread_count = self.thread_count.min(estimates.len());
        let token_source = (self.jobserver.clone().filter(|_| thread_count > 1))
            .map(|jobserver| queue.receive_tokens_from(jobserver))
            .transpose()?;

        let results = Vec::from_iter(estimates.iter().map(|_| OnceLock::<Result<_>>::new()));
        let measure_job = |index, thread_index| {
            let start = Instant::now();
            CHILD_USAGE.take();
            let (result, ChildUsage { peak_memory, was_killed }) = (run_job(index), CHILD_USAGE.take());
            let statistics = JobStatistics { start, duration: start.elapsed(), thread_index, peak_memory };
            (result.map(|output| (output, statistics)), was_killed)
        };
        let killed_jobs = Mutex::new(Vec::new());
        let drain_queue = |thread_index: usize| {
            // The first thread uses the implicit jobserver token of this process.
            let token_source = token_source.as_ref().filter(|_| thread_index > 0);
            let admit = |estimate| self.try_admit(estimate, thread_index == 0);
            while let Some((index, _token, _slot)) = queue.pop_job(token_source, admit) {
                let (result, was_killed) = measure_job(index, thread_index);
                if was_killed && result.is_err() {
                    killed_jobs.lock().unwrap().push(index);
                    continue;
                }
                if results[index].get_or_init(|| result).is_err() {
                    queue.update(|state| state.pending.clear());
                }
                progress.inc(estimates[index].cost);
            }
        };
        let (liveness_sender, liveness_receiver) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            for thread_index in 0..thread_count {
                let (drain_queue, sender) = (&drain_queue, liveness_sender.clone());
                scope.spawn(move || (drain_queue(thread_index), drop(sender)));
            }
            drop(liveness_sender);
            while liveness_receiver.recv_timeout(POLL_INTERVAL * 5) == Err(RecvTimeoutError::Timeout) {
                if progress.elapsed() > PROGRESS_BAR_DELAY && progress.is_hidden() {
                    // This draws nothing unless standard error is a terminal.
                    progress.set_draw_target(ProgressDrawTarget::stderr());
                }
                progress.tick();
                let cost: u64 = queue.state.lock().unwrap().pending.iter().map(|(_, job)| job.cost).sum();
                let seconds = progress.elapsed().as_secs_f64() * cost as f64 / progress.position() as f64;
                let backlog = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
                (cost > 0).then(|| report_backlog(backlog));
            }
        });
        progress.finish_and_clear();

        for index in killed_jobs.into_inner().unwrap() {
            if results.iter().all(|result| !matches!(result.get(), Some(Err(_)))) {
                let _exclusive_slot = self.wait_for_all_memory();
                let (result, was_killed) = measure_job(index, 0);
                let cause = "job was killed by SIGKILL even when it ran alone; probably out of memory";
                results[index].get_or_init(|| if was_killed { result.context(cause) } else { result });
            }
        }
        results.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    /// Runs `job` beside `foreground` if a core becomes free in time. Otherwise it runs afterwards, unless `foreground` fails.
    pub fn run_beside<Output: Send + Sync>(
        &self,
        estimate: ResourceEstimate,
        job: impl Fn() -> Output + Sync,
        foreground: impl FnOnce() -> Result<()>,
    ) -> Result<Output> {
        let (queue, output) = (Arc::new(Queue::default()), OnceLock::new());
        queue.update(|state| state.pending.push((0, estimate)));
        let token_source =
            self.jobserver.clone().map(|jobserver| queue.receive_tokens_from(jobserver)).transpose()?;
        let try_run = |token_source, has_core| {
            let admission = queue.pop_job(token_source, |estimate| self.try_admit(estimate, has_core));
            admission.inspect(|_| _ = output.set(job()));
        };
        let _own_core = self.shares_cores.then(|| self.get_slots().try_acquire(0, true));
        let run_side_job = || {
            std::thread::sleep(if self.shares_cores { SIDE_JOB_DELAY } else { Duration::ZERO });
            try_run(token_source.as_ref(), false)
        };
        std::thread::scope(|scope| {
            (self.thread_count > 1).then(|| scope.spawn(run_side_job));
            let result = foreground().inspect_err(|_| queue.update(|state| state.pending.clear()));
            try_run(None, true);
            result
        })?;
        output.into_inner().context("the job did not run")
    }

    /// Returns `None` if the job must wait. If the slots are unusable, as on a full disk, it runs without one.
    fn try_admit(&self, estimate: ResourceEstimate, has_core: bool) -> Option<Option<Slot>> {
        if estimate.is_trivial() {
            return Some(None);
        }
        self.get_slots().try_acquire(estimate.memory, has_core).map_or(Some(None), |slot| slot.map(Some))
    }

    fn get_slots(&self) -> &Slots {
        self.slots.get_or_init(|| {
            let memory = self.memory_limit.unwrap_or_else(machine::read_available_memory);
            Slots::new(self.shares_cores.then_some(self.thread_count), memory, &self.scratch_directory)
        })
    }

    fn wait_for_all_memory(&self) -> Option<Slot> {
        loop {
            match self.try_admit(ResourceEstimate { cost: 0, memory: u64::MAX }, true) {
                Some(slot) => return slot,
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }
}

fn create_progress_bar(activity: &'static str, total_cost: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("offlink: {msg} {wide_bar} {percent:>3}% {elapsed}");
    ProgressBar::with_draw_target(Some(total_cost), ProgressDrawTarget::hidden())
        .with_style(style.expect("the template is valid"))
        .with_message(activity)
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    changed: Condvar,
}

#[derive(Default)]
struct QueueState {
    /// The index and estimate of each job, in ascending order of cost.
    pending: Vec<(usize, ResourceEstimate)>,
    tokens: Vec<std::io::Result<JobserverToken>>,
}

impl Queue {
    fn update(&self, change: impl FnOnce(&mut QueueState)) {
        change(&mut self.state.lock().unwrap());
        self.changed.notify_all();
    }

    fn receive_tokens_from(self: &Arc<Self>, jobserver: Jobserver) -> std::io::Result<HelperThread> {
        let queue = Arc::clone(self);
        jobserver.into_helper_thread(move |token| {
            queue.update(|state| state.tokens.push(token.map(JobserverToken::new)));
        })
    }

    /// Returns the index, token and admission of the next job. Tokens are acquired per job instead of per link,
    /// because jobs may run for minutes while make starts and finishes other work.
    fn pop_job<Admission>(
        &self,
        token_source: Option<&HelperThread>,
        admit: impl Fn(ResourceEstimate) -> Option<Admission>,
    ) -> Option<(usize, Option<JobserverToken>, Admission)> {
        let mut state = self.state.lock().unwrap();
        let mut token = None;
        if let Some(source) = token_source.filter(|_| !state.pending.is_empty()) {
            source.request_token();
            let must_wait = |state: &mut QueueState| state.tokens.is_empty() && !state.pending.is_empty();
            state = self.changed.wait_while(state, must_wait).unwrap();
            token = Some(state.tokens.pop()?.ok()?);
        }
        loop {
            if let Some(admission) = admit(state.pending.last()?.1) {
                self.changed.notify_all();
                return state.pending.pop().map(|(index, _)| (index, token, admission));
            }
            (state, _) = self.changed.wait_timeout(state, POLL_INTERVAL).unwrap();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    /// Runs jobs that each need `memory`, and returns the maximum number that ran concurrently.
    fn measure_concurrency(scheduler: &Scheduler, memory: u64) -> usize {
        let (running, peak) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let run_job = |_| {
            peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(5));
            Ok(running.fetch_sub(1, SeqCst))
        };
        let estimates = [ResourceEstimate { cost: 1, memory }; 30];
        assert_eq!(scheduler.run_jobs("test", &estimates, run_job, drop).unwrap().len(), 30);
        peak.into_inner()
    }

    fn create_scheduler(jobs: usize, memory: u64, jobserver: Option<Jobserver>) -> Scheduler {
        let scheduler = Scheduler::new(NonZeroUsize::new(jobs), Some(memory), None, &std::env::temp_dir());
        Scheduler { jobserver, ..scheduler }
    }

    #[test]
    fn longest_job_starts_first_and_results_are_in_input_order() {
        let (started, costs) = (Mutex::new(Vec::new()), [2, 9, 5]);
        let run_job = |index: usize| {
            started.lock().unwrap().push(costs[index]);
            Ok(index)
        };
        let estimates = costs.map(|cost| ResourceEstimate { cost, memory: 0 });
        let results = create_scheduler(1, 0, None).run_jobs("test", &estimates, run_job, drop);
        assert!(results.unwrap().iter().map(|&(index, _)| index).eq(0..3));
        assert_eq!(*started.lock().unwrap(), [9, 5, 2]);
    }

    #[test]
    fn jobserver_limits_concurrency_and_tokens_are_returned() {
        for spare_tokens in [0, 2] {
            let jobserver = Jobserver::new(spare_tokens).unwrap();
            let scheduler = create_scheduler(8, u64::MAX, Some(jobserver.clone()));
            assert!(measure_concurrency(&scheduler, 0) <= spare_tokens + 1);
            assert_eq!(jobserver.available().unwrap(), spare_tokens);
        }
    }

    #[test]
    fn a_side_job_without_a_token_runs_afterwards_or_not_at_all() {
        let scheduler = create_scheduler(8, u64::MAX, Some(Jobserver::new(0).unwrap()));
        let step_count = AtomicUsize::new(0);
        let count_step = || step_count.fetch_add(1, SeqCst);
        let run_first = || anyhow::Ok(count_step()).map(|_| ());
        assert_eq!(scheduler.run_beside(ResourceEstimate::TRIVIAL, count_step, run_first).unwrap(), 1);
        assert!(
            scheduler.run_beside(ResourceEstimate::TRIVIAL, count_step, || anyhow::bail!("failed")).is_err()
        );
        assert_eq!(step_count.into_inner(), 2);
    }

    #[test]
    fn memory_limits_concurrency_but_admits_one_job() {
        assert!(measure_concurrency(&create_scheduler(8, 100, None), 30) <= 3);
        assert_eq!(measure_concurrency(&create_scheduler(8, 100, None), 500), 1);
    }
}
