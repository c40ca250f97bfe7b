//! Offload entries: the host's table of the kernels and variables that have a device symbol.
//!
//! One model covers OpenMP, CUDA and HIP in both of clang's entry layouts.
//! `docs/tables.md` has the byte offsets.

use anyhow::{Context, Result, bail, ensure};
use bstr::{BStr, BString};
use foldhash::HashMap;
use object::elf::SHF_ALLOC;
use object::read::elf::Crel;

use crate::bitcode::{Module, Value};
use crate::bytes::Fields;
use crate::elf::{Elf, ElfSymbol, Section};
use crate::linked::Memory;
use crate::target::Language;

/// Each entry has a weak symbol whose name starts with this.
pub const SYMBOL_PREFIX: &str = ".offloading.entry.";

/// A section that contains an offload entry table.
pub struct TableSection {
    pub name: &'static str,
    layout: Layout,
    /// Applies to the unversioned layout, which has no language field.
    language: Language,
}

pub const SECTIONS: [TableSection; 4] = [
    TableSection { name: "llvm_offload_entries", layout: Layout::Version1, language: Language::OpenMp },
    TableSection { name: "omp_offloading_entries", layout: Layout::Unversioned, language: Language::OpenMp },
    TableSection { name: "cuda_offloading_entries", layout: Layout::Unversioned, language: Language::Cuda },
    TableSection { name: "hip_offloading_entries", layout: Layout::Unversioned, language: Language::Hip },
];

/// Whether `name` is exactly the name of one of [`SECTIONS`].
pub fn is_table_section(name: &[u8]) -> bool {
    SECTIONS.iter().any(|table| table.name.as_bytes() == name)
}

