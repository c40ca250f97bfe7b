//! Finds the images that a linked program registers with libsycl. Their descriptors have no symbols, so they
//! are located by their leading version and kind bytes.

use anyhow::Result;
use bstr::ByteSlice;
use object::elf::{SHF_ALLOC, SHF_EXECINSTR};
use offlink_formats::compression::{Method, ZSTD_MAGIC};
use offlink_formats::elf::Elf;
use offlink_formats::linked::Memory;
use offlink_formats::target::Language;

use crate::image::{Image, ImageTable, StoredImage};

/// For each descriptor version: the version and kind bytes, and the offset of the code range.
const LAYOUTS: [(&[u8], u64); 2] = [(b"\x02\x00\x04", 48), (b"\x03\x00\x04", 32)];

pub fn find_images<'data>(elf: &Elf<'data>) -> Result<Vec<StoredImage<'data>>> {
    if !elf.has_symbol("__sycl_register_lib") {
        return Ok(Vec::new());
    }
    let (memory, mut images) = (Memory::new(elf, |_| true)?, Vec::new());
    let sections = elf.sections().filter(|data| data.has_flag(SHF_ALLOC) && !data.has_flag(SHF_EXECINSTR));
    for section in
        sections.filter(|data| data.name.starts_with(b".data") || data.name.starts_with(b".rodata"))
    {
        for (magic, code_offset) in LAYOUTS {
            let offsets = elf.contents(section)?.find_iter(magic);
            let addresses = offsets.map(|offset| section.address().wrapping_add(offset as u64));
            let aligned = addresses.filter(|address| address % 8 == 0);
            images.extend(aligned.filter_map(|address| read_descriptor(&memory, address, code_offset)));
        }
    }
    Ok(images)
}

/// Returns `None` if `address` is a false match of the search.
fn read_descriptor<'data>(
    memory: &Memory<'_, 'data>,
    address: u64,
    code_offset: u64,
) -> Option<StoredImage<'data>> {
    let read_pointer = |base: u64, offset| memory.read_pointer(base.checked_add(offset)?).ok()?;
    let read_range = |base, offset| Some(read_pointer(base, offset)?..read_pointer(base, offset + 8)?);
    let read_name = |address: u64| Some(memory.read_string(address).ok()?.to_vec());
    let target = memory.read_string(address.checked_add(8)?).ok()?.to_str().ok()?;
    ["spir", "nvptx", "amdgcn", "native_cpu"].iter().find(|prefix| target.starts_with(**prefix))?;
    let code = read_range(address, code_offset)?;
    let data = memory.read_bytes(code.start, code.end.checked_sub(code.start)?).ok()?;

    // A versioned entry starts with eight zero bytes and its version.
    let entries = read_range(address, code_offset + 16)?;
    let is_versioned =
        memory.read_bytes(entries.start, 10).is_ok_and(|bytes| bytes == b"\0\0\0\0\0\0\0\0\x01\0")
            && memory.read_string(entries.start + 8).is_err();
    let (entry_size, name_offset) = if is_versioned { (56, 24) } else { (32, 8) };
    let kernels = entries.step_by(entry_size).map(|entry| read_name(entry.checked_add(name_offset)?));
    let list_properties = |set_name: &str| {
        let sets = read_range(address, code_offset + 32).unwrap_or_default().step_by(24);
        let mut sets = sets.map_while(|set| Some((set, read_name(set)?)));
        let set = sets.find(|(_, name)| name == set_name.as_bytes());
        let properties = set.and_then(|(set, _)| read_range(set, 8)).unwrap_or_default();
        properties.step_by(32).map_while(|property| Some((property, read_name(property)?)))
    };
    // The value is its own length, the size of the variable, and the `device_image_scope` flag.
    let scoped_variables = list_properties("SYCL/device globals").filter_map(|(property, name)| {
        (memory.read_bytes(read_pointer(property, 8)?, 16).ok()?[12] == 1).then_some(name)
    });
    let table = ImageTable {
        kernels: kernels.collect::<Option<_>>()?,
        variables: scoped_variables.collect(),
        imports: list_properties("SYCL/imported symbols").map(|(_, name)| name).collect(),
    };
    Some(StoredImage::from(Image {
        language: Some(Language::Sycl),
        triple: target.to_owned(),
        section: memory.find_section_name(code.start),
        compression: data.starts_with(ZSTD_MAGIC).then_some(Method::Zstd),
        data: data.into(),
        table: Some(table),
        ..Image::default()
    }))
}
