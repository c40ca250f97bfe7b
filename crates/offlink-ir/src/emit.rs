//! Writes a unit as a module of textual IR.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::global::{Global, Kind, UnitLinkage};
use crate::module::Module;
use crate::parallel::{PARALLEL_FUNCTIONS, find_argument_counts, remove_unused_cases};
use crate::program::Program;
use crate::resources::{PROBE_KERNEL, write_probe};
use crate::unit::{KernelUnit, Member, UnitStructor};
use crate::writer::{DebugInfoScope, Namer, Source, Writer};

type ModuleMap<'a> = HashMap<usize, &'a Module<'a>>;

impl KernelUnit {
    /// Returns the unit as a textual IR module. `modules` has the text of each of [`Self::list_modules`].
    pub fn emit_ir(&self, program: &Program, modules: &ModuleMap) -> String {
        let identifiers = self.format_identifiers(program);
        let open_source =
            |module| (module, self.open_source(program, &identifiers, module, modules[&module]));
        let mut sources: IndexMap<_, _> = self.list_modules().map(open_source).collect();
        let mut writer = Writer::default();
        (writer.has_strong_functions, writer.keeps_link_once) = (self.links_functions, self.keeps_link_once);
        for (index, member @ Member { id, linkage, .. }) in self.members.iter().enumerate() {
            let (start, body) = (writer.text.len(), self.trim_body(program, modules, member));
            writer.write_global(&mut sources[&id.module], id.index, *linkage, body.as_deref());
            if let Some(text) = self.fix_shared_memory(index, &writer.text[start..], &identifiers) {
                writer.text.replace_range(start.., &text);
            }
        }
        if !self.frames.is_empty() && !identifiers.iter().any(|name| name == "@\"llvm.sideeffect\"") {
            writer.text += "declare void @llvm.sideeffect()\n";
        }
        if let Some(Member { id, .. }) = self.members.first().filter(|_| self.has_probe) {
            let module = modules[&id.module];
            let attributes = module.list_attribute_groups(&module.globals[id.index]).next();
            write_probe(&mut writer.text, attributes.unwrap_or_default());
        }
        for module in self.defining_modules() {
            writer.write_module_properties(&mut sources[&module]);
        }
        for module in &self.merged_modules {
            writer.write_unique_items(&mut sources[module]);
        }
        let primary_module = modules[&self.primary_module];
        self.write_arrays(program, &identifiers, primary_module.get_global_address_space(), &mut writer.text);
        let target = primary_module.target.iter();
        format!("source_filename = \"offlink\"\n{}\n{}", target.format("\n"), writer.finish())
    }

    fn open_source<'module, 'text>(
        &self,
        program: &Program,
        identifiers: &[String],
        module: usize,
        text: &'module Module<'text>,
    ) -> Source<'module, 'text, MemberNamer> {
        let (mut names, mut defined) = (MemberNamer::default(), HashSet::default());
        let members = self.members.iter().zip(identifiers);
        for (member, identifier) in members.filter(|(member, _)| member.id.module == module) {
            names.0.insert((member.id.index, member.linkage == UnitLinkage::Declared), identifier.clone());
            for ((reference, observes_address), &target) in
                program.references(member.id).zip(&member.referenced_members)
            {
                // Modules may disagree on a variable's address space, and LLVM's linker casts it too.
                let [from, to] =
                    [self.members[target].id, reference].map(|id| program.symbol(id).address_space);
                names
                    .0
                    .insert((reference.index, observes_address), format_cast(&identifiers[target], from, to));
            }
            let is_owner = matches!(member.linkage, UnitLinkage::Exported | UnitLinkage::Internal);
            defined.extend(is_owner.then_some(member.id.index));
        }
        let (with_file_scope, is_primary_module) =
            (self.file_scopes.contains(&module), module == self.primary_module);
        Source::new(text, names, DebugInfoScope::Full { defined, with_file_scope, is_primary_module })
    }

    /// Returns the new `text` of the member at `index`, if it is a fixed variable or a kernel with a frame.
    fn fix_shared_memory(&self, index: usize, text: &str, identifiers: &[String]) -> Option<String> {
        if let Some(variable) = self.fixed_variables.iter().find(|variable| variable.member_index == index) {
            return Some(variable.rewrite_declaration(text.split_once('\n')?.0) + text.split_once('\n')?.1);
        }
        let frame = self.frames.iter().find(|frame| frame.member_index == index)?;
        let signature = Global::parse(text)?.ok()?.split_header().signature;
        let (signature, rest) = text.split_at(text.substr_range(signature)?.end);
        Some(frame.rewrite_kernel(signature, rest, identifiers))
    }

    /// Returns a trimmed body if `member` is an internal copy of one of [`PARALLEL_FUNCTIONS`].
    fn trim_body(&self, program: &Program, modules: &ModuleMap, member: &Member) -> Option<String> {
        let name = &*program.symbol(member.id).name;
        let get_body = |member: &Member| modules[&member.id.module].globals[member.id.index].value;
        if member.linkage != UnitLinkage::Internal || !PARALLEL_FUNCTIONS.contains(&name) {
            return None;
        }
        let counts = find_argument_counts(name, &self.defined_members().map(get_body).collect_vec())?;
        Some(remove_unused_cases(get_body(member), &counts))
    }

    fn write_arrays(&self, program: &Program, identifiers: &[String], address_space: u32, text: &mut String) {
        let mut write_array = |name: &str, ty: &str, entries: Vec<String>, options: &str| {
            if !entries.is_empty() {
                let (count, entries) = (entries.len(), entries.join(&format!(", {ty} ")));
                *text += &format!(
                    "@{name} = appending addrspace({address_space}) global [{count} x {ty}] [{ty} {entries}]{options}\n"
                );
            }
        };
        // Other units refer to these, which LTO and `-amdgpu-internalize-symbols` cannot know.
        let used = self.members.iter().enumerate().filter_map(|(index, member)| {
            let symbol = program.symbol(member.id);
            let is_used = member.linkage == UnitLinkage::Exported
                && (symbol.kind != Kind::Kernel || symbol.is_hidden)
                || self.retained.contains(&index);
            is_used.then(|| format_cast(&identifiers[index], symbol.address_space, 0))
        });
        let used = used.chain(self.has_probe.then(|| format!("@{PROBE_KERNEL}")));
        write_array("llvm.compiler.used", "ptr", used.collect(), ", section \"llvm.metadata\"");
        for list in self.structors.iter().map(|entry| &entry.list).unique() {
            let entries = self.structors.iter().filter(|entry| entry.list == *list);
            let entries = entries.map(|UnitStructor { priority, member_index, .. }| {
                format!("{{ i32 {priority}, ptr {}, ptr null }}", identifiers[*member_index])
            });
            write_array(list, "{ i32, ptr, ptr }", entries.collect(), "");
        }
    }
}

fn format_cast(global: &str, from: u32, to: u32) -> String {
    match from == to {
        true => global.to_owned(),
        false => format!("addrspacecast (ptr addrspace({from}) {global} to ptr addrspace({to}))"),
    }
}

/// The identifiers of a module's globals, by index and by whether the use is of the address.
#[derive(Default)]
struct MemberNamer(HashMap<(usize, bool), String>);

impl Namer for MemberNamer {
    fn format_identifier(&mut self, index: usize, is_operand: bool) -> Option<String> {
        self.0.get(&(index, is_operand)).or_else(|| self.0.get(&(index, !is_operand))).cloned()
    }
}
