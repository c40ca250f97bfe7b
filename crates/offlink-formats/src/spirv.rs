//! The instructions of a SPIR-V module, and the names in it.

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::bytes::Fields;

pub const MAGIC: &[u8] = b"\x03\x02\x23\x07";

const HEADER_SIZE: u64 = 20;
const ENTRY_POINT: u16 = 15;
pub const FUNCTION: u16 = 54;
pub const FUNCTION_END: u16 = 56;
const CALL: u16 = 57;
pub const VARIABLE: u16 = 59;
pub const DECORATE: u16 = 71;

/// The `LinkageAttributes` decoration, and its linkage type for an imported symbol.
pub const LINKAGE: u32 = 41;
pub const IMPORT: u32 = 1;

#[derive(Clone, Copy)]
pub struct Instruction<'data> {
    pub opcode: u16,
    operands: &'data [u8],
}

impl<'data> Instruction<'data> {
    pub fn operand(&self, index: u64) -> Result<u32> {
        Ok(self.operands.integer(4 * index, 4)? as u32)
    }

    pub fn operands(&self) -> impl Iterator<Item = u32> + use<'data> {
        self.operands.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
    }

    /// The literal string that starts at operand `index`.
    pub fn string(&self, index: u64) -> Result<&'data [u8]> {
        self.operands.c_string(4 * index)
    }

    fn size(&self) -> u64 {
        4 + self.operands.len() as u64
    }
}

pub fn read_instructions(data: &[u8]) -> impl Iterator<Item = Result<Instruction<'_>>> {
    let read = |offset: u64| {
        let bytes = data.range(offset, 4 * data.integer(offset + 2, 2)?)?;
        ensure!(!bytes.is_empty(), "zero-length instruction at offset {offset:#x}");
        Ok(Instruction { opcode: bytes.integer(0, 2)? as u16, operands: &bytes[4..] })
    };
    let mut next_offset = Some(HEADER_SIZE);
    std::iter::from_fn(move || {
        let offset = next_offset.take().filter(|&offset| offset < data.len() as u64)?;
        Some(read(offset).inspect(|instruction| next_offset = Some(offset + instruction.size())))
    })
}

pub struct Module<'data> {
    pub kernels: Vec<Kernel<'data>>,
    pub variables: Vec<&'data [u8]>,
    pub exports: Vec<&'data [u8]>,
    /// The functions that the module calls and does not define.
    pub imports: Vec<&'data [u8]>,
}

pub struct Kernel<'data> {
    pub name: &'data [u8],
    /// The id of the function that contains the code. The entry point may be only a wrapper for it.
    pub function: u32,
    pub size: u64,
}

pub fn read(data: &[u8]) -> Result<Module<'_>> {
    let (mut variables, mut entry_points) = (Vec::new(), Vec::new());
    let (mut exports, mut imports) = (HashMap::default(), HashMap::default());
    let (mut sizes, mut callees, mut function, mut size) = (HashMap::default(), HashSet::default(), 0, 0);
    for instruction in read_instructions(data) {
        let instruction = instruction?;
        match instruction.opcode {
            ENTRY_POINT => entry_points.push((instruction.operand(1)?, instruction.string(2)?)),
            DECORATE if instruction.operand(1)? == LINKAGE => {
                let names =
                    if instruction.operands().last() == Some(IMPORT) { &mut imports } else { &mut exports };
                names.insert(instruction.operand(0)?, instruction.string(2)?);
            }
            VARIABLE => variables.extend(exports.get(&instruction.operand(1)?).copied()),
            FUNCTION => (function, size) = (instruction.operand(1)?, 0),
            CALL => _ = callees.insert(instruction.operand(2)?),
            FUNCTION_END => _ = sizes.insert(function, size),
            _ => {}
        }
        size += instruction.size();
    }
    let ids_by_name: HashMap<_, _> = imports.iter().chain(&exports).map(|(&id, &name)| (name, id)).collect();
    let to_kernel = |(id, name)| {
        let function = ids_by_name.get(name).copied().unwrap_or(id);
        Kernel { name, function, size: sizes.get(&function).copied().unwrap_or(0) }
    };
    let kernels = entry_points.into_iter().map(to_kernel).collect();
    let imports = callees.iter().filter_map(|id| imports.get(id).copied()).sorted().collect();
    Ok(Module { kernels, variables, exports: exports.into_values().collect(), imports })
}
