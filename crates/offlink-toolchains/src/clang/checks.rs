//! Checks that need only the objects: that each has its tables, and that they agree with each other.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{DeadSymbols, Diagnostic, ImageTarget, InputObject, ObjectDeviceCode, unsupported};
use offlink_formats::entry::{Entry, Kind, Layout};
use offlink_formats::names::{format_symbol_name, format_truncated_list};
use offlink_formats::object_file::read_symbols;
use offlink_formats::symbol::Symbol;
use offlink_formats::target::Language;

use super::installation::Installation;
use super::release::ClangRelease;

/// The `requires` clauses that every file must have if one does, by their bits.
const PROGRAM_WIDE_CLAUSES: [(u64, &str); 3] =
    [(2, "reverse_offload"), (4, "unified_address"), (8, "unified_shared_memory")];

const STUB_MARKER: &str = "__device_stub__";

pub fn check_entry_tables(objects: &[&InputObject], installation: &Installation) -> Result<()> {
    for object in objects {
        let ObjectDeviceCode { languages, entries, is_self_registering, .. } = &object.device_code;
        let (name, version) = (&object.name, installation.version);
        ensure!(
            !entries.is_empty() || *is_self_registering || !has_kernels(object)?,
            "{name}: its entry table is missing, so its kernels could not be launched; rebuild it, and do not strip the table"
        );
        let is_foreign = |entry: &Entry| !languages.contains(&entry.attributes.language);
        if !languages.is_empty() && entries.iter().any(is_foreign) {
            return Err(unsupported!("{name} launches kernels through another language's runtime"));
        }
        // Its launches pass their arguments in a newer form too, so converting the table is not enough.
        ensure!(
            list_openmp_entries(object).all(|entry| entry.layout <= installation.release().entry_layout),
            "{name}: its entry table has version {}, which the OpenMP runtime of clang {version} cannot use; link with \
             the clang that compiled it, or a later one",
            Layout::Version1 as u16,
        );
        if list_openmp_entries(object).next().is_some()
            && let Some(compiler) = read_compiler_version(object)
            && ClangRelease::find_nearest(compiler).kernel_abi > installation.release().kernel_abi
        {
            bail!(
                "{name}: clang {compiler} compiled it, and the OpenMP runtime of clang {version} cannot launch its \
                 kernels; link with clang {compiler}"
            );
        }
    }
    check_requires_clauses(objects)
}

fn list_openmp_entries<'a>(object: &'a InputObject) -> impl Iterator<Item = &'a Entry<'a>> {
    object.device_code.entries.iter().filter(|entry| entry.attributes.language == Language::OpenMp)
}

fn read_compiler_version(object: &InputObject) -> Option<u32> {
    let elf = object.as_elf()?;
    let (_, version) = elf.contents(elf.find_section(".comment")?).ok()?.split_once_str("clang version ")?;
    version.split_str(".").next()?.to_str().ok()?.parse().ok()
}

fn list_definitions_with<'a>(symbols: &'a [Symbol], marker: &str) -> impl Iterator<Item = &'a [u8]> {
    let definitions = symbols.iter().filter(|symbol| symbol.binding.is_defined());
    definitions.map(|symbol| symbol.name).filter(move |name| name.contains_str(marker))
}

fn has_kernels(object: &InputObject) -> Result<bool> {
    let Some(module) = object.device_code.modules.first() else { return Ok(false) };
    if object.read_symbols()?.is_empty() {
        // A bare container has no host half, and so no table.
        return Ok(false);
    }
    let describe_error = || format!("{}: malformed device code", object.name);
    let (symbols, marker) = match module.language {
        Language::OpenMp => (&*read_symbols(&module.data).with_context(describe_error)?, "__omp_offloading_"),
        Language::Cuda | Language::Hip => (object.read_symbols()?, STUB_MARKER),
        _ => return Ok(false),
    };
    Ok(list_definitions_with(symbols, marker).next().is_some())
}

fn check_requires_clauses(objects: &[&InputObject]) -> Result<()> {
    let is_clause = |entry: &Entry| entry.attributes.kind() == Kind::Requires;
    let get_clauses = |entry: &Entry| if is_clause(entry) { entry.attributes.data } else { 0 };
    let clauses = objects.iter().filter_map(|object| {
        Some((&object.name, list_openmp_entries(object).map(get_clauses).reduce(|all, bits| all | bits)?))
    });
    for ((first, first_bits), (second, second_bits)) in clauses.tuple_windows() {
        let differs = |(bit, _): &&(u64, &str)| (first_bits ^ second_bits) & bit != 0;
        if let Some((bit, clause)) = PROGRAM_WIDE_CLAUSES.iter().find(differs) {
            let (with, without) = if first_bits & bit != 0 { (first, second) } else { (second, first) };
            bail!(
                "{with} has `requires {clause}` and {without} does not; it changes what `map` means for the \
                 whole program, so every file with device code must have it"
            );
        }
    }
    Ok(())
}

/// Projects leave an architecture out of some files on purpose, so that is only a warning.
pub fn check_architectures(
    objects: &[&InputObject],
    images: &[ImageTarget],
    dead: &DeadSymbols,
) -> Result<Vec<Diagnostic>> {
    let mut diagnostics = Vec::new();
    for object in objects {
        let ObjectDeviceCode { languages, modules, entries, is_self_registering, .. } = &object.device_code;
        let is_live = |entry: &&Entry| entry.attributes.kind() == Kind::Kernel && !dead.contains(&entry.name);
        let kernels = match is_self_registering {
            true => list_definitions_with(object.read_symbols()?, STUB_MARKER).collect_vec(),
            false => entries.iter().filter(is_live).map(|entry| entry.name.as_slice()).collect(),
        };
        if kernels.is_empty() {
            continue;
        }
        let file = &object.name;
        let names = kernels.iter().map(|name| format_symbol_name(name).replace(STUB_MARKER, ""));
        if modules.is_empty() {
            let kernels = format_truncated_list(names);
            bail!("{file}: its device code is missing, so {kernels} could not be launched; rebuild it");
        }
        ensure!(
            !is_self_registering || images.iter().any(|image| image.languages.contains(&Language::Hip)),
            "{file}: the link asks for none of its architectures; add --offload-arch={}",
            modules.iter().map(|module| &module.target).unique().join(",")
        );
        let is_object_language = |language| languages.contains(language);
        let targets = images.iter().filter(|image| image.languages.iter().any(is_object_language));
        let targets = targets.map(|image| &image.target);
        let targets = targets.filter(|target| object.find_modules(target).is_empty()).join(" or ");
        if !targets.is_empty() {
            let kernels = format_truncated_list(names);
            diagnostics.push(Diagnostic::MissingTarget { file: file.clone(), targets, kernels });
        }
    }
    Ok(diagnostics)
}
