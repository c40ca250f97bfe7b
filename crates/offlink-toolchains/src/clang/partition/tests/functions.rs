//! Functions that are units of their own.

use itertools::Itertools;
use offlink_formats::target::{Cpu, Device};
use offlink_ir::{Invariant, KernelUnit, UnitLinkage};

use super::case::{Case, copy_closure};

const TABLE: &str = "@table = global [2 x ptr] [ptr @f, ptr @g]
    function internal @f { costly }
    function @g { costly; fence seq_cst }
    kernel @dispatch { call void %0() }";

const SHARED_MEMORY: &str = "@table = global [2 x ptr] [ptr @f, ptr @g]
    @small = internal addrspace(3) global i8 undef, align 1
    @large = internal addrspace(3) global [5 x i32] undef, align 4
    @own = internal addrspace(3) global [3 x i8] undef, align 1
    @dynamic = external addrspace(3) global [0 x i8]
    function @f { costly; store i8 1, ptr addrspace(3) @small }
    function @g { costly; store i8 1, ptr addrspace(3) @large }
    kernel @dispatch { store i8 1, ptr addrspace(3) @own; store i8 1, ptr addrspace(3) @dynamic; call void %0() }
    kernel @plain { store i8 1, ptr addrspace(3) @large }";

fn extend(base: &str, lines: &str) -> Case {
    Case::new(&[format!("{base}\n{lines}").leak()])
}

fn select_device(device: Device, case: &Case) -> Case {
    Case { device: Some(device), ..case.clone() }
}

#[test]
fn costly_functions_whose_address_is_taken_are_units() {
    let case = Case::new(&[TABLE]);
    for device in [Device::Amdgpu, Device::Nvptx, Device::Cpu(Cpu::X86_64)] {
        select_device(device, &case).assert_units(&["f", "g", "dispatch", "table f? g?"]);
    }
    assert_eq!(case.plan_units().iter().map(|unit| unit.has_probe).collect_vec(), [true, true, false, false]);
    case.assert_violation(Invariant::CallWithinUnit, |_, units| units[0].has_probe = false);
    case.assert_violation(Invariant::SingleAddress, |program, units| {
        units[3] = copy_closure(program, "table")
    });
    Case::new(&[TABLE.replacen("costly", "", 1).leak()]).assert_units(&["dispatch table (f) (g)"]);
}

#[test]
fn a_direct_call_has_a_copy_and_the_address_is_shared() {
    let case = extend(TABLE, "kernel @both { call void @g(ptr %0); store ptr @g, ptr %0 }");
    case.assert_units(&["f", "g both", "dispatch", "table f? g?"]);
    let case = extend(
        TABLE,
        &format!("kernel @both {{ {}call void @g(ptr %0); store ptr @g, ptr %0 }}", "costly; ".repeat(7)),
    );
    case.assert_units(&["f", "g", "dispatch", "both g? (g)", "table f? g?"]);
    case.assert_violation(Invariant::CallWithinUnit, |program, units| {
        let root = units[3].members[0].id;
        let unit = KernelUnit::from_roots(program, &[root], |id, _| {
            if id == root { UnitLinkage::Exported } else { UnitLinkage::Declared }
        });
        units[3] = KernelUnit { links_functions: true, ..unit };
    });
}

#[test]
fn an_alias_stands_for_its_aliasee() {
    let case = extend(TABLE, "@other = alias void (ptr), ptr @g\nkernel @store { store ptr @other, ptr %0 }");
    case.assert_units(&["f", "g", "dispatch", "store g?", "table f? g?"]);
}

#[test]
fn a_devirtualized_caller_shares_a_unit_with_its_callee() {
    let case = Case { devirtualized: vec!["dispatch", "g"], ..Case::new(&[TABLE]) };
    case.assert_units(&["f", "g dispatch", "table f? g?"]);
}

