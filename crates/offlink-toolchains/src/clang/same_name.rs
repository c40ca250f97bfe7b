//! Two different kernels under one name.
//!
//! An OpenMP kernel is named after its file, function and line. A `static` function that is compiled
//! twice, with different macros, so has two kernels of one name, and a linker keeps one for both.
//! Options change a kernel's code too, so a conflict needs different constants that no option explains.
//! Copies of a template or inline function are not compared: they may differ and yet mean the same.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use itertools::Itertools;
use object::elf::{SHF_WRITE, STT_FUNC};
use offlink_core::{DeviceModule, DeviceSymbolTable, Diagnostic};
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::instructions::{
    find_relative_references, is_straight_line_integer_code, split_immediates,
};
use offlink_formats::names::{format_symbol_name, has_internal_linkage, parse_target_region};
use offlink_ir::{Kind, Program, SHARED_MEMORY, SymbolId};
use offlink_jobs::key::{Digest, key};

use super::sources::Source;

/// A kernel, with the static functions and data that it reaches.
struct Body<'a> {
    module: &'a DeviceModule<'a>,
    operations: Digest,
    constants: Digest,
    /// Its integer constants, if it has no loop, call or vector for an optimizer to add constants to.
    straight_line_integers: Option<BTreeSet<u64>>,
    /// Of the strings that name a source file, and so vary with the include path. Code may hold their lengths.
    paths: Option<Digest>,
    /// Of what is known of the options that it was compiled with.
    options: Digest,
    callees: BTreeSet<&'a [u8]>,
    uses_static_variable: bool,
}

/// Returns diagnostics about the kernels that may differ.
pub fn check_kernel_names(
    table: &DeviceSymbolTable,
    sources: &[Source],
    program: &Program,
) -> Result<Vec<Diagnostic>> {
    let modules = table.modules.iter().filter(|module| module.is_in_host_link());
    let kernels = modules.flat_map(|module| module.symbols.iter().map(move |symbol| (symbol, module)));
    let kernels = kernels.filter(|(symbol, _)| symbol.binding.is_defined());
    let kernels = kernels.map(|(symbol, module)| (symbol.name, module));
    let kernels = kernels.filter(|(name, _)| is_in_static_function(name)).sorted_by_key(|(name, _)| *name);
    let collisions = kernels.tuple_windows().filter(|((first, _), (second, _))| first == second);
    let mut diagnostics = Vec::new();
    for ((name, first), (_, second)) in collisions {
        let find_kernel = |module: &DeviceModule| {
            let module = sources.iter().position(|source| std::ptr::addr_eq(source.module, module))?;
            let symbols = &program.modules[module].symbols;
            let index = symbols.iter().position(|symbol| symbol.name.as_bytes() == name)?;
            Some(list_static_closure(program, SymbolId { module, index }))
        };
        let read_body = |closure: &[SymbolId]| read_ir_body(program, sources, closure);
        let bodies = match (find_kernel(first), find_kernel(second)) {
            (Some(left), Some(right)) if is_same_stateless_code(program, &left, &right) => continue,
            (Some(left), Some(right)) => [Some(read_body(&left)?), Some(read_body(&right)?)],
            (left, right) => [(left, first), (right, second)].map(|(closure, module)| match closure {
                Some(closure) => read_body(&closure).ok(),
                None => read_native_body(module, name),
            }),
        };
        let [Some(first), Some(second)] = bodies else { continue };
        let describe = |is_certain| Diagnostic::KernelNameCollision {
            kernel: format_symbol_name(name),
            first_file: first.module.name.to_owned(),
            second_file: second.module.name.to_owned(),
            is_certain,
        };
        let inlining_differs = may_have_inlined(&first, &second) || may_have_inlined(&second, &first);
        let is_comparable = first.options == second.options && !inlining_differs;
        let has_same_operations = first.operations == second.operations;
        let has_other_constants = first.constants != second.constants && first.paths == second.paths;
        // A multiplication by one constant may be other instructions than by another.
        let integers = first.straight_line_integers.as_ref().zip(second.straight_line_integers.as_ref());
        let has_other_integers =
            integers.is_some_and(|(left, right)| !left.is_subset(right) && !right.is_subset(left));
        let differs = is_comparable && has_other_constants && (has_same_operations || has_other_integers);
        if first.uses_static_variable || differs {
            bail!(describe(true));
        }
        diagnostics.extend((is_comparable && !has_same_operations).then(|| describe(false)));
    }
    Ok(diagnostics)
}

fn may_have_inlined(left: &Body, right: &Body) -> bool {
    right.callees.difference(&left.callees).any(|name| left.module.defines(name))
}

fn is_in_static_function(kernel: &[u8]) -> bool {
    parse_target_region(kernel)
        .is_some_and(|(function, _)| !function.starts_with(b"_Z") || has_internal_linkage(function))
}

/// Returns `kernel`, the local symbols that it reaches, and the global ones that those refer to.
fn list_static_closure(program: &Program, kernel: SymbolId) -> Vec<SymbolId> {
    let mut reached = IndexSet::from([kernel]);
    let mut next = 0;
    while let Some(&id) = reached.get_index(next) {
        if next == 0 || program.symbol(id).linkage.is_local() {
            reached.extend(program.references(id).map(|(used, _)| used));
        }
        next += 1;
    }
    reached.into_iter().collect()
}

fn is_static_state(symbol: &offlink_ir::Symbol) -> bool {
    let is_mutable_variable = symbol.kind == Kind::Variable && !symbol.is_constant;
    is_mutable_variable && symbol.linkage.is_local() && symbol.address_space != SHARED_MEMORY
}

