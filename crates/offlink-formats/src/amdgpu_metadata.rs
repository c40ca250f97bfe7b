//! The MessagePack note in which an AMDGPU code object describes its kernels to the runtime.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use itertools::Itertools;
use rmpv::{Value, ValueRef};

use crate::elf::{Elf, write_note};

pub const SECTION: &str = ".note";
const OWNER: &str = "AMDGPU";
const NOTE_TYPE: u32 = 32;

/// The metadata of one or more code objects.
#[derive(Default)]
pub struct Metadata {
    fields: Vec<(Value, Value)>,
}

impl Metadata {
    /// Reads the metadata notes of `object`, and passes each string in them through `rename`.
    pub fn read(object: &Elf, rename: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<Self> {
        let mut metadata = Self::default();
        let section = object.find_section(SECTION).context("missing kernel metadata in code object")?;
        for mut note in object.notes(section, OWNER, NOTE_TYPE)? {
            let Value::Map(fields) = rmpv::decode::read_value(&mut note)? else {
                bail!("malformed kernel metadata: expected a map")
            };
            for (key, mut value) in fields {
                rename_strings(&mut value, &rename)?;
                metadata.add(key, value)?;
            }
        }
        Ok(metadata)
    }

    pub fn merge(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut merged = Self::default();
        parts.into_iter().flat_map(|part| part.fields).try_for_each(|(key, value)| merged.add(key, value))?;
        Ok(merged)
    }

    fn add(&mut self, key: Value, value: Value) -> Result<()> {
        let is_list = matches!(key.as_str(), Some("amdhsa.kernels" | "amdhsa.printf"));
        match (self.fields.iter_mut().find(|(existing, _)| *existing == key), value) {
            (None, value) => self.fields.push((key, value)),
            (Some((_, Value::Array(existing))), Value::Array(items)) if is_list => existing.extend(items),
            // It starts with `amdgcn` or `amdgpu`, and the linker compares the processors.
            (Some(_), _) if key.as_str() == Some("amdhsa.target") => {}
            (Some((_, existing)), value) => {
                ensure!(*existing == value, "conflicting kernel metadata for {key}: {existing} and {value}");
            }
        }
        Ok(())
    }

    fn get_kernels_mut(&mut self) -> Option<&mut Vec<Value>> {
        let (_, value) = self.fields.iter_mut().find(|(key, _)| key.as_str() == Some("amdhsa.kernels"))?;
        if let Value::Array(kernels) = value { Some(kernels) } else { None }
    }

    /// Returns the register counts of the kernel `name`, if it had one.
    pub fn remove_kernel(&mut self, name: &str) -> Option<Result<RegisterCounts>> {
        let mut removed =
            self.get_kernels_mut()?.extract_if(.., |kernel| kernel[".name"].as_str() == Some(name));
        Some(KernelRecord(&mut removed.next()?).read_registers())
    }

    pub fn list_kernels(&mut self) -> impl Iterator<Item = KernelRecord<'_>> {
        self.get_kernels_mut().into_iter().flatten().map(KernelRecord)
    }

    pub fn into_note(self) -> Result<Vec<u8>> {
        let mut contents = Vec::new();
        rmpv::encode::write_value(&mut contents, &Value::Map(self.fields))?;
        Ok(write_note(OWNER, NOTE_TYPE, &contents))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RegisterCounts {
    /// Where they share a register file, it includes `accumulators`.
    pub vector: u32,
    pub accumulators: u32,
    pub scalar: u32,
}

/// The metadata of one kernel, to be edited.
pub struct KernelRecord<'a>(&'a mut Value);

impl KernelRecord<'_> {
    pub fn name(&self) -> Option<&str> {
        self.0[".name"].as_str()
    }

    /// Before code object version 5, the metadata does not say.
    pub fn may_use_dynamic_stack(&self) -> bool {
        self.0[".uses_dynamic_stack"].as_bool() != Some(false)
    }

    pub fn read_registers(&self) -> Result<RegisterCounts> {
        let read = |key: &str| {
            self.0[key].as_u64().map(|count| count as u32).with_context(|| format!("missing {key}"))
        };
        // A processor without accumulators has no count of them.
        let accumulators = read(".agpr_count").unwrap_or(0);
        Ok(RegisterCounts { vector: read(".vgpr_count")?, accumulators, scalar: read(".sgpr_count")? })
    }

    pub fn write_registers(&mut self, counts: RegisterCounts) {
        let Value::Map(fields) = self.0 else { return };
        for (key, value) in fields {
            match key.as_str() {
                Some(".vgpr_count") => *value = counts.vector.into(),
                Some(".agpr_count") => *value = counts.accumulators.into(),
                Some(".sgpr_count") => *value = counts.scalar.into(),
                _ => {}
            }
        }
    }
}

pub struct Kernel {
    pub name: Vec<u8>,
    pub vector_registers: Option<u64>,
    pub scalar_registers: Option<u64>,
    pub scratch: Option<u64>,
    pub shared_memory: Option<u64>,
    pub hidden_arguments: Vec<HiddenArgument>,
}

