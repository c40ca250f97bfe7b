//! The objects of `nvcc -rdc=true`, such as those of libcudadevrt and NVSHMEM, in a device link of clang's.
//!
//! Each has a fat binary of relocatable code, and a constructor that passes a callback to a function which the device
//! link must define. The callback registers the object's kernels and variables with the linked image.

use anyhow::{Context, Result};
use bstr::ByteSlice;
use foldhash::HashSet;
use offlink_core::{CommandTemplate, DeviceModule, Fingerprint, InputObject, Inputs, Session, unsupported};
use offlink_formats::symbol::Binding;
use offlink_formats::target::Target;
use offlink_formats::{fatbin, nvcc, processor};
use offlink_jobs::key::digest;

/// It is followed by the id of the object's module.
const REGISTRATION_PREFIX: &str = "__cudaRegisterLinkedBinary";

/// The registration functions that the inputs define, as an object of `nvcc -dlink` does.
pub struct NvccObjects<'a> {
    defined_functions: HashSet<&'a [u8]>,
}

impl<'a> NvccObjects<'a> {
    pub fn scan(inputs: &'a Inputs) -> Self {
        let has_any = inputs.objects.iter().any(|object| object.device_code.has_foreign_code);
        let objects = inputs.objects.iter().filter(|_| has_any);
        let symbols = objects.flat_map(InputObject::list_readable_symbols);
        let names = symbols.filter(|symbol| symbol.binding.is_defined()).map(|symbol| symbol.name);
        Self { defined_functions: names.filter(|name| name.starts_with_str(REGISTRATION_PREFIX)).collect() }
    }

    /// Returns the registration functions that `object` calls, and that no input defines.
    pub fn list_undefined_functions(&self, object: &'a InputObject) -> Vec<&'a [u8]> {
        let symbols = if object.device_code.has_foreign_code { object.list_readable_symbols() } else { &[] };
        let names =
            symbols.iter().filter(|symbol| symbol.binding == Binding::Undefined).map(|symbol| symbol.name);
        let names = names.filter(|name| name.starts_with_str(REGISTRATION_PREFIX));
        names.filter(|name| !self.defined_functions.contains(name)).collect()
    }

    /// Code that nvcc has already linked is left out, because its variables would exist twice. Every image may have
    /// its own copy of the device runtime.
    pub fn should_link(&self, object: &'a InputObject) -> bool {
        let is_runtime = object.device_code.has_foreign_code && object.name.contains(nvcc::RUNTIME_LIBRARY);
        is_runtime || !self.list_undefined_functions(object).is_empty()
    }
}

/// Returns a cubin for each fat binary of `object` that has code for `target`. `assembler` is for one that has only PTX.
pub fn read_modules<'a>(
    session: &'a Session,
    object: &'a InputObject,
    target: &Target,
    assembler: &CommandTemplate,
) -> Vec<Result<DeviceModule<'a>>> {
    let read_module = |(_, entries): (_, Vec<fatbin::Entry<'a>>)| {
        let is_compatible =
            |entry: &&fatbin::Entry| processor::links_into(&entry.architecture, &target.processor);
        let rank = |entry: &&fatbin::Entry| {
            let name = &entry.architecture;
            (name.starts_with("sm_"), name.starts_with("compute_"), processor::parse_nvidia_name(name))
        };
        let entry = entries.iter().filter(is_compatible).max_by_key(rank)?;
        let cubin = read_cubin(session, object, entry, assembler);
        Some(cubin.and_then(|cubin| DeviceModule::read(&session.arena, object, cubin)))
    };
    let fat_binaries =
        object.as_elf().context("invalid ELF file").and_then(|elf| nvcc::read_fat_binaries(&elf));
    match fat_binaries.with_context(|| object.name.clone()) {
        Ok(fat_binaries) => fat_binaries.into_iter().filter_map(read_module).collect(),
        Err(error) => vec![Err(error)],
    }
}

fn read_cubin<'a>(
    session: &'a Session,
    object: &InputObject,
    entry: &fatbin::Entry<'a>,
    assembler: &CommandTemplate,
) -> Result<&'a [u8]> {
    let describe_error = || format!("{}: cannot link its code for {}", object.name, entry.architecture);
    let code = match entry.compression {
        Some((method, size)) => session
            .spill_to_disk(method.decompress(entry.stored, Some(size)).with_context(describe_error)?)?,
        None => entry.stored,
    };
    if entry.architecture.starts_with("sm_") {
        return Ok(code);
    } else if entry.is_lto() {
        return Err(unsupported!("{}: unsupported device code format: NVVM IR", object.name));
    }
    let assemble = || {
        let text = session.write_temporary_file("ptx", code.trim_end_with(|character| character == '\0'))?;
        assembler.run_and_read(session, &[text], &session.create_temporary_path("cubin"))
    };
    let key = Fingerprint::combine("nvcc ptx", [assembler.fingerprint()], &digest(code));
    session.spill_to_disk(session.get_or_compute(key, [object], assemble).with_context(describe_error)?.data)
}
