//! Which symbols are copied, owned or merged.

use offlink_formats::target::{Cpu, Device};
use offlink_ir::{Invariant, SymbolId};

use super::case::{Case, copy_closure};
use crate::clang::partition::options::KernelDisposition::{Discard, Stub};

const COUNTER: &str = "@n = internal global i32 0
    function internal @count { store i32 1, ptr @n }
    kernel @a { call void @count() }
    kernel @b { call void @count(); call void @count() }";

#[test]
fn functions_are_copied_and_state_has_one_owner() {
    let case = Case::new(&[COUNTER]);
    case.assert_units(&["a (count) n?", "b (count) n?", "n"]);
    case.assert_copies_violate(Invariant::SingleState, &["a", "b"]);
    case.assert_violation(Invariant::SingleState, |program, units| units[0] = copy_closure(program, "a"));
    case.assert_violation(Invariant::SingleExport, |_, units| _ = units.pop());
    case.assert_violation(Invariant::SingleExport, |program, units| units.push(copy_closure(program, "a")));
    Case { is_per_object: true, ..case }.assert_units(&["a b (count) (n)"]);
}

#[test]
fn a_dead_kernel_is_discarded_or_a_stub_unless_something_refers_to_it() {
    let with_dead = |disposition, module| Case { dead: vec![("b", disposition)], ..Case::new(&[module]) };
    with_dead(Discard, COUNTER).assert_units(&["a (count) (n)"]);
    with_dead(Stub, COUNTER).assert_units(&["a (count) (n)", "b!"]);
    let referenced = Case { native_references: vec!["b"], ..with_dead(Discard, COUNTER) };
    referenced.assert_units(&["a (count) n?", "b (count) n?", "n"]);
    with_dead(Discard, "kernel @b {}").assert_units(&[""]);
    let used = "@llvm.used = appending global [1 x ptr] [ptr @b], section \"llvm.metadata\"\nkernel @b {}";
    with_dead(Discard, used).assert_units(&["b"]);
    let stored = "kernel @a { store ptr @b, ptr %0 }\nkernel @b {}\nkernel @c { fence seq_cst }";
    with_dead(Discard, stored).assert_units(&["c", "a b"]);
}

