//! Random programs, each edited a few times. On the CPU device a program prints what the host or the stock link does.
//! For a GPU its image has the stock image's variables and metadata, and every kernel that it launches. A warm link has
//! the bytes of a cold one.
//!
//! `OFFLINK_TEST_SEEDS` is a number of seeds, or a range such as `100..200`.

mod program;

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use offlink_testing::{OPENMP_ON_CPU, Workspace, get_repository_root, get_toolchain_directory};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use self::program::{FILE_COUNT, FILE_STATICS, HEADER, LIBRARIES, Language, Program};

const DEFAULT_SEEDS: Range<u64> = 0..10;

/// The programs of one seed: the first, and one after each edit.
const PROGRAM_COUNT: usize = 10;

/// How one seed's programs are built.
struct Build {
    workspace: Workspace,
    language: Language,
    compile_commands: [String; FILE_COUNT],
    /// Prepares the inputs, and then links them after `$LAUNCHER` into `$OUTPUT`.
    link_script: String,
}

impl Build {
    fn generate(rng: &mut SmallRng, language: Language, program: &Program, libraries: &Path) -> Result<Self> {
        let workspace = Workspace::new(env!("CARGO_BIN_EXE_offlink"))?;
        workspace.write("common.h", HEADER)?;
        workspace.write("aliases.ld", "assigned = k0;\n")?;
        let options = ["-O2", "-O0", "-O3 -g", "-O1 -ffunction-sections", "-O2 -fPIC", "-Os"]
            .choose(rng)
            .context("no options")?;
        let (support, cuda) = (get_repository_root().join("tests/support"), get_toolchain_directory("cuda"));
        let gpu = "-fgpu-rdc --offload-new-driver -nogpulib -nogpuinc";
        let (common, for_compile, for_link) = match language {
            Language::OpenMp => {
                (OPENMP_ON_CPU.to_owned(), "", "-Wl,--device-compiler=-fuse-ld=lld".to_owned())
            }
            Language::Hip => (
                format!("{gpu} --offload-arch=gfx90a"),
                "-x hip",
                "--hip-link -no-hip-rt -Wl,$LIBRARIES/hip.o".to_owned(),
            ),
            Language::Cuda => (
                format!("{gpu} --cuda-path={}", cuda.display()),
                "-x cuda --offload-arch=sm_80",
                "--offload-link -Wl,$LIBRARIES/cuda.o".to_owned(),
            ),
        };
        let clang = format!(
            "PATH=$PATH:{}/bin $LAUNCHER clang++-22 -w -Qunused-arguments -I{} {common}",
            cuda.display(),
            support.display()
        );
        // One object in four has no bitcode. HIP's always do.
        let compile_commands = std::array::from_fn(|file| {
            let lto = if file > 0 && rng.random_bool(0.25) { "" } else { "-foffload-lto" };
            format!("LAUNCHER=; {clang} {options} {for_compile} {lto} -c {file}.cpp")
        });
        let archive = "rm -f lib.a; llvm-ar-22 rcs lib.a 1.o 2.o;";
        let (preparation, inputs) = *[("", "0.o 1.o 2.o"), ("", "2.o 1.o 0.o"), (archive, "0.o lib.a")]
            .choose(rng)
            .context("no inputs")?;
        // GNU ld takes several times as long as all else, because libomptarget needs libLLVM.
        let linker = ["lld", "mold"].choose(rng).context("no linker")?;
        let link_script = format!(
            "LIBRARIES={}; {preparation} {clang} -O2 -fuse-ld={linker} {inputs} {for_link} {} -o $OUTPUT",
            libraries.display(),
            program.linker_options()
        );
        Ok(Self { workspace, language, compile_commands, link_script })
    }

    fn compile(&self, program: &Program, file: usize) -> Result<()> {
        self.workspace.write(&format!("{file}.cpp"), program.format_file(file))?;
        self.workspace.run_shell(&self.compile_commands[file]).map(drop)
    }

    /// Returns what the program prints.
    fn link_and_run(&self, launcher: &str, output: &str) -> Result<String> {
        self.workspace
            .run_shell(&format!("LAUNCHER='{launcher}' OUTPUT={output}; {}; ./{output}", self.link_script))
    }

