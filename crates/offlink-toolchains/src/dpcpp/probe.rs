//! Even for `-###`, the old driver runs two programs on each object and archive. So offlink replaces those by
//! placeholders, and gives it one probe object, whose commands serve for them all.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{DryRun, Invocation, RdcMode};
use offlink_formats::{bundle, elf};
use offlink_jobs::process::Command;

use crate::driver_jobs::read_magic;

/// Followed by a number, it stands for an argument. No file can have such a name.
const PLACEHOLDER: &str = "/dev/null/offlink-";

pub struct ProbeCommand<'a> {
    command: Command,
    originals: Vec<OsString>,
    pub temporary_directory: &'a Path,
    /// That of the probe object.
    pub path: PathBuf,
    /// What the command line asks for. The compiler is not told.
    pub rdc_mode: Option<RdcMode>,
    /// Whether it has `-fsycl-link`. The compiler is asked for a whole link instead, which names every input.
    pub is_device_only: bool,
}

impl<'a> ProbeCommand<'a> {
    pub fn new(&Invocation { command, ref arguments, temporary_directory, .. }: &Invocation<'a>) -> Self {
        let (mut originals, mut rdc_mode, mut is_device_only) = (Vec::new(), None, false);
        let mut command = command.with_arguments([""; 0]).with_temporary_directory(temporary_directory);
        let mut substitute = |prefix: &str, argument: &[u8]| {
            originals.push(OsStr::from_bytes(argument).to_owned());
            format!("{prefix}{PLACEHOLDER}{}", originals.len() - 1).into_bytes()
        };
        let is_linkable = |path: &[u8]| {
            let magic = read_magic(OsStr::from_bytes(path)).unwrap_or_default();
            magic == elf::MAGIC || magic.starts_with(b"!<")
        };
        for (previous, argument) in [&OsString::new()].into_iter().chain(arguments).tuple_windows() {
            command.arguments.push(OsString::from_vec(match (previous.as_bytes(), argument.as_bytes()) {
                (b"-o", output) => output.to_vec(),
                (_, option @ (b"-fsycl-rdc" | b"-fno-sycl-rdc")) => {
                    rdc_mode = Some(if option == b"-fsycl-rdc" { RdcMode::Auto } else { RdcMode::Off });
                    continue;
                }
                (_, option) if is_device_link_option(option) => {
                    is_device_only = true;
                    continue;
                }
                (b"-L", directory) => substitute("", directory),
                (_, [b'-', b'L', directory @ ..]) if !directory.is_empty() => substitute("-L", directory),
                (b"-Xlinker", file) if is_linkable(file) => substitute("", file),
                (_, [b'-', b'W', b'l', b',', list @ ..]) => {
                    let convert = |word| if is_linkable(word) { substitute("", word) } else { word.to_vec() };
                    [b"-Wl,".to_vec(), bstr::join(",", list.split_str(",").map(convert))].concat()
                }
                (_, file) if is_linkable(file) => substitute("-Wl,", file),
                (_, other) => other.to_vec(),
            }));
        }
        if rdc_mode == Some(RdcMode::Off) {
            let options =
                ["--start-no-unused-arguments", "-Xclang", "-fno-gpu-rdc", "--end-no-unused-arguments"];
            command = command.args(options);
        }
        let path = temporary_directory.join("offlink-probe.o");
        Self { command, originals, temporary_directory, path, rdc_mode, is_device_only }
    }

    /// The driver adds the target `spir64` by itself if an object has code for it, as the probe may claim to.
    pub fn query_driver(&self, claims_spir64: bool) -> Result<DryRun> {
        let entry = claims_spir64.then(|| ("sycl-spir64-unknown-unknown".to_owned(), &b"-"[..]));
        fs_err::write(&self.path, bundle::write(entry.as_slice()))?;
        let driver = self.command.clone().args(["-Wno-sycl-target", "-x", "none"]).arg(&self.path);
        let mut dry_run = DryRun::query_driver(&driver)?;
        dry_run.remarks.retain(|remark| !remark.contains("offlink-probe"));
        for job in &mut dry_run.jobs {
            job.arguments.retain(|argument| *argument != self.path);
            for argument in &mut job.arguments {
                *argument = self.restore_argument(argument).unwrap_or_else(|| argument.clone());
            }
        }
        self.create_directories(&dry_run.jobs).map(|()| dry_run)
    }

    /// The driver has removed its temporary directories, which its `jobs` write in.
    pub fn create_directories(&self, jobs: &[Command]) -> Result<()> {
        for argument in jobs.iter().flat_map(|job| &job.arguments).map(|argument| argument.as_bytes()) {
            let start = argument.find(self.temporary_directory.as_os_str().as_bytes());
            let file = start.map(|start| Path::new(OsStr::from_bytes(&argument[start..])));
            file.and_then(Path::parent).map_or(Ok(()), fs_err::create_dir_all)?;
        }
        Ok(())
    }

    fn restore_argument(&self, argument: &OsStr) -> Option<OsString> {
        let (prefix, index) = argument.to_str()?.split_once(PLACEHOLDER)?;
        Some(OsString::from_iter([prefix.as_ref(), &**self.originals.get(index.parse::<usize>().ok()?)?]))
    }
}

pub fn is_device_link_option(option: &[u8]) -> bool {
    option == b"-fsycl-link" || option.starts_with(b"-fsycl-link=")
}
