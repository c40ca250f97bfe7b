//! PTX, as LLVM and GCC print it.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

/// Appends `input_index` to the name of each function and variable that is local to `module`, because
/// `ptxas` reads all of its inputs into one scope. The first input keeps its names.
pub fn rename_locals(module: Vec<u8>, input_index: usize) -> Vec<u8> {
    let locals: HashSet<&[u8]> = module.lines().filter_map(parse_local_name).collect();
    if input_index == 0 || locals.is_empty() {
        return module;
    }
    add_suffix(&module, &locals, &format!("${input_index}"))
}

/// Adds `suffix` to each use of one of `names`.
pub fn add_suffix(module: &[u8], names: &HashSet<&[u8]>, suffix: &str) -> Vec<u8> {
    let mut renamed = Vec::with_capacity(module.len());
    for line in module.lines_with_terminator() {
        // A variable may be named like an opcode, such as `max`. Only a wrapped call starts a line with a name.
        let start = line.trim_ascii_start();
        let mut expects_opcode = start.first().is_some_and(|&byte| is_identifier_byte(byte) || byte == b'@')
            && !start.trim_ascii_end().ends_with(b",");
        let mut previous_byte = 0;
        for token in line.chunk_by(|&first, &second| is_identifier_byte(first) == is_identifier_byte(second))
        {
            renamed.extend(token);
            // A token after a dot or a percent sign is an instruction modifier or a register.
            let is_identifier = is_identifier_byte(token[0]) && !b".%".contains(&previous_byte);
            if is_identifier && !std::mem::take(&mut expects_opcode) && names.contains(token) {
                renamed.extend(suffix.bytes());
            }
            previous_byte = token[token.len() - 1];
        }
    }
    renamed
}

/// Gives each source file a fixed time and size. `ptxas` would otherwise read them from the file system.
pub fn fix_file_attributes(module: Vec<u8>) -> Vec<u8> {
    let fix_line = |line: &'_ [u8]| match line.trim_ascii().starts_with(b".file") && line.ends_with(b"\"\n") {
        true => [line.trim_ascii_end(), b", 1, 1\n"].concat(),
        false => line.to_vec(),
    };
    if module.contains_str(".file") {
        module.lines_with_terminator().flat_map(fix_line).collect()
    } else {
        module
    }
}

/// Returns the tokens of each `.extern` declaration, which include its name.
pub fn list_external_names(module: &[u8]) -> impl Iterator<Item = &[u8]> {
    module.lines().filter(|line| line.starts_with(b".extern ")).flat_map(split_identifiers)
}

fn list_target_operands(module: &[u8]) -> impl Iterator<Item = &[u8]> {
    split_identifiers(
        module.lines().find_map(|line| line.trim_ascii().strip_prefix(b".target")).unwrap_or_default(),
    )
}

/// Returns the first operand of the `.target` directive, such as `sm_80`.
pub fn parse_target(module: &[u8]) -> String {
    list_target_operands(module).next().unwrap_or_default().to_str_lossy().into_owned()
}

/// Whether it has full debug information, with which `ptxas` cannot optimize.
pub fn is_debug_target(module: &[u8]) -> bool {
    list_target_operands(module).any(|operand| operand == b"debug")
}

/// Returns each kernel's name and body. A GCC OpenMP kernel is a wrapper, so the body of `<name>$impl` is used.
pub fn parse_kernels(module: &[u8]) -> Vec<(&[u8], &[u8])> {
    let (mut kernels, mut bodies) = (Vec::new(), HashMap::default());
    let (mut function, mut start, mut offset, mut depth) = (None, 0, 0, 0usize);
    for line in module.lines_with_terminator() {
        let code = line.split_str("//").next().unwrap_or_default();
        offset += line.len();
        let entry = code.split_once_str(".entry ");
        if let Some((_, rest)) = entry.or_else(|| code.split_once_str(".func ")).filter(|_| depth == 0) {
            let result = rest.trim_ascii_start().strip_prefix(b"(").and_then(|rest| rest.split_once_str(")"));
            let name = split_identifiers(result.map_or(rest, |(_, declarator)| declarator)).next();
            (function, start) = (name.map(|name| (name, entry.is_some())), offset);
        }
        let [opened, closed] = b"{}".map(|brace| memchr::memchr_iter(brace, code).count());
        depth = (depth + opened).saturating_sub(closed);
        let completed = function.take_if(|_| depth == 0 && (closed > 0 || code.contains(&b';')));
        if let Some((name, is_kernel)) = completed.filter(|_| closed > 0) {
            bodies.insert(name, &module[start..offset]);
            kernels.extend(is_kernel.then_some(name));
        }
    }
    let get_body = |name: &[u8]| *bodies.get(&*[name, b"$impl"].concat()).unwrap_or(&bodies[name]);
    kernels.into_iter().map(|name| (name, get_body(name))).collect()
}

/// Returns the name and size in a definition such as `.visible .global .align 4 .u32 x[8] = { ... };`.
pub fn parse_variable(line: &[u8]) -> Option<(&[u8], u64)> {
    let declarator = line.trim_ascii().split(|byte| b"=;".contains(byte)).next()?;
    let tokens: Vec<_> =
        declarator.starts_with(b".").then(|| declarator.fields_with(char::is_whitespace))?.collect();
    let [.., element_type, name] = tokens[..] else { return None };
    let has_token = |token: &str| tokens.contains(&token.as_bytes());
    let is_definition = (has_token(".global") || has_token(".const")) && !has_token(".extern");
    let bits: u64 = element_type.get(2..).filter(|_| is_definition)?.to_str().ok()?.parse().ok()?;
    let (name, count) = name.split_once_str("[").unwrap_or((name, b"1]"));
    Some((name, (bits / 8).checked_mul(count.strip_suffix(b"]")?.to_str().ok()?.parse().ok()?)?))
}

/// Returns the tokens of `line` that may be identifiers.
pub fn split_identifiers(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| !is_identifier_byte(byte)).filter(|token| !token.is_empty())
}

fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

/// A top-level definition starts a line, and is local if it has no linkage directive.
fn parse_local_name(line: &[u8]) -> Option<&[u8]> {
    let declarator = match line.split_str(" ").next()? {
        b".func" => line.strip_suffix(b"()").or(line.strip_suffix(b"(")).unwrap_or(line),
        b".global" | b".const" | b".shared" => line.split(|byte| b"[=;".contains(byte)).next()?,
        _ => return None,
    };
    declarator.trim_ascii_end().rsplit_str(" ").next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_names_are_renamed() {
        let module = |local: &str| {
            format!(
                ".extern .func other\n.global .align 4 .b8 table{local}[8] = {{1}};\n.visible .global .u32 seen;\n\
                 .func  (.param .b32 r) f32{local}(\n.func g{local}()\n\
                 \tld.f32 %f32, [table{local}+4];\n\tcall.uni (r), f32{local}, (seen, other, tables);\n"
            )
        };
        assert_eq!(rename_locals(module("").into_bytes(), 3), module("$3").as_bytes());
    }

    #[test]
    fn opcodes_are_not_renamed() {
        let module =
            |tag| format!("\tmax.s32 %r1, %r2, 1;\n@%r3\tret;\n\tld.u32 %r1, [max{tag}];\n\tret{tag}, \n");
        let names = [&b"max"[..], b"ret"].into_iter().collect();
        assert_eq!(add_suffix(module("").as_bytes(), &names, "$1"), module("$1").as_bytes());
    }
}
