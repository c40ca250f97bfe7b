//! Decides how each symbol that a unit reaches appears in it.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::target::Device;
use offlink_ir::{
    CallModel, KernelUnit, Kind, Linkage, Program, SHARED_MEMORY, Symbol, SymbolId, UnitLinkage, UnitStructor,
};
use rayon::prelude::*;

use super::functions::LinkedFunctions;
use super::options::PartitionOptions;
use super::reachability::Reachability;
use super::shared_memory::CalleeFrame;

/// NVIDIA's constant bank, in which copies would add up against 64 KB.
const CONSTANT_BANK: u32 = 4;

/// A constant whose text is longer has one owner, so that the image does not swell.
const MAX_COPIED_CONSTANT_SIZE: u64 = 16_384;

/// In bytes of memory.
const MAX_LINK_ONCE_COPY_SIZE: u64 = 1024;

/// An element of `llvm.global_ctors` or `llvm.global_dtors`.
pub struct Structor {
    pub list: String,
    pub priority: u32,
    pub function: SymbolId,
}

/// The symbols that a unit is built around.
#[derive(Default)]
pub struct Group {
    /// It exports these.
    pub roots: Vec<SymbolId>,
    /// It keeps these, though no IR may refer to them.
    pub retained: Vec<SymbolId>,
    pub structors: Vec<Structor>,
    pub file_scopes: Vec<usize>,
    pub merged_modules: Vec<usize>,
}

impl Group {
    pub fn from_roots(roots: Vec<SymbolId>) -> Self {
        Self { roots, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.list_symbols().next().is_none() && self.merged_modules.is_empty()
    }

    pub fn list_symbols(&self) -> impl Iterator<Item = SymbolId> {
        let functions = self.structors.iter().map(|structor| structor.function);
        self.roots.iter().chain(&self.retained).copied().chain(functions)
    }
}

pub struct UnitBuilder<'a> {
    pub program: &'a Program<'a>,
    pub options: &'a PartitionOptions<'a>,
    /// The variables that the runtime finds by a kernel's name, and that LLVM may rewrite with it.
    pub environments: HashMap<SymbolId, Vec<SymbolId>>,
    pub optimizer_callees: Vec<SymbolId>,
    /// The variables that something outside the bitcode can find.
    pub exported: HashSet<SymbolId>,
    pub reachability: &'a Reachability,
    /// The code and data of the merged unit.
    pub merged: HashSet<SymbolId>,
    pub linked: &'a LinkedFunctions,
    /// On AMDGPU, if linked functions use shared memory.
    pub callee_frame: Option<CalleeFrame>,
}

