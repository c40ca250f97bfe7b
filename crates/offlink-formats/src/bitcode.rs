//! The symbols and constant data of an LLVM bitcode file, read without LLVM.
//!
//! Symbols come from the module's own records and not from the `SYMTAB` blob, which is optional and
//! changes its layout between releases.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::bitstream::{Block, Item, Record};
use crate::bytes::Fields;
use crate::symbol::{Binding, Symbol};

pub const MAGIC: &[u8] = b"BC\xc0\xde";

pub(crate) const INFO_BLOCK: u64 = 0;
const MODULE_BLOCK: u64 = 8;
pub(crate) const CONSTANTS_BLOCK: u64 = 11;
const THIN_LTO_SUMMARY_BLOCK: u64 = 20;
const STRING_TABLE_BLOCK: u64 = 23;

pub(crate) const VARIABLE: u64 = 7;
pub(crate) const FUNCTION: u64 = 8;
pub(crate) const ALIAS: u64 = 14;
pub(crate) const IFUNC: u64 = 15;

/// A value that a module defines at its top level. Values refer to each other by index.
pub enum Value<'data> {
    Global { name: &'data [u8], symbol: Option<Symbol<'data>>, initializer: Option<usize>, is_kernel: bool },
    Integer(u64),
    Bytes(Vec<u8>),
    Aggregate(Vec<usize>),
    Other,
}

pub struct Module<'data> {
    pub values: Vec<Value<'data>>,
}

impl<'data> Module<'data> {
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'data>> {
        self.values.iter().filter_map(|value| match *value {
            Value::Global { symbol, .. } => symbol,
            _ => None,
        })
    }

    /// Returns the initializer of the global variable at `index`.
    pub fn initializer(&self, index: usize) -> Option<&Value<'data>> {
        match *self.values.get(index)? {
            Value::Global { initializer, .. } => self.values.get(initializer?),
            _ => None,
        }
    }
}

/// Splits bitcode files that `ld -r` has concatenated.
pub fn split(mut data: &[u8]) -> Result<Vec<&[u8]>> {
    let mut files = Vec::new();
    while !data.is_empty() {
        let (_, rest) = read_top_level_blocks(data).context("malformed bitcode")?;
        files.push(&data[..data.len() - rest.len()]);
        data = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
    }
    Ok(files)
}

/// Reads the modules of a file, of which a ThinLTO object may have two. Constants require `with_constants`.
pub fn read(data: &[u8], with_constants: bool) -> Result<Vec<Module<'_>>> {
    let read = |(block, string_table)| read_module(block, string_table, with_constants);
    find_modules(data)
        .and_then(|modules| modules.into_iter().map(read).collect())
        .context("malformed bitcode")
}

/// Returns the offloading sections that host bitcode embeds as `llvm.embedded.object` variables.
pub fn read_embedded_objects(data: &[u8]) -> Result<Vec<Vec<u8>>> {
    const PREFIX: &[u8] = b"llvm.embedded.object";
    let is_embedded = |value: &Value| matches!(value, Value::Global { name, .. } if name.starts_with(PREFIX));
    let mut sections = Vec::new();
    if read(data, false)?.iter().any(|module| module.values.iter().any(is_embedded)) {
        for module in read(data, true)? {
            for index in module.values.iter().positions(is_embedded) {
                if let Some(Value::Bytes(section)) = module.initializer(index) {
                    sections.push(section.clone());
                }
            }
        }
    }
    Ok(sections)
}

/// False for what is not bitcode.
pub fn is_thin_lto(data: &[u8]) -> bool {
    find_modules(data).into_iter().flatten().any(|(mut module, _)| {
        std::iter::from_fn(|| module.next().ok()?)
            .any(|item| matches!(item, Item::Block(THIN_LTO_SUMMARY_BLOCK, _)))
    })
}

pub(crate) fn find_single_module(data: &[u8]) -> Result<(Block<'_>, &[u8])> {
    find_modules(data)?.into_iter().exactly_one().ok().context("expected exactly one module")
}

/// Returns the block and the string table of each module.
fn find_modules(data: &[u8]) -> Result<Vec<(Block<'_>, &[u8])>> {
    let mut modules = Vec::new();
    let mut string_table = None;
    // A string table applies to the modules that precede it.
    for (id, mut block) in read_top_level_blocks(data)?.0.into_iter().rev() {
        if id == MODULE_BLOCK {
            modules.insert(0, (block, string_table.context("missing string table")?));
        } else if let (STRING_TABLE_BLOCK, Some(Item::Record(record))) = (id, block.next()?) {
            string_table = Some(record.blob);
        }
    }
    ensure!(!modules.is_empty(), "missing module block");
    Ok(modules)
}

