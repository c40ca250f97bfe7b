//! What clang's driver says of a device link.

use std::ffi::OsString;
use std::path::PathBuf;

use offlink_formats::target::{Device, Target};
use offlink_jobs::process::Command;
use serde::{Deserialize, Serialize};

use super::installation::Installation;

pub const TOOLCHAIN_NAME: &str = "clang";

#[derive(Default, Serialize, Deserialize)]
pub struct ClangOptions {
    pub installation: Installation,
    /// The architectures that the command line names. Archives may have others, which are left out.
    pub architectures: Vec<String>,
    /// Arguments for the clang that links device code: for one device, or for all.
    pub compiler_arguments: Vec<(Option<Device>, OsString)>,
    pub ptxas_options: Vec<OsString>,
    /// Each architecture or `all`, and whether a CUDA fat binary has PTX for it. The last that applies decides.
    pub ptx_choices: Vec<(String, bool)>,
    /// The device links of HIP's bundle driver, with placeholders for their files. No other target is then built.
    pub bundle_links: Vec<(Target, Vec<Command>)>,
    /// Whether a fat binary is just its one code object.
    pub omits_bundle: bool,
    pub cuda_path: Option<PathBuf>,
    pub zstd_level: Option<i32>,
}

impl ClangOptions {
    pub fn includes_ptx(&self, target: &Target) -> bool {
        let mut choices = self.ptx_choices.iter().rev();
        choices
            .find(|(name, _)| name == "all" || *name == target.processor)
            .is_some_and(|&(_, is_included)| is_included)
    }
}
