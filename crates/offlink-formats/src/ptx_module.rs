//! The top-level items of a PTX module, and the statements of its functions, as NVVM and LLVM print them.

use anyhow::{Context, Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::symbol::Binding;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ItemKind {
    Kernel,
    Function,
    /// In global or constant memory, where the image has one instance of it.
    Variable,
    SharedVariable,
}

#[derive(Clone, Copy)]
pub struct Item<'text> {
    pub name: &'text str,
    pub kind: ItemKind,
    /// `None` for a local item.
    pub binding: Option<Binding>,
    /// The linkage directive and its space, or nothing.
    pub linkage: &'text str,
    /// All of it but the linkage directive.
    pub text: &'text str,
    /// A function's statements, or a variable's initializer.
    pub body: &'text str,
}

impl Item<'_> {
    pub fn make_local(self) -> Self {
        Self { binding: None, linkage: "", ..self }
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, ItemKind::Kernel | ItemKind::Function)
    }
}

/// An instruction or a directive in a function, without its label and its predicate.
pub struct Statement<'text> {
    pub opcode: &'text str,
    pub operands: &'text str,
}

/// `module` has no comments. The declaration of a function that it defines is left out.
pub fn parse_items(module: &str) -> Result<Vec<Item<'_>>> {
    let (mut items, mut offset) = (Vec::new(), 0);
    while let Some(line) = module[offset..].split_inclusive('\n').next() {
        let (binding, rest) = match line.split_once(' ') {
            Some((".visible", rest)) => (Some(Binding::Strong), rest),
            Some((".weak" | ".common", rest)) => (Some(Binding::Weak), rest),
            Some((".extern", rest)) => (Some(Binding::Undefined), rest),
            _ => (None, line),
        };
        let kind = match rest.split_whitespace().next() {
            Some(".entry") => ItemKind::Kernel,
            Some(".func") => ItemKind::Function,
            Some(".global" | ".const") => ItemKind::Variable,
            Some(".shared") => ItemKind::SharedVariable,
            None | Some(".version" | ".target" | ".address_size" | ".file") => {
                offset += line.len();
                continue;
            }
            // Debug information comes last.
            Some(".section") => break,
            Some(directive) => bail!("unsupported PTX directive `{directive}`"),
        };
        let start = offset + line.len() - rest.len();
        let (header, body, length) = split_item(&module[start..], kind).context("truncated PTX")?;
        let name = find_name(header, kind).with_context(|| format!("malformed PTX `{}`", line.trim()))?;
        let is_declaration = matches!(kind, ItemKind::Kernel | ItemKind::Function) && body.is_empty();
        if !is_declaration || binding == Some(Binding::Undefined) {
            items.push(Item {
                name,
                kind,
                binding,
                linkage: &module[offset..start],
                text: &module[start..start + length],
                body,
            });
        }
        offset = start + length;
    }
    let has_state = |item: &Item| {
        list_statements(item.body).any(|statement| [".global", ".const"].contains(&statement.opcode))
    };
    ensure!(!items.iter().any(has_state), "unsupported PTX: a variable inside a function");
    Ok(items)
}

/// Writes `items` under the version and the target of `module`, each after a declaration of all that it uses.
pub fn write_module(module: &str, items: &[Item]) -> String {
    let is_header =
        |line: &&str| [".version", ".target", ".address_size"].iter().any(|name| line.starts_with(name));
    // `fatbinary` drops the first line, which it takes for a comment.
    let mut text: String =
        ["//\n"].into_iter().chain(module.split_inclusive('\n').filter(is_header)).collect();
    let tokens: HashSet<_> = items.iter().flat_map(|item| split_tokens(item.body)).collect();
    let (code, mut others): (Vec<&Item>, Vec<_>) =
        items.iter().partition(|item| item.is_code() && !item.body.is_empty());
    for item in code.iter().filter(|item| tokens.contains(item.name)) {
        let header = &item.text[..item.text.len() - item.body.len() - 1];
        // A kernel's launch bounds belong to its definition alone.
        let end = header
            .rfind(')')
            .filter(|_| item.kind == ItemKind::Kernel)
            .map_or(header.len(), |index| index + 1);
        text.extend([item.linkage, &header[..end], ";\n"]);
    }
    // Variables may point to each other, but LLVM allows no cycle.
    let mut unwritten: HashMap<_, _> = others.iter().map(|&item| (item.name, item)).collect();
    others.reverse();
    while let Some(&item) = others.last() {
        let pointee = split_tokens(item.body).find_map(|name| unwritten.get(name));
        if let Some(&pointee) = pointee.filter(|_| others.len() <= 2 * items.len()) {
            others.push(pointee);
        } else if others.pop().and_then(|item| unwritten.remove(item.name)).is_some() {
            text.extend([item.linkage, item.text, "\n"]);
        }
    }
    text.extend(code.iter().flat_map(|item| [item.linkage, item.text, "\n"]));
    text
}

