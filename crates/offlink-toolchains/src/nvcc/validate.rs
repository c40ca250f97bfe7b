//! Validates the PTX of all groups against their plan, because NVVM folds or copies a variable without a message.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::names::format_symbol_name;
use offlink_formats::ptx_module::{Item, ItemKind, split_tokens};
use offlink_formats::symbol::Binding;

use super::planner::{Group, VariableRole};

/// `modules` has the output of each of `groups`. The error is the first violation.
pub fn validate_groups(groups: &[Group], modules: &[Vec<Item>]) -> Result<(), String> {
    let planned: HashSet<_> = groups.iter().flat_map(|group| group.variables.keys()).collect();
    let mut visible_names = HashSet::default();
    for (group, items) in groups.iter().zip(modules) {
        let kernels = items.iter().filter(|item| item.kind == ItemKind::Kernel).map(|item| item.name);
        if !kernels.sorted().eq(group.kernels.iter().copied()) {
            return Err("NVVM has compiled other kernels than it was asked for".to_owned());
        }
        let variables = items.iter().filter(|item| item.kind == ItemKind::Variable);
        let bindings: HashMap<_, _> = variables.map(|item| (item.name, item.binding)).collect();
        let report = |action: &str, name: Option<&str>| match name {
            Some(name) => Err(format!("NVVM has {action} {}", format_symbol_name(name.as_bytes()))),
            None => Ok(()),
        };
        let named = group.variables.iter().filter(|(_, role)| **role == VariableRole::Named);
        report("folded", named.map(|(name, _)| *name).find(|name| !bindings.contains_key(name)))?;
        let undefined = bindings.iter().filter(|(_, binding)| **binding == Some(Binding::Undefined));
        report("not defined", undefined.map(|(name, _)| *name).min())?;
        let visible = bindings.iter().filter(|(_, binding)| binding.is_some()).map(|(name, _)| *name);
        report("copied", visible.filter(|name| !visible_names.insert(*name)).min())?;

        let is_foreign = |name: &&str| {
            bindings.contains_key(name) && planned.contains(name) && !group.variables.contains_key(name)
        };
        if bindings.keys().any(is_foreign) {
            let code = items.iter().filter(|item| item.is_code());
            report("copied", code.flat_map(|item| split_tokens(item.body)).find(is_foreign))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use offlink_formats::ptx_module::parse_items;

    use super::VariableRole::{Internal, Named};
    use super::*;

    /// Each group has one kernel that reads `v`, after the given text.
    fn validate(groups: [(Option<VariableRole>, &str); 2]) -> Result<(), String> {
        let create_group = |(role, _): (Option<_>, _)| Group {
            kernels: ["k"].into(),
            modules: [0].into(),
            primary_module: 0,
            variables: role.into_iter().map(|role| ("v", role)).collect(),
            merge_reason: None,
            cost: 0,
        };
        let texts =
            groups.map(|(_, text)| format!("{text}\n.visible .entry k()\n{{\nld.u32 %r1, [v];\n}}\n"));
        validate_groups(&groups.map(create_group), &texts.each_ref().map(|text| parse_items(text).unwrap()))
    }

    const LOCAL: &str = ".global .u32 v = 3;";
    const VISIBLE: &str = ".visible .global .u32 v = 3;";

    #[test]
    fn a_read_only_variable_may_be_copied_or_folded() {
        for text in [LOCAL, ""] {
            assert_eq!(validate([(Some(Internal), LOCAL), (Some(Internal), text)]), Ok(()));
        }
    }

    #[test]
    fn a_folded_undefined_or_copied_variable_is_a_violation() {
        for (other, action) in [
            ((Some(Named), ""), "folded"),
            ((Some(Internal), ".extern .global .u32 v;"), "not defined"),
            ((Some(Internal), VISIBLE), "copied"),
            ((None, LOCAL), "copied"),
        ] {
            assert_eq!(validate([(Some(Named), VISIBLE), other]), Err(format!("NVVM has {action} `v`")));
        }
    }
}
