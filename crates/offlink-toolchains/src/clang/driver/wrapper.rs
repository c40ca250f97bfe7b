//! The command line of `clang-linker-wrapper`, in clang 19 to 23: its own options, in any position,
//! among those of the host linker.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use offlink_core::{
    HostLink, LinkProduct, LinkerFlavor, Settings, expand_response_files, forwards_next_argument, unsupported,
};
use offlink_formats::target::Device;
use offlink_jobs::process::Command;

use crate::clang::installation::Installation;
use crate::clang::options::ClangOptions;
use crate::driver_jobs::parse_host_triple;

/// That of the stock bundler.
pub const DEFAULT_ZSTD_LEVEL: i32 = 3;

/// Name prefixes of options that are the wrapper's, wherever they are.
const WRAPPER_PREFIXES: [&str; 6] =
    ["--wrapper-", "--device-", "--offload-", "--no-lto", "--no-amdgpu-", "--no-nvptx-"];

/// The host linker's options that the wrapper reads too, and that may therefore come before `--linker-path`.
const LINKER_PREFIXES: [&str; 7] = [
    "--sysroot",
    "--output",
    "--library",
    "--rpath",
    "--relocatable",
    "--whole-archive",
    "--no-whole-archive",
];

pub struct WrapperLink {
    pub host: HostLink,
    pub options: ClangOptions,
    /// The wrapper's options that offlink does not implement. They are still among the arguments of `host`.
    pub unknown_options: Vec<OsString>,
}

/// `None` if the arguments only ask about the wrapper itself.
pub fn parse_arguments(
    arguments: &[OsString],
    installation: &Installation,
    settings: &mut Settings,
) -> Result<Option<WrapperLink>> {
    let mut host_triple = format!("{}-linux", std::env::consts::ARCH);
    let mut linker = Command::default();
    let mut options = ClangOptions { installation: installation.clone(), ..ClangOptions::default() };
    let (mut product, mut compresses, mut level) = (LinkProduct::HostLink, false, DEFAULT_ZSTD_LEVEL);
    let mut unknown_options = Vec::new();
    if installation.release().wrapper_adds_level {
        options.compiler_arguments.push((None, "-O2".into()));
    }

    let mut arguments = expand_response_files(arguments)?.into_iter();
    while let Some(argument) = arguments.next() {
        let (name, value) = argument.as_bytes().split_once_str("=").unwrap_or((argument.as_bytes(), b""));
        let name = name.to_str().unwrap_or_default();
        let (text, value) = (value.to_str_lossy(), OsStr::from_bytes(value));
        let previous = options.compiler_arguments.last();
        let is_forwarded = previous.is_some_and(|(_, option)| forwards_next_argument(option));
        let describe_error = |expected: &str| format!("{name} is `{text}`, and must be {expected}");
        let mut add_clang_arguments = |device, words: &[&OsStr]| {
            options.compiler_arguments.extend(words.iter().map(|&word| (device, word.to_owned())));
        };
        let mut add_llvm_option = |option: &OsStr| {
            add_clang_arguments(None, &["-Xlinker".as_ref(), &add_prefix("--plugin-opt=", option)])
        };
        match name {
            "--help" | "--help-hidden" | "--version" if linker.program.is_empty() => return Ok(None),
            "--linker-path" => linker.program = value.into(),
            "--host-triple" => host_triple = text.to_string(),
            "--cuda-path" => options.cuda_path = Some(value.into()),
            "--should-extract" => options.architectures.extend(text.split(',').map(str::to_owned)),
            "--emit-fatbin-only" => product = LinkProduct::Images,
            "--compress" | "-compress" => compresses = true,
            "--compression-level" | "-compression-level" => {
                level = text.parse().ok().with_context(|| describe_error("a number"))?;
            }
            "--wrapper-jobs" if text.eq_ignore_ascii_case("jobserver") => {}
            "--wrapper-jobs" => {
                let jobs =
                    text.parse().ok().with_context(|| describe_error("`jobserver` or a number above 0"));
                settings.job_limit.get_or_insert(jobs?);
            }
            "--wrapper-verbose" => settings.is_verbose = true,
            // The driver adds this for the bundler, and the stock wrapper lets it through to the linker.
            "-verbose" | "--verbose" if settings.is_verbose => {}
            "--save-temps" => settings.saves_temporaries = true,
            "--device-compiler" => match split_device(value) {
                // offlink shows its own commands, and keeps its own files.
                (_, option) if !is_forwarded && is_debugging_option(option) => {}
                (device, option) => add_clang_arguments(device, &[option]),
            },
            "--device-linker" => {
                let (device, option) = split_device(value);
                add_clang_arguments(device, &["-Xlinker".as_ref(), option]);
            }
            "--opt-level" => add_clang_arguments(None, &[&add_prefix("-", value)]),
            "--device-debug" => add_clang_arguments(None, &["-g".as_ref()]),
            "--ptxas-arg" => options.ptxas_options.push(value.into()),
            "--embed-bitcode" => {
                add_clang_arguments(None, &["-Xlinker".as_ref(), "--lto-emit-llvm".as_ref()])
            }
            "-mllvm" if value.is_empty() => add_llvm_option(&arguments.next().unwrap_or_default()),
            "--offload-opt" | "-offload-opt" => add_llvm_option(value),
            "--pass-remarks" | "--pass-remarks-missed" | "--pass-remarks-analysis" => {
                add_llvm_option(OsStr::from_bytes(&argument.as_bytes()[1..]));
            }
            "--" | "--no-canonical-prefixes" | "--wrapper-time-trace-granularity" => {}
            "--dry-run" | "--print-wrapped-module" | "--override-image" => {
                return Err(unsupported!("unsupported option `{name}` of clang-linker-wrapper"));
            }
            _ => {
                // A driver puts the wrapper's options first, whichever its release has.
                let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
                let is_early =
                    linker.program.is_empty() && name.starts_with("--") && !has_prefix(&LINKER_PREFIXES);
                unknown_options.extend((is_early || has_prefix(&WRAPPER_PREFIXES)).then(|| argument.clone()));
                linker.arguments.push(argument);
            }
        }
    }
    move_ptxas_options(&mut options);
    anyhow::ensure!(product == LinkProduct::Images || !linker.program.is_empty(), "--linker-path is missing");
    options.zstd_level = compresses.then_some(level);
    let flavor = LinkerFlavor::detect_flavor(&linker.program);
    let host = HostLink::new(linker, flavor, parse_host_triple(&host_triple));
    Ok(Some(WrapperLink { host: HostLink { product, ..host }, options, unknown_options }))
}

