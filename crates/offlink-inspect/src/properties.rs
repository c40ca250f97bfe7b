//! The non-code properties of an ELF image: variables, constructors, metadata and hidden arguments.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use object::elf::{EM_AMDGPU, SHF_WRITE, STT_OBJECT};
use offlink_formats::amdgpu_metadata;
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::names::demangle;
use offlink_formats::symbol::Binding;

use crate::contents::{STT_CUDA_OBJECT, is_generated_variable};

/// The sections of constructors and destructors, by name prefix. No GPU runtime reads the last two.
const STRUCTOR_SECTIONS: [&str; 4] = [".init_array", ".fini_array", ".ctors", ".dtors"];

/// NVPTX has one variable per constructor or destructor instead of a section.
const STRUCTOR_VARIABLES: [&str; 2] = ["__init_array_object_", "__fini_array_object_"];

#[derive(Default)]
pub struct Property {
    /// One for each instance, such as each copy of a variable.
    pub values: Vec<String>,
    /// Whether an equivalent image may omit it, such as a static variable that was optimized away.
    pub is_optional: bool,
}

#[derive(Default)]
pub struct Properties {
    pub by_name: BTreeMap<String, Property>,
}

impl Properties {
    /// Merges another image for the same target. Each fat binary repeats the templates that it uses.
    pub fn merge(&mut self, other: Self) {
        for (name, property) in other.by_name {
            let existing = self.by_name.entry(name).or_default();
            existing.is_optional |= property.is_optional;
            let merged = existing.values.drain(..).merge_join_by(property.values, Ord::cmp);
            existing.values = merged.map(|pair| pair.reduce(|value, _| value)).collect();
        }
    }

    fn add(&mut self, name: String, value: String, is_optional: bool) {
        let property = self.by_name.entry(name).or_default();
        property.values.insert(property.values.partition_point(|other| *other < value), value);
        property.is_optional |= is_optional;
    }

    pub fn read(image: &Elf) -> Result<Self> {
        let mut properties = Self::default();
        let symbols = image.with_all_symbols()?.symbols()?;
        for symbol in symbols.iter().filter(|symbol| [STT_OBJECT, STT_CUDA_OBJECT].contains(&symbol.kind)) {
            properties.add_variable(image, symbol)?;
        }
        for prefix in STRUCTOR_SECTIONS {
            let sections = image.sections().filter(|section| section.name.starts_with_str(prefix));
            let count = sections.map(|section| section.size() / 8).fold(0, u64::saturating_add);
            if count > 0 {
                properties.add(format!("section {prefix}"), format!("{count} entries"), false);
            }
        }
        if image.machine() == EM_AMDGPU {
            for (key, value) in amdgpu_metadata::list_image_fields(image)? {
                properties.add(format!("note {key}"), value, false);
            }
            for kernel in amdgpu_metadata::read_kernels(image)? {
                let arguments = kernel.hidden_arguments.iter();
                let kinds = arguments.map(|argument| argument.kind.trim_prefix("hidden_")).join(" ");
                // The stub that replaces a dead kernel has no hidden arguments.
                let is_stub = symbols.iter().any(|symbol| symbol.name == kernel.name && symbol.size <= 8);
                if !is_stub {
                    let name = format!("hidden arguments of {}", demangle(&kernel.name));
                    properties.add(name, format!("[{kinds}]"), true);
                }
            }
        }
        Ok(properties)
    }

    fn add_variable(&mut self, image: &Elf, symbol: &ElfSymbol) -> Result<()> {
        let Some(section_index) = symbol.section else { return Ok(()) };
        let section = image.section(section_index)?;
        let name = symbol.name.to_str_lossy();
        if let Some(prefix) = STRUCTOR_VARIABLES.iter().find(|prefix| name.starts_with(**prefix)) {
            self.add(format!("variables {prefix}*"), "present".to_owned(), false);
            return Ok(());
        }
        // offlink appends a suffix to a static variable that units share, or whose name is not unique.
        let split = ["__local_", "__copy_"].iter().find_map(|suffix| name.rsplit_once(suffix));
        let stem = split.map(|(stem, _)| stem);
        let is_exported = symbol.binding == Some(Binding::Strong) && stem.is_none();
        let is_mutable = section.has_flag(SHF_WRITE)
            && ![".data.rel.ro", ".nv.shared"].iter().any(|name| section.name.starts_with_str(name));
        let name = if is_exported { &*name } else { strip_copy_number(stem.unwrap_or(&name)) };
        let is_generated = name.is_empty() || name.starts_with("__unnamed") || is_generated_variable(name);
        if (is_exported || is_mutable) && !is_generated {
            let name = format!("variable {}", demangle(name.as_bytes()));
            self.add(name, format!("{} bytes", symbol.size), !is_exported);
        }
        Ok(())
    }
}

/// LLVM appends a number to static variables with the same name: after a dot, or without one for NVPTX.
fn strip_copy_number(name: &str) -> &str {
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let mut prefixes = (stem.len()..=name.len()).rev().map(|length| &name[..length]);
    (stem.strip_suffix('.').filter(|_| stem != name))
        .or_else(|| prefixes.find(|prefix| demangle(prefix.as_bytes()) != *prefix))
        .unwrap_or(name)
}
