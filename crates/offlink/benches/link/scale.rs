//! Links with many objects, large images or many cores.

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use offlink_testing::{OPENMP_ON_CPU, get_repository_root};

use crate::timer::{Cost, Timer, print_header};
use crate::workloads::{Language, format_hip_commands, generate_sources};

const EIGHT_GPUS: &str = "gfx900,gfx906,gfx908,gfx90a,gfx942,gfx1030,gfx1100,gfx1200";

/// Compiles `source`, in which `NUMBER` is part of each name.
fn compile_template(timer: &Timer, compile: &str, source: &str) -> Result<Vec<u8>> {
    timer.write_file("template.cpp", source)?;
    timer.run_shell(&format!("{compile} template.cpp"))?;
    let object = timer.workspace.read("template.o")?;
    let id = object.find("__hip_cuid_").map(|offset| object[offset..offset + 17].to_vec());
    Ok(id.map_or(object.clone(), |id| object.replace(id, "__hip_cuid_NUMBER")))
}

/// Returns an object with two kernels and an object with three.
fn compile_hip_templates(timer: &Timer, architectures: &str) -> Result<Vec<Vec<u8>>> {
    let [compile, _] = format_hip_commands(architectures);
    let format_kernel = |index| format!("KERNEL kernel{index}_NUMBER(int *p) {{ p[THREAD] += {index}; }}\n");
    let sources = [2, 3].map(|kernel_count| (0..kernel_count).map(format_kernel).collect::<String>());
    sources.iter().map(|source| compile_template(timer, &compile, source)).collect()
}

/// Writes `count` objects, and lists them in the file `objects`. They differ only in symbol names, so nearly
/// all of a link's time is offlink's own.
fn write_copies(timer: &Timer, templates: &[Vec<u8>], count: usize) -> Result<()> {
    timer.run_shell("rm -rf copies; mkdir copies")?;
    for (index, template) in templates.iter().cycle().take(count).enumerate() {
        timer.write_file(&format!("copies/{index}.o"), template.replace("NUMBER", format!("{index:06}")))?;
    }
    timer.write_file("objects", (0..count).map(|index| format!("copies/{index}.o\n")).collect::<String>())
}

pub fn measure_many_objects(timer: &Timer) -> Result<()> {
    print_header("Objects | Kernels | Architectures | Cold | No change | Host link | Peak MB");
    for (count, gpus) in [(2_000, "gfx90a"), (20_000, "gfx90a"), (2_000, EIGHT_GPUS), (20_000, EIGHT_GPUS)] {
        write_copies(timer, &compile_hip_templates(timer, gpus)?, count)?;
        timer.workspace.clear_cache();
        let [_, link] = format_hip_commands(gpus);
        // 1024 is the usual limit on open files.
        let link = format!("prlimit --nofile=1024 offlink {link} -fuse-ld=lld -shared @objects -o lib.so");
        let (Cost { seconds: cold, megabytes, .. }, unchanged) =
            (timer.time_command(&link)?, timer.time_command(&link)?.seconds);
        let (kernels, images) = (count * 5 / 2, gpus.split(',').count());
        let report = timer.run_shell("offlink check lib.so")?;
        ensure!(report.contains(&format!("passed: {kernels} entries, {images} images")), report);
        let host = timer.time_command("clang++-22 -fuse-ld=lld -shared @objects -o host.so")?.seconds;
        println!("| {count} | {kernels} | {images} | {cold:.1} | {unchanged:.2} | {host:.2} | {megabytes} |");
    }
    Ok(())
}

pub fn measure_small_objects(timer: &Timer) -> Result<()> {
    print_header(
        "4,000 small objects | Host link | Stock adds | offlink adds, cold | offlink adds, no change",
    );
    let (openmp, [_, hip_link]) =
        (format!("clang++-22 -O2 -fPIC {OPENMP_ON_CPU}"), format_hip_commands("gfx90a"));
    let region = "void function_NUMBER(int *p) {\n#pragma omp target map(p[:1])\n++*p; }";
    for (name, templates, link) in [
        ("OpenMP on the CPU device", vec![compile_template(timer, &format!("{openmp} -c"), region)?], openmp),
        ("HIP", compile_hip_templates(timer, "gfx90a")?, hip_link),
    ] {
        write_copies(timer, &templates, 4_000)?;
        let link = format!("{link} -shared @objects -o lib.so");
        let host = timer.time_median("clang++-22 -shared @objects -o lib.so")?.seconds;
        let (stock, cold) = timer.time_cold_links(&link, "")?;
        let unchanged = timer.time_median(&format!("offlink {link}"))?;
        let [stock, cold, unchanged] = [stock, cold, unchanged].map(|cost| cost.seconds - host);
        println!("| {name} | {host:.2} | {stock:.2} | {cold:.2} | {unchanged:.2} |");
    }
    Ok(())
}

