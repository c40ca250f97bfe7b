//! The commands with which the stock link would compile and link for an accelerator.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{
    CommandTemplate, Dependencies, DryRun, Fingerprint, INPUTS, OUTPUT, Session, find_tool, unsupported,
};
use offlink_formats::gcc_release::GccRelease;
use offlink_formats::response;
use offlink_formats::target::{Device, Target};
use offlink_jobs::mapping::Mapping;
use offlink_jobs::process::Command;

use super::amdgcn::Amdgcn;
use super::backend::Backend;
use super::nvptx::Nvptx;
use super::object::{IrModule, Model};
use super::options::GccOptions;

/// Prefixes of the options that `lto-wrapper` passes on from an object. The IR holds the others. It also passes on
/// `-fcf-protection`, which no accelerator's compiler accepts.
const FORWARDED_OPTIONS: &str = "-O -g -fPIC -fpic -fPIE -fpie -fno-pic -fno-pie -fcommon -fno-common -fgnu-tm -fopenacc-dim= \
    -foffload-abi= -fasynchronous-unwind-tables -funwind-tables -fdiagnostics-show- -fno-diagnostics-show-";

/// Prefixes of the options with which `lto1` writes files besides its output.
const DUMP_OPTIONS: [&str; 7] = [
    "-fdump-",
    "-d",
    "-fopt-info",
    "-fsave-optimization-record",
    "-fstack-usage",
    "-fcallgraph-info",
    "-save-temps",
];

/// The characters of a compiler driver's name.
const NAME_BYTES: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789_-.";

/// They would lead the accelerator's driver to the host's tools.
const HOST_VARIABLES: [&str; 3] = ["GCC_EXEC_PREFIX", "COMPILER_PATH", "LIBRARY_PATH"];

/// The compile options and the model of a unit, on which its commands depend.
pub type UnitOptions<'a> = (Vec<&'a str>, Model);

fn is_forwarded(option: &&str) -> bool {
    // Other options begin as `-g3` does, and are not passed on.
    let is_level = |level: &str| level.is_empty() || level.parse::<u8>().is_ok();
    let is_listed = FORWARDED_OPTIONS.split(' ').any(|prefix| option.starts_with(prefix));
    is_listed && option.strip_prefix("-g").is_none_or(is_level)
}

pub struct Accelerator {
    pub name: String,
    pub target: Target,
    pub backend: &'static dyn Backend,
    driver: PathBuf,
}

pub struct DeviceCommands {
    pub compiler: CommandTemplate,
    pub assembler: CommandTemplate,
    /// Without the libraries that depend on the objects.
    pub linker: Command,
    /// Covers what compiles a unit.
    pub fingerprint: Fingerprint,
}

impl Accelerator {
    pub fn find(link: &GccOptions, (name, mkoffload): &(String, PathBuf)) -> Result<Self> {
        let (device, backend): (_, &dyn Backend) = match name.as_str() {
            "nvptx-none" => (Device::Nvptx, &Nvptx),
            "amdgcn-amdhsa" => (Device::Amdgpu, &Amdgcn),
            _ => return Err(unsupported!("unsupported offload target {name}")),
        };
        // The driver's name depends on how GCC was configured, and only `mkoffload` has it.
        let program = Mapping::open(mkoffload)?;
        let bytes = program.bytes();
        let index = bytes.find(format!("-accel-{name}-gcc"));
        let index = index.ok_or_else(|| unsupported!("{} is not GCC's own", mkoffload.display()))?;
        let start = bytes[..index].rfind_not_byteset(NAME_BYTES).map_or(0, |before| before + 1);
        let driver = bytes[start..].split_str("\0").next().unwrap_or_default().to_str_lossy();
        let beside = link.compiler.parent().filter(|directory| !directory.is_empty()).map(Path::to_owned);
        let driver = find_tool(&driver, beside.into_iter().chain(link.compiler_directories.iter().cloned()))?;
        Ok(Self { name: name.to_owned(), target: Target::new(device, ""), backend, driver })
    }

    /// Returns what `-foffload-options` says for this target: first in any object, and then on the command line.
    fn list_offload_options(&self, modules: &[IrModule], link: &GccOptions) -> Vec<OsString> {
        let in_objects = modules.iter().flat_map(|module| &module.ir.options).rev().unique().collect_vec();
        let all = in_objects.into_iter().rev().chain(&link.options);
        let values = all.filter_map(|option| option.strip_prefix("-foffload-options="));
        let selected = values.filter_map(|value| match value.split_once('=') {
            Some(_) if value.starts_with('-') => Some(value),
            Some((targets, options)) => targets.split(',').contains(&&*self.name).then_some(options),
            None => Some(value),
        });
        let options = selected.flat_map(|options| response::split(options.as_bytes()));
        // These are the libraries that GCC passes on from the host, and offlink adds them itself.
        options.filter(|option| !option.starts_with(b"-l_GCC_")).map(OsString::from_vec).collect()
    }

