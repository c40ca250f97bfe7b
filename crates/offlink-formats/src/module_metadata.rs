//! The names of a bitcode module's named metadata and module flags, read without LLVM.

use anyhow::{Context, Result};
use foldhash::HashMap;

use crate::bitstream::{Block, Item, Record, read_string_lengths};
use crate::bytes::Fields;

pub(crate) const METADATA_BLOCK: u64 = 15;

const NODE: u64 = 3;
const NAME: u64 = 4;
const NAMED_NODE: u64 = 10;
const STRINGS: u64 = 35;
/// The record codes that define no node: KIND, GLOBAL_DECL_ATTACHMENT, INDEX_OFFSET and INDEX.
const NON_NODE_CODES: [u64; 4] = [6, 36, 38, 39];

#[derive(Default)]
pub(crate) struct MetadataNames {
    pub named_metadata: Vec<String>,
    pub module_flags: Vec<String>,
}

pub(crate) fn read_names(mut block: Block) -> Result<MetadataNames> {
    let (mut names, mut strings, mut next_id) = (MetadataNames::default(), Vec::new(), 0);
    // A flag is a node of three operands, and the second is its key.
    let mut second_operands = HashMap::default();
    while let Some(item) = block.next()? {
        let Item::Record(record) = item else { continue };
        match record.code {
            STRINGS => {
                strings = read_strings(&record)?;
                next_id += strings.len() as u64;
            }
            NAME => names.named_metadata.push(record.to_text()),
            NAMED_NODE if names.named_metadata.last().is_some_and(|name| name == "llvm.module.flags") => {
                for flag in &record.fields {
                    let id: Option<&u64> = second_operands.get(flag);
                    let key = id.and_then(|&id| strings.get((id as usize).checked_sub(1)?));
                    let key = key.with_context(|| format!("missing key in module flag {flag}"))?;
                    names.module_flags.push(String::from_utf8_lossy(key).into_owned());
                }
            }
            code if code == NAMED_NODE || NON_NODE_CODES.contains(&code) => {}
            code => {
                if let (NODE, &[_, key, _]) = (code, &record.fields[..]) {
                    second_operands.insert(next_id, key);
                }
                next_id += 1;
            }
        }
    }
    Ok(names)
}

/// The record fields are the string count and the blob offset of the characters, which follow the lengths.
fn read_strings<'data>(record: &Record<'data>) -> Result<Vec<&'data [u8]>> {
    let mut offset = record.field(1)?;
    let lengths = read_string_lengths(record.blob.range(0, offset)?, record.field(0)?)?;
    let read_string = |length| record.blob.range(offset, length).inspect(|_| offset += length);
    lengths.into_iter().map(read_string).collect()
}
