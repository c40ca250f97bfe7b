//! An image, and its tables.
//!
//! libgomp pairs host and device by position. So an image's tables and the host's are both written from one list,
//! [`Image::entries`], in which each entry says where its host half is.

use offlink_core::ModuleId;
use offlink_formats::gcc::{REQUIRES_REVERSE_OFFLOAD, Table};
use serde::{Deserialize, Serialize};

use super::object::{IrModule, IrModules};

/// One list for each [`Table`].
pub type EntryTables = [Vec<TableEntry>; 3];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Image {
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    pub architecture: String,
    /// Those of every module that the host has too.
    pub entries: EntryTables,
    /// The bits of its `requires` clauses.
    pub requires: u32,
    /// The variables that the program sets before it registers the image, unless its user has.
    pub environment: Vec<(String, String)>,
    pub messages: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TableEntry {
    /// Its name in the image's tables.
    pub name: String,
    /// Its name in the program, if other objects may define it too.
    pub shared_name: Option<String>,
    pub module: ModuleId,
    /// Its index among the module's entries.
    pub position: usize,
    /// Whether an earlier entry stands for the same variable or function.
    pub is_duplicate: bool,
    /// `None` for a function, and for a `link` variable, which is a pointer on the device.
    pub size: Option<u64>,
    /// OpenACC's gangs, workers and vector length.
    pub dimensions: [u32; 3],
    /// AMD's scalar and vector registers.
    pub registers: [u32; 2],
    /// A function's declaration in PTX, or the text by which the CPU device names a kernel.
    pub description: String,
    /// Its offset in an image for the CPU.
    pub address: u64,
}

impl Image {
    pub fn list_registered(&self, table: Table) -> impl Iterator<Item = &TableEntry> {
        self.entries[table as usize].iter().filter(|entry| !entry.is_duplicate)
    }

    pub fn count_registered(&self, table: Table) -> usize {
        self.list_registered(table).count()
    }

    /// Whether its architecture cannot do what its `requires` clauses ask for.
    pub fn is_unusable(&self) -> bool {
        self.requires & REQUIRES_REVERSE_OFFLOAD != 0 && self.architecture == "sm_30"
    }

    /// Only reverse offload needs the addresses of kernels.
    pub fn has_table_in_image(&self, table: Table) -> bool {
        self.list_registered(table).next().is_some()
            && (table != Table::Kernels || self.requires & REQUIRES_REVERSE_OFFLOAD != 0)
    }
}

impl TableEntry {
    pub fn from_name(name: &str) -> Self {
        Self { name: name.to_owned(), shared_name: Some(name.to_owned()), ..Self::default() }
    }

    /// A region that the device runs on the host. The device names it by its address.
    pub fn is_reverse_offload(&self) -> bool {
        self.name.split(['.', '$']).skip(1).any(|part| part == "nohost")
    }
}

/// Returns the module and position of each entry, as `lto1` and linkers concatenate the tables of `modules`.
pub fn list_positions<'a>(
    modules: impl Iterator<Item = &'a IrModule<'a>>,
    table: Table,
) -> impl Iterator<Item = (ModuleId, usize)> {
    let counts = modules.map(move |module| module.ir.entry_counts[table as usize]).enumerate();
    counts.flat_map(|(index, count)| (0..count).map(move |position| (index.into(), position)))
}

/// Keeps the entries that have a host half, and marks those that repeat a variable or a function.
pub fn merge_entries(mut entries: Vec<TableEntry>, modules: &IrModules) -> Vec<TableEntry> {
    let mut seen = foldhash::HashSet::default();
    entries.retain(|entry| modules[entry.module].is_in_host_link());
    for entry in &mut entries {
        entry.is_duplicate = entry.shared_name.as_ref().is_some_and(|name| !seen.insert(name));
    }
    entries
}
