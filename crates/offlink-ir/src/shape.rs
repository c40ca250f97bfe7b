//! Separates a global's operations from its constants, to compare copies that were compiled separately.

use crate::global::Kind;
use crate::module::Module;

#[derive(Default)]
pub struct Shape<'text> {
    /// Opcodes, types and operands, without numbers, names of globals and metadata.
    pub operations: Vec<&'text str>,
    pub constants: Vec<&'text str>,
    /// These record most compiler options, though not the difference between `-O1`, `-O2` and `-O3`.
    pub attributes: Vec<&'text str>,
}

impl<'text> Module<'text> {
    pub fn read_shape(&self, index: usize) -> Shape<'text> {
        let global = &self.globals[index];
        if global.kind == Kind::Variable {
            let constants = Vec::from_iter(Some(global.value).filter(|value| !value.contains('@')));
            return Shape { constants, ..Shape::default() };
        }
        let instructions = global.value.lines().skip(1).filter(|line| crate::address::is_instruction(line));
        let words = instructions.flat_map(|line| {
            let end = [", !", " #", ";"].iter().filter_map(|suffix| line.find(suffix)).min();
            line[..end.unwrap_or(line.len())].split([' ', ',', '(', ')', '[', ']', '<', '>'])
        });
        let (constants, operations) =
            (words.filter(|word| !word.is_empty() && !word.starts_with(['@', '!']))).partition(|word| {
                word.starts_with(|first: char| first.is_ascii_digit() || first == '-') && !word.ends_with(':')
            });
        Shape { operations, constants, attributes: self.list_attribute_groups(global).collect() }
    }
}