/// Returns the header and the body of the item that `text` starts with, and its length.
fn split_item(text: &str, kind: ItemKind) -> Option<(&str, &str, usize)> {
    if !matches!(kind, ItemKind::Kernel | ItemKind::Function) {
        let definition = &text[..text.find(';')?];
        let (header, initializer) = definition.split_once('=').unwrap_or((definition, ""));
        return Some((header, initializer, definition.len() + 1));
    }
    // A `.pragma` in the header ends with a quote and a semicolon.
    let (start, _) = text.match_indices(['{', ';']).find(|&(index, _)| !text[..index].ends_with('"'))?;
    let mut depth = 0;
    let (length, _) = text[start..].match_indices(['{', '}', ';']).find(|&(_, delimiter)| {
        depth += i32::from(delimiter == "{") - i32::from(delimiter == "}");
        depth == 0
    })?;
    Some((&text[..start], &text[start..start + length], start + length + 1))
}

fn find_name(header: &str, kind: ItemKind) -> Option<&str> {
    match kind {
        ItemKind::Kernel | ItemKind::Function => split_tokens(skip_result(header.split_once(' ')?.1)).next(),
        _ => split_tokens(header.split('[').next()?).last(),
    }
}

/// Skips the parenthesized result that precedes the name in a function's header, or the callee in a call.
pub fn skip_result(text: &str) -> &str {
    text.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(text, |(_, rest)| rest)
}

/// Returns the names, registers and numbers in `text`. `%tid.x` and `ld.global` are one token each.
pub fn split_tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| {
        character.is_ascii() && !character.is_ascii_alphanumeric() && !"_$%.".contains(character)
    })
    .filter(|token| !token.is_empty())
}

pub fn list_statements(body: &str) -> impl Iterator<Item = Statement<'_>> {
    body.split(';').filter_map(|mut text| {
        loop {
            text = text
                .trim_start_matches(|character: char| character.is_whitespace() || "{}".contains(character));
            let (word, rest) = text
                .split_once(|character: char| character.is_whitespace() || character == '(')
                .unwrap_or((text, ""));
            match word {
                "" => return None,
                // It is the one directive that ends with its line.
                ".loc" => text = text.split_once('\n')?.1,
                _ if word.ends_with(':') || word.starts_with('@') => text = rest,
                _ => return Some(Statement { opcode: word, operands: &text[word.len()..] }),
            }
        }
    })
}

/// Comments number the calls of the whole module. A `//` in the name of a source file stays.
pub fn remove_comments(module: &str) -> String {
    let remove_comment =
        |line: &'_ str| line.find("//").filter(|&index| !line[..index].contains('"')).unwrap_or(line.len());
    module.lines().flat_map(|line| [&line[..remove_comment(line)], "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    const MODULE: &str = ".version 8.0\n.func  (.param .b32 r) f\n(\n)\n;\n.extern .func free\n(\n)\n;\n\
        .visible .global .attribute(.managed) .align 8 .u64 table[2] = {f, generic(x)+4};\n\
        .weak .entry k(\n\t.param .u32 k_param_0\n)\n.pragma \"a\";\n{\n\t.loc 1 2 3\n$L__BB0_1:\n\t@!%p1 bra $L__BB0_1; // }\n\
        {\n\tcall.uni (r), \n\tf, \n\t(\n\t);\n}\n}\n.func  (.param .b32 r) f(\n)\n{\n\tret;\n}\n\t.section .debug_str\n\t{\n";

    #[test]
    fn items_have_their_name_kind_and_binding() {
        let module = remove_comments(MODULE);
        let items = parse_items(&module).unwrap();
        let expected = [
            ("free", ItemKind::Function, Some(Binding::Undefined)),
            ("table", ItemKind::Variable, Some(Binding::Strong)),
            ("k", ItemKind::Kernel, Some(Binding::Weak)),
            ("f", ItemKind::Function, None),
        ];
        assert_eq!(items.iter().map(|item| (item.name, item.kind, item.binding)).collect_vec(), expected);
        assert_eq!(split_tokens(items[1].body).collect_vec(), ["f", "generic", "x", "4"]);
        assert_eq!(
            list_statements(items[2].body).map(|statement| statement.opcode).collect_vec(),
            ["bra", "call.uni"]
        );
    }

    #[test]
    fn written_items_follow_what_they_use() {
        let module = ".version 8.0\n.visible .entry k()\n{\ncall f, ();\n}\n.global .u64 p = generic(v);\n\
            .weak .func f()\n{\nret;\n}\n.global .u32 v;\n";
        let expected = "//\n.version 8.0\n.weak .func f()\n;\n.global .u32 v;\n.global .u64 p = generic(v);\n\
            .visible .entry k()\n{\ncall f, ();\n}\n.weak .func f()\n{\nret;\n}\n";
        assert_eq!(write_module(module, &parse_items(module).unwrap()), expected);
    }

    #[test]
    fn unknown_or_truncated_text_is_an_error() {
        for text in
            [".alias a, b;\n", ".entry k()\n{\n", ".global .u32 x", ".func f()\n{\n.global .u32 x;\n}\n"]
        {
            assert!(parse_items(text).is_err(), "{text}");
        }
    }
}
