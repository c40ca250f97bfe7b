//! The `nvlink` and `ptxas` commands for one architecture, as templates.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{CommandTemplate, Dependencies, Fingerprint, INPUTS, OUTPUT, Session};
use offlink_jobs::process::Command;

use super::object::Module;
use super::options::{NvccOptions, NvlinkArguments};
use crate::driver_jobs::uses_other_files;

/// Names of the options that every `nvlink` command of a split link gets.
const COMMON_OPTIONS: &str =
    "m64 cpu-arch shared w disable-warnings Werror warning-as-error disable-infos suppress-arch-warning";
/// Those for the runs of NVVM.
const LTO_OPTIONS: &str = "dlto lto nvvmpath split-compile";
/// Those for the last run, which joins the cubins.
const JOIN_OPTIONS: &str = "v verbose report-arch suppress-stack-size-warning extrawarn extra-warnings";
/// Those that offlink passes on in another form, or not at all.
const OTHER_OPTIONS: &str = "L l host-ccbin maxrregcount Xptxas";

/// Name prefixes of the options in an object's IR that mean the same for a group of kernels.
const IR_OPTIONS: [&str; 6] = ["ftz=", "prec_div=", "prec_sqrt=", "fmad=", "split-compile ", "inline-info"];

pub const REGISTRATION_EXTENSION: &str = "c";

/// Returns the stock command.
pub fn create_stock_command(
    session: &Session,
    tools: &NvccOptions,
    link: &NvlinkArguments,
) -> Result<CommandTemplate> {
    let words = link.options.iter().flat_map(|option| &option.words);
    let command = create_nvlink(tools, link).args(words).arg(INPUTS);
    let mut unknown = link.options.iter().filter(|option| !is_known(&option.name));
    let writes_files = unknown.any(|option| option.name == "optf" || uses_other_files(&option.words[0]));
    let command = command.args(link.registration_file.as_ref().map(|_| format_registration_option()));
    CommandTemplate::new(session, command, &Dependencies { writes_files, ..find_nvvm(link) })
}

pub struct SplitCommands {
    pub architecture: String,
    pub ptxas: PathBuf,
    /// Writes the unoptimized PTX of its first input, with all of its symbols. The second input is any cubin.
    pub summarizer: CommandTemplate,
    /// Its inputs are fat binaries, and the options that select a group of kernels.
    pub optimizer: CommandTemplate,
    /// `ptxas` for a whole program that other cubins extend. It generates the code of the stock link.
    pub assembler: CommandTemplate,
    /// `ptxas` with the calling convention, which the stock link uses if the program calls the device runtime.
    pub abi_assembler: CommandTemplate,
    pub linker: CommandTemplate,
}

impl SplitCommands {
    /// `register_limit` is from [`check_options`], and `runtime` is the device runtime's archive.
    pub fn new(
        session: &Session,
        tools: &NvccOptions,
        link: &NvlinkArguments,
        register_limit: Option<&str>,
        runtime: Option<&Path>,
    ) -> Result<Self> {
        let nvlink = create_nvlink(tools, link).args(link.list_words(COMMON_OPTIONS)).arg(INPUTS);
        let register_option = register_limit.map(|limit| format!("-maxrregcount={limit}"));
        let nvvm = nvlink.clone().args(link.list_words(LTO_OPTIONS)).arg("-emit-ptx");
        let summarizer = nvvm.clone().args(["-ignore-host-info", "-Xnvvm", "-opt=0"]);
        let linker =
            nvlink.args(link.list_words(JOIN_OPTIONS)).args(runtime).arg(format_registration_option());

        let forwarded = link
            .list_options("Xptxas")
            .flat_map(|option| option.value.split([' ', ',']))
            .filter(|word| !word.is_empty());
        let ptxas = Command::new(&tools.ptxas).args([
            "-m64",
            "-arch",
            &link.architecture,
            "-suppress-stack-size-warning",
        ]);
        let ptxas = ptxas
            .args(&register_option)
            .args(link.list_words("w disable-warnings Werror warning-as-error split-compile"));
        let ptxas = ptxas.args(forwarded).args([INPUTS, "-o", OUTPUT]);
        Ok(Self {
            architecture: link.architecture.clone(),
            ptxas: tools.ptxas.clone(),
            summarizer: CommandTemplate::new(session, summarizer, &find_nvvm(link))?,
            optimizer: CommandTemplate::new(session, nvvm.args(&register_option), &find_nvvm(link))?,
            assembler: CommandTemplate::from_command(session, ptxas.clone().arg("-ewp"))?,
            abi_assembler: CommandTemplate::from_command(session, ptxas.arg("-c"))?,
            linker: CommandTemplate::from_command(session, linker)?,
        })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let tools = [&self.summarizer, &self.optimizer, &self.assembler, &self.linker];
        Fingerprint::combine("nvcc commands", tools.map(CommandTemplate::fingerprint), &())
    }
}

