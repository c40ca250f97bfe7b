//! The size and alignment of a type, in the data layout that LLVM has for AMDGPU.

use serde::{Deserialize, Serialize};

use crate::lex;

/// The limit on the nesting of unnamed types. Named types are computed in order of dependency.
const MAX_DEPTH: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The allocation size, which includes the trailing padding.
    pub size: u64,
    pub alignment: u64,
}

type FindNamedLayout<'a> = &'a dyn Fn(&str) -> Option<Layout>;

/// Returns `None` for a type whose layout is unknown, or differs between releases of LLVM.
pub(crate) fn compute_layout(ty: &str, find_named: FindNamedLayout) -> Option<Layout> {
    compute_nested_layout(ty, find_named, 0)
}

fn compute_nested_layout(ty: &str, find_named: FindNamedLayout, depth: u32) -> Option<Layout> {
    let ty = (depth < MAX_DEPTH).then_some(ty.trim())?;
    let compute = |ty: &str| compute_nested_layout(ty, find_named, depth + 1);
    let compute_sequence = |text: &str| {
        let (count, element) = text.split_once(" x ")?;
        let element = compute(element)?;
        Some(Layout { size: element.size.checked_mul(count.parse().ok()?)?, ..element })
    };
    let compute_struct = |fields: &str, is_packed: bool| {
        let mut layout = Layout { size: 0, alignment: 1 };
        for field in lex::split_top_level(fields, b',').filter(|field| !field.is_empty()) {
            let Layout { size, alignment } = compute(field)?;
            let alignment = if is_packed { 1 } else { alignment };
            layout.size = layout.size.checked_next_multiple_of(alignment)?.checked_add(size)?;
            layout.alignment = layout.alignment.max(alignment);
        }
        Some(Layout { size: layout.size.checked_next_multiple_of(layout.alignment)?, ..layout })
    };
    let size = match ty {
        _ if let Some(name) = ty.strip_prefix('%') => return find_named(name),
        _ if let Some(fields) = ty.strip_circumfix("<{", "}>") => return compute_struct(fields, true),
        _ if let Some(fields) = ty.strip_circumfix('{', '}') => return compute_struct(fields, false),
        _ if let Some(array) = ty.strip_circumfix('[', ']') => return compute_sequence(array),
        _ if let Some(vector) = ty.strip_circumfix('<', '>') => {
            compute_sequence(vector).filter(|_| !vector.ends_with(" i1"))?.size.checked_next_power_of_two()?
        }
        "i1" | "i8" => 1,
        "i16" | "half" | "bfloat" => 2,
        "i32" | "float" | "ptr addrspace(3)" | "ptr addrspace(5)" => 4,
        "i64" | "double" | "ptr" | "ptr addrspace(1)" | "ptr addrspace(4)" => 8,
        _ => return None,
    };
    Some(Layout { size, alignment: size })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_match_llvm() {
        let find_named = |name: &str| (name == "pair").then_some(Layout { size: 16, alignment: 8 });
        for (ty, expected) in [
            ("[0 x float]", Some((0, 4))),
            ("{}", Some((0, 1))),
            ("{ i8, double, i16 }", Some((24, 8))),
            ("<{ i8, double, [3 x i16] }>", Some((15, 1))),
            ("[2 x [3 x { i8, %pair }]]", Some((144, 8))),
            ("{ i8, <3 x float>, ptr addrspace(3) }", Some((48, 16))),
            ("<16 x i1>", None),
            ("i128", None),
            ("%unknown", None),
            ("[18446744073709551615 x i64]", None),
        ] {
            let actual = compute_layout(ty, &find_named).map(|layout| (layout.size, layout.alignment));
            assert_eq!(actual, expected, "{ty}");
        }
    }
}
