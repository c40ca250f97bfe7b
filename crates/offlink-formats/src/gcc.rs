//! GCC's offload sections in an object: IR that any of its accelerator compilers accepts, and the
//! host's offload table entries. Only the small sections that index the IR are decoded.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::Itertools;
use object::elf::{SHF_WRITE, STT_FUNC, STT_OBJECT};
use object::read::elf::Crel;

use crate::bytes::Fields;
use crate::compression::Method;
use crate::elf::{Elf, ElfSymbol};
use crate::gcc_release::GccRelease;
use crate::response;
use crate::symbol::{Binding, Symbol};

pub const IR_PREFIX: &str = ".gnu.offload_lto_";
pub const HOST_IR_PREFIX: &str = ".gnu.lto_";

/// The sections of IR that index an object's own symbols, or summarize them for one pass.
const INDEX_SECTIONS: &str = ".cgraphopt .decls .ext_symtab .icf .inline .ipa_modref .ipa_sra .ipcp_trans .jmpfuncs .lto \
    .mode_table .odr_types .offload_table .profile .pureconst .reference .refs .symbol_nodes .symtab";

/// The bit of a variable's size that marks `declare target link`.
pub const LINK_BIT: u64 = 1 << 63;

/// `unified_shared_memory`, and `self_maps`, which implies it.
pub const REQUIRES_SHARED_MEMORY: u32 = 0x20 | 0x400;
pub const REQUIRES_REVERSE_OFFLOAD: u32 = 0x80;

/// libgomp pairs entry N of a host table with entry N of the device table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Kernels,
    Variables,
    IndirectFunctions,
}

impl Table {
    pub const ALL: [Self; 3] = [Self::Kernels, Self::Variables, Self::IndirectFunctions];

    pub fn section(self) -> &'static str {
        [".gnu.offload_funcs", ".gnu.offload_vars", ".gnu.offload_ind_funcs"][self as usize]
    }

    /// An entry is an address, followed by a size for a variable.
    pub fn entry_size(self) -> u64 {
        if self == Self::Variables { 16 } else { 8 }
    }
}

pub struct IrSymbol<'data> {
    pub symbol: Symbol<'data>,
    /// Whether its visibility prevents interposition by another library.
    pub binds_locally: bool,
    pub is_variable: bool,
}

/// A section of IR. The output of `ld -r` has the sections of several files.
#[derive(serde::Serialize)]
pub struct IrSection<'data> {
    /// The section name without the prefix and the random id suffix.
    #[serde(with = "serde_bytes")]
    pub name: &'data [u8],
    pub file: usize,
    #[serde(with = "serde_bytes")]
    pub contents: &'data [u8],
}

#[derive(Default)]
pub struct Code<'data> {
    /// The other fields are empty unless this is that of a [`GccRelease`].
    pub version: u16,
    pub options: Vec<String>,
    pub sections: Vec<IrSection<'data>>,
    pub symbols: Vec<IrSymbol<'data>>,
    /// The number of entries in each [`Table`].
    pub entry_counts: [usize; 3],
    /// The `requires` mask of each translation unit that has OpenMP constructs.
    pub requires: Vec<u32>,
    /// The names of the `indirect` functions of a file with no other entries, for which GCC 14 omits the IR table.
    pub unlisted_functions: Vec<&'data [u8]>,
    is_zstd: bool,
}

impl<'data> Code<'data> {
    pub fn read(elf: &Elf<'data>) -> Result<Self> {
        let sections = read_ir_sections(elf, IR_PREFIX)?;
        let header = filter_by_name(&sections, ".lto").next().context("missing .lto section")?.contents;
        let mut code = Self { version: header.integer(0, 2)? as u16, ..Self::default() };
        if GccRelease::find(code.version).is_none() {
            return Ok(code);
        }
        code.is_zstd = header.integer(6, 2)? & 1 == 1;
        let options = elf.find_section(&format!("{IR_PREFIX}.opts")).context("missing .opts section")?;
        let options = elf.contents(options)?.split_str("\0").flat_map(response::split);
        code.options = options.map(|option| option.to_str_lossy().into_owned()).collect();
        code.symbols = read_symbols(&sections)?;
        for table in filter_by_name(&sections, ".offload_table") {
            code.count_entries(&code.decompress(table)?).context("malformed .offload_table section")?;
        }
        if filter_by_name(&sections, ".offload_table").next().is_none() {
            let functions = list_entry_symbols(elf, Table::IndirectFunctions)?;
            code.unlisted_functions = functions.iter().map(|symbol| symbol.name).collect();
        }
        code.sections = sections;
        Ok(code)
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.iter().any(|candidate| candidate == option)
    }

