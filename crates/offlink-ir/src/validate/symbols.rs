//! Checks that each definition exists as often as it must, and is the one that the stock link uses.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::link::{EmittedUnit, Invariant, Link, Occurrence, Provider, SymbolKey, Violation};
use crate::global::Kind;
use crate::manifest::Definition;
use crate::program::SymbolId;
use crate::symbol::SHARED_MEMORY;

impl Link<'_> {
    pub(super) fn check_instances(&self, occurrences: &[Occurrence]) -> Vec<Violation> {
        let mut copies_by_key = indexmap::IndexMap::<_, Vec<_>, foldhash::fast::RandomState>::default();
        for global in occurrences {
            let is_only_called = global.emitted.definition == Definition::Internal
                && global.symbol.kind != Kind::Variable
                && !global.is_observed;
            if !is_only_called && !global.symbol.is_openmp_helper() {
                copies_by_key.entry(self.get_key(global.id)).or_default().push(global);
            }
        }
        let check = |(key, copies): (SymbolKey, Vec<&Occurrence>)| {
            let list_copies =
                |kind| copies.iter().copied().filter(move |copy| copy.emitted.definition == kind);
            let name = if let SymbolKey::Global(name) = key { Some(name) } else { None };
            let is_native = name.is_some_and(|name| self.native_names.contains(name));
            let export_count = list_copies(Definition::Exported).count();
            let is_in_bitcode =
                || name.is_none_or(|name| matches!((self.find_provider)(name), Some(Provider::Bitcode(_))));
            let is_state =
                |copy: &&Occurrence| copy.emitted.is_mutable && copy.symbol.address_space != SHARED_MEMORY;
            let shared_count = usize::from(export_count > 0 || is_native);
            let observed_count = list_copies(Definition::Internal).filter(|copy| copy.is_observed).count();
            let is_declared =
                list_copies(Definition::None).any(|copy| copy.emitted.shared_memory_offset.is_none());
            let invariant = match list_copies(Definition::Internal).filter(is_state).count() {
                _ if export_count > 1 => Invariant::SingleExport,
                0 if observed_count + shared_count > 1 => Invariant::SingleAddress,
                count if count + shared_count > 1 => Invariant::SingleState,
                _ if export_count == 0 && is_declared && is_in_bitcode() => Invariant::SingleExport,
                _ => return None,
            };
            Some(Violation::new(invariant, copies.iter().copied()))
        };
        copies_by_key.into_iter().filter_map(check).collect()
    }

    pub(super) fn check_bindings(&self, occurrences: &[Occurrence], units: &[EmittedUnit]) -> Vec<Violation> {
        let mut hashes_by_module = HashMap::<usize, HashMap<&str, blake3::Hash>>::default();
        let mut is_prevailing = |global: &Occurrence| match (self.find_provider)(&global.symbol.name) {
            Some(Provider::Bitcode(module)) if module == global.id.module => true,
            Some(Provider::Bitcode(module)) => {
                let index = || {
                    self.modules[module].symbols.iter().map(|symbol| (&*symbol.name, symbol.hash)).collect()
                };
                hashes_by_module.entry(module).or_insert_with(index).get(&*global.symbol.name)
                    == Some(&global.symbol.hash)
            }
            // Shared memory has no initial value.
            _ => global.symbol.address_space == SHARED_MEMORY,
        };
        let has_own_aliasee = |alias: &Occurrence| {
            let own = alias.symbol.references.iter().map(|used| SymbolId { index: used.symbol, ..alias.id });
            let emitted = alias.emitted.observed.iter().map(|&member| units[alias.unit].members[member]);
            let hash = |id| self.symbol(id).hash;
            own.map(hash).eq(emitted.map(hash))
        };
        let is_misbound = |global: &&Occurrence| {
            global.emitted.definition != Definition::None
                && (global.symbol.kind == Kind::Alias && !has_own_aliasee(global)
                    || !global.symbol.linkage.is_local() && !is_prevailing(global))
        };
        let misbound = occurrences.iter().filter(is_misbound);
        misbound.map(|global| Violation::new(Invariant::Binding, [global])).collect()
    }

    /// All structors must be in one unit, because each such unit defines the kernel that runs them.
    pub(super) fn check_structors(&self, units: &[EmittedUnit]) -> Option<Violation> {
        let mut expected = Vec::new();
        for (module, summary) in self.modules.iter().enumerate() {
            let prevails = |index: usize| {
                let variable = &summary.symbols[index];
                variable.linkage.is_local()
                    || (self.find_provider)(&variable.name) == Some(Provider::Bitcode(module))
            };
            for entry in summary.structors.iter().filter(|entry| entry.variable.is_none_or(prevails)) {
                expected.push((&entry.list, entry.priority, SymbolId { module, index: entry.function }));
            }
        }
        let emitted = units.iter().flat_map(|unit| {
            let entries = unit.manifest.structors.iter();
            entries.map(|entry| (&entry.list, entry.priority, unit.members[entry.member_index]))
        });
        let normalize = |entries: Vec<(&'_ String, u32, SymbolId)>| {
            let entries = entries.into_iter().sorted_by_key(|&(list, ..)| list);
            Vec::from_iter(entries.map(|(list, priority, id)| (list.clone(), priority, self.get_key(id))))
        };
        let owners = units.iter().positions(|unit| !unit.manifest.structors.is_empty()).collect_vec();
        let symbol = expected.first().map(|&(.., id)| id);
        let is_violated = owners.len() > 1 || normalize(emitted.collect()) != normalize(expected);
        is_violated.then_some(Violation { invariant: Invariant::Structor, symbol, units: owners })
    }

    /// A unique item may describe any code of its module, so that code must be in the unit that has the item.
    pub(super) fn check_unique_items(&self, units: &[EmittedUnit]) -> Vec<Violation> {
        let mut count_differences = BTreeMap::<&String, isize>::new();
        for (name, count) in self.modules.iter().flat_map(|summary| &summary.unique_items) {
            *count_differences.entry(name).or_default() += count.cast_signed();
        }
        for (name, count) in units.iter().flat_map(|unit| &unit.manifest.unique_items) {
            *count_differences.entry(name).or_default() -= count.cast_signed();
        }
        let check = |(name, difference): (&String, isize)| {
            let has_item = |items: &[(String, usize)]| items.iter().any(|(item, _)| item == name);
            let is_affected = |unit: &EmittedUnit| {
                let mut members = unit.members.iter().zip(&unit.manifest.globals);
                has_item(&unit.manifest.unique_items)
                    || members.any(|(id, emitted)| {
                        emitted.definition != Definition::None
                            && self.symbol(*id).kind != Kind::Variable
                            && has_item(&self.modules[id.module].unique_items)
                    })
            };
            let units = units.iter().positions(is_affected).collect_vec();
            (difference != 0 || units.len() > 1).then(|| Violation {
                invariant: Invariant::UniqueItem(name.clone()),
                symbol: None,
                units,
            })
        };
        count_differences.into_iter().filter_map(check).collect()
    }
}
