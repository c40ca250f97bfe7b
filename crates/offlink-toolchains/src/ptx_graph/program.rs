//! The symbols of all modules, resolved as a linker would.

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use offlink_formats::ptx_module::ItemKind;
use offlink_formats::symbol::Binding;

use super::summary::Symbol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId {
    pub module: usize,
    pub index: usize,
}

struct Definition {
    /// The strong one, or else the first.
    owner: SymbolId,
    /// Whether all of them are weak and equal, so that a module can use its own.
    is_interchangeable: bool,
}

pub struct Program<'a> {
    modules: Vec<&'a [Symbol]>,
    module_costs: Vec<u64>,
    definitions: HashMap<&'a str, Definition>,
}

impl<'a> Program<'a> {
    /// The error is a name that has two strong definitions.
    pub fn new(modules: Vec<&'a [Symbol]>) -> Result<Self, &'a str> {
        let module_costs =
            modules.iter().map(|symbols| symbols.iter().map(|symbol| symbol.cost).sum()).collect();
        let mut program = Self { modules, module_costs, definitions: HashMap::default() };
        for id in program.list_all().collect::<Vec<_>>() {
            let Symbol { name, binding: Some(binding @ (Binding::Strong | Binding::Weak)), digest, .. } =
                program.get_symbol(id)
            else {
                continue;
            };
            let definition =
                program.definitions.entry(name).or_insert(Definition { owner: id, is_interchangeable: true });
            let prevailing = &program.modules[definition.owner.module][definition.owner.index];
            definition.is_interchangeable &= *binding == Binding::Weak && prevailing.digest == *digest;
            if *binding == Binding::Strong && definition.owner != id {
                if prevailing.binding == Some(Binding::Strong) {
                    return Err(name);
                }
                definition.owner = id;
            }
        }
        Ok(program)
    }

    pub fn get_symbol(&self, id: SymbolId) -> &'a Symbol {
        &self.modules[id.module][id.index]
    }

    pub fn get_module_cost(&self, module: usize) -> u64 {
        self.module_costs[module]
    }

    fn list_all(&self) -> impl Iterator<Item = SymbolId> {
        self.modules
            .iter()
            .enumerate()
            .flat_map(|(module, symbols)| (0..symbols.len()).map(move |index| SymbolId { module, index }))
    }

    /// Returns each symbol once.
    pub fn list_definitions(&self) -> impl Iterator<Item = SymbolId> {
        self.list_all().filter(|&id| {
            self.get_symbol(id).binding != Some(Binding::Undefined) && self.find_owner(id) == id
        })
    }

    /// Returns the definition that stands for all copies of `id`.
    pub fn find_owner(&self, id: SymbolId) -> SymbolId {
        self.find_definition(id).map_or(id, |definition| definition.owner)
    }

    fn find_definition(&self, id: SymbolId) -> Option<&Definition> {
        let symbol = self.get_symbol(id);
        symbol.binding.and_then(|_| self.definitions.get(&*symbol.name))
    }

    /// A module's own copy of an inline function keeps the module with the first copy out of its groups, and so out of
    /// their keys.
    fn resolve_references(&self, user: SymbolId) -> impl Iterator<Item = SymbolId> {
        self.get_symbol(user).references.iter().map(move |&index| {
            let id = SymbolId { index, ..user };
            let is_copy = self.get_symbol(id).binding == Some(Binding::Weak);
            let other =
                self.find_definition(id).filter(|definition| !(is_copy && definition.is_interchangeable));
            other.map_or(id, |definition| definition.owner)
        })
    }

    /// Returns all that `root` reaches, itself first.
    pub fn compute_closure(&self, root: SymbolId) -> Vec<SymbolId> {
        let (mut reached, mut next) = (IndexSet::<_, foldhash::fast::RandomState>::from_iter([root]), 0);
        while let Some(&user) = reached.get_index(next) {
            next += 1;
            reached.extend(self.resolve_references(user));
        }
        reached.into_iter().collect()
    }

    /// Whether the functions among `reached` have a cycle: something is left after all leaves are removed in turn.
    pub fn has_recursion(&self, reached: &HashSet<SymbolId>) -> bool {
        let mut functions: HashSet<_> =
            reached.iter().copied().filter(|&id| self.get_symbol(id).kind == ItemKind::Function).collect();
        loop {
            let is_caller =
                |&id: &SymbolId| self.resolve_references(id).any(|callee| functions.contains(&callee));
            let callers: HashSet<_> = functions.iter().copied().filter(is_caller).collect();
            if callers.len() == functions.len() {
                return !callers.is_empty();
            }
            functions = callers;
        }
    }
}
