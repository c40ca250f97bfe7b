//! Groups the objects that must be compiled together: to be correct, or to be as fast as the stock link's.

use anyhow::{Context, Result};
use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::Itertools;
use offlink_core::{CrossModuleReference, DeviceSymbolTable, ObjectUnit, RdcMode, partition_by_object};
use offlink_formats::gcc::{self, IrSymbol, Storage, Table};
use offlink_formats::names::format_symbol_name;
use offlink_formats::target::Target;

use super::object::{IrModule, IrModules, Model};

pub fn plan_units(
    symbols: &DeviceSymbolTable,
    modules: &IrModules,
    rdc_mode: RdcMode,
    dump_option: Option<String>,
    target: &Target,
) -> Result<Vec<ObjectUnit>> {
    let (mut definitions, mut storages) = (HashMap::default(), HashMap::default());
    for (id, module) in modules.iter_enumerated() {
        let defined = module.ir.symbols.iter().filter(|entry| entry.symbol.binding.is_defined());
        let prevailing = defined.filter(|entry| symbols.find_owner(entry.symbol.name) == Some(id));
        definitions.extend(prevailing.map(|entry| (entry.symbol.name, entry)));
        if let Some(elf) = module.object.as_elf() {
            storages.extend(gcc::read_variable_storage(&elf).with_context(|| module.name.to_owned())?);
        }
    }
    let find_merge_reason = |CrossModuleReference { user, symbol_index, owner }| {
        let (user, owner) = (&modules[user], &modules[owner]);
        let used = &user.ir.symbols[symbol_index];
        let name = used.symbol.name;
        let must_merge = user.model == owner.model
            && needs_one_unit([user, owner], [used, definitions[name]], storages.get(name));
        must_merge.then(|| format!("{} uses {} of {}", user.name, format_symbol_name(name), owner.name))
    };
    let units = partition_by_object(symbols, rdc_mode, target, find_merge_reason)?;
    let dump_reason = dump_option.map(|option| format!("`{option}` writes one file for the whole program"));
    let whole_program_reason = dump_reason.or_else(|| modules.iter().find_map(find_whole_program_reason));
    if rdc_mode != RdcMode::On && whole_program_reason.is_none() {
        return Ok(units);
    }
    let merge_reason = whole_program_reason.or_else(|| units.into_iter().find_map(|unit| unit.merge_reason));
    let select_modules = |model| modules.keys().filter(|&id| modules[id].model == model).collect();
    let groups = modules.iter().map(|module| module.model).unique().map(select_modules);
    Ok(groups.map(|modules| ObjectUnit { modules, merge_reason: merge_reason.clone() }).collect())
}

/// Describes what `module` has that changes how `lto1` compiles other objects, or may do so.
fn find_whole_program_reason(module: &IrModule) -> Option<String> {
    // `lto1` translates the host's function pointers only if its input has such a function.
    if module.ir.entry_counts[Table::IndirectFunctions as usize] > 0 {
        return Some(format!("{} has a `declare target indirect` function", module.name));
    }
    let section = module.ir.find_unknown_section()?.as_bstr();
    Some(format!("{} has unsupported IR section `{section}`", module.name))
}

/// `used` is of the first of `modules`, and `definition` of the second. `storage` is unknown if the host code is IR too.
fn needs_one_unit(
    modules: [&IrModule; 2],
    [used, definition]: [&IrSymbol; 2],
    storage: Option<&Storage>,
) -> bool {
    let [is_constant, is_mutable] = [Storage::Constant, Storage::Mutable].map(|kind| storage == Some(&kind));
    // If a shared library may replace a definition of default visibility, the stock link learns nothing from it either.
    let is_interposable = modules.iter().all(|IrModule { ir, .. }| {
        (ir.has_option("-fPIC") || ir.has_option("-fpic")) && !ir.has_option("-fno-semantic-interposition")
    });
    // `lto1` assumes that its input is the whole program, and makes such a symbol local.
    let is_local = used.binds_locally || definition.binds_locally;
    let is_inline = definition.symbol.is_odr;
    match (used.symbol.binding.is_defined(), definition.is_variable) {
        // The size of a common block, and the prevailing weak definition, must be seen by all.
        (true, _) if !is_inline => true,
        (true, false) => false,
        (true, true) => !is_constant && (is_local || !is_mutable),
        // OpenACC's routines share memory with their callers, at offsets that `lto1` assigns.
        (false, false) => is_local || is_inline || !is_interposable || modules[0].model == Model::OpenAcc,
        // Constants are folded, and only the owner of a `link` variable declares its pointer.
        (false, true) => is_local || !is_interposable || !is_mutable,
    }
}
