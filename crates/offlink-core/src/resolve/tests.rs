//! Archive extraction, device symbols and liveness, on small objects that are assembled for each test.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::target::{Device, Language, Target};
use offlink_formats::{bitcode, entry};
use offlink_jobs::arena::Arena;
use offlink_jobs::process::Command;

use super::*;
use crate::input::*;

static RULES: LivenessRules = LivenessRules {
    module_queries: &["cuFuncGetModule", "cudaGetKernel"],
    name_lookups: &["hipModuleGetFunction"],
    registration_functions: &["register"],
    registration_symbols: &[],
    find_kernel_handles: |_, _, _| Ok(Vec::new()),
};

struct EntryReader;

impl DeviceCodeReader for EntryReader {
    fn read_device_code<'a>(&self, file: &ObjectFile<'a>, code: &mut ObjectDeviceCode<'a>) -> Result<()> {
        for (elf, &section) in file.elf.iter().cartesian_product(&file.sections) {
            code.entries.extend(entry::read_section(elf, section)?);
        }
        code.languages.extend(code.entries.first().map(|entry| entry.attributes.language));
        Ok(())
    }
}

/// `function NAME[, BINDING]` ends at `end NAME`. `kernel NAME` makes a static handle and its entry.
const MACROS: &str = r#"
.ident "clang version 22"
.macro function name, binding=globl
  .text; .\binding \name; .type \name, @function; \name:
.endm
.macro end name
  .size \name, . - \name
.endm
.macro kernel name, binding=local
  .section .data.rel.ro, "aw"; .\binding \name; .type \name, @object; \name: .quad 0; .size \name, 8
  .section .llvm.rodata.offloading, "a"; .Lname_\name: .asciz "\name"
  .section llvm_offload_entries, "aw"; .weak .offloading.entry.\name
  .offloading.entry.\name: .quad 0; .short 1, 4; .long 0; .quad \name, .Lname_\name, 0, 0, 0
.endm
"#;

struct Fixture(tempfile::TempDir, Arena);

impl Fixture {
    /// Each pair is the name and the assembly of an object.
    fn new(objects: &[(&str, &str)]) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap(), Arena::default());
        for (name, source) in objects {
            std::fs::write(fixture.0.path().join("source.s"), format!("{MACROS}{source}\n")).unwrap();
            let triple = if source.contains("adrp") { "aarch64-linux" } else { "x86_64-linux" };
            fixture.run_shell(&format!("llvm-mc-22 -triple={triple} -filetype=obj source.s -o {name}"));
        }
        fixture
    }

    fn run_shell(&self, script: &str) {
        Command::new("sh").arg("-c").arg(format!("cd \"$0\" && {script}")).arg(self.0.path()).run().unwrap();
    }

    fn open(&self, command_line: &str) -> (LinkerArguments, Inputs<'_>) {
        let locate = |word: &str| if word.starts_with('-') { word.into() } else { self.0.path().join(word) };
        let words = command_line.split(' ').map(|word| locate(word).into_os_string());
        let arguments = LinkerArguments::parse(&words.collect_vec());
        let inputs = Inputs::open(&self.1, &EntryReader, &InputPaths::search(&arguments).unwrap()).unwrap();
        (arguments, inputs)
    }

    fn predict(&self, flavor: LinkerFlavor, command_line: &str) -> String {
        let (arguments, inputs) = self.open(command_line);
        list_names(&inputs, &predict_linked_objects(&inputs, &arguments, flavor, &[]).unwrap())
    }

    fn analyze(&self, command_line: &str) -> Liveness {
        let (arguments, inputs) = self.open(command_line);
        let linked = predict_linked_objects(&inputs, &arguments, LinkerFlavor::Lld, &[]).unwrap();
        let candidates = find_candidate_objects(&inputs, &linked);
        Liveness::analyze(&inputs, &candidates, &arguments, &Roots::predict(&inputs, &arguments), &RULES)
    }

    fn list_dead(&self, command_line: &str) -> String {
        self.analyze(command_line).dead_symbols.iter().join(" ")
    }
}

fn list_names(inputs: &Inputs, objects: &ObjectSet) -> String {
    objects.iter().map(|&id| Path::new(&inputs[id].name).file_name().unwrap().display()).join(" ")
}

/// The dead kernels of a program of one object, which has the kernels `a` and `b`.
fn list_dead(source: &str) -> String {
    Fixture::new(&[("a.o", &format!("kernel a; kernel b; {source}"))]).list_dead("a.o")
}

