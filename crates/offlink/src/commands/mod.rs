//! offlink's subcommands. Any other first argument is a compiler to launch.

mod build_directory;
mod cache;
mod check;
mod diff;
mod doctor;
mod estimate;
mod explain;
mod extract;
mod html_report;
mod inspect;
mod output;
mod replay;
mod run;
mod stats;

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use itertools::Itertools;

use crate::data_directory::{install_cmake_module, install_shims};

const AFTER_HELP: &str = "\
Examples:
  offlink clang++ -fgpu-rdc --hip-link --offload-arch=gfx90a *.o libfoo.a -o app
  offlink gfortran -fopenmp -foffload=nvptx-none *.o -o app
  offlink clang++ --offload-arch=gfx90a -O3 -c kernels.hip
  cmake -DCMAKE_PROJECT_INCLUDE=\"$(offlink cmake-module)\" ...
  clang++ -B\"$(offlink shim-dir)\" -fopenmp --offload-arch=sm_90 *.o -o app
  offlink inspect --kernels --sort size libfoo.so
  offlink check --arch sm_90 app

Settings:
  OFFLINK_CACHE_DIR        cache directory [default: offlink in the user's cache directory]
  OFFLINK_CACHE_SIZE       maximum cache size [default: 10G]
  OFFLINK_READ_ONLY_CACHE  another cache, which is searched second
  OFFLINK_REMOTE_CACHE     a cache behind the local one: s3://, redis:// or https://
  OFFLINK_REMOTE_READ_ONLY 1: never upload to it
  OFFLINK_REMOTE_TIMEOUT   seconds that one command may wait for it [default: 5]
  OFFLINK_DISABLE          1: run each command as it is
  OFFLINK_JOBS             maximum parallel jobs [default: make's jobserver, else one per core]
  OFFLINK_MEMORY           memory for all running jobs [default: available memory]
  OFFLINK_EXECUTOR         slurm: also run jobs on a cluster's nodes [default: local]
  OFFLINK_SLURM_PARTITION, _ACCOUNT, _TASKS, _CORES, _DELAY
                           the allocation to request from Slurm, and the delay in seconds
  OFFLINK_RDC              auto: split wherever safe; off: by object; on: one whole program
  OFFLINK_KEEP_KERNELS     1: compile even the kernels that the host cannot launch
  OFFLINK_LIBLLVM          0: run the toolchain's programs, and do not load its libLLVM
  OFFLINK_STRICT           1: fail instead of falling back to the stock toolchain
  OFFLINK_STATS            1: print the counts and stage times of each command
  OFFLINK_SAVE_LINK        a file or directory in which to save each link, for `offlink replay`";

/// A fast, cached, drop-in linker for the device code of OpenMP, OpenACC, CUDA, HIP and SYCL.
#[derive(Parser)]
#[command(name = "offlink", version, after_help = AFTER_HELP, arg_required_else_help = true)]
#[command(override_usage = "offlink <COMPILER> <ARGUMENTS>...\n       offlink <COMMAND>")]
enum Cli {
    Stats(stats::Options),
    Estimate(estimate::Options),
    /// Print the path of a file for CMAKE_PROJECT_INCLUDE, which puts offlink before each compile and link
    CmakeModule,
    Inspect(inspect::Options),
    Extract(extract::Options),
    Check(check::Options),
    Diff(diff::Options),
    Explain(explain::Options),
    /// Show or prune the cache
    #[command(subcommand)]
    Cache(cache::Action),
    Doctor(doctor::Options),
    Run(run::Options),
    Replay(replay::Options),
    /// Print the directory that makes clang or GCC link through offlink when given to -B
    ShimDir,
    /// Print the manual page
    Man,
    /// Print completions for a shell
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn is_subcommand_or_option(argument: &OsStr) -> bool {
    argument.to_str().is_some_and(|name| name == "help" || Cli::has_subcommand(name))
        || argument.as_bytes().starts_with(b"-")
}

pub fn run_subcommand(command_line: &[OsString]) -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let is_broken_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match Cli::parse_from(command_line).run(&mut out).and_then(|passed| Ok(out.flush().map(|()| passed)?)) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => ExitCode::SUCCESS,
        // Exit status 1 is reserved for a negative result of `check` or `diff`.
        Err(error) => {
            offlink_jobs::warn!("offlink: error: {}", output::escape_controls(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

impl Cli {
    /// Returns false if `check` finds an error or `diff` finds a difference.
    fn run(self, out: &mut dyn Write) -> Result<bool> {
        match self {
            Self::Check(options) => return options.run(out),
            Self::Diff(options) => return options.run(out),
            Self::Inspect(options) => options.run(out)?,
            Self::Extract(options) => options.run(out)?,
            Self::Explain(options) => options.run(out)?,
            Self::Cache(action) => action.run(out)?,
            Self::Doctor(options) => options.run(out)?,
            Self::Run(options) => options.run()?,
            Self::Replay(options) => options.run(out)?,
            Self::Stats(options) => options.run(out)?,
            Self::Estimate(options) => options.run(out)?,
            Self::CmakeModule => write_path(out, install_cmake_module()?)?,
            Self::ShimDir => write_path(out, install_shims()?)?,
            Self::Man => write_manual(out)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "offlink", &mut script);
                out.write_all(&script)?;
            }
        }
        Ok(true)
    }
}

fn write_path(out: &mut dyn Write, path: PathBuf) -> io::Result<()> {
    out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())
}

/// Writes a single manual page that includes the help of each subcommand.
fn write_manual(out: &mut dyn Write) -> Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let manual = clap_mangen::Man::new(cli.clone());
    manual.render_title(out)?;
    manual.render_name_section(out)?;
    let format_verbatim = |text: &str| {
        let escape_line = |line: &str| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-"));
        format!(".nf\n{}.fi", text.lines().map(escape_line).join(""))
    };
    let synopsis = cli.render_usage().to_string().replace("Usage: ", "").replace("       ", "");
    writeln!(out, ".SH SYNOPSIS\n{}", format_verbatim(&synopsis))?;
    writeln!(out, ".SH DESCRIPTION\n{}\n.SH COMMANDS", format_verbatim(AFTER_HELP))?;
    for command in cli.get_subcommands_mut() {
        let help = format_verbatim(&command.render_help().to_string());
        writeln!(out, ".SS {}\n{help}", command.get_name())?;
    }
    Ok(())
}
