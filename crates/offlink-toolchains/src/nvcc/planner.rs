//! Divides the live kernels into groups, each for one run of NVVM.
//!
//! NVVM takes a group for the whole program. It folds a variable that the group does not write, and gives the group its
//! own copy of each function. So a group is made of whole [`KernelSet`]s.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use itertools::Itertools;
use offlink_formats::nvcc::HostReferences;
use offlink_formats::ptx_module::ItemKind;
use offlink_jobs::key::digest;

use crate::ptx_graph::{Dependencies, KernelSet, Program, Symbol, SymbolId, is_anonymous};

/// A group has at least this much PTX, so that starting its two tools is a small part of its time.
const MIN_GROUP_COST: u64 = 50_000;

/// Each group loads its modules again. So it has another byte of PTX for this many in those modules.
const LOADED_COST_PER_COMPILED: u64 = 32;

/// Linux limits an argument to 128 KiB, and an options file of `nvlink` cannot quote a list.
const MAX_NAME_LIST_LENGTH: usize = 120_000;

/// Name prefixes of a function's static variables, their guards and temporaries, virtual tables and type information.
const UNREGISTERED_PREFIXES: [&str; 4] = ["_ZZ", "_ZGV", "_ZGR", "_ZT"];

#[derive(Clone, Copy, PartialEq)]
pub enum VariableRole {
    /// The host may access it, so NVVM must keep it as it is.
    Named,
    /// It is optimized as in the stock link.
    Internal,
}

pub struct Group<'a> {
    pub kernels: BTreeSet<&'a str>,
    /// The modules that it reaches, in the order of the link. The first of `kernels` is in `primary_module`.
    pub modules: BTreeSet<usize>,
    pub primary_module: usize,
    pub variables: BTreeMap<&'a str, VariableRole>,
    pub merge_reason: Option<String>,
    pub cost: u64,
}

pub struct Plan<'a> {
    pub groups: Vec<Group<'a>>,
    pub dead_kernels: Vec<SymbolId>,
}

struct Planner<'a, 'b>(Dependencies<'a, 'b>);

/// Without `references`, the host may name anything. The error says why there is no plan.
pub fn plan_groups<'a>(
    program: &Program<'a>,
    references: Option<&HostReferences>,
) -> Result<Plan<'a>, String> {
    if references.is_some_and(|references| references.kernels.is_empty()) {
        return Err("no host code names a kernel".to_owned());
    }
    let is_named = |Symbol { name, kind, .. }: &Symbol| match (references, kind) {
        (Some(references), ItemKind::Kernel) => references.kernels.matches(name.as_bytes()),
        (Some(references), _) => references.variables.matches(name.as_bytes()),
        (None, ItemKind::Kernel) => true,
        (None, _) => {
            !is_anonymous(name) && !UNREGISTERED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        }
    };
    let planner = Planner(Dependencies::analyze(program, is_named)?);
    let groups = planner.create_groups();
    // The stock command is then as fast, and its image needs no join.
    if let [group] = &groups[..] {
        return Err(group
            .merge_reason
            .clone()
            .unwrap_or_else(|| "the kernels are too small to divide".to_owned()));
    } else if groups.is_empty() {
        return Err("no kernel is live".to_owned());
    }
    let is_too_long = |group: &Group| {
        group.kernels.iter().chain(group.variables.keys()).map(|name| name.len() + 1).sum::<usize>()
            > MAX_NAME_LIST_LENGTH
    };
    if groups.iter().any(is_too_long) {
        return Err("the names in a group are too long for a command line".to_owned());
    }
    Ok(Plan { groups, dead_kernels: planner.0.dead_kernels })
}

impl<'a> Planner<'a, '_> {
    fn create_groups(&self) -> Vec<Group<'a>> {
        let Dependencies { program, closures, .. } = &self.0;
        let (sets, reasons): (Vec<_>, HashMap<_, _>) = (self.0.list_inseparable().into_iter())
            .map(|KernelSet { roots, merge_reason }| (roots.clone(), (roots[0], merge_reason)))
            .unzip();
        let by_module = sets.into_iter().into_group_map_by(|roots| closures[roots[0]][0].module);
        let mut chunks = Vec::<Vec<usize>>::new();
        // Small modules share a group. The sets of a large one are divided by name, so that an edit moves none.
        for (_, sets) in by_module.into_iter().sorted() {
            let part_count = 1 << self.measure_surplus(&sets.concat()).max(1).ilog2();
            let select_part = |roots: &Vec<usize>| {
                let name = &program.get_symbol(closures[roots[0]][0]).name;
                u64::from(digest(name.as_bytes()).as_bytes()[0]) % part_count
            };
            let parts = sets.into_iter().into_group_map_by(select_part).into_iter().sorted();
            let parts = parts.map(|(_, sets)| sets.concat());
            match chunks.last_mut().filter(|last| part_count == 1 && self.measure_surplus(last) == 0) {
                Some(last) => last.extend(parts.flatten()),
                None => chunks.extend(parts),
            }
        }
        let find_reason = |roots: &[usize]| roots.iter().find_map(|root| reasons.get(root)?.clone());
        chunks.iter().map(|roots| self.create_group(roots, find_reason(roots))).collect()
    }

    /// Returns how many groups of the minimum size `roots` would fill.
    fn measure_surplus(&self, roots: &[usize]) -> u64 {
        let modules = self.0.list_reached(roots).map(|id| id.module).unique();
        let loaded_cost: u64 = modules.map(|module| self.0.program.get_module_cost(module)).sum();
        self.0.measure_cost(roots) / (MIN_GROUP_COST + loaded_cost / LOADED_COST_PER_COMPILED)
    }

    fn create_group(&self, roots: &[usize], merge_reason: Option<String>) -> Group<'a> {
        let Dependencies { program, named_variables, closures, .. } = &self.0;
        let describe_variable = |id| {
            let (symbol, is_named) =
                (program.get_symbol(id), named_variables.contains(&program.find_owner(id)));
            let role = if is_named { VariableRole::Named } else { VariableRole::Internal };
            (symbol.kind == ItemKind::Variable && !is_anonymous(&symbol.name))
                .then_some((&*symbol.name, role))
        };
        let symbols = self.0.list_reached(roots).map(|id| program.get_symbol(id));
        Group {
            kernels: symbols
                .filter(|symbol| symbol.kind == ItemKind::Kernel)
                .map(|symbol| &*symbol.name)
                .collect(),
            modules: self.0.list_reached(roots).map(|id| id.module).collect(),
            primary_module: closures[roots[0]][0].module,
            variables: self.0.list_reached(roots).filter_map(describe_variable).collect(),
            merge_reason,
            cost: self.0.measure_cost(roots),
        }
    }
}
