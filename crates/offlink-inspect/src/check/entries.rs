//! Checks clang's OpenMP, CUDA and HIP offload entries, which identify their device symbols by name.

use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::entry::{self, Kind, LinkedEntry};
use offlink_formats::image_symbols::ImageSymbols;
use offlink_formats::linked::Memory;
use offlink_formats::names::{demangle, format_symbol_name};
use offlink_formats::note::DIRECTORY_SECTION;
use offlink_formats::target::{Device, Language};

use crate::check::findings::Findings;
use crate::check::openmp;
use crate::contents;
use crate::image::{Format, Image};

pub fn check(
    path: &Path,
    elf: &Elf,
    images: &[Image],
    is_by_offlink: bool,
    findings: &mut Findings,
) -> Result<()> {
    let memory = Memory::new(elf, |name| {
        name == DIRECTORY_SECTION.as_bytes() || entry::find_table_section(name).is_some()
    })?;
    let all_entries = entry::read_linked(elf, &memory)?;
    // offlink registers only the entries that its directory references, which excludes those of dead kernels.
    let directory = elf.find_section(DIRECTORY_SECTION);
    let slots = directory.map_or(0..0, |table| table.address()..table.address().saturating_add(table.size()));
    let registered: HashSet<u64> =
        slots.step_by(8).map_while(|slot| memory.read_pointer(slot).ok()).flatten().collect();
    let mut entries =
        all_entries.iter().filter(|entry| entry.attributes.kind() != Kind::Requires).collect_vec();
    entries.retain(|entry| !is_by_offlink || registered.contains(&entry.address));
    findings.entry_count += entries.len();

    for language in [Language::OpenMp, Language::Cuda, Language::Hip] {
        let images = images.iter().filter(|image| image.language == Some(language)).collect_vec();
        let entries =
            entries.iter().copied().filter(|entry| entry.attributes.language == language).collect_vec();
        check_device_symbols(&entries, &images, findings)?;
        if !is_by_offlink {
            check_table(&entries, findings);
            if language == Language::OpenMp && !entries.is_empty() {
                openmp::check(path, elf, &memory, &all_entries, &images, findings)?;
            }
        }
        if !is_by_offlink || language == Language::Hip && all_entries.is_empty() {
            check_missing_entries(elf, language, &entries, &images, findings)?;
        }
    }
    Ok(())
}

fn check_device_symbols(entries: &[&LinkedEntry], images: &[&Image], findings: &mut Findings) -> Result<()> {
    let mut by_target = indexmap::IndexMap::<_, Vec<_>>::new();
    for image in images.iter().filter(|image| !entries.is_empty() && image.format() == Format::Elf) {
        let device = Device::from_triple(&image.triple).unwrap_or(Device::Nvptx);
        by_target.entry(image.target()).or_default().push(ImageSymbols::read(device, &image.data)?);
    }
    let Findings { errors, warnings, .. } = findings;
    for LinkedEntry { name, attributes, .. } in entries {
        let mut missing_targets = Vec::new();
        for (target, images) in &by_target {
            match images.iter().find_map(|image| Some((image, image.find_device_symbol(name, attributes)?))) {
                Some((image, symbol)) => {
                    errors.extend(image.describe_mismatch(name, attributes, symbol, target))
                }
                None => missing_targets.push(*target),
            }
        }
        if !images.is_empty() && missing_targets.is_empty() {
            continue;
        }
        let (name, targets) = (format_symbol_name(name), missing_targets.join(" or "));
        if images.is_empty() {
            errors.push(format!("{name} is in the table, and there is no {} image", attributes.language));
        } else if missing_targets.len() == by_target.len() {
            errors.push(format!("{name} is in the table, and not in the image for {targets}"));
        } else {
            warnings.push(format!("{name} is not in the image for {targets}"));
        }
    }
    Ok(())
}

/// The stock wrapper registers a single section of entries, without deduplication.
fn check_table(entries: &[&LinkedEntry], findings: &mut Findings) {
    let (mut by_handle, mut by_name) = (HashMap::default(), HashMap::default());
    let newest_layout = entries.iter().map(|entry| entry.layout).max();
    let errors = &mut findings.errors;
    for entry in entries {
        let name = format_symbol_name(entry.name);
        if Some(entry.layout) != newest_layout {
            errors.push(format!("{name} is in the table of an older clang, which is not registered"));
        }
        let kernel_handle = entry.handle.filter(|_| entry.attributes.kind() == Kind::Kernel);
        let previous_name = kernel_handle.and_then(|handle| by_handle.insert(handle, entry.name));
        if let Some(other) = previous_name.filter(|other| *other != entry.name) {
            errors.push(format!("{} and {name} have the same host address", format_symbol_name(other)));
        }
        let previous_handle = by_name.insert((entry.section, entry.name), entry.handle);
        if previous_handle.is_some_and(|other| other != entry.handle) {
            errors.push(format!("duplicate entry {name}: two host symbols map to one device symbol"));
        }
    }
}

/// Uses the host's symbol table to find the kernels that it can launch, unless the file is stripped.
fn check_missing_entries(
    elf: &Elf,
    language: Language,
    entries: &[&LinkedEntry],
    images: &[&Image],
    findings: &mut Findings,
) -> Result<()> {
    let symbols = elf.with_all_symbols()?.symbols()?;
    let names = symbols.iter().filter(|symbol| symbol.section.is_some()).map(|symbol| symbol.name);
    let read_kernels = || -> Result<Vec<_>> {
        images.iter().map(|image| Ok(contents::read(image, false)?.kernels)).flatten_ok().collect()
    };
    match language {
        Language::OpenMp => {
            let entry_names: HashSet<&[u8]> = entries.iter().map(|entry| entry.name).collect();
            let regions = names.filter_map(|name| name.strip_circumfix(b".", b".region_id"));
            let mut missing =
                regions.filter(|name| !entry_names.contains(name)).map(format_symbol_name).collect_vec();
            if entries.is_empty() && symbols.is_empty() && elf.has_symbol("__tgt_target_kernel") {
                missing
                    .extend(read_kernels()?.iter().map(|kernel| format_symbol_name(kernel.name.as_bytes())));
            }
            let describe = |name| format!("{name} has no entry, and so runs on the host");
            findings.errors.extend(missing.iter().map(describe));
        }
        // An object from HIP's bundle driver has no entries, and registers a kernel for each of its stubs.
        Language::Hip if !images.is_empty() => {
            let normalize = |name: &[u8]| {
                demangle(name.split_str(".").next().unwrap_or(name)).replace("__device_stub__", "")
            };
            let defined: HashSet<_> =
                read_kernels()?.iter().map(|kernel| normalize(kernel.name.as_bytes())).collect();
            let stubs =
                names.filter(|name| name.contains_str("__device_stub__")).map(normalize).collect_vec();
            findings.entry_count += if entries.is_empty() { stubs.len() } else { 0 };
            let missing = stubs.iter().filter(|name| !defined.contains(*name));
            findings
                .errors
                .extend(missing.map(|name| format!("`{name}` can be launched, and is in no image")));
        }
        _ => {}
    }
    Ok(())
}
