//! Joins the compiled units of one module into the file that the compiler would have written.

use std::iter::zip;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use itertools::Itertools;
use offlink_core::{CommandTemplate, Session, write_numbered_files};
use offlink_formats::object_file::read_symbols;
use offlink_formats::ptx;
use offlink_formats::ptx_module::{self, Item};
use offlink_formats::symbol::Binding;
use offlink_ir::{Module, merge_units, substitute_placeholders};
use offlink_jobs::key::digest;

use super::commands::Product;
use super::units::{CompiledUnit, SplitModule};
use crate::clang::backend::{CodegenOptions, PlaceholderObject, get_backend};

/// The code of a unit, and the name for each of its placeholders.
type NamedUnit<'a> = (&'a [u8], Vec<String>);

pub fn join_units(session: &Session, split: &SplitModule, compiled: &[CompiledUnit]) -> Result<Vec<u8>> {
    let units = zip(compiled, &split.plan.units)
        .map(|(compiled, unit)| (&*compiled.code, unit.assign_names(&split.program)));
    let units = units.collect_vec();
    match (&split.commands.linker, split.commands.product) {
        (Some(linker), _) => join_objects(session, split, linker, &units),
        (_, Product::Ptx) => join_ptx(split, &units),
        _ => join_bitcode(session, split, &units),
    }
}

fn join_objects(
    session: &Session,
    split: &SplitModule,
    linker: &CommandTemplate,
    units: &[NamedUnit],
) -> Result<Vec<u8>> {
    let objects =
        units.iter().map(|(object, names)| PlaceholderObject { object, names, indirect_callers: Vec::new() });
    let backend = get_backend(split.commands.target.device);
    let objects = backend.finish_objects(&objects.collect_vec(), &CodegenOptions::default())?;
    let directory = session.create_job_directory("units")?;
    let files = write_numbered_files(&directory, "o", objects)?;
    let object = linker.run_and_read(session, &files, &directory.join("joined.o"))?.data;
    // The code generator may call a function that no IR of the unit did.
    let is_defined =
        |name| split.program.find_symbol(name).is_some_and(|id| split.program.symbol(id).is_defined);
    let symbols = read_symbols(&object)?;
    let mut undefined = symbols.iter().filter(|symbol| !symbol.binding.is_defined());
    ensure!(
        !undefined.any(|symbol| str::from_utf8(symbol.name).is_ok_and(is_defined)),
        "a unit calls into another"
    );
    Ok(object)
}

fn join_bitcode(session: &Session, split: &SplitModule, units: &[NamedUnit]) -> Result<Vec<u8>> {
    let modules =
        units.iter().map(|(text, names)| anyhow::Ok((Module::parse(str::from_utf8(text)?)?, &names[..])));
    let text = merge_units(split.module, &modules.collect::<Result<Vec<_>>>()?, &split.list_shared_locals())?;
    let path = session.write_temporary_file("ll", text.as_bytes())?;
    let bitcode = path.with_extension("bc");
    Ok(split.commands.assembler.run_and_read(session, &[path], &bitcode)?.data)
}

fn join_ptx(split: &SplitModule, units: &[NamedUnit]) -> Result<Vec<u8>> {
    let texts: Vec<_> = units.iter().map(restore_ptx_names).try_collect()?;
    let items: Vec<_> = texts.iter().map(|text| ptx_module::parse_items(text)).flatten_ok().try_collect()?;
    let is_declaration = |item: &Item| item.binding == Some(Binding::Undefined);
    let defined: HashSet<_> =
        items.iter().filter(|item| !is_declaration(item)).map(|item| item.name).collect();
    let shared_locals = split.list_shared_locals();
    let items = items.into_iter().filter(|item| !is_declaration(item) || !defined.contains(item.name));
    let items = items
        .unique_by(|item| item.name)
        .map(|item| if shared_locals.contains_key(item.name) { item.make_local() } else { item });
    Ok(ptx_module::write_module(texts.first().context("there is no unit")?, &items.collect_vec())
        .into_bytes())
}

/// A local symbol gets a suffix that depends on its unit alone, so that an edit renames none of another.
fn restore_ptx_names((code, names): &NamedUnit) -> Result<String> {
    let names = names.iter().map(|name| name.replace(['.', '@', '<', '>'], "_$_")).collect_vec();
    let text = substitute_placeholders(code, &names).unwrap_or_else(|| code.to_vec());
    let text = ptx_module::remove_comments(str::from_utf8(&text)?);
    let items = ptx_module::parse_items(&text)?;
    let locals =
        items.iter().filter(|item| item.binding.is_none()).map(|item| item.name.as_bytes()).collect();
    let suffix = format!("_{}", &digest(names.first().map_or(b"", |name| name.as_bytes())).to_hex()[..12]);
    Ok(String::from_utf8(ptx::add_suffix(text.as_bytes(), &locals, &suffix))?)
}