type Blocks<'data> = Vec<(u64, Block<'data>)>;

fn read_top_level_blocks(data: &[u8]) -> Result<(Blocks<'_>, &[u8])> {
    let mut stream = Block::top_level(data.strip_prefix(MAGIC).context("invalid magic number")?);
    let mut blocks = Vec::new();
    while stream.rest().first().is_some_and(|&byte| byte != 0) && !stream.rest().starts_with(MAGIC) {
        let offset = data.len() - stream.rest().len();
        match stream.next().with_context(|| format!("in the block at offset {offset:#x}"))? {
            Some(Item::Block(id, block)) => blocks.push((id, block)),
            _ => bail!("expected a block at offset {offset:#x}"),
        }
    }
    Ok((blocks, stream.rest()))
}

fn read_module<'data>(
    mut module: Block<'data>,
    string_table: &'data [u8],
    with_constants: bool,
) -> Result<Module<'data>> {
    let mut values = Vec::new();
    let mut block_info = None;
    while let Some(item) = module.next()? {
        match item {
            Item::Record(record) if matches!(record.code, VARIABLE | FUNCTION | ALIAS | IFUNC) => {
                values.push(read_global(&record, string_table)?);
            }
            Item::Block(INFO_BLOCK, block) => block_info = Some(block),
            Item::Block(CONSTANTS_BLOCK, constants) if with_constants => {
                let block_info: &Block = block_info.as_ref().context("missing BLOCKINFO block")?;
                let mut constants =
                    constants.with_abbreviations(&block_info.read_abbreviations(CONSTANTS_BLOCK)?);
                while let Some(Item::Record(record)) = constants.next()? {
                    values.extend(read_constant(record)?);
                }
            }
            _ => {}
        }
    }
    Ok(Module { values })
}

pub(crate) fn read_name<'data>(global: &Record, string_table: &'data [u8]) -> Result<&'data [u8]> {
    string_table.range(global.field(0)?, global.field(1)?)
}

fn read_global<'data>(record: &Record, string_table: &'data [u8]) -> Result<Value<'data>> {
    let name = read_name(record, string_table)?;
    let (is_declaration, initializer) = match (record.code, record.field(4)? as usize) {
        (VARIABLE, initializer) => (initializer == 0, initializer.checked_sub(1)),
        (FUNCTION, is_prototype) => (is_prototype != 0, None),
        _ => (false, None),
    };
    // The numbers are LLVM's encoded linkages. Appending, internal and private have no symbol.
    let linkage = record.field(5)?;
    let binding = match linkage {
        _ if name.starts_with(b"llvm.") => None,
        2 | 3 | 9 => None,
        7 => Some(Binding::WeakUndefined),
        _ if is_declaration || linkage == 12 => Some(Binding::Undefined),
        8 => Some(Binding::Common),
        16..=19 => Some(Binding::Weak),
        _ => Some(Binding::Strong),
    };
    // A leading \x01 suppresses name mangling.
    let name = name.trim_prefix(b"\x01");
    let symbol = binding.map(|binding| Symbol::new(name, binding, matches!(linkage, 17 | 19)));
    // The calling conventions of PTX, SPIR and AMDGPU.
    let is_kernel = record.code == FUNCTION && [71, 76, 91].contains(&record.field(3)?);
    Ok(Value::Global { name, symbol, initializer, is_kernel })
}

fn read_constant(record: Record) -> Result<Option<Value<'static>>> {
    const SET_TYPE: u64 = 1;
    const NULL: u64 = 2;
    const INTEGER: u64 = 4;
    const AGGREGATE: u64 = 7;
    const STRING: u64 = 8;
    const C_STRING: u64 = 9;
    let fields = record.fields.iter();
    Ok(Some(match record.code {
        SET_TYPE => return Ok(None),
        NULL => Value::Integer(0),
        // The lowest bit is the sign. No field of an offload entry is negative.
        INTEGER => Value::Integer(record.field(0)? >> 1),
        AGGREGATE => Value::Aggregate(fields.map(|&index| index as usize).collect()),
        STRING => Value::Bytes(fields.map(|&byte| byte as u8).collect()),
        C_STRING => Value::Bytes(fields.map(|&byte| byte as u8).chain([0]).collect()),
        _ => Value::Other,
    }))
}
