//! What the optimizer made of a plan, as the undefined symbols of its compiled units show.

use std::iter::{chain, zip};

use foldhash::HashSet;
use itertools::Itertools;
use offlink_ir::{KernelUnit, Manifest, Program, SymbolId, UnitLinkage};
use serde::{Deserialize, Serialize};
use typed_index_collections::TiSlice;

use super::planner::{Plan, UnitId};

#[derive(Clone, Serialize, Deserialize)]
pub struct CompiledUnit {
    pub manifest: Manifest,
    /// The index of each member that its machine code refers to and does not define.
    pub imported_members: Vec<usize>,
}

impl CompiledUnit {
    fn list_imports(&self, program: &Program, unit: &KernelUnit) -> impl Iterator<Item = SymbolId> {
        self.imported_members.iter().map(|&index| program.resolve(unit.members[index].id))
    }
}

impl Plan {
    /// A unit that calls through pointers and imports a function has learned the value of a pointer, and the stock link
    /// could inline that call. Returns each such caller and function.
    pub fn list_devirtualized(
        &self,
        program: &Program,
        compiled: &TiSlice<UnitId, CompiledUnit>,
    ) -> Vec<SymbolId> {
        let is_pointee =
            |id: &SymbolId| self.linked.address_taken.contains(id) && !self.linked.callees.contains(id);
        let mut symbols = Vec::new();
        for (unit, compiled) in zip(&self.units, compiled) {
            let callers = compiled.manifest.list_indirect_callers().map(|index| &unit.members[index]);
            let roots = callers.filter(|member| member.linkage == UnitLinkage::Exported);
            let roots = roots.map(|member| program.resolve(member.id)).collect_vec();
            let callees = compiled.list_imports(program, unit).filter(is_pointee).collect_vec();
            if !roots.is_empty() && !callees.is_empty() {
                symbols.extend(chain(roots, callees));
            }
        }
        symbols
    }

    /// Returns the discardable units that no other unit needs.
    pub fn list_discarded_units(
        &self,
        program: &Program,
        compiled: &TiSlice<UnitId, CompiledUnit>,
    ) -> Vec<UnitId> {
        let imports =
            zip(&self.units, compiled).flat_map(|(unit, compiled)| compiled.list_imports(program, unit));
        let imports: HashSet<_> = imports.collect();
        let is_unused = |&id: &UnitId| !imports.contains(&self.units[id].members[0].id);
        self.discardable_units.iter().copied().filter(is_unused).collect()
    }
}
