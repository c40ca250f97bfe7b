//! The user's clang, and the tools and library that belong to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::elf::DT_NEEDED;
use offlink_core::{DryRun, find_needed_library, find_tool};
use offlink_formats::elf::Elf;
use offlink_jobs::mapping::Mapping;

use super::release::ClangRelease;

/// DPC++ keeps its clang one directory deeper.
const RESOURCE_DIRECTORIES: [&str; 2] = ["../lib/clang", "../../lib/clang"];

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Installation {
    directory: PathBuf,
    /// The major version, or 0 if the installation does not say.
    pub version: u32,
}

impl Installation {
    /// `directory` is where the compiler's executable is.
    pub fn from_directory(directory: &Path) -> Self {
        let resources = RESOURCE_DIRECTORIES.iter().find_map(|name| directory.join(name).read_dir().ok());
        let names = resources.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let versions = names.filter_map(|name| name.to_str()?.split('.').next()?.parse().ok());
        Self { directory: directory.to_owned(), version: versions.max().unwrap_or(0) }
    }

    pub fn from_dry_run(dry_run: &DryRun) -> Self {
        let directory = Path::new(dry_run.get_property("InstalledDir").unwrap_or_default());
        let clang = directory.join("clang").canonicalize().ok();
        Self::from_directory(clang.as_deref().and_then(Path::parent).unwrap_or(directory))
    }

    pub fn find_library_directory(&self) -> Option<PathBuf> {
        let resolve = |name: &&str| self.directory.join(name).canonicalize().ok();
        let resources = RESOURCE_DIRECTORIES.iter().find_map(resolve)?;
        resources.parent().filter(|_| self.version > 0).map(Path::to_owned)
    }

    pub fn join_directory(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Finds a tool as the stock wrapper does: beside the compiler, and else on `PATH`.
    pub fn find_tool(&self, name: &str) -> Result<PathBuf> {
        find_tool(name, [self.directory.clone()])
    }

    /// One that does not say is taken for the newest.
    pub fn release(&self) -> &'static ClangRelease {
        if self.version == 0 { ClangRelease::get_newest() } else { ClangRelease::find_nearest(self.version) }
    }

    /// Returns why offlink does not link for this installation.
    pub fn find_unsupported_reason(&self) -> Option<String> {
        let (version, oldest) = (self.version, self.release().major_version);
        (1..oldest)
            .contains(&version)
            .then(|| format!("unsupported compiler clang {version}; offlink needs {oldest} or later"))
    }

    /// Returns the libLLVM that clang runs on. A static build, such as ROCm's, has none.
    pub fn find_libllvm(&self) -> Option<PathBuf> {
        let clang = self.find_tool("clang").ok()?.canonicalize().ok()?;
        let mapping = Mapping::open(&clang).ok()?;
        let elf = Elf::parse(mapping.bytes()).ok()?;
        let needed = elf.dynamic_strings(DT_NEEDED).ok()?;
        let is_libllvm = |name: &&[u8]| name.starts_with(b"libLLVM.so") || name.starts_with(b"libLLVM-");
        find_needed_library(&clang, OsStr::from_bytes(needed.into_iter().find(is_libllvm)?))
    }
}
