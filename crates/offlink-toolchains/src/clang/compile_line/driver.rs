//! Recognizes the driver's jobs for a compile of one file with device code.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use offlink_core::{DriverStep, Invocation, Job, Limitation, Session, SourceCompiler};
use offlink_jobs::process::Command;

use super::cc1::SourceJob;
use super::commands::DeviceJobs;
use super::device::compile_devices;
use super::host::{compile_host_code, find_embedded_file};
use super::options::{find_unrecognized_option, has_option, remove_options};
use crate::clang::installation::Installation;
use crate::driver_jobs::{find_option_value, find_output, list_option_values};

/// The driver's jobs, in the order of their dependencies.
#[derive(Default)]
struct SourceCompile {
    installation: Installation,
    source: String,
    output_path: PathBuf,
    /// OpenMP's host front end, whose output the devices read.
    preparation: Vec<DriverStep>,
    devices: Vec<DeviceJobs>,
    packaging: Vec<DriverStep>,
    /// `None` if it has to wait for the device code, and so is part of `packaging`.
    host: Option<Command>,
    completion: Vec<DriverStep>,
}

/// If `steps` compile device code, replaces them by one step. The error says why they stay as they are.
pub fn replace_compile(
    invocation: &Invocation,
    installation: &Installation,
    steps: &mut Vec<DriverStep>,
) -> Result<(), Limitation> {
    let jobs =
        || steps.iter().filter_map(|step| if let DriverStep::Run(job) = step { Some(job) } else { None });
    let compilers = jobs().filter(|job| is_compiler(job)).collect_vec();
    if invocation.is_shim
        || !invocation.has_option(&["-c"])
        || !compilers.iter().any(|job| is_for_device(job))
    {
        return Ok(());
    } else if installation.find_unsupported_reason().is_some() {
        return Err(Limitation::OldCompiler);
    } else if let Some(option) =
        ["-save-temps", "--save-temps", "-MJ"].into_iter().find(|option| invocation.has_prefix(option))
    {
        return Err(Limitation::CompileOption(option.to_owned()));
    } else if let Some(option) = compilers.iter().find_map(|job| find_unrecognized_option(job)) {
        return Err(Limitation::CompileOption(option));
    }
    let sources =
        compilers.iter().filter(|job| !has_option(job, "ir")).filter_map(|job| job.arguments.last());
    let source = sources.dedup().exactly_one().ok().filter(|source| Path::new(source).is_file());
    let output = jobs()
        .next_back()
        .and_then(|job| find_output(job).or_else(|| list_option_values(job, "-output=").exactly_one().ok()));
    let has_host_job = compilers.last().is_some_and(|job| !is_for_device(job));
    let (source, output) = source.zip(output).filter(|_| has_host_job).ok_or(Limitation::CompileShape)?;

    let (source, output_path) = (source.to_string_lossy().into_owned(), output.into());
    let mut compile =
        SourceCompile { installation: installation.clone(), source, output_path, ..SourceCompile::default() };
    let mut writer_count = compilers.iter().filter(|job| has_option(job, "-dependency-file")).count();
    let has_color = std::io::stderr().is_terminal()
        && !invocation.arguments.iter().any(|word| word.to_string_lossy().contains("color"));
    for mut step in steps.drain(..) {
        if let DriverStep::Run(job) = &mut step
            && is_compiler(job)
        {
            // Each job would overwrite the dependency file of the one before.
            writer_count -= usize::from(has_option(job, "-dependency-file"));
            if writer_count > 0 {
                *job = remove_options(job, &["-dependency-file"]);
            }
            // The driver adds this for a terminal, which its dry run did not have.
            if has_color && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) {
                job.arguments.insert(1, "-fcolor-diagnostics".into());
            }
        }
        compile.add_step(step);
    }
    steps.push(DriverStep::Compile(Box::new(compile)));
    Ok(())
}

fn is_compiler(job: &Command) -> bool {
    job.arguments.first().is_some_and(|word| word == "-cc1")
}

fn is_for_device(job: &Command) -> bool {
    has_option(job, "-fcuda-is-device") || has_option(job, "-fopenmp-is-target-device")
}

impl SourceCompile {
    fn add_step(&mut self, step: DriverStep) {
        let reads_ptx = |job: &Command, device: &DeviceJobs| {
            let is_read = |file| job.arguments.iter().any(|word| word == file);
            find_option_value(job, "--gpu-name").is_some()
                && find_output(&device.compiler).is_some_and(is_read)
        };
        // Only an ELF object's section can be replaced.
        let can_start_early =
            |job: &Command| find_embedded_file(job).is_none() || has_option(job, "-emit-obj");
        match step {
            DriverStep::Run(job) if is_for_device(&job) => {
                self.devices.push(DeviceJobs { compiler: job, assembler: None })
            }
            step if self.devices.is_empty() => self.preparation.push(step),
            step if self.host.is_some() => self.completion.push(step),
            DriverStep::Run(job) if is_compiler(&job) && can_start_early(&job) => self.host = Some(job),
            DriverStep::Run(job)
                if let Some(device) = self.devices.iter_mut().find(|device| reads_ptx(&job, device)) =>
            {
                device.assembler = Some(job)
            }
            step => self.packaging.push(step),
        }
    }
}

impl SourceCompiler for SourceCompile {
    fn output_path(&self) -> &Path {
        &self.output_path
    }

    fn compile_source(
        self: Box<Self>,
        session: &Session,
        run_step: &dyn Fn(DriverStep) -> Result<()>,
    ) -> Result<()> {
        let Self { installation, source, preparation, devices, packaging, host, completion, .. } = *self;
        let run_steps = |steps: Vec<DriverStep>| {
            steps.into_iter().try_for_each(|step| match step {
                DriverStep::Run(job) if is_compiler(&job) => SourceJob(job).run_job(session)?.report(),
                step => run_step(step),
            })
        };
        run_steps(preparation)?;
        let compile_device_code =
            || compile_devices(session, &installation, &source, &devices).and_then(|()| run_steps(packaging));
        match &host {
            Some(job) => compile_host_code(session, job, compile_device_code)?,
            None => compile_device_code()?,
        }
        run_steps(completion)
    }
}
