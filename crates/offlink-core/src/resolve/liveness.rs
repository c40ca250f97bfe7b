//! Which kernels and device variables the host program can reach.
//!
//! The host names a kernel by the address of its handle. So a kernel can be launched only if live
//! code or data, other than the entry table, refers to that handle. When in doubt, it is live.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::entry::{self, Entry, Handle, Kind};
use offlink_formats::names::format_symbol_name;
use offlink_formats::object_file::needs_lto;
use offlink_formats::symbol::NameHash;
use rayon::prelude::*;

use super::host_graph::{Graph, Node, SectionOffset};
use super::roots::{Roots, is_standard_symbol};
use crate::input::{InputFile, InputObject, Inputs, LinkerArguments, ObjectSet, OutputKind};

/// What is particular to a toolchain's runtimes. The lists of functions have name prefixes.
pub struct LivenessRules {
    /// The functions that lead from a kernel's handle to the module that it is in, and so to its other kernels.
    pub module_queries: &'static [&'static str],
    /// The functions that find a kernel, or one of those functions, by name. Vendors' shared libraries call them for
    /// modules of their own, so only the program's objects count.
    pub name_lookups: &'static [&'static str],
    /// The static functions by which a self-registering object registers its kernels.
    pub registration_functions: &'static [&'static str],
    /// Name prefixes of the symbols that the registration object defines.
    pub registration_symbols: &'static [&'static str],
    /// For a self-registering object, which has no entry table.
    pub find_kernel_handles: for<'a> fn(&InputObject, &Elf, &[ElfSymbol<'a>]) -> Result<Vec<NamedHandle<'a>>>,
}

/// The host symbol through which a kernel or variable of this device `name` is used.
pub struct NamedHandle<'data> {
    pub name: BString,
    pub handle: Handle<'data>,
    pub is_kernel: bool,
}

/// The device names of what the host cannot reach.
pub type DeadSymbols = BTreeSet<BString>;

pub struct Liveness {
    pub rules: &'static LivenessRules,
    pub dead_symbols: DeadSymbols,
    /// The device names that host code has, live or not. `None` if it may launch a kernel that it does not name.
    pub named_symbols: Option<HashSet<NameHash>>,
    /// Why every kernel is kept, if the program can find kernels other than by their handles.
    pub retention_reason: Option<String>,
    /// The global symbols that are not live.
    dead_host_symbols: HashSet<NameHash>,
    /// The names that live code refers to and no input defines.
    unresolved: HashSet<BString>,
}

/// An object's graph, and the nodes that stand for each of its kernels and variables.
#[derive(Default)]
struct Analysis<'data> {
    graph: Graph<'data>,
    handles: Vec<(BString, Vec<Node<'data>>)>,
    /// The device names that it may register without an entry or a known handle. `None` if they are unknown.
    other_names: Option<Vec<NameHash>>,
}

/// The atoms and names that the roots lead to.
struct Marks<'data> {
    atoms: Vec<Vec<bool>>,
    names: HashSet<&'data [u8]>,
    /// Each name that live code refers to outside its own object, with the index of the first such object.
    imports: indexmap::IndexMap<&'data [u8], usize, foldhash::fast::RandomState>,
}

