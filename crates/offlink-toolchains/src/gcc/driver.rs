//! GCC's link job, `collect2`. Its environment says which targets to build, and with what options.
//!
//! The stock link builds the images from inside the host linker, through `lto-wrapper` and `mkoffload`.
//! Without the list of targets in that environment, it builds none.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{DriverPlan, DriverStep, DryRun, HostLink, Invocation, LinkRequest, LinkerFlavor};
use offlink_core::{expand_response_files, find_tool, is_shim, unsupported};
use offlink_formats::response;
use offlink_formats::target::Cpu;
use offlink_jobs::process::Command;

use super::cpu::INITIAL_DEVICE_QUERY;
use super::options::{COLLECT2, GccOptions, find_real_linker, list_compiler_directories};
use crate::driver_jobs::list_source_names;

const TARGETS_VARIABLE: &str = "OFFLOAD_TARGET_NAMES";

/// It is given through `-Wl,`.
const CPU_OPTION: &str = "--offlink-cpu";

pub fn is_gcc(dry_run: &DryRun) -> bool {
    dry_run.jobs.iter().any(|job| job.environment.contains_key("COLLECT_GCC"))
}

pub fn find_stock_collect2(job: &Command) -> Result<PathBuf> {
    let directories = list_compiler_directories(job).into_iter();
    find_tool(COLLECT2, directories.filter(|directory| !is_shim(&directory.join(COLLECT2))))
}

pub fn parse_invocation(invocation: &Invocation) -> Result<Option<DriverPlan>> {
    let Invocation { command, arguments, .. } = invocation;
    let mut dry_run = invocation.get_dry_run()?.clone();
    if !is_gcc(&dry_run) && command.tool_name() != COLLECT2 {
        return Ok(None);
    }
    // GCC would pass a response file on as a temporary one, which is gone by now.
    if !invocation.is_shim && (*arguments != command.arguments || invocation.has_option(&["-pipe"])) {
        let expanded = command.with_arguments(arguments.iter().filter(|word| *word != "-pipe"));
        dry_run = invocation.query_driver(expanded)?;
    }
    DriverPlan::new(dry_run, |dry_run| parse_jobs(invocation, &dry_run.jobs))
}

/// Returns no steps if GCC's own jobs will do.
fn parse_jobs(invocation: &Invocation, jobs: &[Command]) -> Result<Vec<DriverStep>> {
    let Some((last, earlier)) = jobs.split_last().filter(|(last, _)| last.tool_name() == COLLECT2) else {
        return Ok(Vec::new());
    };
    let stock = Command { program: find_stock_collect2(last)?, ..last.clone() };
    let Some((mut host, gcc)) = parse_link_job(&stock)? else { return Ok(Vec::new()) };
    host.source_names = list_source_names(earlier);
    let mut settings = Box::new(invocation.settings.clone());
    settings.is_verbose = gcc.options.iter().any(|option| option == "-v");
    settings.saves_temporaries = gcc.options.iter().any(|option| option.starts_with("-save-temps"));
    let mut compile_options = earlier.iter().flat_map(|job| &job.arguments);
    // GCC's own job would fail on offlink's option.
    let is_required =
        gcc.has_cpu_image || compile_options.any(|word| word == "-fopenmp" || word == "-fopenacc");
    let keeps_query = gcc.has_cpu_image.then(|| format!("-fno-builtin-{INITIAL_DEVICE_QUERY}"));
    let request = Box::new(LinkRequest { host, device_linkers: vec![Box::new(gcc)] });
    if !is_required && request.find_device_code(invocation.toolchains).is_none() {
        return Ok(Vec::new());
    } else if earlier.iter().any(|job| job.arguments.last().is_some_and(|word| word == "|")) {
        return Err(unsupported!("unsupported option `-pipe` from a wrapper or a specs file"));
    }
    let link = DriverStep::Link { request, settings, replay_command: Some(stock) };
    let adjust_job =
        |job: &Command| job.clone().args(keeps_query.iter().filter(|_| job.tool_name().starts_with("cc1")));
    Ok(earlier.iter().map(adjust_job).map(DriverStep::Run).chain([link]).collect())
}

/// `None` if the command line asks for no device.
fn parse_link_job(job: &Command) -> Result<Option<(HostLink, GccOptions)>> {
    let compiler = job.get_variable("COLLECT_GCC").map(PathBuf::from);
    let compiler = compiler.context("collect2 is to be run by GCC, and COLLECT_GCC is not set")?;
    let options = response::split(job.get_variable("COLLECT_GCC_OPTIONS").unwrap_or_default().as_bytes());
    let options = options.iter().map(|option| option.to_str_lossy().into_owned()).collect();
    let mut arguments = expand_response_files(&job.arguments)?;
    let mut remove =
        |names: &[&str]| arguments.extract_if(.., |word| names.iter().any(|name| word == name)).count() > 0;
    let has_cpu_image = remove(&[CPU_OPTION]);
    let aliases = [["--strip-all", "-strip-all", "-s"], ["-x", "--discard-all", "-discard-all"]];
    let strip_options =
        aliases.into_iter().filter(|names| remove(names)).map(|[name, ..]| name).collect_vec();

    let (compiler_directories, mut targets) = (list_compiler_directories(job), Vec::new());
    let names = job.get_variable(TARGETS_VARIABLE).unwrap_or_default();
    for name in names.to_string_lossy().split_terminator(':') {
        let program = format!("accel/{name}/mkoffload");
        let mut paths = compiler_directories.iter().map(|directory| directory.join(&program));
        match paths.find(|path| path.is_file()) {
            Some(mkoffload) => targets.push((name.to_owned(), mkoffload)),
            // GCC's default is each target that is installed.
            None if job.get_variable("OFFLOAD_TARGET_DEFAULT").is_some() => {}
            None => return Err(unsupported!("GCC's compiler for {name} is not installed")),
        }
    }
    if targets.is_empty() && !has_cpu_image {
        return Ok(None);
    }

    let mut emulations = [("elf_x86_64", Cpu::X86_64), ("-maarch64linux", Cpu::Aarch64)].into_iter();
    let cpu = emulations.find_map(|(name, cpu)| arguments.iter().any(|word| word == name).then_some(cpu));
    let command = job.with_arguments(arguments).without_variable(TARGETS_VARIABLE);
    let flavor = LinkerFlavor::detect_flavor(&find_real_linker(&command));
    let mut host = HostLink::new(command, flavor, cpu);
    if !strip_options.is_empty() {
        let strip = find_tool("strip", compiler_directories.clone())?;
        host.post_link_commands.push(Command::new(strip).args(strip_options));
    }
    Ok(Some((host, GccOptions { compiler, compiler_directories, options, targets, has_cpu_image })))
}
