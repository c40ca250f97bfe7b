//! A serializable command line, and its execution as a child process.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Command {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// Variables to set, or to remove if the value is `None`.
    pub environment: BTreeMap<String, Option<OsString>>,
}

impl Command {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Returns a command with the same program and environment, and with `arguments`.
    pub fn with_arguments(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { environment: self.environment.clone(), ..Self::new(&self.program) }.args(arguments)
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(name.to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    pub fn without_variable(mut self, name: &str) -> Self {
        self.environment.insert(name.to_owned(), None);
        self
    }

    /// Returns the value of `name` in the child's environment.
    pub fn get_variable(&self, name: &str) -> Option<OsString> {
        self.environment.get(name).cloned().unwrap_or_else(|| std::env::var_os(name))
    }

    /// Sets `TMPDIR`, so that the child's temporary files are removed with `directory` even if the child is killed.
    pub fn with_temporary_directory(self, directory: &Path) -> Self {
        self.with_variable("TMPDIR", directory)
    }

    /// Compilers and linkers allocate and free millions of small objects, and run up to 10% faster if
    /// glibc caches more freed memory. The user's tunables come last, so they take precedence.
    pub fn with_tuned_malloc(self) -> Self {
        const NAME: &str = "GLIBC_TUNABLES";
        // With `top_pad` set, `mmap_threshold` no longer grows dynamically, so it is set to its maximum.
        const TUNABLES: &str = "glibc.malloc.tcache_count=1000:glibc.malloc.top_pad=0x1000000:\
                            glibc.malloc.mmap_threshold=0x2000000";
        let tunables = Vec::from_iter([TUNABLES.into()].into_iter().chain(self.get_variable(NAME)));
        self.with_variable(NAME, tunables.join(":".as_ref()))
    }

    /// Replaces this process by the command.
    pub fn exec(&self) -> Result<Infallible> {
        Err(self.to_std().exec()).with_context(|| format!("cannot run {}", self.program.display()))
    }

    fn to_std(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.arguments);
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// The program's file name, without its directory.
    pub fn tool_name(&self) -> &str {
        self.program.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }

    /// Starts the command after applying `configure` to it.
    pub fn spawn(&self, configure: impl FnOnce(&mut std::process::Command)) -> Result<Child> {
        let mut command = self.to_std();
        configure(&mut command);
        let _deferral = crate::cleanup::defer_signal_cleanup();
        command.spawn().with_context(|| format!("cannot run {}", self.program.display()))
    }

    /// Runs the command, and returns its exit status and its interleaved stdout and stderr.
    pub fn capture_output(&self) -> Result<(ExitStatus, Vec<u8>)> {
        let (mut reader, writer) = std::io::pipe()?;
        let stderr_writer = writer.try_clone()?;
        let child = self.spawn(|command| {
            command.stdin(Stdio::null()).stdout(writer).stderr(stderr_writer);
        })?;
        let mut output = Vec::new();
        reader.read_to_end(&mut output)?;
        Ok((crate::usage::wait_for_child(child)?, output))
    }

    /// Runs the command and returns its output. The error includes the command line and the output.
    pub fn run(&self) -> Result<String> {
        let (status, output) = self.capture_output()?;
        let output = String::from_utf8_lossy_owned(output);
        ensure!(status.success(), self.format_failure(status, &output));
        Ok(output)
    }

    pub fn format_failure(&self, status: ExitStatus, output: &str) -> String {
        format!("{} failed ({status})\n  command: {self}\n{output}", self.tool_name()).trim_end().to_owned()
    }
}

/// Formats the command line with shell quoting.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = std::iter::once(self.program.as_os_str()).chain(self.arguments.iter().map(AsRef::as_ref));
        let quoted = shlex::bytes::Quoter::new().allow_nul(true).join(words.map(OsStr::as_bytes));
        f.write_str(&String::from_utf8_lossy(&quoted.unwrap_or_default()))
    }
}
