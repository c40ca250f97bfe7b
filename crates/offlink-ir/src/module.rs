//! An index of one printed module.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use memchr::memmem;

use crate::global::{Global, Kind};
use crate::layout::{Layout, compute_layout};
use crate::lex::{self, Token};

/// Named metadata that describes a whole file and is repeated in every unit.
pub(crate) const REPEATED_METADATA: [&str; 12] = [
    "llvm.commandline",
    "llvm.errno.tbaa",
    "llvm.ident",
    "llvm.linker.options",
    "nvvmir.version",
    "opencl.compiler.options",
    "opencl.enable.FP_CONTRACT",
    "opencl.ocl.version",
    "opencl.spir.version",
    "opencl.used.extensions",
    "opencl.used.optional.core.features",
    "spirv.Source",
];

/// Named metadata that the writer rebuilds for each unit, or that only the compiler reads.
const REBUILT_METADATA: [&str; 5] =
    ["llvm.dbg.cu", "llvm.module.flags", "llvm.offloading.symbols", "nvvm.annotations", "omp_offload.info"];

/// The prefix of a line of module-level assembly, and its name among the unique items of a module.
pub(crate) const MODULE_ASSEMBLY: &str = "module asm";

pub(crate) fn is_unique_metadata(name: &str) -> bool {
    !REPEATED_METADATA.contains(&name) && !REBUILT_METADATA.contains(&name)
}

#[derive(Default)]
pub struct Module<'text> {
    pub(crate) source_file: &'text str,
    /// The `target datalayout` and `target triple` lines.
    pub(crate) target: Vec<&'text str>,
    /// The `module asm` lines.
    pub(crate) assembly: Vec<&'text str>,
    /// The first top-level item of a kind that this crate does not support.
    pub(crate) unsupported_item: Option<&'text str>,
    pub(crate) globals: Vec<Global<'text>>,
    global_indices: HashMap<&'text str, usize>,
    pub(crate) types: HashMap<&'text str, Type<'text>>,
    pub(crate) has_numbered_types: bool,
    pub(crate) attribute_groups: Vec<&'text str>,
    pub(crate) nodes: Vec<&'text str>,
    /// Named metadata, such as `llvm.module.flags`.
    pub(crate) node_lists: Vec<(&'text str, Vec<usize>)>,
}

pub(crate) struct Type<'text> {
    pub body: &'text str,
    /// Depends on the layout alone. LLVM's linker merges types in the same way, and the numbers that
    /// clang puts on names (`%class.anon.7`) shift whenever a lambda is added above.
    pub layout_name: String,
    layout: Option<Layout>,
}

impl<'text> Module<'text> {
    pub fn parse(text: &'text str) -> Result<Self> {
        let mut module = Self::default();
        let mut type_bodies = HashMap::default();
        for item in split_items(text) {
            let item = item?;
            match item.strip_prefix('%').map(|rest| rest.split_at(lex::parse_name(rest).len())) {
                Some((name, rest)) => type_bodies.extend(Some(name).zip(rest.strip_prefix(" = type "))),
                None => module.add_item(item).with_context(|| format!("malformed IR `{item:.80}`"))?,
            }
        }
        module.global_indices = module.globals.iter().map(|global| global.identifier).zip(0..).collect();
        module.assign_layout_names(&type_bodies)?;
        module.has_numbered_types = module.types.keys().any(|name| name.parse::<u32>().is_ok());
        module.attach_annotations();
        Ok(module)
    }

    fn add_item(&mut self, item: &'text str) -> Result<()> {
        if let Some(global) = Global::parse(item) {
            self.globals.push(global?);
        } else if let Some((name, body)) = split_assignment(item, "!") {
            match name.parse::<usize>() {
                Ok(number) => push_numbered(&mut self.nodes, number, body)?,
                Err(_) => self.node_lists.push((name, find_node_references(body).collect())),
            }
        } else if let Some((number, body)) = split_assignment(item, "attributes #") {
            push_numbered(&mut self.attribute_groups, number.parse()?, body)?;
        } else if let Some(name) = item.strip_prefix("source_filename = ") {
            self.source_file = name;
        } else if item.starts_with("target ") {
            self.target.push(item);
        } else if item.starts_with(MODULE_ASSEMBLY) {
            self.assembly.push(item);
        } else if !is_ignorable(item) {
            self.unsupported_item.get_or_insert(item);
        }
        Ok(())
    }

    /// Uses an explicit stack, because types may be nested thousands of levels deep.
    fn assign_layout_names(&mut self, bodies: &HashMap<&'text str, &'text str>) -> Result<()> {
        for &root in bodies.keys() {
            let mut stack = vec![root];
            while let Some(&name) = stack.last() {
                ensure!(stack.len() <= bodies.len(), "type %{name} is recursive");
                let body = *bodies.get(name).with_context(|| format!("undefined type %{name}"))?;
                match find_member_types(body).find(|(_, member)| !self.types.contains_key(member)) {
                    Some((_, member)) => stack.push(member),
                    None => {
                        let hash = blake3::hash(self.substitute_layout_names(body).as_bytes()).to_hex();
                        let (layout_name, layout) = (format!("%T{}", &hash[..24]), self.compute_layout(body));
                        self.types.insert(name, Type { body, layout_name, layout });
                        stack.pop();
                    }
                }
            }
        }
        Ok(())
    }

    pub(crate) fn compute_layout(&self, ty: &str) -> Option<Layout> {
        compute_layout(ty, &|name| self.types.get(name)?.layout)
    }

