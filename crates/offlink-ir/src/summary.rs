//! The input of partitioning for one module: its symbols, their references and their hashes.

use blake3::Hash;
use foldhash::HashSet;
use indexmap::IndexSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::address::find_observed_addresses;
use crate::arguments::{has_removable_parameter, list_calls};
use crate::global::{Kind, Linkage, UnitLinkage};
use crate::layout::Layout;
use crate::module::{MODULE_ASSEMBLY, Module};
use crate::symbol::{Reference, Symbol};
use crate::writer::{DebugInfoScope, Namer, Source, Writer};
use crate::{lex, recognize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub source_file: String,
    pub symbols: Vec<Symbol>,
    pub structors: Vec<Structor>,
    /// Module flags that must be equal across a program, by key.
    pub strict_flags: Vec<(String, String)>,
    /// With debug information, a digest of the whole file: symbol hashes exclude lines and types.
    pub debug_digest: Option<Hash>,
    /// Whether it was compiled for ThinLTO, which leaves more of the optimisation to link time.
    pub is_thin_lto: bool,
    /// Which of 32 and 64 its functions ask for on AMDGPU.
    pub wavefront_sizes: Vec<u32>,
    /// Why the link must be whole-program, if it must.
    pub whole_program_reason: Option<String>,
    /// Why all of its code must be in one unit, if it must.
    pub merge_reason: Option<String>,
    /// The words of its assembly that could name a symbol.
    pub assembly_words: Vec<String>,
    /// As in [`crate::Manifest`].
    pub(crate) unique_items: Vec<(String, usize)>,
    pub(crate) properties_hash: Hash,
}

/// An entry of `llvm.global_ctors` or `llvm.global_dtors`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Structor {
    pub list: String,
    pub priority: u32,
    pub function: usize,
    /// The inline variable that it initialises. It runs only if this module's copy is the one kept.
    pub variable: Option<usize>,
}

/// Names each global by its index in the order of first use.
struct IndexNamer {
    own_index: Option<usize>,
    referenced: IndexSet<usize, foldhash::fast::RandomState>,
    called: HashSet<usize>,
}

impl Namer for IndexNamer {
    fn format_identifier(&mut self, index: usize, is_operand: bool) -> Option<String> {
        if self.own_index == Some(index) && !is_operand {
            return Some("@self".to_owned());
        }
        self.called.extend((!is_operand).then_some(index));
        Some(format!("@{}", self.referenced.insert_full(index).0))
    }
}

fn open_source<'a, 'text>(module: &'a Module<'text>, own: Option<usize>) -> Source<'a, 'text, IndexNamer> {
    let namer = IndexNamer { own_index: own, referenced: IndexSet::default(), called: HashSet::default() };
    Source::new(module, namer, DebugInfoScope::AttachmentsOnly)
}

impl Summary {
    /// `digest` is the digest of the bitcode that `module` was printed from.
    pub fn from_module(module: &Module, digest: Hash) -> Self {
        let (mut symbols, mut structors, mut used_indices) = (Vec::new(), Vec::new(), Vec::new());
        for (index, global) in module.globals.iter().enumerate() {
            symbols.push(summarize_global(module, index));
            if ["llvm.used", "llvm.compiler.used"].contains(&global.identifier) {
                used_indices.extend(module.find_global_references(global.value));
            }
            structors.extend(global.parse_structor_entries().filter_map(|entry| {
                let (priority, function) = (entry.priority, module.find_index(entry.function?)?);
                let variable = entry.variable.and_then(|identifier| module.find_index(identifier));
                Some(Structor { list: global.identifier.into(), priority, function, variable })
            }));
        }
        used_indices.into_iter().for_each(|index| symbols[index].is_used = true);
        let unique_items = (module.unique_metadata().map(|(name, nodes)| (*name, nodes.len())))
            .chain(module.assembly.iter().map(|_| (MODULE_ASSEMBLY, 1)));

        let (mut writer, mut source) = (Writer::default(), open_source(module, None));
        writer.text += &module.target.concat();
        writer.write_module_properties(&mut source);
        writer.write_unique_items(&mut source);
        let named_global = source.namer.referenced.first().map(|&index| module.globals[index].identifier);

        let flags = module.list_codegen_flags().map(|(key, node)| (key, module.node(node)));
        let has_flag = |key| module.list_all_flags().any(|(_, node)| module.node(node).contains(key));
        let has_wavefront_size = |size: &u32| {
            let feature = format!("+wavefrontsize{size}");
            module.attribute_groups.iter().any(|group| group.contains(&feature))
        };
        Self {
            source_file: module.source_file.trim_matches('"').to_owned(),
            structors,
            strict_flags: (flags.filter(|(_, flag)| flag.starts_with("!{i32 1,") && !flag.contains("\", !")))
                .map(|(key, flag)| (key.to_owned(), flag.to_owned()))
                .collect(),
            debug_digest: module.has_debug_info().then_some(digest),
            is_thin_lto: has_flag("\"EnableSplitLTOUnit\"") && !has_flag("\"ThinLTO\""),
            wavefront_sizes: [32, 64].into_iter().filter(has_wavefront_size).collect(),
            whole_program_reason: recognize::find_whole_program_reason(module, &symbols).or_else(|| {
                let names = module.unique_metadata().map(|(name, _)| name).join("`, `");
                Some(format!("named metadata `{names}` refers to `{}`", named_global?))
            }),
            merge_reason: recognize::find_merge_reason(module, &symbols),
            assembly_words: recognize::list_assembly_words(module),
            unique_items: unique_items.map(|(name, count)| (name.to_owned(), count)).collect(),
            properties_hash: blake3::hash(writer.finish().as_bytes()),
            symbols,
        }
    }
}

