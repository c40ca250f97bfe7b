//! Writes globals as a new module, with just the types, attributes and metadata that they use, all
//! renumbered. The same code produces a global's hash and a unit's text, so they are always consistent.

use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use itertools::Itertools;

use crate::global::{Header, Kind, Linkage, UnitLinkage};
use crate::globalized::get_unsplittable_type;
use crate::lex::{self, Token};
use crate::module::{Module, REPEATED_METADATA, find_member_types, find_node_references};

pub(crate) trait Namer {
    /// Returns the identifier in the output of global `index` of the source module, if the output has it.
    fn format_identifier(&mut self, index: usize, is_operand: bool) -> Option<String>;
}

#[derive(Clone, Copy, PartialEq)]
enum TextKind {
    Function,
    Data,
    Metadata,
}

/// How much of a module's debug information to write.
pub(crate) enum DebugInfoScope {
    /// Only the attachments. With types and scopes, the input of every hash would be as large as the module.
    AttachmentsOnly,
    /// That of the `defined` globals. `with_file_scope` adds the nodes that belong to no global.
    Full { defined: HashSet<usize>, with_file_scope: bool, is_primary_module: bool },
}

/// One module that globals are being copied from.
pub(crate) struct Source<'module, 'text, N> {
    module: &'module Module<'text>,
    pub namer: N,
    debug: DebugInfoScope,
    node_numbers: HashMap<usize, usize>,
    unwritten_nodes: Vec<usize>,
    /// The number that replaces each `!srcloc` node.
    location_numbers: HashMap<usize, usize>,
}

impl<'module, 'text, N> Source<'module, 'text, N> {
    pub fn new(module: &'module Module<'text>, namer: N, debug: DebugInfoScope) -> Self {
        let (node_numbers, unwritten_nodes, location_numbers) = Default::default();
        Self { module, namer, debug, node_numbers, unwritten_nodes, location_numbers }
    }
}

#[derive(Default)]
pub(crate) struct Writer<'text> {
    types: String,
    written_types: HashSet<String>,
    pub text: String,
    attribute_groups: IndexSet<&'text str, foldhash::fast::RandomState>,
    node_count: usize,
    location_count: usize,
    written_flags: HashSet<&'text str>,
    pub has_indirect_call: bool,
    /// Whether no other definition can replace an exported function. LLVM infers nothing about a weak one.
    pub has_strong_functions: bool,
    /// As [`crate::KernelUnit::keeps_link_once`].
    pub keeps_link_once: bool,
}

impl<'text> Writer<'text> {
    /// `body`, if present, replaces the body of a function.
    pub fn write_global(
        &mut self,
        source: &mut Source<'_, 'text, impl Namer>,
        index: usize,
        unit_linkage: UnitLinkage,
        body: Option<&str>,
    ) {
        let global = &source.module.globals[index];
        let is_defined = global.is_defined() && unit_linkage != UnitLinkage::Declared;
        let mut format_name = || source.namer.format_identifier(index, false).unwrap_or_default();
        let linkage = match (unit_linkage, global.linkage) {
            (UnitLinkage::Trap, _) => return self.write_trap_kernel(&format_name()),
            (UnitLinkage::Declared, Linkage::ExternWeak) => Linkage::ExternWeak,
            (UnitLinkage::Declared, _) => Linkage::External,
            (UnitLinkage::AvailableExternally, _) => Linkage::AvailableExternally,
            (UnitLinkage::Internal, Linkage::Private) => Linkage::Private,
            (UnitLinkage::Internal, linkage) if linkage.is_link_once() && self.keeps_link_once => linkage,
            (UnitLinkage::Internal, _) => Linkage::Internal,
            (UnitLinkage::Exported, _) if self.has_strong_functions && global.kind == Kind::Function => {
                Linkage::External
            }
            (UnitLinkage::Exported, Linkage::Private | Linkage::Internal) => Linkage::External,
            (UnitLinkage::Exported, Linkage::LinkOnce) => Linkage::Weak,
            (UnitLinkage::Exported, Linkage::LinkOnceOdr) => Linkage::WeakOdr,
            (UnitLinkage::Exported, linkage) => linkage,
        };
        let keyword = if linkage == Linkage::External && is_defined { "" } else { linkage.keyword() };
        let visibility = match () {
            _ if linkage.is_local() => "",
            _ if global.linkage.is_local() => "hidden ",
            _ => global.visibility,
        };

        if matches!(global.kind, Kind::Function | Kind::Kernel) {
            self.text += if is_defined { "define " } else { "declare " };
            if !is_defined {
                self.copy_text(source, global.options[0], TextKind::Data);
            }
            let _ = write!(self.text, "{keyword} {visibility}");
            if global.is_defined() && !is_defined {
                self.write_prototype(source, index);
            } else {
                self.copy_text(source, global.qualifiers, TextKind::Function);
                self.write_body(source, body.unwrap_or(global.value));
            }
        } else {
            let _ = write!(self.text, "{} = {keyword} {visibility}{}", format_name(), global.qualifiers);
            let replacement_type = get_unsplittable_type(global);
            self.copy_text(source, replacement_type.as_deref().unwrap_or(global.ty), TextKind::Data);
            self.copy_text(source, if is_defined { global.value } else { "" }, TextKind::Data);
            let is_owner = matches!(unit_linkage, UnitLinkage::Exported | UnitLinkage::Internal);
            for option in global.options.iter().filter(|option| is_owner || !option.starts_with("!dbg")) {
                self.text += ", ";
                self.copy_text(source, option, TextKind::Data);
            }
        }
        self.text.push('\n');
        self.write_node_list(source, "nvvm.annotations", &global.annotations);
    }

