//! Checks that the metadata and sections of an AMDGPU code object provide what its code requires.

use anyhow::Result;
use bstr::ByteSlice;
use object::elf::{EM_AMDGPU, STT_FUNC};
use offlink_formats::amdgpu_metadata::{self, Kernel};
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::names::format_symbol_name;

use crate::check::findings::Findings;
use crate::image::Image;

/// The offset of the `-mprintf-kind=buffered` buffer in the hidden arguments, since code object version 5.
const PRINTF_BUFFER_OFFSET: u64 = 72;

pub fn check(images: &[Image], findings: &mut Findings) -> Result<()> {
    for image in images {
        let Some(elf) = image.parse_elf()?.filter(|elf| elf.machine() == EM_AMDGPU) else { continue };
        let (symbols, kernels) = (elf.with_all_symbols()?.symbols()?, amdgpu_metadata::read_kernels(&elf)?);
        let errors = check_structors(&elf, &kernels).chain(check_printf(&elf, &symbols, &kernels)?);
        findings.errors.extend(errors.map(|error| format!("the image for {} {error}", image.target())));
    }
    Ok(())
}

/// The runtime launches one kernel for each array, which calls the functions between the array's bounds.
fn check_structors(image: &Elf, kernels: &[Kernel]) -> impl Iterator<Item = String> {
    let has_entries =
        |name| image.sections().any(|section| section.name.starts_with_str(name) && section.size() > 0);
    let arrays = [
        ("constructors", "amdgcn.device.init", ".init_array"),
        ("destructors", "amdgcn.device.fini", ".fini_array"),
    ];
    arrays.into_iter().filter_map(move |(functions, launcher, section)| {
        let is_launched = kernels.iter().any(|kernel| kernel.name == launcher.as_bytes());
        (is_launched && !has_entries(section))
            .then(|| format!("has {functions} that never run: {launcher} finds no {section}"))
    })
}

fn check_printf(image: &Elf, symbols: &[ElfSymbol], kernels: &[Kernel]) -> Result<Option<String>> {
    let mut arguments = kernels.iter().flat_map(|kernel| &kernel.hidden_arguments);
    let has_buffer = arguments.any(|argument| argument.kind == "hidden_printf_buffer");
    let has_formats =
        amdgpu_metadata::list_image_fields(image)?.iter().any(|(key, _)| key == "amdhsa.printf");
    if has_buffer && has_formats {
        return Ok(None);
    }
    let calls_printf = |function: &&ElfSymbol| {
        // A function has a pointer to the hidden arguments, and a kernel has one to all of its arguments.
        let kernel = kernels.iter().find(|kernel| kernel.name == function.name);
        let first_hidden = kernel.and_then(|kernel| kernel.hidden_arguments.first());
        let offset = first_hidden.map_or(0, |argument| argument.offset).saturating_add(PRINTF_BUFFER_OFFSET);
        image.symbol_contents(function).is_some_and(|code| allocates_from_buffer(code, offset))
    };
    let missing = if has_buffer { "amdhsa.printf" } else { "hidden_printf_buffer" };
    let caller = symbols.iter().filter(|symbol| symbol.kind == STT_FUNC).find(calls_printf);
    let caller = caller.map(|caller| format_symbol_name(caller.name));
    Ok(caller.map(|name| format!("has no {missing} in its metadata, and {name} calls the buffered `printf`")))
}

/// Recognizes the device library's allocation on gfx9: a scalar load of the pointer at `offset`, followed by
/// an atomic load through that pointer.
fn allocates_from_buffer(code: &[u8], offset: u64) -> bool {
    const SCALAR_LOAD_PAIR: (u32, u32) = (0xfffe_0000, 0xc006_0000);
    const GLOBAL_LOAD_WORD: (u32, u32) = (0xfdfc_ffff, 0xdc50_8000);
    const COHERENCE_BITS: u32 = 1 << 16 | 1 << 25;
    const MAX_DISTANCE: usize = 48;
    let words: Vec<u32> = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();
    let matches = |word: u32, (mask, bits): (u32, u32)| word & mask == bits;
    words.array_windows().enumerate().any(|(index, &[load, field])| {
        let is_atomic_read = |&[read, operands]: &[u32; 2]| {
            matches(read, GLOBAL_LOAD_WORD)
                && read & COHERENCE_BITS != 0
                && operands >> 16 & 0x7f == load >> 6 & 0x7f
        };
        matches(load, SCALAR_LOAD_PAIR)
            && u64::from(field) == offset
            && words[index..].array_windows().take(MAX_DISTANCE).any(is_atomic_read)
    })
}