fn create_archives() -> Fixture {
    let fixture = Fixture::new(&[
        ("main.o", "function main; call first; end main; .weak optional; .quad optional"),
        ("first.o", "function first; call second; end first"),
        ("second.o", "function second; call third; end second"),
        ("third.o", "function third; end third"),
        ("rival.o", "function third; end third; function extra; call more; end extra"),
        ("optional.o", "function optional; end optional"),
        ("real.o", "call __real_third"),
        ("mixed.o", "kernel a; function second; call unused; end second"),
    ]);
    fixture.run_shell("ar rcs first.a first.o && ar rcs third.a third.o && ar rcs mixed.a mixed.o");
    fixture.run_shell("ar rcs x.a third.o first.o optional.o && ar rcs y.a second.o && ar rcS z.a rival.o && ar rcs all.a third.o second.o first.o");
    fixture
}

#[test]
fn archives_are_searched_as_each_linker_does() {
    use LinkerFlavor::{Bfd, Lld, Mold};
    let (fixture, all) = (create_archives(), "main.o x.a(first.o) y.a(second.o) x.a(third.o)");
    for (flavor, command_line, expected) in [
        (Bfd, "main.o x.a y.a", "main.o x.a(first.o) y.a(second.o)"),
        (Bfd, "main.o all.a", "main.o all.a(first.o) all.a(second.o) all.a(third.o)"),
        (Bfd, "main.o --start-group x.a y.a --end-group", all),
        (Bfd, "-ufirst -( third.a y.a first.a -)", "first.a(first.o) y.a(second.o) third.a(third.o)"),
        (Lld, "x.a y.a main.o", all),
        (Mold, "x.a y.a main.o", "x.a(third.o) x.a(first.o) y.a(second.o) main.o"),
        (Bfd, "-uextra z.a --whole-archive y.a", "z.a(rival.o) y.a(second.o)"),
        (Bfd, "--wrap=third real.o x.a", "real.o x.a(third.o)"),
    ] {
        assert_eq!(fixture.predict(flavor, command_line), expected, "{command_line}");
    }
}

#[test]
fn the_candidates_are_every_member_that_defines_a_required_name() {
    let fixture = create_archives();
    let (arguments, inputs) = fixture.open("main.o x.a y.a z.a");
    let linked = predict_linked_objects(&inputs, &arguments, LinkerFlavor::Bfd, &[]).unwrap();
    let candidates = list_names(&inputs, &find_candidate_objects(&inputs, &linked));
    assert_eq!(candidates, "main.o x.a(first.o) y.a(second.o) z.a(rival.o) x.a(third.o)");

    let list = |undefined: &'static str, defined: &str| {
        let is_defined = |name: &[u8]| name == defined.as_bytes();
        let symbols = list_extractable_symbols(&inputs, [undefined.as_bytes()].into_iter(), is_defined);
        symbols.iter().map(|symbol| str::from_utf8(symbol.name).unwrap()).sorted().dedup().join(" ")
    };
    assert_eq!(list("second", ""), "extra more second third");
    assert_eq!(list("second", "third"), "second third");
    assert_eq!(list("main", ""), "");
    let (_, inputs) = fixture.open("mixed.a");
    assert!(list_extractable_symbols(&inputs, [&b"second"[..]].into_iter(), |_| false).is_empty());
}