    /// The names of its target regions and of the parallel regions in them.
    pub fn outlined_functions(&self) -> impl Iterator<Item = &'data [u8]> {
        let names = self.sections.iter().filter_map(|section| Some(section.name.rsplit_once_str(".")?.0));
        names.filter(|name| name.contains_str("._omp_fn."))
    }

    /// The names of its declarations, attributes and source files.
    pub fn read_strings(&self) -> Result<Vec<Vec<u8>>> {
        let mut strings = Vec::new();
        for section in filter_by_name(&self.sections, ".decls") {
            // The second field of the header is the size of the string table, which comes last.
            let contents = self.decompress(section)?;
            let start = contents.len().checked_sub(contents.integer(4, 4)? as usize);
            let mut rest = &contents[start.context("truncated string table in .decls section")?..];
            while let Some(end) = rest.iter().position(|byte| byte & 0x80 == 0) {
                let string = rest.range(end as u64 + 1, decode_leb128(&rest[..=end]).into())?;
                strings.push(string.trim_suffix(b"\0").to_vec());
                rest = &rest[end + 1 + string.len()..];
            }
        }
        Ok(strings)
    }

    /// Returns an unrecognized section, such as `.asm`, which may make this object depend on other objects.
    pub fn find_unknown_section(&self) -> Option<&'data [u8]> {
        // The section name of a function or variable ends with its symbol number.
        let is_symbol = |name: &[u8]| !name.starts_with(b".") || name.last().is_some_and(u8::is_ascii_digit);
        let is_known = |name: &[u8]| INDEX_SECTIONS.split(' ').any(|known| known.as_bytes() == name);
        self.sections.iter().map(|section| section.name).find(|name| !is_symbol(name) && !is_known(name))
    }

    fn decompress(&self, section: &IrSection) -> Result<Vec<u8>> {
        (if self.is_zstd { Method::Zstd } else { Method::Zlib }).decompress(section.contents, None)
    }

    /// `stream` is a 4-byte length, then LEB128 pairs of a tag and a value, terminated by a zero tag.
    fn count_entries(&mut self, stream: &[u8]) -> Result<()> {
        let numbers = stream.get(4..).context("truncated header")?.split_inclusive(|byte| byte & 0x80 == 0);
        for (tag, value) in numbers.map(decode_leb128).tuples() {
            match tag {
                1 => self.entry_counts[Table::Kernels as usize] += 1,
                5 => self.entry_counts[Table::Variables as usize] += 1,
                6 => self.entry_counts[Table::IndirectFunctions as usize] += 1,
                3 => self.requires.push(value),
                _ => bail!("unsupported tag {tag}"),
            }
        }
        Ok(())
    }
}

fn decode_leb128(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |sum, byte| sum << 7 | u32::from(byte & 0x7f))
}

/// Reads the symbols of an object compiled with `-flto`, whose ELF symbol table may be empty.
pub fn read_host_ir_symbols<'data>(elf: &Elf<'data>) -> Result<Vec<Symbol<'data>>> {
    Ok(read_symbols(&read_ir_sections(elf, HOST_IR_PREFIX)?)?.into_iter().map(|ir| ir.symbol).collect())
}

pub fn has_host_ir(elf: &Elf) -> bool {
    elf.sections().any(|section| section.name.starts_with_str(HOST_IR_PREFIX))
}

fn read_ir_sections<'data>(elf: &Elf<'data>, prefix: &str) -> Result<Vec<IrSection<'data>>> {
    let mut files = HashMap::default();
    let mut sections = Vec::new();
    for section in elf.sections() {
        let split = section.name.strip_prefix(prefix.as_bytes()).and_then(|name| name.rsplit_once_str("."));
        if let Some((name, id)) = split.filter(|(name, _)| !name.is_empty()) {
            let count = files.len();
            let file = *files.entry(id).or_insert(count);
            sections.push(IrSection { name, file, contents: elf.contents(section)? });
        }
    }
    Ok(sections)
}

