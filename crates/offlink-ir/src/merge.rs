//! Joins the optimized units of one module into a module again, with the linkages that the original had.

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::global::{Global, Linkage, UnitLinkage};
use crate::lex;
use crate::module::Module;
use crate::placeholder::substitute_placeholders;
use crate::writer::{DebugInfoScope, Namer, Source, Writer};

/// The identifier of each global of one module.
struct ListNamer(Vec<String>);

impl Namer for ListNamer {
    fn format_identifier(&mut self, index: usize, _: bool) -> Option<String> {
        self.0.get(index).map(|name| format!("@{}", lex::escape(name)))
    }
}

/// Each of `units` has the names for its placeholders. `shared_locals` has the original name of each local symbol that a
/// unit exports. The only appending variables of `original` are the lists of used symbols.
pub fn merge_units(
    original: &Module,
    units: &[(Module, &[String])],
    shared_locals: &HashMap<String, &str>,
) -> Result<String> {
    let list_names = |module: &Module, names: &[String]| -> Result<Vec<String>> {
        let restore = |global: &Global| {
            let name = lex::unescape(global.identifier).context("a name is not valid UTF-8")?;
            Ok(substitute_placeholders(name.as_bytes(), names).map_or(name, String::from_utf8_lossy_owned))
        };
        module.globals.iter().map(restore).collect()
    };
    let names: Vec<_> = units.iter().map(|(module, names)| list_names(module, names)).try_collect()?;
    let list_globals = |unit: usize| units[unit].0.globals.iter().zip(&names[unit]);
    let copies = (0..units.len())
        .flat_map(|unit| list_globals(unit).map(move |(global, name)| (name, (unit, global))));
    let copies = copies.filter(|(_, (_, global))| !global.linkage.is_local()).into_grouping_map();
    let owners = copies.min_by_key(|_, &(unit, global)| (rank_copy(global), unit));

    let get_final_name = |name: &str| {
        shared_locals.get(name).copied().filter(|name| !name.is_empty()).unwrap_or(name).to_owned()
    };
    let mut used_names: HashSet<_> =
        owners.keys().map(|name| get_final_name(name)).chain([String::new()]).collect();
    let mut writer = Writer::default();
    writer.keeps_link_once = true;
    for (unit, (module, _)) in units.iter().enumerate() {
        let assign_name =
            |(index, (global, name)): (usize, (&Global, &String))| match global.linkage.is_local() {
                true if !used_names.insert(name.clone()) => format!("{name}__copy_{unit}_{index}"),
                _ => get_final_name(name),
            };
        let mut source = open_source(module, list_globals(unit).enumerate().map(assign_name).collect());
        for (index, (global, name)) in list_globals(unit).enumerate() {
            let linkage = match global.linkage {
                Linkage::Appending => continue,
                linkage if linkage.is_local() => UnitLinkage::Internal,
                _ if owners[name].0 != unit => continue,
                _ if !global.is_defined() => UnitLinkage::Declared,
                Linkage::AvailableExternally => UnitLinkage::AvailableExternally,
                linkage if linkage.is_link_once() || shared_locals.contains_key(name) => {
                    UnitLinkage::Internal
                }
                _ => UnitLinkage::Exported,
            };
            writer.write_global(&mut source, index, linkage, None);
        }
    }
    let mut source = open_source(original, list_names(original, &[])?);
    for index in original.globals.iter().positions(|global| global.linkage == Linkage::Appending) {
        writer.write_global(&mut source, index, UnitLinkage::Exported, None);
    }
    writer.write_module_properties(&mut source);
    Ok(format!(
        "source_filename = {}\n{}\n{}",
        original.source_file,
        original.target.iter().format("\n"),
        writer.finish()
    ))
}

/// The lowest prevails. A unit finds an address insignificant from its own uses alone.
fn rank_copy(global: &Global) -> [bool; 3] {
    [
        !global.is_defined(),
        global.linkage == Linkage::AvailableExternally,
        global.has_qualifier("local_unnamed_addr"),
    ]
}

fn open_source<'module, 'text>(
    module: &'module Module<'text>,
    names: Vec<String>,
) -> Source<'module, 'text, ListNamer> {
    let defined = (0..names.len()).collect();
    let scope = DebugInfoScope::Full { defined, with_file_scope: true, is_primary_module: true };
    Source::new(module, ListNamer(names), scope)
}
