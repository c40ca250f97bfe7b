//! Checks for clang OpenMP errors that leave the entry tables consistent. Most require a symbol table.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashSet;
use itertools::Itertools;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, EM_X86_64, STT_FILE, STT_FUNC};
use offlink_formats::container;
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::entry::{Kind, LinkedEntry};
use offlink_formats::linked::Memory;
use offlink_formats::names::format_symbol_name;
use offlink_formats::symbol::Binding;
use offlink_jobs::mapping::Mapping;

use crate::check::findings::Findings;
use crate::image::Image;

/// The `requires` clauses that every translation unit must have if any has them.
const PROGRAM_WIDE_REQUIRES: u64 = 0xe;

pub fn check(
    path: &Path,
    elf: &Elf,
    memory: &Memory,
    entries: &[LinkedEntry],
    images: &[&Image],
    findings: &mut Findings,
) -> Result<()> {
    let (symbols, errors) = (elf.with_all_symbols()?.symbols()?, &mut findings.errors);

    // The local symbols of each translation unit follow its `STT_FILE` symbol.
    let files = symbols.split(|symbol| symbol.kind == STT_FILE);
    let file_count = files.filter(|symbols| symbols.iter().any(is_target_region)).count();
    let directives = entries.iter().filter(|entry| entry.attributes.kind() == Kind::Requires);
    let count = directives.filter(|entry| entry.attributes.data & PROGRAM_WIDE_REQUIRES != 0).count();
    if (1..file_count).contains(&count) {
        errors.push(format!("`requires` clauses in only {count} of {file_count} files with target regions"));
    }

    let regions = symbols.iter().filter(|symbol| is_target_region(symbol));
    let by_name = regions.into_group_map_by(|symbol| symbol.name);
    for (name, copies) in by_name.into_iter().sorted_by_key(|(name, _)| *name) {
        if elf.machine() == EM_X86_64 && copies.iter().any(|copy| is_different_code(memory, copies[0], copy))
        {
            let name = format_symbol_name(name);
            errors.push(format!("{name} has different definitions in two files, but only one on the device"));
        }
    }

    let is_weak_default = |symbol: &&ElfSymbol| {
        symbol.kind == STT_FUNC && symbol.binding == Some(Binding::Weak) && !symbol.name.starts_with(b"_Z")
    };
    let weak_defaults: HashSet<_> =
        symbols.iter().filter(is_weak_default).map(|symbol| symbol.name).collect();
    let entry_names: HashSet<_> = entries.iter().map(|entry| entry.name).collect();
    for image in images {
        let Some(image) = image.parse_elf()? else { continue };
        // The functions of one object are contiguous, and a kernel without an entry marks a device-only object.
        let mut functions = image.with_all_symbols()?.symbols()?;
        functions.retain(|symbol| symbol.kind == STT_FUNC);
        functions.sort_by_key(|symbol| symbol.value);
        for group in functions.split(|symbol| entry_names.contains(symbol.name)) {
            let kernel = group.iter().find(|symbol| symbol.binding.is_some() && is_target_region(symbol));
            let Some(kernel) = kernel.map(|kernel| format_symbol_name(kernel.name)) else { continue };
            errors.extend(group.iter().filter(|symbol| weak_defaults.contains(symbol.name)).map(|symbol| {
                let name = format_symbol_name(symbol.name);
                format!("{name} is weak on the host, but only the device links the object with {kernel}")
            }));
        }
        for library in image.dynamic_strings(DT_NEEDED)? {
            check_library(path, elf, Path::new(OsStr::from_bytes(library)), &image, errors)?;
        }
    }
    Ok(())
}

fn is_target_region(symbol: &ElfSymbol) -> bool {
    let is_region_name = symbol.name.starts_with(b"__omp_offloading_") && !symbol.name.contains(&b'.');
    is_region_name && symbol.kind == STT_FUNC && symbol.section.is_some()
}

/// Whether two x86-64 functions differ in more than their PC-relative displacements.
fn is_different_code(memory: &Memory, first: &ElfSymbol, second: &ElfSymbol) -> bool {
    let code = [first, second].map(|symbol| memory.read_bytes(symbol.value, symbol.size));
    let [Ok(left), Ok(right)] = code else { return false };
    let is_displacement = |offset: usize| {
        let decode = |code: &[u8], start: u64| {
            let displacement = i32::from_le_bytes(*code.get(offset..)?.first_chunk()?);
            let target = start.wrapping_add(offset as u64 + 4).wrapping_add_signed(displacement.into());
            Some((target, displacement.unsigned_abs() >= 256 && !memory.find_section_name(target).is_empty()))
        };
        // A call, a jump, or a RIP-relative operand.
        let follows_opcode = matches!(left[..offset], [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f])
            || offset > 0 && left[offset - 1] & 0xc7 == 5;
        let targets = follows_opcode.then(|| decode(left, first.value).zip(decode(right, second.value)));
        targets.flatten().is_some_and(|((target, is_far), (other_target, is_other_far))| {
            target == other_target || is_far && is_other_far
        })
    };
    let differs_at = |offset: usize| {
        left[offset] != right[offset] && !(offset.saturating_sub(3)..=offset).any(is_displacement)
    };
    left.len() != right.len() || (0..left.len()).any(differs_at)
}

/// A CPU image is a shared library, so the dynamic loader binds its undefined symbols to host definitions.
fn check_library(
    program: &Path,
    elf: &Elf,
    name: &Path,
    image: &Elf,
    errors: &mut Vec<String>,
) -> Result<()> {
    if name.is_absolute() && !name.exists() {
        errors.push(format!("an image needs {}, which does not exist", name.display()));
    }
    let origin = Path::new(".").join(program.with_file_name("")).into_os_string();
    let run_paths = [elf.dynamic_strings(DT_RUNPATH)?, elf.dynamic_strings(DT_RPATH)?].concat().join(&b':');
    let library_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let search_path = [&run_paths.replace("$ORIGIN", origin.as_bytes()), library_path.as_bytes()].join(&b':');
    let mut paths =
        search_path.split_str(":").map(|directory| Path::new(OsStr::from_bytes(directory)).join(name));
    let Some(file) = paths.find_map(|path| Mapping::open(&path).ok()) else { return Ok(()) };
    // The search may find a file that the loader would skip, such as a 32-bit library.
    let Ok(library) = Elf::parse(file.bytes()) else { return Ok(()) };
    if library.find_section(container::SECTION).is_some() {
        let definitions = library.symbols()?.into_iter().filter(|symbol| symbol.section.is_some());
        let defined: HashSet<_> = definitions.map(|symbol| symbol.name).collect();
        for symbol in image.symbols()? {
            if symbol.binding == Some(Binding::Undefined) && defined.contains(symbol.name) {
                let (symbol, library) = (format_symbol_name(symbol.name), name.display());
                errors.push(format!("device code uses {symbol} of {library}, which binds to host code"));
            }
        }
    }
    Ok(())
}
