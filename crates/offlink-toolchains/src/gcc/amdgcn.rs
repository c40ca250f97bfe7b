//! AMD GPUs: the image is a code object. Kernels are found by name, and all else through its tables.

use std::ffi::OsString;
use std::fmt::Write;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::gcc::{LINK_BIT, REQUIRES_SHARED_MEMORY, Table};
use offlink_formats::gcc_release::GccRelease;
use offlink_jobs::process::Command;

use super::backend::{Backend, UnitAssembly, UnitNaming};
use super::hardening::{CANARY, Substitute, get_unchecked_name};
use super::image::{Image, TableEntry};

pub struct Amdgcn;

/// The bits of `e_flags` that say whether the code can retry a page fault.
const XNACK_MASK: u32 = 0x300;
const XNACK_OFF: u32 = 0x200;
const XNACK_ON: u32 = 0x300;

/// What the directives and comments of a file say of its symbols.
#[derive(Default)]
struct ParsedAssembly<'a> {
    /// The operands of `.8byte` in each table.
    tables: [Vec<&'a str>; 3],
    global: HashSet<&'a str>,
    dimensions: HashMap<&'a str, [u32; 3]>,
    registers: HashMap<&'a str, [u32; 2]>,
    /// All lines but those of the tables.
    code: String,
}

impl<'a> ParsedAssembly<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let mut parsed = Self::default();
        let (mut table, mut kernel, mut last_local) = (None, "", "");
        for line in text.split_inclusive('\n') {
            let trimmed = line.trim();
            let (directive, operands) = trimmed.split_once([' ', '\t']).unwrap_or((trimmed, ""));
            let operands = operands.trim();
            let first = || operands.split(',').next().unwrap_or_default();
            let describe_error = || format!("malformed assembly `{trimmed}`");
            match directive {
                ".section" => table = Table::ALL.into_iter().find(|table| table.section() == first()),
                ".text" | ".data" | ".bss" | ".rodata" | ".ident" => table = None,
                ".globl" | ".weak" => _ = parsed.global.insert(operands),
                ".local" => last_local = operands,
                ".comm" if first() != last_local => _ = parsed.global.insert(first()),
                ".8byte" => table.into_iter().for_each(|table| parsed.tables[table as usize].push(operands)),
                ".amdhsa_kernel" => kernel = operands,
                ".sgpr_count:" => parsed.registers.entry(kernel).or_default()[0] = operands.parse()?,
                ".vgpr_count:" => parsed.registers.entry(kernel).or_default()[1] = operands.parse()?,
                ";;" => parsed.parse_comment(operands).with_context(describe_error)?,
                _ => {}
            }
            // A table's label stays, for the debug information. Lines about other symbols may follow it.
            let is_of_table = [".section", ".align", ".8byte", ".size"].contains(&directive);
            if table.is_none() || !is_of_table {
                parsed.code += line;
            }
        }
        Ok(parsed)
    }

    fn parse_comment(&mut self, comment: &'a str) -> Option<()> {
        if let Some(rest) = comment.strip_prefix("OPENACC-DIMS:") {
            let (numbers, name) = rest.split_once(" : ")?;
            let sizes = numbers.split(',').map(|number| number.trim().parse::<i32>().ok());
            let [gangs, workers, vector] = sizes.collect_array()?;
            self.dimensions.insert(name, [gangs?, workers?, vector?].map(i32::cast_unsigned));
        }
        Some(())
    }
}

impl Backend for Amdgcn {
    fn adjust_commands(&self, _: &mut Command, linker: &mut Command) {
        linker.arguments.push("--no-demangle".into());
    }

    fn extract_tables(&self, text: &str, naming: &UnitNaming) -> Result<UnitAssembly> {
        let ParsedAssembly { tables, global, dimensions, registers, mut code } = ParsedAssembly::parse(text)?;
        let mut assembly = UnitAssembly::default();
        let (mut aliases, mut renamed) = (Vec::new(), HashSet::default());
        for (table, operands) in Table::ALL.into_iter().zip(&tables) {
            for operands in operands.chunks(table.entry_size() as usize / 8) {
                let name = operands[0];
                let size = operands.get(1).map(|size| size.parse().map(i64::cast_unsigned)).transpose()?;
                let mut entry = TableEntry::from_name(name);
                entry.size = size.filter(|size| size & LINK_BIT == 0);
                entry.dimensions = dimensions.get(name).copied().unwrap_or_default();
                entry.registers = registers.get(name).copied().unwrap_or_default();
                let is_kernel = registers.contains_key(name);
                if if is_kernel { naming.renames_kernels } else { !global.contains(name) } {
                    entry.name = format!("{name}.{}", naming.tag);
                    // A variable's name may also be a word in an instruction or a string. A kernel's cannot.
                    if is_kernel { _ = renamed.insert(name) } else { aliases.push(name) }
                }
                assembly.entries[table as usize].push(entry);
            }
        }
        for name in aliases.into_iter().unique() {
            let alias = format!("{name}.{}", naming.tag);
            writeln!(code, "\t.globl\t{alias}\n\t.hidden\t{alias}\n\t.set\t{alias}, {name}")?;
        }
        assembly.text = if renamed.is_empty() { code.into() } else { add_tag(&code, &renamed, &naming.tag) };
        Ok(assembly)
    }

