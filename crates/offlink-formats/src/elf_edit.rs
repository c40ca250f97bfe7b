//! In-place edits of an ELF file that preserve all indices and all unrelated bytes.
//!
//! A cubin has undocumented sections that reference symbols by index and strings by offset, so it
//! cannot be parsed and re-serialized. New contents are appended to the file instead.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_STRTAB, SHT_SYMTAB, SectionHeader64, SectionType, Sym64};
use object::read::elf::FileHeader;

use crate::bytes::{Fields, pad_to};
use crate::elf::{Elf, ElfSymbol};
use crate::symbol::Binding;

pub struct Editor<'elf, 'data> {
    elf: &'elf Elf<'data>,
    bytes: Vec<u8>,
    replaced: BTreeMap<usize, Vec<u8>>,
}

impl<'elf, 'data> Editor<'elf, 'data> {
    pub fn new(elf: &'elf Elf<'data>) -> Self {
        Self { elf, bytes: elf.data.to_vec(), replaced: BTreeMap::new() }
    }

    pub fn replace_section(&mut self, index: usize, contents: Vec<u8>) {
        self.replaced.insert(index, contents);
    }

    /// For a section that has no contents in the file.
    pub fn resize_section(&mut self, index: usize, size: u64) -> Result<()> {
        self.get_header(index).map(|header| header.sh_size.set(LE, size))
    }

    /// `contents` replaces the first bytes of `symbol`.
    pub fn overwrite_symbol(&mut self, symbol: &ElfSymbol, contents: &[u8]) -> Result<()> {
        let old_contents = self.elf.symbol_contents(symbol).and_then(|bytes| bytes.get(..contents.len()));
        let range = old_contents.and_then(|bytes| self.elf.data.subslice_range(bytes));
        self.bytes[range.context("truncated symbol")?].copy_from_slice(contents);
        Ok(())
    }

    /// Makes undefined symbols weak, so that a shared library loads even if they stay unresolved.
    pub fn weaken_undefined(&mut self) -> Result<()> {
        self.weaken_symbols(SHT_DYNSYM, 0, |symbol| symbol.binding == Some(Binding::Undefined))
    }

    /// Makes the symbol `name` of an object weak and hidden, so that a link keeps one copy and does not export it.
    pub fn hide_symbol(&mut self, name: &str) -> Result<()> {
        const HIDDEN: u8 = 2;
        self.weaken_symbols(SHT_SYMTAB, HIDDEN, |symbol| symbol.name == name.as_bytes())
    }

    fn weaken_symbols(
        &mut self,
        table: SectionType,
        visibility: u8,
        is_selected: impl Fn(&ElfSymbol) -> bool,
    ) -> Result<()> {
        const WEAK: u8 = 0x20;
        let table = self.elf.sections().find(|section| section.kind() == table);
        let start = table.context("missing symbol table")?.header.sh_offset.get(LE) as usize;
        for (index, _) in self.elf.symbols()?.iter().enumerate().filter(|(_, symbol)| is_selected(symbol)) {
            let info = start + index * size_of::<Sym64<LE>>() + 4;
            self.bytes[info] = WEAK | self.bytes[info] & 0xf;
            self.bytes[info + 1] |= visibility;
        }
        Ok(())
    }

    /// Renames each section and symbol for which `rename` returns a new name.
    pub fn rename(&mut self, rename: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
        let elf = self.elf;
        let section_names = FileHeader64::<LE>::parse(elf.data)?.shstrndx(LE, elf.data)? as usize;
        for section in elf.sections() {
            self.rename_at(self.header_offset(section.index)?, section_names, &rename)?;

            // Newer cubins have a second symbol table, with an NVIDIA-specific section type.
            let string_table = section.header.sh_link.get(LE) as usize;
            if section.header.sh_entsize.get(LE) == size_of::<Sym64<LE>>() as u64
                && elf.section(string_table).is_ok_and(|string_table| string_table.kind() == SHT_STRTAB)
            {
                let start = section.header.sh_offset.get(LE) as usize;
                for offset in (0..elf.contents(section)?.len()).step_by(size_of::<Sym64<LE>>()) {
                    self.rename_at(start + offset, string_table, &rename)?;
                }
            }
        }
        Ok(())
    }

    /// `field` is the file offset of a 32-bit offset into string table `table`.
    fn rename_at(
        &mut self,
        field: usize,
        table: usize,
        rename: impl Fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<()> {
        let old_strings = self.elf.contents(self.elf.section(table)?)?;
        if let Some(name) = rename(old_strings.c_string(self.elf.data.integer(field as u64, 4)?)?) {
            let strings = self.replaced.entry(table).or_insert_with(|| old_strings.to_vec());
            self.bytes[field..field + 4].copy_from_slice(&(strings.len() as u32).to_le_bytes());
            strings.extend(name.into_iter().chain([0]));
        }
        Ok(())
    }

    fn header_offset(&self, index: usize) -> Result<usize> {
        let first = FileHeader64::<LE>::parse(self.elf.data)?.e_shoff(LE) as usize;
        Ok(first + index * size_of::<SectionHeader64<LE>>())
    }

    fn get_header(&mut self, index: usize) -> Result<&mut SectionHeader64<LE>> {
        let offset = self.header_offset(index)?;
        let header = object::from_bytes_mut(&mut self.bytes[offset..]).ok();
        Ok(header.with_context(|| format!("truncated header of section {index}"))?.0)
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        for (index, contents) in std::mem::take(&mut self.replaced) {
            pad_to(&mut self.bytes, 8);
            let (offset, header) = (self.bytes.len(), self.get_header(index)?);
            header.sh_offset.set(LE, offset as u64);
            header.sh_size.set(LE, contents.len() as u64);
            self.bytes.extend(contents);
        }
        Ok(self.bytes)
    }
}