/// The usual case, for which the summaries are enough.
fn is_same_stateless_code(program: &Program, left: &[SymbolId], right: &[SymbolId]) -> bool {
    let hash = |id: &SymbolId| program.symbol(*id).hash;
    left.iter().map(hash).eq(right.iter().map(hash))
        && !left.iter().any(|&id| is_static_state(program.symbol(id)))
}

/// `ids` is from [`list_static_closure`].
fn read_ir_body<'a>(program: &Program<'a>, sources: &[Source<'a>], ids: &[SymbolId]) -> Result<Body<'a>> {
    let kernel = ids[0];
    let is_part = |id: &SymbolId| *id == kernel || program.symbol(*id).linkage.is_local();
    let (parts, outside): (Vec<_>, Vec<_>) = ids.iter().copied().partition(is_part);
    let text = sources[kernel.module].parse_text()?;
    let shapes = parts.iter().map(|id| text.read_shape(id.index)).collect_vec();
    let is_path = |text: &&str| text.trim_start().starts_with("c\"") && text.contains(['/', ';']);
    let constants = shapes.iter().flat_map(|shape| &shape.constants).copied();
    let (paths, constants): (Vec<_>, Vec<_>) = constants.partition(is_path);
    let callees = outside.iter().map(|&id| program.symbol(id).name.as_bytes()).collect_vec();
    let operations = shapes.iter().map(|shape| &shape.operations).collect_vec();
    let is_complex = |word: &&str| ["br", "call", "switch", "x"].contains(word);
    let is_straight_line = !operations.iter().copied().flatten().any(is_complex);
    let integers = constants.iter().filter_map(|constant| constant.parse().ok()).map(i64::cast_unsigned);
    Ok(Body {
        straight_line_integers: is_straight_line.then(|| integers.collect()),
        module: sources[kernel.module].module,
        operations: key("operations", &(operations, &callees)),
        constants: key("constants", &constants),
        paths: Some(key("paths", &paths)),
        options: key("attributes", &shapes[0].attributes),
        callees: callees.into_iter().collect(),
        uses_static_variable: parts.iter().any(|&id| is_static_state(program.symbol(id))),
    })
}

fn read_native_body<'a>(module: &'a DeviceModule, name: &[u8]) -> Option<Body<'a>> {
    let elf = Elf::parse(module.data).ok()?;
    let symbols = elf.symbols().ok()?;
    let is_function = |symbol: &ElfSymbol| symbol.kind == STT_FUNC && symbol.section.is_some();
    let functions = || symbols.iter().enumerate().filter(|(_, symbol)| is_function(symbol));
    functions().find(|(_, symbol)| symbol.name == name)?;
    let is_suffix = |rest: &[u8]| !rest.first().is_some_and(u8::is_ascii_digit);
    let parts = functions().filter(|(_, symbol)| symbol.name.strip_prefix(name).is_some_and(is_suffix));
    let mut reached: IndexSet<usize> = parts.map(|(index, _)| index).collect();
    let (mut instructions, mut literals, mut callees) = (Vec::new(), Vec::new(), Vec::new());
    let (mut next, mut is_straight_line, mut uses_static_variable) = (0, true, false);
    while let Some(function) = reached.get_index(next).map(|&index| symbols[index]) {
        next += 1;
        let section = elf.contents(elf.section(function.section?).ok()?).ok()?;
        let range = function.value..function.value.checked_add(function.size)?;
        let code = elf.symbol_contents(&function)?;
        instructions.extend(split_immediates(elf.machine(), code));
        is_straight_line &= is_straight_line_integer_code(elf.machine(), code);
        let relocations = elf.relocations_for(function.section?).ok()?;
        let references = find_relative_references(elf.machine(), section, range.clone());
        for reference in references.into_iter().flatten() {
            if !relocations.iter().any(|relocation| reference.instruction.contains(&relocation.r_offset)) {
                let address = (function.section, reference.target);
                let mut locals = functions().filter(|(_, symbol)| symbol.binding.is_none());
                let callee = locals.find(|(_, symbol)| (symbol.section, symbol.value) == address);
                reached.extend(callee.map(|(index, _)| index));
            }
        }
        for relocation in relocations.iter().filter(|relocation| range.contains(&relocation.r_offset)) {
            let target = symbols.get(relocation.r_sym as usize)?;
            let local_section = target.section.filter(|_| target.binding.is_none());
            match local_section.and_then(|index| elf.section(index).ok()) {
                Some(data) if data.name.starts_with(b".rodata.cst") => {
                    let width = data.header.sh_entsize.get(object::LittleEndian) as usize;
                    literals.push(elf.contents(data).ok()?.get(target.value as usize..)?.get(..width));
                }
                Some(data) if data.name.starts_with(b".data.rel.ro") => {}
                Some(data) => uses_static_variable |= data.has_flag(SHF_WRITE),
                None => callees.push(target.name),
            }
        }
    }
    let (operations, immediates): (Vec<_>, Vec<_>) = instructions.into_iter().unzip();
    // Code that is optimized for size is not aligned.
    let header = elf.section(symbols[reached[0]].section?).ok()?.header;
    let alignment = header.sh_addralign.get(object::LittleEndian);
    Some(Body {
        straight_line_integers: is_straight_line.then(|| immediates.iter().copied().collect()),
        module,
        operations: key("operations", &(operations, &callees)),
        constants: key("constants", &(immediates, literals)),
        paths: None,
        options: key("options", &(alignment, elf.find_section(".debug_info").is_some())),
        callees: callees.into_iter().collect(),
        uses_static_variable,
    })
}