#[test]
fn the_variables_that_the_host_can_find_are_exported() {
    Case::new(&["@visible = global i32 0
        @hidden = hidden global i32 0
        @written = hidden externally_initialized constant i32 0
        @used = hidden global i32 0
        @omitted = linkonce_odr unnamed_addr constant i32 0
        @also_omitted = linkonce_odr local_unnamed_addr constant i32 0
        @mutable = linkonce_odr local_unnamed_addr global i32 0
        @compared = linkonce_odr constant i32 0
        @tile = addrspace(3) global i32 undef
        @llvm.used = appending global [1 x ptr] [ptr @used], section \"llvm.metadata\"
        kernel @k { %1 = load i32, ptr @written }"])
    .assert_units(&["k written?", "visible written used mutable compared"]);
    Case { native_references: vec!["hidden"], ..Case::new(&["@hidden = hidden global i32 0"]) }
        .assert_units(&["hidden"]);
}

#[test]
fn a_constant_is_copied_only_if_its_address_is_never_observed() {
    let case = Case::new(&["@read = private unnamed_addr constant i32 1
        @stored = private unnamed_addr constant i32 2
        kernel @a { %1 = load i32, ptr @read; store ptr @stored, ptr %0 }
        kernel @b { %1 = load i32, ptr @read; %2 = icmp eq ptr %0, @stored }"]);
    case.assert_units(&["a (read) stored=", "b (read) stored=", "stored"]);
    case.assert_copies_violate(Invariant::SingleAddress, &["a", "b"]);
    case.assert_violation(Invariant::SingleAddress, |program, units| units[0] = copy_closure(program, "a"));

    let bank = Case::new(&["@c = private unnamed_addr addrspace(4) constant i32 1
        kernel @a { %1 = load i32, ptr addrspace(4) @c }
        kernel @b { %1 = load i8, ptr addrspace(4) @c }"]);
    bank.assert_units(&["a (c)", "b (c)"]);
    Case { device: Some(Device::Nvptx), ..bank }.assert_units(&["a c=", "b c=", "c"]);
}

#[test]
fn a_variable_that_an_initializer_points_to_has_an_owner() {
    let module =
        "@n = internal global i32 0\n@p = internal constant ptr @n\nkernel @a { store ptr @p, ptr %0 }";
    Case::new(&[module]).assert_units(&["a p= n?", "n p"]);
    Case::new(&["@0 = private unnamed_addr constant [1 x i8] zeroinitializer
        @ident = private unnamed_addr constant %struct.ident_t { ptr @0 }
        %struct.ident_t = type { ptr }
        declare void @__kmpc_barrier(ptr)
        kernel @a { call void @__kmpc_barrier(ptr @ident) }
        kernel @b { call void @__kmpc_barrier(ptr @ident); fence seq_cst }"])
    .assert_units(&["a __kmpc_barrier? (ident) ()", "b __kmpc_barrier? (ident) ()"]);
}

#[test]
fn state_behind_a_virtual_call_exists_once() {
    let case = Case::new(&["@n = internal global i32 0
        @vtable = internal constant ptr @put
        function internal @put { store i32 1, ptr @n }
        kernel @work { store ptr @vtable, ptr %0 }
        kernel @call { call void %0() }
        kernel @look { %1 = load i32, ptr @n }"]);
    case.assert_units(&["look n?", "work call (vtable) (put) n?", "n"]);
    case.assert_copies_violate(Invariant::CallWithinUnit, &["work", "call"]);
    Case::new(&["kernel @a { call void %0() }\nkernel @b { call void %0(); fence seq_cst }"])
        .assert_units(&["a", "b"]);
    Case::new(&["@table = global ptr @f\nfunction internal @f {}\nkernel @a { call void %0() }"])
        .assert_units(&["a table (f)"]);
}

#[test]
fn a_call_that_can_come_back_from_native_code_is_in_the_callbacks_unit() {
    let case = Case::new(&["@tile = internal addrspace(3) global i32 undef
        declare void @library()
        function @callback { %1 = load i32, ptr addrspace(3) @tile }
        kernel @k { store i32 1, ptr addrspace(3) @tile; call void @library() }
        kernel @other { store i32 2, ptr addrspace(3) @tile }"]);
    let case = Case { native_definitions: vec!["library"], native_references: vec!["callback"], ..case };
    case.assert_units(&["other (tile)", "callback k (tile) library?"]);
    case.assert_copies_violate(Invariant::CallWithinUnit, &["k", "callback"]);
    let on_cpu = Case { device: Some(Device::Cpu(Cpu::X86_64)), ..case.clone() };
    on_cpu.assert_units(&["k (tile) library?", "other (tile)", "callback (tile)"]);
    Case { native_references: Vec::new(), ..case }.assert_units(&["k (tile) library?", "other (tile)"]);
}

#[test]
fn native_definitions_are_declared_or_foldable() {
    let module = "@n = linkonce_odr global i32 0
        function linkonce_odr @inline {}
        kernel @k { store ptr @inline, ptr @n }";
    let case = Case { native_definitions: vec!["inline", "n"], ..Case::new(&[module]) };
    case.assert_units(&["k inline= n?"]);
    for expected in [Invariant::Binding, Invariant::SingleAddress, Invariant::SingleState] {
        case.assert_copies_violate(expected, &["k"]);
    }
}

#[test]
fn a_reference_binds_to_the_prevailing_definition() {
    let case = Case::new(&[
        "function weak @f {}\nkernel @k { call void @f() }",
        "@n = internal global i32 0\nfunction @f { store i32 1, ptr @n }",
    ]);
    case.assert_units(&["k (f) (n)"]);
    case.assert_violation(Invariant::Binding, |_, units| {
        units[0].members[1].id = SymbolId { module: 0, index: 0 };
        units[0].members.truncate(2);
    });
}

#[test]
fn conflicts_in_resolution_make_the_link_whole_program() {
    let aliased = "@other = alias void (ptr), ptr @f\nfunction weak @f {}\nkernel @k { call void @other() }";
    Case::new(&[aliased]).assert_units(&["k (other) (f)"]);
    let overridden = Case::new(&[aliased, "function @f { fence seq_cst }"]);
    overridden.assert_whole_program("`other` is an alias");
    overridden.assert_violation(Invariant::Binding, |_, _| {});
    let with_native = |name, module| Case { native_definitions: vec![name], ..Case::new(&[module]) };
    with_native("other", aliased).assert_whole_program("`other` is an alias");
    with_native("f", "function weak @f {}").assert_whole_program("`f` is overridden");
    let with_archive = |module| Case { archive_definitions: vec!["f"], ..Case::new(&[module]) };
    with_archive("function weak @f {}").assert_whole_program("in an archive");
    with_archive("function @f {}").assert_units(&[""]);
    let common = "@c = common global i32 0";
    Case::new(&[common, "@c = common global i64 0"]).assert_whole_program("definitions that differ");
    Case::new(&[common, common]).assert_units(&["c"]);
    let four = "!llvm.module.flags = !{!0}\n!0 = !{i32 1, !\"wchar_size\", i32 4}";
    let two = "!llvm.module.flags = !{!0}\n!0 = !{i32 1, !\"wchar_size\", i32 2}";
    Case::new(&[four, two]).assert_whole_program("`wchar_size` differs");
    Case::new(&[four, four]).assert_units(&[""]);
}

#[test]
fn unknown_constructs_that_may_affect_any_module_make_the_link_whole_program() {
    for (module, reason) in [
        ("!llvm.module.flags = !{!0}\n!0 = !{i32 7, !\"new\", i32 1}", "unsupported module flag `new`"),
        ("@llvm.new = global i32 0", "unsupported special variable"),
        ("@list = appending global [0 x i32] zeroinitializer", "unsupported special variable"),
        ("@v = new_linkage global i32 0", "unsupported linkage or qualifier `new_linkage`"),
        ("function new_linkage @f {}", "unsupported linkage or qualifier `new_linkage`"),
        ("@f = ifunc void (), ptr @resolve\nfunction @resolve {}", "`ifunc`"),
        ("@a = alias i32, ptr @v\n@v = global i32 0", "alias of a variable"),
        ("$f = comdat largest", "unsupported top-level entity"),
        ("declare i1 @llvm.type.test(ptr, metadata)", "requires whole-program LTO"),
        ("@v = global i32 0\n!table = !{!0}\n!0 = !{ptr @v}", "`table` refers to `v`"),
    ] {
        Case::new(&[module]).assert_whole_program(reason);
    }
}

#[test]
fn a_module_with_an_unknown_construct_stays_together() {
    const OTHER: &str = "declare void @f()\nkernel @user { call void @f() }\nkernel @apart { fence seq_cst }";
    let case =
        Case::new(&["function @f {}\nkernel @a {}\n!llvm.printf.fmts = !{!0}\n!0 = !{!\"format\"}", OTHER]);
    case.assert_units(&["apart", "a user (f)"]);
    let expected = || Invariant::UniqueItem("llvm.printf.fmts".to_owned());
    case.assert_violation(expected(), |_, units| units[1].merged_modules.clear());
    case.assert_violation(expected(), |_, units| units[0].merged_modules.push(0));
    case.assert_violation(expected(), |program, units| units[0] = copy_closure(program, "f"));

    let assembly = Case::new(&["module asm \"nop\"", "kernel @a {}"]);
    assembly.assert_units(&["a", ""]);
    assembly.assert_violation(Invariant::UniqueItem("module asm".to_owned()), |_, units| _ = units.pop());
    Case::new(&["@row = internal constant i32 1, section \"rows\"
        @llvm.used = appending global [1 x ptr] [ptr @row], section \"llvm.metadata\"
        kernel @a {}"])
    .assert_units(&["a (row)"]);
}

#[test]
fn inline_assembly_keeps_the_symbols_that_it_names() {
    let case = Case::new(&[
        "@own = internal global i32 0\nkernel @a { call void asm \"mov $$own,\\0Aother\", \"\"() }",
        "@other = hidden global i32 0\nkernel @b { store i32 1, ptr @other }\nkernel @c { call void asm \"nop\", \"\"() }",
    ]);
    case.assert_units(&["c", "other a b (own)"]);
    assert_eq!(case.list_retained(1), [3]);
}

#[test]
fn constructors_are_in_one_unit_and_run_once() {
    const INLINE: &str = "@v = linkonce_odr global i32 0
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 7, ptr @init, ptr @v }]
        function internal @init { store i32 1, ptr @v }";
    let case = Case::new(&[INLINE, INLINE, "kernel @k {}"]);
    case.assert_units(&["k", "(init) v?", "v"]);
    case.assert_violation(Invariant::Structor, |_, units| units[1].structors.clear());
    case.assert_violation(Invariant::Structor, |_, units| units[1].structors[0].priority = 8);
}

#[test]
fn buffered_printf_and_corrections_merge_units() {
    let printing = Case::new(&[
        "declare void @printf()\nkernel @a { call void @printf() }\nkernel @b { call void @printf(); fence seq_cst }",
    ]);
    printing.assert_units(&["a b printf?"]);
    Case { device: Some(Device::Nvptx), ..printing }.assert_units(&["a printf?", "b printf?"]);
    Case { merged_by_correction: vec!["a", "b"], ..Case::new(&[COUNTER]) }.assert_units(&["a b (count) (n)"]);
    let library = "function @memcpy {}\nkernel @k { fence seq_cst }\nkernel @j { call void %0() }";
    Case { library_calls: vec!["memcpy"], ..Case::new(&[library]) }.assert_units(&["k", "memcpy j"]);
}

#[test]
fn an_openmp_kernel_has_its_environment_and_the_optimizers_callees() {
    let case = Case::new(&["@__omp_offloading_k_kernel_environment = weak_odr constant i32 0
        @__omp_offloading_other_size = global i32 0
        function @__kmpc_get_warp_size {}
        function internal @k_omp_outlined {}
        kernel @__omp_offloading_k { store ptr @k_omp_outlined, ptr %0 }
        kernel @plain { call void %0() }"]);
    assert_eq!(case.list_retained(0), []);
    assert_eq!(Case { is_per_object: true, ..case.clone() }.list_retained(0), [3]);
    case.assert_units(&[
        "__omp_offloading_k __omp_offloading_k_kernel_environment (__kmpc_get_warp_size) (k_omp_outlined)",
        "plain",
        "__omp_offloading_other_size",
    ]);
}

#[test]
fn amdgpu_shared_memory_is_in_order_of_name() {
    let case = Case::new(&["@z = internal addrspace(3) global i32 undef
        @y = internal addrspace(3) global i32 undef
        kernel @k { store i32 1, ptr addrspace(3) @z; store i32 1, ptr addrspace(3) @y }"]);
    case.assert_units(&["k (y) (z)"]);
    Case { device: Some(Device::Nvptx), ..case }.assert_units(&["k (z) (y)"]);
}

#[test]
fn state_behind_a_mutable_function_pointer_exists_once() {
    Case::new(&["@count = internal global i32 0
        @table = internal global ptr @f
        function internal @f { store i32 1, ptr @count }
        kernel @a { %2 = load ptr, ptr @table; call void %2() }
        kernel @b { store i32 2, ptr @count }"])
    .assert_units(&["b count?", "a (table) (f) count?", "count"]);
}

#[test]
fn only_an_openmp_kernel_owns_the_variables_that_are_named_after_it() {
    Case::new(&["@k_size = global i32 0\nkernel @k {}"]).assert_units(&["k", "k_size"]);
}

#[test]
fn an_available_externally_constant_keeps_its_value() {
    let module = "@c = available_externally constant i32 1\nkernel @k { %2 = load i32, ptr @c }";
    Case::new(&[module]).assert_units(&["k c="]);
}

#[test]
fn the_first_unit_of_a_file_has_its_debug_scope() {
    let case = Case::new(&[
        "kernel @k {}\n!llvm.dbg.cu = !{!0}\n!0 = distinct !DICompileUnit(language: DW_LANG_C11)",
    ]);
    assert_eq!(case.plan_units()[0].file_scopes, [0]);
}

#[test]
fn an_empty_profile_function_does_not_make_the_link_whole_program() {
    Case::new(&["function @__llvm_profile_register_function {}\nkernel @k {}"]).assert_units(&["k"]);
    Case::new(&["declare void @__llvm_profile_register_function()"]).assert_whole_program("requires");
    Case::new(&["@__llvm_profile_raw_version = constant i64 10"]).assert_whole_program("requires");
}

#[test]
fn the_rpc_client_and_a_large_heap_are_in_units_that_can_be_discarded() {
    let runtime = "@__llvm_rpc_client = weak protected global i32 0
        @heap = internal global [1048576 x i8] zeroinitializer
        @small = internal global i32 0
        @__omp_offloading_k_kernel_environment = weak_odr constant i32 0
        kernel @other { store ptr @small, ptr @heap }
        kernel @__omp_offloading_k { store ptr @small, ptr @heap; call void @print() }";
    let kernel = "__omp_offloading_k __omp_offloading_k_kernel_environment small? heap? (print)";
    let quiet = format!("{runtime}\nfunction @print {{}}").leak();
    Case::new(&[quiet]).assert_units(&["other small? heap?", kernel, "small", "heap"]);
    let printing =
        Case::new(&[format!("{runtime}\nfunction @print {{ store i32 1, ptr @__llvm_rpc_client }}").leak()]);
    let kernel = format!("{kernel} __llvm_rpc_client?");
    printing.assert_units(&["other small? heap?", &kernel, "small", "__llvm_rpc_client", "heap"]);
}