fn filter_by_name<'a, 'data>(
    sections: &'a [IrSection<'data>],
    name: &'a str,
) -> impl Iterator<Item = &'a IrSection<'data>> {
    sections.iter().filter(move |section| section.name == name.as_bytes())
}

fn read_symbols<'data>(sections: &[IrSection<'data>]) -> Result<Vec<IrSymbol<'data>>> {
    use Binding::{Common, Strong, Undefined, Weak, WeakUndefined};
    const VARIABLE: u8 = 2;
    let mut symbols = Vec::new();
    for table in filter_by_name(sections, ".symtab") {
        // `.ext_symtab` is a version byte, then the symbol type and section kind of each symbol.
        let extension = filter_by_name(sections, ".ext_symtab").find(|section| section.file == table.file);
        let mut types = extension.into_iter().flat_map(|section| section.contents.iter().skip(1).step_by(2));
        let mut offset = 0;
        while offset < table.contents.len() as u64 {
            let name = table.contents.c_string(offset)?;
            let group = table.contents.c_string(offset + name.len() as u64 + 1)?;
            offset += (name.len() + group.len() + 2) as u64;
            let fields = table.contents.range(offset, 14)?;
            offset += 14;
            let binding = [Strong, Weak, Undefined, WeakUndefined, Common].get(usize::from(fields[0]));
            let binding = *binding.with_context(|| format!("unsupported symbol binding {}", fields[0]))?;
            symbols.push(IrSymbol {
                symbol: Symbol::new(name, binding, !group.is_empty()),
                binds_locally: fields[1] != 0,
                is_variable: types.next() == Some(&VARIABLE),
            });
        }
    }
    Ok(symbols)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Mutable,
    Constant,
    Link,
}

/// Classifies the non-local device variables of an object by their host definitions.
pub fn read_variable_storage<'data>(elf: &Elf<'data>) -> Result<HashMap<&'data [u8], Storage>> {
    let mut variables = HashMap::default();
    let Some(table) = elf.find_section(Table::Variables.section()) else { return Ok(variables) };
    for relocation in elf.relocations_for(table.index)? {
        let symbol = elf.symbol(relocation.r_sym as usize)?;
        let offset = relocation.r_offset;
        ensure!(offset % 16 == 0, "malformed offload variable table at offset {offset:#x}");
        let section = symbol.section.map(|index| elf.section(index)).transpose()?;
        let storage = match section {
            _ if elf.contents(table)?.integer(offset + 8, 8)? & LINK_BIT != 0 => Storage::Link,
            Some(data) if !data.has_flag(SHF_WRITE) || data.name.starts_with(b".data.rel.ro") => {
                Storage::Constant
            }
            _ => Storage::Mutable,
        };
        variables.extend(symbol.binding.map(|_| (symbol.name, storage)));
    }
    Ok(variables)
}

/// Returns the symbol of each entry that a host object has in `table`.
pub fn list_entry_symbols<'data>(elf: &Elf<'data>, table: Table) -> Result<Vec<ElfSymbol<'data>>> {
    let Some(section) = elf.find_section(table.section()) else { return Ok(Vec::new()) };
    let symbols = elf.symbols()?;
    let sized = symbols.iter().filter(|symbol| [STT_FUNC, STT_OBJECT].contains(&symbol.kind));
    let by_offset: HashMap<_, _> = sized.map(|symbol| ((symbol.section, symbol.value), symbol)).collect();
    let find_symbol = |relocation: &Crel| {
        let target = symbols.get(relocation.r_sym as usize)?;
        let offset = target.value.wrapping_add_signed(relocation.r_addend);
        target.binding.map(|_| target).or_else(|| by_offset.get(&(target.section, offset)).copied()).copied()
    };
    Ok(elf.relocations_for(section.index)?.iter().filter_map(find_symbol).collect())
}

/// Returns `name` without the numeric suffixes, which differ between host and device. PTX uses `$` for `.`.
pub fn get_base_name(name: &[u8]) -> &[u8] {
    name.split(|byte| b".$".contains(byte)).find(|part| !part.is_empty()).unwrap_or_default()
}
