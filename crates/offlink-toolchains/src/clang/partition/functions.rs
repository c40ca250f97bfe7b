//! Selects the functions that are compiled once, in units of their own, and that other units only declare.
//!
//! No optimization crosses an indirect call, so a function whose address is taken loses nothing by that. A function
//! that is called directly loses nothing in IR if it is never inlined and its arguments are nothing special. But a GPU's
//! code generator also tells a caller which registers its callee uses, and without that the caller may need more stack.
//! So on NVPTX only kernels may call it. On AMDGPU, where kernels also learn its implicit arguments, nothing may.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::target::Device;
use offlink_ir::{Arguments, CallModel, Kind, Program, SHARED_MEMORY, Symbol, SymbolId};

use super::options::PartitionOptions;
use super::reachability::{Reachability, compute_call_closure, compute_closure};
use super::shared_memory::can_fix_addresses;

/// Cheaper function pointer code stays in the merged unit, where it is optimized exactly as in a whole program.
const MIN_ADDRESS_TAKEN_COST: u64 = 100_000;

/// A smaller callee costs less to repeat than a unit does.
const MIN_CALLEE_COST: u64 = 16_000;

#[derive(Default)]
pub struct LinkedFunctions {
    /// A unit that calls one of these directly has its own copy for that, unless it is one of `callees` too.
    pub address_taken: HashSet<SymbolId>,
    pub callees: HashSet<SymbolId>,
    /// The code that can reach a call through a pointer to one of `address_taken`.
    pub indirect_callers: HashSet<SymbolId>,
    /// The variables in shared memory that a function in another unit than the kernel's may use.
    pub shared_variables: HashSet<SymbolId>,
}

impl LinkedFunctions {
    /// `merged` is the code that shares a unit unless the functions whose address is taken are linked.
    pub fn select(
        program: &Program,
        options: &PartitionOptions,
        reachability: &Reachability,
        merged: &HashSet<SymbolId>,
    ) -> Self {
        let live_symbols = || reachability.live.iter().map(|&id| (id, program.symbol(id)));
        let is_shared = |&id: &SymbolId| program.symbol(id).address_space == SHARED_MEMORY;
        let wavefront_sizes = program.modules.iter().flat_map(|module| &module.wavefront_sizes);
        if live_symbols().any(|(_, symbol)| symbol.has_block_address)
            || wavefront_sizes.unique().count() > 1
            || options.native_references.iter().any(is_shared)
        {
            return Self::default();
        }
        let pointees =
            reachability.code_pointers.iter().map(|pointer| program.resolve_aliasee(pointer.target));
        let pointees: HashSet<_> = pointees.filter(|&id| (options.prevails)(id)).collect();
        let pointer_code = compute_call_closure(program, pointees.iter().copied());
        let sizes = pointer_code.iter().map(|&id| program.symbol(id));
        let cost: u64 = sizes.filter(|symbol| symbol.kind == Kind::Function).map(|symbol| symbol.size).sum();

        let mut linked = Self::default();
        if cost >= MIN_ADDRESS_TAKEN_COST {
            let calls = live_symbols().filter(|(_, symbol)| symbol.has_indirect_call).map(|(id, _)| id);
            linked.indirect_callers = list_callers(program, reachability, calls);
            linked.address_taken = pointees.clone();
        }
        if options.device != Device::Amdgpu {
            let is_free = |id: &SymbolId| {
                !linked.address_taken.is_empty() || !merged.contains(id) && !pointees.contains(id)
            };
            linked.callees = select_callees(program, options, reachability).filter(is_free).collect();
        }
        if options.device == Device::Nvptx && !linked.callees.is_empty() {
            let is_out_of_line = |(id, symbol): &(_, &Symbol)| {
                symbol.kind == Kind::Function && !symbol.may_be_inlined() || pointees.contains(id)
            };
            let references = live_symbols().filter(is_out_of_line).flat_map(|(id, _)| program.references(id));
            let calls = references
                .filter(|&(_, observes_address)| !observes_address)
                .map(|(id, _)| program.resolve(id));
            linked.callees = &linked.callees - &compute_call_closure(program, calls);
        }
        if options.call_model != CallModel::Unrestricted && !linked.is_empty() {
            let code = compute_call_closure(program, linked.callees.iter().copied());
            linked.shared_variables = code.into_iter().chain(pointer_code).filter(is_shared).collect();
        }
        let needs_addresses = options.call_model == CallModel::Probed && !linked.shared_variables.is_empty();
        let callers = linked.indirect_callers.iter().chain(&linked.address_taken).copied();
        if needs_addresses
            && !can_fix_addresses(program, reachability, &compute_call_closure(program, callers))
        {
            return Self::default();
        }
        linked
    }

    pub fn is_empty(&self) -> bool {
        self.address_taken.is_empty() && self.callees.is_empty()
    }

    pub fn list_all(&self) -> impl Iterator<Item = SymbolId> {
        self.address_taken.union(&self.callees).copied()
    }

    pub fn contains(&self, id: SymbolId) -> bool {
        self.address_taken.contains(&id) || self.callees.contains(&id)
    }

    /// Whether a reference to `id` from another unit is to a declaration.
    pub fn is_declared(&self, program: &Program, id: SymbolId, observes_address: bool) -> bool {
        match program.symbol(id).kind {
            Kind::Alias => self.contains(program.resolve_aliasee(id)),
            Kind::Function => {
                self.callees.contains(&id) || observes_address && self.address_taken.contains(&id)
            }
            Kind::Kernel | Kind::Variable => false,
        }
    }
}

/// Returns `functions`, and all code that reaches one of them by direct calls.
fn list_callers(
    program: &Program,
    reachability: &Reachability,
    functions: impl Iterator<Item = SymbolId>,
) -> HashSet<SymbolId> {
    let mut callers = HashMap::<_, Vec<_>>::default();
    for &caller in &reachability.live {
        for (callee, _) in program.references(caller).filter(|&(_, observes_address)| !observes_address) {
            callers.entry(program.resolve(callee)).or_default().push(caller);
        }
    }
    compute_closure(functions, |id, worklist| worklist.extend(callers.get(&id).into_iter().flatten()))
}

/// Returns the large `noinline` functions that interprocedural optimization would not change.
fn select_callees(
    program: &Program,
    options: &PartitionOptions,
    reachability: &Reachability,
) -> impl Iterator<Item = SymbolId> {
    let is_candidate = |&id: &SymbolId| {
        let symbol = program.symbol(id);
        let is_large = symbol.is_noinline && symbol.size >= MIN_CALLEE_COST;
        is_large && !symbol.has_removable_parameter && !symbol.is_openmp_helper() && (options.prevails)(id)
    };
    let calls = reachability.live.iter().flat_map(|&caller| {
        let calls = program.symbol(caller).calls.iter();
        calls.map(move |call| (program.resolve(SymbolId { index: call.callee, ..caller }), &call.arguments))
    });
    let calls = calls.filter(|(callee, _)| is_candidate(callee)).into_group_map();
    let is_specialized = |calls: &[&Arguments]| {
        calls.iter().copied().fold(calls[0].clone(), Arguments::intersect).allows_specialization()
    };
    calls.into_iter().filter(move |(_, calls)| !is_specialized(calls)).map(|(callee, _)| callee)
}