    /// Writes the part of a function's header that is valid in a declaration.
    fn write_prototype(&mut self, source: &mut Source<'_, 'text, impl Namer>, index: usize) {
        let Header { result, parameters, attributes, .. } = source.module.globals[index].split_header();
        self.copy_text(source, result, TextKind::Data);
        self.text.extend(source.namer.format_identifier(index, true));
        self.copy_text(source, &format!("({parameters}) {attributes}"), TextKind::Function);
    }

    /// Keeps the use-list order of local values, which affects optimization. That of a global includes
    /// uses in other functions, and would be invalid in the new module.
    fn write_body(&mut self, source: &mut Source<'_, 'text, impl Namer>, body: &str) {
        let start = memchr::memmem::find(body.as_bytes(), b"\n  uselistorder ").unwrap_or(body.len());
        self.copy_text(source, &body[..start], TextKind::Function);
        for line in body[start..].split_inclusive('\n') {
            let value = line.rsplit_once(", {").and_then(|(value, _)| value.rsplit(' ').next());
            if value.is_none_or(|value| value.starts_with('%')) {
                self.copy_text(source, line, TextKind::Function);
            }
        }
    }

    fn write_trap_kernel(&mut self, name: &str) {
        let _ = writeln!(self.text, "define protected amdgpu_kernel void {name}() {{");
        self.text += "  call void asm sideeffect \"s_trap 2\", \"\"()\n  ret void\n}\n";
    }

    /// Writes the metadata that applies to a whole module. If two modules set a flag, the first takes precedence.
    pub fn write_module_properties(&mut self, source: &mut Source<'_, 'text, impl Namer>) {
        let module = source.module;
        for (name, nodes) in module.node_lists.iter().filter(|(name, _)| REPEATED_METADATA.contains(name)) {
            self.write_node_list(source, name, nodes);
        }
        let flags = module.list_codegen_flags().filter(|(key, _)| self.written_flags.insert(key));
        let flags = flags.map(|(_, node)| node).collect_vec();
        self.write_node_list(source, "llvm.module.flags", &flags);
    }

    /// Writes the assembly and named metadata that exactly one unit has.
    pub fn write_unique_items(&mut self, source: &mut Source<'_, 'text, impl Namer>) {
        let module = source.module;
        self.text.extend(module.assembly.iter().flat_map(|line| [line, "\n"]));
        for (name, nodes) in module.unique_metadata() {
            self.write_node_list(source, name, nodes);
        }
    }

    /// Appends `nodes` to the named metadata `name`, and writes all metadata that the text so far refers to.
    fn write_node_list(&mut self, source: &mut Source<'_, 'text, impl Namer>, name: &str, nodes: &[usize]) {
        if !nodes.is_empty() {
            let numbers = nodes.iter().map(|&node| self.renumber_node(source, node)).join(", !");
            let _ = writeln!(self.text, "!{name} = !{{!{numbers}}}");
        }
        while let Some(node) = source.unwritten_nodes.pop() {
            self.write_node(source, node);
        }
        // Without debug information a global has its own copy of each node, so that its text does not
        // depend on which other globals are written.
        if !source.module.has_debug_info() {
            source.node_numbers.clear();
            source.location_numbers.clear();
        }
    }

    fn write_node(&mut self, source: &mut Source<'_, 'text, impl Namer>, node: usize) {
        let text = source.module.node(node);
        let number = source.node_numbers[&node];
        let _ = write!(self.text, "!{number} = ");
        match (&source.debug, text.strip_prefix("distinct !DICompileUnit(")) {
            (DebugInfoScope::AttachmentsOnly, _)
                if text.trim_start_matches("distinct ").starts_with("!DI") => {}
            (DebugInfoScope::Full { defined, with_file_scope, .. }, Some(fields)) => {
                let fields = filter_compile_unit_fields(source.module, fields, defined, *with_file_scope);
                self.copy_text(source, &format!("distinct !DICompileUnit({fields})"), TextKind::Metadata);
                let _ = write!(self.text, "\n!llvm.dbg.cu = !{{!{number}}}");
            }
            // Any edit changes a file's checksum, and would change each unit that calls into the file.
            (DebugInfoScope::Full { is_primary_module: false, .. }, _) if text.starts_with("!DIFile(") => {
                let fields = lex::split_top_level(text["!DIFile(".len()..].trim_end_matches(')'), b',');
                let fields = fields.filter(|field| !field.starts_with("checksum"));
                let _ = write!(self.text, "!DIFile({})", fields.format(", "));
            }
            // An alias scope is described by the name of the function that it came from.
            _ if text.starts_with(&format!("distinct !{{!{node}, ")) && text.ends_with("\"}") => {
                let unnamed = text.rsplit_once(", !\"").map(|(operands, _)| format!("{operands}}}"));
                self.copy_text(source, unnamed.as_deref().unwrap_or(text), TextKind::Metadata);
            }
            _ => self.copy_text(source, text, TextKind::Metadata),
        }
        self.text.push('\n');
    }