/// Returns the limit on registers, which the stock link applies to all `modules` if one has it. The error says why the
/// link cannot be split.
pub fn check_options<'a>(
    link: &'a NvlinkArguments,
    modules: &[Module<'a>],
) -> Result<Option<&'a str>, String> {
    if !link.has_option("dlto lto") {
        return Err("the link has no -dlto".to_owned());
    } else if let Some(option) = link.options.iter().find(|option| !is_known(&option.name)) {
        return Err(format!("the device link has the option `{}`", option.words.join(" ")));
    }
    let (mut register_limits, mut first) = (BTreeSet::new(), None);
    for module in modules {
        let name = &module.object.name;
        let (_, text) = module
            .find_ir(&link.architecture)
            .ok_or_else(|| format!("{name} has no LTO IR for {}", link.architecture))?;
        let mut options = text
            .trim()
            .trim_prefix('-')
            .split(" -")
            .filter(|option| *option != "generate-line-info")
            .collect_vec();
        register_limits.extend(
            options
                .extract_if(.., |option| option.starts_with("maxreg "))
                .map(|option| option.trim_prefix("maxreg ")),
        );
        if let Some(option) =
            options.iter().find(|option| !IR_OPTIONS.iter().any(|prefix| option.starts_with(prefix)))
        {
            return Err(format!("{name} has the option `-{option}`"));
        }
        let (first_name, first_options) = first.get_or_insert_with(|| (name, options.clone()));
        if *first_options != options {
            return Err(format!("{first_name} and {name} have different options"));
        }
    }
    match link.list_options("maxrregcount").last() {
        _ if register_limits.len() > 1 => Err("the objects have different -maxrregcount values".to_owned()),
        Some(option) => Ok(Some(&option.value)),
        None => Ok(register_limits.pop_first()),
    }
}

/// Returns the option with which `ptxas` compiles its kernels in parallel, if it has one. The code is the same. The
/// image records the option, so it has no count of threads that would vary.
pub fn find_thread_option(ptxas: &Path) -> Option<&'static str> {
    let (_, help) = Command::new(ptxas).arg("--help").capture_output().ok()?;
    help.contains_str("--split-compile").then_some("-split-compile=0")
}

fn is_known(name: &str) -> bool {
    [COMMON_OPTIONS, LTO_OPTIONS, JOIN_OPTIONS, OTHER_OPTIONS]
        .iter()
        .flat_map(|names| names.split(' '))
        .contains(&name)
}

fn create_nvlink(tools: &NvccOptions, link: &NvlinkArguments) -> Command {
    Command::new(&tools.nvlink).arg(format!("--arch={}", link.architecture)).args(["-o", OUTPUT])
}

fn format_registration_option() -> String {
    format!("--register-link-binaries={OUTPUT}.{REGISTRATION_EXTENSION}")
}

/// `nvlink` loads it by its path.
fn find_nvvm(link: &NvlinkArguments) -> Dependencies {
    let directories = link.list_options("nvvmpath").map(|option| PathBuf::from(&option.value));
    let paths = directories
        .cartesian_product(["lib64/libnvvm.so", "libdevice/libdevice.10.bc"])
        .map(|(directory, name)| directory.join(name));
    let files = paths.filter(|path| path.is_file()).collect_vec();
    let is_incomplete = files.is_empty() && link.has_option("dlto lto");
    Dependencies {
        files,
        is_incomplete,
        variable_prefixes: &["LIBNVVM_", "NVVM_"],
        ..Dependencies::default()
    }
}
