//! NVIDIA GPUs: the image is modules of PTX, and the driver finds each entry in them by its name.

use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::gcc::Table;
use offlink_formats::ptx;
use offlink_jobs::process::Command;

use super::backend::{Backend, UnitAssembly, UnitNaming};
use super::hardening::{CANARY, CANARY_NAME, Substitute, get_unchecked_name};
use super::image::{Image, TableEntry};

pub struct Nvptx;

const PREAMBLE_END: &str = "// END PREAMBLE";

/// What follows one of GCC's comments, such as `// BEGIN GLOBAL VAR DEF: x`.
struct Declaration<'a> {
    is_global: bool,
    line: &'a str,
}

/// Returns the kind and the name in such a comment.
fn parse_marker(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("// BEGIN ")?.split_once(": ")
}

impl Backend for Nvptx {
    /// It would run any `ptxas` on the path, and CUDA 12's rejects GCC's default architecture.
    fn adjust_commands(&self, assembler: &mut Command, _: &mut Command) {
        assembler.arguments.push("--no-verify".into());
    }

    fn extract_tables(&self, text: &str, naming: &UnitNaming) -> Result<UnitAssembly> {
        let declarations: HashMap<&str, Declaration> = (text.lines().tuple_windows())
            .filter_map(|(comment, line)| Some((parse_marker(comment)?, line.trim())))
            .map(|((kind, name), line)| (name, Declaration { is_global: kind.starts_with("GLOBAL"), line }))
            .collect();
        let suffix = format!("${}", naming.tag);
        let mut assembly = UnitAssembly::default();
        let (mut renamed, mut exported) = (HashSet::default(), HashSet::default());
        // The assembler reorders these lines, so they are read before it runs.
        for line in text.lines().filter_map(|line| line.strip_prefix("//:")) {
            let (map, name, rest) =
                line.split('"').collect_tuple().with_context(|| format!("malformed assembly `{line}`"))?;
            let table = match map.trim() {
                "FUNC_MAP" => Table::Kernels,
                "VAR_MAP" => Table::Variables,
                "IND_FUNC_MAP" => Table::IndirectFunctions,
                _ => bail!("malformed assembly `{line}`"),
            };
            let declaration = declarations.get(name);
            let is_local = declaration.is_some_and(|declaration| !declaration.is_global);
            let mut entry = TableEntry::from_name(name);
            if if table == Table::Kernels { naming.renames_kernels } else { is_local } {
                renamed.insert(name.as_bytes());
                entry.name += &suffix;
            }
            exported.extend((is_local && table == Table::IndirectFunctions).then_some(name));
            for (dimension, text) in entry.dimensions.iter_mut().zip(rest.split(',').skip(1)) {
                *dimension = u32::from_str_radix(text.trim().trim_start_matches("0x"), 16)?;
            }
            let line = declaration.map_or("", |declaration| declaration.line);
            if table == Table::Variables {
                let size = ptx::parse_variable(line.as_bytes()).map(|(_, size)| size);
                entry.size = size.filter(|_| !name.contains("$linkptr"));
            } else if let Some(start) = line.find(".func ") {
                let declared = line[start..].trim_end_matches(';').as_bytes();
                entry.description = String::from_utf8(ptx::add_suffix(declared, &renamed, &suffix))?;
            }
            assembly.entries[table as usize].push(entry);
        }

        let (mut kept, mut is_exported) = (String::with_capacity(text.len()), false);
        for line in text.split_inclusive('\n').filter(|line| !line.starts_with("//:")) {
            kept += if is_exported { ".visible " } else { "" };
            is_exported = parse_marker(line.trim_end()).is_some_and(|(_, name)| exported.contains(name));
            if is_exported { kept += &line.replace("BEGIN", "BEGIN GLOBAL") } else { kept += line }
        }
        // `lto1` uses the stack protector's variable without declaring it.
        if kept.contains(&format!("[{CANARY_NAME}]")) && !declarations.contains_key(CANARY_NAME) {
            let declaration = format!(
                "// BEGIN GLOBAL VAR DECL: {CANARY_NAME}\n.extern .global .align 8 .u64 {CANARY_NAME}[1];\n"
            );
            kept = kept.replacen(PREAMBLE_END, &format!("{PREAMBLE_END}\n{declaration}"), 1);
        }
        assembly.text = ptx::add_suffix(kept.as_bytes(), &renamed, &suffix);
        Ok(assembly)
    }

