//! Finds a `declare variant` that chooses by the kind of device. The CPU device runs the host's code, which has the
//! host's choice.
//!
//! With `-foffload=disable`, GCC makes that choice while parsing, and the object shows neither the variant nor the
//! option. It does name its source files, so those are searched.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use indexmap::IndexSet;
use itertools::Itertools;
use offlink_formats::gcc::Code;

pub fn has_variant_by_kind(code: &Code) -> Result<bool> {
    let strings = code.read_strings()?;
    let has_string = |text: &[u8]| strings.iter().any(|string| string == text);
    if has_string(b"omp declare variant base") && has_string(b"kind") {
        return Ok(true);
    }
    let paths = strings.iter().map(|string| Path::new(OsStr::from_bytes(string)));
    let directories = paths.clone().filter(|path| path.is_absolute() && path.is_dir()).collect_vec();
    let directories = directories.into_iter().chain([Path::new(".")]);
    let files = paths.filter(|path| path.extension().is_some()).cartesian_product(directories);
    let files = files.flat_map(|(file, directory)| directory.join(file).canonicalize());
    let mut sources = IndexSet::<PathBuf>::from_iter(files);
    // A C++ function's name is part of its mangled name.
    let mangled_names = || strings.iter().filter(|string| string.starts_with(b"_Z"));
    let is_compiled =
        |name: &[u8]| has_string(name) || mangled_names().any(|string| string.contains_str(name));
    let mut next = 0;
    while let Some(path) = sources.get_index(next).cloned() {
        next += 1;
        let Some(text) = path.is_file().then(|| std::fs::read(&path).ok()).flatten() else { continue };
        if list_base_functions(&text.replace("\\\r\n", "").replace("\\\n", "")).any(is_compiled) {
            return Ok(true);
        }
        let includes =
            text.lines().filter_map(|line| line.strip_prefix(b"#include \"")?.split_str("\"").next());
        sources.extend(includes.flat_map(|name| path.with_file_name(OsStr::from_bytes(name)).canonicalize()));
    }
    Ok(false)
}

/// Returns the function that each such directive in C or C++ is for: the name before the next parenthesis.
fn list_base_functions(source: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_directive = |line: &[u8]| line.trim_ascii_start().starts_with(b"#");
    let lines = source.lines().collect_vec();
    let is_variant = |line: &[u8]| {
        is_directive(line) && ["omp", "declare", "variant", "kind"].iter().all(|word| line.contains_str(word))
    };
    lines.iter().positions(|line| is_variant(line)).collect_vec().into_iter().filter_map(move |index| {
        let code = lines[index..].iter().filter(|line| !is_directive(line));
        let prefixes = code.flat_map(|line| line.find_iter("(").map(|end| line[..end].trim_ascii_end()));
        let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
        let mut names = prefixes.filter_map(|text| text.rsplit(is_separator).next());
        names.find(|name| !name.is_empty() && !name.starts_with(b"__attribute"))
    })
}
