//! Chooses the addresses of shared memory on AMDGPU, for kernels that call functions in other units.
//!
//! The variables that such functions use are first in every such kernel's frame. The kernel's own follow, or fill gaps.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_ir::{
    FixedVariable, KernelUnit, Kind, Layout, Program, SHARED_MEMORY, SharedMemoryFrame, SymbolId, UnitLinkage,
};

use super::reachability::{Reachability, compute_call_closure};

/// LLVM raises a variable's alignment up to this, so that it can use the widest loads.
const MAX_IMPLICIT_ALIGNMENT: u64 = 16;

type Addresses = HashMap<SymbolId, Range<u64>>;

/// The addresses of the variables that functions use across units.
#[derive(Default)]
pub struct CalleeFrame {
    addresses: Addresses,
}

/// Whether each variable in `closure` has a known size, and is used only in ways that a fixed address supports.
pub fn can_fix_addresses(
    program: &Program,
    reachability: &Reachability,
    closure: &HashSet<SymbolId>,
) -> bool {
    closure.iter().filter(|&&id| program.symbol(id).address_space == SHARED_MEMORY).all(|&id| {
        let symbol = program.symbol(id);
        // A function finds a dynamic variable through a table of all kernels.
        let is_supported_user = |user: SymbolId| match program.symbol(user).kind {
            Kind::Kernel => true,
            Kind::Function => is_static(program, id) || !closure.contains(&user),
            Kind::Variable | Kind::Alias => false,
        };
        symbol.layout.is_some() && !symbol.is_constant && reachability.list_users(id).all(is_supported_user)
    })
}

fn is_static(program: &Program, id: SymbolId) -> bool {
    let symbol = program.symbol(id);
    symbol.address_space == SHARED_MEMORY && symbol.layout.is_some_and(|layout| layout.size > 0)
}

fn get_layout(program: &Program, id: SymbolId) -> Layout {
    let Layout { size, alignment } = program.symbol(id).layout.expect("checked by can_fix_addresses");
    Layout { size, alignment: alignment.max(size.min(MAX_IMPLICIT_ALIGNMENT).next_power_of_two()) }
}

/// Gives each of `variables` the lowest address at which it overlaps no variable that it `conflicts` with.
fn allocate(
    program: &Program,
    addresses: &mut Addresses,
    variables: impl Iterator<Item = SymbolId>,
    conflicts: impl Fn(SymbolId, SymbolId) -> bool,
) {
    let get_order = |&id: &SymbolId| {
        let Layout { size, alignment } = get_layout(program, id);
        (Reverse(alignment), Reverse(size), &program.symbol(id).name, id)
    };
    for id in variables.sorted_by_key(get_order) {
        let (Layout { size, alignment }, mut start) = (get_layout(program, id), 0);
        let occupied = addresses.iter().filter(|&(&other, _)| conflicts(id, other)).map(|(_, range)| range);
        for range in occupied.sorted_by_key(|range| range.start) {
            if start + size > range.start {
                start = start.max(range.end.next_multiple_of(alignment));
            }
        }
        addresses.insert(id, start..start + size);
    }
}

impl CalleeFrame {
    pub fn new(program: &Program, variables: &HashSet<SymbolId>) -> Self {
        let mut addresses = Addresses::default();
        allocate(program, &mut addresses, variables.iter().copied(), |_, _| true);
        Self { addresses }
    }

    /// Returns the variables in order of address.
    pub fn list_variables(&self) -> impl Iterator<Item = SymbolId> {
        self.addresses.iter().sorted_by_key(|(_, range)| range.start).map(|(&id, _)| id)
    }

    /// Fixes every static variable of `unit`, because LLVM rejects a module in which only some are fixed.
    pub fn fix_addresses(
        &self,
        program: &Program,
        unit: &mut KernelUnit,
        indirect_callers: &HashSet<SymbolId>,
    ) {
        let ids = unit.members.iter().map(|member| program.resolve(member.id)).collect_vec();
        let variables = ids.iter().positions(|&id| is_static(program, id)).collect_vec();
        let list_frame_variables = |kernel: SymbolId| {
            let mut used = compute_call_closure(program, [kernel]);
            used.extend(self.addresses.keys().filter(|_| indirect_callers.contains(&kernel)));
            variables.iter().copied().filter(|&index| used.contains(&ids[index])).collect_vec()
        };
        let kernels = ids.iter().positions(|&id| program.symbol(id).kind == Kind::Kernel);
        let frames = kernels.map(|index| (index, list_frame_variables(ids[index]))).collect_vec();
        let conflicts = |first, second| {
            let contains = |frame: &[usize], id| frame.iter().any(|&index| ids[index] == id);
            frames.iter().any(|(_, frame)| contains(frame, first) && contains(frame, second))
        };
        let mut addresses = self.addresses.clone();
        let own = variables.iter().map(|&index| ids[index]).filter(|id| !self.addresses.contains_key(id));
        allocate(program, &mut addresses, own, conflicts);

        for member_index in variables {
            let id = ids[member_index];
            let (address, alignment) = (addresses[&id].start, get_layout(program, id).alignment);
            unit.members[member_index].linkage = UnitLinkage::Declared;
            unit.fixed_variables.push(FixedVariable { member_index, address, alignment });
        }
        let frames = frames.into_iter().filter_map(|(member_index, variables)| {
            let size = variables.iter().map(|&index| addresses[&ids[index]].end).max()?;
            Some(SharedMemoryFrame { member_index, size, variables })
        });
        unit.frames = frames.collect();
    }
}