    fn write_tables(&self, image: &Image) -> String {
        let format_entry = |table: Table, entry: &TableEntry| match table {
            Table::Kernels if !entry.is_reverse_offload() => "0".to_owned(),
            Table::Variables => format!("{}, {}", entry.name, entry.size.unwrap_or(LINK_BIT | 8) as i64),
            _ => entry.name.clone(),
        };
        let mut text = String::new();
        let tables = Table::ALL.into_iter().zip(["func", "var", "ind_func"]);
        for (table, name) in tables.filter(|&(table, _)| image.has_table_in_image(table)) {
            let name = format!(".offload_{name}_table");
            text += &format!("\t.section\t{},\"aw\"\n\t.align\t8\n", table.section());
            text += &format!("\t.global\t{name}\n\t.type\t{name}, @object\n{name}:\n");
            for entry in image.list_registered(table) {
                text += &format!("\t.8byte\t{}\n", format_entry(table, entry));
            }
        }
        text
    }

    /// Arguments are in `s24` and after, and a pointer starts at an even register. A call may overwrite `vcc`.
    fn write_substitute(&self, name: &str, substitute: Substitute, _: &[u8]) -> Option<String> {
        let callee = get_unchecked_name(name);
        let jump = format!(
            "s_getpc_b64 vcc\n\ts_add_u32 vcc_lo, vcc_lo, {callee}@rel32@lo+4\n\t\
             s_addc_u32 vcc_hi, vcc_hi, {callee}@rel32@hi+12\n\ts_setpc_b64 vcc"
        );
        let (section, body) = match substitute {
            Substitute::Canary => (".data", format!(".8byte {CANARY}")),
            Substitute::Trap => (".text", "s_trap 2\n\ts_endpgm".to_owned()),
            Substitute::WithoutSize => (".text", jump),
            Substitute::WithoutFlag => (".text", format!("s_mov_b64 s[24:25], s[26:27]\n\t{jump}")),
        };
        Some(format!("\t{section}\n\t.align\t8\n\t.globl\t{name}\n{name}:\n\t{body}\n"))
    }

    fn find_architecture(&self, assembler_arguments: &[OsString], _: &[u8]) -> String {
        find_last_value(assembler_arguments, "-mcpu=").unwrap_or_default().to_owned()
    }

    fn list_environment(
        &self,
        image: &Image,
        compiler_arguments: &[OsString],
        release: &GccRelease,
    ) -> Result<Vec<(String, String)>> {
        let stack_size = find_last_value(compiler_arguments, "-mstack-size=").filter(|size| *size != "0");
        let xnack = match Elf::parse(&image.data)?.flags() & XNACK_MASK {
            _ if !release.sets_xnack => None,
            XNACK_OFF => Some("0"),
            mode => (mode == XNACK_ON || image.requires & REQUIRES_SHARED_MEMORY != 0).then_some("1"),
        };
        let variables = [("GCN_STACK_SIZE", stack_size), ("HSA_XNACK", xnack)].into_iter();
        Ok(variables.filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect())
    }

    fn find_user<'a>(&self, object: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
        offlink_core::find_native_user(object, name)
    }

    fn mixes_models(&self) -> bool {
        true
    }

    fn needs_early_debug(&self) -> bool {
        true
    }
}

fn find_last_value<'a>(arguments: &'a [OsString], prefix: &str) -> Option<&'a str> {
    arguments.iter().rev().find_map(|argument| argument.to_str()?.strip_prefix(prefix))
}

/// Adds `tag` to each use of one of the `kernels`, and of its descriptor.
fn add_tag(code: &str, kernels: &HashSet<&str>, tag: &str) -> Vec<u8> {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte) || !byte.is_ascii();
    let mut renamed = Vec::with_capacity(code.len());
    for word in code.as_bytes().chunk_by(|&first, &second| is_in_name(first) == is_in_name(second)) {
        let name = word.trim_suffix(b".kd");
        renamed.extend(name);
        if name.to_str().is_ok_and(|name| kernels.contains(name)) {
            renamed.extend([b".", tag.as_bytes()].concat());
        }
        renamed.extend(&word[name.len()..]);
    }
    renamed
}
