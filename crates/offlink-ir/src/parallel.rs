//! Trims a unit's internal copy of the OpenMP runtime's `__kmpc_parallel_*`.
//!
//! That function has a case for each number of arguments that a region may take, in three switches, and
//! is 90% of a typical unit. OpenMPOpt removes the cases that no caller needs, but only after it
//! has analysed them, which costs more than all the rest of the kernel.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::lex;

pub const PARALLEL_FUNCTIONS: [&str; 2] = ["__kmpc_parallel_51", "__kmpc_parallel_60"];
const COUNT_PARAMETER: usize = 8;

/// Returns the argument counts that `bodies` pass to `function`, if all their uses are calls with a constant.
pub(crate) fn find_argument_counts<'a>(function: &str, bodies: &[&'a str]) -> Option<HashSet<&'a str>> {
    let name = format!("@{function}");
    let parse_count = |after_name: &'a str| {
        let arguments = after_name.lines().next()?.strip_prefix('(')?;
        let argument = lex::split_top_level(arguments, b',').nth(COUNT_PARAMETER)?;
        argument.split(')').next()?.rsplit(' ').next().filter(|count| count.parse::<u64>().is_ok())
    };
    bodies.iter().flat_map(|body| body.split(&name).skip(1)).map(parse_count).collect()
}

/// Returns `body` without the cases that are not in `counts`. Only a block with one predecessor and an
/// unconditional branch is removed.
pub(crate) fn remove_unused_cases(body: &str, counts: &HashSet<&str>) -> String {
    // These directives index uses, some of which are about to be removed.
    let lines = body.lines().filter(|line| !line.starts_with("  uselistorder")).collect_vec();
    let (mut block, mut successors) = ("", HashMap::default());
    let line_blocks = Vec::from_iter(lines.iter().map(|&line| {
        let label = line.split_once(':').map(|(label, _)| label);
        block = label.filter(|label| label.parse::<u64>().is_ok()).unwrap_or(block);
        let target = line.strip_prefix("  br label %").and_then(|operands| operands.split(',').next());
        successors.extend(Some(block).zip(target));
        if line == "}" { "" } else { block }
    }));
    let label_users = lines.iter().filter(|line| line.contains("label %") || line.contains(" = phi "));
    let operands = label_users.flat_map(|line| line.split('%').skip(1));
    let use_counts = operands.filter_map(|text| text.split(|c: char| !c.is_ascii_digit()).next()).counts();

    let (mut removed_lines, mut removed_blocks) = (HashSet::default(), HashSet::default());
    let switch = format!("  switch i64 %{COUNT_PARAMETER}, ");
    for start in lines.iter().positions(|line| line.starts_with(&switch)) {
        let parse_case = |index: usize| lines.get(index)?.strip_prefix("    i64 ")?.split_once(", label %");
        let cases = (start + 1..).map_while(parse_case).zip(start + 1..);
        let (used, unused): (Vec<_>, Vec<_>) = cases.partition(|((count, _), _)| counts.contains(count));
        let exits = used.iter().filter_map(|((_, label), _)| successors.get(label)).collect_vec();
        for ((_, label), index) in unused {
            if use_counts[label] == 1 && successors.get(label).is_some_and(|exit| exits.contains(&exit)) {
                removed_lines.insert(index);
                removed_blocks.insert(label);
            }
        }
    }
    let is_kept =
        |&index: &_| !removed_lines.contains(&index) && !removed_blocks.contains(line_blocks[index]);
    (0..lines.len()).filter(is_kept).map(|index| lines[index]).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constant_counts_are_known() {
        let call = |count| {
            format!(
                "call void @f(ptr @a, i32 %1, i32 1, i32 -1, i32 -1, ptr @b, ptr null, ptr %2, {count}) #1\n"
            )
        };
        let (two, variable) = (call("i64 noundef 2"), call("i64 %3"));
        assert_eq!(find_argument_counts("f", &[&two, "ret void"]), Some(HashSet::from_iter(["2"])));
        assert_eq!(find_argument_counts("f", &[&two, &variable]), None);
        assert_eq!(find_argument_counts("f", &["store ptr @f, ptr %1"]), None);
    }

    #[test]
    fn case_referenced_by_phi_is_kept() {
        let body = |case, block| {
            format!(
                "{{\n  switch i64 %8, label %4 [\n    i64 1, label %1\n{case}    i64 3, label %3\n  ]\n\
                 1:\n  br label %4\n{block}3:\n  br label %4\n4:\n  %5 = phi i8 [ 0, %1 ], [ 1, %3 ]\n}}"
            )
        };
        let original = body("    i64 2, label %2\n", "2:\n  call void %6()\n  br label %4\n");
        assert_eq!(remove_unused_cases(&original, &HashSet::from_iter(["1"])), body("", ""));
    }
}
