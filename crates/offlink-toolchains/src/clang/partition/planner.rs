//! Chooses the roots of each unit.

use foldhash::HashSet;
use itertools::Itertools;
use offlink_ir::{
    CallModel, KernelUnit, Kind, Linkage, Program, SHARED_MEMORY, Symbol, SymbolId, UnitLinkage,
};
use rayon::prelude::*;
use typed_index_collections::TiVec;

use super::constraints::{Constraint, MergedModules, find_merged_modules};
use super::functions::LinkedFunctions;
use super::grouping::{Closure, group_roots};
use super::merging::MergedCode;
use super::openmp::{OPTIMIZER_CALLEES, RPC_CLIENT, find_kernel_environments};
use super::options::{KernelDisposition, PartitionOptions};
use super::reachability::Reachability;
use super::shared_memory::CalleeFrame;
use super::unit_builder::{Group, Structor, UnitBuilder};

/// A variable of this many bytes, such as the heap of OpenMP's runtime, is worth a unit that can be discarded.
const MIN_DISCARDABLE_SIZE: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::From, derive_more::Into)]
pub struct UnitId(usize);

pub struct Plan {
    pub units: TiVec<UnitId, KernelUnit>,
    pub kernel_count: usize,
    pub dead_kernels: Vec<SymbolId>,
    /// The unit that kernels must share, if there is one.
    pub merged_unit: Option<UnitId>,
    pub merge_reason: Option<String>,
    pub merge_constraints: Vec<Constraint>,
    pub call_model: CallModel,
    pub linked: LinkedFunctions,
    /// Each has one variable, and is left out of the image if no compiled unit refers to that.
    pub discardable_units: Vec<UnitId>,
}

pub fn plan_units(program: &Program, options: &PartitionOptions) -> Plan {
    let (kernels, mut variables) = (
        list_definitions(program, options, Kind::Kernel),
        list_definitions(program, options, Kind::Variable),
    );
    let environments = find_kernel_environments(program, &variables);
    let is_environment: HashSet<_> = environments.values().flatten().copied().collect();
    variables.retain(|id| !is_environment.contains(id));
    let MergedModules { constraints, named_symbols } = find_merged_modules(program);
    let mut merged_group = create_merged_group(program, options, &constraints, &named_symbols);

    let is_required = |id: SymbolId| program.symbol(id).is_used || options.native_references.contains(&id);
    let is_launched =
        |&id: &SymbolId| is_required(id) || (options.disposition)(id) == KernelDisposition::Compile;
    let is_exported = |&id: &SymbolId| {
        let is_discardable = options.is_compile && program.symbol(id).linkage.is_link_once();
        options.native_references.contains(&id) || !is_discardable && is_visible(program.symbol(id))
    };
    let exported: HashSet<_> = variables.iter().copied().filter(is_exported).collect();
    let rpc_client =
        program.find_symbol(RPC_CLIENT).filter(|&id| !environments.is_empty() && !is_required(id));
    let optimizer_callees = OPTIMIZER_CALLEES.iter().filter_map(|name| program.find_symbol(name));
    let optimizer_callees = optimizer_callees.filter(|&id| (options.prevails)(id)).collect_vec();
    let roots = (kernels.iter().copied().filter(is_launched))
        .chain(variables.iter().copied().filter(|&id| exported.contains(&id) && Some(id) != rpc_client))
        .chain(optimizer_callees.iter().copied())
        .chain(merged_group.list_symbols());
    let reachability = &Reachability::analyze(program, roots);

    let pinned: HashSet<_> = named_symbols.iter().chain(&options.corrections.merged).collect();
    let is_in_merged_module = |id: SymbolId| merged_group.merged_modules.binary_search(&id.module).is_ok();
    let is_pinned = |id| pinned.contains(&id) || is_in_merged_module(id) && program.symbol(id).is_defined;
    let mut merged = MergedCode::find(program, options, reachability, is_pinned);
    // OpenMPOpt reasons about all the functions that a kernel can reach.
    let may_link = options.may_link_functions()
        && !merged.is_required
        && merged_group.is_empty()
        && environments.is_empty();
    let linked = may_link.then(|| LinkedFunctions::select(program, options, reachability, &merged.symbols));
    let linked = linked.unwrap_or_default();
    if !linked.address_taken.is_empty() {
        let symbols = options.corrections.devirtualized.clone();
        let reason =
            (!symbols.is_empty()).then(|| "the optimizer finds the callee of an indirect call".to_owned());
        merged = MergedCode { symbols, reason, is_required: false };
    }

    let (mut code_roots, dead_kernels): (Vec<_>, Vec<_>) =
        kernels.iter().partition(|&&id| reachability.is_live(id));
    code_roots = code_roots.into_iter().chain(linked.list_all()).sorted().collect();
    let is_merged = |id: &SymbolId| merged.symbols.contains(id);
    let (merged_roots, independent): (Vec<_>, Vec<_>) = code_roots.into_iter().partition(is_merged);
    variables.retain(|&id| reachability.is_live(id));
    let (merged_variables, variables): (Vec<_>, Vec<_>) = variables.into_iter().partition(is_merged);
    let merged_variables = merged_variables.into_iter().filter(|id| exported.contains(id));
    merged_group.roots =
        merged_group.roots.into_iter().chain(merged_roots).chain(merged_variables).unique().collect();

    let has_frame = options.call_model == CallModel::Probed && !linked.shared_variables.is_empty();
    let builder = UnitBuilder {
        program,
        options,
        environments,
        optimizer_callees,
        exported,
        reachability,
        merged: merged.symbols,
        linked: &linked,
        callee_frame: has_frame.then(|| CalleeFrame::new(program, &linked.shared_variables)),
    };
    let mut groups = create_code_groups(&builder, independent);
    let merged_unit = (!merged_group.is_empty()).then_some(UnitId(groups.len()));
    groups.extend(merged_unit.map(|_| merged_group));

    let owned = builder.select_owned_variables(&groups, variables);
    let is_discardable = |&id: &SymbolId| {
        let is_large = program.symbol(id).layout.is_some_and(|layout| layout.size >= MIN_DISCARDABLE_SIZE);
        Some(id) == rpc_client || is_large && !options.is_compile && !builder.exported.contains(&id)
    };
    let (discardable, others): (Vec<_>, Vec<_>) = owned.iter().copied().partition(is_discardable);
    let by_module = others.chunk_by(|first, second| first.module == second.module);
    groups.extend(by_module.map(|roots| Group::from_roots(roots.to_vec())));
    let discardable_units = (groups.len()..groups.len() + discardable.len()).map(UnitId).collect();
    groups.extend(discardable.into_iter().map(|id| Group::from_roots(vec![id])));
    let owned: HashSet<_> = owned.into_iter().collect();
    let build_unit = |group| builder.build_unit(group, |id| owned.contains(&id));
    let mut units: Vec<_> = groups.par_iter().map(build_unit).collect();

    let stubs = dead_kernels.iter().filter(|&&id| (options.disposition)(id) == KernelDisposition::Stub);
    units.extend(stubs.map(|&id| KernelUnit::from_roots(program, &[id], |_, _| UnitLinkage::Trap)));
    if units.is_empty() {
        // The runtime sets a device up only if there is an image for it.
        units.push(KernelUnit::default());
    }
    let is_within_unit = linked.is_empty() && !options.device.is_cpu();
    Plan {
        units: units.into(),
        kernel_count: kernels.len(),
        dead_kernels,
        merged_unit,
        merge_reason: options.corrections.reasons.last().cloned().or(merged.reason),
        merge_constraints: constraints,
        call_model: if is_within_unit { CallModel::WithinUnit } else { options.call_model },
        linked,
        discardable_units,
    }
}

