//! Which roots share a unit though they need not: those for which a unit's fixed cost would be a large share.
//!
//! A cost is a length of IR text, of which LLVM compiles about 1 MB in a second.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_core::split_into_chunks;
use offlink_ir::{Kind, PARALLEL_FUNCTIONS, Program, SymbolId};
use offlink_jobs::key::{Digest, key};
use rayon::prelude::*;

use super::bisection::{COST_RATIO, CommonCode, Root, bisect_roots};
use super::options::PartitionOptions;

/// With debug information each unit repeats the types that it uses, and any edit changes the file's
/// checksum in all of them. So a file is divided only as far as keeps the cores busy.
const DEBUG_UNIT_COST: u64 = 1_000_000;

/// Setting up a GPU's passes takes about 5 ms for each unit, which a tiny root does not win back.
const PASS_SETUP_COST: u64 = 5_000;
const TINY_ROOT_COST: u64 = PASS_SETUP_COST * COST_RATIO;

/// Fewer tiny roots in a file would gain less from a common unit than their edits would lose.
const MIN_TINY_ROOT_COUNT: usize = 8;

/// Without libLLVM, each unit starts two or three processes. It is weighted, so that an edit stays fast too.
const PROCESS_START_COST: u64 = 18_000;

/// The same in a compile. A larger file has larger units, up to about this many, because its front end already makes an
/// edit wait longer.
const COMPILER_START_COSTS: std::ops::RangeInclusive<u64> = 8_192..=65_536;
const COMPILE_UNIT_COUNT: u64 = 8;

/// OpenMPOpt analyses each unit's copy of the runtime, beyond what its size suggests.
const OPENMP_RUNTIME_COST: u64 = 100_000;

/// A root whose common code costs less is alone, however small it is.
const MIN_COMMON_COST: u64 = 8_000;

/// An inlined function is part of each caller in the stock link too. Only its own optimization is repeated.
const OPTIMIZATION_SHARE: u64 = 4;
/// Most of the text of a function that has not been optimized goes in the first passes.
const SIMPLIFICATION_SHARE: u64 = 16;

/// A kernel or a linked function, with the members that a unit of its own would compile.
pub struct Closure {
    pub root: SymbolId,
    pub members: Vec<SymbolId>,
    /// For an OpenMP kernel on a GPU, the variables that describe it to the runtime.
    pub environments: Vec<SymbolId>,
}

/// `closures` are in order of their roots. Returns the roots of each unit.
pub fn group_roots(
    program: &Program,
    options: &PartitionOptions,
    closures: &[Closure],
) -> Vec<Vec<SymbolId>> {
    if options.is_per_object {
        let by_module = closures.chunk_by(|first, second| first.root.module == second.root.module);
        return by_module.map(|closures| closures.iter().map(|closure| closure.root).collect()).collect();
    }
    let mut user_counts = HashMap::<SymbolId, u64>::default();
    closures
        .iter()
        .flat_map(|closure| &closure.members)
        .for_each(|&id| *user_counts.entry(id).or_default() += 1);
    let start_cost = select_start_cost(program, options, closures);
    let measure = |closure| (measure_root(program, options, closure, &user_counts, start_cost), closure);
    let roots: Vec<_> = closures.par_iter().map(measure).collect();
    let (dependent, independent): (Vec<_>, Vec<_>) = roots.into_iter().partition(|(root, closure)| {
        let runtime_cost = if closure.environments.is_empty() { 0 } else { OPENMP_RUNTIME_COST };
        let common_cost = root.common.iter().map(|code| code.cost).sum::<u64>() + runtime_cost;
        common_cost >= MIN_COMMON_COST && common_cost * COST_RATIO > root.own_cost
    });

    let dependent =
        dependent.into_iter().map(|(root, closure)| (compute_runtime_key(program, closure), root));
    let mut groups = Vec::new();
    for mut roots in dependent.into_group_map().into_values() {
        roots.sort_by_key(|root| (root.anchor, root.id));
        groups.extend(bisect_roots(program, &roots, options.stock_partition_count));
    }
    // A repeated body stays alone however small it is, and so is compiled once.
    let repeated = closures.iter().map(|closure| program.symbol(closure.root).hash).duplicates().collect();
    let by_module = independent.into_iter().chunk_by(|(root, _)| root.id.module);
    for (_, roots) in &by_module {
        groups.extend(group_neighbors(program, options, roots.map(|(root, _)| root).collect(), &repeated));
    }
    groups.into_iter().update(|group| group.sort()).sorted().collect()
}

