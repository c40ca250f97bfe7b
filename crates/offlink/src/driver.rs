//! Runs the steps that a toolchain makes of a compiler's command line.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use offlink_core::{
    DriverPlan, DriverStep, HostLink, Invocation, Limitation, LinkProduct, Session, SourceCompiler,
    ToolFailed,
};
use offlink_core::{expand_response_files, unsupported};
use offlink_jobs::cleanup::{self, CleanupGuard};
use offlink_jobs::process::Command;
use offlink_jobs::scheduler::Jobserver;
use offlink_toolchains::TOOLCHAINS;
use offlink_toolchains::nvcc::is_nvcc;

use crate::environment::Environment;
use crate::{data_directory, launchers, plain, reporting, saved_link};

/// They do not answer `-###`.
const UNSUPPORTED_COMPILERS: [&str; 3] = ["nvc", "nvc++", "nvfortran"];

pub enum Disposition {
    Done,
    /// This command does all of it. Without a limitation, it has no device code for offlink.
    Execute(Command, Option<Limitation>),
}

/// Does what `command` would do. It is a compiler, or the program that a compiler links with.
pub fn run_command(
    environment: &Environment,
    jobserver: Option<&Jobserver>,
    command: &Command,
) -> Result<Disposition> {
    cleanup::install_signal_handlers()?;
    let directory = CleanupGuard::create_temporary_directory()?;
    let is_shim = data_directory::find_shim(&command.program).is_some();
    let compiler = if is_shim { command.clone() } else { launchers::remove_launchers(command) };
    let mut invocation = Invocation {
        command: &compiler,
        arguments: expand_response_files(&compiler.arguments)?,
        settings: environment.settings.clone(),
        is_shim,
        temporary_directory: directory.path(),
        toolchains: &TOOLCHAINS,
        dry_run: OnceCell::new(),
    };
    if invocation.has_option(&["-###"]) {
        return Ok(Disposition::Execute(command.clone(), None));
    } else if invocation.is_compile_only()
        && let Some(launcher) = launchers::find_launcher(command)
    {
        return Ok(defer_to_launcher(launcher, command, &invocation));
    }
    let is_verbose = !is_shim && invocation.has_option(&["-v"]);
    let saves_temporaries = !is_shim && has_any_prefix(&invocation, &["-save-temps", "--save-temps"]);
    (invocation.settings.is_verbose, invocation.settings.saves_temporaries) = (is_verbose, saves_temporaries);
    let (steps, limitation) = plan_steps(&invocation)?;
    if steps.is_empty() {
        return Ok(Disposition::Execute(command.clone(), limitation));
    }
    let runner = StepRunner { environment, jobserver, invocation: &invocation };
    steps.into_iter().try_for_each(|step| runner.run_step(step)).map(|()| Disposition::Done)
}

/// To run a compile's jobs here would bypass the cache or the cluster that the user has asked for.
fn defer_to_launcher(launcher: &str, command: &Command, invocation: &Invocation) -> Disposition {
    let is_divisible = !is_nvcc(invocation.command) && plain::may_compile_device_code(&invocation.arguments);
    match is_divisible.then(|| launchers::redirect_misses(launcher, command)) {
        Some(Some(redirected)) => Disposition::Execute(redirected, Some(Limitation::CompilerCache)),
        Some(None) => Disposition::Execute(command.clone(), Some(Limitation::OtherLauncher)),
        None => Disposition::Execute(command.clone(), None),
    }
}

struct StepRunner<'a> {
    environment: &'a Environment,
    jobserver: Option<&'a Jobserver>,
    invocation: &'a Invocation<'a>,
}