#[test]
fn device_symbols_resolve_as_the_hosts_do() {
    let fixture = Fixture::new(&[
        ("weak", "function f, weak; call g; end f"),
        ("rival", "function f, weak; end f"),
        ("strong", "function f; end f"),
        ("provider", "function g; call h; end g; function f; end f"),
        ("second", "function h; end h"),
        ("generated", "function __shared, weak; end __shared; function .shared, weak; end .shared"),
        ("copy", "function __shared, weak; end __shared; function .shared, weak; end .shared"),
        ("caller", "function f; call g; end f"),
        ("lib-provider", "function g; end g; function f; end f"),
        ("lib-weak", "function g; end g; function f, weak; end f"),
    ]);
    let target = Target::new(Device::Amdgpu, "gfx90a");
    let resolve = |names: &[&str], linked_order: &[usize]| {
        let (_, inputs) = fixture.open(&names.join(" "));
        let linked = linked_order.iter().map(|&index| ObjectId::from(index)).collect();
        let read = |id| vec![DeviceModule::read(inputs.arena, &inputs[id], inputs[id].data)];
        let is_library = |object: &&InputObject| object.name.contains("/lib-");
        let read = |id| if is_library(&&inputs[id]) { Vec::new() } else { read(id) };
        let libraries = inputs.objects.iter().filter(is_library).collect_vec();
        let read_libraries =
            || libraries.iter().map(|object| DeviceModule::read(inputs.arena, object, object.data)).collect();
        let table = DeviceSymbolTable::resolve(&inputs, &linked, read_libraries, &target, read)?;
        let get_name = |module: &DeviceModule| {
            let suffix = if module.is_in_host_link() { "" } else { "*" };
            format!("{}{suffix}", module.name.rsplit('/').next().unwrap())
        };
        let owner = get_name(&table.modules[table.find_owner(b"f").unwrap()]);
        let order = if table.depends_on_load_order { " by load order" } else { "" };
        anyhow::Ok(format!("{}: f in {owner}{order}", table.modules.iter().map(get_name).join(" ")))
    };
    assert_eq!(resolve(&["weak", "strong"], &[1, 0]).unwrap(), "weak strong: f in strong");
    assert_eq!(resolve(&["weak", "rival"], &[1, 0]).unwrap(), "rival weak: f in rival by load order");
    assert_eq!(resolve(&["weak", "second", "provider"], &[0]).unwrap(), "weak provider* second*: f in weak");
    assert!(resolve(&["strong", "provider"], &[0, 1]).is_err());
    assert_eq!(
        resolve(&["strong", "generated", "copy"], &[2, 1, 0]).unwrap(),
        "strong generated copy: f in strong"
    );
    // A library's member is skipped only if its strong symbols would be duplicates.
    assert_eq!(resolve(&["caller", "lib-provider"], &[0]).unwrap(), "caller: f in caller");
    assert_eq!(resolve(&["caller", "lib-weak"], &[0]).unwrap(), "caller lib-weak*: f in caller");
    assert_eq!(resolve(&["weak", "lib-provider"], &[0]).unwrap(), "weak lib-provider*: f in weak");
    assert_eq!(resolve(&["caller", "provider"], &[0]).unwrap(), "caller provider*: f in caller");

    let (_, inputs) = fixture.open("weak");
    let object = &inputs[ObjectId::from(0)];
    let module = DeviceModule::read(inputs.arena, object, object.data).unwrap();
    assert_eq!([b"f", b"g", b"h"].map(|name| module.defines(name)), [true, false, false]);
    assert_eq!([b"f", b"g", b"h"].map(|name| module.has_symbol(name)), [true, true, false]);
    assert!(!module.is_bitcode() && DeviceModule::new(object, bitcode::MAGIC, Vec::new()).is_bitcode());
}

/// Each word of `objects` is one object's architecture, after `direct:` unless it is an archive member.
fn select_targets(objects: &str, architectures: &[String], explicit: Option<&Target>) -> String {
    let create_object = |word: &str| {
        let (mut code, (triple, build_options, data)) = (ObjectDeviceCode::default(), Default::default());
        let (target, features) =
            (Target::new(Device::Amdgpu, word.trim_prefix("direct:")), "+a,,+a".to_owned());
        code.add_module(EmbeddedModule {
            language: Language::Hip,
            target,
            triple,
            features,
            build_options,
            data,
        });
        let mut object = InputObject::from_device_code(String::new(), code);
        object.is_direct = word.starts_with("direct:");
        object
    };
    let (objects, languages) = (objects.split(' ').map(create_object).collect_vec(), &[Language::Hip]);
    let explicit_targets = explicit.map(|target| (Language::Hip, target)).into_iter().collect();
    let selection = TargetSelection { languages, architectures, explicit_targets, is_overridden: |_| true };
    let images = select_image_targets(&objects.iter().collect_vec(), &selection);
    images.iter().map(|image| format!("{}{}", image.target, image.features)).join(" ")
}

#[test]
fn an_archives_other_targets_are_built_only_if_named() {
    assert_eq!(select_targets("gfx908 gfx90a", &[], None), "gfx908+a gfx90a+a");
    assert_eq!(select_targets("direct:gfx90a gfx908", &[], None), "gfx90a+a");
    assert_eq!(select_targets("direct:gfx90a gfx906 gfx908", &["gfx908".into()], None), "gfx908+a gfx90a+a");
    assert_eq!(
        select_targets("direct:gfx90a direct:gfx908", &[], Some(&Target::new(Device::Amdgpu, "gfx908"))),
        "gfx908+a"
    );
}

