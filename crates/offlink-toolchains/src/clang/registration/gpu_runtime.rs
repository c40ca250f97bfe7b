//! Registration with the CUDA and HIP runtimes: one fat binary, then a call for each entry.

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use itertools::Itertools;
use object::elf::SHT_PROGBITS;
use offlink_core::registration::{Field, Location, RegistrationWriter, Statement, Value};
use offlink_core::{InputObject, Inputs};
use offlink_formats::bundle;
use offlink_formats::entry::Kind;
use offlink_formats::names::format_symbol_name;
use offlink_formats::symbol::Binding;
use offlink_formats::target::Language;

use super::entries::TableEntry;
use crate::clang::nvcc_objects::NvccObjects;
use crate::clang::object::BUNDLE_SYMBOLS;

struct Runtime {
    prefix: &'static str,
    magic: u32,
    /// Of its sections: `.nv_fatbin` and `.nvFatBinSegment`, or `.hip_fatbin` and `.hipFatBinSegment`.
    stem: &'static str,
    alignment: usize,
}

const CUDA: Runtime = Runtime { prefix: "cuda", magic: 0x4662_43b1, stem: ".nv", alignment: 8 };
const HIP: Runtime =
    Runtime { prefix: "hip", magic: 0x4849_5046, stem: ".hip", alignment: bundle::ALIGNMENT };

pub fn register_fat_binary(
    writer: &mut RegistrationWriter,
    language: Language,
    fat_binary: Vec<u8>,
    entries: &[TableEntry],
    inputs: &Inputs,
) -> Result<()> {
    let Runtime { prefix, magic, stem, alignment } = if language == Language::Hip { HIP } else { CUDA };
    let image = writer.add_image((&format!("{stem}_fatbin"), SHT_PROGBITS), fat_binary, alignment as u64)?;
    let handle = writer.add_data(&[0; 8]);
    let has_bundles = language == Language::Hip && define_bundle_symbols(writer, inputs, [image, handle]);
    if has_bundles && entries.is_empty() {
        return Ok(());
    }

    let fields = [Field::Integer(u64::from(magic) | 1 << 32), Field::Pointer(image), Field::Integer(0)];
    let wrapper = writer.add_record_in(Some(&format!("{stem}FatBinSegment")), &fields)?;
    let function = |name: &str| format!("__{prefix}{name}");
    let register = Statement::call(&function("RegisterFatBinary"), [Value::Address(wrapper)]);
    let mut statements = vec![register, Statement::StoreResult(handle)];
    let call = |name, rest| Statement::call(&function(name), std::iter::chain([Value::Load(handle)], rest));
    for entry in entries {
        statements.extend(create_registration_call(writer, entry)?.map(|(name, rest)| call(name, rest)));
    }
    if language == Language::Cuda {
        let end = || call("RegisterFatBinaryEnd", Vec::new());
        statements.push(end());
        define_nvcc_functions(writer, inputs, &[Statement::CallParameter(Value::Load(handle)), end()])?;
    }
    // Objects that register themselves find the handle set, and the first of them to exit frees it.
    let at_exit = (!has_bundles).then(|| call("UnregisterFatBinary", Vec::new()));
    writer.add_constructor(&format!("offlink.{prefix}"), statements, at_exit)
}

/// The constructors of nvcc's objects call these, after offlink's own. Members that the link is not expected to
/// extract get theirs too.
fn define_nvcc_functions(writer: &mut RegistrationWriter, inputs: &Inputs, body: &[Statement]) -> Result<()> {
    let objects = NvccObjects::scan(inputs);
    let names =
        inputs.objects.iter().flat_map(|object| objects.list_undefined_functions(object)).collect_vec();
    if !names.is_empty() {
        let function = writer.add_function("offlink.cuda.register_linked_binary", body)?;
        names.into_iter().for_each(|name| writer.define_symbol(name, function));
    }
    Ok(())
}

/// Returns the function that registers an entry, and its arguments after the handle.
fn create_registration_call(
    writer: &mut RegistrationWriter,
    table_entry: &TableEntry,
) -> Result<Option<(&'static str, Vec<Value>)>> {
    let original = table_entry.import(writer)?;
    let (address, name, entry) = (original.address, original.name, table_entry.entry.attributes);
    let [size, data] = [entry.size, entry.data].map(|value| Value::Integer(value as i64));
    let flags = [entry.is_extern(), entry.is_constant(), entry.is_normalized()];
    let [is_extern, is_constant, is_normalized] = flags.map(|flag| Value::Integer(flag.into()));
    let (null, no_limit) = (Value::Integer(0), Value::Integer(-1));
    let kind = if table_entry.is_empty_variable { Kind::Variable } else { entry.kind() };
    let (function, rest) = match kind {
        Kind::Kernel => ("RegisterFunction", vec![no_limit, null, null, null, null, null]),
        Kind::Variable => ("RegisterVar", vec![is_extern, size, is_constant, null]),
        Kind::Managed => {
            let (pointer, alignment) = match original.second_address {
                Some(pointer) => (pointer, data),
                None => locate_managed_pointer(writer, table_entry)?,
            };
            return Ok(Some(("RegisterManagedVar", vec![pointer, address, name, size, alignment])));
        }
        // CUDA 12 has no texture or surface references.
        _ if entry.language != Language::Hip => return Ok(None),
        Kind::Surface => ("RegisterSurface", vec![data, is_extern]),
        Kind::Texture => ("RegisterTexture", vec![data, is_normalized, is_extern]),
        _ => return Ok(None),
    };
    Ok(Some((function, [vec![address, name, name], rest].concat())))
}

/// The entry of clang 19 has only the initial value of a managed variable, which its own wrapper
/// therefore never registers. The pointer that the program uses has the variable's plain name.
fn locate_managed_pointer(writer: &mut RegistrationWriter, variable: &TableEntry) -> Result<(Value, Value)> {
    let TableEntry { entry, object, .. } = variable;
    let name = entry.name.as_slice();
    ensure!(
        object.read_symbols()?.iter().any(|symbol| symbol.name == name && symbol.binding.is_defined()),
        "{}: its entry table has version 0, which cannot describe the static managed variable {}; \
         remove `static`, or rebuild the file with clang 22",
        object.name,
        format_symbol_name(name)
    );
    // An object's size is a multiple of its alignment.
    let alignment = 1 << entry.attributes.size.trailing_zeros().min(8);
    Ok((writer.import_address(name)?, Value::Integer(alignment)))
}

/// Each object of the bundle driver has its own names for the fat binary and its handle. Members that
/// the link is not expected to extract get theirs too, so that a wrong prediction still links.
fn define_bundle_symbols(writer: &mut RegistrationWriter, inputs: &Inputs, locations: [Location; 2]) -> bool {
    let may_refer = |object: &&InputObject| object.is_direct || object.device_code.is_self_registering;
    let symbols = inputs.objects.iter().filter(may_refer).flat_map(|object| object.list_readable_symbols());
    let undefined = symbols.filter(|symbol| symbol.binding == Binding::Undefined).map(|symbol| symbol.name);
    let definitions = undefined.filter_map(|name| {
        let index = BUNDLE_SYMBOLS.iter().position(|prefix| name.starts_with_str(prefix))?;
        Some((name, locations[index]))
    });
    let definitions = definitions.unique_by(|&(name, _)| name).collect_vec();
    definitions.iter().for_each(|&(name, location)| writer.define_symbol(name, location));
    !definitions.is_empty()
}
