//! The kernels and variables of one image.

use anyhow::{Context, Result};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use object::elf::{EM_AMDGPU, STT_FUNC, STT_OBJECT, SymbolType};
use offlink_formats::elf::{Elf, ElfSymbol};
use offlink_formats::gcc::{self, Table};
use offlink_formats::instructions::EM_CUDA;
use offlink_formats::target::Language;
use offlink_formats::{amdgpu_metadata, bitcode, cubin, ptx, spirv};
use offlink_jobs::key::Digest;
use serde::Serialize;

use crate::code_digest::{digest_machine_code, digest_ptx};
use crate::image::{Format, Image};
use crate::libgomp;
use crate::spirv_digest::Definitions;

pub(crate) const STT_CUDA_OBJECT: SymbolType = SymbolType(13);

const GENERATED_VARIABLE_PREFIXES: &str =
    "__clang_gpu_used_external __hip_cuid_ __omp_rtl_ __omp_offloading_ __oclc_ __spirv_ .nv. $";

#[derive(Default)]
pub struct Contents {
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
}

/// A value is `None` if the image does not record it.
#[derive(Clone, Default, Serialize)]
pub struct Kernel {
    pub name: String,
    pub code_size: Option<u64>,
    pub registers: Option<u64>,
    pub scalar_registers: Option<u64>,
    pub scratch: Option<u64>,
    pub shared_memory: Option<u64>,
    /// Excludes addresses. Computed only if [`read`] is called with `with_digests`.
    #[serde(skip)]
    pub code_digest: Option<Digest>,
}

#[derive(Clone, Serialize)]
pub struct Variable {
    pub name: String,
    pub size: Option<u64>,
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.variables.is_empty()
    }
}

impl Kernel {
    fn from_name(name: &[u8]) -> Self {
        Self { name: name.to_str_lossy().into_owned(), ..Self::default() }
    }
}

impl Variable {
    fn new(name: &[u8], size: Option<u64>) -> Self {
        Self { name: name.to_str_lossy().into_owned(), size }
    }
}

pub fn read(image: &Image, with_digests: bool) -> Result<Contents> {
    let data = &*image.data;
    let mut contents = match image.format() {
        Format::Elf => read_elf(&Elf::parse(data).context("malformed ELF file")?, image, with_digests)?,
        Format::Bitcode => read_bitcode(data)?,
        Format::Ptx => read_ptx(data, with_digests),
        Format::Spirv => read_spirv(data, with_digests).context("malformed SPIR-V")?,
        Format::GccIr => read_gcc_ir(&Elf::parse(data)?)?,
        Format::Unknown => Contents::default(),
    };
    // An ahead-of-time SYCL image has a device-specific format, so only its table lists the kernels.
    if let Some(table) = image.table.as_ref().filter(|_| contents.kernels.is_empty()) {
        contents.kernels = table.kernels.iter().map(|name| Kernel::from_name(name)).collect();
    }
    if let Some(table) = image.table.as_ref().filter(|_| image.language == Some(Language::Gomp)) {
        let [kernels, mut variables]: [HashSet<_>; 2] = [&table.kernels, &table.variables]
            .map(|names| names.iter().map(|name| name.to_str_lossy()).collect());
        contents.kernels.retain(|kernel| kernels.contains(&*kernel.name));
        // Removing each name from the set also drops duplicate variables.
        contents.variables.retain(|variable| variables.remove(&*variable.name));
    }
    contents.variables.retain(|variable| !is_generated_variable(&variable.name));
    Ok(contents)
}

pub(crate) fn is_generated_variable(name: &str) -> bool {
    GENERATED_VARIABLE_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix)) || name.ends_with(".kd")
}

fn read_elf(elf: &Elf, image: &Image, with_digests: bool) -> Result<Contents> {
    let all_symbols = elf.with_all_symbols()?.symbols()?;
    let symbols = if all_symbols.is_empty() { elf.symbols()? } else { all_symbols };
    let kernels = read_elf_kernels(elf, &symbols, with_digests)?;

    let is_gcc = image.language == Some(Language::Gomp);
    let entries = if is_gcc { libgomp::read_entries(elf, Table::Variables)? } else { Vec::new() };
    let entries: HashSet<_> =
        entries.iter().filter_map(|entry| Some((entry.address, *entry.names.first()?))).collect();
    let is_variable = |symbol: &&ElfSymbol| {
        let is_object = [STT_OBJECT, STT_CUDA_OBJECT].contains(&symbol.kind) && symbol.size > 0;
        let is_visible = symbol.section.is_some() && (symbol.binding.is_some() || elf.machine() == EM_CUDA);
        if is_gcc { entries.contains(&(symbol.value, symbol.name)) } else { is_object && is_visible }
    };
    let variables =
        symbols.iter().filter(is_variable).map(|symbol| Variable::new(symbol.name, Some(symbol.size)));
    Ok(Contents { kernels, variables: variables.collect() })
}