pub fn measure_huge_image(timer: &Timer) -> Result<()> {
    print_header("Image | Cold | No change | Peak MB");
    let [compile, link] = format_hip_commands("gfx90a");
    timer.write_file("main.cpp", "KERNEL k(int *p) { *p = 1; } int main() { k<<<1, 1>>>(0); }")?;
    let runtime = get_repository_root().join("tests/support/recording-runtime.c");
    timer
        .run_shell(&format!("{compile} main.cpp; gcc -c -DRUNTIME=hip {} -o runtime.o", runtime.display()))?;
    for file_count in [1, 4] {
        for file in 0..file_count {
            timer.write_file("data.cpp", format!("#ifdef __HIP_DEVICE_COMPILE__\n__device__ char data{file}[560'000'000] = {{1, {file}}};\n#endif\n"))?;
            timer.run_shell(&format!("{compile} data.cpp -o data{file}.o"))?;
        }
        timer.workspace.clear_cache();
        let link = format!("offlink {link} main.o data?.o runtime.o -o huge");
        let (Cost { seconds: cold, megabytes, .. }, unchanged) =
            (timer.time_command(&link)?, timer.time_command(&link)?.seconds);
        timer.run_shell("offlink check huge && ./huge | grep 'launch k'")?;
        println!("| {:.1} GB | {cold:.1} | {unchanged:.1} | {megabytes} |", 0.56 * f64::from(file_count));
    }
    Ok(())
}

/// The Slurm node shares the link's cores, so any additional time is overhead.
pub fn measure_slurm(timer: &Timer) -> Result<()> {
    let [compile, link] = format_hip_commands("gfx90a");
    for (index, text) in generate_sources(Language::CudaOrHip, 24, 30, 14).iter().enumerate() {
        timer.write_file(&format!("file{index}.cpp"), text.replace("EDIT", "3"))?;
    }
    timer.run_shell(&format!("ls *.cpp | xargs -P2 -n1 {compile}"))?;
    let script = format!(
        r#". "$SUPPORT/slurm.sh"
        TIMEFORMAT=%R
        export OFFLINK_SLURM_DELAY=0 OFFLINK_SLURM_TASKS=1 OFFLINK_SLURM_CORES=1 OFFLINK_STATS=1
        for _ in 1 2 3; do for mode in slurm:1 local:2; do
          rm -rf "$OFFLINK_CACHE_DIR"
          time OFFLINK_EXECUTOR=${{mode%:*}} OFFLINK_JOBS=${{mode#*:}} offlink {link} -shared *.o -o lib.so 2>${{mode%:*}}
        done; done 2>times"#
    );
    timer.write_file("measure.sh", script)?;
    timer.run_shell("unshare --net --uts --pid --fork --kill-child --mount-proc bash -e measure.sh")?;
    let times: Vec<f64> = timer.run_shell("cat times")?.lines().map(str::parse).collect::<Result<_, _>>()?;
    let [with_slurm, local] = [0, 1].map(|first| times.iter().skip(first).step_by(2).sum::<f64>() / 3.0);
    let job_count: f64 = timer.run_shell(r"sed -E 's/.*elsewhere=([0-9]+).*/\1/' slurm")?.trim().parse()?;
    print_header("Two local jobs | One local job and one task | Jobs done by the task | Overhead for each");
    let overhead = 1000.0 * (with_slurm - local) / job_count;
    println!("| {local:.2} | {with_slurm:.2} | {job_count} | {overhead:.1} ms |\n");
    println!("{}", timer.run_shell("offlink explain lib.so | grep 'By a model'")?);
    Ok(())
}
