//! What DPC++'s drivers say of a device link.

use std::ffi::OsString;
use std::path::PathBuf;

use offlink_formats::target::Target;
use offlink_jobs::process::Command;
use serde::{Deserialize, Serialize};

use crate::clang::driver::Installation;

pub const TOOLCHAIN_NAME: &str = "DPC++";

#[derive(Default, Serialize, Deserialize)]
pub struct DpcppOptions {
    pub installation: Installation,
    /// The old driver lists its own device links, and no other target is built.
    pub links: Vec<TargetLink>,
    /// What its own jobs make for the targets that are not Intel's. Each registers its images.
    pub stock_objects: Vec<PathBuf>,
    pub wrapper: WrapperOptions,
}

#[derive(Serialize, Deserialize)]
pub struct TargetLink {
    pub target: Target,
    pub jobs: Vec<Command>,
    /// Whether the command line does not ask for it, so that objects need not have it.
    pub is_implied: bool,
}

/// What the new driver tells its wrapper.
#[derive(Default, Serialize, Deserialize)]
pub struct WrapperOptions {
    /// The options that decide which commands the stock wrapper would run.
    pub arguments: Vec<OsString>,
    pub architectures: Vec<String>,
    pub libraries: Vec<String>,
    pub library_directory: PathBuf,
    /// For the compiler and the linker that the runtime calls.
    pub build_options: [String; 2],
    pub zstd_level: Option<i32>,
}