impl UnitBuilder<'_> {
    /// Returns those of `variables` that need a symbol in the image. One that a single unit uses, and that the host
    /// cannot see, stays internal there, where it is optimised as in a whole-program link.
    pub fn select_owned_variables(&self, groups: &[Group], mut variables: Vec<SymbolId>) -> Vec<SymbolId> {
        let program = self.program;
        // The search goes on through the merged unit's variables, to the functions that they point to.
        let members = |group| self.build_unit(group, |id| !self.merged.contains(&id)).members;
        let members: Vec<_> = groups.par_iter().flat_map_iter(members).map(|member| member.id).collect();
        let unit_counts = members.into_iter().counts_by(|id| program.resolve(id));
        let references = variables.iter().flat_map(|&id| program.references(id));
        let pointees: HashSet<_> = references.map(|(id, _)| program.resolve(id)).collect();
        variables.retain(|id| {
            let is_shared = unit_counts.get(id).is_some_and(|&count| count > 1) || pointees.contains(id);
            let has_pointers = !program.symbol(*id).references.is_empty();
            self.exported.contains(id) || !self.is_copyable(*id) && (is_shared || has_pointers)
        });
        variables
    }

    pub fn build_unit(&self, group: &Group, is_owned: impl Fn(SymbolId) -> bool) -> KernelUnit {
        let program = self.program;
        let environments = group.roots.iter().flat_map(|root| self.environments.get(root)).flatten();
        let exports = group.roots.iter().chain(environments).copied().collect_vec();
        let is_export: HashSet<_> = exports.iter().collect();
        let get_linkage = |id: SymbolId, observes_address| {
            let symbol = program.symbol(id);
            let is_native = !(self.options.prevails)(id);
            match symbol.kind {
                _ if is_export.contains(&id) => UnitLinkage::Exported,
                _ if self.linked.is_declared(program, id, observes_address) => UnitLinkage::Declared,
                _ if symbol.linkage == Linkage::AvailableExternally => UnitLinkage::AvailableExternally,
                _ if !symbol.is_defined => UnitLinkage::Declared,
                Kind::Variable if is_native && symbol.address_space != SHARED_MEMORY => UnitLinkage::Declared,
                Kind::Variable if is_owned(id) && !self.is_copyable(id) => match is_foldable(symbol) {
                    true => UnitLinkage::AvailableExternally,
                    false => UnitLinkage::Declared,
                },
                // An inline function may be inlined, but its address is that of the compiled copy.
                Kind::Function | Kind::Kernel if is_native => UnitLinkage::AvailableExternally,
                _ => UnitLinkage::Internal,
            }
        };
        let is_openmp_on_gpu = group.roots.iter().any(|root| self.environments.contains_key(root));
        let optimizer_callees = self.optimizer_callees.iter().copied().filter(|_| is_openmp_on_gpu);
        let mut roots = exports.clone();
        roots.extend(group.list_symbols().chain(optimizer_callees.clone()));

        let callee_frame =
            self.callee_frame.as_ref().filter(|_| group.roots.iter().any(|&id| self.is_linked(id)));
        let calls_indirectly = |&id: &SymbolId| program.symbol(id).kind == Kind::Kernel && self.is_linked(id);
        let implicit_frame = callee_frame.filter(|_| group.roots.iter().any(calls_indirectly));
        roots.extend(implicit_frame.into_iter().flat_map(CalleeFrame::list_variables));

        let mut unit = KernelUnit::from_roots(program, &roots, get_linkage);
        // Shared memory is laid out by name on AMDGPU, and placeholders sort by position in the unit.
        let ids = unit.members.iter().map(|member| member.id);
        let mut shared = ids.filter(|&id| program.symbol(id).address_space == SHARED_MEMORY).collect_vec();
        if let Some(frame) = callee_frame {
            frame.fix_addresses(program, &mut unit, &self.linked.indirect_callers);
        } else if shared.len() > 1 && self.options.device == Device::Amdgpu {
            shared.sort_by_key(|&id| &program.symbol(id).name);
            unit = KernelUnit::from_roots(program, &[roots, shared].concat(), get_linkage);
        }
        let position = |id| unit.members.iter().position(|member| program.resolve(member.id) == id);
        let structors = group.structors.iter().filter_map(|Structor { list, priority, function }| {
            Some(UnitStructor { list: list.clone(), priority: *priority, member_index: position(*function)? })
        });
        // A linker's LTO drops an unused internal function before OpenMPOpt can call it.
        let uses_linker_lto = self.options.uses_linker_lto || !group.structors.is_empty();
        // The runtime's state machine keeps those that use shared memory, which no unused function may do on AMDGPU.
        let is_retained = |id| uses_linker_lto && !program.symbol(id).name.starts_with("__kmpc_kernel_");
        let retained = group.retained.iter().copied().chain(optimizer_callees.filter(|&id| is_retained(id)));
        KernelUnit {
            structors: structors.collect(),
            retained: retained.filter_map(position).collect(),
            file_scopes: group.file_scopes.clone(),
            merged_modules: group.merged_modules.clone(),
            keeps_link_once: self.options.is_compile,
            links_functions: !self.linked.is_empty(),
            has_probe: self.options.call_model == CallModel::Probed
                && exports.iter().any(|&id| self.linked.contains(id)),
            ..unit
        }
    }

    /// Whether a root calls, or can be called from, another unit through a pointer.
    pub fn is_linked(&self, root: SymbolId) -> bool {
        self.linked.address_taken.contains(&root) || self.linked.indirect_callers.contains(&root)
    }

    /// Whether each unit may have its own copy of a variable.
    fn is_copyable(&self, id: SymbolId) -> bool {
        let symbol = self.program.symbol(id);
        let is_in_bank = self.options.device == Device::Nvptx && symbol.address_space == CONSTANT_BANK;
        let is_value = is_foldable(symbol) && symbol.has_unnamed_addr && !self.reachability.is_observed(id);
        let is_small_value = is_value && !is_in_bank && symbol.size <= MAX_COPIED_CONSTANT_SIZE;
        let is_linked_pointer =
            |(pointee, _)| self.linked.is_declared(self.program, self.program.resolve(pointee), true);
        let is_allocated_by_linker =
            || self.callee_frame.is_none() && self.linked.shared_variables.contains(&id);
        // The join keeps one copy, but an ELF linker keeps the bytes of all.
        let is_merged_by_name = self.options.is_compile
            && symbol.linkage.is_link_once()
            && symbol.references.is_empty()
            && symbol.layout.is_some_and(|layout| layout.size <= MAX_LINK_ONCE_COPY_SIZE);
        !self.exported.contains(&id)
            && match symbol.address_space {
                SHARED_MEMORY => !is_allocated_by_linker(),
                _ if is_merged_by_name => true,
                _ => is_small_value && !self.program.references(id).any(is_linked_pointer),
            }
    }
}

/// Clang 22 marks a `__constant__` variable constant, though the host writes it.
fn is_foldable(symbol: &Symbol) -> bool {
    symbol.is_constant && !symbol.is_externally_initialized
}
