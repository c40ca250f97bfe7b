//! Parses the header of a function, variable or alias into the parts that a unit may change.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::lex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Function,
    Kernel,
    Variable,
    Alias,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Linkage {
    External,
    Private,
    Internal,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Common,
    Appending,
    ExternWeak,
}

impl Linkage {
    const KEYWORDS: [(&str, Self); 11] = [
        ("external", Self::External),
        ("private", Self::Private),
        ("internal", Self::Internal),
        ("available_externally", Self::AvailableExternally),
        ("linkonce", Self::LinkOnce),
        ("linkonce_odr", Self::LinkOnceOdr),
        ("weak", Self::Weak),
        ("weak_odr", Self::WeakOdr),
        ("common", Self::Common),
        ("appending", Self::Appending),
        ("extern_weak", Self::ExternWeak),
    ];

    pub fn is_local(self) -> bool {
        matches!(self, Self::Private | Self::Internal)
    }

    /// Whether any module that uses it has a copy, of which a link keeps one.
    pub fn is_link_once(self) -> bool {
        matches!(self, Self::LinkOnce | Self::LinkOnceOdr)
    }

    pub(crate) fn keyword(self) -> &'static str {
        Self::KEYWORDS[self as usize].0
    }
}

/// How a global of the program appears in one unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum UnitLinkage {
    /// Defined in this unit, and visible to the host and to other units.
    Exported,
    /// A copy that is visible only in this unit.
    Internal,
    /// A constant that another unit defines, whose value the optimizer may use.
    AvailableExternally,
    Declared,
    /// An AMDGPU kernel that is registered but never launched. Its body is a trap instruction.
    Trap,
}

/// ```text
/// @x = linkonce_odr dso_local hidden  addrspace(1) global  i32  7  , comdat, align 4
///      linkage      visibility        qualifiers           ty   value  options
///
/// define weak_odr protected  amdgpu_kernel void @k(ptr %0) #0  comdat  {  ... }
///        linkage  visibility qualifiers                                value
/// ```
/// The comdat is dropped, because symbols are resolved before partitioning.
pub(crate) struct Global<'text> {
    pub identifier: &'text str,
    pub kind: Kind,
    pub linkage: Linkage,
    pub visibility: &'text str,
    pub qualifiers: &'text str,
    /// Zero for a function or an alias.
    pub address_space: u32,
    pub ty: &'text str,
    /// Empty in a declaration.
    pub value: &'text str,
    pub options: Vec<&'text str>,
    /// Its nodes in `!nvvm.annotations`.
    pub annotations: Vec<usize>,
}

impl<'text> Global<'text> {
    /// `None` if `item` is another kind of top-level item.
    pub fn parse(item: &'text str) -> Option<Result<Self>> {
        let function = item.strip_prefix("define ").or(item.strip_prefix("declare "));
        function.map(Self::parse_function).or_else(|| item.strip_prefix('@').map(Self::parse_variable))
    }

    /// `text` follows `define ` or `declare `, and runs to the end of the body.
    pub fn parse_function(text: &'text str) -> Result<Self> {
        // A declaration starts with its metadata attachments. They are optimization hints, and are kept.
        let length = text.split_inclusive(' ').take_while(|word| word.starts_with('!')).map(str::len).sum();
        let (attachments, definition) = text.split_at(length);
        let (linkage, visibility, rest) = parse_linkage_and_visibility(definition);
        let header = rest.lines().next().unwrap_or_default().trim_end_matches('{');
        let comdat = lex::split_top_level(header, b' ').find(|word| is_comdat(word));
        let (qualifiers, value) = match comdat.and_then(|word| rest.substr_range(word)) {
            Some(comdat) => (&rest[..comdat.start], &rest[comdat.end..]),
            None => rest.split_at(header.len()),
        };
        let is_kernel = qualifiers.starts_with("amdgpu_kernel ") || qualifiers.starts_with("ptx_kernel ");
        Ok(Self {
            identifier: lex::find_globals(header).next().context("function has no name")?,
            kind: if is_kernel { Kind::Kernel } else { Kind::Function },
            linkage,
            visibility,
            qualifiers,
            address_space: 0,
            ty: "",
            value,
            options: vec![attachments],
            annotations: Vec::new(),
        })
    }

