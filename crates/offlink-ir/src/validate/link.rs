//! The input and the output of validation.

use foldhash::HashSet;
use itertools::Itertools;

use crate::global::{Kind, UnitLinkage};
use crate::manifest::{EmittedGlobal, Manifest};
use crate::program::SymbolId;
use crate::summary::Summary;
use crate::symbol::Symbol;
use crate::unit::KernelUnit;

/// The input that provides the prevailing definition of a name.
#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    /// The module of this index.
    Bitcode(usize),
    /// An object without bitcode.
    Native,
}

/// The link that a partition is for.
pub struct Link<'a> {
    pub modules: &'a [Summary],
    pub find_provider: &'a dyn Fn(&str) -> Option<Provider>,
    /// The names that objects without bitcode define or refer to.
    pub native_names: &'a HashSet<&'a str>,
    pub call_model: CallModel,
}

/// How a kernel's registers and shared memory come to cover its callees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallModel {
    /// They need not, as on a CPU.
    Unrestricted,
    /// The code generator sees all callees, so no call may leave its unit.
    WithinUnit,
    /// The device linker follows the call graph, as `nvlink` does.
    Linker,
    /// Variables have fixed addresses, and each indirect caller gets the registers that the units' probes report.
    Probed,
}

pub struct EmittedUnit<'a> {
    /// The symbol that each global of the manifest was copied from.
    pub members: Vec<SymbolId>,
    pub manifest: &'a Manifest,
}

impl<'a> EmittedUnit<'a> {
    /// The stub of a dead kernel has none of the program's code, and is excluded.
    pub fn list_all(units: &[KernelUnit], manifests: impl IntoIterator<Item = &'a Manifest>) -> Vec<Self> {
        let from_unit = |(unit, manifest): (&KernelUnit, _)| {
            let members = unit.members.iter().filter(|member| member.linkage != UnitLinkage::Trap);
            Self { members: members.map(|member| member.id).collect(), manifest }
        };
        units.iter().zip(manifests).map(from_unit).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Invariant {
    SingleState,
    SingleAddress,
    /// Code that is entered from another unit would get its own shared memory, and too few registers.
    CallWithinUnit,
    /// A caller and a callee in another unit agree on where each variable is, and no two variables overlap.
    SharedMemoryLayout,
    Binding,
    /// A declared symbol, which bitcode defines, is exported by exactly one unit.
    SingleExport,
    Structor,
    UniqueItem(String),
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub invariant: Invariant,
    pub symbol: Option<SymbolId>,
    /// The indices of the affected units.
    pub units: Vec<usize>,
}

/// One symbol of the program, however many modules have a copy of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SymbolKey<'a> {
    Local(SymbolId),
    Global(&'a str),
}

/// A global in one unit.
#[derive(Clone, Copy)]
pub(super) struct Occurrence<'a> {
    pub unit: usize,
    pub id: SymbolId,
    pub symbol: &'a Symbol,
    pub emitted: &'a EmittedGlobal,
    /// Whether code or data of this unit observes its address.
    pub is_observed: bool,
}

impl Violation {
    pub(super) fn new<'a>(
        invariant: Invariant,
        occurrences: impl IntoIterator<Item = &'a Occurrence<'a>>,
    ) -> Self {
        let (symbols, units): (Vec<_>, Vec<_>) =
            occurrences.into_iter().map(|global| (global.id, global.unit)).unzip();
        Self { invariant, symbol: symbols.first().copied(), units: units.into_iter().unique().collect() }
    }
}

impl<'a> Link<'a> {
    pub(super) fn symbol(&self, id: SymbolId) -> &'a Symbol {
        &self.modules[id.module].symbols[id.index]
    }

    pub(super) fn get_key(&self, id: SymbolId) -> SymbolKey<'a> {
        let symbol = self.symbol(id);
        if symbol.linkage.is_local() { SymbolKey::Local(id) } else { SymbolKey::Global(&symbol.name) }
    }

    pub(super) fn list_occurrences(&self, index: usize, unit: &EmittedUnit<'a>) -> Vec<Occurrence<'a>> {
        let occurrence = |(&id, emitted)| Occurrence {
            unit: index,
            id,
            symbol: self.symbol(id),
            emitted,
            is_observed: false,
        };
        let mut occurrences = unit.members.iter().zip(&unit.manifest.globals).map(occurrence).collect_vec();
        for user in 0..occurrences.len() {
            let Occurrence { symbol, emitted, is_observed, .. } = occurrences[user];
            // Users precede what they use, and an alias has the address of its aliasee.
            if !symbol.is_openmp_descriptor && (symbol.kind != Kind::Alias || is_observed) {
                emitted.observed.iter().for_each(|&used| occurrences[used].is_observed = true);
            }
        }
        occurrences
    }
}
