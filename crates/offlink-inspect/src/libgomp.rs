//! Finds the images that a linked program registers with libgomp. The stock link puts them in ordinary data
//! sections, so they are located by their magic bytes, and their descriptors by the pointers to them.

use std::fmt;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashSet;
use itertools::Itertools;
use object::elf::{EM_AARCH64, SHF_ALLOC, SHF_EXECINSTR, STT_FUNC, STT_OBJECT};
use offlink_formats::elf::Elf;
use offlink_formats::gcc::Table;
use offlink_formats::linked::Memory;
use offlink_formats::names::format_symbol_name;
use offlink_formats::ptx;
use offlink_formats::target::Language;

use crate::image::{Image, ImageTable};

const PTX_MAGIC: &[u8] = b"// BEGIN PREAMBLE";
const AMDGPU_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";

pub fn find_images<'data>(elf: &Elf<'data>) -> Result<Vec<Image<'data>>> {
    if !elf.has_symbol("GOMP_offload_register_ver") {
        return Ok(Vec::new());
    }
    let memory = Memory::new(elf, |_| true)?;
    // A descriptor starts with a pointer to a record, which has a pointer to the code at `field_offset`.
    let find_descriptors = |magic: &[u8], field_offset: u64| {
        let mut addresses = HashSet::default();
        for section in elf.sections().filter(|data| data.has_flag(SHF_ALLOC) && !data.has_flag(SHF_EXECINSTR))
        {
            let offsets = elf.contents(section)?.find_iter(magic);
            addresses.extend(offsets.map(|offset| section.address().wrapping_add(offset as u64)));
        }
        let fields = memory.find_pointers_to(&addresses)?;
        memory.find_pointers_to(&fields.iter().map(|field| field.wrapping_sub(field_offset)).collect())
    };
    let mut images = Vec::new();
    images.extend(find_descriptors(PTX_MAGIC, 0)?.iter().filter_map(|&address| read_nvptx(&memory, address)));
    images.extend(
        find_descriptors(AMDGPU_MAGIC, 8)?.iter().filter_map(|&address| read_amdgcn(&memory, address)),
    );
    if let Some(section) = elf.find_section(".offlink.cpu") {
        let triple = if elf.machine() == EM_AARCH64 { "aarch64-linux-gnu" } else { "x86_64-linux-gnu" };
        let data = elf.contents(section)?.into();
        images.push(Image {
            triple: triple.into(),
            section: ".offlink.cpu".into(),
            data,
            ..Image::default()
        });
    }
    Ok(images.into_iter().map(|image| Image { language: Some(Language::Gomp), ..image }).collect())
}

/// Returns the element addresses of the array whose pointer and length are stored at `pointer` and `count`.
fn list_elements(memory: &Memory, pointer: u64, count: u64, stride: u64) -> Option<Vec<u64>> {
    let count = u64::from(u32::from_le_bytes(memory.read_bytes(count, 4).ok()?.try_into().ok()?));
    let first = memory.read_pointer(pointer).ok()??;
    (count == 0 || memory.read_bytes(first, count * stride).is_ok())
        .then(|| (0..count).map(|index| first + index * stride).collect())
}

fn read_strings(memory: &Memory, pointers: &[u64]) -> Option<Vec<Vec<u8>>> {
    pointers.iter().map(|&pointer| Some(memory.read_string(pointer).ok()?.to_vec())).collect()
}

/// Returns `None` if `descriptor` is a false match of the search.
fn read_nvptx<'data>(memory: &Memory<'_, 'data>, descriptor: u64) -> Option<Image<'data>> {
    let read_array = |offset: u64, stride| {
        read_strings(memory, &list_elements(memory, descriptor + offset, descriptor + offset + 8, stride)?)
    };
    let modules = read_array(0, 16)?;
    Some(Image {
        triple: "nvptx-none".into(),
        architecture: ptx::parse_target(modules.first()?).replace("sm_", "compute_"),
        section: memory.find_section_name(memory.read_pointer(memory.read_pointer(descriptor).ok()??).ok()??),
        data: modules.join(&b'\n').into(),
        table: Some(ImageTable {
            variables: read_array(16, 8)?,
            kernels: read_array(32, 16)?,
            imports: vec![],
        }),
        ..Image::default()
    })
}

/// Returns `None` if `descriptor` is a false match of the search.
fn read_amdgcn<'data>(memory: &Memory<'_, 'data>, descriptor: u64) -> Option<Image<'data>> {
    let record = memory.read_pointer(descriptor).ok()??;
    let (size, start) = (memory.read_pointer(record).ok()??, memory.read_pointer(record + 8).ok()??);
    let elf = Elf::parse(memory.read_bytes(start, size).ok()?).ok()?;
    let kernels = list_elements(memory, descriptor + 16, descriptor + 8, 32)?;
    let kernels = read_strings(memory, kernels.get(2..).unwrap_or_default())?;
    let entries = read_entries(&elf, Table::Variables).ok()?;
    let variables = entries.iter().map(|entry| entry.names.first().map_or(Vec::new(), |name| name.to_vec()));
    let table = Some(ImageTable { kernels, variables: variables.collect(), imports: Vec::new() });
    let section = memory.find_section_name(start);
    Some(Image { triple: "amdgcn-amdhsa".into(), section, table, ..Image::from_device_elf(&elf) })
}

pub struct TableEntry<'data> {
    pub address: u64,
    /// The symbols at `address`. Empty if the file is stripped.
    pub names: Vec<&'data [u8]>,
    pub size: Option<u64>,
}

impl fmt::Display for TableEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.names.first() {
            Some(name) => f.write_str(&format_symbol_name(name)),
            None => write!(f, "the symbol at {:#x}", self.address),
        }
    }
}

/// Reads `table` from a linked program or image.
pub fn read_entries<'data>(elf: &Elf<'data>, table: Table) -> Result<Vec<TableEntry<'data>>> {
    let is_table = |name: &[u8]| name == table.section().as_bytes();
    let sections = elf.sections().filter(|section| is_table(section.name));
    let Some(section) = sections.max_by_key(|section| section.size()) else { return Ok(Vec::new()) };
    let memory = Memory::new(elf, is_table)?;
    let mut symbols = elf.with_all_symbols()?.symbols()?;
    symbols.retain(|symbol| symbol.section.is_some() && [STT_FUNC, STT_OBJECT].contains(&symbol.kind));
    let names = symbols.iter().map(|symbol| (symbol.value, symbol.name)).into_group_map();
    let read_entry = |index: u64| {
        let entry = section.address().wrapping_add(index * table.entry_size());
        let address = memory.read_pointer(entry)?.unwrap_or(0);
        let size = if table == Table::Variables { memory.read_pointer(entry + 8)? } else { None };
        Ok(TableEntry { address, names: names.get(&address).cloned().unwrap_or_default(), size })
    };
    (0..elf.contents(section)?.len() as u64 / table.entry_size()).map(read_entry).collect()
}