fn summarize_global(module: &Module, index: usize) -> Symbol {
    let global = &module.globals[index];
    let hash_global = |linkage| {
        let (mut writer, mut source) = (Writer::default(), open_source(module, Some(index)));
        // The writer maps several linkages to one, so the original linkage is hashed too.
        writer.text += global.linkage.keyword();
        writer.write_global(&mut source, index, linkage, None);
        (writer.has_indirect_call, source.namer, blake3::hash(writer.finish().as_bytes()))
    };
    let linkage = if global.is_defined() { UnitLinkage::Exported } else { UnitLinkage::Declared };
    let (has_indirect_call, IndexNamer { referenced, called, .. }, hash) = hash_global(linkage);
    // `find_whole_program_reason` reports a name that is not UTF-8.
    let name = lex::unescape(global.identifier).unwrap_or_default();
    let is_variable = global.kind == Kind::Variable;
    let declaration =
        (global.kind != Kind::Kernel && global.is_defined()).then(|| hash_global(UnitLinkage::Declared));
    // On the CPU device a kernel is an ordinary function that the runtime finds by name.
    let is_cpu_kernel =
        global.kind == Kind::Function && name.starts_with("__omp_offloading_") && !global.linkage.is_local();
    let (ty, descriptor_types) = (global.ty.trim(), ["%struct.ident_t", "%struct.KernelEnvironmentTy"]);
    let is_openmp_descriptor = is_variable && descriptor_types.iter().any(|name| ty.starts_with(name));
    let is_constant = |identifier: &str| {
        module.find_index(identifier).is_some_and(|used| module.globals[used].has_qualifier("constant"))
    };
    let can_observe = !is_openmp_descriptor && global.kind != Kind::Alias;
    let observed = can_observe.then(|| find_observed_addresses(global, is_constant)).into_iter().flatten();
    let observed: HashSet<usize> = observed.filter_map(|identifier| module.find_index(identifier)).collect();
    let to_reference = |symbol| Reference { symbol, observes_address: observed.contains(&symbol) };
    let is_also_called = |symbol: &usize| {
        module.globals[*symbol].kind != Kind::Variable && observed.contains(symbol) && called.contains(symbol)
    };
    let calls = referenced.iter().copied().filter(is_also_called);
    let calls = calls.map(|symbol| Reference { symbol, observes_address: false });
    let attributes = module.list_attribute_groups(global).next().unwrap_or_default();
    let is_noinline = global.kind == Kind::Function && attributes.contains(" noinline ");
    let explicit_alignment =
        global.options.iter().find_map(|option| option.strip_prefix("align ")?.parse().ok());
    let layout = is_variable.then(|| module.compute_layout(ty)).flatten();
    Symbol {
        kind: if is_cpu_kernel { Kind::Kernel } else { global.kind },
        linkage: global.linkage,
        is_defined: global.is_defined(),
        is_hidden: global.visibility.contains("hidden"),
        is_used: attributes.contains("\"device-init\"") || attributes.contains("\"device-fini\""),
        is_constant: is_variable && global.has_qualifier("constant"),
        has_unnamed_addr: global.has_qualifier("unnamed_addr"),
        has_local_unnamed_addr: global.has_qualifier("local_unnamed_addr"),
        is_externally_initialized: global.has_qualifier("externally_initialized"),
        is_openmp_descriptor,
        is_metadata_only: global.linkage == Linkage::Appending
            || is_variable && global.section().is_some_and(is_metadata_section),
        has_indirect_call,
        has_block_address: !observed.is_empty() && global.value.contains("blockaddress("),
        is_noinline,
        has_removable_parameter: is_noinline && has_removable_parameter(global),
        calls: if is_noinline || global.kind == Kind::Kernel {
            list_calls(module, global)
        } else {
            Vec::new()
        },
        layout: layout
            .map(|layout| Layout { alignment: explicit_alignment.unwrap_or(layout.alignment), ..layout }),
        address_space: global.address_space,
        size: global.value.len() as u64,
        references: referenced.iter().copied().map(to_reference).chain(calls).collect(),
        hash,
        declaration_hash: declaration.map_or(hash, |(.., hash)| hash),
        name,
    }
}

/// The CPU device's copy of the entry table is never read: its runtime finds symbols by name.
fn is_metadata_section(section: &str) -> bool {
    ["llvm.metadata", "llvm_offload_entries", "omp_offloading_entries", ".llvm.rodata.offloading"]
        .contains(&section)
}