    pub fn find_dump_option(&self, modules: &[IrModule], link: &GccOptions) -> Option<String> {
        let options = self.list_offload_options(modules, link).into_iter().flat_map(OsString::into_string);
        // Without a file name, these remarks go to standard error, and so into the cache.
        let mut options = options.filter(|option| !option.starts_with("-fopt-info") || option.contains('='));
        options.find(|option| DUMP_OPTIONS.iter().any(|prefix| option.starts_with(prefix)))
    }

    /// Returns the name prefix of dump files. It is the stock link's for one object, which has one model.
    fn format_dump_base(&self, link: &GccOptions, is_second_model: bool) -> String {
        let directory = link.options.iter().skip_while(|option| *option != "-dumpdir").nth(1);
        let suffix = if is_second_model { ".2" } else { "" };
        format!("{}x{}.mkoffload{suffix}", directory.map_or("", String::as_str), self.name)
    }

    pub fn query_commands(
        &self,
        session: &Session,
        link: &GccOptions,
        modules: &[IrModule],
        (compile_options, model): &UnitOptions,
        release: &GccRelease,
    ) -> Result<DeviceCommands> {
        let model_options =
            if *model == Model::OpenMp { &["-mgomp", "-fopenmp"][..] } else { &["-fopenacc"] };
        let driver = HOST_VARIABLES.into_iter().fold(Command::new(&self.driver), Command::without_variable);
        let driver = driver.args(["-xlto", "-m64", INPUTS]).args(model_options).args(release.compile_options);
        let driver = driver.args(compile_options).args(self.list_offload_options(modules, link));
        let driver = session.prepare_command(driver.args(["-lgomp", "-o", OUTPUT]))?;
        let name = &self.name;
        let jobs = DryRun::query_driver(&driver)?
            .into_jobs(|reason| anyhow!("cannot compile for {name}: {reason}"))?;
        let jobs: [_; 3] = jobs.try_into().map_err(|_| unsupported!("unsupported commands for {name}"))?;

        // Each job's input is the temporary output of the one before.
        let mut input = OsString::from(INPUTS);
        let [compiler, mut assembler, mut linker] = jobs.map(|job| {
            let (mut arguments, mut kept, mut output) = (job.arguments.iter(), Vec::new(), None);
            while let Some(argument) = arguments.next() {
                match argument.to_str() {
                    Some("-dumpdir" | "-dumpbase" | "-dumpbase-ext") => _ = arguments.next(),
                    Some("-o") => output = arguments.next(),
                    _ if *argument == input => kept.push(OsStr::new(INPUTS)),
                    _ => kept.push(argument),
                }
            }
            input = output.cloned().unwrap_or_default();
            job.with_arguments(kept).args(["-o", OUTPUT])
        });
        self.backend.adjust_commands(&mut assembler, &mut linker);
        // From 13, GCC requires a file for the `requires` clauses, which offlink has read from the IR.
        let compiler = compiler.with_variable("GCC_OFFLOAD_OMP_REQUIRES_FILE", "/dev/null");
        let writes_files = self.find_dump_option(modules, link).is_some();
        let dump_base = writes_files.then(|| self.format_dump_base(link, *model != modules[0].model));
        let compiler = compiler.args(dump_base.iter().flat_map(|base| ["-dumpbase", base]));
        let compiler = CommandTemplate::new(
            session,
            compiler,
            &Dependencies { writes_files, ..Dependencies::default() },
        )?;
        let assembler = CommandTemplate::from_command(session, assembler)?;
        // Debug information names files relative to the working directory.
        let has_debug_info = compiler.arguments().iter().any(|word| word.as_bytes().starts_with(b"-g"));
        let directory = has_debug_info.then(std::env::current_dir).transpose()?.map(PathBuf::into_os_string);
        let tools = [compiler.fingerprint(), assembler.fingerprint()];
        let fingerprint = Fingerprint::combine("tools", tools, &directory);
        Ok(DeviceCommands { compiler, assembler, linker, fingerprint })
    }
}

/// Returns the options of the member that was optimized most, much as the stock link merges them.
pub fn merge_compile_options<'a>(members: impl DoubleEndedIterator<Item = &'a IrModule<'a>>) -> Vec<&'a str> {
    let list_forwarded =
        |module: &'a IrModule| module.ir.options.iter().map(String::as_str).filter(is_forwarded);
    let parse_level = |option: &&str| match option.strip_prefix("-O")? {
        "" | "g" => Some(1),
        "s" | "z" => Some(2),
        number => Some(number.parse().unwrap_or(3u8)),
    };
    let all = members.rev().map(|module| list_forwarded(module).collect_vec()).collect_vec();
    let best = all.iter().max_by_key(|options| options.iter().filter_map(parse_level).max());
    let debug = all.iter().flatten().filter(|option| option.starts_with("-g"));
    // The output of `ld -r` has the options of each of its files.
    best.into_iter().flatten().chain(debug).copied().unique().sorted_by_key(parse_level).collect()
}
