//! The offload entries to register, each proved to have a device symbol of the right kind and size in each image.

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashSet;
use indexmap::IndexMap;
use indexmap::map::Entry::{Occupied, Vacant};
use itertools::Itertools;
use offlink_core::registration::{ImportedEntry, RegistrationWriter};
use offlink_core::{DeadSymbols, Diagnostic, ImageTarget, InputObject};
use offlink_formats::bitcode;
use offlink_formats::entry::{Entry, Kind};
use offlink_formats::image_symbols::{ImageSymbols, is_empty_variable};
use offlink_formats::names::format_symbol_name;
use offlink_formats::target::Device;

use crate::clang::link::Image;
use crate::clang::textures::is_static_reference;

/// An entry, and the object whose copy of it the host linker keeps.
#[derive(Clone, Copy)]
pub struct TableEntry<'a> {
    pub entry: &'a Entry<'a>,
    pub object: &'a InputObject<'a>,
    pub is_empty_variable: bool,
}

impl TableEntry<'_> {
    pub fn import(&self, writer: &mut RegistrationWriter) -> Result<ImportedEntry> {
        writer.import_entry(self.entry, &self.object.name, self.is_empty_variable)
    }
}

/// Returns the entries of `objects`, each once.
pub fn collect_entries<'a>(objects: &[&'a InputObject]) -> Result<Vec<TableEntry<'a>>> {
    let is_static = |entry: &Entry| entry.handle.is_some_and(|handle| handle.symbol.binding.is_none());
    let mut entries = IndexMap::<_, TableEntry, foldhash::fast::RandomState>::default();
    for &object in objects {
        for entry in &object.device_code.entries {
            let new = TableEntry { entry, object, is_empty_variable: false };
            match entries.entry((entry.attributes.language, &entry.name)) {
                Vacant(slot) => _ = slot.insert(new),
                Occupied(first) if is_static(entry) || is_static(first.get().entry) => bail!(
                    "{} and {} each have their own {} under one device name; {}",
                    first.get().object.name,
                    object.name,
                    format_symbol_name(&entry.name),
                    if is_static_reference(entry) {
                        "rename one"
                    } else {
                        "compile them with different -cuid values"
                    }
                ),
                Occupied(mut first) if first.get().entry.symbol.is_none() => _ = first.insert(new),
                Occupied(_) => {}
            }
        }
    }
    let lacks_symbol = |entry: &Entry| entry.symbol.is_none() && entry.attributes.kind() != Kind::Requires;
    if let Some(TableEntry { entry, object, .. }) = entries.values().find(|found| lacks_symbol(found.entry)) {
        let name = format_symbol_name(&entry.name);
        bail!("{}: malformed offload entry table: the entry of {name} has no symbol", object.name);
    }
    Ok(entries.into_values().collect())
}

/// Returns those of `entries` that belong in the table.
pub fn check_entries<'a>(
    entries: Vec<TableEntry<'a>>,
    images: &[(ImageTarget, Image)],
    dead_symbols: &DeadSymbols,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Vec<TableEntry<'a>>> {
    let symbols = images.iter().map(|(ImageTarget { target, .. }, image)| {
        // Nothing can be proved of SPIR-V, or of bitcode that the runtime compiles.
        let is_readable =
            !matches!(target.device, Device::Other(_)) && !image.data.starts_with(bitcode::MAGIC);
        is_readable
            .then(|| ImageSymbols::read(target.device, &image.data))
            .transpose()
            .with_context(|| format!("the device linker's image for {target} is malformed"))
    });
    let symbols: Vec<_> = symbols.try_collect()?;
    let removed = images.iter().flat_map(|(_, image)| &image.record.dead_kernels);
    let removed: HashSet<_> = removed.map(|kernel| kernel.name.as_bytes()).collect();
    let mut kept = Vec::new();
    for TableEntry { entry, object, .. } in entries {
        let Entry { name, attributes, .. } = entry;
        if removed.contains(name.as_slice()) {
            continue;
        }
        let is_clause = attributes.kind() == Kind::Requires;
        let (mut is_defined, mut is_empty, mut missing_targets) = (is_clause, false, Vec::new());
        for ((ImageTarget { target, languages, .. }, _), image) in images.iter().zip(&symbols) {
            if is_clause || !languages.contains(&attributes.language) {
                continue;
            }
            let Some(image) = image else {
                is_defined |= !object.find_modules(target).is_empty();
                continue;
            };
            match image.find_device_symbol(name, attributes) {
                Some(symbol) => {
                    if let Some(error) = image.describe_mismatch(name, attributes, symbol, target) {
                        bail!("{}: {error}", object.name);
                    }
                    is_defined = true;
                    is_empty |= is_empty_variable(attributes, symbol);
                }
                // An object with no code at all for a target has had its warning.
                None if object.find_modules(target).is_empty() => {}
                // The compile has removed it, because no kernel uses it.
                None if is_static_reference(entry) => {}
                None => missing_targets.push(target),
            }
        }
        if !missing_targets.is_empty() && (is_defined || !dead_symbols.contains(name)) {
            let (symbol, file) = (format_symbol_name(name), object.name.clone());
            ensure!(
                is_defined,
                "{file}: {symbol} is in its entry table but not in its device code; the host and device compiles saw different source"
            );
            let targets = missing_targets.iter().join(" or ");
            diagnostics.push(Diagnostic::MissingDeviceSymbol { symbol, file, targets });
        }
        kept.extend(is_defined.then_some(TableEntry { entry, object, is_empty_variable: is_empty }));
    }
    Ok(kept)
}
