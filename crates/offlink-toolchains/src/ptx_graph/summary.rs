//! The symbol graph of one module of PTX.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::ptx_module::{self, Item, ItemKind, Statement, list_statements, split_tokens};
use offlink_formats::symbol::Binding;
use offlink_jobs::key::{Digest, key};
use serde::{Deserialize, Serialize};

/// Name prefixes of the read-only data that the compiler generates. So is each name with a `$`, unless it is
/// mangled: LLVM gives such names to the parts of a variable that it splits.
const ANONYMOUS_PREFIXES: [&str; 4] = ["__cudart_", "__const", "__unnamed", "constinit"];

/// Name prefixes of the labels and variables that are numbered through a module.
const NUMBERED_PREFIXES: [&str; 3] = ["$L__", "__local_depot", "prototype_"];

/// The instructions whose result is an address if an operand is.
const ADDRESS_ARITHMETIC: [&str; 8] = ["add", "cvt", "cvta", "mad", "mov", "or", "selp", "sub"];

/// The symbols of a module. The error says what offlink does not understand in it.
pub type Summary = Result<Vec<Symbol>, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    pub kind: ItemKind,
    /// `None` for a local symbol.
    pub binding: Option<Binding>,
    /// Indices in the same summary.
    pub references: Vec<usize>,
    /// Those of `references` that are variables whose address it uses for more than to load from.
    pub escaping_variables: Vec<usize>,
    /// Whether it takes the address of a function, or calls one through a pointer.
    pub uses_function_pointers: bool,
    pub is_in_constant_bank: bool,
    /// It is equal for two modules' copies of an inline function only if they are interchangeable.
    pub digest: Digest,
    /// The length of its PTX.
    pub cost: u64,
}

