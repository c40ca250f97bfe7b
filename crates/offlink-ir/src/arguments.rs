//! Finds what interprocedural optimization could gain from the arguments of a call.
//!
//! A function that is compiled apart from its callers loses the propagation of a constant that every caller passes,
//! the removal of an unused parameter or result, and the promotion of a pointer to the few values that it points to.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::global::Global;
use crate::lex::{self, Token};
use crate::module::Module;

/// LLVM does not promote a pointer through which more elements are loaded.
const MAX_PROMOTED_ELEMENT_COUNT: usize = 3;

/// A result counts as unused if so many lines after its call do not use it.
const MAX_USE_DISTANCE: usize = 1_000;

/// The arguments of all calls from one function to another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub callee: usize,
    pub arguments: Arguments,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Arguments {
    /// For each parameter, a hash of the constant that every call passes, if there is one.
    constants: Vec<Option<u8>>,
    is_result_unused: bool,
}

impl Arguments {
    /// `text` follows the opening parenthesis.
    fn parse(text: &str, is_result_unused: bool) -> Self {
        let hash_constant = |argument: &str| match argument.rsplit(' ').next()? {
            // The name of a local constant differs between modules, so all addresses count as equal.
            _ if argument.contains('@') => Some(0),
            value if value.starts_with('%') || value.is_empty() => None,
            value => Some(blake3::hash(value.as_bytes()).as_bytes()[0]),
        };
        let list = text.rsplit_once(')').map_or(text, |(list, _)| list);
        Self { constants: lex::split_top_level(list, b',').map(hash_constant).collect(), is_result_unused }
    }

    pub fn intersect(self, other: &Self) -> Self {
        let pairs = self.constants.into_iter().zip(&other.constants);
        let constants = pairs.map(|(own, other)| own.filter(|_| own == *other)).collect();
        Self { constants, is_result_unused: self.is_result_unused && other.is_result_unused }
    }

    /// Whether a callee that has only these calls can be simplified.
    pub fn allows_specialization(&self) -> bool {
        self.is_result_unused || self.constants.iter().any(Option::is_some)
    }
}

/// Returns the direct calls of `function`, except those to intrinsics.
pub(crate) fn list_calls(module: &Module, function: &Global) -> Vec<Call> {
    let mut calls = IndexMap::<_, Arguments, foldhash::fast::RandomState>::default();
    for start in memchr::memchr_iter(b'@', function.value.as_bytes()) {
        let (identifier, text) =
            (lex::parse_name(&function.value[start + 1..]), &function.value[start + 1..]);
        if !identifier.starts_with("llvm.")
            && let Some(list) = text[identifier.len()..].strip_prefix('(')
            && let Some(callee) = module.find_index(identifier)
        {
            let (list, later_lines) = list.split_once('\n').unwrap_or_default();
            let line = function.value[..start].rsplit('\n').next().unwrap_or_default();
            let result = line.strip_prefix("  %").map(lex::parse_name);
            let is_unused =
                |result| !later_lines.lines().take(MAX_USE_DISTANCE).any(|line| has_use(line, result));
            let arguments = Arguments::parse(list, result.is_some_and(is_unused));
            let earlier = calls.entry(callee).or_insert_with(|| arguments.clone());
            *earlier = arguments.intersect(earlier);
        }
    }
    calls.into_iter().map(|(callee, arguments)| Call { callee, arguments }).collect()
}

fn has_use(line: &str, value: &str) -> bool {
    line.contains(value) && lex::tokenize(line).any(|(_, token)| token == Token::Local(value))
}

/// An unused parameter is removed. A pointer is too, unless it is stored, indexed by a variable, or has many fields.
pub(crate) fn has_removable_parameter(function: &Global) -> bool {
    let is_removable = |parameter: &str| {
        let value = parameter.rsplit(" %").next().unwrap_or_default();
        let uses = function.value.lines().filter(|line| has_use(line, value)).collect_vec();
        let indices = uses.iter().filter(|line| line.contains(" = getelementptr "));
        let indices =
            indices.filter_map(|line| Some(line.split_once(&format!(" %{value},"))?.1)).collect_vec();
        let is_stored = !parameter.contains("byval(") && uses.iter().any(|line| line.starts_with("  store "));
        let is_indexed = indices.iter().any(|index| index.contains('%'));
        let has_few_fields = !is_stored && !is_indexed && indices.len() <= MAX_PROMOTED_ELEMENT_COUNT;
        uses.is_empty() || parameter.starts_with("ptr ") && has_few_fields
    };
    let parameters = lex::split_top_level(function.split_header().parameters, b',');
    parameters.filter(|parameter| parameter.contains(" %")).any(is_removable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_constant_only_if_every_call_passes_it() {
        let has_constant = |calls: &[&str]| {
            let arguments = calls.iter().map(|call| Arguments::parse(call, false));
            arguments.reduce(|all, next| all.intersect(&next)).unwrap().allows_specialization()
        };
        assert!(!has_constant(&[") #1"]));
        assert!(!has_constant(&["ptr dereferenceable(8) %1, i32 %2) #1, !dbg !3"]));
        assert!(!has_constant(&["ptr %1, i32 1)", "ptr %1, i32 2)"]));
        assert!(!has_constant(&["i32 1, i32 %1)", "i32 %1, i32 1)"]));
        assert!(has_constant(&["ptr %1, i32 noundef 1)", "ptr %2, i32 1) #2"]));
        assert!(has_constant(&["ptr @a)", "ptr addrspacecast (ptr addrspace(1) @b to ptr))"]));
    }

    #[test]
    fn a_parameter_is_removable_if_it_is_unused_or_points_to_few_fields() {
        let is_removable = |parameters: &str, body: &str| {
            let text = format!("void @f({parameters}) #0 {{\n  {}\n}}", body.replace("; ", "\n  "));
            has_removable_parameter(&Global::parse_function(&text).unwrap())
        };
        let field = "%2 = getelementptr i8, ptr %0, i64 4; ";
        assert!(is_removable("ptr %0", "%1 = load i32, ptr %0"));
        assert!(is_removable("ptr %0", field));
        assert!(is_removable("ptr byval(i32) %0", "store i32 1, ptr %0"));
        assert!(is_removable("ptr %0, ptr %1", "store i32 1, ptr %0"));
        assert!(is_removable("i32 %0", "store i32 %01, ptr null"));
        assert!(!is_removable("i32 %0, ...", "ret i32 %0"));
        assert!(!is_removable("ptr noundef %0", "store i32 1, ptr %0"));
        assert!(!is_removable("ptr %0, i64 %1", "%2 = getelementptr i8, ptr %0, i64 %1"));
        assert!(!is_removable("ptr %0", &field.repeat(4)));
    }
}
