//! Makes a unit of each object that has kernels, with the other objects and libraries that it calls.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_core::{DeviceSymbolTable, ModuleId, RdcMode};
use offlink_formats::bitcode_summary::BitcodeSummary;
use offlink_formats::names::format_symbol_name;
use offlink_formats::symbol::{Binding, Symbol};
use offlink_ir::MODULE_FLAGS;
use typed_index_collections::TiVec;

use super::commands::DeviceCommands;
use super::object::{Source, Sources};

/// For each module, those that define its undefined symbols.
type Providers = TiVec<ModuleId, Vec<ModuleId>>;

/// A sanitizer keeps tables of all of a program's kernels and variables.
const SANITIZERS: [&str; 3] = ["__asan_", "__msan_", "__tsan_"];

/// Name prefixes of the metadata and flags that `sycl-post-link` reads for each image alone.
const KNOWN_METADATA: &str = "genx. llvm.commandline llvm.dbg.cu llvm.dependent-libraries llvm.errno.tbaa llvm.ident \
    llvm.linker.options llvm.module.flags opencl. spirv. sycl";
const KNOWN_FLAGS: [&str; 2] = ["sycl", "Virtual Function Elim"];
const KNOWN_SPECIAL_VARIABLES: [&str; 3] = ["llvm.compiler.used", "llvm.global.annotations", "llvm.used"];

#[derive(Default)]
pub struct ImportUnit<'a> {
    /// The modules whose kernels it has.
    pub roots: Vec<ModuleId>,
    /// Those of their kernels that an earlier unit has.
    pub repeated_kernels: Vec<&'a str>,
    /// The modules that give it only what it needs. Each comes before those that it needs in turn.
    pub providers: Vec<ModuleId>,
    /// Whether there is no such order.
    pub has_cycle: bool,
    pub libraries: Vec<usize>,
    /// Why it has every module.
    pub merge_reason: Option<String>,
}

pub fn plan_units<'a>(
    table: &DeviceSymbolTable,
    sources: &'a Sources,
    commands: &DeviceCommands,
    rdc_mode: RdcMode,
) -> Vec<ImportUnit<'a>> {
    let list_providers = |source: &Source| {
        let needed = list_undefined(&source.module.symbols).filter(|_| rdc_mode != RdcMode::Off);
        needed.filter_map(|name| table.find_owner(name)).unique().collect_vec()
    };
    let providers: Providers = sources.iter().map(list_providers).collect();
    let is_linked = |&id: &ModuleId| sources[id].module.is_in_host_link();
    let merge_reason = find_whole_program_reason(table, sources, &providers, commands, rdc_mode);
    let (mut units, mut seen) = (Vec::new(), HashSet::default());
    if merge_reason.is_some() {
        let with_code = sources.keys().filter(|&id| !sources[id].module.symbols.is_empty());
        let (roots, providers) = with_code.partition(is_linked);
        units.push(ImportUnit { roots, providers, has_cycle: true, merge_reason, ..ImportUnit::default() });
        units.retain(|unit| !unit.roots.is_empty());
    } else {
        for root in sources.keys().filter(is_linked) {
            let kernels = sources[root].summary.kernels.iter().map(|kernel| &*kernel.name);
            let (new_kernels, repeated_kernels): (Vec<_>, _) = kernels.partition(|&name| seen.insert(name));
            let (roots, (providers, has_cycle)) = (vec![root], sort_providers(root, &providers));
            let unit = ImportUnit { roots, repeated_kernels, providers, has_cycle, ..ImportUnit::default() };
            units.extend((!new_kernels.is_empty()).then_some(unit));
        }
    }

    // As in the stock link, each library is searched once, in order.
    let mut definers = HashMap::<_, Vec<_>>::default();
    for (index, library) in commands.libraries.iter().enumerate() {
        let defined = library.symbols.iter().filter(|symbol| symbol.binding.is_defined());
        defined.for_each(|symbol| definers.entry(symbol.name).or_default().push(index));
    }
    let list_definers = |symbols| list_undefined(symbols).flat_map(|name| definers.get(name)).flatten();
    for unit in &mut units {
        let modules = unit.roots.iter().chain(&unit.providers).map(|&id| sources[id].module);
        let mut needed: HashSet<_> = modules.flat_map(|module| list_definers(&module.symbols)).collect();
        for (index, library) in commands.libraries.iter().enumerate() {
            if needed.contains(&index) {
                unit.libraries.push(index);
                needed.extend(list_definers(&library.symbols));
            }
        }
    }
    units
}

fn list_undefined<'a>(symbols: &'a [Symbol]) -> impl Iterator<Item = &'a [u8]> {
    symbols.iter().filter(|symbol| !symbol.binding.is_defined()).map(|symbol| symbol.name)
}

