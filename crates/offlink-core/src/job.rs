//! Runs jobs: each distinct one once, from the cache or by whichever link or node claims it first.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use offlink_jobs::key::{Digest, key};
use offlink_jobs::scheduler::ResourceEstimate;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::command::Fingerprint;
use crate::input::InputObject;
use crate::report::JobRecord;
use crate::session::Session;

pub const MEGABYTE: u64 = 1 << 20;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A smaller peak is not worth a cache entry, however wrong its estimate was.
const MIN_RECORDED_MEMORY: u64 = 200 * MEGABYTE;

pub trait Job: Sync {
    type Output: Serialize + DeserializeOwned + Send + Sync;

    /// For the progress bar.
    const ACTIVITY: &'static str;

    /// Jobs with equal fingerprints have equal outputs.
    fn fingerprint(&self) -> Fingerprint;

    fn describe_job(&self) -> JobDescription<'_>;

    fn run_job(&self, session: &Session) -> Result<Self::Output>;
}

pub struct JobDescription<'a> {
    /// It is the same after an edit, so it identifies the job's earlier runs.
    pub label: String,
    /// The inputs that the job reads.
    pub objects: Vec<&'a InputObject<'a>>,
    pub estimate: ResourceEstimate,
    /// The job whose units this one continues.
    pub parent: Option<Fingerprint>,
}

impl<'a> JobDescription<'a> {
    /// The estimated memory is `base_megabytes`, plus `bytes_per_cost` for each unit of `cost`.
    pub fn new(
        label: String,
        objects: impl IntoIterator<Item = &'a InputObject<'a>>,
        cost: u64,
        [base_megabytes, bytes_per_cost]: [u64; 2],
    ) -> Self {
        let estimate = ResourceEstimate { cost, memory: base_megabytes * MEGABYTE + bytes_per_cost * cost };
        Self { label, objects: objects.into_iter().collect(), estimate, parent: None }
    }
}

/// Returns the outputs of each group in the order of its jobs. All groups share one queue.
pub fn run_jobs<J: Job<Output: Clone>>(
    session: &Session,
    groups: &[impl AsRef<[J]>],
) -> Result<Vec<Vec<J::Output>>> {
    run_and_convert_jobs(session, groups, Ok)
}

/// As [`run_jobs`], but each output is converted when it arrives, so they need not all fit in memory.
pub fn run_and_convert_jobs<J: Job, T: Clone + Send + Sync>(
    session: &Session,
    groups: &[impl AsRef<[J]>],
    convert: impl Fn(J::Output) -> Result<T> + Sync,
) -> Result<Vec<Vec<T>>> {
    let jobs = groups.iter().flat_map(AsRef::as_ref).map(|job| (job.fingerprint(), job)).collect_vec();
    let mut use_counts = jobs.iter().counts_by(|(fingerprint, _)| fingerprint);
    let distinct = jobs.iter().copied().unique_by(|&(fingerprint, _)| fingerprint).collect_vec();
    let outputs = run_distinct_jobs(session, &distinct, convert)?;
    let mut outputs: foldhash::HashMap<_, _> = distinct.iter().map(|(key, _)| key).zip(outputs).collect();
    // The last use of an output moves it.
    let mut results = jobs.iter().filter_map(|(fingerprint, _)| {
        let count = use_counts.entry(fingerprint).and_modify(|count| *count -= 1).or_default();
        if *count == 0 { outputs.remove(fingerprint) } else { outputs.get(fingerprint).cloned() }
    });
    Ok(groups.iter().map(|group| results.by_ref().take(group.as_ref().len()).collect()).collect())
}

fn run_distinct_jobs<J: Job, T: Send + Sync>(
    session: &Session,
    jobs: &[(Fingerprint, &J)],
    convert: impl Fn(J::Output) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    session.prefetch_entries(jobs.iter().map(|&(key, _)| key));
    let cached = jobs.par_iter().map(|&(key, _)| session.find_cached(key).map(&convert).transpose());
    let mut results: Vec<_> = cached.collect::<Result<_>>()?;
    let describe = |index: usize| (index, describe_with_history(session, jobs[index].1));
    let mut pending = results.iter().positions(Option::is_none).map(describe).collect_vec();
    let mut poll_interval = MIN_POLL_INTERVAL;
    while !pending.is_empty() {
        // Returns `None` if another link has claimed the job, and else its output and whether it ran here.
        let try_job = |position: usize| {
            let (index, JobDescription { objects, estimate, .. }) = &pending[position];
            let (fingerprint, job) = jobs[*index];
            let claim = Option::from(fingerprint).filter(|_| !estimate.is_trivial());
            let claim = claim.map(|key| session.cache.claim(key));
            if matches!(claim, Some(None)) {
                return Ok(None);
            }
            let mut is_local = false;
            let run = || job.run_job(session).inspect(|_| is_local = true);
            Ok(Some((convert(session.get_or_compute(fingerprint, objects.iter().copied(), run)?)?, is_local)))
        };
        let estimates = pending.iter().map(|(_, description)| description.estimate).collect_vec();
        let callback = session.backlog_callback.get();
        let on_backlog = |backlog| callback.iter().for_each(|callback| callback(session, backlog));
        let runs = session.scheduler.run_jobs(J::ACTIVITY, &estimates, try_job, on_backlog)?;
        for ((index, description), (result, run)) in pending.iter().zip(runs) {
            let JobDescription { label, estimate, parent, .. } = description;
            let Some((output, is_local)) = result else { continue };
            results[*index] = Some(output);
            if is_local && Option::<Digest>::from(jobs[*index].0).is_some() {
                session.report.lock_record().new_work += run.duration;
            }
            session.report.lock_record().jobs.push(JobRecord {
                activity: J::ACTIVITY.to_owned(),
                label: label.clone(),
                key: parent.unwrap_or(jobs[*index].0).digest,
                is_local,
                start: run.start - session.report.start,
                duration: run.duration,
                thread: run.thread_index,
                peak_memory: run.peak_memory,
            });
            let (peak, expected) = (run.peak_memory, estimate.memory);
            let is_mispredicted = peak > 0 && !(expected / 2..=expected).contains(&peak);
            if is_local && is_mispredicted && peak.max(expected) > MIN_RECORDED_MEMORY {
                session.cache.put(compute_memory_key::<J>(label), &(peak + peak / 8));
            }
        }
        pending.retain(|(index, _)| results[*index].is_none());
        if !pending.is_empty() {
            std::thread::sleep(poll_interval);
            poll_interval = (poll_interval * 2).min(MAX_POLL_INTERVAL);
        }
    }
    Ok(results.into_iter().flatten().collect())
}

/// Replaces the estimated memory by the peak of an earlier run.
fn describe_with_history<'a, J: Job>(session: &Session, job: &'a J) -> JobDescription<'a> {
    let mut description = job.describe_job();
    let JobDescription { label, estimate, .. } = &mut description;
    if !estimate.is_trivial() {
        estimate.memory = session.cache.get(compute_memory_key::<J>(label)).unwrap_or(estimate.memory);
        estimate.cost += 1;
    }
    description
}

fn compute_memory_key<J: Job>(label: &str) -> Digest {
    key("memory", &(J::ACTIVITY, label))
}
