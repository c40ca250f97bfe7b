//! Finds the device symbol of an offload entry, and checks that the two are consistent.

use std::fmt::Display;

use anyhow::Result;
use foldhash::HashMap;
use object::elf::STT_FUNC;

use crate::elf::{Elf, ElfSymbol};
use crate::entry::{Attributes, Kind};
use crate::names::format_symbol_name;
use crate::target::{Device, Language};

/// The symbols that a runtime can look up in an image.
pub struct ImageSymbols<'a> {
    device: Device,
    by_name: HashMap<&'a [u8], ElfSymbol<'a>>,
    is_sanitized: bool,
}

/// The entry of a zero-sized variable is indistinguishable from a kernel's. Some assemblers give it one byte.
pub fn is_empty_variable(entry: &Attributes, device_symbol: &ElfSymbol) -> bool {
    entry.kind() == Kind::Kernel && device_symbol.kind != STT_FUNC && device_symbol.size <= 1
}

impl<'a> ImageSymbols<'a> {
    pub fn read(device: Device, image: &'a [u8]) -> Result<Self> {
        let symbols = Elf::parse(image)?.symbols()?;
        let is_asan = |name: &[u8]| name.starts_with(b"__asan_") || name.starts_with(b"__odr_asan");
        let is_sanitized = symbols.iter().any(|symbol| is_asan(symbol.name));
        let defined = symbols.into_iter().filter(|symbol| symbol.section.is_some());
        Ok(Self { device, is_sanitized, by_name: defined.map(|symbol| (symbol.name, symbol)).collect() })
    }

    pub fn find_device_symbol(&self, name: &[u8], entry: &Attributes) -> Option<&ElfSymbol<'a>> {
        // A managed variable is a pointer on the device, and its initial value has this name.
        let value = (entry.kind() == Kind::Managed).then(|| [name, b".managed"].concat());
        value.and_then(|name| self.by_name.get(&*name)).or(self.by_name.get(name))
    }

    /// Returns a diagnostic if the kind or size of `symbol` on the device differs from that of `entry`.
    pub fn describe_mismatch(
        &self,
        name: &[u8],
        entry: &Attributes,
        symbol: &ElfSymbol,
        target: &dyn Display,
    ) -> Option<String> {
        const INDIRECT_VTABLE: u32 = 0x20;
        // The runtime finds an AMDGPU kernel by its descriptor.
        let has_descriptor =
            || self.device != Device::Amdgpu || self.by_name.contains_key(&*[symbol.name, b".kd"].concat());
        let is_vtable = entry.language == Language::OpenMp && entry.flags & INDIRECT_VTABLE != 0;
        // AddressSanitizer pads each variable.
        let is_padded = symbol.size > entry.size && self.is_sanitized;
        let mismatch = match entry.kind() {
            Kind::Kernel if symbol.kind == STT_FUNC && has_descriptor() => return None,
            _ if is_empty_variable(entry, symbol) => return None,
            Kind::Kernel => format!("is a kernel on the host, but not for {target}"),
            _ if symbol.kind == STT_FUNC => format!("is a variable on the host, but a function for {target}"),
            Kind::Variable | Kind::Managed if symbol.size != entry.size && !is_vtable && !is_padded => {
                format!(
                    "has a size mismatch: {} bytes on the host and {} for {target}",
                    entry.size, symbol.size
                )
            }
            _ => return None,
        };
        Some(format!("{} {mismatch}", format_symbol_name(name)))
    }
}