fn read_elf_kernels(elf: &Elf, symbols: &[ElfSymbol], with_digests: bool) -> Result<Vec<Kernel>> {
    let functions =
        symbols.iter().enumerate().filter(|(_, symbol)| symbol.kind == STT_FUNC && symbol.section.is_some());
    let from_symbol = |symbol: &ElfSymbol| {
        let code = with_digests.then(|| elf.symbol_contents(symbol)).flatten();
        let code_digest = code.map(|code| digest_machine_code(elf.machine(), code));
        Kernel { code_size: Some(symbol.size), code_digest, ..Kernel::from_name(symbol.name) }
    };
    Ok(match elf.machine() {
        EM_AMDGPU => {
            let by_name: HashMap<_, _> = functions.map(|(_, symbol)| (symbol.name, symbol)).collect();
            let to_kernel = |metadata: amdgpu_metadata::Kernel| {
                let kernel = by_name.get(&*metadata.name).map(|symbol| from_symbol(symbol));
                Kernel {
                    registers: metadata.vector_registers,
                    scalar_registers: metadata.scalar_registers,
                    scratch: metadata.scratch,
                    shared_memory: metadata.shared_memory,
                    ..kernel.unwrap_or_else(|| Kernel::from_name(&metadata.name))
                }
            };
            amdgpu_metadata::read_kernels(elf)?.into_iter().map(to_kernel).collect()
        }
        EM_CUDA => {
            let resources = cubin::read_resources(elf)?;
            let shared_sizes: HashMap<_, _> = (elf.sections())
                .filter_map(|section| Some((section.name.strip_prefix(b".nv.shared.")?, section.size())))
                .collect();
            let to_kernel = |(index, symbol): (usize, &ElfSymbol)| {
                let resources = resources.get(&index).copied().unwrap_or_default();
                let (registers, scratch) = (resources.registers, resources.scratch());
                let shared_memory = Some(shared_sizes.get(symbol.name).copied().unwrap_or(0));
                Kernel { registers, scratch, shared_memory, ..from_symbol(symbol) }
            };
            functions.filter(|(_, symbol)| cubin::is_kernel(symbol)).map(to_kernel).collect()
        }
        _ => {
            let gcc_entries = libgomp::read_entries(elf, Table::Kernels)?;
            let gcc_addresses: HashSet<u64> = gcc_entries.iter().map(|entry| entry.address).collect();
            let is_kernel = |symbol: &&ElfSymbol| {
                symbol.binding.is_some() && symbol.name.starts_with(b"__omp_offloading_")
                    || gcc_addresses.contains(&symbol.value) && !elf.is_relocatable()
            };
            functions.map(|(_, symbol)| symbol).filter(is_kernel).map(from_symbol).collect()
        }
    })
}

fn read_bitcode(data: &[u8]) -> Result<Contents> {
    let mut contents = Contents::default();
    for value in bitcode::read(data, false)?.into_iter().flat_map(|module| module.values) {
        let bitcode::Value::Global { name, symbol, initializer, is_kernel } = value else { continue };
        if symbol.is_some_and(|symbol| symbol.binding.is_defined()) {
            let is_region = name.starts_with(b"__omp_offloading_") && initializer.is_none();
            contents.kernels.extend((is_kernel || is_region).then(|| Kernel::from_name(name)));
            contents.variables.extend(initializer.map(|_| Variable::new(name, None)));
        }
    }
    Ok(contents)
}

fn read_ptx(data: &[u8], with_digests: bool) -> Contents {
    let kernels = ptx::parse_kernels(data).into_iter().map(|(name, body)| Kernel {
        code_size: Some(body.len() as u64),
        code_digest: with_digests.then(|| digest_ptx(body)),
        ..Kernel::from_name(name)
    });
    let variables =
        data.lines().filter_map(ptx::parse_variable).map(|(name, size)| Variable::new(name, Some(size)));
    Contents { kernels: kernels.collect(), variables: variables.collect() }
}

fn read_spirv(data: &[u8], with_digests: bool) -> Result<Contents> {
    let module = spirv::read(data)?;
    let definitions = with_digests.then(|| Definitions::read(data)).transpose()?;
    let kernels = module.kernels.iter().map(|kernel| Kernel {
        code_size: Some(kernel.size),
        code_digest: definitions.as_ref().map(|definitions| definitions.digest_function(kernel.function)),
        ..Kernel::from_name(kernel.name)
    });
    let variables = module.variables.iter().map(|name| Variable::new(name, None));
    Ok(Contents { kernels: kernels.collect(), variables: variables.collect() })
}

/// The host's offload table entries provide the names of the kernels and variables in the IR.
fn read_gcc_ir(elf: &Elf) -> Result<Contents> {
    let list_symbols = |table| gcc::list_entry_symbols(elf, table).map(Vec::into_iter);
    let mut kernels =
        list_symbols(Table::Kernels)?.map(|symbol| Kernel::from_name(symbol.name)).collect_vec();
    if kernels.is_empty() {
        kernels.extend(gcc::Code::read(elf)?.outlined_functions().map(Kernel::from_name));
    }
    let variables =
        list_symbols(Table::Variables)?.map(|symbol| Variable::new(symbol.name, Some(symbol.size)));
    Ok(Contents { kernels, variables: variables.collect() })
}
