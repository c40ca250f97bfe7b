//! Runs the device jobs of one compile: each front end, and then either offlink's phases or the driver's own jobs.

use std::iter::zip;

use anyhow::{Result, ensure};
use itertools::Itertools;
use offlink_core::{Limitation, Session, ToolFailed, run_jobs};
use offlink_jobs::process::Command;

use super::cc1::{SourceJob, SourceJobOutput};
use super::commands::{DeviceCommands, DeviceJobs};
use super::module::finish_modules;
use crate::clang::installation::Installation;

/// Writes the outputs of `devices`, and prints their diagnostics.
pub fn compile_devices(
    session: &Session,
    installation: &Installation,
    source: &str,
    devices: &[DeviceJobs],
) -> Result<()> {
    let mut commands: Vec<_> =
        devices.iter().map(|jobs| create_commands(session, installation, jobs)).try_collect()?;
    let run_compilers = |commands: &[Option<DeviceCommands>]| {
        let jobs = zip(devices, commands)
            .map(|(jobs, commands)| commands.as_ref().map_or(&jobs.compiler, |commands| &commands.frontend));
        anyhow::Ok(run_jobs(session, &[jobs.cloned().map(SourceJob).collect_vec()])?.swap_remove(0))
    };
    let mut outputs = session.report.time_stage("frontend", || run_compilers(&commands))?;
    let modules = zip(devices, &commands).filter_map(|(jobs, commands)| Some((jobs, commands.as_ref()?)));
    if outputs.iter().all(SourceJobOutput::is_success)
        && let Err(error) = finish_modules(session, source, modules)
    {
        // Only the compiler's own job can give a diagnostic its source location.
        commands.fill_with(|| None);
        let frontend_outputs = std::mem::replace(&mut outputs, run_compilers(&commands)?);
        match outputs == frontend_outputs {
            true => record_failure(session, error)?,
            false => session.report.add_limitation(Limitation::BackendDiagnostic),
        }
    }
    outputs.iter().try_for_each(SourceJobOutput::report)?;
    let unsplit = zip(devices, &commands).filter(|(_, commands)| commands.is_none());
    unsplit
        .filter_map(|(jobs, _)| jobs.assembler.as_ref())
        .try_for_each(|assembler| run_assembler(session, assembler))
}

/// Returns `None` if the driver's `jobs` must run as they are.
fn create_commands(
    session: &Session,
    installation: &Installation,
    jobs: &DeviceJobs,
) -> Result<Option<DeviceCommands>> {
    let product = jobs.select_product().map_err(|limitation| session.report.add_limitation(limitation));
    let commands =
        product.ok().flatten().map(|product| DeviceCommands::new(session, installation, jobs, product));
    commands.transpose().or_else(|error| record_failure(session, error).map(|()| None))
}

fn record_failure(session: &Session, error: anyhow::Error) -> Result<()> {
    ensure!(!session.settings.has_fatal_violations, error);
    let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
    session.report.add_limitation(Limitation::SplitFailed(cause));
    Ok(())
}

fn run_assembler(session: &Session, assembler: &Command) -> Result<()> {
    let status = session.prepare_command(assembler.clone())?.spawn(|_| {})?.wait()?;
    ensure!(status.success(), ToolFailed { tool: assembler.tool_name().to_owned(), status });
    Ok(())
}
