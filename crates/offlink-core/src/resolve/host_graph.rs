//! One host object as a graph of atoms: ranges of code or data that are reachable as a whole.
//!
//! A section is one atom, as it is for `--gc-sections`, unless it can be proved to be divisible:
//!
//! - Clang's `.text` divides into functions. A call to a static function has no relocation, so the
//!   instructions are decoded. A function that does not decode refers to the whole section.
//! - A data section divides into its global objects and kernel handles. A reference by name reaches
//!   one of them. A reference by section and offset reaches all but the handles, because compilers
//!   fold constants into the offset and so may point outside the object that they mean.
//!
//! A relocation that cannot be attributed to one symbol reaches each that it could mean.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use object::elf::{self, Machine, SHF_EXECINSTR, STT_FUNC, STT_OBJECT, STT_SECTION};
use object::read::elf::Crel;
use offlink_formats::elf::{Elf, ElfSymbol, Section};
use offlink_formats::entry;
use offlink_formats::instructions::find_relative_references;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node<'data> {
    Atom(usize),
    /// Every definition of a global symbol, whichever of them the linker keeps.
    Name(&'data [u8]),
}

#[derive(PartialEq, Eq, Hash)]
pub struct SectionOffset {
    pub section: usize,
    pub offset: u64,
}

#[derive(Default)]
pub struct Graph<'data> {
    /// The first atoms are whole sections, by index. Their parts follow.
    pub edges: Vec<Vec<Node<'data>>>,
    /// What is live in any program that has this object.
    pub roots: Vec<Node<'data>>,
    pub definitions: Vec<(ElfSymbol<'data>, usize)>,
    parts: Vec<Vec<Part>>,
}

#[derive(Clone, Copy)]
struct Part {
    start: u64,
    end: u64,
    atom: usize,
    is_handle: bool,
    is_local: bool,
}

/// What a relocation says of the offset that it means in the section of its symbol.
enum Referent {
    Offset(u64),
    /// An entry of a table of differences. It means one of these, by where the table starts.
    Candidates(Vec<u64>),
    Unknown,
}

/// The relocations of one section.
struct SectionRelocations<'data> {
    section: Section<'data>,
    /// In order of offset.
    relocations: Vec<Crel>,
    machine: Machine,
}

