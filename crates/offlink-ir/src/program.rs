//! The summaries of all modules for one target, combined by symbol resolution.

use foldhash::HashMap;
use itertools::Itertools;

use crate::global::{Kind, Linkage};
use crate::summary::Summary;
use crate::symbol::Symbol;

/// Malformed IR can have a cycle of aliases.
const MAX_ALIAS_DEPTH: usize = 64;

/// A symbol of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId {
    pub module: usize,
    pub index: usize,
}

pub struct Program<'summary> {
    pub modules: &'summary [Summary],
    /// The definition that prevails for each name, or else its first occurrence.
    by_name: HashMap<&'summary str, SymbolId>,
    /// The symbol that each symbol resolves to, by module and index.
    resolved: Vec<Vec<SymbolId>>,
    /// For each module, the number of earlier modules with the same source file.
    source_ordinals: Vec<usize>,
}

impl<'summary> Program<'summary> {
    /// `prevails(name, module)` says whether the link uses that module's definition of the name.
    pub fn new(modules: &'summary [Summary], prevails: impl Fn(&str, usize) -> bool) -> Self {
        let mut by_name = HashMap::default();
        for (id, symbol) in enumerate_symbols(modules).filter(|(_, symbol)| !symbol.linkage.is_local()) {
            let is_definition = symbol.is_defined && symbol.linkage != Linkage::AvailableExternally;
            if is_definition && prevails(&symbol.name, id.module) {
                by_name.insert(&*symbol.name, id);
            } else {
                by_name.entry(&*symbol.name).or_insert(id);
            }
        }
        let mut resolved = modules.iter().map(|_| Vec::new()).collect_vec();
        for (id, symbol) in enumerate_symbols(modules) {
            resolved[id.module].push(if symbol.linkage.is_local() { id } else { by_name[&*symbol.name] });
        }
        let mut counts = HashMap::<_, usize>::default();
        let source_files = modules.iter().map(|module| &module.source_file);
        let ordinals = source_files.map(|file| *counts.entry(file).and_modify(|n| *n += 1).or_default());
        Self { modules, by_name, resolved, source_ordinals: ordinals.collect() }
    }

    pub fn symbol(&self, id: SymbolId) -> &'summary Symbol {
        &self.modules[id.module].symbols[id.index]
    }

    /// Returns every local symbol, and the resolved symbol of every global name.
    pub fn symbols(&self) -> impl Iterator<Item = (SymbolId, &'summary Symbol)> {
        enumerate_symbols(self.modules).filter(|&(id, _)| self.resolve(id) == id)
    }

    pub fn find_symbol(&self, name: &str) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    pub fn resolve(&self, id: SymbolId) -> SymbolId {
        self.resolved[id.module][id.index]
    }

    /// Returns the resolved symbol at the end of a chain of aliases, which is `id` itself if it is no alias.
    pub fn resolve_aliasee(&self, id: SymbolId) -> SymbolId {
        let follow = |&alias: &SymbolId| {
            let (aliasee, _) =
                self.references(alias).next().filter(|_| self.symbol(alias).kind == Kind::Alias)?;
            Some(self.resolve(aliasee))
        };
        std::iter::successors(Some(self.resolve(id)), follow).take(MAX_ALIAS_DEPTH).last().unwrap_or(id)
    }

    /// Returns the unresolved symbols that `id` refers to, and whether it observes their address.
    pub fn references(&self, id: SymbolId) -> impl Iterator<Item = (SymbolId, bool)> + use<'summary> {
        let references = self.symbol(id).references.iter();
        references.map(move |used| (SymbolId { index: used.symbol, ..id }, used.observes_address))
    }

    /// Returns `id` if its module's copy is equivalent to the prevailing one, and otherwise the prevailing copy.
    /// A unit then reads fewer modules, and with debug information its key survives edits to the others.
    pub fn select_nearest_copy(&self, id: SymbolId) -> SymbolId {
        let prevailing_id = self.resolve(id);
        let (own, other) = (self.symbol(id), self.symbol(prevailing_id));
        let is_same_symbol = |((own, is_observed), (other, _)): ((SymbolId, bool), _)| {
            let is_same_constant = |own: &Symbol, other: &Symbol| {
                own.is_constant && own.has_unnamed_addr && own.references.is_empty() && own.hash == other.hash
            };
            self.resolve(own) == self.resolve(other)
                || !is_observed && is_same_constant(self.symbol(own), self.symbol(other))
        };
        let is_same_function = own.kind == Kind::Function
            && own.hash == other.hash
            && std::iter::zip(self.references(id), self.references(prevailing_id)).all(is_same_symbol);
        if is_same_function || !own.is_defined && !other.is_defined { id } else { prevailing_id }
    }

    /// Returns the name under which units share `id`. A local symbol needs a name that is unique in the
    /// program, stays the same across edits, and is valid in PTX.
    pub fn format_shared_name(&self, id: SymbolId) -> String {
        let symbol = self.symbol(id);
        if !symbol.linkage.is_local() {
            return symbol.name.clone();
        }
        let position = symbol.name.is_empty().then_some(id.index);
        let key =
            (&symbol.name, position, &self.modules[id.module].source_file, self.source_ordinals[id.module]);
        let stem = symbol.name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        format!("{stem}__local_{}", &blake3::hash(format!("{key:?}").as_bytes()).to_hex()[..16])
    }
}

fn enumerate_symbols(modules: &[Summary]) -> impl Iterator<Item = (SymbolId, &Symbol)> {
    modules.iter().enumerate().flat_map(|(module, summary)| {
        summary.symbols.iter().enumerate().map(move |(index, symbol)| (SymbolId { module, index }, symbol))
    })
}
