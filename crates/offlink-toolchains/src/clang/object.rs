//! The device code in clang's host objects, and how their host code refers to it.

use std::borrow::Cow;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::Itertools;
use offlink_core::{DeviceCodeReader, InputObject, LivenessRules, NamedHandle, ObjectDeviceCode, ObjectFile};
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::entry::{self, Handle};
use offlink_formats::object_file::read_symbols;
use offlink_formats::target::Language;
use offlink_formats::{bitcode, bundle, container};

use crate::embedded::{add_bare_bundle, add_bundle_entry, add_module, visit_bundle_entries};

/// Each object of HIP's bundle driver refers to the fat binary and to its handle by names with these prefixes.
pub const BUNDLE_SYMBOLS: [&str; 2] = ["__hip_fatbin", "__hip_gpubin_handle"];

pub static LIVENESS_RULES: LivenessRules = LivenessRules {
    module_queries: &[
        "cuFuncGetModule",
        "cuKernelGetLibrary",
        "cudaGetFuncBySymbol",
        "cudaGetKernel",
        "hipGetFuncBySymbol",
        "hipKernelGetLibrary",
    ],
    name_lookups: &[
        "cuGetProcAddress",
        "cuLibraryEnumerateKernels",
        "cuLibraryGetKernel",
        "cuModuleEnumerateFunctions",
        "cuModuleGetFunction",
        "cudaGetDriverEntryPoint",
        "cudaLibraryGetKernel",
        "hipGetDriverEntryPoint",
        "hipGetProcAddress",
        "hipLibraryGetKernel",
        "hipModuleGetFunction",
        "hsa_executable_get_symbol",
    ],
    registration_functions: &["__hip_module_ctor", "__hip_register_globals"],
    registration_symbols: &BUNDLE_SYMBOLS,
    find_kernel_handles,
};

pub struct Clang;

/// It reads the containers of every language, since they share one section.
impl DeviceCodeReader for Clang {
    fn read_device_code<'data>(
        &self,
        file: &ObjectFile<'data>,
        code: &mut ObjectDeviceCode<'data>,
    ) -> Result<()> {
        if let Some(elf) = &file.elf {
            for &section in &file.sections {
                code.entries.extend(entry::read_section(elf, section)?);
                if section.name == container::SECTION.as_bytes() {
                    add_containers(code, elf.contents(section)?, Cow::Borrowed)?;
                }
            }
        } else if file.data.starts_with(bitcode::MAGIC) {
            read_host_bitcode(code, file.data)?;
        } else if file.data.starts_with(container::MAGIC) {
            add_containers(code, file.data, Cow::Borrowed)?;
        } else if bundle::has_magic(file.data) {
            add_bare_bundle(code, file.data)?;
            code.unsupported_reason =
                Some("unsupported input: an offload bundle that is not an object".into());
        }
        visit_bundle_entries(file, |id, contents| {
            match id.language() {
                Some(language @ (Language::Hip | Language::Cuda)) => {
                    code.is_self_registering |= language == Language::Hip;
                    add_bundle_entry(code, language, id, contents)?
                }
                language if language == Some(Language::Sycl) || id.is_host() => {}
                _ => code.unsupported_reason = Some(format!("unsupported bundle kind `{}`", id.kind)),
            }
            Ok(())
        })
    }
}

fn read_host_bitcode<'data>(code: &mut ObjectDeviceCode<'data>, data: &'data [u8]) -> Result<()> {
    let sections = bitcode::read_embedded_objects(data)?;
    sections.iter().try_for_each(|section| add_containers(code, section, |image| image.to_vec().into()))?;
    let language = code.languages.first().copied().unwrap_or(Language::OpenMp);
    for module in if sections.is_empty() { Vec::new() } else { bitcode::read(data, true)? } {
        code.entries.extend(entry::read_bitcode(&module, language)?);
    }
    Ok(())
}

fn add_containers<'data, 'section>(
    code: &mut ObjectDeviceCode<'data>,
    section: &'section [u8],
    retain: impl Fn(&'section [u8]) -> Cow<'data, [u8]>,
) -> Result<()> {
    for image in container::read(section)? {
        let kind = image.offload_kind;
        match Language::from_kind(kind.into()).filter(|&language| language != Language::Gomp) {
            Some(language) => add_module(code, language, &image, retain(image.data)),
            None => code.unsupported_reason = Some(format!("unsupported offload kind {kind}")),
        }
    }
    Ok(())
}

/// The bundle driver writes no table, but a kernel's handle is a constant pointer of the same name.
fn find_kernel_handles<'a>(
    object: &InputObject,
    elf: &Elf,
    symbols: &[ElfSymbol<'a>],
) -> Result<Vec<NamedHandle<'a>>> {
    let is_constant_name = |name: &[u8]| name.starts_with(b".data.rel.ro") || name.starts_with(b".rodata");
    let is_constant = |index| elf.section(index).is_ok_and(|section| is_constant_name(section.name));
    let is_pointer = |symbol: &&ElfSymbol| symbol.size == 8 && symbol.section.is_some_and(is_constant);
    let pointers = symbols.iter().filter(is_pointer);
    let pointers: HashMap<_, _> = pointers.map(|symbol| (symbol.name, *symbol)).collect();
    let kernels = object.device_code.modules.iter().map(|module| read_symbols(&module.data)).flatten_ok();
    let handles = kernels.filter_map_ok(|kernel| {
        // On the device, a static kernel's name ends with the id of its file.
        let symbol = *pointers.get(kernel.name.split_str(".intern.").next()?)?;
        Some(NamedHandle { name: kernel.name.into(), handle: Handle { symbol, addend: 0 }, is_kernel: true })
    });
    handles.collect()
}

pub fn has_embedded_images(shared_library: &[u8]) -> bool {
    let names = [container::SECTION, ".hip_fatbin", ".nv_fatbin"];
    Elf::parse(shared_library).is_ok_and(|elf| names.iter().any(|name| elf.find_section(name).is_some()))
}