    /// Returns the body of a type with each member type replaced by its layout name.
    pub(crate) fn substitute_layout_names(&self, body: &str) -> String {
        let (mut result, mut copied) = (String::new(), 0);
        for (range, member) in find_member_types(body) {
            result.extend([&body[copied..range.start], &self.types[member].layout_name]);
            copied = range.end;
        }
        result + &body[copied..]
    }

    /// Up to clang 19, this is where NVPTX and OpenMP kernels are marked as kernels.
    fn attach_annotations(&mut self) {
        for node in self.node_list("nvvm.annotations").to_vec() {
            let text = self.node(node);
            if let Some(&index) = self.find_global_references(text).first() {
                let annotated = &mut self.globals[index];
                annotated.annotations.push(node);
                if text.contains("!\"kernel\", i32 1") {
                    annotated.kind = Kind::Kernel;
                }
            }
        }
    }

    pub(crate) fn node(&self, number: usize) -> &'text str {
        self.nodes.get(number).unwrap_or(&"!{}")
    }

    pub(crate) fn node_list(&self, name: &str) -> &[usize] {
        self.node_lists.iter().find(|(list_name, _)| *list_name == name).map_or(&[], |(_, nodes)| nodes)
    }

    /// Returns the one in which LLVM creates its own variables. Two modules' appending variables must agree on it.
    pub(crate) fn get_global_address_space(&self) -> u32 {
        let mut fields = self.target.iter().flat_map(|line| line.split(['-', '"']));
        fields.find_map(|field| field.strip_prefix('G')?.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn has_debug_info(&self) -> bool {
        !self.node_list("llvm.dbg.cu").is_empty()
    }

    pub(crate) fn find_global_references(&self, text: &str) -> Vec<usize> {
        lex::find_globals(text).filter_map(|identifier| self.find_index(identifier)).collect()
    }

    pub(crate) fn find_index(&self, identifier: &str) -> Option<usize> {
        self.global_indices.get(identifier).copied()
    }

    pub(crate) fn list_attribute_groups(&self, global: &Global<'text>) -> impl Iterator<Item = &'text str> {
        let variable_parts = [global.value].into_iter().chain(global.options.iter().copied());
        let texts = variable_parts.filter(|_| global.kind == Kind::Variable).chain([global.qualifiers]);
        texts.flat_map(lex::tokenize).filter_map(|(_, token)| match token {
            Token::AttributeGroup(group) => self.attribute_groups.get(group).copied(),
            _ => None,
        })
    }

    /// The named metadata that must be in exactly one unit.
    pub(crate) fn unique_metadata(&self) -> impl Iterator<Item = &(&'text str, Vec<usize>)> {
        self.node_lists.iter().filter(|(name, nodes)| is_unique_metadata(name) && !nodes.is_empty())
    }

    /// Returns the key and node of each module flag. A flag without a key is reported as unsupported.
    pub(crate) fn list_all_flags(&self) -> impl Iterator<Item = (&'text str, usize)> {
        let nodes = self.node_list("llvm.module.flags").iter();
        nodes.map(|&node| (self.node(node).split('"').nth(1).unwrap_or_default(), node))
    }

    /// The key and node of each module flag that affects code generation. The others describe
    /// the file, or list functions that a unit may not have.
    pub(crate) fn list_codegen_flags(&self) -> impl Iterator<Item = (&'text str, usize)> {
        self.list_all_flags()
            .filter(|(key, _)| !["ThinLTO", "EnableSplitLTOUnit", "UnifiedLTO", "CG Profile"].contains(key))
    }
}

/// Splits printed IR into its top-level items: a function definition, or else a line.
pub(crate) fn split_items(mut rest: &str) -> impl Iterator<Item = Result<&str>> {
    std::iter::from_fn(move || {
        let text = Some(rest.trim_start_matches('\n')).filter(|text| !text.is_empty())?;
        let end = match text.starts_with("define ") {
            true => memmem::find(text.as_bytes(), b"\n}").map(|end| end + 2),
            false => Some(text.find('\n').unwrap_or(text.len())),
        };
        rest = end.map_or("", |end| &text[end..]);
        Some(end.map(|end| &text[..end]).context("unterminated function body"))
    })
}

/// Splits an item of the form `{prefix}name = value` into `name` and `value`.
pub(crate) fn split_assignment<'text>(item: &'text str, prefix: &str) -> Option<(&'text str, &'text str)> {
    item.strip_prefix(prefix)?.split_once(" = ")
}

/// Comments, use-list orders, ThinLTO summaries, and the comdats that symbol resolution has replaced.
fn is_ignorable(item: &str) -> bool {
    item.starts_with([';', '^']) || item.starts_with("uselistorder") || item.ends_with(" = comdat any")
}

pub(crate) fn find_member_types(body: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    lex::tokenize(body).filter_map(|(range, token)| match token {
        Token::Local(name) => Some((range, name)),
        _ => None,
    })
}

pub(crate) fn find_node_references(text: &str) -> impl Iterator<Item = usize> {
    lex::tokenize(text).filter_map(|(_, token)| match token {
        Token::Node(number) => Some(number),
        _ => None,
    })
}

fn push_numbered<'text>(items: &mut Vec<&'text str>, number: usize, item: &'text str) -> Result<()> {
    ensure!(number == items.len(), "expected number {}, found {number}", items.len());
    items.push(item);
    Ok(())
}
