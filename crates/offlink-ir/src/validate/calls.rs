//! Checks that a GPU kernel's registers and shared memory cover every function that it may call.

use foldhash::HashMap;
use itertools::Itertools;

use super::link::{CallModel, EmittedUnit, Invariant, Link, Occurrence, Provider, SymbolKey, Violation};
use crate::global::Kind;
use crate::manifest::Definition;

/// The globals of each unit, by member index.
type Members<'a> = HashMap<usize, &'a [Occurrence<'a>]>;

impl Occurrence<'_> {
    /// Whether it is a function that another unit could call.
    fn is_entry(&self) -> bool {
        matches!(self.symbol.kind, Kind::Function | Kind::Alias)
            && match self.emitted.definition {
                Definition::None => false,
                Definition::Internal => self.is_observed && !self.symbol.is_openmp_helper(),
                Definition::Exported | Definition::LinkOnce => true,
            }
    }

    fn is_declared_function(&self) -> bool {
        self.emitted.definition == Definition::None && self.symbol.kind == Kind::Function
    }
}

/// Returns the variables in shared memory that `function` reaches by direct calls.
fn list_shared_variables<'a>(members: &Members<'a>, function: &Occurrence) -> Vec<&'a Occurrence<'a>> {
    function.emitted.closure.shared_variables.iter().map(|&index| &members[&function.unit][index]).collect()
}

impl<'a> Link<'a> {
    pub(super) fn check_calls(&self, occurrences: &'a [Occurrence], units: &[EmittedUnit]) -> Vec<Violation> {
        let by_unit = occurrences.chunk_by(|first, second| first.unit == second.unit);
        let members = &by_unit.map(|globals| (globals[0].unit, globals)).collect();
        let entries = occurrences.iter().filter(|global| global.is_entry()).collect_vec();
        let callee_variables = entries.iter().flat_map(|entry| list_shared_variables(members, entry));
        let callee_variables =
            callee_variables.map(|variable| (self.get_key(variable.id), variable)).collect();
        let mut violations = match self.call_model {
            CallModel::Unrestricted => return Vec::new(),
            CallModel::WithinUnit => return Vec::from_iter(self.check_single_unit(occurrences, entries)),
            CallModel::Linker => self.check_single_instances(occurrences, &callee_variables),
            CallModel::Probed => {
                let is_unprobed = |entry: &&Occurrence| !units[entry.unit].manifest.has_probe;
                let calls_directly = |caller: &&Occurrence| {
                    let mut callees = caller.emitted.closure.declared_callees.iter();
                    callees.any(|&index| members[&caller.unit][index].symbol.is_defined)
                };
                let uncovered = entries.iter().copied().filter(is_unprobed);
                let uncovered = uncovered.chain(occurrences.iter().filter(calls_directly));
                let is_misplaced =
                    |code: &&Occurrence| !self.has_valid_frame(members, code, &callee_variables);
                let misplaced = occurrences.iter().filter(is_misplaced);
                (uncovered.map(|global| Violation::new(Invariant::CallWithinUnit, [global])))
                    .chain(misplaced.map(|global| Violation::new(Invariant::SharedMemoryLayout, [global])))
                    .collect()
            }
        };
        // Nothing is known of the calls that code without bitcode makes.
        let calls_native = |global: &&Occurrence| {
            global.is_declared_function()
                && (self.find_provider)(&global.symbol.name) == Some(Provider::Native)
        };
        let native_calls = occurrences.iter().filter(calls_native);
        violations.extend(native_calls.map(|global| Violation::new(Invariant::CallWithinUnit, [global])));
        violations
    }

    fn check_single_unit(&self, occurrences: &[Occurrence], entries: Vec<&Occurrence>) -> Option<Violation> {
        let is_exit = |global: &&Occurrence| {
            global.emitted.has_indirect_call
                || global.is_declared_function() && (self.find_provider)(&global.symbol.name).is_some()
        };
        entries.first()?;
        let exits = occurrences.iter().filter(is_exit);
        let violation = Violation::new(Invariant::CallWithinUnit, entries.into_iter().chain(exits));
        (violation.units.len() > 1).then_some(violation)
    }

    /// The linker allocates each definition separately, so a variable that a callee uses must have only one.
    fn check_single_instances(
        &self,
        occurrences: &[Occurrence],
        callee_variables: &HashMap<SymbolKey, &Occurrence>,
    ) -> Vec<Violation> {
        let definitions = occurrences.iter().filter(|global| global.emitted.definition != Definition::None);
        let definitions =
            definitions.filter(|global| callee_variables.contains_key(&self.get_key(global.id)));
        let repeated = definitions.duplicates_by(|global| self.get_key(global.id));
        repeated.map(|global| Violation::new(Invariant::SharedMemoryLayout, [global])).collect()
    }

    /// Whether the shared memory that `code` uses is where the other units expect it.
    fn has_valid_frame(
        &self,
        members: &Members<'a>,
        code: &Occurrence,
        callee_variables: &HashMap<SymbolKey, &'a Occurrence<'a>>,
    ) -> bool {
        let get_address = |variable: &Occurrence| variable.emitted.shared_memory_offset;
        let get_size = |variable: &Occurrence| variable.symbol.layout.map(|layout| layout.size);
        let calls_indirectly = code.emitted.closure.has_indirect_call;
        let mut variables = list_shared_variables(members, code);
        if code.symbol.kind == Kind::Kernel {
            // LLVM puts the dynamic variables of a kernel after its frame. Those of a function, it cannot.
            variables.retain(|variable| get_size(variable) != Some(0));
        }
        variables.extend(callee_variables.values().filter(|_| calls_indirectly));
        let has_fixed_variable = || members[&code.unit].iter().any(|global| get_address(global).is_some());
        let is_linked = !callee_variables.is_empty() && (calls_indirectly || code.is_entry());
        if variables.is_empty() || !is_linked && !has_fixed_variable() {
            return true;
        }
        let placements = variables.into_iter().map(|variable| {
            let (address, key) = (get_address(variable)?, self.get_key(variable.id));
            let is_agreed =
                callee_variables.get(&key).is_none_or(|other| get_address(other) == Some(address));
            let is_aligned = address.is_multiple_of(variable.symbol.layout?.alignment);
            (is_agreed && is_aligned).then_some((key, (address, address + get_size(variable)?)))
        });
        let Some(placements) = placements.collect::<Option<HashMap<_, _>>>() else { return false };
        let frame_size = code.emitted.shared_memory_offset.unwrap_or(0);
        let frame_end = (code.symbol.kind == Kind::Kernel).then_some((frame_size, frame_size));
        let ranges = placements.into_values().sorted().chain(frame_end);
        ranges.tuple_windows().all(|((_, end), (next_start, _))| end <= next_start)
    }
}
