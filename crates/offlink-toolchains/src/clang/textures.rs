//! HIP's static texture and surface references. clang registers one by its name, and yet leaves it internal on the
//! device, where the runtime cannot find it.

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use object::elf::STT_OBJECT;
use offlink_core::{DeviceModule, Fingerprint, InputObject, Session};
use offlink_formats::entry::{Entry, Kind};
use offlink_formats::target::Language;
use offlink_jobs::key::digest;
use serde_bytes::ByteBuf;

use super::codegen::{CodeGenerator, ExternalTools};

pub fn is_static_reference(entry: &Entry) -> bool {
    let is_reference = matches!(entry.attributes.kind(), Kind::Texture | Kind::Surface);
    is_reference && entry.handle.is_some_and(|handle| handle.symbol.binding.is_none())
}

/// Returns names that include those of the object's static references.
fn list_candidates<'a>(object: &'a InputObject) -> Vec<&'a [u8]> {
    let code = &object.device_code;
    if !code.is_self_registering {
        let entries = code.entries.iter().filter(|entry| entry.attributes.language == Language::Hip);
        return entries
            .filter(|entry| is_static_reference(entry))
            .map(|entry| entry.name.as_slice())
            .collect();
    }
    // There is no table. Any other static variable that the host knows has a suffix on the device.
    let mut callees = object.list_readable_symbols().iter().map(|symbol| symbol.name);
    let has_references =
        callees.any(|name| name == b"__hipRegisterTexture" || name == b"__hipRegisterSurface");
    let symbols = object.as_elf().filter(|_| has_references).and_then(|elf| elf.symbols().ok());
    let statics =
        symbols.into_iter().flatten().filter(|symbol| symbol.kind == STT_OBJECT && symbol.binding.is_none());
    statics.map(|symbol| symbol.name).collect()
}

/// Returns `module`, with each static reference that its object registers as an exported variable.
pub fn export_static_references<'a>(
    session: &'a Session,
    tools: &ExternalTools,
    module: DeviceModule<'a>,
) -> Result<DeviceModule<'a>> {
    let names = list_candidates(module.object);
    if names.is_empty() || !module.is_bitcode() {
        return Ok(module);
    }
    let rewrite = || {
        let text = names.iter().fold(tools.disassemble_bitcode(module.data)?.to_vec(), |text, name| {
            let format_definition = |attributes| format!("\n@{} = {attributes} global ", name.as_bstr());
            let [before, after] = ["internal addrspace(1)", "protected addrspace(1) externally_initialized"]
                .map(format_definition);
            text.replace(before, after)
        });
        anyhow::Ok(ByteBuf::from(fs_err::read(tools.assemble_text(&text)?)?))
    };
    let contents = (digest(module.data), names.iter().map(|name| digest(name)).collect_vec());
    let key = Fingerprint::combine("textures", [tools.disassembler.fingerprint()], &contents);
    let bitcode = session.spill_to_disk(session.get_or_compute(key, [module.object], rewrite)?.into_vec())?;
    Ok(DeviceModule {
        is_exact: module.is_exact,
        ..DeviceModule::read(&session.arena, module.object, bitcode)?
    })
}