    fn renumber_node<N>(&mut self, source: &mut Source<N>, node: usize) -> usize {
        *source.node_numbers.entry(node).or_insert_with(|| {
            source.unwritten_nodes.push(node);
            self.node_count += 1;
            self.node_count - 1
        })
    }

    /// The location of inline assembly is an offset among all of a compile's sources, so most edits change it. At link
    /// time it only keeps statements from different locations apart.
    fn renumber_location<N>(&mut self, source: &mut Source<N>, node: usize) -> usize {
        *source.location_numbers.entry(node).or_insert_with(|| {
            self.location_count += 1;
            self.location_count
        })
    }

    fn copy_text(&mut self, source: &mut Source<'_, 'text, impl Namer>, text: &str, kind: TextKind) {
        let module = source.module;
        let mut copied = 0;
        for (range, token) in lex::tokenize(text) {
            let is_called = text[range.end..].starts_with('(');
            let replacement = match token {
                Token::Global(identifier) => {
                    let index = module.find_index(identifier);
                    // Only debug information can name a global that the unit does not have.
                    let name = index.and_then(|index| {
                        source.namer.format_identifier(index, kind != TextKind::Metadata && !is_called)
                    });
                    name.unwrap_or_else(|| "null".to_owned())
                }
                Token::Local(name) => {
                    self.has_indirect_call |= is_called;
                    let is_value = kind == TextKind::Function
                        && name.starts_with(|first: char| first.is_ascii_digit())
                        && !(module.has_numbered_types
                            && module.types.contains_key(name)
                            && lex::is_in_type_position(text, range.clone()));
                    match (!is_value).then(|| self.define_type(module, name)) {
                        Some(Some(layout_name)) => layout_name,
                        _ => continue,
                    }
                }
                Token::AttributeGroup(group) => {
                    let attributes = module.attribute_groups.get(group).unwrap_or(&"{}");
                    format!("#{}", self.attribute_groups.insert_full(attributes).0)
                }
                Token::Node(node) if text[..range.start].ends_with("!srcloc ") => {
                    format!("!{{i64 {}}}", self.renumber_location(source, node))
                }
                Token::Node(node) => format!("!{}", self.renumber_node(source, node)),
                Token::Comment => String::new(),
                Token::Quoted(_) => continue,
            };
            self.text += &text[copied..range.start];
            self.text += &replacement;
            copied = range.end;
        }
        self.text += &text[copied..];
    }

    /// Returns the layout name of type `name`, and defines it on first use. Returns `None` if `name` is not a type.
    fn define_type(&mut self, module: &Module, name: &str) -> Option<String> {
        let ty = module.types.get(name)?;
        let mut worklist = vec![ty];
        while let Some(ty) = worklist.pop() {
            if !self.written_types.contains(&ty.layout_name) {
                self.written_types.insert(ty.layout_name.clone());
                let body = module.substitute_layout_names(ty.body);
                let _ = writeln!(self.types, "{} = type {body}", ty.layout_name);
                worklist.extend(find_member_types(ty.body).map(|(_, member)| &module.types[member]));
            }
        }
        Some(ty.layout_name.clone())
    }

    pub fn finish(self) -> String {
        let groups = self.attribute_groups.iter().enumerate();
        let groups = groups.map(|(number, group)| format!("attributes #{number} = {group}\n"));
        format!("{}{}{}", self.types, self.text, groups.format(""))
    }
}

/// A compile unit lists the variables, enumerations and `using` declarations of its whole file. Each
/// is kept in one unit only, so that a debugger finds one variable and the image does not grow.
fn filter_compile_unit_fields(
    module: &Module,
    fields: &str,
    defined: &HashSet<usize>,
    with_file_scope: bool,
) -> String {
    let mut owners = HashMap::default();
    for (index, global) in module.globals.iter().enumerate() {
        let options = global.options.iter().copied().filter(|_| global.kind == Kind::Variable);
        owners.extend(options.flat_map(find_node_references).map(|node| (node, index)));
    }
    let is_kept = |node: &usize| owners.get(node).map_or(with_file_scope, |owner| defined.contains(owner));
    let filter_field = |field: &str| match field.split_once(": ") {
        Some(("globals", list)) => {
            let lists = find_node_references(list).map(|list| module.node(list));
            let variables = lists.flat_map(find_node_references).filter(is_kept);
            Some(format!("globals: !{{{}}}", variables.map(|node| format!("!{node}")).join(", ")))
        }
        Some(("enums" | "retainedTypes" | "imports" | "macros", _)) if !with_file_scope => None,
        _ => Some(field.to_owned()),
    };
    lex::split_top_level(fields.trim_end_matches(')'), b',').filter_map(filter_field).join(", ")
}
