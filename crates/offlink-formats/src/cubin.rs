//! The kernels of a cubin, their resource usage, and what a join of whole-program cubins gets wrong.

use anyhow::{Result, ensure};
use foldhash::HashMap;

use crate::bytes::Fields;
use crate::elf::{Elf, ElfSymbol};
use crate::elf_edit::Editor;

/// From sm_90 on, a kernel's shared memory starts with this many bytes for the system, and its image has this symbol.
const RESERVED_SHARED_SIZE: u64 = 1024;
const RESERVED_SHARED_SYMBOL: &str = ".nv.reservedSmem.offset0";

const HAS_LENGTH: u8 = 4;
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const REGISTER_COUNT: u8 = 0x2f;

#[derive(Clone, Copy, Default)]
pub struct Resources {
    pub registers: Option<u64>,
    frame: Option<u64>,
    /// Includes callees. `u32::MAX` if the call graph is recursive.
    stack: Option<u64>,
}

impl Resources {
    pub fn scratch(&self) -> Option<u64> {
        self.stack.or(self.frame).filter(|_| !self.has_unknown_stack_size())
    }

    pub fn has_unknown_stack_size(&self) -> bool {
        self.stack == Some(u32::MAX.into())
    }
}

pub fn is_kernel(symbol: &ElfSymbol) -> bool {
    const ENTRY: u8 = 0x10;
    symbol.other & ENTRY != 0
}

/// Checks and corrects the `image` that `nvlink` has made of `objects`, which are from `ptxas -ewp`.
pub fn finish_joined_image<'a>(objects: impl IntoIterator<Item = &'a [u8]>, image: &[u8]) -> Result<Vec<u8>> {
    // Such code has its offsets in a constant bank built in, and `nvlink` moves the constants with no message.
    let mut expected = Vec::new();
    for object in objects {
        let constants = list_constants(object)?;
        ensure!(constants.is_empty() || expected.is_empty(), "two groups have data in a constant bank");
        expected.extend(constants);
    }
    let actual = list_constants(image)?;
    ensure!(actual.iter().all(|constant| expected.contains(constant)), "nvlink has moved a constant");
    restore_reserved_shared_memory(image)
}

/// Returns the name and the offset of each symbol in a constant bank that all kernels share, and each such bank's size.
fn list_constants(cubin: &[u8]) -> Result<Vec<(&[u8], u64)>> {
    let elf = Elf::parse(cubin)?;
    let is_bank = |name: &[u8]| {
        name.strip_prefix(b".nv.constant").is_some_and(|rest| rest.iter().all(u8::is_ascii_digit))
    };
    let banks: Vec<_> =
        elf.sections().filter(|section| is_bank(section.name) && section.size() > 0).collect();
    let is_in_bank =
        |symbol: &ElfSymbol| symbol.size > 0 && banks.iter().any(|bank| symbol.section == Some(bank.index));
    let symbols = elf.symbols()?.into_iter().filter(is_in_bank).map(|symbol| (symbol.name, symbol.value));
    Ok(symbols.chain(banks.iter().map(|bank| (bank.name, bank.size()))).collect())
}

/// When `nvlink` joins such objects for sm_90, it leaves the reserved bytes out of a kernel whose shared memory is
/// all dynamic, though the code addresses that memory after them. This gives it the size that it has in a whole program.
fn restore_reserved_shared_memory(image: &[u8]) -> Result<Vec<u8>> {
    let elf = Elf::parse(image)?;
    let mut editor = Editor::new(&elf);
    if elf.has_symbol(RESERVED_SHARED_SYMBOL) {
        let is_for_kernel =
            |name: &[u8]| name.starts_with(b".nv.shared.") && !name.starts_with(b".nv.shared.reserved.");
        let mut sections =
            elf.sections().filter(|section| is_for_kernel(section.name) && section.size() == 0);
        sections.try_for_each(|section| editor.resize_section(section.index, RESERVED_SHARED_SIZE))?;
    }
    editor.finish()
}

/// Returns resources by symbol index. A `.nv.info` record is a form, an attribute, and a 16-bit value or length.
pub fn read_resources(cubin: &Elf) -> Result<HashMap<usize, Resources>> {
    let mut by_symbol = HashMap::<_, Resources>::default();
    let mut rest = cubin.find_section(".nv.info").map_or(Ok(&[][..]), |section| cubin.contents(section))?;
    while let [form, attribute, _, _, ..] = *rest {
        let value = rest.range(4, if form == HAS_LENGTH { rest.integer(2, 2)? } else { 0 })?;
        if let (Ok(symbol), Ok(number)) = (value.integer(0, 4), value.integer(4, 4)) {
            let resources = by_symbol.entry(symbol as usize).or_default();
            match attribute {
                FRAME_SIZE => resources.frame = Some(number),
                STACK_SIZE => resources.stack = Some(number),
                REGISTER_COUNT => resources.registers = Some(number),
                _ => {}
            }
        }
        rest = &rest[4 + value.len()..];
    }
    Ok(by_symbol)
}
