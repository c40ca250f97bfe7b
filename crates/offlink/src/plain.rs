//! Most links in a project have no device code. Asking the compiler about one takes as long as linking it,
//! so the plainest are recognized from their command line alone.

use std::env::consts::ARCH;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use bstr::ByteSlice;
use offlink_core::{LinkerArguments, expand_response_files, has_source};
use offlink_jobs::process::Command;
use offlink_link::links_only_host_code;
use offlink_toolchains::TOOLCHAINS;

/// A wrapper, such as `hipcc`, may add inputs of its own.
const COMPILERS: [&str; 7] = ["cc", "c++", "gcc", "g++", "gfortran", "clang", "clang++"];

/// CMake's `RULE_LAUNCH_LINK` also puts its launcher before the commands that make an archive.
const ARCHIVE_TOOLS: [&str; 3] = ["ar", "ranlib", "cmake"];

/// An option that has one of these asks for device code, or changes what the inputs are.
const SIGNIFICANT_WORDS: [&str; 13] = [
    "offl", "hip", "sycl", "gpu", "-fopen", "-target", "config", "specs", "sysroot", "-B", "-x", "-m32", "@",
];

/// A compile has device code only if an option has one of these, or the source is in one of the languages.
const OFFLOADING_WORDS: [&str; 6] = ["offl", "-hip", "sycl", "-fopenmp-targets", "config", "@"];
const DEVICE_LANGUAGES: [&str; 7] = ["cu", "cui", "cuda", "cuda-cpp-output", "hip", "hipi", "hip-cpp-output"];

/// Removes a version, as in `clang++-22`.
fn get_base_name(command: &Command) -> &str {
    command.tool_name().trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '-')
}

pub fn is_archive_tool(command: &Command) -> bool {
    get_base_name(command).rsplit('-').next().is_some_and(|name| ARCHIVE_TOOLS.contains(&name))
}

/// Whether an option has one of `words`, before any path in it.
fn has_option_with(command_line: &[OsString], words: &[&str]) -> bool {
    let prefixes = command_line.iter().filter_map(|argument| argument.as_bytes().split_str("/").next());
    let mut options = prefixes.filter(|prefix| prefix.starts_with(b"-") && !prefix.starts_with(b"-l"));
    options.any(|option| words.iter().any(|word| option.contains_str(word)))
}

pub fn may_compile_device_code(command_line: &[OsString]) -> bool {
    has_source(command_line, &DEVICE_LANGUAGES) || has_option_with(command_line, &OFFLOADING_WORDS)
}

/// False if in any doubt.
pub fn has_no_device_code(compiler: &Command) -> bool {
    let Ok(command_line) = expand_response_files(&compiler.arguments) else { return false };
    if !COMPILERS.contains(&get_base_name(compiler)) {
        false
    } else if command_line.iter().any(|argument| argument == "-c") {
        !may_compile_device_code(&command_line)
    } else {
        !has_option_with(&command_line, &SIGNIFICANT_WORDS)
            && parse_linker_arguments(compiler)
                .is_ok_and(|arguments| links_only_host_code(&TOOLCHAINS, &arguments))
    }
}

/// Reads a compiler's command line as if it were its linker's, which has the same inputs and the system's too.
pub fn parse_linker_arguments(compiler: &Command) -> Result<LinkerArguments> {
    let command_line = expand_response_files(&compiler.arguments)?;
    let words = command_line.iter().map(|argument| argument.as_bytes()).filter(|word| word != b"-Xlinker");
    let words = words.flat_map(|word| match word.strip_prefix(b"-Wl,") {
        Some(list) => list.split_str(",").collect(),
        None => vec![word],
    });
    let mut arguments =
        LinkerArguments::parse(&Vec::from_iter(words.map(|word| OsStr::from_bytes(word).into())));
    let library_path = compiler.get_variable("LIBRARY_PATH");
    arguments.library_search_paths.extend(library_path.iter().flat_map(std::env::split_paths));
    let system = [&format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib64", "/usr/lib"];
    arguments.library_search_paths.extend(system.map(PathBuf::from));
    Ok(arguments)
}