#[test]
fn a_kernel_is_live_if_live_code_or_data_refers_to_its_handle() {
    const HELPER: &str = "function helper, local; lea a(%rip), %rax; end helper; function never; call helper; lea b(%rip), %rax; end never";
    assert_eq!(list_dead(&format!("{HELPER}; function main; ret; end main")), "a b");
    assert_eq!(list_dead(&format!("{HELPER}; function main; jmp helper; end main")), "b");
    assert_eq!(list_dead(&format!("{HELPER}; .section .init_array, \"aw\"; .quad helper")), "b");
    assert_eq!(list_dead(&format!("{HELPER}; .section .data.kept, \"awR\"; .quad never")), "");
    assert_eq!(list_dead("function used, local; mov $b, %eax; end used"), "a");
    assert_eq!(list_dead("function register, local; mov $b, %eax; end register"), "a b");
    let constructor =
        ".section .text.register, \"ax\"; .type register, @function; register: mov $b, %eax; end register";
    assert_eq!(list_dead(constructor), "a b");
    assert_eq!(list_dead(&format!("{constructor}; mov $a, %eax")), "");
    assert_eq!(
        list_dead("function never; .cfi_startproc; lea a(%rip), %rax; .cfi_endproc; end never"),
        "a b"
    );
    // A relocated call that ends a function seems to lead to the next one.
    let source = "function main; call abort; end main; function next; lea a(%rip), %rax; end next";
    assert_eq!(list_dead(source), "a b");
    let tables = ".data; .globl live, dead; .type live, @object; .type dead, @object; live: .quad a; end live; dead: .quad b; end dead";
    assert_eq!(list_dead(&format!("{tables}; function main; lea live(%rip), %rax; end main")), "b");
    assert_eq!(list_dead(&format!("{tables}; .Lend:; function main; lea .Lend(%rip), %rax; end main")), "");
    let tables = tables.replace("live: ", "live: .Lstart: ");
    assert_eq!(list_dead(&format!("{tables}; function main; lea .Lstart(%rip), %rax; end main")), "");
}

#[test]
fn code_that_cannot_be_divided_is_live_as_a_whole() {
    const NEVER: &str = "function never; lea a(%rip), %rax; end never";
    assert_eq!(list_dead(&format!("{NEVER}; .p2align 4; function main; ret; end main")), "a b");
    assert_eq!(
        list_dead("function never; adrp x0, a; end never; .p2align 4; function main; ret; end main"),
        "a b"
    );
    assert_eq!(list_dead(&format!("{NEVER}; ret; function main; ret; end main")), "b");
    assert_eq!(list_dead(&format!("{NEVER}; function main; .byte 6; end main")), "b");
    assert_eq!(list_dead(&format!("{NEVER}; function main; ret; end main; .ident \"GCC\"")), "b");
    assert_eq!(list_dead("function never; lea a(%rip), %rax; function main; ret; end main; end never"), "b");
}

#[test]
fn a_relocation_keeps_each_symbol_that_it_could_mean() {
    const READER: &str = "function main; lea .Ltable(%rip), %rax; end main";
    let use_table =
        |table| format!("kernel c; kernel d; .section .rodata; .quad 0, 0, 0; .Ltable: {table}; {READER}");
    assert_eq!(list_dead(&use_table(".long a - .Ltable, b - .Ltable")), "c d");
    assert_eq!(list_dead(&use_table(".long 0, 0, 0, a - .Ltable")), "b c d");
    assert_eq!(list_dead(&use_table(".long 0, c - .")), "a b d");
    assert_eq!(list_dead(&use_table(".quad 0; .long a - .Ltable; inner: .long d - .Ltable")), "c");
    assert_eq!(list_dead("function main; movabs $b@GOTOFF, %rax; end main"), "a");
    let table = ".section .rodata; .quad 0; .Ltable: .long 0, 0, 0, b - .Ltable";
    assert_eq!(list_dead(&format!("{table}; function main; adrp x0, .Ltable; end main")), "a");
    assert_eq!(list_dead(&use_table(".long a@SIZE; .reloc ., R_X86_64_16, .data.rel.ro; .short 0")), "");
    let functions = "function f, local; .Linside: nop; lea a(%rip), %rax; end f; function g, local; nop; .Lcase: lea b(%rip), %rax; end g; function never; call f; call g; end never";
    let jump_table = use_table(".long .Lcase - .Ltable, f - .Ltable");
    assert_eq!(list_dead(&format!("{functions}; {jump_table}")), "b c d");
    assert_eq!(list_dead(&format!("{functions}; {}", use_table(".quad .Lcase"))), "a b c d");
    assert_eq!(list_dead(&format!("{functions}; .section .init_array, \"aw\"; .quad .Lcase")), "a");
    assert_eq!(list_dead("function main; adrp x0, a; end main"), "");
    let source = "function never; adrp x0, b; end never; .section .init_array, \"aw\"; .quad a";
    assert_eq!(list_dead(source), "b");
}

