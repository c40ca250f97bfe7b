//! What GCC tells the programs that link for it.

use std::path::PathBuf;

use offlink_core::find_tool;
use offlink_jobs::process::Command;
use serde::{Deserialize, Serialize};

pub const TOOLCHAIN_NAME: &str = "GCC";
pub const COLLECT2: &str = "collect2";

#[derive(Serialize, Deserialize)]
pub struct GccOptions {
    pub compiler: PathBuf,
    pub compiler_directories: Vec<PathBuf>,
    /// The options of the link's command line.
    pub options: Vec<String>,
    /// The name of each offload target, with its `mkoffload`.
    pub targets: Vec<(String, PathBuf)>,
    /// Whether to add an image for offlink's CPU device.
    pub has_cpu_image: bool,
}

/// Returns the directories in which `job` looks for other programs.
pub fn list_compiler_directories(job: &Command) -> Vec<PathBuf> {
    job.get_variable("COMPILER_PATH").iter().flat_map(std::env::split_paths).collect()
}

/// Returns the linker that `job` runs, which for `collect2` is another program.
pub fn find_real_linker(job: &Command) -> PathBuf {
    if job.tool_name() != COLLECT2 {
        return job.program.clone();
    }
    let flavor = job.arguments.iter().rev().find_map(|word| word.to_str()?.strip_prefix("-fuse-ld="));
    let name = flavor.map_or("ld".to_owned(), |flavor| format!("ld.{flavor}"));
    find_tool(&name, list_compiler_directories(job)).unwrap_or(name.into())
}