    /// `line` follows the `@`.
    pub fn parse_variable(line: &'text str) -> Result<Self> {
        let identifier = lex::parse_name(line);
        let definition =
            line[identifier.len()..].strip_prefix(" = ").context("expected `=` after global name")?;
        let (linkage, visibility, rest) = parse_linkage_and_visibility(definition);
        let mut parts = lex::split_top_level(rest, b',');
        let main = parts.next().unwrap_or_default();
        let mut words = lex::split_top_level(main, b' ');
        let keyword = words.find(|word| ["global", "constant", "alias", "ifunc"].contains(word));
        let keyword = keyword.and_then(|word| main.substr_range(word));
        let keyword = keyword.context("expected `global`, `constant`, `alias` or `ifunc`")?;
        let value = words.skip(1).find(|word| !word.starts_with("addrspace(") && !word.starts_with('#'));
        let type_end = value.and_then(|word| main.substr_range(word)).map_or(main.len(), |value| value.start);
        let qualifiers = &main[..keyword.end];
        let is_alias = matches!(&main[keyword], "alias" | "ifunc");
        let address_space = qualifiers.split(' ').find_map(|word| word.strip_circumfix("addrspace(", ')'));
        let address_space = address_space.filter(|_| !is_alias).map_or(Ok(0), str::parse);
        Ok(Self {
            identifier,
            kind: if is_alias { Kind::Alias } else { Kind::Variable },
            linkage,
            visibility,
            qualifiers,
            address_space: address_space.context("invalid address space")?,
            ty: &main[keyword.end..type_end],
            value: &main[type_end..],
            options: parts.filter(|option| !is_comdat(option)).collect(),
            annotations: Vec::new(),
        })
    }

    pub fn is_defined(&self) -> bool {
        self.kind == Kind::Alias || !self.value.is_empty()
    }

    pub fn split_header(&self) -> Header<'text> {
        let mut words = lex::split_top_level(self.qualifiers, b' ');
        let declarator = words.find(|word| word.starts_with('@')).unwrap_or(&self.qualifiers[..0]);
        let range = self.qualifiers.substr_range(declarator).unwrap_or_default();
        let parameters =
            declarator.get(self.identifier.len() + 1..).and_then(|list| list.strip_circumfix('(', ')'));
        let is_address_qualifier =
            |word: &&str| word.ends_with("unnamed_addr") || word.starts_with("addrspace(");
        let last_qualifier = words.take_while(is_address_qualifier).last();
        let end = last_qualifier
            .and_then(|word| self.qualifiers.substr_range(word))
            .map_or(range.end, |word| word.end);
        let attributes = self.qualifiers[end..].split(' ').nth(1).filter(|word| word.starts_with('#'));
        Header {
            result: &self.qualifiers[..range.start],
            parameters: parameters.unwrap_or_default(),
            signature: &self.qualifiers[..end],
            attributes: attributes.unwrap_or_default(),
        }
    }

    pub fn has_qualifier(&self, word: &str) -> bool {
        self.qualifiers.split(' ').any(|qualifier| qualifier == word)
    }

    pub fn section(&self) -> Option<&'text str> {
        let header = [self.qualifiers, self.value.lines().next().unwrap_or_default()];
        let function_attributes = header.into_iter().filter(|_| self.kind != Kind::Variable);
        let mut attributes = function_attributes.chain(self.options.iter().copied());
        attributes.find_map(|text| text.split_once("section \"")?.1.split('"').next())
    }

    /// Returns the entries of `llvm.global_ctors` or `llvm.global_dtors`, and none for any other global.
    pub fn parse_structor_entries(&self) -> impl Iterator<Item = StructorEntry<'text>> + use<'text> {
        let is_list = ["llvm.global_ctors", "llvm.global_dtors"].contains(&self.identifier);
        (if is_list { self.value } else { "" }).split("} { i32 ").skip(1).filter_map(|entry| {
            let mut globals = lex::find_globals(entry);
            // LLVM prints the unsigned priority as a signed integer.
            let priority = entry.split(',').next()?.parse::<i64>().ok()? as u32;
            Some(StructorEntry { priority, function: globals.next(), variable: globals.next() })
        })
    }
}

/// ```text
/// fastcc i32  @f(  ptr %0  ) unnamed_addr  #0          section ".text.f"
/// result           parameters              attributes
/// ```
pub(crate) struct Header<'text> {
    pub result: &'text str,
    pub parameters: &'text str,
    /// All that precedes `attributes`.
    pub signature: &'text str,
    pub attributes: &'text str,
}

pub(crate) struct StructorEntry<'text> {
    pub priority: u32,
    pub function: Option<&'text str>,
    pub variable: Option<&'text str>,
}

fn is_comdat(word: &str) -> bool {
    word == "comdat" || word.starts_with("comdat(")
}

fn parse_linkage_and_visibility(text: &str) -> (Linkage, &str, &str) {
    let text = text.trim_ascii_start();
    let strip_keyword =
        |text, word| str::strip_prefix(text, word).and_then(|rest: &str| rest.strip_prefix(' '));
    let linkage =
        Linkage::KEYWORDS.iter().find_map(|&(word, linkage)| Some((linkage, strip_keyword(text, word)?)));
    let (linkage, text) = linkage.unwrap_or((Linkage::External, text));
    let keywords = ["dso_local", "hidden", "protected"];
    let rest = keywords.iter().fold(text, |rest, word| strip_keyword(rest, word).unwrap_or(rest));
    (linkage, &text[..text.len() - rest.len()], rest)
}
