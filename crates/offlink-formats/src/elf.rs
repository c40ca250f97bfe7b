//! A view of a 64-bit little-endian ELF file, which is what every supported host and device uses.

use anyhow::{Context, Result};
use object::elf::{self, FileHeader64};
use object::read::elf::{Crel, FileHeader, SectionHeader as _, SectionTable, Sym as _, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

use crate::bytes::Fields;
use crate::symbol::{Binding, Symbol};

pub const MAGIC: &[u8] = b"\x7fELF";

type Header = FileHeader64<LE>;

pub struct Elf<'data> {
    pub data: &'data [u8],
    header: &'data Header,
    sections: SectionTable<'data, Header>,
    symbols: SymbolTable<'data, Header>,
}

#[derive(Clone, Copy)]
pub struct Section<'data> {
    pub index: usize,
    pub name: &'data [u8],
    pub header: &'data elf::SectionHeader64<LE>,
}

impl Section<'_> {
    pub fn kind(&self) -> elf::SectionType {
        self.header.sh_type(LE)
    }

    pub fn has_flag(&self, flag: elf::SectionFlags) -> bool {
        self.header.sh_flags(LE).contains(flag)
    }

    pub fn address(&self) -> u64 {
        self.header.sh_addr(LE)
    }

    pub fn size(&self) -> u64 {
        self.header.sh_size(LE)
    }

    /// The index of the section that this relocation section applies to.
    pub fn relocated_section(&self) -> Option<usize> {
        matches!(self.kind(), elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL)
            .then(|| self.header.sh_info(LE) as usize)
    }
}

#[derive(Clone, Copy)]
pub struct ElfSymbol<'data> {
    pub name: &'data [u8],
    /// `None` for a local symbol.
    pub binding: Option<Binding>,
    pub kind: elf::SymbolType,
    pub is_hidden: bool,
    /// `st_other`, which may contain processor-specific flags.
    pub other: u8,
    pub section: Option<usize>,
    pub value: u64,
    pub size: u64,
}

impl<'data> Elf<'data> {
    /// Whether the header of `data` has the ELF class and byte order that `parse` supports.
    pub fn is_supported(data: &[u8]) -> bool {
        data.starts_with(b"\x7fELF\x02\x01")
    }

