//! The settings that apply to every link.

use std::num::NonZeroUsize;
use std::time::Duration;

use offlink_jobs::cache::CacheConfig;
use offlink_jobs::key::Digest;
use serde::{Deserialize, Serialize};

/// How far device code may be partitioned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RdcMode {
    /// Wherever that is safe.
    #[default]
    Auto,
    /// By object. A reference from one object to another is an error.
    Off,
    /// Not at all.
    On,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    pub cache: CacheConfig,
    pub job_limit: Option<NonZeroUsize>,
    pub memory_limit: Option<u64>,
    pub slurm: Option<SlurmSettings>,
    pub rdc_mode: RdcMode,
    pub keeps_dead_kernels: bool,
    /// An invalid partition is an error, and is not corrected.
    pub has_fatal_violations: bool,
    /// Print the files that each tool's fingerprint covers.
    pub traces_keys: bool,
    pub avoids_libllvm: bool,
    /// Print each command that is run.
    pub is_verbose: bool,
    /// Keep intermediate files beside the output.
    pub saves_temporaries: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SlurmSettings {
    /// Differs from that of every other link.
    pub link_id: Digest,
    pub partition: Option<String>,
    pub account: Option<String>,
    /// Inside an allocation, the default is all of it.
    pub task_count: Option<u32>,
    pub cores_per_task: Option<u32>,
    /// The minimum of both the elapsed time and the estimated backlog at which `srun` is started.
    pub delay: Duration,
}