/// Matches `name` by prefix, because `-r` appends a suffix so that no later link registers the table again.
pub fn find_table_section(name: &[u8]) -> Option<&'static TableSection> {
    SECTIONS.iter().find(|table| name.starts_with(table.name.as_bytes()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layout {
    /// 32 bytes, up to clang 19.
    Unversioned = 0,
    /// 56 bytes, in clang 22 and 23.
    Version1 = 1,
}

/// The byte offset of each field in a layout.
pub struct Offsets {
    pub entry_size: u64,
    pub address: u64,
    pub name: u64,
    pub second_address: Option<u64>,
    size: u64,
    flags: u64,
    /// The offset and the width.
    data: (u64, u64),
}

impl Layout {
    pub fn offsets(self) -> Offsets {
        match self {
            Self::Unversioned => Offsets {
                entry_size: 32,
                address: 0,
                name: 8,
                second_address: None,
                size: 16,
                flags: 24,
                data: (28, 4),
            },
            Self::Version1 => Offsets {
                entry_size: 56,
                address: 16,
                name: 24,
                second_address: Some(48),
                size: 32,
                flags: 12,
                data: (40, 8),
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    /// Also an OpenMP `link` variable or `indirect` function, whose entry is for a pointer to it.
    Variable,
    Managed,
    Surface,
    Texture,
    /// The `requires` directives of an OpenMP translation unit. It has no device symbol.
    Requires,
}

/// The fields of an entry that are not addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    pub language: Language,
    pub flags: u32,
    pub size: u64,
    /// `requires` bits, the alignment of a managed variable, or the dimension of a texture.
    pub data: u64,
}

impl Attributes {
    pub fn kind(&self) -> Kind {
        match (self.language, self.size, self.flags) {
            (Language::OpenMp, _, 0x10) => Kind::Requires,
            (_, 0, _) => Kind::Kernel,
            (Language::OpenMp, ..) => Kind::Variable,
            (_, _, flags) => match flags & 7 {
                1 => Kind::Managed,
                2 => Kind::Surface,
                3 => Kind::Texture,
                _ => Kind::Variable,
            },
        }
    }

    pub fn is_extern(&self) -> bool {
        self.flags & 8 != 0
    }

    pub fn is_constant(&self) -> bool {
        self.flags & 16 != 0
    }

    pub fn is_normalized(&self) -> bool {
        self.flags & 32 != 0
    }

    /// `language` is the one that the section implies, for the layout that does not record it.
    pub fn decode(record: &[u8], layout: Layout, language: Language) -> Result<Self> {
        let offsets = layout.offsets();
        Ok(Self {
            language: match layout {
                Layout::Unversioned => language,
                Layout::Version1 => {
                    ensure!(record.integer(0, 8)? == 0, "nonzero reserved field");
                    parse_language(record.integer(10, 2)?)?
                }
            },
            flags: record.integer(offsets.flags, 4)? as u32,
            size: record.integer(offsets.size, 8)?,
            data: record.integer(offsets.data.0, offsets.data.1)?,
        })
    }

    /// Serializes an entry with its address fields set to zero.
    pub fn encode(&self, layout: Layout) -> Vec<u8> {
        let offsets = layout.offsets();
        let mut record = vec![0; offsets.entry_size as usize];
        let mut set_field = |(offset, width): (u64, u64), value: u64| {
            let width = width as usize;
            record[offset as usize..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
        };
        if layout == Layout::Version1 {
            set_field((8, 2), layout as u64);
            set_field((10, 2), self.language.kind().into());
        }
        set_field((offsets.flags, 4), self.flags.into());
        set_field((offsets.size, 8), self.size);
        set_field(offsets.data, self.data);
        record
    }
}

fn parse_language(kind: u64) -> Result<Language> {
    Language::from_kind(kind).with_context(|| format!("unsupported offload kind {kind}"))
}

fn check_version(version: u64) -> Result<()> {
    ensure!(
        version <= Layout::Version1 as u64,
        "unsupported offload entry table version {version}, expected 0 or 1; upgrade offlink, or rebuild \
         the file with clang 19 to 23"
    );
    Ok(())
}

/// The host symbol whose address identifies a kernel or variable to the runtime.
#[derive(Clone, Copy)]
pub struct Handle<'data> {
    pub symbol: ElfSymbol<'data>,
    pub addend: i64,
}

#[derive(Clone)]
pub struct Entry<'data> {
    pub layout: Layout,
    pub attributes: Attributes,
    /// The name on the device.
    pub name: BString,
    /// The symbol of the entry itself. After `ld -r`, only one of several duplicate entries has it.
    pub symbol: Option<&'data [u8]>,
    /// Unknown in host bitcode.
    pub handle: Option<Handle<'data>>,
}

/// Clang 20 emits versioned entries in the unversioned sections. A versioned entry starts with eight zero
/// bytes and the version, whereas an unversioned one starts with two addresses.
fn detect_layout(contents: &[u8], default: Layout) -> Layout {
    if contents.starts_with(b"\0\0\0\0\0\0\0\0\x01\0") { Layout::Version1 } else { default }
}

/// Reads the entries in `section` of a relocatable object. Returns none unless it is a table section.
pub fn read_section<'data>(elf: &Elf<'data>, section: Section<'data>) -> Result<Vec<Entry<'data>>> {
    let Some(table) = SECTIONS.iter().find(|table| table.name.as_bytes() == section.name) else {
        return Ok(Vec::new());
    };
    let malformed = |offset| format!("malformed offload entry table at offset {offset:#x} of {}", table.name);
    let symbols = elf.symbols()?;
    let layout = detect_layout(elf.contents(section)?, table.layout);
    let offsets = layout.offsets();
    let entry_symbols: HashMap<u64, &[u8]> = (symbols.iter())
        .filter(|symbol| symbol.section == Some(section.index) && symbol.binding.is_some())
        .map(|symbol| (symbol.value, symbol.name))
        .collect();
    let mut pointers = HashMap::default();
    for Crel { r_offset, r_sym, r_addend: addend, .. } in
        elf.relocations_for(section.index).with_context(|| malformed(0))?
    {
        pointers.extend(symbols.get(r_sym as usize).map(|&symbol| (r_offset, Handle { symbol, addend })));
    }

    let read_entry = |offset: u64, record: &[u8]| {
        ensure!(record.len() as u64 == offsets.entry_size, "truncated entry of {} bytes", record.len());
        let attributes = Attributes::decode(record, layout, table.language)?;
        let name = pointers.get(&(offset + offsets.name)).context("missing relocation for the entry name")?;
        let strings = elf.section(name.symbol.section.context("undefined symbol for the entry name")?)?;
        let name = elf.contents(strings)?.c_string(name.symbol.value.wrapping_add_signed(name.addend))?;
        let handle = pointers.get(&(offset + offsets.address)).copied();
        if handle.is_none() && attributes.kind() != Kind::Requires {
            bail!("missing relocation for the address of entry `{}`", BStr::new(name));
        }
        let symbol = entry_symbols.get(&offset).copied();
        Ok(Entry { layout, attributes, name: name.into(), symbol, handle })
    };
    let records = elf.contents(section)?.chunks(offsets.entry_size as usize);
    std::iter::zip((0..).step_by(offsets.entry_size as usize), records)
        .map(|(offset, record)| {
            if layout == Layout::Version1 && record.starts_with(&[0; 8]) {
                check_version(record.integer(8, 2).with_context(|| malformed(offset))?)?;
            }
            read_entry(offset, record).with_context(|| malformed(offset))
        })
        .collect()
}

/// Reads the attributes of the entries in `section`, without resolving their pointers.
pub fn read_attributes(elf: &Elf, section: Section) -> Result<Vec<(Layout, Attributes)>> {
    let Some(table) = find_table_section(section.name) else { return Ok(Vec::new()) };
    let layout = detect_layout(elf.contents(section)?, table.layout);
    let decode = |record: &[u8]| {
        check_version(if layout == Layout::Version1 { record.integer(8, 2)? } else { 0 })?;
        let attributes = Attributes::decode(record, layout, table.language);
        Ok((layout, attributes.context("malformed offload entry table")?))
    };
    elf.contents(section)?.chunks(layout.offsets().entry_size as usize).map(decode).collect()
}

/// An entry of a linked program.
pub struct LinkedEntry<'data> {
    pub section: &'data [u8],
    pub address: u64,
    pub layout: Layout,
    pub attributes: Attributes,
    pub name: &'data [u8],
    /// `None` if the handle is an imported symbol.
    pub handle: Option<u64>,
}

/// `memory` must include the relocations of each section that [`find_table_section`] matches.
pub fn read_linked<'data>(elf: &Elf<'data>, memory: &Memory<'_, 'data>) -> Result<Vec<LinkedEntry<'data>>> {
    let mut entries = Vec::new();
    for section in elf.sections().filter(|section| section.has_flag(SHF_ALLOC)) {
        for (index, (layout, attributes)) in (0..).zip(read_attributes(elf, section)?) {
            let offsets = layout.offsets();
            let address = section.address().wrapping_add(index * offsets.entry_size);
            // A linker may keep the entry of a discarded function, with a dangling name pointer.
            let Ok(name) = memory.read_string(address.wrapping_add(offsets.name)) else { continue };
            let handle = memory.read_pointer(address.wrapping_add(offsets.address))?;
            entries.push(LinkedEntry { section: section.name, address, layout, attributes, name, handle });
        }
    }
    Ok(entries)
}

