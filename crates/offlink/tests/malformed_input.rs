//! Seeded mutations of real inputs: no parser panics, and no link crashes or hangs.
//! `OFFLINK_TEST_SEEDS` multiplies the number of mutations.

use std::panic::catch_unwind;

use anyhow::{Context, Result, ensure};
use offlink_formats::amdgpu_metadata::Metadata;
use offlink_formats::bundle::EntryId;
use offlink_formats::elf::Elf;
use offlink_formats::elf_edit::Editor;
use offlink_formats::linked::Memory;
use offlink_formats::note::LinkNote;
use offlink_formats::target::{Device, Language, Target};
use offlink_formats::{
    bitcode, bitcode_summary, container, early_debug, elf, entry, gcc, response, script, sycl,
};
use offlink_inspect::{check::check_program, diff::compare_files};
use offlink_testing::{OPENMP_ON_CPU, Workspace};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

fn build_samples() -> Result<Workspace> {
    let workspace = Workspace::new(env!("CARGO_BIN_EXE_offlink"))?;
    workspace.run_shell(&format!(
        r#". "$SUPPORT/common.sh"
        {{ echo 'int level = 2; static int (*f)(void);' | print_declare_target; print_kernel_source a 'level + (f ? f() : 0)'; }} >a.c
        print_main_source a >main.c
        $CC $OMP_LTO -c main.c a.c; $CC $OMP -c a.c -o native.o; $CC $OMP_LTO -flto -c a.c -o lto.o
        clang-19 {OPENMP_ON_CPU} -c a.c -o old.o; $AR rc lib.a a.o; $AR rcT thin.a a.o
        $LINK_CC $OMP_LTO main.o a.o -o program
        $CC $OMP_LTO -g --offload-device-only -S -emit-llvm a.c -o a.ll
        echo 'KERNEL k(int *p) {{ *p = 1; }}' >k.hip; use_gpu bundle; $COMPILE -fPIC k.hip
        $COMPILE -fno-gpu-rdc --offload-device-only --no-gpu-bundle-output k.hip -o k.hsaco
        echo 'constant int t[] = {{1, 2}}; kernel void k(global int *p) {{ for (; *p; p++) *p = t[*p] * 3.5f; }}' >k.cl
        $CC -O0 --target=spir64 -c -emit-llvm k.cl -o spir.bc
        $LINK k.o -shared -o hip.so; $LINK k.o --offload-compress -shared -o packed.so
        gcc -O2 -g -fPIC -fopenmp -c "$SUPPORT/../gpu/nvidia/openmp/features/helpers.c" -o gcc.o
        gcc -fPIC -fopenmp -c "$SUPPORT/../gpu/nvidia/openmp/features/main.c" -o gcc-main.o
        offlink gcc -fopenmp -foffload=nvptx-none -Wl,--offlink-cpu gcc-main.o gcc.o -o by-gcc
        echo 'SEARCH_DIR("a b") /* c */ GROUP(a.o AS_NEEDED(-lm)) x = "y";' >script"#
    ))?;
    Ok(workspace)
}

fn read_seed_count(default_count: u64) -> Result<u64> {
    let factor = std::env::var("OFFLINK_TEST_SEEDS").unwrap_or("1".to_owned());
    Ok(default_count
        * factor.parse::<u64>().with_context(|| format!("invalid OFFLINK_TEST_SEEDS: {factor}"))?)
}

fn mutate_bytes(original: &[u8], seed: u64) -> Vec<u8> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut bytes = original.to_vec();
    for _ in 0..rng.random_range(1..6) {
        let (offset, source) = (rng.random_range(0..bytes.len()), rng.random_range(0..bytes.len()));
        let end = bytes.len().min(offset + 8);
        match rng.random_range(0..20) {
            0 => bytes.truncate(offset + 1),
            1 => _ = bytes.drain(offset + 1..end.max(offset + 1)),
            2..=4 => bytes[offset..end].fill(0xff),
            5..=6 => bytes[offset..end].fill(0),
            7..=11 => bytes[offset] = bytes[source],
            _ => bytes[offset] ^= 1 << rng.random_range(0..8),
        }
    }
    bytes
}

