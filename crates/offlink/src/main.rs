//! offlink's command line. It is a launcher for a compiler, a replacement for that compiler's linker, the
//! worker that either of them starts, and the CPU device.

mod commands;
mod data_directory;
mod driver;
mod environment;
mod launchers;
mod pipes;
mod plain;
mod remote_cache;
mod reporting;
mod saved_link;
mod statistics;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use offlink_core::{CompileFailed, Limitation, ToolFailed, UnsupportedLink};
use offlink_jobs::process::Command;
use offlink_jobs::scheduler::Jobserver;
use offlink_jobs::{cleanup, scheduler};
use offlink_toolchains::{TOOLCHAINS, clang};

use crate::driver::Disposition;
use crate::environment::Environment;

/// It replaces `malloc` too, and so speeds up the LLVM that a worker loads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    run(&std::env::args_os().collect::<Vec<_>>()).unwrap_or_else(|error| {
        // After a signal this blocks, so that the failure of a killed child is not reported.
        let _deferral = cleanup::defer_signal_cleanup();
        if !error.is::<CompileFailed>() {
            offlink_jobs::warn!("offlink: error: {error:#}");
        }
        let status = error.downcast_ref::<ToolFailed>().and_then(|failure| failure.status.code());
        ExitCode::from(status.map_or(1, |status| status as u8))
    })
}

fn run(command_line: &[OsString]) -> Result<ExitCode> {
    let jobserver = scheduler::inherit_jobserver();
    match command_line {
        [program, arguments @ ..] if let Some(shim) = data_directory::find_shim(program.as_ref()) => {
            replace_command(Command::new((shim.find_stock_program)()?).args(arguments), jobserver)?
        }
        [_, argument] if argument == offlink_cpu_device::DEVICE_ARGUMENT => {
            offlink_cpu_device::serve_requests()?
        }
        [_, argument] if argument == offlink_link::SLURM_TASK_ARGUMENT => {
            offlink_link::serve_as_slurm_task(&TOOLCHAINS)?
        }
        [_, argument] if argument == remote_cache::UPLOADER_ARGUMENT => {
            Environment::read()?.remote.context("OFFLINK_REMOTE_CACHE is not set")?.serve_as_uploader()?
        }
        [_, argument] if argument == clang::WORKER_ARGUMENT => clang::serve_as_worker()?,
        [_, compiler, arguments @ ..] if !commands::is_subcommand_or_option(compiler) => {
            replace_command(Command::new(compiler).args(arguments), jobserver)?
        }
        _ => return Ok(commands::run_subcommand(command_line)),
    }
    Ok(ExitCode::SUCCESS)
}

/// Does the work of `stock`, or executes it if offlink has nothing to add or the link is unsupported.
fn replace_command(stock: Command, jobserver: Option<Jobserver>) -> Result<()> {
    // A project may name offlink as a launcher that the CMake module adds too.
    if environment::is_disabled()? || plain::is_archive_tool(&stock) || stock.tool_name() == "offlink" {
        match stock.exec()? {}
    }
    let environment = Environment::read()?;
    let mut stock = stock.with_arguments(pipes::buffer_input_pipes(&stock.arguments)?);
    let mut limitation = None;
    if !plain::has_no_device_code(&stock) {
        let result = driver::run_command(&environment, jobserver.as_ref(), &stock);
        match result.map_err(|error| error.downcast::<UnsupportedLink>()) {
            Ok(Disposition::Done) => return Ok(()),
            Ok(Disposition::Execute(command, reason)) => (stock, limitation) = (command, reason),
            Err(Ok(reason)) if environment.is_strict => {
                bail!("{reason}; OFFLINK_STRICT=1 forbids falling back to the stock toolchain")
            }
            Err(Ok(reason)) => {
                offlink_jobs::warn!("offlink: {reason}; falling back to the stock toolchain");
                limitation = Some(Limitation::UnsupportedLink(reason.0));
            }
            Err(Err(error)) => return Err(error),
        }
    }
    reporting::report_stock_command(&environment, &stock, limitation);
    match stock.with_tuned_malloc().exec()? {}
}
