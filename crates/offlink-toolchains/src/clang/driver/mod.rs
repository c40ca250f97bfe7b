//! The jobs of clang and of the compilers that are built on it. A link is the wrapper's job, the steps of a legacy
//! driver, or a plain linker's job whose inputs have device code.

mod hip_bundle;
mod launcher_options;
mod legacy_link;
mod wrapper;

use std::iter::chain;
use std::path::PathBuf;

use anyhow::{Context, Result};
use offlink_core::{
    DeviceLinker, DriverStep, DryRun, HostLink, Invocation, LinkRequest, LinkerFlavor, OutputKind, Settings,
    expand_response_files, unsupported,
};
use offlink_jobs::process::Command;

pub use self::launcher_options::is_unused_warning;
pub use self::legacy_link::LegacyDriverLink;
use self::wrapper::WrapperLink;
pub use super::installation::Installation;
pub use super::options::ClangOptions;
use crate::driver_jobs::{is_linker, is_unbundler, list_source_names, parse_host_triple};

pub const WRAPPER: &str = "clang-linker-wrapper";

/// Removes the wrapper options of a compiler that is built on clang from the host link, and returns its linker.
pub type WrapperExtension = fn(&mut HostLink, &ClangOptions) -> Result<Box<dyn DeviceLinker>>;

pub struct Driver<'a> {
    invocation: &'a Invocation<'a>,
    dry_run: &'a DryRun,
    settings: &'a Settings,
    pub installation: Installation,
}

/// The driver tells its wrapper nothing of where it is installed, but it is this process's parent.
/// When something else is, the clang on `PATH` is assumed.
pub fn find_stock_wrapper() -> Result<PathBuf> {
    let parent = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    // A shell in /usr/bin has a resource directory beside it too.
    let parent = parent.filter(|path| {
        path.with_file_name("clang").canonicalize().is_ok_and(|clang| clang.parent() == path.parent())
    });
    let names = chain(["clang".to_owned()], (19..40).rev().map(|version| format!("clang-{version}")));
    let on_path = names.filter_map(|name| which::which(name).ok()?.canonicalize().ok());
    let read_installation = |path: PathBuf| path.parent().map(Installation::from_directory);
    let installation = chain(parent, on_path).filter_map(read_installation).find(|found| found.version > 0);
    Ok(installation.context("cannot find the clang that this link is for")?.join_directory(WRAPPER))
}

impl<'a> Driver<'a> {
    pub fn new(invocation: &'a Invocation, dry_run: &'a DryRun, settings: &'a Settings) -> Self {
        let installation = match invocation.command.program.parent().filter(|_| invocation.is_shim) {
            Some(directory) => Installation::from_directory(directory),
            None => Installation::from_dry_run(dry_run),
        };
        Self { invocation, dry_run, settings, installation }
    }

    pub fn parse_jobs(&self, extension: Option<WrapperExtension>) -> Result<Vec<DriverStep>> {
        if let Some(link) = hip_bundle::parse_jobs(self.invocation, &self.dry_run.jobs)? {
            return self.convert_legacy_link(link);
        }
        let parse_job = |job: &Command| {
            let link = match job.tool_name() {
                WRAPPER => self.parse_wrapper(job, extension)?,
                _ if is_linker(job) => self.parse_linker_job(job)?,
                _ => None,
            };
            Ok(link.unwrap_or_else(|| DriverStep::Run(job.clone())))
        };
        if !self.invocation.is_compile_only() && self.dry_run.jobs.iter().any(is_unbundler) {
            return Err(unsupported!("unsupported steps in the compiler's device link"));
        }
        self.dry_run.jobs.iter().map(parse_job).collect()
    }

    pub fn convert_legacy_link(&self, link: LegacyDriverLink) -> Result<Vec<DriverStep>> {
        let mut host = self.create_host_link(&link.linker)?;
        (host.standalone_modules, host.product) = (link.standalone_modules, link.product);
        let mut request = self.create_request(host, link.options);
        request.device_linkers.extend(link.other_linker);
        let step = self.create_step(request, self.settings.clone(), None)?;
        let [preparation, completion] =
            [link.preparation, link.completion].map(|jobs| jobs.into_iter().map(DriverStep::Run));
        Ok(preparation.chain([step]).chain(completion).collect())
    }

    fn parse_wrapper(&self, job: &Command, extend: Option<WrapperExtension>) -> Result<Option<DriverStep>> {
        let mut settings = self.settings.clone();
        let parsed = wrapper::parse_arguments(&job.arguments, &self.installation, &mut settings)?;
        let Some(WrapperLink { mut host, options, unknown_options }) = parsed else { return Ok(None) };
        let other_linker = extend.map(|extend| extend(&mut host, &options)).transpose()?;
        let stock_wrapper = Command::new(self.installation.join_directory(WRAPPER)).args(&job.arguments);
        let mut request = self.create_request(host, options);
        request.device_linkers.extend(other_linker);
        let unknown = unknown_options.iter().find(|option| request.host.command.arguments.contains(option));
        let reason = unknown.map(|option| format!("unsupported option `{}` of {WRAPPER}", option.display()));
        let Some(reason) = self.installation.find_unsupported_reason().or(reason) else {
            return self.create_step(request, settings, Some(stock_wrapper)).map(Some);
        };
        let may_have_code = !request.host.source_names.is_empty()
            || request.find_device_code(self.invocation.toolchains).is_some();
        if may_have_code { Err(unsupported!("{reason}")) } else { Ok(None) }
    }

    /// The stock toolchain would drop the device code of a command line that does not ask for it.
    fn parse_linker_job(&self, job: &Command) -> Result<Option<DriverStep>> {
        let request = self.create_request(self.create_host_link(job)?, ClangOptions::default());
        let is_relocatable = request.host.parse_arguments().output_kind == OutputKind::Relocatable;
        match (!is_relocatable).then(|| request.find_device_code(self.invocation.toolchains)).flatten() {
            Some(object) if self.dry_run.get_property("InstalledDir").is_none() => {
                Err(unsupported!("{object} has device code, and the compiler is neither clang nor GCC"))
            }
            found => found.map(|_| self.create_step(request, self.settings.clone(), None)).transpose(),
        }
    }

    fn create_host_link(&self, linker: &Command) -> Result<HostLink> {
        let command = Command::new(&linker.program).args(expand_response_files(&linker.arguments)?);
        let cpu = self.dry_run.get_property("Target").and_then(parse_host_triple);
        Ok(HostLink::new(command, LinkerFlavor::detect_flavor(&linker.program), cpu))
    }

    fn create_request(&self, mut host: HostLink, options: ClangOptions) -> LinkRequest {
        host.source_names = list_source_names(&self.dry_run.jobs);
        host.library_directory = self.installation.find_library_directory();
        let mut options = ClangOptions { installation: self.installation.clone(), ..options };
        launcher_options::read_options(self.invocation, &mut options);
        LinkRequest { host, device_linkers: vec![Box::new(options)] }
    }

    fn create_step(
        &self,
        request: LinkRequest,
        settings: Settings,
        wrapper: Option<Command>,
    ) -> Result<DriverStep> {
        if let Some(reason) = self.installation.find_unsupported_reason() {
            return Err(unsupported!("{reason}"));
        }
        // A command line that compiles cannot be replayed without its headers.
        let can_replay = request.host.source_names.is_empty();
        let replay_command = wrapper.or_else(|| can_replay.then(|| self.invocation.command.clone()));
        Ok(DriverStep::Link { request: request.into(), settings: settings.into(), replay_command })
    }
}