impl<'data> Graph<'data> {
    /// `handles` are those of the kernels. What `registration_functions` refer to is not live for that reason.
    pub fn build(
        elf: &Elf<'data>,
        symbols: &[ElfSymbol<'data>],
        handles: &HashSet<SectionOffset>,
        registration_functions: &[&str],
    ) -> Result<Self> {
        let sections = elf.sections().collect_vec();
        let (edges, parts) = (vec![Vec::new(); sections.len()], vec![Vec::new(); sections.len()]);
        let mut graph = Self { edges, parts, ..Self::default() };
        let divided_text = graph.split_sections(elf, &sections, symbols, handles)?;
        let sources = read_sources(elf, &sections)?;
        let labels = list_labels(&sources, symbols);

        let mut referenced = HashSet::default();
        for source in &sources {
            let is_entry_table = entry::is_table_section(source.section.name);
            let is_aarch64_code = elf.machine() == elf::EM_AARCH64 && source.section.has_flag(SHF_EXECINSTR);
            // AArch64 code may address a group of merged statics, and add an offset without a relocation.
            let is_merged = |part: &&Part| is_aarch64_code && part.is_handle && part.is_local;
            let labels = labels.get(&source.section.index);
            for (index, relocation) in source.relocations.iter().enumerate() {
                let Some(symbol) = symbols.get(relocation.r_sym as usize) else { continue };
                let targets = match symbol.section.filter(|&section| section < sections.len()) {
                    _ if symbol.binding.is_some() => vec![Node::Name(symbol.name)],
                    Some(section) => {
                        let target = source.find_target(index, symbol, labels);
                        let mut atoms = graph.list_atoms(&sections[section], &source.section, target);
                        let merged = graph.parts[section].iter().filter(is_merged);
                        atoms.extend(merged.map(|part| Node::Atom(part.atom)));
                        atoms
                    }
                    None => continue,
                };
                let from = graph.find_atom(source.section.index, relocation.r_offset);
                if is_entry_table { referenced.extend(targets) } else { graph.edges[from].extend(targets) }
            }
        }
        if let Some(text) = divided_text {
            let text_sources = sources.iter().filter(|source| source.section.index == text);
            let relocations = text_sources.flat_map(|source| &source.relocations);
            let relocated = relocations.map(|relocation| relocation.r_offset).collect();
            graph.add_unrelocated_references(elf, sections[text], &relocated)?;
        }

        // A static function that nothing refers to is there because it is marked `used`.
        referenced.extend(graph.edges.iter().flatten().filter(|node| matches!(node, Node::Atom(_))));
        for symbol in symbols {
            // A common or absolute symbol has no section, and so leads nowhere, as the null section does.
            let is_defined = symbol.binding.is_some_and(|binding| binding.is_defined());
            let section = symbol.section.filter(|&section| section < sections.len());
            let atom = section.map(|section| graph.find_atom(section, symbol.value));
            let Some(atom) = atom.or(is_defined.then_some(0)) else { continue };
            let is_whole_atom = || sections.get(atom).is_none_or(|section| section.size() == symbol.size);
            let is_registration = || registration_functions.iter().any(|name| name.as_bytes() == symbol.name);
            let is_unreferenced = || !referenced.contains(&Node::Atom(atom));
            match symbol.binding {
                Some(_) => graph.definitions.push((*symbol, atom)),
                None if is_registration() && is_whole_atom() => graph.edges[atom].clear(),
                None if symbol.kind == STT_FUNC && is_unreferenced() => graph.roots.push(Node::Atom(atom)),
                None => {}
            }
        }
        for section in &sections {
            let parts = graph.parts[section.index].iter().filter(|part| !part.is_handle);
            graph.edges[section.index].extend(parts.map(|part| Node::Atom(part.atom)));
            graph.roots.extend(is_root(section).then_some(Node::Atom(section.index)));
        }
        Ok(graph)
    }

    /// Returns the index of `.text`, if it was divided.
    fn split_sections(
        &mut self,
        elf: &Elf,
        sections: &[Section],
        symbols: &[ElfSymbol],
        handles: &HashSet<SectionOffset>,
    ) -> Result<Option<usize>> {
        let comment = elf.find_section(".comment").map(|section| elf.contents(section)).transpose()?;
        let is_from_clang = |producer: &[u8]| producer.is_empty() || producer.contains_str("clang");
        let text = (elf.find_section(".text").map(|section| section.index))
            .filter(|_| comment.is_some_and(|comment| comment.split_str("\0").all(is_from_clang)));
        for symbol in symbols.iter().filter(|symbol| symbol.size > 0) {
            let Some(section) = symbol.section.and_then(|index| sections.get(index)) else { continue };
            let (start, end) = (symbol.value, symbol.value.saturating_add(symbol.size));
            let (is_code, is_local) = (section.has_flag(SHF_EXECINSTR), symbol.binding.is_none());
            let is_handle =
                !is_code && handles.contains(&SectionOffset { section: section.index, offset: start });
            let is_part = match is_code {
                true => Some(section.index) == text && symbol.kind == STT_FUNC,
                false => symbol.kind == STT_OBJECT && (is_handle || !is_local) && !is_root(section),
            };
            self.parts[section.index].extend(is_part.then_some(Part {
                start,
                end,
                atom: 0,
                is_handle,
                is_local,
            }));
        }
        for (&section, parts) in sections.iter().zip(&mut self.parts) {
            parts.sort_by_key(|part| (part.start, part.end));
            parts.dedup_by_key(|part| (part.start, part.end));
            let has_overlap = parts.array_windows().any(|[part, next]| part.end > next.start);
            let is_text = Some(section.index) == text;
            if has_overlap
                || is_text && !has_only_padding_between(parts, elf.contents(section)?, elf.machine())
            {
                parts.clear();
            }
            for part in parts {
                part.atom = self.edges.len();
                self.edges.push(Vec::new());
            }
        }
        Ok(text.filter(|&text| !self.parts[text].is_empty()))
    }

    fn find_part(&self, section: usize, offset: u64) -> Option<&Part> {
        let parts = self.parts.get(section)?;
        parts.get(parts.partition_point(|part| part.end <= offset)).filter(|part| part.start <= offset)
    }

    pub fn find_atom(&self, section: usize, offset: u64) -> usize {
        self.find_part(section, offset).map_or(section, |part| part.atom)
    }

    /// Returns the atoms of `section` that a relocation in `source` could mean.
    fn list_atoms(&self, section: &Section, source: &Section, target: Referent) -> Vec<Node<'data>> {
        let (index, parts) = (section.index, &self.parts[section.index]);
        let is_divided_text = section.has_flag(SHF_EXECINSTR) && !parts.is_empty();
        let is_jump_table = is_divided_text && source.name.starts_with(b".rodata");
        let starting_at =
            |offset| Some(self.find_part(index, offset).filter(|part| part.start == offset)?.atom);
        let mut atoms = match target {
            // A jump table leads into the function that uses it, which is live if the table is used.
            Referent::Offset(offset) if is_jump_table => Vec::from_iter(starting_at(offset)),
            Referent::Offset(offset) => vec![self.find_atom(index, offset)],
            Referent::Candidates(offsets) => offsets.into_iter().filter_map(starting_at).collect(),
            Referent::Unknown => parts.iter().map(|part| part.atom).collect(),
        };
        atoms.extend((!is_divided_text).then_some(index));
        atoms.into_iter().map(Node::Atom).collect()
    }

