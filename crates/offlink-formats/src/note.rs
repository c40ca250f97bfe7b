//! The ELF note that lists the tables that offlink wrote into a file. `docs/tables.md` specifies it.

use anyhow::{Context, Result, bail};

use crate::bytes::{Fields, pad_to};
use crate::elf::{Elf, write_note};
use crate::target::Language;

pub const SECTION: &str = ".note.offlink";
/// Contains the id of a [`LinkNote`], then a pointer to each image and each entry that the link registers.
pub const DIRECTORY_SECTION: &str = ".offlink.directory";

pub const VERSION: u32 = 1;
const OWNER: &str = "offlink";
const NOTE_TYPE: u32 = 0x4c46_464f;

#[derive(Clone, Debug, PartialEq)]
pub struct LinkNote {
    /// Distinguishes this link's directory from those of `-r` objects in the same file.
    pub id: u64,
    pub tables: Vec<Table>,
}

/// One image, and the table that is registered with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub language: Language,
    /// The version of the entry layout that is passed to the runtime.
    pub layout: u16,
    pub entry_count: u32,
    pub triple: String,
    pub architecture: String,
}

impl LinkNote {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut contents = Vec::new();
        contents.extend(VERSION.to_le_bytes());
        contents.extend((self.tables.len() as u32).to_le_bytes());
        contents.extend(self.id.to_le_bytes());
        for table in &self.tables {
            contents.extend(table.language.kind().to_le_bytes());
            contents.extend(table.layout.to_le_bytes());
            contents.extend(table.entry_count.to_le_bytes());
            contents.extend(format!("{}\0{}\0", table.triple, table.architecture).bytes());
            pad_to(&mut contents, 4);
        }
        write_note(OWNER, NOTE_TYPE, &contents)
    }

    /// A file has one note for each offlink link that contributed to it.
    pub fn read_all(elf: &Elf) -> Result<Vec<Self>> {
        let mut notes = Vec::new();
        for section in elf.sections() {
            for contents in elf.notes(section, OWNER, NOTE_TYPE)? {
                let version = contents.integer(0, 4).context("malformed offlink note")?;
                if version != u64::from(VERSION) {
                    bail!("unsupported offlink note version {version}, expected {VERSION}; upgrade offlink");
                }
                notes.push(Self::parse(contents).context("malformed offlink note")?);
            }
        }
        Ok(notes)
    }

    fn parse(contents: &[u8]) -> Result<Self> {
        let mut tables = Vec::new();
        let mut offset = 16;
        for _ in 0..contents.integer(4, 4)? {
            let triple = contents.c_string(offset + 8)?;
            let architecture = contents.c_string(offset + 9 + triple.len() as u64)?;
            tables.push(Table {
                language: Language::from_kind(contents.integer(offset, 2)?)
                    .with_context(|| format!("unsupported offload kind at offset {offset:#x}"))?,
                layout: contents.integer(offset + 2, 2)? as u16,
                entry_count: contents.integer(offset + 4, 4)? as u32,
                triple: str::from_utf8(triple)?.to_owned(),
                architecture: str::from_utf8(architecture)?.to_owned(),
            });
            offset += (10 + triple.len() + architecture.len()).next_multiple_of(4) as u64;
        }
        Ok(Self { id: contents.integer(8, 8)?, tables })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Existing binaries contain these bytes, so the encoding must not change.
    #[test]
    fn version_1_encoding_is_stable() {
        let expected = b"\x08\0\0\0\x34\0\0\0OFFLofflink\0\x01\0\0\0\x01\0\0\0\x07\0\0\0\0\0\0\0\
                         \x04\0\x01\0\x03\0\0\0amdgcn-amd-amdhsa\0gfx90a\0\0\0\0";
        let (triple, architecture) = ("amdgcn-amd-amdhsa".into(), "gfx90a".into());
        let table = Table { language: Language::Hip, layout: 1, entry_count: 3, triple, architecture };
        let note = LinkNote { id: 7, tables: vec![table] };
        assert_eq!(note.to_bytes(), expected);
        assert_eq!(LinkNote::parse(&expected[20..]).unwrap(), note);
    }
}
