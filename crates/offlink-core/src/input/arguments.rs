//! Reads a linker's command line for what decides its inputs and its roots. The rest is the linker's.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use offlink_formats::{response, script};

/// How deeply response files may name each other, and linker scripts too.
const MAX_NESTING_DEPTH: usize = 64;

/// Stops files that name each other many times over, each within the limit of nesting.
const MAX_EXPANSION_COUNT: usize = 20_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OutputKind {
    #[default]
    Executable,
    SharedLibrary,
    Relocatable,
}

/// The options that apply to the inputs after them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InputMode {
    pub is_static: bool,
    pub is_whole_archive: bool,
    /// Between `--start-lib` and `--end-lib`, objects act as the members of an archive.
    pub is_lazy: bool,
    /// Found by `-l`, so that a shared library with no soname is known by its file name alone.
    pub was_searched: bool,
}

#[derive(Debug, PartialEq)]
pub enum InputItem {
    File(PathBuf, InputMode),
    Library(OsString, InputMode),
    StartGroup,
    EndGroup,
}

#[derive(Debug, Default)]
pub struct LinkerArguments {
    pub output: PathBuf,
    pub output_kind: OutputKind,
    pub items: Vec<InputItem>,
    pub library_search_paths: Vec<PathBuf>,
    pub run_paths: Vec<OsString>,
    pub sysroot: Option<PathBuf>,
    /// Symbols that the command line requires, as with `-u`.
    pub required_symbols: Vec<Vec<u8>>,
    pub wrapped_symbols: Vec<Vec<u8>>,
    /// Whether an executable exports symbols that no library on the command line requires.
    pub exports_symbols: bool,
    pub has_trace_option: bool,
    pub collects_garbage: bool,
    pub dependency_file: Option<PathBuf>,
    pub map_file: Option<PathBuf>,
    /// Every word that could be the name of a symbol, whether or not its option is known.
    pub words: Vec<Vec<u8>>,
}

/// Options of host and device linkers whose value may be the next argument.
const OPTIONS_WITH_A_VALUE: &str = "A F G I Map O R Tbss Tdata Ttext Ttext-segment Y a arch architecture \
    audit auxiliary b build-id-chunk-size c call-graph-ordering-file compress-debug-sections depaudit \
    dependency-file dynamic-linker error-handling-script error-limit exclude-libs f filter flavor format h \
    hash-style icf image-base just-symbols keep-unique m mllvm oformat orphan-handling out-implib plugin \
    plugin-opt reproduce retain-symbols-file rpath-link section-ordering-file section-start soname \
    sort-section spare-dynamic-tags symbol-ordering-file thinlto-cache-policy thread-count threads \
    trace-symbol unresolved-symbols version-script y z o output l library L library-path T script dT default-script u undefined \
    require-defined e entry init fini defsym wrap sysroot rpath dynamic-list export-dynamic-symbol \
    export-dynamic-symbol-list undefined-glob";

const OPTIONS_WITHOUT_SYMBOLS: &str = "o output l library L library-path rpath rpath-link sysroot dynamic-linker Map dependency-file plugin plugin-opt soname h";

/// GNU ld takes any unambiguous prefix of an option. These name files that offlink must know of.
const ABBREVIATED_OPTIONS: [&str; 3] = ["Map", "dependency-file", "script"];

/// Long options that are written with one dash and start with the letter of a short option.
const SINGLE_DASH_OPTIONS: [&str; 11] =
    ["oformat", "omagic", "opt-", "orphan-", "out-implib", "lto-", "ld-", "un", "use-", "Ttext", "Tdata"];

impl LinkerArguments {
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut parsed = Self { output: "a.out".into(), ..Self::default() };
        let mut mode = InputMode::default();
        let mut saved_modes = Vec::new();
        let mut arguments = arguments.iter().map(|argument| argument.as_bytes());
        while let Some(argument) = arguments.next() {
            let Some((option, value)) = split_option(argument, &mut arguments) else {
                // It may be the value of an unknown option.
                let is_file = argument.contains(&b'/') || argument.ends_with(b".o");
                parsed.add_words(if is_file { b"" } else { argument });
                parsed.items.push(InputItem::File(OsStr::from_bytes(argument).into(), mode));
                continue;
            };
            if !OPTIONS_WITHOUT_SYMBOLS.split(' ').any(|known| known == option) {
                parsed.add_words(value);
            }
            let text = || OsStr::from_bytes(value).to_owned();
            let split_operands = || value.split(|byte| b"=+- ".contains(byte)).skip(1).map(Vec::from);
            let is_export = || option.starts_with("export-dynamic") || option.starts_with("dynamic-list");
            let items = &mut parsed.items;
            match option {
                "o" | "output" => parsed.output = text().into(),
                "l" | "library" => items.push(InputItem::Library(text(), mode)),
                "L" | "library-path" => parsed.library_search_paths.push(text().into()),
                "T" | "script" | "dT" | "default-script" => items.push(InputItem::File(text().into(), mode)),
                "dependency-file" => parsed.dependency_file = Some(text().into()),
                "Map" => parsed.map_file = Some(text().into()),
                "sysroot" => parsed.sysroot = Some(text().into()),
                "rpath" => parsed.run_paths.push(text()),
                "u" | "undefined" | "require-defined" => parsed.required_symbols.push(value.to_vec()),
                "e" | "entry" | "init" | "fini" => parsed.required_symbols.push(value.to_vec()),
                "defsym" => parsed.required_symbols.extend(split_operands()),
                "wrap" => parsed.wrapped_symbols.push(value.to_vec()),
                "shared" | "Bshareable" => parsed.output_kind = OutputKind::SharedLibrary,
                "r" | "relocatable" | "i" | "Ur" => parsed.output_kind = OutputKind::Relocatable,
                "(" | "start-group" => items.push(InputItem::StartGroup),
                ")" | "end-group" => items.push(InputItem::EndGroup),
                "Bstatic" | "static" | "dn" | "non_shared" => mode.is_static = true,
                "Bdynamic" | "dy" | "call_shared" => mode.is_static = false,
                "whole-archive" | "no-whole-archive" => mode.is_whole_archive = option == "whole-archive",
                "start-lib" | "end-lib" => mode.is_lazy = option == "start-lib",
                "push-state" => saved_modes.push(mode),
                "pop-state" => mode = saved_modes.pop().unwrap_or(mode),
                "t" | "trace" | "verbose" | "y" | "trace-symbol" => parsed.has_trace_option = true,
                "gc-sections" | "no-gc-sections" => parsed.collects_garbage = option == "gc-sections",
                "E" | "undefined-glob" => parsed.exports_symbols = true,
                _ => parsed.exports_symbols |= is_export(),
            }
        }
        parsed
    }

    /// Whether the output is standard output or a device, and so is never replaced or removed.
    pub fn has_stream_output(&self) -> bool {
        let is_descriptor = self.output.starts_with("/dev/fd") || self.output.starts_with("/proc");
        self.output == *"-" || self.output.parent() == Some(Path::new("/dev")) || is_descriptor
    }

    fn add_words(&mut self, text: &[u8]) {
        self.words.extend(script::split_identifiers(text).map(Vec::from));
    }
}

