//! The memory image of a linked program or library, as if loaded at address zero.

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_TLS, SHT_PROGBITS, SHT_RELA};
use object::read::elf::Crel;

use crate::bytes::Fields;
use crate::elf::{Elf, Section};

pub struct Memory<'elf, 'data> {
    elf: &'elf Elf<'data>,
    sections: Vec<Section<'data>>,
    /// The result of each dynamic relocation, by address. `None` for an imported symbol.
    relocated: HashMap<u64, Option<u64>>,
}

impl<'elf, 'data> Memory<'elf, 'data> {
    /// Applies dynamic relocations only to the sections whose name satisfies `has_pointers`.
    pub fn new(elf: &'elf Elf<'data>, has_pointers: impl Fn(&[u8]) -> bool) -> Result<Self> {
        let is_loaded = |section: &Section| section.has_flag(SHF_ALLOC) && !section.has_flag(SHF_TLS);
        let sections = elf.sections().filter(is_loaded).collect_vec();
        let pointer_sections = sections.iter().filter(|section| has_pointers(section.name)).collect_vec();
        let mut relocated = HashMap::default();
        for &table in sections.iter().filter(|table| table.kind() == SHT_RELA) {
            for Crel { r_offset, r_sym, r_addend, .. } in elf.relocations(table)? {
                if pointer_sections.iter().any(|section| contains_address(section, r_offset)) {
                    let symbol = (r_sym != 0).then(|| elf.symbol(r_sym as usize)).transpose()?;
                    let base = symbol.map_or(Some(0), |symbol| symbol.section.map(|_| symbol.value));
                    relocated.insert(r_offset, base.map(|base| base.wrapping_add_signed(r_addend)));
                }
            }
        }
        Ok(Self { elf, sections, relocated })
    }

    /// Returns the bytes from `address` to the end of its section.
    fn read_to_section_end(&self, address: u64) -> Result<&'data [u8]> {
        let section = self.sections.iter().find(|section| contains_address(section, address));
        let section = section.with_context(|| format!("unmapped address {address:#x}"))?;
        Ok(self.elf.contents(*section)?.get((address - section.address()) as usize..).unwrap_or_default())
    }

    pub fn read_bytes(&self, address: u64, size: u64) -> Result<&'data [u8]> {
        self.read_to_section_end(address)?.range(0, size)
    }

    /// Returns `None` if the pointer is relocated against an imported symbol.
    pub fn read_pointer(&self, address: u64) -> Result<Option<u64>> {
        let read_unrelocated = || self.read_to_section_end(address)?.integer(0, 8).map(Some);
        self.relocated.get(&address).copied().map_or_else(read_unrelocated, Ok)
    }

    /// Returns the sorted addresses of the pointers to any of `targets`.
    pub fn find_pointers_to(&self, targets: &HashSet<u64>) -> Result<Vec<u64>> {
        let relocated = self.relocated.iter().filter_map(|(&address, &target)| Some((address, target?)));
        let is_match = |(_, target): &(u64, u64)| targets.contains(target);
        let mut pointers = relocated.filter(is_match).collect_vec();
        for section in self.sections.iter().filter(|_| !targets.is_empty()) {
            if section.kind() == SHT_PROGBITS && !section.has_flag(SHF_EXECINSTR) {
                let padding = section.address().wrapping_neg() % 8;
                let aligned = self.elf.contents(*section)?.get(padding as usize..).unwrap_or_default();
                let addresses = (0..).map(|index| section.address().wrapping_add(padding + 8 * index));
                let words = aligned.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                pointers.extend(addresses.zip(words).filter(is_match));
            }
        }
        Ok(pointers.into_iter().map(|(address, _)| address).sorted().dedup().collect())
    }

    /// Returns an empty string if `address` is unmapped.
    pub fn find_section_name(&self, address: u64) -> String {
        let section = self.sections.iter().find(|section| contains_address(section, address));
        String::from_utf8_lossy(section.map_or(&[], |section| section.name)).into_owned()
    }

    /// Dereferences the string pointer at `address`.
    pub fn read_string(&self, address: u64) -> Result<&'data [u8]> {
        let target = self.read_pointer(address)?.context("string pointer references an imported symbol")?;
        self.read_to_section_end(target)?.c_string(0)
    }
}

fn contains_address(section: &Section, address: u64) -> bool {
    address.checked_sub(section.address()).is_some_and(|offset| offset < section.size())
}