    /// Selects the dynamic symbol table if there is one, and otherwise `.symtab`.
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let header = Header::parse(data)?;
        let sections = header.sections(header.endian()?, data)?;
        let mut symbols = sections.symbols(LE, data, elf::SHT_DYNSYM)?;
        if symbols.is_empty() {
            symbols = sections.symbols(LE, data, elf::SHT_SYMTAB)?;
        }
        Ok(Self { data, header, sections, symbols })
    }

    /// Selects `.symtab`, which is empty in a stripped file.
    pub fn with_all_symbols(&self) -> Result<Self> {
        Ok(Self { symbols: self.sections.symbols(LE, self.data, elf::SHT_SYMTAB)?, ..*self })
    }

    pub fn with_dynamic_symbols(&self) -> Result<Self> {
        Ok(Self { symbols: self.sections.symbols(LE, self.data, elf::SHT_DYNSYM)?, ..*self })
    }

    pub fn entry_point(&self) -> u64 {
        self.header.e_entry(LE)
    }

    pub fn file_type(&self) -> elf::FileType {
        self.header.e_type(LE)
    }

    pub fn is_relocatable(&self) -> bool {
        self.file_type() == elf::ET_REL
    }

    pub fn flags(&self) -> u32 {
        self.header.e_flags(LE).0
    }

    pub fn machine(&self) -> elf::Machine {
        self.header.e_machine(LE)
    }

    pub fn sections(&self) -> impl ExactSizeIterator<Item = Section<'data>> + '_ {
        self.sections.iter().enumerate().map(|(index, header)| self.wrap_section(index, header))
    }

    pub fn section(&self, index: usize) -> Result<Section<'data>> {
        Ok(self.wrap_section(index, self.sections.section(SectionIndex(index))?))
    }

    /// Unlike [`Self::sections`], it fails if a name is outside the string table.
    pub fn read_sections(&self) -> Result<Vec<Section<'data>>> {
        let read =
            |(index, header)| Ok(Section { index, name: self.sections.section_name(LE, header)?, header });
        self.sections.iter().enumerate().map(read).collect()
    }

    fn wrap_section(&self, index: usize, header: &'data elf::SectionHeader64<LE>) -> Section<'data> {
        Section { index, name: self.sections.section_name(LE, header).unwrap_or_default(), header }
    }

    pub fn find_section(&self, name: &str) -> Option<Section<'data>> {
        self.sections().find(|section| section.name == name.as_bytes())
    }

    pub fn contents(&self, section: Section) -> Result<&'data [u8]> {
        let name = bstr::BStr::new(section.name);
        section.header.data(LE, self.data).with_context(|| format!("truncated section {name}"))
    }

    /// The bytes of a function or variable.
    pub fn symbol_contents(&self, symbol: &ElfSymbol) -> Option<&'data [u8]> {
        let section = self.section(symbol.section?).ok()?;
        self.contents(section).ok()?.range(symbol.value.checked_sub(section.address())?, symbol.size).ok()
    }

    /// The records of a relocation section.
    pub fn relocations(&self, section: Section) -> Result<Vec<Crel>> {
        if let Some((records, _)) = section.header.crel(LE, self.data)? {
            return Ok(records.collect::<Result<_, _>>()?);
        }
        if let Some((records, _)) = section.header.rel(LE, self.data)? {
            return Ok(records.iter().map(|record| Crel::from_rel(record, LE)).collect());
        }
        let records = section.header.rela(LE, self.data)?.map_or(&[][..], |(records, _)| records);
        Ok(records.iter().map(|record| Crel::from_rela(record, LE, false)).collect())
    }

    /// All relocations that apply to a section of an object.
    pub fn relocations_for(&self, target: usize) -> Result<Vec<Crel>> {
        let table = self.sections().find(|section| section.relocated_section() == Some(target));
        table.map_or(Ok(Vec::new()), |table| self.relocations(table))
    }

    pub fn symbol(&self, index: usize) -> Result<ElfSymbol<'data>> {
        let raw =
            self.symbols.symbols().get(index).with_context(|| format!("invalid symbol index {index}"))?;
        let binding = match (raw.is_undefined(LE), raw.is_weak()) {
            _ if raw.is_local() => None,
            (true, true) => Some(Binding::WeakUndefined),
            (true, false) => Some(Binding::Undefined),
            (false, true) => Some(Binding::Weak),
            (false, false) if raw.is_common(LE) => Some(Binding::Common),
            (false, false) => Some(Binding::Strong),
        };
        Ok(ElfSymbol {
            name: self.symbols.symbol_name(LE, raw)?,
            binding,
            kind: raw.st_type(),
            is_hidden: matches!(raw.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
            other: raw.st_other().0,
            section: self.symbols.symbol_section(LE, raw, SymbolIndex(index))?.map(|section| section.0),
            value: raw.st_value(LE),
            size: raw.st_size(LE),
        })
    }

    pub fn symbols(&self) -> Result<Vec<ElfSymbol<'data>>> {
        (0..self.symbols.len()).map(|index| self.symbol(index)).collect()
    }

    /// Whether the symbol table defines or references `name`.
    pub fn has_symbol(&self, name: &str) -> bool {
        self.symbols.iter().any(|symbol| self.symbols.symbol_name(LE, symbol) == Ok(name.as_bytes()))
    }

    pub fn global_symbols(&self) -> Result<Vec<Symbol<'data>>> {
        let is_in_group = |index| {
            let header = self.sections.section(SectionIndex(index));
            header.is_ok_and(|header| header.sh_flags(LE).contains(elf::SHF_GROUP))
        };
        let to_global = |symbol: ElfSymbol<'data>| {
            Some(Symbol::new(symbol.name, symbol.binding?, symbol.section.is_some_and(is_in_group)))
        };
        Ok(self.symbols()?.into_iter().filter_map(to_global).collect())
    }

    /// The string values of the dynamic entries with `tag`, such as `DT_NEEDED`.
    pub fn dynamic_strings(&self, tag: elf::DynamicTag) -> Result<Vec<&'data [u8]>> {
        let table = self.sections.dynamic_table(LE, self.data)?;
        table.iter().filter(|entry| entry.tag == tag).map(|entry| Ok(table.string(entry)?)).collect()
    }

    pub fn dynamic_values(&self, tag: elf::DynamicTag) -> Result<Vec<u64>> {
        let table = self.sections.dynamic_table(LE, self.data)?;
        Ok(table.iter().filter(|entry| entry.tag == tag).map(|entry| entry.val).collect())
    }

    pub fn build_id(&self) -> Option<&'data [u8]> {
        self.notes(self.find_section(".note.gnu.build-id")?, "GNU", elf::NT_GNU_BUILD_ID.0).ok()?.pop()
    }

    /// The descriptor of each note in `section` whose name is `owner` and whose type is `kind`.
    pub fn notes(&self, section: Section, owner: &str, kind: u32) -> Result<Vec<&'data [u8]>> {
        let mut descriptors = Vec::new();
        for note in section.header.notes(LE, self.data)?.into_iter().flatten() {
            let note = note?;
            if note.name() == owner.as_bytes() && note.n_type(LE).0 == kind {
                descriptors.push(note.desc());
            }
        }
        Ok(descriptors)
    }
}

/// Splits objects that `ld -r` has concatenated in a section.
pub fn split(mut data: &[u8]) -> Result<Vec<&[u8]>> {
    let mut files = Vec::new();
    while let Some(start) = data.iter().position(|&byte| byte != 0) {
        let file = &data[start..];
        // The section headers come last.
        let size =
            file.integer(0x28, 8)?.saturating_add(64 * Elf::parse(file)?.sections().len() as u64).max(64);
        files.push(file.range(0, size)?);
        data = &file[size as usize..];
    }
    Ok(files)
}

/// Serializes one note, for a section with an alignment of 4.
pub fn write_note(owner: &str, kind: u32, contents: &[u8]) -> Vec<u8> {
    let header = [owner.len() as u32 + 1, contents.len() as u32, kind];
    let mut note: Vec<u8> = header.iter().flat_map(|word| word.to_le_bytes()).collect();
    for part in [&[owner.as_bytes(), b"\0"].concat()[..], contents] {
        note.extend(part);
        crate::bytes::pad_to(&mut note, 4);
    }
    note
}
