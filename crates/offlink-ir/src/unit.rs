//! A codegen unit: a subset of the globals of a program, each with its linkage in the emitted module.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::global::{Kind, UnitLinkage};
use crate::lex;
use crate::placeholder::format_placeholder;
use crate::program::{Program, SymbolId};
use crate::resources::{FixedVariable, SharedMemoryFrame};
use crate::symbol::Symbol;

pub struct Member {
    pub id: SymbolId,
    pub linkage: UnitLinkage,
    /// The index of the member that each of its references resolves to. Empty for a declaration.
    pub referenced_members: Vec<usize>,
}

/// An entry of `llvm.global_ctors` or `llvm.global_dtors` in a unit.
#[derive(Clone, Serialize, Deserialize)]
pub struct UnitStructor {
    pub list: String,
    pub priority: u32,
    pub member_index: usize,
}

#[derive(Default)]
pub struct KernelUnit {
    /// The module of its first member.
    pub primary_module: usize,
    pub members: Vec<Member>,
    pub structors: Vec<UnitStructor>,
    /// The modules for which it has the debug information that belongs to no global.
    pub file_scopes: Vec<usize>,
    /// The modules whose assembly and unique named metadata it has. With any, it is compiled under its real names.
    pub merged_modules: Vec<usize>,
    /// The indices of the internal members that stay in the object even if no IR uses them.
    pub retained: Vec<usize>,
    /// Whether its program has functions that are units of their own.
    pub links_functions: bool,
    /// Whether its copy of a `linkonce` global keeps that linkage, as in a compile, and does not become internal.
    pub keeps_link_once: bool,
    /// Whether it has the [`crate::PROBE_KERNEL`].
    pub has_probe: bool,
    pub fixed_variables: Vec<FixedVariable>,
    pub frames: Vec<SharedMemoryFrame>,
}

impl KernelUnit {
    /// Builds the unit of all symbols reachable from `roots`. The traversal stops at declarations.
    ///
    /// `get_linkage` is told whether a reference observes the address. A function may thus be two members: a copy for
    /// direct calls, and a declaration for its address. A declared alias is replaced by its aliasee.
    pub fn from_roots(
        program: &Program,
        roots: &[SymbolId],
        get_linkage: impl Fn(SymbolId, bool) -> UnitLinkage,
    ) -> Self {
        let (mut members, mut member_indices) = (Vec::new(), HashMap::default());
        let mut linkages = HashMap::default();
        let mut add_member =
            |members: &mut Vec<Member>, (mut reference, observes_address): (SymbolId, bool)| {
                let resolved = program.resolve(reference);
                let key = (resolved, observes_address);
                let mut linkage =
                    *linkages.entry(key).or_insert_with(|| get_linkage(resolved, observes_address));
                if linkage == UnitLinkage::Declared && program.symbol(resolved).kind == Kind::Alias {
                    reference = program.resolve_aliasee(resolved);
                    linkage = get_linkage(reference, observes_address);
                }
                *member_indices.entry((program.resolve(reference), linkage)).or_insert_with(|| {
                    let id = program.select_nearest_copy(reference);
                    members.push(Member { id, linkage, referenced_members: Vec::new() });
                    members.len() - 1
                })
            };
        for &root in roots {
            add_member(&mut members, (root, false));
        }
        let mut index = 0;
        while let Some(&Member { id, linkage, .. }) = members.get(index) {
            if !matches!(linkage, UnitLinkage::Declared | UnitLinkage::Trap) {
                let targets = program.references(id).map(|reference| add_member(&mut members, reference));
                members[index].referenced_members = targets.collect();
            }
            index += 1;
        }
        let primary_module = members.first().map_or(0, |first| first.id.module);
        Self { primary_module, members, ..Self::default() }
    }