/// Whether `name` is a literal or a table of the compiler's, of which each group may have a copy.
pub fn is_anonymous(name: &str) -> bool {
    name.contains('$') && !name.starts_with("_Z")
        || ANONYMOUS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// `module` has no comments.
pub fn summarize_module(module: &str) -> Summary {
    Ok(summarize_items(&ptx_module::parse_items(module).map_err(|error| error.to_string())?))
}

pub fn summarize_items(items: &[Item]) -> Vec<Symbol> {
    let indices: HashMap<_, _> = items.iter().enumerate().map(|(index, item)| (item.name, index)).collect();
    let summarize_item = |item: &Item| {
        let references =
            split_tokens(item.body).filter_map(|token| indices.get(token).copied()).unique().collect_vec();
        let find_kind = |token: &str| indices.get(token).map(|&index| items[index].kind);
        let is_function = |token: &str| find_kind(token) == Some(ItemKind::Function);
        let is_variable = |token: &str| find_kind(token) == Some(ItemKind::Variable) && !is_anonymous(token);
        let variables = references.iter().map(|&index| items[index].name).filter(|name| is_variable(name));
        let (uses_function_pointers, escaping) = match item.kind {
            ItemKind::Kernel | ItemKind::Function => {
                let statements = list_statements(item.body).collect_vec();
                let escaping = variables.filter(|variable| has_escaping_address(&statements, variable));
                (
                    statements.iter().any(|statement| uses_function_pointer(statement, is_function)),
                    escaping.collect_vec(),
                )
            }
            _ => (split_tokens(item.body).any(is_function), variables.collect()),
        };
        // The name of a local symbol says nothing of its contents.
        let locals = references.iter().map(|&index| &items[index]).filter(|other| other.binding.is_none());
        Symbol {
            name: item.name.to_owned(),
            kind: item.kind,
            binding: item.binding,
            escaping_variables: escaping.into_iter().map(|name| indices[name]).collect(),
            uses_function_pointers,
            is_in_constant_bank: item.text.starts_with(".const"),
            digest: key("ptx symbol", &[item].into_iter().chain(locals).map(digest_item).collect_vec()),
            cost: item.body.len() as u64,
            references,
        }
    };
    items.iter().map(summarize_item).collect()
}

fn uses_function_pointer(statement: &Statement, is_function: impl Fn(&str) -> bool) -> bool {
    match statement.opcode.split('.').next() {
        Some("call") => {
            !split_tokens(ptx_module::skip_result(statement.operands)).next().is_some_and(is_function)
        }
        _ => split_tokens(statement.operands).any(is_function),
    }
}

/// Follows the address of `variable` through the registers of a function, whatever the order of its `statements`.
fn has_escaping_address(statements: &[Statement], variable: &str) -> bool {
    let mut holders = HashSet::from_iter([variable]);
    loop {
        let holder_count = holders.len();
        for Statement { opcode, operands } in
            statements.iter().filter(|statement| !statement.opcode.starts_with('.'))
        {
            let (destination, sources) = operands.split_once(',').unwrap_or((operands, ""));
            let holds_address = |text: &str| split_tokens(text).any(|token| holders.contains(token));
            match opcode.split('.').next().unwrap_or_default() {
                "ld" | "ldu" if !opcode.contains(".volatile") => {}
                name if ADDRESS_ARITHMETIC.contains(&name) && holds_address(sources) => {
                    holders.extend(split_tokens(destination))
                }
                name if !ADDRESS_ARITHMETIC.contains(&name) && holds_address(operands) => return true,
                _ => {}
            }
        }
        if holders.len() == holder_count {
            return false;
        }
    }
}

/// Ignores source positions, and the numbers that depend on the rest of the module.
fn digest_item(item: &Item) -> Digest {
    let mut numbers = HashMap::default();
    let mut text = String::with_capacity(item.text.len());
    for line in item.text.lines().filter(|line| !line.trim_start().starts_with(".loc")) {
        let mut rest = line;
        for token in split_tokens(line).filter(|token| {
            is_anonymous(token) || NUMBERED_PREFIXES.iter().any(|prefix| token.starts_with(prefix))
        }) {
            let (before, after) = rest.split_once(token).unwrap_or((rest, ""));
            let count = numbers.len();
            text.extend([before, "#", &numbers.entry(token).or_insert(count).to_string()]);
            rest = after;
        }
        text += rest;
    }
    key("ptx item", &text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarize_function(body: &str) -> Symbol {
        let module = format!(".global .u32 v;\n.extern .func g\n;\n.visible .func f()\n{{\n{body}\n}}\n");
        summarize_module(&module).unwrap().pop().unwrap()
    }

    #[test]
    fn a_variable_escapes_unless_it_is_only_loaded() {
        let address = "mov.u64 %rd1, v; cvta.global.u64 %rd2, %rd1; add.s64 %rd3, %rd2, %rd9;";
        for (statement, expected) in [
            ("ld.u32 %r1, [%rd3+4]; st.u32 [%rd9], %r1;", false),
            ("st.u32 [%rd3], %r1;", true),
            ("st.param.b64 [param0+0], %rd2;", true),
            ("atom.add.u32 %r1, [%rd3], 1;", true),
            ("setp.eq.s64 %p1, %rd2, %rd8;", true),
            ("ld.volatile.global.u32 %r1, [v];", true),
        ] {
            for body in
                [format!("{address} {statement}"), format!("$L__BB0_1: {statement} {address} bra $L__BB0_1;")]
            {
                assert_eq!(!summarize_function(&body).escaping_variables.is_empty(), expected, "{body}");
            }
        }
    }

    #[test]
    fn only_a_direct_call_uses_no_function_pointer() {
        for (body, expected) in [
            ("call.uni (r), g, (p);", false),
            ("call.uni g, ();", false),
            ("call (r), %rd1, (p), prototype_0;", true),
            ("mov.u64 %rd1, g;", true),
        ] {
            assert_eq!(summarize_function(body).uses_function_pointers, expected, "{body}");
        }
    }

    #[test]
    fn a_digest_ignores_label_numbers_and_not_code() {
        let digest_loop = |label, step| {
            summarize_function(&format!("{label}:\nadd.s32 %r1, %r1, {step};\nbra {label};")).digest
        };
        assert_eq!(digest_loop("$L__BB1_2", 1), digest_loop("$L__BB7_2", 1));
        assert_ne!(digest_loop("$L__BB1_2", 1), digest_loop("$L__BB1_2", -1));
    }
}