/// Passes `data` to every parser, regardless of its format. Errors are expected.
fn run_all_parsers(data: &[u8]) {
    let _ = (container::read(data), bitcode::split(data), script::parse(data), response::split(data));
    let _ = (elf::split(data), sycl::read_properties(&String::from_utf8_lossy(data)));
    if let Ok(summary) = bitcode_summary::read(data) {
        let kernels: Vec<&str> = summary.kernels.iter().map(|kernel| &*kernel.name).collect();
        let _ = bitcode_summary::remove_kernels(data, &kernels);
    }
    for module in bitcode::read(data, true).unwrap_or_default() {
        let _ = entry::read_bitcode(&module, Language::OpenMp);
    }
    if let Ok(module) = offlink_ir::Module::parse(str::from_utf8(data).unwrap_or_default()) {
        offlink_ir::Summary::from_module(&module, offlink_jobs::key::digest(data));
    }
    let Ok(elf) = Elf::parse(data) else { return };
    let _ = (elf.global_symbols(), LinkNote::read_all(&elf), Metadata::read(&elf, |_| None));
    let _ = (
        gcc::Code::read(&elf),
        gcc::read_variable_storage(&elf),
        early_debug::convert_for_amdgpu(&elf, data),
    );
    let mut editor = Editor::new(&elf);
    let _ = editor.rename(|name| Some([name, b"x"].concat())).and_then(|()| editor.finish());
    let memory = Memory::new(&elf, |_| true);
    for section in elf.sections() {
        let _ = entry::read_section(&elf, section);
        let _ = memory.as_ref().map(|memory| memory.read_string(section.address()));
        Target::new(Device::Amdgpu, EntryId::parse(&String::from_utf8_lossy(section.name)).architecture);
        for image in elf.contents(section).and_then(container::read).unwrap_or_default() {
            let _ = bitcode::read(image.data, true);
        }
    }
}

#[test]
fn no_parser_panics() -> Result<()> {
    let workspace = build_samples()?;
    let names = "a.o native.o lto.o old.o k.o k.hsaco program a.ll script spir.bc gcc.o";
    for name in names.split(' ') {
        let original = workspace.read(name)?;
        let panics = |&seed: &u64| catch_unwind(|| run_all_parsers(&mutate_bytes(&original, seed))).is_err();
        let seed = (0..read_seed_count(2000)?).into_par_iter().find_first(panics);
        ensure!(seed.is_none(), "{name} makes a parser panic with seed {seed:?}");
    }
    Ok(())
}

#[test]
fn link_succeeds_or_fails_cleanly() -> Result<()> {
    let workspace = build_samples()?;
    let names = ["a.o", "native.o", "lto.o", "old.o", "lib.a", "thin.a", "gcc.o"];
    (0..read_seed_count(140)?).into_par_iter().try_for_each(|seed| {
        let name = names[seed as usize % names.len()];
        let (input, program) = (format!("{seed}-{name}"), format!("{seed}.out"));
        workspace.write(&input, mutate_bytes(&workspace.read(name)?, seed))?;
        let compiler = match name {
            "gcc.o" => "gcc -fopenmp -foffload=nvptx-none gcc-main.o".to_owned(),
            _ => format!("clang-22 {OPENMP_ON_CPU} -flto main.o"),
        };
        let arguments = format!("60 offlink {compiler} {input} -o {program}");
        let output = workspace.create_command("timeout").args(arguments.split(' ')).output()?;
        let message = String::from_utf8_lossy(&output.stderr);
        let has_failed_cleanly = output.status.code() == Some(1) && !workspace.path(&program).exists();
        ensure!(output.status.success() || has_failed_cleanly, "{input} ({}): {message}", output.status);
        ensure!(!message.contains("panicked"), "{input}: {message}");
        Ok(())
    })
}

#[test]
fn check_and_diff_do_not_panic() -> Result<()> {
    let workspace = build_samples()?;
    let names =
        ["a.o", "lto.o", "k.o", "k.hsaco", "lib.a", "gcc.o", "program", "hip.so", "packed.so", "by-gcc"];
    (0..read_seed_count(3000)?).into_par_iter().try_for_each(|seed| {
        let name = names[seed as usize % names.len()];
        let input = workspace.path(&format!("{seed}-{name}"));
        fs_err::write(&input, mutate_bytes(&workspace.read(name)?, seed))?;
        let run_commands = || (check_program(&input, None), compare_files(&input, &input));
        ensure!(catch_unwind(run_commands).is_ok(), "{name} makes a command panic with seed {seed}");
        Ok(fs_err::remove_file(input)?)
    })
}
