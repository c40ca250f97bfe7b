//! Decides whether code can observe the address of a constant, or only reads through it.
//!
//! `unnamed_addr` lets LLVM merge constants, but not duplicate them: a pointer to a string literal that one kernel
//! stores must compare equal in the next. So a constant is copied only if every use is one that this module recognizes.

use std::cell::OnceCell;

use foldhash::HashMap;
use itertools::Itertools;

use crate::global::{Global, Kind};
use crate::lex::{self, Token};

/// Name prefixes of functions that only read through their pointer arguments.
const READS_ALL_ARGUMENTS: [&str; 6] = [
    "llvm.memcpy.",
    "llvm.memmove.",
    "__assert_fail",
    "__assertfail",
    "__ockl_printf_append_string_n",
    "__ockl_fprintf_append_string_n",
];

/// Functions that only read through their first argument: a format string or an OpenMP source location.
const READS_FIRST_ARGUMENT: [&str; 6] =
    ["__kmpc_", "printf", "vprintf", "puts", "__llvm_omp_vprintf", "__nvvm_reflect"];

/// A longer chain of derived pointers counts as an observation.
const MAX_DERIVATION_DEPTH: u32 = 8;

/// Returns the identifier of each global whose address `user` may compare, store or pass on. Any use of a function
/// other than a direct call counts, and so does any use of a global for which `is_constant` is false.
pub(crate) fn find_observed_addresses<'text>(
    user: &Global<'text>,
    is_constant: impl Fn(&str) -> bool,
) -> Vec<&'text str> {
    let function = FunctionBody { text: user.value, uses_by_value: OnceCell::new() };
    let mut observed = Vec::new();
    let aliasee = user.options.iter().copied().filter(|_| user.kind == Kind::Alias);
    let texts = [user.qualifiers, user.value].into_iter().chain(aliasee);
    for line in texts.flat_map(str::lines).filter(|line| is_instruction(line)) {
        for (range, token) in line.contains('@').then(|| lex::tokenize(line)).into_iter().flatten() {
            let Token::Global(identifier) = token else { continue };
            let is_read = || {
                user.kind != Kind::Variable
                    && is_constant(identifier)
                    && function.is_read_only_use(line, range.start, 0)
            };
            if !line[range.end..].starts_with('(') && !is_read() {
                observed.push(identifier);
            }
        }
    }
    observed.into_iter().unique().collect()
}

pub(crate) fn is_instruction(line: &str) -> bool {
    !line.trim_ascii_start().starts_with("uselistorder") && !line.trim_ascii_start().starts_with("#dbg_")
}

struct FunctionBody<'text> {
    text: &'text str,
    /// The line and column of each use of a local value.
    uses_by_value: OnceCell<HashMap<&'text str, Vec<(&'text str, usize)>>>,
}

impl<'text> FunctionBody<'text> {
    /// `column` is the position in `line` of a pointer operand.
    fn is_read_only_use(&self, line: &str, column: usize, depth: u32) -> bool {
        let (result, instruction) = split_result(line);
        match instruction.trim_prefix("tail ").split(' ').next() {
            _ if line.contains("ptrtoint") || line.contains("ptrtoaddr") => false,
            Some("load") => true,
            Some("call") => is_read_only_argument(&line[..column]),
            Some("getelementptr" | "addrspacecast") if depth < MAX_DERIVATION_DEPTH => {
                let uses = self.uses_by_value.get_or_init(|| self.index_uses());
                let is_read =
                    |&(line, column): &(&str, usize)| self.is_read_only_use(line, column, depth + 1);
                result.is_some_and(|result| uses.get(result).into_iter().flatten().all(is_read))
            }
            _ => false,
        }
    }

    fn index_uses(&self) -> HashMap<&'text str, Vec<(&'text str, usize)>> {
        let mut uses = HashMap::<_, Vec<_>>::default();
        for line in self.text.lines().filter(|line| is_instruction(line)) {
            for (range, token) in lex::tokenize(line).skip(split_result(line).0.is_some().into()) {
                if let Token::Local(name) = token {
                    uses.entry(name).or_default().push((line, range.start));
                }
            }
        }
        uses
    }
}

/// Splits `%5 = load ...` into `5` and `load ...`.
fn split_result(line: &str) -> (Option<&str>, &str) {
    let line = line.trim_ascii_start();
    let assignment = line.strip_prefix('%').and_then(|rest| {
        let name = lex::parse_name(rest);
        Some((Some(name), rest[name.len()..].strip_prefix(" = ")?))
    });
    assignment.unwrap_or((None, line))
}

/// `prefix` is a call instruction up to one of its arguments.
fn is_read_only_argument(prefix: &str) -> bool {
    let Some((_, call)) = prefix.split_once('@') else { return false };
    let callee = lex::parse_name(call);
    let Some(earlier_arguments) = call[callee.len()..].strip_prefix('(') else { return false };
    let callee = callee.trim_matches('"');
    let is_callee = |name: &&str| callee == *name || name.ends_with('_') && callee.starts_with(name);
    READS_ALL_ARGUMENTS.iter().any(|prefix| callee.starts_with(prefix))
        || READS_FIRST_ARGUMENT.iter().any(is_callee) && !earlier_arguments.contains(',')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_observed(body: &str) -> bool {
        let text = format!("void @f(ptr %0) {{\n  {}\n}}", body.replace("; ", "\n  "));
        find_observed_addresses(&Global::parse_function(&text).unwrap(), |name| name == "c").contains(&"c")
    }

    #[test]
    fn reads_do_not_observe_an_address() {
        for body in [
            "%1 = load i32, ptr @c",
            "%1 = getelementptr i8, ptr @c, i64 %n; %2 = addrspacecast ptr %1 to ptr; %3 = load i8, ptr %2",
            "%1 = getelementptr i8, ptr @c, i64 %n; #dbg_value(ptr %1, !1); uselistorder ptr %1, { 1, 0 }",
            "call void @llvm.memcpy.p0.p0.i64(ptr %0, ptr @c, i64 8, i1 false)",
            "%1 = tail call i32 (ptr, ...) @printf(ptr noundef @c, i32 1)",
            "call void @\"__kmpc_barrier\"(ptr @c, i32 %1)",
        ] {
            assert!(!is_observed(body), "{body}");
        }
    }

    #[test]
    fn other_uses_observe_an_address() {
        for body in [
            "store ptr @c, ptr %0",
            "%1 = icmp eq ptr %0, @c",
            "ret ptr @c",
            "%1 = getelementptr i8, ptr @c, i64 %n; %2 = load i8, ptr %1; store ptr %1, ptr %0",
            "%1 = getelementptr i8, ptr %0, i64 ptrtoint (ptr @c to i64); %2 = load i8, ptr %1",
            "%1 = call i32 (ptr, ...) @printf(ptr @format, ptr @c)",
            "call void @printf_to_log(ptr @c)",
            "call void %0(ptr @c)",
            "%1 = getelementptr i8, ptr @c, i64 1; %2 = getelementptr i8, ptr %1, i64 1; ret ptr %2",
        ] {
            assert!(is_observed(body), "{body}");
        }
    }
}
