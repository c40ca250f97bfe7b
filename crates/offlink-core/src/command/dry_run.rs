//! What a compiler driver prints for `-###`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_formats::response;
use offlink_jobs::process::Command;

#[derive(Clone, Default)]
pub struct DryRun {
    pub jobs: Vec<Command>,
    /// The other lines: the driver's version, its installation directory and its warnings.
    pub remarks: Vec<String>,
    pub succeeded: bool,
}

impl DryRun {
    pub fn query_driver(driver: &Command) -> Result<Self> {
        Self::capture(&driver.clone().arg("-###"))
    }

    /// Runs a command that already has the option for a dry run.
    pub fn capture(command: &Command) -> Result<Self> {
        let (status, output) = command.capture_output()?;
        let (mut dry_run, mut rest) = (Self { succeeded: status.success(), ..Self::default() }, &output[..]);
        // A driver that prints the variables of its jobs does not quote every program.
        let mut base = Command::default();
        while !rest.is_empty() {
            let is_unquoted_job = !base.environment.is_empty() && rest[0] == b' ';
            let is_job = is_unquoted_job || rest.starts_with(b" \"") || rest.starts_with(b" /");
            let line = rest.split_off(..measure_line(rest, is_job)).expect("the line is part of `rest`");
            let mut words = response::split(line).into_iter().map(OsString::from_vec);
            match (parse_assignment(line), words.next()) {
                (Some((name, value)), _) => base = base.with_variable(name, value),
                (_, Some(program)) if is_job => {
                    dry_run.jobs.push(Command { program: program.into(), ..base.with_arguments(words) })
                }
                _ => dry_run.remarks.push(line.trim_ascii_end().to_str_lossy().into_owned()),
            }
        }
        Ok(dry_run)
    }

    /// Returns the jobs, or else what `create_error` makes of the driver's diagnostics.
    pub fn into_jobs(self, create_error: impl FnOnce(String) -> anyhow::Error) -> Result<Vec<Command>> {
        if self.succeeded { Ok(self.jobs) } else { Err(create_error(self.list_diagnostics().join("; "))) }
    }

    /// Returns the value of a line such as `Target: x86_64-pc-linux-gnu`.
    pub fn get_property(&self, label: &str) -> Option<&str> {
        self.remarks.iter().find_map(|line| line.strip_prefix(label)?.strip_prefix(": "))
    }

    pub fn list_diagnostics(&self) -> impl Iterator<Item = &String> {
        let labels = [": warning: ", ": error: ", ": note: "];
        self.remarks.iter().filter(move |line| labels.iter().any(|label| line.contains(label)))
    }
}

/// Parses a line such as `PATH=/bin`.
pub fn parse_assignment(line: &[u8]) -> Option<(&str, &OsStr)> {
    let (name, value) = line.trim_suffix(b"\n").split_once_str("=")?;
    let is_name = !name.is_empty() && name.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'_'));
    Some((name.to_str().ok().filter(|_| is_name)?, OsStr::from_bytes(value)))
}

/// A job's quoted argument may contain a line break.
fn measure_line(text: &[u8], is_job: bool) -> usize {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let end = text.iter().position(|&byte| {
        is_quoted ^= is_job && byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == b'\n' && !is_quoted
    });
    end.map_or(text.len(), |end| end + 1)
}
