//! What the drivers need to read from the jobs that a compiler prints.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use offlink_formats::target::{Cpu, Device};
use offlink_jobs::process::Command;

pub fn parse_host_triple(triple: &str) -> Option<Cpu> {
    match Device::from_triple(triple)? {
        Device::Cpu(cpu) if triple.contains("linux") => Some(cpu),
        _ => None,
    }
}

pub fn is_linker(command: &Command) -> bool {
    let names = ["ld", "lld", "mold", "collect2", "wild"];
    command.tool_name().split(['.', '-']).any(|word| names.contains(&word))
}

/// Returns the argument after `option`.
pub fn find_option_value<'a>(command: &'a Command, option: &str) -> Option<&'a OsString> {
    command.arguments.iter().skip_while(|argument| *argument != option).nth(1)
}

pub fn find_output(job: &Command) -> Option<&OsStr> {
    find_option_value(job, "-o").map(OsString::as_os_str)
}

/// Returns what follows `prefix`, in each argument that has it.
pub fn list_option_values<'a>(job: &'a Command, prefix: &'a str) -> impl Iterator<Item = &'a OsStr> {
    let values = job.arguments.iter().filter_map(|word| word.as_bytes().strip_prefix(prefix.as_bytes()));
    values.map(OsStr::from_bytes)
}

pub fn read_magic(path: &OsStr) -> Option<[u8; 4]> {
    let mut start = [0; 4];
    // Opening a pipe would wait, and reading it would consume its data.
    let mut file = Path::new(path).is_file().then(|| std::fs::File::open(path).ok())??;
    file.read_exact(&mut start).ok().map(|()| start)
}

/// Whether an `option` of LLVM, lld or `nvlink` may read or write files besides the inputs and the output, which a cached
/// result would not account for.
pub fn uses_other_files(option: &str) -> bool {
    const WORDS: &str = "-load -output -file -path -dir -map -time -stats -save-temps -print- -why- -reproduce -index-only \
        -linker-script -profile -dot -keep";
    WORDS.split(' ').any(|word| option.to_lowercase().contains(word))
}

pub fn is_unbundler(job: &Command) -> bool {
    job.arguments.iter().any(|word| word == "-unbundle")
}

/// Returns those of `jobs` that `files` are made by, directly or not.
pub fn select_producers(jobs: &[Command], files: &[PathBuf]) -> Vec<Command> {
    let mut words = files.iter().map(|file| file.as_os_str()).collect_vec();
    let mut producers = Vec::new();
    for job in jobs.iter().rev() {
        let prefixes = ["-o=", "-output=", "-outputs=", "--out-file-list="];
        let mut outputs =
            prefixes.into_iter().flat_map(|prefix| list_option_values(job, prefix)).chain(find_output(job));
        if outputs.any(|output| words.iter().any(|word| word.as_bytes().ends_with(output.as_bytes()))) {
            words.extend(job.arguments.iter().map(OsString::as_os_str));
            producers.insert(0, job.clone());
        }
    }
    producers
}

/// Returns the output of each compile job, with the name of its source file.
pub fn list_source_names(jobs: &[Command]) -> Vec<(PathBuf, String)> {
    let pair_source = |job, option, writer| {
        let name = find_option_value(job, option)?.to_string_lossy().into_owned();
        Some((find_option_value(writer, "-o")?.into(), name))
    };
    let clang_sources = jobs.iter().filter_map(|job| pair_source(job, "-main-file-name", job));
    // GCC's assembler is a job of its own.
    let gcc_sources = jobs.array_windows().filter_map(|[job, next]| pair_source(job, "-dumpbase", next));
    clang_sources.chain(gcc_sources).collect()
}