fn list_definitions(program: &Program, options: &PartitionOptions, kind: Kind) -> Vec<SymbolId> {
    let symbols = program.symbols().filter(|(_, symbol)| symbol.kind == kind && !symbol.is_metadata_only);
    symbols.map(|(id, _)| id).filter(|&id| (options.prevails)(id)).collect()
}

/// Returns what the merged unit has whichever kernels are live.
fn create_merged_group(
    program: &Program,
    options: &PartitionOptions,
    constraints: &[Constraint],
    named_symbols: &[SymbolId],
) -> Group {
    let is_global = |&id: &SymbolId| (options.prevails)(id) && !program.symbol(id).linkage.is_local();
    let (named_globals, retained): (Vec<_>, Vec<_>) = named_symbols.iter().copied().partition(is_global);
    let is_entry_point = |id: &SymbolId| {
        options.native_references.contains(id) || options.corrections.library_calls.contains(id)
    };
    let functions = [Kind::Function, Kind::Alias].map(|kind| list_definitions(program, options, kind));
    Group {
        roots: functions.into_iter().flatten().filter(is_entry_point).chain(named_globals).collect(),
        retained,
        structors: list_structors(program, options),
        merged_modules: constraints.iter().map(|constraint| constraint.module).collect(),
        ..Group::default()
    }
}

/// `roots` are the kernels and linked functions that need not share a unit.
fn create_code_groups(builder: &UnitBuilder, roots: Vec<SymbolId>) -> Vec<Group> {
    let UnitBuilder { program, options, .. } = builder;
    let compute_closure = |root| {
        let unit = builder.build_unit(&Group::from_roots(vec![root]), |_| true);
        let members = unit.compiled_members().map(|member| program.resolve(member.id)).collect();
        Closure { root, members, environments: builder.environments.get(&root).cloned().unwrap_or_default() }
    };
    // A fixed frame would only enlarge that of a kernel that does not need one.
    let needs_frame = |closure: &Closure| builder.callee_frame.is_some() && builder.is_linked(closure.root);
    let classes: (Vec<_>, Vec<_>) = roots.into_par_iter().map(compute_closure).partition(needs_frame);
    let groups = [classes.0, classes.1].map(|closures| group_roots(program, options, &closures));
    let mut scoped_modules = HashSet::default();
    let create_group = |roots: Vec<SymbolId>| {
        let modules = roots.iter().map(|root| root.module);
        let debug_modules = modules.filter(|&module| program.modules[module].debug_digest.is_some());
        let file_scopes = debug_modules.filter(|&module| scoped_modules.insert(module)).collect();
        Group { file_scopes, ..Group::from_roots(roots) }
    };
    groups.into_iter().flatten().sorted().map(create_group).collect()
}

/// Whether the host can find a variable. It is LTO's own rule.
fn is_visible(symbol: &Symbol) -> bool {
    let may_be_omitted = symbol.linkage == Linkage::LinkOnceOdr
        && (symbol.has_unnamed_addr || symbol.is_constant && symbol.has_local_unnamed_addr);
    let is_kept = symbol.is_externally_initialized || symbol.is_used || !symbol.is_hidden && !may_be_omitted;
    is_kept && !symbol.linkage.is_local() && symbol.address_space != SHARED_MEMORY
}

fn list_structors(program: &Program, options: &PartitionOptions) -> Vec<Structor> {
    let mut structors = Vec::new();
    for (module, summary) in program.modules.iter().enumerate() {
        let id = |index| SymbolId { module, index };
        for entry in &summary.structors {
            if entry.variable.is_none_or(|index| (options.prevails)(id(index))) {
                let function = program.resolve(id(entry.function));
                structors.push(Structor { list: entry.list.clone(), priority: entry.priority, function });
            }
        }
    }
    structors
}
