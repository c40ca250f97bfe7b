//! Decides which units are assembled together, and under which placeholders.
//!
//! `ptxas` takes longer to start than to assemble a small kernel, so small units share a run and a cubin.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_core::split_into_chunks;
use offlink_ir::{KernelUnit, Kind, Program, UnitLinkage, format_placeholder};
use offlink_jobs::key::Digest;
use typed_index_collections::TiSlice;

use super::partition::{Plan, UnitId};

/// About the cost of a medium kernel, so that an edit to a small one is still a small job.
const MAX_BATCH_COST: u64 = 120_000;

/// Units that become one object.
pub struct Batch {
    pub units: Vec<UnitId>,
    /// For each unit, the batch's placeholder for each of its own.
    pub placeholders: Vec<Vec<String>>,
    /// The real name for each of the batch's placeholders.
    pub names: Vec<String>,
}

impl Batch {
    fn new(program: &Program, all_units: &TiSlice<UnitId, KernelUnit>, units: Vec<UnitId>) -> Self {
        let mut names = Vec::new();
        let members = units.iter().flat_map(|&id| &all_units[id].members);
        let external = members.filter(|member| member.linkage != UnitLinkage::Internal);
        let mut used_names: HashSet<_> =
            external.map(|member| program.format_shared_name(member.id)).collect();
        let mut shared_names = HashMap::default();
        let mut add_name = |is_internal: bool, name: String| {
            let next = names.len();
            let index = if is_internal { next } else { *shared_names.entry(name.clone()).or_insert(next) };
            if index == next {
                // A cubin names sections after functions, so even internal copies need distinct names.
                let is_duplicate = is_internal && !used_names.insert(name.clone());
                names.push(if is_duplicate { format!("{name}__copy_{index}") } else { name });
            }
            format_placeholder(index)
        };
        let placeholders = units.iter().map(|&id| {
            let members = all_units[id].members.iter().zip(all_units[id].assign_names(program));
            members.map(|(member, name)| add_name(member.linkage == UnitLinkage::Internal, name)).collect()
        });
        Self { placeholders: placeholders.collect(), units, names }
    }
}

/// Without `may_combine`, each unit is a batch of its own.
pub fn create_batches(
    program: &Program,
    plan: &Plan,
    digests: &TiSlice<UnitId, Digest>,
    may_combine: bool,
) -> Vec<Batch> {
    let units = &plan.units;
    let copy_counts = digests.iter().counts();
    let has_member = |id: UnitId, kind, linkages: &[UnitLinkage]| {
        let members = units[id].members.iter().filter(|member| linkages.contains(&member.linkage));
        let mut symbols = members.map(|member| program.symbol(member.id));
        symbols.any(|symbol| symbol.kind == kind && (symbol.is_defined || kind == Kind::Variable))
    };
    let get_exported_kind = |id| {
        let mut kinds = [Kind::Function, Kind::Kernel].into_iter();
        kinds.find(|&kind| has_member(id, kind, &[UnitLinkage::Exported])).unwrap_or(Kind::Variable)
    };
    // Kernels combine within their file, and so do functions. Data units combine with each other.
    let get_class = |&id: &UnitId| {
        Some((get_exported_kind(id), units[id].primary_module)).filter(|&(kind, _)| kind != Kind::Variable)
    };
    // One run of `ptxas` rejects a function that is both declared and defined. It does so for a pointer too, which
    // LLVM declares as `.b64` and defines as `.u64`.
    let may_conflict = |id| {
        has_member(id, get_exported_kind(id), &[UnitLinkage::Declared, UnitLinkage::AvailableExternally])
    };
    // A body that occurs twice is assembled once, on its own, and its object is renamed for each.
    let (small, others): (Vec<_>, Vec<_>) = units.keys().partition(|&id| {
        may_combine
            && copy_counts[&digests[id]] == 1
            && units[id].estimate_cost(program) < MAX_BATCH_COST / 2
            && units[id].structors.is_empty()
            && !units[id].has_real_names(program)
            && !may_conflict(id)
            && !plan.discardable_units.contains(&id)
    });
    let mut groups = others.into_iter().map(|id| vec![id]).collect_vec();
    let measure = |&id: &UnitId| (units[id].estimate_cost(program), Some(digests[id]));
    for (_, neighbors) in &small.into_iter().chunk_by(get_class) {
        groups.extend(split_into_chunks(neighbors, MAX_BATCH_COST, measure));
    }
    groups.into_iter().sorted().map(|group| Batch::new(program, units, group)).collect()
}
