//! What the planner is told of the link around the bitcode.

use foldhash::HashSet;
use offlink_formats::target::Device;
use offlink_ir::{CallModel, SymbolId};

/// Each resolved call can reveal another. After this many rounds, all function pointer code is in the merged unit.
const MAX_DEVIRTUALIZATION_COUNT: usize = 3;

/// What to do with a kernel that no device code refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelDisposition {
    Compile,
    Discard,
    /// It cannot be launched, but its object registers it, so the image needs something by its name.
    Stub,
}

pub struct PartitionOptions<'a> {
    pub device: Device,
    pub is_per_object: bool,
    /// Whether the program is one module that has not been optimized. Its `linkonce` globals then keep that linkage.
    pub is_compile: bool,
    /// Whether the stock linker compiles every unit, and not a worker.
    pub uses_linker_lto: bool,
    /// How many parts the stock link divides its code generation into.
    pub stock_partition_count: usize,
    /// How calls between units are supported, if the plan has any.
    pub call_model: CallModel,
    pub disposition: &'a (dyn Fn(SymbolId) -> KernelDisposition + Sync),
    /// Whether this is the definition that the link uses, and not one that compiled code overrides.
    pub prevails: &'a (dyn Fn(SymbolId) -> bool + Sync),
    /// The symbols that code without bitcode defines or refers to.
    pub native_references: HashSet<SymbolId>,
    /// The symbols that the device linker may also find in an archive of the host's.
    pub archive_definitions: HashSet<SymbolId>,
    pub corrections: &'a Corrections,
}

impl PartitionOptions<'_> {
    pub(super) fn may_link_functions(&self) -> bool {
        self.call_model != CallModel::WithinUnit
            && !self.is_per_object
            && self.corrections.devirtualization_count < MAX_DEVIRTUALIZATION_COUNT
    }
}

/// What earlier partitions of the same link have shown to be necessary.
#[derive(Default)]
pub struct Corrections {
    /// These, and all that use them, are in the merged unit.
    pub merged: HashSet<SymbolId>,
    /// The code generator calls these, though no IR does.
    pub library_calls: HashSet<SymbolId>,
    /// Roots whose indirect calls the optimizer has resolved, and the linked functions that they call. They share a unit.
    pub devirtualized: HashSet<SymbolId>,
    /// How many times `devirtualized` has grown.
    pub devirtualization_count: usize,
    /// One for each partition that was invalid.
    pub reasons: Vec<String>,
}