    fn add_unrelocated_references(
        &mut self,
        elf: &Elf,
        text: Section,
        relocated: &BTreeSet<u64>,
    ) -> Result<()> {
        let code = elf.contents(text)?;
        for caller in self.parts[text.index].clone() {
            let atoms = match find_relative_references(elf.machine(), code, caller.start..caller.end) {
                Some(references) => (references.into_iter())
                    .filter(|reference| relocated.range(reference.instruction.clone()).next().is_none())
                    .filter_map(|reference| Some(self.find_part(text.index, reference.target)?.atom))
                    .collect(),
                None => vec![text.index],
            };
            self.edges[caller.atom].extend(atoms.into_iter().map(Node::Atom));
        }
        Ok(())
    }
}

impl SectionRelocations<'_> {
    /// `symbol` is the local symbol of relocation `index`, and `labels` are the offsets in this section that are referred to.
    fn find_target(&self, index: usize, symbol: &ElfSymbol, labels: Option<&BTreeSet<u64>>) -> Referent {
        let relocation @ &Crel { r_offset, r_type, r_addend, .. } = &self.relocations[index];
        if symbol.kind != STT_SECTION {
            return Referent::Offset(symbol.value);
        }
        if let Some(offset) = self.find_exact_offset(relocation) {
            return Referent::Offset(offset);
        }
        let difference_types = match self.machine {
            elf::EM_X86_64 => [elf::R_X86_64_PC32, elf::R_X86_64_PLT32, elf::R_X86_64_PC64],
            _ => [elf::R_AARCH64_PREL32, elf::R_AARCH64_PREL64, elf::R_AARCH64_PLT32],
        };
        if !difference_types.contains(&r_type) {
            return Referent::Unknown;
        }
        // `target - table` has the entry's distance from the table in its addend. The table starts at the entry, at a
        // label among the adjacent entries before it, or at the last label before those.
        let pairs = self.relocations[..=index].array_windows().rev();
        let adjacent = pairs.take_while(|[entry, next]| next.r_offset - entry.r_offset <= 8);
        let first_entry = adjacent.last().map_or(r_offset, |[entry, _]| entry.r_offset);
        let labels = labels.into_iter().flat_map(|labels| labels.range(..=r_offset).rev().copied());
        let starts = labels.take_while_inclusive(|&label| label > first_entry).chain([first_entry, r_offset]);
        let offsets = starts.map(|start| r_addend.cast_unsigned().wrapping_sub(r_offset - start));
        Referent::Candidates(offsets.collect())
    }

    /// Returns the offset that a relocation against a section symbol means, if its type says exactly.
    fn find_exact_offset(&self, relocation: &Crel) -> Option<u64> {
        let (addend, is_code) = (relocation.r_addend.cast_unsigned(), self.section.has_flag(SHF_EXECINSTR));
        match (self.machine, relocation.r_type) {
            (elf::EM_X86_64, elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S) => Some(addend),
            (elf::EM_X86_64, elf::R_X86_64_GOTOFF64) => Some(addend),
            // A displacement counts from the end of its instruction. One that takes an address has no operand after it.
            (elf::EM_X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) if is_code => {
                Some(addend.wrapping_add(4))
            }
            (elf::EM_AARCH64, r_type) if r_type == elf::R_AARCH64_ABS64 || is_code => Some(addend),
            _ => None,
        }
    }
}

