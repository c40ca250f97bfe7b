//! The rule of `OFFLINK_RDC=off`: no object uses another's device symbols.

use anyhow::{Result, bail};
use bstr::ByteSlice;
use offlink_core::{
    DeviceModule, Origin, SymbolReference, format_forbidden_reference, format_location,
    list_native_references,
};
use offlink_ir::Summary;

use super::image_inputs::ImageInputs;
use super::sources::Source;

/// An array of what a file's host code uses. It is there only to keep those symbols alive.
const KEEP_ALIVE_ARRAY: &str = "__clang_gpu_used_external";

pub fn check_references(image: &ImageInputs, sources: &[Source], summaries: &[Summary]) -> Result<()> {
    for (source, summary) in sources.iter().zip(summaries) {
        for user in summary.symbols.iter().filter(|symbol| !symbol.is_metadata_only) {
            let used = user.references.iter().map(|reference| &summary.symbols[reference.symbol]);
            for used in used.filter(|symbol| !symbol.is_defined) {
                let (user, name) = (Some(user.name.as_bytes()), used.name.as_bytes());
                check_reference(image, source.module, SymbolReference { user, name })?;
            }
        }
    }
    for module in &image.symbols.modules {
        for reference in list_native_references(module.data)? {
            check_reference(image, module, reference)?;
        }
    }
    Ok(())
}

fn check_reference(image: &ImageInputs, module: &DeviceModule, reference: SymbolReference) -> Result<()> {
    let SymbolReference { user, name } = reference;
    let Some(owner) = image.symbols.find_owner(name) else { return Ok(()) };
    let owner = &image.symbols.modules[owner];
    let keeps_alive = user.is_some_and(|user| user.starts_with_str(KEEP_ALIVE_ARRAY));
    if !keeps_alive && owner.name != module.name && !is_library(owner) && !is_library(module) {
        bail!(format_forbidden_reference(name, &format_location(user, module), owner, image.target));
    }
    Ok(())
}

/// The device runtime and libraries are part of every object.
fn is_library(module: &DeviceModule) -> bool {
    module.origin == Origin::Library || module.defines(b"__kmpc_target_init")
}
