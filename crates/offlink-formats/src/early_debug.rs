//! GCC's early debug information: the types and scopes that it emits at compile time with `-g`. The debug
//! information of the device code, which is generated at link time, references them.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use object::elf::{self, RelocationType};
use object::write::{Object, Relocation, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope,
};

use crate::bytes::Fields;
use crate::elf::Elf;

pub const PREFIX: &[u8] = b".gnu.debuglto_";

const R_AMDGPU_ABS64: RelocationType = RelocationType(3);
const R_AMDGPU_ABS32: RelocationType = RelocationType(6);

/// The byte ranges of the ABI, `e_machine` and `e_flags` in an ELF header.
const TARGET_FIELDS: [Range<u64>; 3] = [7..9, 18..20, 48..52];

/// Converts the early debug information of `host` to an object that links with the AMDGPU object `device`.
pub fn convert_for_amdgpu(host: &Elf, device: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let mut copies = HashMap::default();
    for section in host.sections() {
        if let Some(name) = section.name.strip_prefix(PREFIX) {
            let copy = object.add_section(Vec::new(), name.to_vec(), SectionKind::Debug);
            object.set_section_data(copy, host.contents(section)?, 1);
            if section.has_flag(elf::SHF_COMPRESSED) {
                let (sh_type, sh_flags) = (elf::SHT_PROGBITS, elf::SHF_COMPRESSED);
                object.section_mut(copy).flags = object::SectionFlags::Elf { sh_type, sh_flags };
            }
            copies.insert(section.index, copy);
        }
    }
    if copies.is_empty() {
        return Ok(None);
    }

    let symbols = host.symbols()?;
    let find_copy = |section: Option<usize>| copies.get(&section?).copied();
    for symbol in symbols.iter().filter(|symbol| symbol.binding.is_some()) {
        if let Some(copy) = find_copy(symbol.section) {
            object.add_symbol(Symbol {
                name: symbol.name.to_vec(),
                value: symbol.value,
                size: 0,
                kind: SymbolKind::Data,
                scope: SymbolScope::Linkage,
                weak: true,
                section: SymbolSection::Section(copy),
                flags: SymbolFlags::None,
            });
        }
    }
    for table in host.sections() {
        let Some(copy) = find_copy(table.relocated_section()) else { continue };
        for relocation in host.relocations(table)? {
            // Relocations against host code and data are meaningless on the device, and are dropped.
            let target = host.symbol(relocation.r_sym as usize)?;
            let Some(section) = find_copy(target.section) else { continue };
            let is_64_bit = [elf::R_X86_64_64, elf::R_AARCH64_ABS64].contains(&relocation.r_type);
            let r_type = if is_64_bit { R_AMDGPU_ABS64 } else { R_AMDGPU_ABS32 };
            let converted = Relocation {
                offset: relocation.r_offset,
                symbol: object.section_symbol(section),
                addend: relocation.r_addend.wrapping_add_unsigned(target.value),
                flags: RelocationFlags::Elf { r_type },
            };
            object.add_relocation(copy, converted)?;
        }
    }
    let mut bytes = object.write()?;
    for Range { start, end } in TARGET_FIELDS {
        bytes[start as usize..end as usize].copy_from_slice(device.range(start, end - start)?);
    }
    Ok(Some(bytes))
}