#[test]
fn any_other_cause_to_merge_keeps_function_pointers_together() {
    let count_functions = |case: Case| case.plan_units().iter().filter(|unit| unit.links_functions).count();
    for lines in [
        "kernel @parent { store ptr @dispatch, ptr %0 }",
        "module asm \"nop\"",
        "@label = global ptr blockaddress(@g, %1)",
        "declare void @printf()\nkernel @print { call void @printf() }",
        "@__omp_offloading_k_kernel_environment = weak_odr constant i32 0\nkernel @__omp_offloading_k {}",
    ] {
        assert_eq!(count_functions(extend(TABLE, lines)), 0, "{lines}");
    }
    let wavefronts = [
        "attributes #0 = { \"target-features\"=\"+wavefrontsize32\" }",
        "attributes #0 = { \"target-features\"=\"+wavefrontsize64\" }",
    ];
    assert_eq!(count_functions(Case::new(&[TABLE, wavefronts[0]])), 4);
    assert_eq!(count_functions(Case::new(&[TABLE, wavefronts[0], wavefronts[1]])), 0);
    let native = extend(TABLE, "declare void @library()\nkernel @k { call void @library() }");
    assert_eq!(count_functions(Case { native_definitions: vec!["library"], ..native }), 0);
    assert_eq!(count_functions(Case { is_per_object: true, ..Case::new(&[TABLE]) }), 0);
}

#[test]
fn amdgpu_units_agree_on_the_addresses_of_shared_memory() {
    let case = Case::new(&[SHARED_MEMORY]);
    case.assert_units(&[
        "f small?",
        "g large?",
        "dispatch large? small? own? dynamic?",
        "plain (large)",
        "table f? g?",
    ]);
    let units = case.plan_units();
    let addresses =
        units.iter().map(|unit| unit.fixed_variables.iter().map(|fixed| fixed.address).collect_vec());
    assert_eq!(addresses.collect_vec(), [vec![20], vec![0], vec![0, 20, 24], vec![], vec![]]);
    assert_eq!(units[2].frames[0].size, 27);

    let corruptions: [fn(&mut Vec<KernelUnit>); 6] = [
        |units| units[0].fixed_variables[0].address = 21,
        |units| units[2].fixed_variables[2].address = 16,
        |units| units[2].frames[0].size = 26,
        |units| units[2].frames.clear(),
        |units| units[2].fixed_variables.truncate(2),
        |units| units[1].fixed_variables.clear(),
    ];
    for corrupt in corruptions {
        case.assert_violation(Invariant::SharedMemoryLayout, |_, units| corrupt(units));
    }
}

#[test]
fn shared_memory_that_cannot_be_fixed_keeps_function_pointers_together() {
    for (old, new) in [
        ("(3) @small }", "(3) @dynamic }"),
        ("global [5 x i32]", "global i128"),
        ("global [3 x i8]", "global i128"),
    ] {
        let units = Case::new(&[SHARED_MEMORY.replace(old, new).leak()]).plan_units();
        assert!(!units.iter().any(|unit| unit.links_functions), "{new}");
    }
}

#[test]
fn nvptx_shared_memory_that_a_callee_uses_has_one_definition() {
    let case = select_device(Device::Nvptx, &Case::new(&[SHARED_MEMORY]));
    case.assert_units(&[
        "f (small)",
        "g large?",
        "dispatch (own) dynamic?",
        "plain large?",
        "table large f? g?",
    ]);
    case.assert_violation(Invariant::SharedMemoryLayout, |program, units| {
        units[3] = copy_closure(program, "plain")
    });
}

#[test]
fn a_large_callee_is_a_unit_only_if_its_callers_lose_nothing() {
    const CALLERS: &str =
        "kernel @a { call void @helper(ptr %0) }\nkernel @b { call void @helper(ptr null) }";
    let (case, together) =
        (extend(CALLERS, "noinline @helper { costly; store i8 1, ptr %0 }"), ["a b (helper)"]);
    select_device(Device::Nvptx, &case).assert_units(&["a helper?", "b helper?", "helper"]);
    case.assert_units(&together);
    for (callers, helper) in [
        (CALLERS, "function @helper { costly; store i8 1, ptr %0 }"),
        (CALLERS, "noinline @helper { costly; %1 = load i8, ptr %0 }"),
        (&CALLERS.replace("ptr %0", "ptr null"), "noinline @helper { costly; store i8 1, ptr %0 }"),
        (&CALLERS.replace("call void", "%1 = call i32"), "noinline @helper { costly; store i8 1, ptr %0 }"),
    ] {
        select_device(Device::Nvptx, &extend(callers, helper)).assert_units(&together);
    }
    let chain = extend(
        CALLERS,
        "noinline @helper { costly; store i8 1, ptr %0; call void @inner(ptr %0) }
        noinline @inner { costly; store i8 2, ptr %0 }",
    );
    select_device(Device::Nvptx, &chain).assert_units(&["a helper?", "b helper?", "helper (inner)"]);
    select_device(Device::Cpu(Cpu::X86_64), &chain).assert_units(&[
        "a helper?",
        "b helper?",
        "helper inner?",
        "inner",
    ]);
}
