//! What each kernel reaches, and which kernels must therefore be compiled together.
//!
//! NVIDIA does not promise that two `ptxas -ewp` objects can share a variable. So a variable and its users are in one
//! set, and so is all code that uses function pointers. So is all that uses constant memory, because `nvlink` does not
//! relocate such an object's offsets in that.

use disjoint::DisjointSet;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::names::format_symbol_name;
use offlink_formats::ptx_module::ItemKind;
use offlink_formats::symbol::Binding;
use rayon::prelude::*;

use super::program::{Program, SymbolId};
use super::summary::{Symbol, is_anonymous};

/// After a join, a kernel that recurses has no stack size, so the driver would not provide even its own frame.
pub const RECURSION_REASON: &str = "a kernel may recurse";

/// What the kernels of a set have in common that they must not be divided by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Constraint {
    FunctionPointers,
    ConstantBank,
    Symbol(SymbolId),
}

/// Roots that cannot be separated.
pub struct KernelSet {
    /// Indices in [`Dependencies::closures`].
    pub roots: Vec<usize>,
    pub merge_reason: Option<String>,
}

pub struct Dependencies<'a, 'b> {
    pub program: &'b Program<'a>,
    /// The variables that the host may access.
    pub named_variables: HashSet<SymbolId>,
    /// The kernels and variables that the host names, each with all that it reaches.
    pub closures: Vec<Vec<SymbolId>>,
    pub dead_kernels: Vec<SymbolId>,
    /// The variables that may change, or whose address may be compared.
    mutable_variables: HashSet<SymbolId>,
}

impl<'a, 'b> Dependencies<'a, 'b> {
    /// `is_named` says whether the host may name a kernel or a variable. The error says why `program` cannot be divided.
    pub fn analyze(program: &'b Program<'a>, is_named: impl Fn(&Symbol) -> bool) -> Result<Self, String> {
        let select = |kind| program.list_definitions().filter(move |&id| program.get_symbol(id).kind == kind);
        let get_name = |id| program.get_symbol(id).name.as_str();
        let is_root = |&id: &SymbolId| is_named(program.get_symbol(id));
        if let Some(name) = select(ItemKind::Kernel).map(get_name).duplicates().next() {
            return Err(format!("two kernels have the name {}", format_symbol_name(name.as_bytes())));
        }
        let named_variables = select(ItemKind::Variable).filter(is_root).collect_vec();
        let roots = select(ItemKind::Kernel).filter(is_root).chain(named_variables.clone()).collect_vec();
        let closures: Vec<_> = roots.par_iter().map(|&root| program.compute_closure(root)).collect();

        let reached: HashSet<_> = closures.iter().flatten().copied().collect();
        let missing = reached.iter().filter(|&&id| is_missing(program.get_symbol(id)));
        if program.has_recursion(&reached) {
            return Err(RECURSION_REASON.to_owned());
        } else if let Some(name) = missing.map(|&id| get_name(id)).min() {
            return Err(format!("no object defines {}", format_symbol_name(name.as_bytes())));
        }
        let list_escaping = |&user: &SymbolId| {
            program.get_symbol(user).escaping_variables.iter().map(move |&index| SymbolId { index, ..user })
        };
        let escaping = reached.iter().flat_map(list_escaping).map(|id| program.find_owner(id));
        let mutable_variables = escaping.chain(named_variables.iter().copied()).collect();
        let live: HashSet<_> = reached.iter().map(|&id| program.find_owner(id)).collect();
        let dead_kernels = select(ItemKind::Kernel).filter(|id| !live.contains(id)).collect();
        let named_variables = named_variables.into_iter().collect();
        Ok(Self { program, named_variables, closures, dead_kernels, mutable_variables })
    }

    /// Returns the sets of roots that share a constraint, each with the first constraint that joined it.
    pub fn list_inseparable(&self) -> Vec<KernelSet> {
        let (mut sets, mut first_users, mut causes) =
            (DisjointSet::with_len(self.closures.len()), HashMap::default(), HashMap::default());
        for (root, closure) in self.closures.iter().enumerate() {
            for constraint in closure.iter().flat_map(|&id| self.list_constraints(id)) {
                if sets.join(root, *first_users.entry(constraint).or_insert(root)) {
                    causes.entry(root).or_insert(constraint);
                }
            }
        }
        let describe = |cause: &Constraint| match *cause {
            Constraint::FunctionPointers => "they use function pointers".to_owned(),
            Constraint::ConstantBank => "they use constant memory".to_owned(),
            Constraint::Symbol(id) => {
                format!("they share {}", format_symbol_name(self.program.get_symbol(id).name.as_bytes()))
            }
        };
        let create_set = |roots: Vec<usize>| {
            let merge_reason = roots.iter().find_map(|root| causes.get(root)).map(describe);
            KernelSet { roots, merge_reason }
        };
        sets.sets().into_iter().sorted().map(create_set).collect()
    }

    /// Returns all that `roots` reach. What two of them reach is listed twice.
    pub fn list_reached(&self, roots: &[usize]) -> impl Iterator<Item = SymbolId> {
        roots.iter().flat_map(|&root| &self.closures[root]).copied()
    }

    /// The work for `roots` is their kernels with the callees inlined.
    pub fn measure_cost(&self, roots: &[usize]) -> u64 {
        self.list_reached(roots).map(|id| self.program.get_symbol(id).cost).sum()
    }

    /// Each set may have a copy of a literal, and of a table that neither the host nor a kernel can write.
    fn list_constraints(&self, id: SymbolId) -> impl Iterator<Item = Constraint> {
        let (symbol, owner) = (self.program.get_symbol(id), self.program.find_owner(id));
        let is_unique = match symbol.kind {
            ItemKind::Kernel => true,
            _ if is_anonymous(&symbol.name) && symbol.binding.is_none() && symbol.references.is_empty() => {
                false
            }
            _ => self.mutable_variables.contains(&owner),
        };
        let constraints = [
            symbol.uses_function_pointers.then_some(Constraint::FunctionPointers),
            is_unique.then_some(Constraint::Symbol(owner)),
            symbol.is_in_constant_bank.then_some(Constraint::ConstantBank),
        ];
        constraints.into_iter().flatten()
    }
}

/// Whether it is neither a system call nor of the device runtime. The stock command then has the right message.
fn is_missing(symbol: &Symbol) -> bool {
    let is_provided = match symbol.kind {
        ItemKind::Function => {
            is_system_call(&symbol.name) || symbol.name.trim_start_matches('_').starts_with("cuda")
        }
        kind => kind == ItemKind::SharedVariable,
    };
    symbol.binding == Some(Binding::Undefined) && !is_provided
}

/// Whether the driver provides the function `name`, which a whole program may therefore call.
pub fn is_system_call(name: &str) -> bool {
    ["vprintf", "malloc", "free", "__assertfail"].contains(&name) || name.starts_with("__cuda_syscall")
}
