//! The offload entry tables of a file's host code.

use anyhow::{Context, Result};
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::entry::{self, Kind};
use offlink_formats::gcc::{self, Table};
use offlink_formats::note::{self, LinkNote};
use offlink_formats::target::Language;
use serde::Serialize;

use crate::input_file::InputFile;

#[derive(Serialize)]
pub struct HostTable {
    /// The section name, or `offlink` for a table that a [`LinkNote`] describes.
    pub source: String,
    pub language: String,
    /// The layout version. `None` if the file does not record it.
    pub version: Option<u16>,
    #[serde(rename = "entries")]
    pub entry_count: u64,
    /// The [`LinkNote`] version, for a table that offlink wrote.
    #[serde(rename = "stamp_version")]
    pub note_version: Option<u32>,
    pub target: Option<String>,
}

pub fn read(file: &InputFile) -> Result<Vec<HostTable>> {
    file.parse_elf().map_or(Ok(Vec::new()), |elf| read_elf(&elf)).with_context(|| file.name.clone())
}

fn read_elf(elf: &Elf) -> Result<Vec<HostTable>> {
    let new_table = |source: &[u8], language: Language, version, entry_count| {
        let (source, language) = (String::from_utf8_lossy(source).into_owned(), language.to_string());
        HostTable { source, language, version, entry_count, note_version: None, target: None }
    };
    let mut tables = Vec::new();
    for section in elf.sections() {
        let mut entries = entry::read_attributes(elf, section)?;
        entries.retain(|(_, attributes)| attributes.kind() != Kind::Requires);
        let counts = entries.iter().counts_by(|(layout, attributes)| (attributes.language, *layout));
        for ((language, layout), count) in counts.into_iter().sorted() {
            tables.push(new_table(section.name, language, Some(layout as u16), count as u64));
        }
        let gcc_table = Table::ALL.into_iter().find(|table| table.section().as_bytes() == section.name);
        if let Some(table) = gcc_table.filter(|_| section.size() > 0) {
            let has_ir =
                elf.is_relocatable() && elf.find_section(&format!("{}.opts", gcc::IR_PREFIX)).is_some();
            let version = has_ir.then(|| gcc::Code::read(elf)).transpose()?.map(|code| code.version);
            tables.push(new_table(
                section.name,
                Language::Gomp,
                version,
                section.size() / table.entry_size(),
            ));
        }
    }
    for table in LinkNote::read_all(elf)?.into_iter().flat_map(|note| note.tables) {
        let target = Some(if table.architecture.is_empty() { table.triple } else { table.architecture });
        let table = new_table(b"offlink", table.language, Some(table.layout), table.entry_count.into());
        tables.push(HostTable { note_version: Some(note::VERSION), target, ..table });
    }
    Ok(tables)
}
