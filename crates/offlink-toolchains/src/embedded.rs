//! The device modules in LLVM's containers and offload bundles, which clang and DPC++ both write.

use std::borrow::Cow;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use object::elf::SHF_ALLOC;
use offlink_core::{EmbeddedModule, ObjectDeviceCode, ObjectFile};
use offlink_formats::bundle::{self, EntryId};
use offlink_formats::target::{Device, Language, Target};
use offlink_formats::{bitcode, container, elf, spirv};

/// Calls `visit` for each bundle entry of `file`. A section that is loaded is an image, which the object registers.
pub fn visit_bundle_entries<'data>(
    file: &ObjectFile<'data>,
    mut visit: impl FnMut(&EntryId, &'data [u8]) -> Result<()>,
) -> Result<()> {
    for section in file.sections.iter().filter(|section| !section.has_flag(SHF_ALLOC)) {
        if let Some((id, elf)) = section.name.strip_prefix(bundle::MAGIC.as_bytes()).zip(file.elf.as_ref()) {
            let text = id.to_str_lossy();
            let id = EntryId::parse(&text);
            let target = if id.architecture.is_empty() { id.triple } else { id.architecture };
            visit(&id, elf.contents(*section)?).with_context(|| format!("in its code for {target}"))?;
        }
    }
    Ok(())
}

pub fn add_bundle_entry<'data>(
    code: &mut ObjectDeviceCode<'data>,
    language: Language,
    id: &EntryId,
    contents: &'data [u8],
) -> Result<()> {
    let labels = container::Image { triple: id.triple, architecture: id.architecture, ..Default::default() };
    let files = if is_opaque(contents) { vec![contents] } else { bitcode::split(contents)? };
    files.into_iter().for_each(|file| add_module(code, language, &labels, Cow::Borrowed(file)));
    Ok(())
}

pub fn add_module<'data>(
    code: &mut ObjectDeviceCode<'data>,
    language: Language,
    labels: &container::Image,
    data: Cow<'data, [u8]>,
) {
    let container::Image { triple, architecture, features, build_options, .. } = *labels;
    let device = Device::from_triple(triple).filter(|device| device.is_spir() || language != Language::Sycl);
    let target = Target::new(device.unwrap_or_else(|| Device::create_other(triple)), architecture);
    if target.device.is_spir() && language != Language::Sycl {
        code.unsupported_reason = Some(format!("unsupported {language} target {triple}"));
        return;
    } else if matches!(target.device, Device::Other(_)) {
        // Only the stock tools read it.
    } else if is_opaque(&data) {
        code.unsupported_reason = Some("unsupported device code format: SPIR-V, or compressed".to_owned());
    } else if !data.starts_with(bitcode::MAGIC) && !data.starts_with(elf::MAGIC) && data.is_ascii() {
        code.unsupported_reason = Some("unsupported device code format: text".to_owned());
    }
    let build_options = build_options.map(str::to_owned);
    let (triple, features) = (triple.to_owned(), features.to_owned());
    code.add_module(EmbeddedModule { language, target, triple, features, build_options, data });
}

/// Adds the device parts of an object that is a bundle, as one with host LTO is. The host linker cannot read such an
/// archive member, but device code may call it.
pub fn add_bare_bundle(code: &mut ObjectDeviceCode, data: &[u8]) -> Result<()> {
    let compressed =
        data.starts_with_str(bundle::COMPRESSED_MAGIC).then(|| bundle::read_compressed(data)).transpose()?;
    let decompressed = compressed
        .map(|bundle| bundle.method.decompress(bundle.stored, Some(bundle.uncompressed_size)))
        .transpose()?;
    for (id, contents) in bundle::read(decompressed.as_deref().unwrap_or(data))?.0 {
        let id = EntryId::parse(id);
        let labels =
            container::Image { triple: id.triple, architecture: id.architecture, ..Default::default() };
        if id.language() == Some(Language::Hip) {
            add_module(code, Language::Hip, &labels, contents.to_vec().into());
        }
    }
    Ok(())
}

fn is_opaque(data: &[u8]) -> bool {
    data.starts_with(spirv::MAGIC) || data.starts_with_str(bundle::COMPRESSED_MAGIC)
}