    fn check(&self, program: &Program, launcher: &str) -> Result<()> {
        let printed = self.link_and_run(launcher, "program")?;
        if self.language == Language::OpenMp {
            // The host has the same code, and is much cheaper to ask than the stock link.
            let is_as_host = printed == self.workspace.run_shell("OMP_TARGET_OFFLOAD=disabled ./program")?;
            ensure!(
                is_as_host || printed == self.link_and_run("", "stock")?,
                "it prints something else than the stock link's"
            );
            return Ok(());
        }
        let list_launches = |log: &str| {
            log.lines().filter(|line| line.starts_with("launch ")).map(str::to_owned).collect_vec()
        };
        let launches = list_launches(&printed);
        ensure!(launches.len() == program.launch_count(), "it launches {} kernels", launches.len());
        ensure!(
            launches == list_launches(&self.link_and_run("", "stock")?),
            "it launches other kernels than the stock link's"
        );
        let differences = self
            .workspace
            .run_shell("offlink check program >&2; offlink diff stock program || [ $? = 1 ]")?;
        // Either link may optimize a static variable away, but there is at most one for each file that has it.
        let has_too_many_copies = |line: &str| {
            // Of the literals, only the one of 10 bytes has an observed address. The others may be copied.
            let is_literal = line.contains("_$_str");
            let unit = if is_literal { "10 bytes" } else { "bytes" };
            let counts = line.split(" -> ").map(|values| values.matches(unit).count()).collect_vec();
            let source_count =
                if FILE_STATICS.iter().any(|name| line.contains(name)) { FILE_COUNT } else { counts[0] };
            match is_literal {
                true => counts[1] > FILE_COUNT,
                false => counts[0] == counts[1] || !(1..=source_count).contains(&counts[1]),
            }
        };
        // A kernel in a unit of its own may need fewer hidden arguments.
        let is_wrong = |line: &&str| {
            line.starts_with("  added")
                || line.starts_with("  differs")
                    && !line.contains("hidden arguments")
                    && has_too_many_copies(line)
        };
        ensure!(
            differences.lines().find(is_wrong).is_none(),
            "its image differs from the stock link's:\n{differences}"
        );
        Ok(())
    }
}

fn check_seed(seed: u64, libraries: &Path) -> Result<()> {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let language = match seed % 10 {
        8 => Language::Hip,
        9 if get_toolchain_directory("cuda/.complete").exists() => Language::Cuda,
        _ => Language::OpenMp,
    };
    let mut program = Program::generate(rng, language);
    let build = Build::generate(rng, language, &program, libraries)?;
    (0..FILE_COUNT).try_for_each(|file| build.compile(&program, file))?;
    let other = ["OFFLINK_RDC=on", "OFFLINK_LIBLLVM=0", "OFFLINK_KEEP_KERNELS=1"][seed as usize % 3];
    for round in 0..PROGRAM_COUNT {
        if round > 0 {
            let file = rng.random_range(0..FILE_COUNT);
            program.rewrite_file(rng, file, 0.6);
            build.compile(&program, file)?;
        }
        let launcher = if round == 1 { format!("env {other} offlink") } else { "offlink".to_owned() };
        let sources = || (0..FILE_COUNT).map(|file| program.format_file(file)).join("\n");
        build
            .check(&program, &launcher)
            .with_context(|| format!("round {round}: {}\n{}", build.link_script, sources()))?;
    }
    let warm = build.workspace.read("program")?;
    build.workspace.clear_cache();
    build.link_and_run("env OFFLINK_JOBS=3 offlink", "program")?;
    ensure!(warm == build.workspace.read("program")?, "warm and cold links differ");
    Ok(())
}

fn read_seeds() -> Result<Range<u64>> {
    let Ok(seeds) = std::env::var("OFFLINK_TEST_SEEDS") else { return Ok(DEFAULT_SEEDS) };
    let (start, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    Ok(start.parse()?..end.parse()?)
}

#[test]
fn random_programs_behave_as_with_the_stock_link() -> Result<()> {
    let libraries = Workspace::new(env!("CARGO_BIN_EXE_offlink"))?;
    for ((name, source), needed) in LIBRARIES.into_iter().zip(["", "-L. -linner -Wl,-rpath,$PWD"]) {
        libraries.write(&format!("{name}.c"), source)?;
        libraries.run_shell(&format!("clang-22 -shared -fPIC {name}.c {needed} -o lib{name}.so"))?;
    }
    libraries.run_shell("for name in hip cuda; do clang-22 -fPIC -c -DRUNTIME=$name $SUPPORT/recording-runtime.c -o $name.o; done")?;
    let check = |seed| {
        let error = check_seed(seed, &libraries.path("")).err()?;
        println!("seed {seed}: {error:#}");
        Some(seed)
    };
    let failed_seeds: Vec<_> = read_seeds()?.into_par_iter().filter_map(check).collect();
    ensure!(failed_seeds.is_empty(), "these seeds fail: {failed_seeds:?}");
    Ok(())
}
