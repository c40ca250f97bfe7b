//! Each way in which users call offlink, against the stock tool for the same job.

use anyhow::Result;
use offlink_testing::OPENMP_ON_CPU;

use crate::timer::{Timer, format_speedup, print_header};
use crate::workloads::{Language, format_hip_commands, format_openmp_command, generate_sources};

/// Returns the seconds for one run of `command`. It runs `count` times, to amortize the shell's startup.
fn time_repeated(timer: &Timer, count: u32, command: &str) -> Result<f64> {
    timer.write_file("repeat.sh", format!("for _ in {{1..{count}}}; do {command} >/dev/null; done"))?;
    Ok(timer.time_median("bash -e repeat.sh")?.seconds / f64::from(count))
}

pub fn measure_small_links(timer: &Timer) -> Result<()> {
    let [compile, hip] = format_hip_commands("gfx90a");
    timer.write_file("k.cpp", "KERNEL k(int *p) { *p = 1; } int main() { k<<<1, 1>>>(0); }")?;
    timer.write_file("region.c", "int main(void) { int r;\n#pragma omp target map(r)\nr = 0; return r; }")?;
    timer.run_shell(&format!(
        "{compile} k.cpp; clang-22 -O2 {OPENMP_ON_CPU} -foffload-lto -c region.c; gcc -O2 -fopenmp -c region.c -o gcc.o; gcc -c region.c -o host.o"
    ))?;
    let amdgpu = format_openmp_command("gfx90a");
    timer.run_shell(&format!("{amdgpu} -x c++ -c region.c -o amdgpu.o"))?;
    let openmp = format!("clang-22 -O2 {OPENMP_ON_CPU} -foffload-lto region.o");
    let links = [
        ("No device code, clang", "clang-22 host.o".to_owned()),
        ("No device code, GCC", "gcc host.o".to_owned()),
        ("One HIP kernel", format!("{hip} k.o")),
        ("One OpenMP kernel, CPU device", openmp),
        ("One OpenMP kernel, AMDGPU", format!("{amdgpu} amdgpu.o")),
        ("One kernel, GCC nvptx", "gcc -fopenmp -foffload=nvptx-none gcc.o".to_owned()),
    ];
    let shim = timer.run_shell("offlink shim-dir")?;
    print_header("Link | Launcher, cold | Launcher, no change | -B, no change");
    let time_link = |link: String| time_repeated(timer, 5, &format!("PATH=${{PATH%:*}} {link} 2>&1"));
    for (name, link) in links {
        let stock = time_link(link.clone())?;
        // Each cold link gets a new cache directory, because removing the previous one would be timed too.
        let [cold, launcher, with_shim] = [
            time_link(format!("OFFLINK_CACHE_DIR=$TMPDIR/$$.$RANDOM offlink {link}"))?,
            time_link(format!("offlink {link}"))?,
            time_link(format!("{link} -B{}", shim.trim()))?,
        ]
        .map(|seconds| format_speedup(stock, seconds));
        println!("| {name} | {cold} | {launcher} | {with_shim} |");
    }
    let [stock, launched] =
        ["", "offlink"].map(|launcher| time_repeated(timer, 50, &format!("{launcher} clang-22 -c region.c")));
    println!("\nA compile with no device code: {:.1} / {:.1} ms", 1000.0 * stock?, 1000.0 * launched?);
    Ok(())
}

pub fn measure_commands(timer: &Timer) -> Result<()> {
    let [compile, link] = format_hip_commands("gfx90a,gfx1030");
    let source = generate_sources(Language::CudaOrHip, 1, 60, 14)[0].replace("EDIT", "3");
    timer.write_file("k.cpp", &source)?;
    timer.write_file("k.cu", source.replace("THREAD", "threadIdx.x").replace("extern ", "// "))?;
    timer.run_shell(&format!(
        "{compile} k.cpp; offlink {link} -shared k.o -o hip.so; offlink {link} --offload-compress -shared k.o -o packed.so
        nvcc -w -shared -Xcompiler -fPIC -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 k.cu -o cuda.so
        llvm-objcopy-22 --dump-section .hip_fatbin=bundle hip.so; llvm-objcopy-22 --dump-section .hip_fatbin=packed packed.so
        llvm-objcopy-22 --dump-section .nv_fatbin=fatbin cuda.so"
    ))?;
    // As in a library of many objects that were compiled without relocatable device code.
    for (file, section, alignment) in [("bundle", ".hip_fatbin", 4096), ("fatbin", ".nv_fatbin", 8)] {
        let count = 1_000_000_000 / timer.workspace.read(file)?.len().next_multiple_of(alignment);
        let copies = format!(".rept {count}\n.balign {alignment}\n.incbin \"{file}\"\n.endr");
        timer.write_file("big.s", format!(".section {section},\"a\"\n{copies}\n"))?;
        timer.run_shell(&format!("as big.s -o big.o; ld.lld-22 -shared big.o -o big-{file}.so; rm big.o"))?;
    }
    let bundler = "clang-offload-bundler-22 -type=o";
    let targets = "-targets=hip-amdgcn-amd-amdhsa--gfx90a,hip-amdgcn-amd-amdhsa--gfx1030";
    let objdump = "llvm-objdump-22 --offloading";
    let unbundle = format!("{bundler} -unbundle {targets} -output=a -output=b -input");
    let rows = [
        ("List a small HIP library", &*format!("{bundler} -list -input"), "inspect", "bundle"),
        ("Extract it", objdump, "extract -o .", "hip.so"),
        ("Extract it, compressed", &unbundle, "extract -o .", "packed"),
        ("Kernels of a small CUDA library", "cuobjdump -res-usage", "inspect --kernels", "cuda.so"),
        ("Extract it", "cuobjdump -xelf all", "extract -o .", "cuda.so"),
        ("Kernels of 1 GB of CUDA", "cuobjdump -res-usage", "inspect --kernels", "big-fatbin.so"),
        ("Extract 1 GB of CUDA", "cuobjdump -xelf all", "extract -o .", "big-fatbin.so"),
        ("Extract 1 GB of HIP", objdump, "extract -o .", "big-bundle.so"),
    ];
    print_header("Job | Stock tool | Stock / offlink");
    for (name, stock, subcommand, file) in rows {
        let count = if file.starts_with("big") { 1 } else { 50 };
        // Each run has its own output directory, which is created before timing starts.
        let prepare = |_| timer.run_shell(&format!("rm -rf out* *.so.*; mkdir out{{1..{count}}}; sync"));
        let time_tool = |command: &str| {
            let script = format!("for out in $PWD/out*; do cd $out; {command} ../{file} >/dev/null; done");
            timer.write_file("repeat.sh", script)?;
            anyhow::Ok(timer.time_after(prepare, "bash -e repeat.sh")?.seconds / f64::from(count))
        };
        let speedup = format_speedup(time_tool(stock)?, time_tool(&format!("offlink {subcommand}"))?);
        println!(
            "| {name} | `{}` | {speedup} |",
            stock.split(' ').next().unwrap_or(stock).trim_end_matches("-22")
        );
    }

    print_header("Command | Seconds");
    for arguments in [
        "inspect big-bundle.so",
        "inspect big-fatbin.so",
        "check hip.so",
        "check --arch gfx90a big-bundle.so",
        "diff hip.so packed.so",
        "diff big-fatbin.so big-fatbin.so",
        "explain hip.so",
        "cache prune",
    ] {
        let command = format!("offlink {arguments}");
        println!("| `{command}` | {:.3} |", time_repeated(timer, 1, &command)?);
    }
    Ok(())
}