/// The entries of a module of host bitcode. `language` is that of the module's device code.
pub fn read_bitcode<'data>(module: &Module<'data>, language: Language) -> Result<Vec<Entry<'data>>> {
    let mut entries = Vec::new();
    for (index, value) in module.values.iter().enumerate() {
        let Value::Global { name: symbol, .. } = *value else { continue };
        let Some(Value::Aggregate(fields)) = module.initializer(index) else { continue };
        if !symbol.starts_with(SYMBOL_PREFIX.as_bytes()) {
            continue;
        }
        let malformed = || format!("malformed offload entry `{}`", BStr::new(symbol));
        let get_integer = |field: usize| match module.values.get(field) {
            Some(&Value::Integer(value)) => Ok(value),
            _ => bail!(malformed()),
        };
        let (layout, language, [name, size, flags, data]) = match fields[..] {
            [_, name, size, flags, data] => (Layout::Unversioned, language, [name, size, flags, data]),
            [_, version, kind, flags, _, name, size, data, ..] => {
                check_version(get_integer(version)?)?;
                let language = parse_language(get_integer(kind)?).with_context(malformed)?;
                (Layout::Version1, language, [name, size, flags, data])
            }
            _ => bail!(malformed()),
        };
        let name = match module.initializer(name) {
            Some(Value::Bytes(name)) => name.c_string(0).with_context(malformed)?,
            // The empty name is all zeros, which bitcode writes as a null value.
            _ => b"",
        };
        let (flags, size, data) = (get_integer(flags)? as u32, get_integer(size)?, get_integer(data)?);
        let attributes = Attributes { language, flags, size, data };
        entries.push(Entry { layout, attributes, name: name.into(), symbol: Some(symbol), handle: None });
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_round_trip_in_both_layouts() {
        let attributes = Attributes { language: Language::Hip, flags: 0x11, size: 1 << 40, data: 16 };
        for layout in [Layout::Unversioned, Layout::Version1] {
            let decoded = Attributes::decode(&attributes.encode(layout), layout, Language::Hip);
            assert_eq!(decoded.unwrap(), attributes);
        }
        assert_eq!(attributes.kind(), Kind::Managed);
    }
}
