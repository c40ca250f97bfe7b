//! The relocatable device code in nvcc's objects, and what their host code names.

use anyhow::{Context, Result};
use bstr::ByteSlice;
use offlink_core::{DeviceCodeReader, InputObject, ObjectDeviceCode, ObjectFile};
use offlink_formats::nvcc::{self, HostReferences};
use offlink_formats::{fatbin, processor};
use offlink_jobs::key::{Digest, digest, key};

pub struct Nvcc;

impl DeviceCodeReader for Nvcc {
    fn read_device_code<'a>(&self, file: &ObjectFile<'a>, code: &mut ObjectDeviceCode<'a>) -> Result<()> {
        code.has_foreign_code =
            file.sections.iter().any(|section| section.name == nvcc::CODE_SECTION.as_bytes());
        Ok(())
    }
}

pub fn is_runtime_member(object: &InputObject) -> bool {
    object.name.contains(nvcc::RUNTIME_LIBRARY)
}

pub fn is_relocatable_module(object: &InputObject) -> bool {
    object.device_code.has_foreign_code && !is_runtime_member(object)
}

pub struct Module<'a> {
    pub object: &'a InputObject<'a>,
    pub ids: Vec<&'a [u8]>,
    pub fat_binaries: Vec<(&'a [u8], Vec<fatbin::Entry<'a>>)>,
    /// Covers its device code, which unlike the object is reproducible.
    pub digest: Digest,
}

impl<'a> Module<'a> {
    /// Adds what its host code names to `references`.
    pub fn read(object: &'a InputObject<'a>, references: &mut HostReferences<'a>) -> Result<Self> {
        let mut read = || {
            let elf = object.as_elf().context("invalid ELF file")?;
            let (ids, fat_binaries) = (nvcc::read_module_ids(&elf)?, nvcc::read_fat_binaries(&elf)?);
            references.add_file(&elf)?;
            let digests: Vec<_> = fat_binaries.iter().map(|(data, _)| digest(data)).collect();
            anyhow::Ok(Self { object, digest: key("nvcc module", &(&ids, digests)), ids, fat_binaries })
        };
        read().with_context(|| object.name.clone())
    }

    pub fn has_code_for(&self, architecture: &str) -> bool {
        let mut entries = self.fat_binaries.iter().flat_map(|(_, entries)| entries);
        entries.any(|entry| processor::links_into(&entry.architecture, architecture))
    }

    /// Returns its fat binary, and the options of the IR in it. `None` unless that is all its code for `architecture`.
    pub fn find_ir(&self, architecture: &str) -> Option<(&'a [u8], &'a str)> {
        let [(data, entries)] = &self.fat_binaries[..] else { return None };
        let usable = entries
            .iter()
            .filter(|entry| entry.is_lto() && processor::links_into(&entry.architecture, architecture));
        Some((
            data,
            usable
                .max_by_key(|entry| processor::parse_nvidia_name(&entry.architecture))?
                .options
                .to_str()
                .ok()?,
        ))
    }
}
