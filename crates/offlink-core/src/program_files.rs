//! The files that make up a program: itself, what a wrapper script runs, and the shared libraries that it needs.

use std::env::consts::ARCH;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use indexmap::IndexSet;
use itertools::Itertools;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use offlink_formats::elf::Elf;
use offlink_jobs::mapping::Mapping;

/// The system's own libraries. They decide no code, and differ between machines that should share a cache.
const SYSTEM_LIBRARIES: &str = "ld-linux libc. libdl. libedit. libffi. libgcc_s. libm. libpthread. librt. libstdc++. \
    libtinfo. libutil. libxml2. libz. libz3. libzstd.";

pub struct ProgramFiles {
    pub paths: Vec<PathBuf>,
    /// False if a library was not found, or a script does more than run one program.
    pub is_complete: bool,
}

pub fn list_program_files(program: &Path) -> ProgramFiles {
    let mut paths = IndexSet::from([program.to_owned()]);
    let mut is_complete = true;
    let mut next = 0;
    while let Some(path) = paths.get_index(next) {
        let dependencies = list_direct_dependencies(path, &paths[..next]);
        is_complete &= dependencies.is_some();
        paths.extend(dependencies.into_iter().flatten());
        next += 1;
    }
    ProgramFiles { paths: paths.into_iter().collect(), is_complete }
}

/// `loaders` are the files that were reached before `path`.
fn list_direct_dependencies(path: &Path, loaders: &indexmap::set::Slice<PathBuf>) -> Option<Vec<PathBuf>> {
    let file = Mapping::open(path).ok()?;
    if file.bytes().starts_with(b"#!") {
        return read_wrapper_script(file.bytes());
    }
    // A file that a script passes to its program.
    let Ok(elf) = Elf::parse(file.bytes()) else { return Some(Vec::new()) };
    let needed = elf.dynamic_strings(DT_NEEDED).ok()?.into_iter();
    let find = |name: &[u8]| {
        let find_through = |loader: &Path| find_needed_library(loader, OsStr::from_bytes(name));
        find_through(path).or_else(|| loaders.iter().find_map(|loader| find_through(loader)))
    };
    let is_system = |name: &[u8]| SYSTEM_LIBRARIES.split(' ').any(|prefix| name.starts_with_str(prefix));
    needed.filter(|name| !is_system(name)).map(find).collect()
}

/// Recognizes a shell script that is only `exec PROGRAM WORD...`, with no expansion but `"$@"`. Returns the program,
/// and the words that are files.
fn read_wrapper_script(script: &[u8]) -> Option<Vec<PathBuf>> {
    let mut lines = script.lines().map(<[u8]>::trim_ascii);
    let interpreter = lines.next()?;
    let command = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).exactly_one().ok()?;
    let command = command.trim_prefix(b"exec ").replace("\"$@\"", "");
    let is_shell = ["/sh", "/bash", "/dash", " sh", " bash"].iter().any(|end| interpreter.ends_with_str(end));
    let has_expansion = command.find_byteset(b"$`;&|<>*?(~").is_some();
    let words = shlex::bytes::split(&command).filter(|_| is_shell && !has_expansion)?;
    let (program, arguments) = words.split_first()?;
    // `env` and `nice` run the program that an argument names.
    let is_launcher = |word: &OsStr| !word.as_bytes().starts_with(b"-") && which::which(word).is_ok();
    let arguments = || arguments.iter().map(|word| OsStr::from_bytes(word));
    let program = which::which(OsStr::from_bytes(program)).ok().filter(|_| !arguments().any(is_launcher))?;
    Some([program].into_iter().chain(list_named_files(arguments())).collect())
}

/// Returns each regular file that is one of `words`, or a value in one, as in `-Wl,--script=FILE` or `@FILE`.
pub fn list_named_files<'a>(words: impl Iterator<Item = &'a OsStr>) -> Vec<PathBuf> {
    let candidates = words.map(OsStr::as_bytes).flat_map(|word| {
        let values = word.split(|byte| b"=,@".contains(byte)).skip(1);
        values.chain(word.split_once_str("=").map(|(_, value)| value)).chain([word])
    });
    // A bare word, such as the `gnu` of `-flavor gnu`, may by chance be a file here, and the link's own output too.
    let is_path = |word: &&[u8]| !word.starts_with(b"-") && word.find_byteset(b"./").is_some();
    let paths = candidates.filter(is_path).unique().map(|word| PathBuf::from(OsStr::from_bytes(word)));
    paths.filter(|path| path.is_file()).collect()
}

/// Searches as the dynamic loader does for a library that `program` needs.
pub fn find_needed_library(program: &Path, name: &OsStr) -> Option<PathBuf> {
    let program = program.canonicalize().ok()?;
    let (file, origin) = (Mapping::open(&program).ok()?, program.parent()?.as_os_str().as_bytes());
    let elf = Elf::parse(file.bytes()).ok()?;
    let read_paths = |tag| {
        let directories = elf.dynamic_strings(tag).ok()?.into_iter().flat_map(|list| list.split_str(":"));
        let expand = |directory: &[u8]| directory.replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
        Some(directories.map(|directory| PathBuf::from(OsString::from_vec(expand(directory)))).collect_vec())
    };
    let (rpath, runpath) = (read_paths(DT_RPATH)?, read_paths(DT_RUNPATH)?);
    let library_path = std::env::var_os("LD_LIBRARY_PATH");
    let directories = if runpath.is_empty() { rpath } else { Vec::new() }.into_iter();
    let directories = directories.chain(library_path.iter().flat_map(std::env::split_paths)).chain(runpath);
    let mut candidates = directories.chain(SYSTEM_DIRECTORIES.clone()).map(|directory| directory.join(name));
    candidates.find(|path| path.is_file())?.canonicalize().ok()
}

/// Those of `ldconfig`, and then the loader's own.
static SYSTEM_DIRECTORIES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let entries = std::fs::read_dir("/etc/ld.so.conf.d").into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path()).sorted().chain(["/etc/ld.so.conf".into()]);
    let texts = files.flat_map(std::fs::read_to_string).collect_vec();
    let configured = texts.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with('/'));
    let built_in = [&format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib64", "/usr/lib"];
    configured.map(str::trim).chain(built_in).map(PathBuf::from).collect()
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_runs_one_program_is_recognized() {
        let read = |body: &str| read_wrapper_script(format!("#!/bin/sh\n# A comment\n{body}\n").as_bytes());
        let expected = ["/bin/ls", "/etc/passwd"].map(PathBuf::from).to_vec();
        assert_eq!(read("exec '/bin/ls' \"$@\" --config=/etc/passwd"), Some(expected));
        let with_shell_syntax = ["exec $TOOL \"$@\"", "cd /\nexec /bin/ls", "/bin/ls | cat"];
        for body in with_shell_syntax.into_iter().chain(["exec env ls \"$@\"", "exec /missing"]) {
            assert_eq!(read(body), None, "{body}");
        }
    }
}
