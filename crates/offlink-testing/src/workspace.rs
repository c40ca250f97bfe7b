//! A temporary build directory, with the environment that every test and benchmark uses.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use tempfile::TempDir;

pub const OPENMP_ON_CPU: &str = "-fopenmp -fopenmp-targets=x86_64-unknown-linux-gnu";

pub fn get_repository_root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// Returns the directory in which `scripts/setup` installs the toolchain `name`.
pub fn get_toolchain_directory(name: &str) -> PathBuf {
    let default = || dirs::cache_dir().unwrap_or_default().join("offlink-toolchains");
    std::env::var_os("OFFLINK_TOOLCHAINS").map_or_else(default, PathBuf::from).join(name)
}

pub struct Workspace {
    root: TempDir,
    offlink_directory: PathBuf,
}

impl Workspace {
    pub fn new(offlink_path: &str) -> Result<Self> {
        let root = tempfile::Builder::new().prefix("offlink-test-").tempdir()?;
        ["work", "tmp"].iter().try_for_each(|name| fs::create_dir(root.path().join(name)))?;
        let parent = Path::new(offlink_path).parent();
        let offlink_directory = parent.with_context(|| format!("no parent directory in {offlink_path}"))?;
        Ok(Self { root, offlink_directory: offlink_directory.into() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.path(name), contents)?)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(fs::read(self.path(name))?)
    }

    pub fn clear_cache(&self) {
        let _ = fs::remove_dir_all(self.root.path().join("cache"));
    }

    /// Puts `offlink` on `PATH`, isolates the cache, and disables fallback to the stock toolchain or the host.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("OFFLINK_") || name.to_string_lossy().ends_with("FLAGS") {
                command.env_remove(name);
            }
        }
        let path = std::env::var("PATH").unwrap_or_default();
        command
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env("PATH", format!("{}:{path}", self.offlink_directory.display()))
            .env("TMPDIR", self.root.path().join("tmp"))
            .env("XDG_DATA_HOME", self.root.path().join("data"))
            .env("XDG_RUNTIME_DIR", self.root.path())
            .env("OFFLINK_CACHE_DIR", self.root.path().join("cache"))
            .env("OFFLINK_STRICT", "1")
            .env("OFFLINK_FATAL_VIOLATIONS", "1")
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .env("LD_LIBRARY_PATH", "/usr/lib/llvm-22/lib")
            .env("SUPPORT", get_repository_root().join("tests/support"))
            .env("TOOLCHAINS", get_toolchain_directory(""));
        command
    }

    /// Runs `script` with bash and returns its standard output. Fails on a nonzero exit status.
    pub fn run_shell(&self, script: &str) -> Result<String> {
        let output = self.create_command("bash").args(["-euc", script]).output()?;
        ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}
