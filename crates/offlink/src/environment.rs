//! The `OFFLINK_*` settings. An invalid value is an error, and an empty one is no value.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use offlink_core::{RdcMode, Settings, SlurmSettings};
use offlink_jobs::cache::CacheConfig;
use offlink_jobs::key::key;
use offlink_jobs::machine;

use crate::remote_cache::Remote;

const DEFAULT_CACHE_SIZE: u64 = 10_000_000_000;
const DEFAULT_REMOTE_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_SLURM_DELAY: Duration = Duration::from_secs(3);

pub struct Environment {
    pub settings: Settings,
    pub is_strict: bool,
    pub prints_statistics: bool,
    pub saved_link: Option<PathBuf>,
    pub remote: Option<Arc<Remote>>,
}

impl Environment {
    pub fn read() -> Result<Self> {
        let parse_size = |text: &str| text.parse().ok().map(|size: ByteSize| size.as_u64());
        let read_size = |name| read_setting(name, "a size such as 20G", parse_size);
        let modes = [("auto", RdcMode::Auto), ("off", RdcMode::Off), ("on", RdcMode::On)];
        let parse_mode = |text: &str| modes.iter().find(|(name, _)| *name == text).map(|&(_, mode)| mode);
        let directory = read_path("OFFLINK_CACHE_DIR").or_else(|| Some(dirs::cache_dir()?.join("offlink")));
        let remote = read_remote_settings(directory.clone())?.map(Arc::new);
        let cache = CacheConfig {
            directory,
            remote: remote.clone().map(|remote| remote as _),
            read_only_directory: read_path("OFFLINK_READ_ONLY_CACHE"),
            size_limit: read_size("OFFLINK_CACHE_SIZE")?.unwrap_or(DEFAULT_CACHE_SIZE),
        };
        let settings = Settings {
            cache,
            memory_limit: read_size("OFFLINK_MEMORY")?,
            slurm: read_slurm_settings()?,
            job_limit: read_setting("OFFLINK_JOBS", "a number above 0", |text| text.parse().ok())?,
            rdc_mode: read_setting("OFFLINK_RDC", "auto, off or on", parse_mode)?.unwrap_or(RdcMode::Auto),
            keeps_dead_kernels: read_switch("OFFLINK_KEEP_KERNELS")? == Some(true),
            has_fatal_violations: read_switch("OFFLINK_FATAL_VIOLATIONS")? == Some(true),
            traces_keys: read_switch("OFFLINK_TRACE_KEYS")? == Some(true),
            avoids_libllvm: read_switch("OFFLINK_LIBLLVM")? == Some(false),
            ..Settings::default()
        };
        let is_strict = read_switch("OFFLINK_STRICT")? == Some(true);
        let prints_statistics = read_switch("OFFLINK_STATS")? == Some(true);
        Ok(Self {
            settings,
            is_strict,
            prints_statistics,
            saved_link: read_path("OFFLINK_SAVE_LINK"),
            remote,
        })
    }

    pub fn get_cache_directory(&self) -> Result<PathBuf> {
        self.settings
            .cache
            .directory
            .clone()
            .context("no home directory for the cache; set OFFLINK_CACHE_DIR")
    }
}

/// It is read apart from the others, so that it also turns off their errors.
pub fn is_disabled() -> Result<bool> {
    Ok(read_switch("OFFLINK_DISABLE")? == Some(true))
}

fn read_remote_settings(cache_directory: Option<PathBuf>) -> Result<Option<Remote>> {
    const NAME: &str = "OFFLINK_REMOTE_CACHE";
    // The value may have a password, so the error does not quote it.
    let location =
        read_path(NAME).map(|url| url.to_string_lossy().trim().parse()).transpose().context(NAME)?;
    let is_read_only = read_switch("OFFLINK_REMOTE_READ_ONLY")? == Some(true);
    let timeout = read_seconds("OFFLINK_REMOTE_TIMEOUT")?.unwrap_or(DEFAULT_REMOTE_TIMEOUT);
    Ok(location
        .zip(cache_directory)
        .map(|(location, directory)| Remote::new(location, directory, is_read_only, timeout)))
}

fn read_seconds(name: &str) -> Result<Option<Duration>> {
    read_setting(name, "a number of seconds", |text| Duration::try_from_secs_f64(text.parse().ok()?).ok())
}

fn read_slurm_settings() -> Result<Option<SlurmSettings>> {
    let is_slurm = |text: &str| ["local", "slurm"].contains(&text).then_some(text == "slurm");
    let read_name = |name| read_setting(name, "a name", |text| Some(text.to_owned()));
    let parse_count = |text: &str| text.parse().ok().filter(|&count| count > 0);
    let delay = read_seconds("OFFLINK_SLURM_DELAY")?;
    let settings = SlurmSettings {
        link_id: key("link", &(machine::format_process_id(), SystemTime::now())),
        partition: read_name("OFFLINK_SLURM_PARTITION")?,
        account: read_name("OFFLINK_SLURM_ACCOUNT")?,
        task_count: read_setting("OFFLINK_SLURM_TASKS", "a number above 0", parse_count)?,
        cores_per_task: read_setting("OFFLINK_SLURM_CORES", "a number above 0", parse_count)?,
        delay: delay.unwrap_or(DEFAULT_SLURM_DELAY),
    };
    Ok((read_setting("OFFLINK_EXECUTOR", "local or slurm", is_slurm)? == Some(true)).then_some(settings))
}

fn read_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn read_setting<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy();
    parse(value.trim()).map(Some).with_context(|| format!("{name} is `{value}`, and must be {expected}"))
}

fn read_switch(name: &str) -> Result<Option<bool>> {
    read_setting(name, "0 or 1", |text| ["0", "1"].contains(&text).then_some(text == "1"))
}