type Definitions<'data> = HashMap<&'data [u8], Vec<(usize, Node<'data>)>>;

impl Liveness {
    pub fn keep_all(rules: &'static LivenessRules) -> Self {
        let (dead_symbols, retention_reason, dead_host_symbols, unresolved) = Default::default();
        Self { rules, dead_symbols, named_symbols: None, retention_reason, dead_host_symbols, unresolved }
    }

    /// `candidates` are the objects that the host link may have.
    pub fn analyze(
        inputs: &Inputs,
        candidates: &ObjectSet,
        arguments: &LinkerArguments,
        roots: &Roots,
        rules: &'static LivenessRules,
    ) -> Self {
        if arguments.output_kind == OutputKind::Relocatable {
            return Self::keep_all(rules);
        }
        let objects = candidates.iter().map(|&id| &inputs[id]).collect_vec();
        let analyses = objects.par_iter().map(|object| analyze_object(object, rules));
        let Some(analyses) = analyses.collect::<Option<Vec<_>>>() else { return Self::keep_all(rules) };

        let exports_all = arguments.exports_symbols || arguments.output_kind == OutputKind::SharedLibrary;
        let mut definitions = Definitions::default();
        let mut root_names = roots.names.iter().map(|name| name.as_slice()).collect_vec();
        for (object, Analysis { graph, .. }) in analyses.iter().enumerate() {
            for &(symbol, atom) in &graph.definitions {
                definitions.entry(symbol.name).or_default().push((object, Node::Atom(atom)));
                // `name@version` answers to `name` as well, and `__wrap_name` is called in place of it.
                let has_other_name = symbol.name.contains(&b'@') || symbol.name.starts_with(b"__wrap_");
                let is_exported = exports_all && !symbol.is_hidden && !is_registration_symbol(symbol.name);
                root_names.extend((has_other_name || is_exported).then_some(symbol.name));
            }
        }
        // An executable exports whatever its libraries refer to, and they may call it.
        let library_symbols = || inputs.files.iter().flat_map(|file| &file.dynamic_symbols);
        root_names.extend(library_symbols().map(|symbol| symbol.name));
        let marks = Marks::propagate(&analyses, &definitions, root_names);

        let imports = marks.imports.keys().copied().filter(|name| !definitions.contains_key(name));
        let is_implicit = |name| is_standard_symbol(name) || has_any_prefix(name, rules.registration_symbols);
        let mut unresolved: HashSet<&[u8]> = imports.filter(|name| !is_implicit(name)).collect();
        let in_bitcode = objects.iter().filter(|object| object.as_elf().is_none());
        let symbols = library_symbols().chain(in_bitcode.flat_map(|object| object.list_readable_symbols()));
        for symbol in symbols.filter(|symbol| symbol.binding.is_defined()) {
            unresolved.remove(symbol.name);
        }

        let is_module_query = |name| has_any_prefix(name, rules.module_queries);
        let object_reason = marks.imports.iter().find_map(|(&name, &object)| {
            let is_lookup = is_module_query(name) || has_any_prefix(name, rules.name_lookups);
            let is_assigned = unresolved.contains(name) && roots.assigned.contains(name.as_bstr());
            let action = match () {
                _ if is_lookup => "can find kernels by name, through",
                _ if is_entry_table_symbol(name) => "reads the entry table, through",
                _ if is_assigned => "can reach any section, through the linker's symbol",
                _ => return None,
            };
            Some(format!("{} {action} {}", objects[object].name, format_symbol_name(name)))
        });
        let library_reason = inputs.files.iter().find_map(|InputFile { path, dynamic_symbols, .. }| {
            let mut imports = dynamic_symbols.iter().filter(|symbol| !symbol.binding.is_defined());
            let query = format_symbol_name(imports.find(|symbol| is_module_query(symbol.name))?.name);
            Some(format!("{} can find kernels by name, through {query}", path.display()))
        });
        if let retention_reason @ Some(_) = object_reason.or(library_reason) {
            return Self { retention_reason, ..Self::keep_all(rules) };
        }
        let dead_names = definitions.into_keys().filter(|name| !marks.names.contains(name));
        let dead_host_symbols = dead_names.map(NameHash::from_name).collect();
        let dead_symbols = marks.list_dead_symbols(&analyses);
        let unresolved = unresolved.into_iter().map(BString::from).collect();
        let named_symbols = list_named_symbols(&objects, &analyses);
        Self { rules, dead_symbols, named_symbols, retention_reason: None, dead_host_symbols, unresolved }
    }

    /// Whether it allows any kernel to be removed.
    pub fn may_remove_kernels(&self) -> bool {
        !self.dead_symbols.is_empty() || self.named_symbols.is_some()
    }

    /// Whether this analysis allows all that `earlier` did.
    pub fn confirms(&self, earlier: &Self) -> bool {
        self.dead_symbols.is_superset(&earlier.dead_symbols)
            && self.named_symbols.is_some() >= earlier.named_symbols.is_some()
    }

    /// Returns the roots that the linked `output` has, and that this analysis lacked.
    pub fn find_missed_roots(&self, output: &Elf) -> Result<Roots> {
        let is_dead = |name: &[u8]| self.dead_host_symbols.contains(&NameHash::from_name(name));
        Roots::read(output, &self.unresolved, |name| is_dead(name) && !is_registration_symbol(name))
    }
}

impl<'a> Marks<'a> {
    fn propagate(analyses: &[Analysis<'a>], definitions: &Definitions<'a>, roots: Vec<&'a [u8]>) -> Self {
        let atoms = analyses.iter().map(|analysis| vec![false; analysis.graph.edges.len()]).collect();
        let mut marks = Self { atoms, names: HashSet::default(), imports: Default::default() };
        let mut worklist =
            roots.into_iter().sorted().dedup().map(|name| (None, Node::Name(name))).collect_vec();
        for (object, analysis) in analyses.iter().enumerate() {
            worklist.extend(analysis.graph.roots.iter().map(|&root| (Some(object), root)));
        }
        while let Some((owner, node)) = worklist.pop() {
            match (owner, node) {
                (_, Node::Name(name)) => {
                    let definers = definitions.get(name).map_or(&[][..], Vec::as_slice);
                    // A static runtime's references to its own functions say nothing of the program.
                    let definer = definers.first().map(|&(object, _)| object);
                    if let Some(object) = owner.filter(|_| owner != definer || is_entry_table_symbol(name)) {
                        marks.imports.entry(name).or_insert(object);
                    }
                    if marks.names.insert(name) {
                        worklist.extend(definers.iter().map(|&(object, atom)| (Some(object), atom)));
                    }
                }
                (Some(object), Node::Atom(atom)) if !marks.atoms[object][atom] => {
                    marks.atoms[object][atom] = true;
                    worklist.extend(analyses[object].graph.edges[atom].iter().map(|&next| (owner, next)));
                }
                _ => {}
            }
        }
        marks
    }

    /// Each file that instantiates a template kernel has a handle for it, and any one keeps it.
    fn list_dead_symbols(&self, analyses: &[Analysis]) -> DeadSymbols {
        let mut is_live = HashMap::<&BString, bool>::default();
        for (analysis, live_atoms) in analyses.iter().zip(&self.atoms) {
            let is_marked = |node: &Node| match *node {
                Node::Atom(atom) => live_atoms[atom],
                Node::Name(name) => self.names.contains(name),
            };
            for (name, nodes) in &analysis.handles {
                *is_live.entry(name).or_default() |= nodes.is_empty() || nodes.iter().any(is_marked);
            }
        }
        is_live.into_iter().filter(|&(_, is_live)| !is_live).map(|(name, _)| name.clone()).collect()
    }
}

fn list_named_symbols(objects: &[&InputObject], analyses: &[Analysis]) -> Option<HashSet<NameHash>> {
    let entries = objects.iter().flat_map(|object| &object.device_code.entries).map(|entry| &entry.name);
    let handles = analyses.iter().flat_map(|analysis| &analysis.handles).map(|(name, _)| name);
    let mut names: HashSet<_> = entries.chain(handles).map(|name| NameHash::from_name(name)).collect();
    for analysis in analyses {
        names.extend(analysis.other_names.as_ref()?);
    }
    Some(names)
}

/// A self-registering object passes the name of each kernel to the runtime as a string.
fn list_registered_names(object: &InputObject, elf: &Elf) -> Option<Vec<NameHash>> {
    let sections = elf
        .sections()
        .filter(|section| object.device_code.is_self_registering && section.name.contains_str("rodata"));
    let contents: Vec<_> = sections.map(|section| elf.contents(section)).try_collect().ok()?;
    let strings = contents.iter().flat_map(|bytes| bytes.split(|&byte| byte == 0));
    Some(
        strings
            .filter(|name| name.first().is_some_and(u8::is_ascii_graphic))
            .map(NameHash::from_name)
            .collect(),
    )
}

fn has_any_prefix(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with_str(prefix))
}

/// The compiler exports these, but another library that has the same kernel registers its own.
fn is_registration_symbol(name: &[u8]) -> bool {
    name.ends_with(b".region_id") || name.starts_with_str(entry::SYMBOL_PREFIX)
}

fn is_entry_table_symbol(name: &[u8]) -> bool {
    let section = name.strip_prefix(b"__start_").or(name.strip_prefix(b"__stop_"));
    name.starts_with_str(entry::SYMBOL_PREFIX) || section.is_some_and(entry::is_table_section)
}

/// `None` if it is malformed, or if its code is in a form that only a linker plugin reads.
fn analyze_object<'a>(object: &'a InputObject, rules: &LivenessRules) -> Option<Analysis<'a>> {
    let entries = object.device_code.entries.iter();
    let Some(elf) = object.as_elf() else {
        // Host bitcode: the linker's LTO decides what survives, so all of it is live.
        let mut graph = Graph::default();
        let names = object.read_symbols().ok()?.iter().map(|symbol| symbol.name);
        graph.roots = names.filter(|name| !is_registration_symbol(name)).map(Node::Name).collect();
        let handles = entries.map(|entry| (entry.name.clone(), Vec::new())).collect();
        let other_names = (!object.device_code.is_self_registering).then(Vec::new);
        return Some(Analysis { graph, handles, other_names });
    };
    let symbols = elf.symbols().ok().filter(|_| !needs_lto(object.data))?;
    let handles = entries.filter_map(|Entry { name, handle, attributes, .. }| {
        let is_kernel = attributes.kind() == Kind::Kernel;
        handle.map(|handle| NamedHandle { name: name.clone(), handle, is_kernel })
    });
    let mut handles = handles.collect_vec();
    if object.device_code.is_self_registering {
        handles.extend((rules.find_kernel_handles)(object, &elf, &symbols).ok()?);
    }
    let locate = |Handle { symbol, addend }: Handle| {
        let section = symbol.section.filter(|&section| section < elf.sections().len())?;
        Some(SectionOffset { section, offset: symbol.value.wrapping_add_signed(addend) })
    };
    let kernels = handles.iter().filter(|named| named.is_kernel).filter_map(|named| locate(named.handle));
    let graph = Graph::build(&elf, &symbols, &kernels.collect(), rules.registration_functions).ok()?;
    let nodes = handles.into_iter().map(|NamedHandle { name, handle, .. }| {
        let atom = locate(handle).map(|SectionOffset { section, offset }| graph.find_atom(section, offset));
        let global = handle.symbol.binding.map(|_| Node::Name(handle.symbol.name));
        (name, atom.map(Node::Atom).into_iter().chain(global).collect())
    });
    Some(Analysis { handles: nodes.collect(), graph, other_names: list_registered_names(object, &elf) })
}
