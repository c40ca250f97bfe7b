//! Digests of SPIR-V kernels and their transitive callees that are independent of id numbering.
//!
//! The id of a type, constant or variable is replaced by the digest of its definition. Other ids are
//! renumbered in order of first use. Debug information is ignored.

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use offlink_formats::spirv::{
    self, DECORATE, FUNCTION, FUNCTION_END, IMPORT, Instruction, LINKAGE, VARIABLE,
};
use offlink_jobs::key::{Digest, key};
use serde::Serialize;

const LINE: u16 = 8;
const EXT_INST_IMPORT: u16 = 11;
const EXT_INST: u16 = 12;
const NO_LINE: u16 = 317;

/// The `SpecId` decoration, whose values are assigned per module.
const SPECIALIZATION_ID: u32 = 1;

/// The decoration kind, followed by its operands.
type Decoration = Vec<u32>;

#[derive(Serialize)]
enum Word<'a> {
    Opcode(u16),
    Literal(u32),
    Global(&'a Digest),
    Local(usize),
    Decoration(usize, &'a Decoration),
}

#[derive(Default)]
pub struct Definitions<'data> {
    globals: HashMap<u32, Digest>,
    decorations: HashMap<u32, Vec<Decoration>>,
    functions: HashMap<u32, Vec<Instruction<'data>>>,
}

impl<'data> Definitions<'data> {
    pub fn read(data: &'data [u8]) -> Result<Self> {
        let (mut module, mut debug_sets, mut function) = (Self::default(), HashSet::default(), None);
        for instruction in spirv::read_instructions(data) {
            let instruction = instruction?;
            match (instruction.opcode, function) {
                (LINE | NO_LINE, _) => {}
                (EXT_INST, _) if debug_sets.contains(&instruction.operand(2)?) => {}
                (EXT_INST_IMPORT, _) if instruction.string(1)?.to_ascii_lowercase().contains_str("debug") => {
                    debug_sets.insert(instruction.operand(0)?);
                }
                (DECORATE, _) if instruction.operand(1)? == SPECIALIZATION_ID => {}
                (DECORATE, _) => {
                    let decoration = instruction.operands().skip(1).collect();
                    module.decorations.entry(instruction.operand(0)?).or_default().push(decoration);
                }
                (FUNCTION, _) => {
                    module.functions.insert(*function.insert(instruction.operand(1)?), vec![instruction]);
                }
                (FUNCTION_END, _) => function = None,
                (_, Some(id)) => module.functions.entry(id).or_default().push(instruction),
                (_, None) => module.add_global(instruction)?,
            }
        }
        Ok(module)
    }

    fn add_global(&mut self, instruction: Instruction) -> Result<()> {
        let id = match instruction.opcode {
            EXT_INST_IMPORT | 19..=38 => instruction.operand(0)?, // types
            1 | 41..=52 | VARIABLE => instruction.operand(1)?,    // `undef` and constants
            _ => return Ok(()),
        };
        let words: Vec<_> = self.normalize(instruction, |_| 0).collect();
        self.globals.insert(id, key("global", &(words, self.decorations.get(&id))));
        Ok(())
    }

    pub fn digest_function(&self, function: u32) -> Digest {
        // Whether a function is exported depends on the rest of its module, so that decoration is ignored.
        let is_relevant = |words: &&Decoration| words[0] != LINKAGE || words.last() == Some(&IMPORT);
        let (mut visited, mut code, mut index) = (IndexSet::from([function]), Vec::new(), 0);
        while let Some(&id) = visited.get_index(index) {
            let decorations = self.decorations.get(&id).into_iter().flatten();
            code.extend(decorations.filter(is_relevant).map(|words| Word::Decoration(index, words)));
            for &instruction in self.functions.get(&id).into_iter().flatten() {
                code.extend(self.normalize(instruction, |id| visited.insert_full(id).0));
            }
            index += 1;
        }
        key("kernel", &code)
    }

    fn normalize(
        &self,
        instruction: Instruction,
        mut renumber: impl FnMut(u32) -> usize,
    ) -> impl Iterator<Item = Word<'_>> {
        let classify = move |(index, word)| match self.globals.get(&word) {
            _ if is_literal(instruction.opcode, index) => Word::Literal(word),
            Some(definition) => Word::Global(definition),
            None => Word::Local(renumber(word)),
        };
        std::iter::once(Word::Opcode(instruction.opcode))
            .chain(instruction.operands().enumerate().map(classify))
    }
}

/// Whether operand `index` of `opcode` is a literal rather than an id.
fn is_literal(opcode: u16, index: usize) -> bool {
    match opcode {
        5887 => true,                                 // Intel's loop control
        EXT_INST_IMPORT | 21 | 22 => index >= 1,      // a set's name, and integer and float types
        32 | 247 | 256 | 257 => index == 1,           // pointer type, selection merge, lifetimes
        23..=25 | 43 | 45 | 50 | 246 => index >= 2,   // vector and image types, constants, loop merge
        52 | FUNCTION | VARIABLE => index == 2,       // an operation, a control, a storage class
        62 | 63 => matches!(index, 2 | 3),            // store and copy: a mask and an alignment
        61 | 64 => matches!(index, 3 | 4),            // load and sized copy: the same
        EXT_INST | 123 => index == 3,                 // an extended instruction, an explicit cast
        264..=271 | 342 | 349..=364 => index == 3,    // operations on groups
        81 | 250 => index >= 3,                       // extract, and a branch's weights
        79 | 82 => index >= 4,                        // shuffle and insert
        251 => index >= 2 && index.is_multiple_of(2), // a switch's values, between its labels
        _ => false,
    }
}
