//! The interface between offlink's command line and a toolchain family.
//!
//! offlink does not parse a compiler's arguments. It asks the compiler what it would run (`-###`), runs the same jobs,
//! and does the device link itself. So it works through wrappers and configuration files too.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use offlink_jobs::process::Command;

use crate::command::DryRun;
use crate::device_link::DeviceLinker;
use crate::input::{DeviceCodeReader, Inode, ObjectDeviceCode, ObjectFile};
use crate::limitation::Limitation;
use crate::request::LinkRequest;
use crate::session::Session;
use crate::settings::Settings;

const COMPILE_ONLY_OPTIONS: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// One static value for each toolchain family.
pub trait Toolchain: DeviceCodeReader {
    fn name(&self) -> &'static str;

    fn shim(&self) -> Option<Shim> {
        None
    }

    /// Returns `None` if `invocation` is neither this toolchain's driver nor the program that its shim replaces.
    fn parse_invocation(&self, invocation: &Invocation) -> Result<Option<DriverPlan>>;

    /// `options` is from [`DeviceLinker::serialize_options`].
    fn create_linker(&self, options: &[u8]) -> Result<Box<dyn DeviceLinker>>;
}

/// Every toolchain, in the order in which they may claim an invocation.
pub struct Toolchains(pub &'static [&'static dyn Toolchain]);

impl DeviceCodeReader for Toolchains {
    fn read_device_code<'data>(
        &self,
        file: &ObjectFile<'data>,
        code: &mut ObjectDeviceCode<'data>,
    ) -> Result<()> {
        self.0.iter().try_for_each(|toolchain| toolchain.read_device_code(file, code))
    }
}

/// A program that the driver links with, and that offlink replaces under `-B`.
pub struct Shim {
    pub name: &'static str,
    /// Returns the program that the driver which started this process would have run.
    pub find_stock_program: fn() -> Result<std::path::PathBuf>,
}

/// Whether `program` is the shim of any installed offlink.
pub fn is_shim(program: &Path) -> bool {
    let directory = program.parent().and_then(|directory| directory.canonicalize().ok());
    directory.as_deref().and_then(Path::parent).is_some_and(|parent| parent.ends_with("offlink/shims"))
        || Inode::from_path(program) == Inode::from_path("/proc/self/exe".as_ref())
}

pub struct Invocation<'a> {
    pub command: &'a Command,
    /// The command's arguments, with response files expanded.
    pub arguments: Vec<OsString>,
    pub settings: Settings,
    /// Whether the command is the stock program of a [`Shim`], which has no dry run.
    pub is_shim: bool,
    pub temporary_directory: &'a Path,
    pub toolchains: &'static Toolchains,
    pub dry_run: OnceCell<DryRun>,
}

pub struct DriverPlan {
    pub dry_run: DryRun,
    pub steps: Vec<DriverStep>,
    /// Why a compile of device code is left to the compiler.
    pub limitation: Option<Limitation>,
}

pub enum DriverStep {
    Run(Command),
    /// `replay_command` would do only this link again.
    Link {
        request: Box<LinkRequest>,
        settings: Box<Settings>,
        replay_command: Option<Command>,
    },
    Compile(Box<dyn SourceCompiler>),
}

/// All jobs that make one object from a source with device code.
pub trait SourceCompiler {
    fn output_path(&self) -> &Path;

    /// `run_step` runs those of the driver's jobs that stay as they are.
    fn compile_source(
        self: Box<Self>,
        session: &Session,
        run_step: &dyn Fn(DriverStep) -> Result<()>,
    ) -> Result<()>;
}

impl Invocation<'_> {
    /// Returns the driver's jobs, which are queried once for all toolchains. A shim's only job is the command itself.
    pub fn get_dry_run(&self) -> Result<&DryRun> {
        if let Some(dry_run) = self.dry_run.get() {
            return Ok(dry_run);
        }
        let dry_run = match self.is_shim {
            true => DryRun { jobs: vec![self.command.clone()], remarks: Vec::new(), succeeded: true },
            false => self.query_driver(self.command.clone())?,
        };
        Ok(self.dry_run.get_or_init(|| dry_run))
    }

    pub fn query_driver(&self, driver: Command) -> Result<DryRun> {
        DryRun::query_driver(&driver.with_temporary_directory(self.temporary_directory))
    }

    /// Whether one of `options` is for the compiler itself.
    pub fn has_option(&self, options: &[&str]) -> bool {
        let mut is_forwarded = false;
        self.arguments.iter().any(|argument| {
            let is_for_compiler = !is_forwarded;
            is_forwarded = is_for_compiler && forwards_next_argument(argument);
            is_for_compiler && options.iter().any(|option| argument == option)
        })
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.arguments.iter().any(|argument| argument.as_bytes().starts_with(prefix.as_bytes()))
    }

    pub fn has_source(&self, extensions: &[&str]) -> bool {
        has_source(&self.arguments, extensions)
    }

    pub fn is_compile_only(&self) -> bool {
        self.has_option(&COMPILE_ONLY_OPTIONS)
    }
}

impl DriverPlan {
    /// There are no steps if the driver has failed.
    pub fn new(
        dry_run: DryRun,
        create_steps: impl FnOnce(&DryRun) -> Result<Vec<DriverStep>>,
    ) -> Result<Option<Self>> {
        let steps = if dry_run.succeeded { create_steps(&dry_run)? } else { Vec::new() };
        Ok(Some(Self { dry_run, steps, limitation: None }))
    }
}

/// Whether `arguments` have a file with one of `extensions`, or name one of them as the language.
pub fn has_source(arguments: &[OsString], extensions: &[&str]) -> bool {
    let suffixes = arguments.iter().filter_map(|word| word.to_str()?.trim_prefix("-x").rsplit('.').next());
    suffixes.into_iter().any(|suffix| extensions.contains(&suffix))
}

/// Whether the next argument is for another tool, as the `-v` of `-Xlinker -v` is.
pub fn forwards_next_argument(option: &OsStr) -> bool {
    option.as_bytes().starts_with(b"-X") || option == "-mllvm"
}
