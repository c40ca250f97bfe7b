//! Reads the tables back out of the output.
//!
//! Each toolchain has proved its planned table against its images. This proves that the output has that table and those
//! images, whatever the host linker made of its inputs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use offlink_core::registration::{ExpectedEntry, ExpectedTarget, sample_image};
use offlink_core::{LinkedOutput, Verification};
use offlink_formats::elf::Elf;
use offlink_formats::entry::{self, Attributes, Kind};
use offlink_formats::linked::Memory;
use offlink_formats::names::format_symbol_name;
use offlink_formats::note::DIRECTORY_SECTION;
use offlink_jobs::mapping::Mapping;

use crate::device_link::{DeviceLink, Registration};

/// An `output` of `None` cannot be read, and passes.
pub fn verify_output(
    output: Option<Mapping>,
    device: &DeviceLink,
    registration: &Registration,
) -> Result<Verification> {
    let Registration { object, known_entries, .. } = registration;
    let Some(output) = output else { return Ok(Verification::Passed) };
    let elf = &Elf::parse(output.bytes())?;
    // The pointers in the output of `-r` have no values yet.
    if elf.is_relocatable() {
        return Ok(Verification::Passed);
    }
    let added = object.iter().flat_map(|object| &object.retained_sections).chain([&DIRECTORY_SECTION]);
    let is_added = |name: &[u8]| added.clone().any(|section| section.as_bytes() == name);
    let memory = &Memory::new(elf, |name| entry::is_table_section(name) || is_added(name))?;
    for entry in entry::read_linked(elf, memory)? {
        if entry::is_table_section(entry.section) && !known_entries.contains(entry.name.as_bstr()) {
            let name = format_symbol_name(entry.name);
            bail!("the host linker loaded an object with {name}, which offlink did not link for the device");
        }
    }
    let object = object.as_ref().filter(|object| !object.directory.is_empty());
    let Some(object) = object else { return Ok(Verification::Passed) };
    let directory = find_directory(elf, object.link_id)
        .with_context(|| format!("its table is missing; a linker script must keep {DIRECTORY_SECTION}"))?;

    let (mut kernels_by_handle, mut section_starts) = (foldhash::HashMap::default(), BTreeMap::new());
    for (slot, expected) in (directory + 8..).step_by(8).zip(&object.directory) {
        let pointer = memory.read_pointer(slot)?;
        match expected {
            ExpectedTarget::SectionStart(name) => _ = section_starts.insert(*name, pointer.unwrap_or(0)),
            ExpectedTarget::Anything => ensure!(pointer != Some(0), "a managed variable is missing"),
            ExpectedTarget::Image { size, sample } => {
                let image = pointer.and_then(|address| memory.read_bytes(address, *size).ok());
                ensure!(image.map(sample_image) == Some(*sample), "a device image is missing or changed");
                output.release_pages_if_large(output.bytes());
            }
            ExpectedTarget::Entry(entry) => {
                let is_kernel = entry.attributes.kind() == Kind::Kernel && !entry.is_empty_variable;
                let handle = verify_entry(memory, pointer, entry)?.filter(|_| is_kernel);
                if let Some(other) = handle.and_then(|handle| kernels_by_handle.insert(handle, &entry.name)) {
                    let [first, second] = [other, &entry.name].map(|name| format_symbol_name(name));
                    let error = anyhow!("{first} and {second} have the same host address");
                    return Ok(Verification::FoldedHandles(error));
                }
            }
        }
    }
    let output = LinkedOutput { elf, memory, section_starts };
    let mut results = device.outputs.iter().map(|toolchain| toolchain.images.verify_output(&output));
    results.find(|result| !matches!(result, Ok(Verification::Passed))).unwrap_or(Ok(Verification::Passed))
}

/// Returns the address of the directory that starts with `link_id`.
fn find_directory(elf: &Elf, link_id: u64) -> Option<u64> {
    let section = elf.find_section(DIRECTORY_SECTION)?;
    Some(section.address() + elf.contents(section).ok()?.find(link_id.to_le_bytes())? as u64)
}

/// Returns the entry's host address, unless that is in another file.
fn verify_entry(memory: &Memory, address: Option<u64>, expected: &ExpectedEntry) -> Result<Option<u64>> {
    let ExpectedEntry { name, layout, attributes, file, .. } = expected;
    let describe = || format!("the entry for {} of {file}", format_symbol_name(name));
    let Some(address @ 1..) = address else { bail!("{} is missing", describe()) };
    let offsets = layout.offsets();
    let bytes = memory.read_bytes(address, offsets.entry_size)?;
    let has_attributes = Attributes::decode(bytes, *layout, attributes.language).ok() == Some(*attributes);
    let has_name = memory.read_string(address + offsets.name).is_ok_and(|actual| actual == name.as_slice());
    ensure!(has_name && has_attributes, "{} has been replaced by a different one", describe());
    let handle = memory.read_pointer(address + offsets.address)?;
    ensure!(handle != Some(0), "{} has no host address", describe());
    Ok(handle)
}
