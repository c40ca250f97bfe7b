//! Which kernels share a unit for the sake of cost.

use itertools::Itertools;
use offlink_formats::target::{Cpu, Device};

use super::case::Case;

/// `format_body` gets the index of each kernel.
fn create_case(functions: &str, kernel_count: usize, format_body: impl Fn(usize) -> String) -> Case {
    let mut kernels = (0..kernel_count).map(|index| format!("kernel @k{index} {{ {} }}", format_body(index)));
    Case::new(&[format!("{functions}\n{}", kernels.join("\n")).leak()])
}

fn format_store(index: usize) -> String {
    format!("store i32 {index}, ptr %0")
}

fn count_units(case: &Case) -> usize {
    case.plan_units().len()
}

#[test]
fn many_distinct_tiny_kernels_share_units_on_a_gpu() {
    let case = create_case("", 8, format_store);
    assert_eq!(count_units(&case), 1);
    assert_eq!(count_units(&Case { device: Some(Device::Cpu(Cpu::X86_64)), ..case }), 8);
    assert_eq!(count_units(&create_case("", 7, format_store)), 7);
    assert_eq!(count_units(&create_case("", 8, |_| format_store(0))), 8);
    assert!((5..=10).contains(&count_units(&create_case("", 200, format_store))));
}

#[test]
fn a_large_callee_is_repeated_only_for_several_times_its_cost_in_kernels() {
    let helper = "noinline @helper { costly }";
    let format_call = |index| format!("call void @helper(ptr %0); {}", format_store(index));
    assert_eq!(count_units(&create_case(helper, 2, format_call)), 1);
    assert_eq!(count_units(&create_case(helper, 400, format_call)), 1);
    let large = create_case(helper, 48, |index| format!("costly; {}", format_call(index)));
    let unit_count = count_units(&large);
    assert!((3..=7).contains(&unit_count), "{unit_count}");
    assert!(count_units(&Case { stock_partition_count: 8, ..large }) > unit_count);
    let huge = create_case(helper, 3, |index| format!("{}{}", "costly; ".repeat(7), format_call(index)));
    assert_eq!(count_units(&huge), 3);
}

#[test]
fn kernels_are_grouped_by_the_callee_that_they_share() {
    let helpers = "noinline @helper0 { costly }\nnoinline @helper1 { costly }";
    let case = create_case(helpers, 4, |index| format!("call void @helper{}(ptr %0)", index % 2));
    case.assert_units(&["k0 k2 (helper0)", "k1 k3 (helper1)"]);
}

#[test]
fn an_edit_moves_no_boundary() {
    let list_sizes = |edited: usize| {
        let case = create_case("", 200, |index| format_store(if index == 77 { edited } else { index }));
        case.plan_units().iter().map(|unit| unit.members.len()).collect_vec()
    };
    assert_eq!(list_sizes(1000), list_sizes(123_456));
}