/// From 20, clang's device link drops `-Xcuda-ptxas`, and gives `nvlink` what it would use only for its own LTO.
fn move_ptxas_options(options: &mut ClangOptions) {
    let mut arguments = std::mem::take(&mut options.compiler_arguments).into_iter();
    while let Some((device, option)) = arguments.next() {
        let value =
            forwards_next_argument(&option).then(|| arguments.next()).flatten().map(|(_, value)| value);
        let text = value.as_deref().unwrap_or_default().to_string_lossy().into_owned();
        let (name, joined) =
            text.split_once('=').map_or((&*text, None), |(name, joined)| (name, Some(joined.to_owned())));
        // A separate value follows another `-Xlinker`.
        let read_value = || joined.or_else(|| arguments.nth(1)?.1.into_string().ok()).unwrap_or_default();
        match (option.to_str(), name.trim_start_matches('-')) {
            (Some("-Xcuda-ptxas"), _) => options.ptxas_options.extend(value),
            (Some("-Xlinker"), "maxrregcount") => {
                options.ptxas_options.push(format!("--maxrregcount={}", read_value()).into())
            }
            (Some("-Xlinker"), "Xptxas") => {
                options.ptxas_options.extend(read_value().split(',').map(OsString::from))
            }
            _ => options
                .compiler_arguments
                .extend([option].into_iter().chain(value).map(|word| (device, word))),
        }
    }
}

fn is_debugging_option(option: &OsStr) -> bool {
    option == "-v" || option.as_bytes().starts_with(b"-save-temps")
}

fn add_prefix(prefix: &str, value: &OsStr) -> OsString {
    OsString::from_iter([prefix.as_ref(), value])
}

/// `triple=option` is for one device, and anything else is for all.
fn split_device(value: &OsStr) -> (Option<Device>, &OsStr) {
    let (triple, option) = value.as_bytes().split_once_str("=").unwrap_or_default();
    let is_triple = |text: &&str| {
        !text.starts_with('-')
            && !text.contains('/')
            && (text.contains('-') || Device::from_triple(text).is_some())
    };
    let device = triple.to_str().ok().filter(is_triple).map(Device::from_any_triple);
    (device, if device.is_some() { OsStr::from_bytes(option) } else { value })
}
