//! Gives each AMDGPU kernel that calls a function pointer the registers of every function that it may call.
//!
//! LLVM does that within a module, and lld does not across objects. The stack needs nothing: as in a whole-program
//! link, such a kernel has a dynamic one, whose size the runtime sets.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use offlink_formats::amdgpu_metadata::{Metadata, RegisterCounts};
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::kernel_descriptor::{KernelDescriptor, RegisterFile};
use offlink_formats::names::format_symbol_name;
use offlink_ir::PROBE_KERNEL;

use super::interface::PlaceholderObject;

/// What the probe kernel of one unit reports.
pub struct Probe {
    counts: RegisterCounts,
    descriptor: KernelDescriptor,
}

/// The functions of all units that a pointer may lead to.
pub struct Callees {
    pub probes: Vec<Probe>,
    pub file: RegisterFile,
}

type DescriptorSymbol<'a> = (ElfSymbol<'a>, KernelDescriptor);

impl Probe {
    /// Also removes the probe from `metadata`, so that the runtime does not look for it.
    pub fn extract(object: &Elf, metadata: &mut Metadata) -> Result<Option<Self>> {
        let Some(counts) = metadata.remove_kernel(PROBE_KERNEL).transpose()? else { return Ok(None) };
        let descriptors = read_descriptors(object, |_| None)?;
        let &(_, descriptor) =
            descriptors.get(PROBE_KERNEL.as_bytes()).context("missing probe descriptor")?;
        Ok(Some(Self { counts, descriptor }))
    }
}

impl Callees {
    /// Updates `metadata` for the indirect callers in `object`, and returns their new descriptors.
    pub fn raise_registers<'a>(
        &self,
        object: &PlaceholderObject<'a>,
        metadata: &mut Metadata,
    ) -> Result<Vec<DescriptorSymbol<'a>>> {
        if object.indirect_callers.is_empty() {
            return Ok(Vec::new());
        }
        let descriptors = read_descriptors(&Elf::parse(object.object)?, |name| object.rename_symbol(name))?;
        let mut raised = Vec::new();
        // If a kernel has no dynamic stack, the optimizer has removed its indirect calls.
        for mut kernel in metadata.list_kernels().filter(|kernel| kernel.may_use_dynamic_stack()) {
            let name = kernel.name().context("missing kernel name")?.to_owned();
            if object.indirect_callers.iter().any(|&index| object.names[index] == name) {
                let &(symbol, mut descriptor) =
                    descriptors.get(name.as_bytes()).context("missing kernel descriptor")?;
                let counts = self.raise_descriptor(&mut descriptor, kernel.read_registers()?);
                kernel.write_registers(counts.with_context(|| format_symbol_name(name.as_bytes()))?);
                raised.push((symbol, descriptor));
            }
        }
        Ok(raised)
    }

    /// Returns the counts that `descriptor` then allocates.
    fn raise_descriptor(
        &self,
        descriptor: &mut KernelDescriptor,
        own_counts: RegisterCounts,
    ) -> Result<RegisterCounts> {
        let mut counts = own_counts;
        for probe in &self.probes {
            ensure!(
                descriptor.is_wave32() == probe.descriptor.is_wave32(),
                "it may call a function of another wavefront size"
            );
            counts = self.file.combine(counts, probe.counts);
            descriptor.include(&probe.descriptor, counts, self.file);
        }
        let mut required = self.probes.iter().map(|probe| probe.counts).chain([own_counts]);
        ensure!(
            required.all(|counts| descriptor.covers(counts, self.file)),
            "its callees need too many registers"
        );
        Ok(counts)
    }
}

/// Returns the descriptors by the names of their kernels, which pass through `rename`.
fn read_descriptors<'a>(
    object: &Elf<'a>,
    rename: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Result<HashMap<Vec<u8>, DescriptorSymbol<'a>>> {
    let read = |symbol: ElfSymbol<'a>| {
        let (name, bytes) = (symbol.name.strip_suffix(b".kd")?, object.symbol_contents(&symbol)?);
        let name = rename(name).unwrap_or_else(|| name.to_vec());
        Some(KernelDescriptor::parse(bytes).map(|descriptor| (name, (symbol, descriptor))))
    };
    object.symbols()?.into_iter().filter_map(read).collect()
}
