//! Errors about a reference to a device symbol: what has the reference, and where a definition is.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use object::elf::STT_SECTION;
use object::read::elf::Crel;
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::names::{format_symbol_name, format_truncated_list};
use offlink_formats::object_file::read_symbols;
use offlink_formats::symbol::{Binding, Symbol};
use offlink_formats::target::Target;

use super::device::DeviceModule;
use crate::input::Inputs;

/// A use of an undefined symbol.
pub struct SymbolReference<'a> {
    /// The function or variable that has the reference.
    pub user: Option<&'a [u8]>,
    pub name: &'a [u8],
}

/// Rewrites the `failure` of a device linker. Only the linker knows which symbols the device's own libraries define,
/// and which calls survived optimization, so the undefined names are read from its message.
pub fn explain_link_failure(
    failure: &str,
    target: &Target,
    explain_undefined: impl Fn(&[u8]) -> Option<String>,
) -> anyhow::Error {
    let names = (failure.lines().filter(|line| !line.starts_with("  command:")))
        .filter_map(|line| match line.split_once("ndefined") {
            Some((_, rest)) => rest.split_once("symbol: ").or(rest.split_once(['`', '\''])),
            None => line.split_once("unresolved symbol "),
        })
        .filter_map(|(_, rest)| rest.split(['\'', ' ']).next().map(str::as_bytes));
    match names.unique().filter_map(explain_undefined).join("\n") {
        text if text.is_empty() => anyhow!("cannot link the device code for {target}: {failure}"),
        text => anyhow!(text),
    }
}

pub fn format_undefined_symbol(
    name: &[u8],
    users: impl IntoIterator<Item: ToString>,
    inputs: &Inputs,
    target: &Target,
) -> String {
    let users = format_truncated_list(users.into_iter().map(|user| user.to_string()).unique());
    let users = if users.is_empty() { "a library of the device" } else { &users };
    let (symbol, hint) = (format_symbol_name(name), find_definition_hint(name, inputs));
    format!("undefined device symbol {symbol} for {target}\n>>> referenced by {users}\n>>> {hint}")
}

pub fn format_forbidden_reference(name: &[u8], user: &str, owner: &DeviceModule, target: &Target) -> String {
    let (symbol, owner) = (format_symbol_name(name), owner.name);
    format!(
        "OFFLINK_RDC=off forbids references across objects: device symbol {symbol} for {target}\n\
         >>> referenced by {user}\n>>> defined in {owner}"
    )
}

pub fn format_location(function: Option<&[u8]>, module: &DeviceModule) -> String {
    function.map_or(module.name.to_owned(), |name| format!("{} in {}", format_symbol_name(name), module.name))
}

fn find_definition_hint(name: &[u8], inputs: &Inputs) -> String {
    let is_definition = |symbol: &Symbol| symbol.name == name && symbol.binding.is_defined();
    let defines = |symbols: &[Symbol]| symbols.iter().any(is_definition);
    let is_definer = |data: &[u8]| read_symbols(data).is_ok_and(|symbols| defines(&symbols));
    for object in &inputs.objects {
        let definers = object.device_code.modules.iter().filter(|module| is_definer(&module.data));
        let targets = definers.map(|module| &module.target).join(" and ");
        if !targets.is_empty() {
            return format!("it is defined in {}, but only for {targets}", object.name);
        }
    }
    if let Some(object) = inputs.objects.iter().find(|object| defines(object.list_readable_symbols())) {
        if object.device_code.has_foreign_code {
            return format!(
                "it is defined in {}, whose device code is for other targets or is already linked",
                object.name
            );
        }
        let remedy = "compile that definition for the device too";
        return format!("it is defined for the host only, in {}; {remedy}", object.name);
    }
    match inputs.files.iter().find(|file| defines(&file.dynamic_symbols)).map(|file| file.path.display()) {
        Some(path) => format!("it is defined in {path}, and device code cannot cross shared libraries"),
        None => "nothing in the link defines it".to_owned(),
    }
}

/// Returns the references in a relocatable ELF `object`. A file in another format has none.
pub fn list_native_references(object: &[u8]) -> Result<Vec<SymbolReference<'_>>> {
    let Ok(elf) = Elf::parse(object) else { return Ok(Vec::new()) };
    let (symbols, mut references) = (elf.symbols()?, Vec::new());
    let is_undefined = |symbol: &&ElfSymbol| symbol.binding == Some(Binding::Undefined);
    for table in elf.sections() {
        let section @ Some(_) = table.relocated_section() else { continue };
        for Crel { r_sym, r_offset, .. } in elf.relocations(table)? {
            let Some(target) = symbols.get(r_sym as usize).filter(is_undefined) else { continue };
            let mut users = symbols.iter().filter(|user| user.section == section && user.kind != STT_SECTION);
            let user =
                users.find(|user| (user.value..user.value.saturating_add(user.size)).contains(&r_offset));
            references.push(SymbolReference { user: user.map(|user| user.name), name: target.name });
        }
    }
    Ok(references)
}

/// Returns the function or variable of `object` that refers to `name`.
pub fn find_native_user<'a>(object: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    list_native_references(object).ok()?.into_iter().find(|reference| reference.name == name)?.user
}
