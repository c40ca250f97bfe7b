//! The link pipeline, for any toolchain. `pipeline::run_stages` shows it whole, and `docs/architecture.md` gives the reasons.

mod device_link;
mod host_link;
mod pipeline;
mod queries;
mod slurm;
mod verify;

pub use self::pipeline::{link, serve_as_slurm_task};
pub use self::queries::{classify_kernels, links_only_host_code, list_input_files};
pub use self::slurm::SLURM_TASK_ARGUMENT;