    /// Returns the modules whose text [`Self::emit_ir`] needs.
    pub fn list_modules(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.id.module).chain(self.defining_modules()).unique()
    }

    pub fn compiled_members(&self) -> impl Iterator<Item = &Member> {
        self.defined_members().filter(|member| member.linkage != UnitLinkage::Trap)
    }

    pub(crate) fn defined_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.linkage != UnitLinkage::Declared)
    }

    pub(crate) fn defining_modules(&self) -> impl Iterator<Item = usize> {
        let modules = self.defined_members().map(|member| member.id.module);
        modules.chain([self.primary_module]).chain(self.merged_modules.iter().copied()).unique()
    }

    pub fn has_debug_info(&self, program: &Program) -> bool {
        self.compiled_members().any(|member| program.modules[member.id.module].debug_digest.is_some())
    }

    pub fn estimate_cost(&self, program: &Program) -> u64 {
        self.compiled_members().map(|member| program.symbol(member.id).size).sum()
    }

    /// Returns the name of each member in the final object. Local symbols with equal names get a suffix.
    pub fn assign_names(&self, program: &Program) -> Vec<String> {
        let external = self.members.iter().filter(|member| member.linkage != UnitLinkage::Internal);
        let external_names: HashSet<&str> = external.map(|member| &*program.symbol(member.id).name).collect();
        let is_local = |member: &Member| {
            let symbol = program.symbol(member.id);
            member.linkage == UnitLinkage::Internal
                && (symbol.linkage.is_local() || external_names.contains(&*symbol.name))
        };
        let globals = self.members.iter().filter(|member| !is_local(member));
        let mut used_names: HashSet<&str> =
            globals.map(|member| &*program.symbol(member.id).name).chain([""]).collect();
        let name = |(index, member): (usize, &Member)| match &program.symbol(member.id).name {
            _ if !is_local(member) => program.format_shared_name(member.id),
            name if used_names.insert(name) => name.clone(),
            name => format!("{name}__copy_{index}"),
        };
        self.members.iter().enumerate().map(name).collect()
    }

    /// Debug information and assembly contain names as text, where placeholders cannot be substituted.
    pub fn has_real_names(&self, program: &Program) -> bool {
        !self.merged_modules.is_empty() || self.has_debug_info(program)
    }

    /// Returns whether each member is compiled under a placeholder.
    pub fn select_placeholders(&self, program: &Program) -> Vec<bool> {
        let is_renamed = !self.has_real_names(program);
        let has_placeholder = |&Member { id, linkage, .. }: &Member| {
            let symbol = program.symbol(id);
            let is_linked =
                self.links_functions && matches!(linkage, UnitLinkage::Exported | UnitLinkage::Declared);
            is_renamed
                && (is_linked && symbol.kind == Kind::Function && symbol.is_defined
                    || !has_significant_name(symbol))
        };
        self.members.iter().map(has_placeholder).collect()
    }

    /// Returns the name of each member in what LLVM generates.
    pub fn list_compiled_names(&self, program: &Program) -> Vec<String> {
        (self.assign_names(program).into_iter().zip(self.select_placeholders(program)).enumerate())
            .map(|(index, (name, is_renamed))| if is_renamed { format_placeholder(index) } else { name })
            .collect()
    }

    /// Returns the `@name` of each member in [`Self::emit_ir`].
    pub fn format_identifiers(&self, program: &Program) -> Vec<String> {
        let names = self.list_compiled_names(program).into_iter();
        names.map(|name| format!("@{}", lex::escape(&name))).collect()
    }

    /// Returns everything that [`Self::emit_ir`] depends on, from the summaries alone.
    pub fn collect_key_inputs(&self, program: &Program) -> impl Serialize + use<> {
        let members = self.members.iter().map(|&Member { id, linkage, ref referenced_members }| {
            let (hash, debug_digest) = match linkage {
                UnitLinkage::Declared => (Some(program.symbol(id).declaration_hash), None),
                UnitLinkage::Trap => (None, None),
                _ => (Some(program.symbol(id).hash), program.modules[id.module].debug_digest),
            };
            (linkage, hash, debug_digest.map(|digest| (digest, id.index)), referenced_members.clone())
        });
        let modules = self.defining_modules().map(|module| {
            let lists = [&self.file_scopes, &self.merged_modules].map(|list| list.contains(&module));
            (program.modules[module].properties_hash, lists)
        });
        let arrays = (self.structors.clone(), self.retained.clone());
        let resources = (
            [self.links_functions, self.keeps_link_once, self.has_probe],
            self.fixed_variables.clone(),
            self.frames.clone(),
        );
        (members.collect_vec(), modules.collect_vec(), self.format_identifiers(program), arrays, resources)
    }
}

/// Whether LLVM may optimize `symbol` based on its name, as it does for library and runtime functions.
fn has_significant_name(symbol: &Symbol) -> bool {
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| symbol.name.starts_with(prefix));
    match symbol.kind {
        _ if !symbol.is_defined => true,
        Kind::Kernel => false,
        Kind::Variable => starts_with_any(&["__omp_rtl", "__oclc", "__llvm"]),
        _ if symbol.name.is_empty() || symbol.is_openmp_helper() => false,
        // `new`, `delete` and the OpenCL built-ins are the mangled names that LLVM knows.
        _ if starts_with_any(&["_Zn", "_Zd", "_ZN4ompx"]) => true,
        _ => !symbol.name.starts_with("_Z") || symbol.name.len() <= 24,
    }
}