/// The name and value of an option, or `None` for an input. Long options take one dash or two.
fn split_option<'a>(
    argument: &'a [u8],
    rest: &mut impl Iterator<Item = &'a [u8]>,
) -> Option<(&'a str, &'a [u8])> {
    let option = argument.strip_prefix(b"-").filter(|option| !option.is_empty())?;
    let long = option.trim_prefix(b"-");
    let (name, value) = long.split_once_str("=").map_or((long, None), |(name, value)| (name, Some(value)));
    let name = name.to_str().unwrap_or_default();
    let is_abbreviation = |full: &&str| value.is_some() && name.len() > 1 && full.starts_with(name);
    let name = ABBREVIATED_OPTIONS.into_iter().find(is_abbreviation).unwrap_or(name);
    let takes_value = || OPTIONS_WITH_A_VALUE.split(' ').any(|known| known == name);
    let is_long = || takes_value() || SINGLE_DASH_OPTIONS.iter().any(|prefix| name.starts_with(prefix));
    let is_joined = option.len() > 1 && b"olLTu".contains(&option[0]) && (name.len() == 1 || !is_long());
    Some(match value {
        _ if is_joined => (option[..1].to_str().unwrap_or_default(), &option[1..]),
        None if takes_value() => (name, rest.next().unwrap_or_default()),
        _ => (name, value.unwrap_or_default()),
    })
}

/// Replaces each `@file` by its contents. One that cannot be read stays, as it does for the linker.
pub fn expand_response_files(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    let mut worklist: Vec<_> = arguments.iter().rev().map(|argument| (argument.clone(), 0)).collect();
    let mut file_count = 0;
    while let Some((argument, depth)) = worklist.pop() {
        let path = argument.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path)));
        let file = path.filter(|path| path.is_file()).and_then(|path| Some(path).zip(fs::read(path).ok()));
        let Some((path, text)) = file else {
            expanded.push(argument);
            continue;
        };
        file_count += 1;
        ensure_within_limits(path, ["response files"; 2], depth, file_count)?;
        let words = response::split(&text).into_iter().rev();
        worklist.extend(words.map(|word| (OsString::from_vec(word), depth + 1)));
    }
    Ok(expanded)
}

/// `path` is file number `count` of its kind. `nouns` name that kind in the errors for `depth` and for `count`.
pub(super) fn ensure_within_limits(path: &Path, nouns: [&str; 2], depth: usize, count: usize) -> Result<()> {
    let (path, [nested, named]) = (path.display(), nouns);
    ensure!(depth < MAX_NESTING_DEPTH, "{path}: {nested} are nested more than {MAX_NESTING_DEPTH} deep");
    let limit = MAX_EXPANSION_COUNT;
    ensure!(count <= limit, "{path}: the command line names more than {limit} {named}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(command_line: &str) -> LinkerArguments {
        LinkerArguments::parse(&command_line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn values_and_long_options_are_not_read_as_inputs_or_the_output() {
        let options = "-orphan-handling=place -soname libx.so -Map x.o -unresolved-symbols=ignore-all";
        let parsed = parse(&format!("-o app {options} a.o"));
        assert_eq!(parsed.output, PathBuf::from("app"));
        assert_eq!(parsed.items, [InputItem::File("a.o".into(), InputMode::default())]);
        assert!(parsed.required_symbols.is_empty());
    }

    #[test]
    fn joined_values_may_hold_an_equals_sign() {
        let parsed = parse("-L=/lib -La=b -oout=1 --library-path=c -umain --defsym x=y+4");
        assert_eq!(parsed.library_search_paths, ["=/lib", "a=b", "c"].map(PathBuf::from));
        assert_eq!(parsed.output, PathBuf::from("out=1"));
        assert_eq!(parsed.required_symbols, [&b"main"[..], b"y", b"4"]);
    }

    #[test]
    fn pop_state_restores_the_mode() {
        let parsed = parse("--push-state -Bstatic --whole-archive -la --pop-state -l b");
        let pushed = InputMode { is_static: true, is_whole_archive: true, ..InputMode::default() };
        let expected = [("a", pushed), ("b", InputMode::default())];
        assert_eq!(parsed.items, expected.map(|(name, mode)| InputItem::Library(name.into(), mode)));
    }
}
