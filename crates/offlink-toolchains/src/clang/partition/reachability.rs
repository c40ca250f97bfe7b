//! Finds the device code that is live, and who uses each part of it.

use foldhash::{HashMap, HashSet};
use offlink_ir::{Kind, Program, SymbolId};

/// A reference that makes a function pointer, or that names a kernel.
pub struct CodePointer {
    pub user: SymbolId,
    pub target: SymbolId,
}

pub struct Reachability {
    pub live: HashSet<SymbolId>,
    pub code_pointers: Vec<CodePointer>,
    observed: HashSet<SymbolId>,
    users: HashMap<SymbolId, Vec<SymbolId>>,
}

impl Reachability {
    pub fn analyze(program: &Program, roots: impl Iterator<Item = SymbolId>) -> Self {
        let mut users = HashMap::<SymbolId, Vec<SymbolId>>::default();
        let (mut code_pointers, mut observed) = (Vec::new(), HashSet::default());
        let live = compute_closure(roots, |user, worklist| {
            for (reference, observes_address) in program.references(user) {
                let target = program.resolve(reference);
                let symbol = program.symbol(target);
                let is_code = symbol.kind != Kind::Variable && symbol.is_defined;
                if symbol.kind == Kind::Kernel || observes_address && is_code && !symbol.is_openmp_helper() {
                    code_pointers.push(CodePointer { user, target });
                }
                observed.extend(observes_address.then_some(target));
                users.entry(target).or_default().push(user);
                worklist.push(target);
            }
        });
        Self { live, code_pointers, observed, users }
    }

    pub fn is_live(&self, id: SymbolId) -> bool {
        self.live.contains(&id)
    }

    /// Whether live code or data may compare, store or pass on its address.
    pub fn is_observed(&self, id: SymbolId) -> bool {
        self.observed.contains(&id)
    }

    pub fn list_users(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        self.users.get(&id).into_iter().flatten().copied()
    }

    /// Returns `seeds`, and all live code and data that refers to one of them, directly or not.
    pub fn compute_user_closure(&self, seeds: impl IntoIterator<Item = SymbolId>) -> HashSet<SymbolId> {
        compute_closure(seeds, |id, worklist| worklist.extend(self.list_users(id)))
    }
}

/// Returns `roots`, the functions that they reach by direct calls, and the variables that all of those use.
pub fn compute_call_closure(
    program: &Program,
    roots: impl IntoIterator<Item = SymbolId>,
) -> HashSet<SymbolId> {
    compute_closure(roots, |id, worklist| {
        let is_variable = |id| program.symbol(id).kind == Kind::Variable;
        let references = program.references(id).filter(|_| !is_variable(id));
        let uses = references.filter(|&(used, observes_address)| !observes_address || is_variable(used));
        worklist.extend(uses.map(|(used, _)| program.resolve(used)));
    })
}

/// Returns all that `push_successors` leads to from `roots`. It is called once for each.
pub fn compute_closure<T: Copy + Eq + std::hash::Hash>(
    roots: impl IntoIterator<Item = T>,
    mut push_successors: impl FnMut(T, &mut Vec<T>),
) -> HashSet<T> {
    let mut worklist = Vec::from_iter(roots);
    let mut reached = HashSet::default();
    while let Some(node) = worklist.pop() {
        if reached.insert(node) {
            push_successors(node, &mut worklist);
        }
    }
    reached
}
