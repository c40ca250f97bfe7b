//! What a linker reads of a relocatable object in any format: ELF, bitcode, or ELF around GCC's IR.

use anyhow::{Context, Result};

use crate::elf::Elf;
use crate::symbol::Symbol;
use crate::{bitcode, gcc};

/// Returns the non-local symbols of host or device code. A file in another format has none.
pub fn read_symbols<'data>(data: &'data [u8]) -> Result<Vec<Symbol<'data>>> {
    if data.starts_with(bitcode::MAGIC) {
        return Ok(bitcode::read(data, false)?.iter().flat_map(|module| module.symbols()).collect());
    }
    let read = |elf: Elf<'data>| {
        let symbols = elf.global_symbols()?;
        let is_slim = symbols.iter().any(|symbol| symbol.name == b"__gnu_lto_slim");
        if is_slim { gcc::read_host_ir_symbols(&elf) } else { Ok(symbols) }
    };
    if Elf::is_supported(data) {
        Elf::parse(data).and_then(read).context("malformed ELF file")
    } else {
        Ok(Vec::new())
    }
}

/// Whether a linker gives it to a plugin, which generates its code.
pub fn needs_lto(data: &[u8]) -> bool {
    data.starts_with(bitcode::MAGIC) || Elf::parse(data).is_ok_and(|elf| gcc::has_host_ir(&elf))
}
