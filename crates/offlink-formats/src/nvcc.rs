//! The sections of an object of `nvcc -rdc=true`. A linked program has them too, concatenated.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use foldhash::HashSet;
use itertools::Itertools;

use crate::elf::Elf;
use crate::fatbin;

/// The fat binary of relocatable code.
pub const CODE_SECTION: &str = "__nv_relfatbin";

const MODULE_ID_SECTION: &str = "__nv_module_id";
const KERNEL_SECTIONS: [&str; 2] = [".nvHRKE", ".nvHRKI"];
const VARIABLE_SECTIONS: [&str; 4] = [".nvHRDE", ".nvHRDI", ".nvHRCE", ".nvHRCI"];

/// The device runtime, which `nvlink` links only if code calls it.
pub const RUNTIME_LIBRARY: &str = "libcudadevrt.a";

/// Returns each fat binary with its entries. The output of `ld -r` has several.
pub fn read_fat_binaries<'data>(elf: &Elf<'data>) -> Result<Vec<(&'data [u8], Vec<fatbin::Entry<'data>>)>> {
    let mut fat_binaries = Vec::new();
    for section in elf.sections().filter(|section| section.name == CODE_SECTION.as_bytes()) {
        let mut rest = elf.contents(section)?;
        while let Some(start) = rest.find_not_byteset([0]) {
            let (entries, size) =
                fatbin::read(&rest[start..]).with_context(|| format!("malformed section {CODE_SECTION}"))?;
            fat_binaries.push((&rest[start..start + size], entries));
            rest = &rest[start + size..];
        }
    }
    Ok(fat_binaries)
}

/// Returns the ids by which the object's constructors find their registration functions.
pub fn read_module_ids<'data>(elf: &Elf<'data>) -> Result<Vec<&'data [u8]>> {
    read_strings(elf, |name| name == MODULE_ID_SECTION.as_bytes())
}

fn read_strings<'data>(elf: &Elf<'data>, is_selected: impl Fn(&[u8]) -> bool) -> Result<Vec<&'data [u8]>> {
    let contents =
        elf.sections().filter(|section| is_selected(section.name)).map(|section| elf.contents(section));
    contents
        .map_ok(|strings| strings.split_str("\0").filter(|string| !string.is_empty()))
        .flatten_ok()
        .collect()
}

/// Names in which `*` stands for any text.
#[derive(Default, serde::Serialize)]
pub struct Patterns<'data>(BTreeSet<&'data [u8]>);

impl Patterns<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        let matches_pattern = |pattern: &[u8]| {
            let Some((prefix, rest)) = pattern.split_once_str("*") else { return pattern == name };
            let (middle, suffix) = rest.rsplit_once_str("*").unwrap_or((b"", rest));
            let skip_part = |text: &'_ [u8], start: usize, part: &[u8]| {
                Some(start + text[start..].find(part)? + part.len())
            };
            name.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix)).is_some_and(|text| {
                middle.split_str("*").try_fold(0, |start, part| skip_part(text, start, part)).is_some()
            })
        };
        self.0.iter().any(|pattern| {
            pattern.first().is_some_and(|first| *first == b'*' || name.first() == Some(first))
                && matches_pattern(pattern)
        })
    }
}

/// The kernels and variables that host code names. `nvlink` removes the others, though their objects register them.
#[derive(Default, serde::Serialize)]
pub struct HostReferences<'data> {
    pub kernels: Patterns<'data>,
    pub variables: Patterns<'data>,
}

impl<'data> HostReferences<'data> {
    pub fn add_file(&mut self, elf: &Elf<'data>) -> Result<()> {
        let read = |sections: &[&str]| {
            read_strings(elf, |name| sections.iter().any(|section| section.as_bytes() == name))
        };
        self.kernels.0.extend(read(&KERNEL_SECTIONS)?);
        self.variables.0.extend(read(&VARIABLE_SECTIONS)?);
        Ok(())
    }

    /// Returns those of them that `elf` registers, and that the image must therefore have.
    ///
    /// It passes each name to the runtime as a string. One that is not mangled could be any other string, and so counts
    /// only if the host has a symbol of that name.
    pub fn list_registered<'file>(&self, elf: &Elf<'file>) -> Result<Vec<&'file [u8]>> {
        let symbols = elf.with_all_symbols()?.symbols()?;
        let defined: HashSet<_> =
            symbols.iter().filter(|symbol| symbol.section.is_some()).map(|symbol| symbol.name).collect();
        let is_symbol = |name: &&[u8]| {
            name.starts_with(b"_Z") || name.starts_with(b"__nv_static_") || defined.contains(name)
        };
        let names =
            read_strings(elf, |name| name.starts_with(b".rodata"))?.into_iter().filter(is_symbol).unique();
        Ok(names.filter(|name| self.kernels.matches(name) || self.variables.matches(name)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_name() {
        let patterns = Patterns([&b"plain"[..], b"_Z4fill*", b"__nv_static_a_*4heap*"].into());
        for name in ["plain", "_Z4fill", "_Z4fillIiEvPT_", "__nv_static_a__Z4heapPi"] {
            assert!(patterns.matches(name.as_bytes()), "{name}");
        }
        for name in ["", "plains", "explain", "_Z5fills", "__nv_static_b__Z4heapPi", "__nv_static_a__Z4fill"]
        {
            assert!(!patterns.matches(name.as_bytes()), "{name}");
        }
    }
}