impl StepRunner<'_> {
    fn run_step(&self, step: DriverStep) -> Result<()> {
        let Invocation { settings, temporary_directory, .. } = self.invocation;
        let session = match step {
            DriverStep::Run(job) => {
                return run_job(job.with_temporary_directory(temporary_directory), settings.is_verbose);
            }
            DriverStep::Link { request, settings, replay_command } => {
                save_link(self.environment, replay_command, &request.host)?;
                let directory =
                    create_directory(temporary_directory, &request.host, settings.saves_temporaries)?;
                let session = Session::new(*settings, self.jobserver.cloned(), &directory)?;
                offlink_link::link(&session, &TOOLCHAINS, &request).map(|()| session)?
            }
            DriverStep::Compile(compiler) => {
                let session = Session::new(settings.clone(), self.jobserver.cloned(), temporary_directory)?;
                self.compile_source(&session, compiler).map(|()| session)?
            }
        };
        reporting::report_record(self.environment, &session.report.lock_record());
        Ok(())
    }

    /// If it fails, there is no output.
    fn compile_source(&self, session: &Session, compiler: Box<dyn SourceCompiler>) -> Result<()> {
        let output = compiler.output_path().to_owned();
        let guard = CleanupGuard::for_file(&output);
        session.report.lock_record().is_compile = true;
        let result = compiler.compile_source(session, &|step| self.run_step(step));
        if result.is_ok() {
            guard.into_iter().for_each(CleanupGuard::cancel_cleanup);
            session.report.save_record(&session.cache, &output);
        }
        let _ = session.cache.finish_writing();
        result
    }
}

/// There are no steps if the compiler itself can do all of them.
fn plan_steps(invocation: &Invocation) -> Result<(Vec<DriverStep>, Option<Limitation>)> {
    let name = invocation.command.tool_name();
    let create_error = || unsupported!("unsupported compiler {name}");
    let mut toolchains = TOOLCHAINS.0.iter().filter(|_| !UNSUPPORTED_COMPILERS.contains(&name));
    let plan = toolchains.find_map(|toolchain| toolchain.parse_invocation(invocation).transpose());
    let DriverPlan { dry_run, steps, limitation } = plan.ok_or_else(create_error)??;
    if steps.iter().all(|step| matches!(step, DriverStep::Run(_))) {
        // A compiler that answers has nothing to link, or has its own error about the command line.
        let has_jobs = dry_run.succeeded && !dry_run.jobs.is_empty();
        let has_remarks =
            dry_run.get_property("Target").is_some() || dry_run.list_diagnostics().next().is_some();
        let is_query = has_any_prefix(invocation, &["--version", "--help", "-dump", "-print"]);
        return if has_jobs || has_remarks || is_query {
            Ok((Vec::new(), limitation))
        } else {
            Err(create_error())
        };
    } else if !invocation.is_shim && has_any_prefix(invocation, &["-MJ"]) {
        return Err(unsupported!("unsupported option `-MJ`: only the compiler itself can write its file"));
    }
    match invocation.settings.is_verbose {
        true => dry_run.remarks.iter().for_each(|remark| offlink_jobs::warn!("{remark}")),
        false => dry_run.list_diagnostics().for_each(|warning| offlink_jobs::warn!("{warning}")),
    }
    Ok((steps, limitation))
}

fn has_any_prefix(invocation: &Invocation, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| invocation.has_prefix(prefix))
}

fn run_job(job: Command, is_verbose: bool) -> Result<()> {
    if is_verbose {
        offlink_jobs::warn!(" {job}");
    }
    let status = job.spawn(|_| {})?.wait()?;
    ensure!(status.success(), ToolFailed { tool: job.tool_name().to_owned(), status });
    Ok(())
}

fn save_link(environment: &Environment, replay_command: Option<Command>, host: &HostLink) -> Result<()> {
    let Some(path) = environment.saved_link.as_ref().filter(|_| host.product != LinkProduct::Images) else {
        return Ok(());
    };
    let error = "OFFLINK_SAVE_LINK cannot save a command of this driver that also compiles; compile first";
    saved_link::save_link(path, &replay_command.context(error)?, host)
}

/// Returns the temporary directory of one link.
fn create_directory(parent: &Path, host: &HostLink, saves_temporaries: bool) -> Result<PathBuf> {
    let mut directory = parent.join("link");
    // An earlier link of the same command line may have used it.
    let _ = std::fs::remove_dir_all(&directory);
    if saves_temporaries {
        directory = host.parse_arguments().output.with_added_extension("offlink");
    }
    fs_err::create_dir_all(&directory)?;
    Ok(std::path::absolute(directory)?)
}