fn select_start_cost(program: &Program, options: &PartitionOptions, closures: &[Closure]) -> u64 {
    if !options.is_compile {
        return if options.uses_linker_lto { PROCESS_START_COST } else { PASS_SETUP_COST };
    }
    let total_cost: u64 =
        closures.iter().flat_map(|closure| &closure.members).map(|&id| program.symbol(id).size).sum();
    // It is a power of two, so that an edit seldom changes it.
    let cost = (total_cost / (2 * COMPILE_UNIT_COUNT * COST_RATIO)).next_power_of_two();
    cost.clamp(*COMPILER_START_COSTS.start(), *COMPILER_START_COSTS.end())
}

fn measure_root(
    program: &Program,
    options: &PartitionOptions,
    closure: &Closure,
    user_counts: &HashMap<SymbolId, u64>,
    start_cost: u64,
) -> Root {
    let is_openmp = !closure.environments.is_empty();
    let has_debug_info = program.modules[closure.root.module].debug_digest.is_some();
    let share = if options.is_compile { SIMPLIFICATION_SHARE } else { OPTIMIZATION_SHARE };
    let unit_cost = start_cost
        + u64::from(is_openmp) * OPENMP_RUNTIME_COST
        + u64::from(has_debug_info) * DEBUG_UNIT_COST / (2 * COST_RATIO);
    let (mut own_cost, mut common) = (0, Vec::new());
    // Most of a parallel function is trimmed.
    for &id in closure.members.iter().filter(|&&id| !PARALLEL_FUNCTIONS.contains(&&*program.symbol(id).name))
    {
        let symbol = program.symbol(id);
        let is_inlined = symbol.kind != Kind::Function || symbol.may_be_inlined();
        let is_common = user_counts[&id] > 1;
        if !is_common || is_inlined {
            own_cost += symbol.size;
        }
        let cost = if is_inlined { symbol.size / share } else { symbol.size };
        common.extend(is_common.then_some(CommonCode { id, cost, is_inlined }));
    }
    let anchor =
        common.iter().max_by_key(|code| (code.cost * user_counts[&code.id], code.id)).map(|code| code.id);
    Root { id: closure.root, own_cost, unit_cost, common, anchor }
}

/// OpenMPOpt specializes the runtime for all kernels of a unit at once, so one that needs more of it slows the others.
/// Kernels with equal keys have the same execution mode and use the same parts.
fn compute_runtime_key(program: &Program, closure: &Closure) -> Option<Digest> {
    let names = closure.members.iter().map(|&id| &program.symbol(id).name);
    let runtime_names = names.filter(|name| name.starts_with("__kmpc_") || name.starts_with("omp_")).sorted();
    let environments = closure.environments.iter().map(|&id| program.symbol(id).hash).collect_vec();
    (!environments.is_empty()).then(|| key("runtime", &(runtime_names.collect_vec(), environments)))
}

/// Groups the roots of one module for the sake of a unit's fixed cost.
fn group_neighbors(
    program: &Program,
    options: &PartitionOptions,
    roots: Vec<Root>,
    repeated: &HashSet<Digest>,
) -> Vec<Vec<SymbolId>> {
    if program.modules[roots[0].id.module].debug_digest.is_some() {
        let chunks = split_into_chunks(roots, DEBUG_UNIT_COST, |root| (root.own_cost, None));
        return chunks.iter().map(|roots| roots.iter().map(|root| root.id).collect()).collect();
    }
    let is_tiny = |root: &Root| {
        let is_repeated = repeated.contains(&program.symbol(root.id).hash);
        // In a compile, a kernel that is alone is found in the cache by other files too.
        if options.is_compile {
            return root.own_cost < root.unit_cost * COST_RATIO;
        }
        options.uses_linker_lto || !options.device.is_cpu() && root.own_cost < TINY_ROOT_COST && !is_repeated
    };
    let roots = roots.into_iter().map(|root| Root { anchor: None, ..root });
    let (tiny, others): (Vec<_>, Vec<_>) = roots.partition(is_tiny);
    let list_alone = |roots: Vec<Root>| roots.into_iter().map(|root| vec![root.id]).collect_vec();
    let is_grouped = options.uses_linker_lto && !tiny.is_empty() || tiny.len() >= MIN_TINY_ROOT_COUNT;
    [if is_grouped { bisect_roots(program, &tiny, 1) } else { list_alone(tiny) }, list_alone(others)].concat()
}
