//! nvcc's jobs. `--dryrun` prints them as lines for the shell, and offlink replaces only those of `nvlink`:
//!
//! ```text
//! nvlink       objects and archives  -> a cubin for each architecture, and the ids of their modules
//! fatbinary    the cubins            -> a fat binary, as C source
//! gcc          both                  -> an object that registers it; `-dlink` ends here
//! g++          the host link
//! ```

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{
    DriverPlan, DriverStep, DryRun, HostLink, Invocation, Limitation, LinkProduct, LinkRequest, find_tool,
    parse_assignment, unsupported,
};
use offlink_jobs::process::Command;

use super::object::is_relocatable_module;
use super::options::{NvccOptions, NvlinkArguments};

const COMPILE_ONLY_OPTIONS: [&str; 6] =
    ["-dc", "-dw", "--compile", "--device-c", "--device-w", "--preprocess"];
const DEVICE_LINK_OPTIONS: [&str; 2] = ["-dlink", "--device-link"];

/// `nvlink` takes these too, and makes up a module id from their paths.
const BARE_DEVICE_EXTENSIONS: [&str; 4] = ["cubin", "fatbin", "ltoir", "ptx"];

pub fn is_nvcc(command: &Command) -> bool {
    command.tool_name() == "nvcc"
}

/// Returns the `nvlink` that `compiler` runs.
pub fn find_nvlink(compiler: &Path) -> Result<PathBuf> {
    let (_, output) = Command::new(compiler).args(["--dryrun", "-dlink", "input.o"]).capture_output()?;
    let search_path = output.lines().find_map(|line| line.strip_prefix(b"#$ PATH=")).unwrap_or_default();
    find_tool("nvlink", std::env::split_paths(OsStr::from_bytes(search_path)).collect_vec())
}

pub fn parse_invocation(invocation: &Invocation) -> Result<DriverPlan> {
    // With no steps, the command runs as it is.
    let dry_run = DryRun { jobs: vec![invocation.command.clone()], remarks: Vec::new(), succeeded: true };
    let is_compile = invocation.is_compile_only() || invocation.has_option(&COMPILE_ONLY_OPTIONS);
    if is_compile && !invocation.has_option(&DEVICE_LINK_OPTIONS)
        || invocation.has_option(&["-dryrun", "--dryrun"])
    {
        let is_for_lto = invocation.arguments.iter().any(|word| word.as_bytes().contains_str("lto"));
        let limitation = (invocation.has_source(&["cu"]) && !is_for_lto).then_some(Limitation::NvccCompile);
        return Ok(DriverPlan { dry_run, steps: Vec::new(), limitation });
    }
    let query =
        invocation.command.clone().arg("--dryrun").with_temporary_directory(invocation.temporary_directory);
    let (status, output) = query.capture_output()?;
    let (lines, remarks): (Vec<_>, Vec<_>) = output.lines().partition(|line| line.starts_with(b"#$ "));
    let steps = if status.success() {
        parse_jobs(invocation, lines.iter().map(|line| &line[3..]))?
    } else {
        Vec::new()
    };
    // `DryRun` would not take nvcc's own form for a warning.
    remarks
        .iter()
        .filter(|_| !steps.is_empty())
        .for_each(|remark| offlink_jobs::warn!("{}", remark.as_bstr()));
    Ok(DriverPlan { dry_run, steps, limitation: None })
}

fn parse_jobs<'a>(invocation: &Invocation, lines: impl Iterator<Item = &'a [u8]>) -> Result<Vec<DriverStep>> {
    let (mut shell, mut jobs, mut links) = (Command::new("/bin/sh"), Vec::new(), Vec::new());
    let (mut link_index, mut compiles_relocatable_code, mut internal_step) = (0, false, None);
    for line in lines.map(remove_redirections) {
        let program = line.split_str(" ").next().unwrap_or_default();
        if let Some((name, value)) = parse_assignment(line) {
            shell = shell.with_variable(name, value);
        } else if program == b"nvlink"
            && !line.contains_str("-ghls")
            && !line.contains_str("-gen-host-linker-script")
        {
            let words = line
                .to_str()
                .ok()
                .and_then(shlex::split)
                .ok_or_else(|| unsupported!("unsupported file name in nvcc's device link"))?;
            links.push(NvlinkArguments::parse(words.into_iter().skip(1))?);
            link_index = jobs.len();
        } else if program == b"--" {
            internal_step = Some(line.as_bstr());
        } else if program != b"rm" {
            compiles_relocatable_code |= links.is_empty() && line.contains_str("-D__CUDACC_RDC__");
            jobs.push(shell.with_arguments(["-c".as_ref(), OsStr::from_bytes(line)]));
        }
    }
    let Some(first) = links.first() else { return Ok(Vec::new()) };
    let host = create_host_link(first, &jobs[link_index..]);
    let is_bare = |input: &&OsString| {
        Path::new(input)
            .extension()
            .is_some_and(|extension| BARE_DEVICE_EXTENSIONS.iter().any(|bare| extension == *bare))
    };
    if let Some(input) = first.inputs.iter().find(is_bare) {
        return Err(unsupported!("{}: unsupported input: device code that is in no object", input.display()));
    }
    let directories = shell.get_variable("PATH").iter().flat_map(std::env::split_paths).collect_vec();
    let (nvlink, ptxas) = (find_tool("nvlink", directories.clone())?, find_tool("ptxas", directories)?);
    let request =
        Box::new(LinkRequest { host, device_linkers: vec![Box::new(NvccOptions { nvlink, ptxas, links })] });
    // nvcc runs `nvlink` for every link, with relocatable code or not.
    if !compiles_relocatable_code && !request.has_object(invocation.toolchains, is_relocatable_module) {
        return Ok(Vec::new());
    } else if let Some(step) = internal_step {
        return Err(unsupported!("unsupported step `{step}`: only nvcc itself can do it"));
    }
    let mut steps = jobs.into_iter().map(DriverStep::Run).collect_vec();
    let settings = Box::new(invocation.settings.clone());
    steps.insert(link_index, DriverStep::Link { request, settings, replay_command: None });
    Ok(steps)
}

/// With `--threads`, nvcc collects the output of each job in two files.
fn remove_redirections(line: &[u8]) -> &[u8] {
    line.rsplit_once_str(" > ")
        .filter(|(_, files)| files.ends_with(b"_stderr"))
        .map_or(line, |(command, _)| command)
}

/// `nvlink` takes every member of an archive, and searches only for static libraries.
fn create_host_link(link: &NvlinkArguments, later_jobs: &[Command]) -> HostLink {
    let last_line = later_jobs.last().and_then(|job| shlex::split(job.arguments.last()?.to_str()?));
    let output = last_line
        .into_iter()
        .flatten()
        .skip_while(|word| word != "-o")
        .nth(1)
        .map_or(link.output.clone(), Into::into);
    let libraries = link.list_options("L l").map(|option| format!("-{}{}", option.name, option.value));
    let command = Command::default()
        .args(["-Bstatic", "--whole-archive", "-o"])
        .arg(output)
        .args(&link.inputs)
        .args(libraries);
    HostLink { command, product: LinkProduct::Images, ..HostLink::default() }
}
