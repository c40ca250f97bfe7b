//! Checks SYCL programs, whose host code identifies kernels by name strings.

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashSet;
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::names::{format_symbol_name, is_sycl_built_in};
use offlink_formats::spirv;
use offlink_formats::target::Language;

use crate::check::findings::Findings;
use crate::image::{Format, Image};

pub fn check(elf: &Elf, images: &[Image], findings: &mut Findings) -> Result<()> {
    let images = images.iter().filter(|image| image.language == Some(Language::Sycl)).collect_vec();
    let tables = || images.iter().filter_map(|&image| Some((image, image.table.as_ref()?)));
    let registered: HashSet<_> = tables().flat_map(|(_, table)| &table.kernels).map(Vec::as_slice).collect();
    findings.entry_count += registered.len();
    let errors = &mut findings.errors;
    if let Some(constants) = elf.find_section(".rodata").filter(|_| !images.is_empty()) {
        let is_identifier_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
        for name in elf.contents(constants)?.split_str("\0") {
            if name.starts_with(b"_ZTS") && name.iter().all(is_identifier_byte) && !registered.contains(name)
            {
                errors.push(format!("{} can be launched, and is in no image", format_symbol_name(name)));
            }
        }
    }

    let scoped =
        tables().flat_map(|(image, table)| table.variables.iter().map(|name| (image.target(), name)));
    for (target, name) in scoped.duplicates() {
        let name = format_symbol_name(name);
        errors.push(format!("{name} has `device_image_scope`, and is in several images for {target}"));
    }

    for image in images.iter().filter(|image| image.format() == Format::Spirv) {
        let (kernels, imports) =
            image.table.as_ref().map_or_default(|table| (&*table.kernels, &*table.imports));
        let module = spirv::read(&image.data)?;
        let defined: HashSet<_> =
            module.kernels.iter().map(|kernel| kernel.name).chain(module.exports).collect();
        for name in kernels.iter().filter(|name| !defined.contains(name.as_slice())) {
            let name = format_symbol_name(name);
            errors.push(format!("{name} is in a table for {}, and not in its image", image.target()));
        }
        // The runtime resolves these functions from other images, which may belong to another library.
        let is_resolved =
            |name: &[u8]| registered.contains(name) || imports.iter().any(|import| import == name);
        for name in module.imports.iter().filter(|name| !is_sycl_built_in(name) && !is_resolved(name)) {
            let kernel = module.kernels.first().map(|kernel| format_symbol_name(kernel.name));
            let caller = kernel.map_or("an image".to_owned(), |kernel| format!("the image of {kernel}"));
            errors.push(format!("{caller} calls {}, which it does not define", format_symbol_name(name)));
        }
    }
    Ok(())
}