#[test]
fn the_command_line_and_libraries_give_roots() {
    let functions = "function f; lea a(%rip), %rax; end f; function g; .hidden g; lea b(%rip), %rax; end g";
    let fixture = Fixture::new(&[
        ("a.o", &format!("kernel a; kernel b; {functions}")),
        ("wrap.o", "function __wrap_x; call g; end __wrap_x"),
        ("caller.o", "call f@PLT"),
        ("inline.o", "kernel a; kernel b; function main; lea b(%rip), %rax; end main"),
    ]);
    fixture.run_shell("ld -shared caller.o -o caller.so && echo 'EXTERN(g)' >script");
    let list_dead = |options| fixture.list_dead(&format!("a.o {options}"));
    assert_eq!(list_dead("-s"), "a b");
    assert_eq!(["-E", "-shared", "caller.so"].map(list_dead), ["b"; 3]);
    assert_eq!(["--unknown=g", "script", "wrap.o", "inline.o"].map(list_dead), ["a"; 4]);
    assert_eq!(list_dead("-r"), "");
    fixture.run_shell("echo '@p = global ptr @g declare void @g()' | llvm-as-22 -o host.bc");
    assert_eq!(list_dead("host.bc"), "a");
}

#[test]
fn a_program_that_can_find_kernels_in_another_way_keeps_them_all() {
    let table_symbols = ["__start_llvm_offload_entries", ".offloading.entry.a"];
    for name in ["cuFuncGetModule", "hipModuleGetFunction"].into_iter().chain(table_symbols) {
        assert_eq!(list_dead(&format!("function main; lea {name}(%rip), %rax; end main")), "", "{name}");
        assert_eq!(list_dead(&format!("function never; lea {name}(%rip), %rax; end never")), "a b", "{name}");
    }
    let source = "function main; call cudaGetKernel; end main; function cudaGetKernel; end cudaGetKernel";
    assert_eq!(list_dead(source), "a b");
    let fixture = Fixture::new(&[
        ("a.o", "kernel a; function main; call table; call _end; call __start_rows; end main"),
        ("query.o", "call cuFuncGetModule@PLT"),
        ("driver.o", "function cuFuncGetModule; end cuFuncGetModule; function table; end table"),
    ]);
    fixture.run_shell("ld -shared query.o -o query.so && ld -shared driver.o -o driver.so");
    let list_dead = |options| fixture.list_dead(&format!("a.o {options}"));
    assert!(fixture.analyze("a.o query.so").retention_reason.unwrap().contains("cuFuncGetModule"));
    assert_eq!(["query.so", "--defsym=table=1"].map(list_dead), [""; 2]);
    assert_eq!(["driver.so --defsym=table=1", "-u_end -u__start_rows"].map(list_dead), ["a"; 2]);
}

#[test]
fn the_output_shows_the_roots_that_were_missed() {
    let functions = "function f; lea a(%rip), %rax; end f; function g; ret; end g";
    let source = format!("kernel a; function main; call table; end main; {functions}; .weak table");
    let fixture = Fixture::new(&[("a.o", &source)]);
    let liveness = fixture.analyze("a.o");
    let list_missed = |options: &str| {
        fixture.run_shell(&format!("ld.lld-22 -pie -e main a.o {options} -o output"));
        let output = std::fs::read(fixture.0.path().join("output")).unwrap();
        let roots = liveness.find_missed_roots(&Elf::parse(&output).unwrap()).unwrap();
        assert_eq!(roots.is_empty(), options.is_empty());
        format!("{}/{}", roots.names.iter().sorted().join(" "), roots.assigned.iter().join(" "))
    };
    assert_eq!(list_missed(""), "/");
    assert_eq!(list_missed("-E -s"), "f g/");
    assert_eq!(list_missed("-e f"), "f/");
    assert_eq!(list_missed("-init f -fini g"), "f g/");
    assert_eq!(list_missed("--defsym=table=g"), "/table");
    let mut roots = Roots::default();
    roots.extend(Roots { names: ["f".into()].into_iter().collect(), ..Roots::default() });
    assert!(!roots.is_empty());
}