/// Returns a reason for which separate images would not behave as the stock link's do.
fn find_whole_program_reason(
    table: &DeviceSymbolTable,
    sources: &Sources,
    providers: &Providers,
    commands: &DeviceCommands,
    rdc_mode: RdcMode,
) -> Option<String> {
    let find_reason = |(id, Source { module, summary, .. }): (ModuleId, &Source)| {
        let is_overridden = |symbol: &&Symbol| {
            symbol.binding == Binding::Weak && !symbol.is_odr && table.find_owner(symbol.name) != Some(id)
        };
        let is_sanitizer =
            |symbol: &&Symbol| SANITIZERS.iter().any(|prefix| symbol.name.starts_with_str(prefix));
        let describe = |symbol: &Symbol| format!("{} of {}", format_symbol_name(symbol.name), module.name);
        let symbols = || module.symbols.iter();
        (summary.has_indirect_calls.then(|| format!("{} calls through a pointer", module.name)))
            .or_else(|| Some(format!("{} has {}", module.name, find_unknown_construct(summary)?)))
            .or_else(|| Some(describe(symbols().find(is_overridden)?) + " is overridden"))
            .or_else(|| Some(describe(symbols().find(is_sanitizer)?) + " is a sanitizer's"))
    };
    // Only `sycl-post-link` knows which images use such a variable, and it must see them all to say.
    if let Some(id) = find_scoped_variable_user(sources, providers) {
        return Some(format!("{} shares a `device_image_scope` variable", sources[id].module.name));
    }
    match rdc_mode {
        RdcMode::Off => None,
        RdcMode::On => Some("OFFLINK_RDC is on".to_owned()),
        RdcMode::Auto if !commands.has_post_link_option("-split=") || commands.allows_imports() => {
            Some("the command line asks for one module".to_owned())
        }
        RdcMode::Auto => sources.iter_enumerated().find_map(find_reason),
    }
}

/// Describes a construct that may make the module depend on others in a way that its symbols do not show.
fn find_unknown_construct(summary: &BitcodeSummary) -> Option<String> {
    let find = |kind: &str, names: &[String], is_known: fn(&str) -> bool| {
        names.iter().find(|name| !is_known(name)).map(|name| format!("unsupported {kind} `{name}`"))
    };
    let is_known_metadata = |name: &str| KNOWN_METADATA.split(' ').any(|prefix| name.starts_with(prefix));
    let is_known_flag =
        |key: &str| MODULE_FLAGS.contains(&key) || KNOWN_FLAGS.iter().any(|flag| key.starts_with(flag));
    let is_known_variable = |name: &str| KNOWN_SPECIAL_VARIABLES.contains(&name);
    (summary.has_module_assembly.then(|| "module-level assembly".to_owned()))
        .or_else(|| summary.has_unknown_linkage.then(|| "an unsupported linkage".to_owned()))
        .or_else(|| find("named metadata", &summary.named_metadata, is_known_metadata))
        .or_else(|| find("module flag", &summary.module_flags, is_known_flag))
        .or_else(|| find("special variable", &summary.special_variables, is_known_variable))
        .or_else(|| find("section", &summary.sections, |name| name == "llvm.metadata"))
}

/// Returns a module that has a `device_image_scope` variable which another unit may use too.
fn find_scoped_variable_user(sources: &Sources, providers: &Providers) -> Option<ModuleId> {
    let is_built_in = |name: &str| name.starts_with("__spirv_") || name.starts_with("llvm.");
    let list_variables =
        |id: ModuleId| sources[id].summary.variables.iter().filter(|name| !is_built_in(name));
    let user_counts = sources.keys().flat_map(list_variables).counts();
    let mut scoped = sources.keys().filter(|&id| sources[id].summary.has_image_scope_variable);
    let is_provider = |id| providers.iter().flatten().contains(&id);
    scoped.find(|&id| is_provider(id) || list_variables(id).any(|name| user_counts[name] > 1))
}

/// Returns the modules that `root` needs, directly or not, and whether any of them need each other.
fn sort_providers(root: ModuleId, providers: &Providers) -> (Vec<ModuleId>, bool) {
    let mut reached = indexmap::IndexSet::from([root]);
    let mut next = 0;
    while let Some(&module) = reached.get_index(next) {
        reached.extend(&providers[module]);
        next += 1;
    }
    let others = || reached.iter().copied().skip(1);
    let mut users = others().flat_map(|module| &providers[module]).copied().counts();
    let mut order = others().filter(|module| !users.contains_key(module)).collect_vec();
    let mut next = 0;
    while let Some(&module) = order.get(next) {
        for &provider in providers[module].iter().filter(|&&id| id != root) {
            let count = users.entry(provider).and_modify(|count| *count -= 1).or_default();
            order.extend((*count == 0).then_some(provider));
        }
        next += 1;
    }
    if order.len() == others().len() { (order, false) } else { (others().collect(), true) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_comes_before_those_that_it_needs() {
        let to_ids = |indices: &[usize]| indices.iter().map(|&index| ModuleId::from(index)).collect_vec();
        let lists = [&[1, 2][..], &[0], &[1, 3], &[], &[5], &[6], &[5]];
        let providers: Providers = lists.into_iter().map(to_ids).collect();
        assert_eq!(sort_providers(0.into(), &providers), (to_ids(&[2, 1, 3]), false));
        assert_eq!(sort_providers(4.into(), &providers), (to_ids(&[5, 6]), true));
    }
}