/// An implicit kernel argument, which the runtime appends if the metadata lists it.
pub struct HiddenArgument {
    pub kind: String,
    pub offset: u64,
}

fn read_hidden_arguments(kernel: &ValueRef) -> Vec<HiddenArgument> {
    let Some(ValueRef::Array(arguments)) = get_field(kernel, ".args") else { return Vec::new() };
    let read = |argument| {
        let kind = get_string(get_field(argument, ".value_kind")?)?.to_str_lossy().into_owned();
        let offset = get_field(argument, ".offset")?.as_u64()?;
        kind.starts_with("hidden_").then_some(HiddenArgument { kind, offset })
    };
    arguments.iter().filter_map(read).collect()
}

/// Returns the distinct image-wide key-value pairs. Each `printf` format is a separate pair.
pub fn list_image_fields(object: &Elf) -> Result<Vec<(String, String)>> {
    let mut fields = Vec::new();
    for note in read_notes(object)? {
        let ValueRef::Map(entries) = &note else { continue };
        for (key, value) in entries {
            let key = get_string(key).context("non-string key in kernel metadata")?.to_str_lossy();
            match (&*key, value) {
                ("amdhsa.kernels", _) => {}
                ("amdhsa.printf", ValueRef::Array(formats)) => {
                    fields.extend(formats.iter().map(|format| (key.to_string(), format.to_string())));
                }
                _ => fields.push((key.into_owned(), value.to_string())),
            }
        }
    }
    Ok(fields.into_iter().unique().collect())
}

pub fn read_kernels(object: &Elf) -> Result<Vec<Kernel>> {
    let mut kernels = Vec::new();
    for note in read_notes(object)? {
        let Some(ValueRef::Array(records)) = get_field(&note, "amdhsa.kernels") else { continue };
        for kernel in records {
            let get_integer = |key| get_field(kernel, key)?.as_u64();
            kernels.push(Kernel {
                name: get_field(kernel, ".name")
                    .and_then(get_string)
                    .context("missing kernel name")?
                    .to_vec(),
                vector_registers: get_integer(".vgpr_count"),
                scalar_registers: get_integer(".sgpr_count"),
                scratch: get_integer(".private_segment_fixed_size"),
                shared_memory: get_integer(".group_segment_fixed_size"),
                hidden_arguments: read_hidden_arguments(kernel),
            });
        }
    }
    Ok(kernels)
}

/// Returns the target ID in the metadata. GCC writes none, so the fallback is the processor in `e_flags`.
pub fn read_architecture(object: &Elf) -> String {
    const PROCESSORS: [(u8, &str); 10] = [
        (0x2a, "gfx803"),
        (0x2c, "gfx900"),
        (0x2f, "gfx906"),
        (0x30, "gfx908"),
        (0x32, "gfx90c"),
        (0x36, "gfx1030"),
        (0x3f, "gfx90a"),
        (0x41, "gfx1100"),
        (0x44, "gfx1103"),
        (0x45, "gfx1036"),
    ];
    // Malformed notes are reported by `read_kernels`, so that the image can still be extracted.
    let notes = read_notes(object).unwrap_or_default();
    let target = notes.iter().find_map(|note| get_string(get_field(note, "amdhsa.target")?));
    match target.and_then(|target| target.rsplit_once_str("--")) {
        Some((_, target_id)) => target_id.to_str_lossy().into_owned(),
        None => PROCESSORS.iter().find(|(id, _)| *id == object.data[48]).map_or("", |(_, name)| name).into(),
    }
}

fn read_notes<'data>(object: &Elf<'data>) -> Result<Vec<ValueRef<'data>>> {
    let Some(section) = object.find_section(SECTION) else { return Ok(Vec::new()) };
    let decode = |mut note| rmpv::decode::read_value_ref_with_max_depth(&mut note, 32);
    let notes = object.notes(section, OWNER, NOTE_TYPE)?;
    notes.into_iter().map(decode).try_collect().context("malformed kernel metadata")
}

fn get_field<'a, 'data>(map: &'a ValueRef<'data>, name: &str) -> Option<&'a ValueRef<'data>> {
    let ValueRef::Map(fields) = map else { return None };
    fields.iter().find(|(key, _)| get_string(key) == Some(name.as_bytes())).map(|(_, value)| value)
}

fn get_string<'a>(value: &'a ValueRef) -> Option<&'a [u8]> {
    if let ValueRef::String(text) = value { Some(text.as_bytes()) } else { None }
}

fn rename_strings(value: &mut Value, rename: &impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
    match value {
        Value::String(text) => {
            if let Some(name) = rename(text.as_bytes()) {
                *text = String::from_utf8(name).context("invalid UTF-8 in kernel name")?.into();
            }
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| rename_strings(item, rename)),
        Value::Map(fields) => fields.iter_mut().try_for_each(|(_, item)| rename_strings(item, rename)),
        _ => Ok(()),
    }
}