fn read_sources<'a>(elf: &Elf<'a>, sections: &[Section<'a>]) -> Result<Vec<SectionRelocations<'a>>> {
    let is_source = |section: &&Section| section.has_flag(elf::SHF_ALLOC) && section.name != b".eh_frame";
    let mut sources = Vec::new();
    for &table in sections {
        let section = table.relocated_section().and_then(|index| sections.get(index));
        let Some(&section) = section.filter(is_source) else { continue };
        let mut relocations = elf.relocations(table)?;
        relocations.sort_by_key(|relocation| relocation.r_offset);
        sources.push(SectionRelocations { section, relocations, machine: elf.machine() });
    }
    Ok(sources)
}

/// Returns the offsets that a symbol or a relocation refers to, for each data section that has relocations.
fn list_labels(sources: &[SectionRelocations], symbols: &[ElfSymbol]) -> HashMap<usize, BTreeSet<u64>> {
    let data = sources.iter().map(|source| source.section).filter(|section| !section.has_flag(SHF_EXECINSTR));
    let mut labels: HashMap<_, _> = data.map(|section| (section.index, BTreeSet::new())).collect();
    let mut add_label = |symbol: &ElfSymbol, offset| Some(labels.get_mut(&symbol.section?)?.insert(offset));
    symbols.iter().for_each(|symbol| _ = add_label(symbol, symbol.value));
    for source in sources {
        for relocation in &source.relocations {
            let symbol = symbols.get(relocation.r_sym as usize).filter(|symbol| symbol.kind == STT_SECTION);
            let Some(symbol) = symbol else { continue };
            add_label(
                symbol,
                source.find_exact_offset(relocation).unwrap_or(relocation.r_addend.cast_unsigned()),
            );
        }
    }
    labels
}

/// Whether a section is live without being referred to, as constructors and unknown sections are.
fn is_root(section: &Section) -> bool {
    const ORDINARY: [&str; 10] =
        [".text", ".rodata", ".data", ".bss", ".tdata", ".tbss", ".ltext", ".lrodata", ".ldata", ".lbss"];
    let mut suffixes = ORDINARY.iter().filter_map(|prefix| section.name.strip_prefix(prefix.as_bytes()));
    let is_ordinary = suffixes.any(|suffix| matches!(suffix, [] | [b'.', ..]));
    // The unwinder reaches a personality routine through its `DW.ref` pointer.
    !is_ordinary || section.has_flag(elf::SHF_GNU_RETAIN) || section.name.contains_str("DW.ref")
}

/// Whether the functions are all the code there is. After `strip -x`, static ones have no symbol.
fn has_only_padding_between(functions: &[Part], code: &[u8], machine: Machine) -> bool {
    let padding: &[u8] = match machine {
        elf::EM_X86_64 => b"\x00\x0f\x1f\x2e\x40\x44\x66\x80\x84\x90\xcc",
        elf::EM_AARCH64 => b"\x00\x03\x1f\x20\xd5",
        _ => return false,
    };
    let starts = functions.iter().map(|function| function.start as usize).chain([code.len()]);
    let ends = std::iter::once(0).chain(functions.iter().map(|function| function.end as usize));
    let is_padding = |gap: &[u8]| gap.iter().all(|byte| padding.contains(byte));
    ends.zip(starts).all(|(end, start)| code.get(end..start).is_some_and(is_padding))
}