    /// The addresses of functions are known only on the device.
    fn write_tables(&self, image: &Image) -> String {
        let mut text = String::new();
        let tables = [(Table::Kernels, "func"), (Table::IndirectFunctions, "ind_func")];
        for (table, name) in tables.into_iter().filter(|&(table, _)| image.has_table_in_image(table)) {
            let has_address = |entry: &&TableEntry| table != Table::Kernels || entry.is_reverse_offload();
            let entries = image.list_registered(table).map(|entry| Some(entry).filter(has_address));
            let entries = entries.collect_vec();
            for TableEntry { name, description, .. } in entries.iter().flatten() {
                text += &format!("// BEGIN GLOBAL FUNCTION DECL: {name}\n.extern {description};\n");
            }
            let addresses = entries.iter().map(|entry| entry.map_or("0", |entry| &entry.name)).join(", ");
            let (name, count) = (format!("$offload_{name}_table"), entries.len());
            text += &format!("// BEGIN GLOBAL VAR DEF: {name}\n");
            text += &format!(".visible .global .align 8 .u64 {name}[{count}] = {{ {addresses} }};\n");
        }
        text
    }

    /// A function must have the signature that `user` declares it with.
    fn write_substitute(&self, name: &str, substitute: Substitute, user: &[u8]) -> Option<String> {
        if let Substitute::Canary = substitute {
            return Some(format!(
                "// BEGIN GLOBAL VAR DEF: {name}\n.visible .global .align 8 .u64 {name}[1] = {{ {CANARY} }};\n"
            ));
        }
        let is_declaration = |line: &&str| ptx::split_identifiers(line.as_bytes()).contains(&name.as_bytes());
        let mut lines = user.lines().filter_map(|line| line.to_str().ok()?.strip_circumfix(".extern ", ";"));
        let signature = lines.find(is_declaration)?;
        let (callee, body) = match substitute {
            Substitute::Canary | Substitute::Trap => (String::new(), "trap;\n".to_owned()),
            _ => write_unchecked_call(name, signature, matches!(substitute, Substitute::WithoutFlag))?,
        };
        let declaration = format!("// BEGIN GLOBAL FUNCTION DECL: {name}\n.visible {signature};\n");
        Some(format!(
            "{callee}{declaration}// BEGIN GLOBAL FUNCTION DEF: {name}\n.visible {signature}\n{{\n{body}ret;\n}}\n"
        ))
    }

    fn write_preamble(&self, first_object: &[u8]) -> String {
        // The assembler has moved the unit's declarations and variables into its preamble.
        let lines = first_object.split_once_str(PREAMBLE_END).unwrap_or_default().0.lines_with_terminator();
        let directives = [".version", ".target", ".address_size"];
        let header = lines.filter(|line| directives.iter().any(|name| line.starts_with_str(name)));
        let preamble = format!("// BEGIN PREAMBLE\n{}{PREAMBLE_END}\n", bstr::concat(header).as_bstr());
        // Before CUDA 11.1, a module with no function has null pointers for its table.
        format!("{preamble}.func $offlink ()\n{{\nret;\n}}\n")
    }

    fn find_architecture(&self, _: &[OsString], object: &[u8]) -> String {
        ptx::parse_target(object)
    }

    fn find_user<'a>(&self, object: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
        let mut definition = None;
        object.lines().find_map(|line| {
            if let Some((kind, defined)) = line.to_str().ok().and_then(parse_marker) {
                definition = kind.ends_with("DEF").then_some(defined.as_bytes());
            }
            definition.filter(|_| ptx::split_identifiers(line).contains(&name))
        })
    }
}

/// Returns the declaration of the function that `name` checks, and statements that call it with all but one parameter.
fn write_unchecked_call(name: &str, signature: &str, skips_first: bool) -> Option<(String, String)> {
    let (result, parameters) = signature.split_once(name)?;
    let parameters = parameters.trim().strip_circumfix('(', ')')?.split(", ").collect_vec();
    let parameters = if skips_first { &parameters[1..] } else { parameters.split_last()?.1 };
    let callee = get_unchecked_name(name);
    let declaration = format!(
        "// BEGIN GLOBAL FUNCTION DECL: {callee}\n.extern {result}{callee} ({});\n",
        parameters.join(", ")
    );
    let mut body = String::new();
    for (index, parameter) in parameters.iter().enumerate() {
        let (_, kind, source) = parameter.split(' ').collect_tuple()?;
        body += &format!(".reg {kind} %r{index};\nld.param{kind} %r{index}, [{source}];\n");
        body += &format!(".param {kind} %argument{index};\nst.param{kind} [%argument{index}], %r{index};\n");
    }
    let (_, _, kind, destination) = result.trim_end_matches([' ', ')']).split(' ').collect_tuple()?;
    let arguments = (0..parameters.len()).map(|index| format!("%argument{index}")).join(", ");
    body +=
        &format!(".param {kind} %result;\n.reg {kind} %value;\ncall (%result), {callee}, ({arguments});\n");
    body += &format!("ld.param{kind} %value, [%result];\nst.param{kind} [{destination}], %value;\n");
    Some((declaration, body))
}
