//! Times offlink against the stock link, and compares their kernels. `docs/performance.md` explains
//! the columns. Arguments select workloads by name. `OFFLINK_KEEP_WORKLOADS` names a directory in which
//! to keep their objects, for profiling.

mod arithmetic;
mod call_graphs;
mod rebuild;
mod remote;
mod scale;
mod timer;
mod tools;
mod workloads;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use offlink_testing::kernels::{Comparison, compare_programs};
use rayon::prelude::*;

use crate::timer::{Cost, RUN_COUNT, Timer, format_speedup, print_header};
use crate::workloads::{PART_COUNT, WITHOUT_RUNTIME, Workload};

const THIN_LTO: &str = "-foffload-lto=thin";

fn main() -> Result<()> {
    let names = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect_vec();
    let is_selected = |name: &str| names.is_empty() || names.iter().any(|selected| selected == name);
    println!("{} cores; seconds of wall time as stock / offlink", std::thread::available_parallelism()?);
    let print_table = |columns: &str, workloads: Vec<Workload>, run: fn(&Timer, &Workload) -> Result<Row>| {
        for (index, workload) in workloads.iter().filter(|workload| is_selected(&workload.name)).enumerate() {
            (index == 0).then(|| print_header(&format!("Workload | {columns}")));
            let row = run(&Timer::new(&workload.name)?, workload).context(workload.name.clone())?;
            println!("| {} | {} |", workload.name, row.join(" | "));
        }
        anyhow::Ok(())
    };
    let columns = "Cold, part | Cold, all | One kernel edited | The same, ThinLTO | No change / host link | Peak MB | \
                   Kernels identical, worse";
    print_table(columns, workloads::list_clang_workloads(), measure_clang)?;
    let columns = "Cold | CPU seconds | Serial part | Output MB | One edit | Kernels identical, worse";
    print_table(columns, workloads::list_call_graph_workloads(), measure_call_graph)?;
    let columns = "Cold | -fno-sycl-rdc | Two link jobs | One file edited | No change | 100 host objects / host link | Peak MB";
    print_table(columns, workloads::list_sycl_workloads(), measure_sycl)?;
    print_table(
        "Cold | One file edited | No change | Peak MB",
        workloads::list_gcc_workloads(),
        measure_gcc,
    )?;
    let columns = "Cold | CPU seconds on one CPU | Tuned stock | One kernel edited | No change / host steps | Peak MB | \
                   Kernels identical, worse";
    print_table(columns, workloads::list_nvcc_workloads(), measure_nvcc)?;
    print_table(rebuild::COLUMNS, workloads::list_rebuild_workloads(), rebuild::measure_rebuilds)?;
    let benchmarks: [(_, fn(&Timer) -> _); 7] = [
        ("remote-cache", remote::measure_remote_cache),
        ("many-objects", scale::measure_many_objects),
        ("small-objects", scale::measure_small_objects),
        ("huge-image", scale::measure_huge_image),
        ("slurm", scale::measure_slurm),
        ("small-links", tools::measure_small_links),
        ("commands", tools::measure_commands),
    ];
    for (name, run) in benchmarks.into_iter().filter(|(name, _)| is_selected(name)) {
        run(&Timer::new(name)?).context(name)?;
    }
    Ok(())
}

type Row = Vec<String>;

fn measure_clang(timer: &Timer, workload: &Workload) -> Result<Row> {
    build_workload(timer, workload, "lto", "")?;
    let format_link = |main| format!("{} lto/{main}.o lto/lib.a {WITHOUT_RUNTIME} -o program", workload.link);
    let (part_stock, part_cold) = timer.time_cold_links(&format_link("part"), "-stock")?;
    let (stock, cold) = timer.time_cold_links(&format_link("all"), "-stock")?;
    let comparison = compare_with_stock(timer)?;
    let relink = format!("offlink {}", format_link("all"));
    let unchanged = timer.time_median(&relink)?;
    // The stock toolchain has no cache, so its relink time is its cold link time.
    let edited = time_edits(timer, "lto", &relink)?;
    // This fails for objects of the bundle driver, which do not link without their fat binary.
    let host = timer.time_median(&format!("clang++-22 lto/all.o lto/lib.a {WITHOUT_RUNTIME} -o host"));
    let thin_lto = workload.has_thin_lto.then(|| time_thin_lto_edits(timer, workload)).transpose()?;

    Ok(vec![
        format_speedup(part_stock.seconds, part_cold.seconds),
        format_speedup(stock.seconds, cold.seconds),
        format_speedup(stock.seconds, edited.seconds),
        thin_lto.map_or(String::new(), |thin_lto| format_speedup(thin_lto.seconds, edited.seconds)),
        format!(
            "{:.2} / {}",
            unchanged.seconds,
            host.map_or("-".into(), |host| format!("{:.2}", host.seconds))
        ),
        format!("{} / {}", stock.megabytes, cold.megabytes),
        comparison,
    ])
}

fn compare_with_stock(timer: &Timer) -> Result<String> {
    let Comparison { identical, different, worse, .. } =
        compare_programs(&timer.workspace.path("program-stock"), &timer.workspace.path("program"))?;
    worse.iter().for_each(|kernel| offlink_jobs::warn!("worse: {kernel}"));
    Ok(format!("{identical} of {}, {}", identical + different.len(), worse.len()))
}

fn measure_call_graph(timer: &Timer, workload: &Workload) -> Result<Row> {
    build_workload(timer, workload, "lto", "")?;
    let link = format!("{} lto/all.o lto/lib.a {WITHOUT_RUNTIME} -o program", workload.link);
    let (stock, cold) = timer.time_cold_links(&link, "-stock")?;
    let [stock_size, size] = ["program-stock", "program"].map(|name| timer.workspace.read(name));
    let [stock_size, size] = [stock_size?, size?].map(|bytes| bytes.len() as f64 / 1e6);
    let comparison = compare_with_stock(timer)?;
    // Two busy threads of one core each run slower, so CPU times are comparable only on one.
    let (serial_stock, serial_cold) = timer.time_pinned_links(&link)?;
    timer.workspace.clear_cache();
    let total = timer.time_command(&format!("env OFFLINK_STATS=1 offlink {link} 2>statistics"))?;
    let parallel_seconds = parse_parallel_seconds(&String::from_utf8(timer.workspace.read("statistics")?)?)?;
    Ok(vec![
        format_speedup(stock.seconds, cold.seconds),
        format!("{:.2} / {:.2}", serial_stock.cpu_seconds, serial_cold.cpu_seconds),
        format!("{:.1}%", 100.0 * (total.seconds - parallel_seconds) / serial_cold.cpu_seconds),
        format!("{stock_size:.2} / {size:.2}"),
        format_speedup(stock.seconds, time_edits(timer, "lto", &format!("offlink {link}"))?.seconds),
        comparison,
    ])
}

/// Returns the time of the two stages whose jobs run in parallel.
fn parse_parallel_seconds(statistics: &str) -> Result<f64> {
    let parse_stage = |stage: &str| {
        let value = statistics.split(' ').find_map(|field| field.strip_circumfix(stage, "ms"));
        anyhow::Ok(value.context("missing stage in the statistics")?.parse::<f64>()? / 1000.0)
    };
    Ok(parse_stage("summarise=")? + parse_stage("compile=")?)
}

/// The objects are on the command line, because an archive would add a trial link to the stock time.
fn measure_sycl(timer: &Timer, workload: &Workload) -> Result<Row> {
    build_workload(timer, workload, "sycl", "")?;
    timer.run_shell(
        "mkdir host; for n in {1..100}; do gcc -x c -c - -o host/$n.o <<<\"int v$n = 1;\"; done",
    )?;
    let link = format!("{} -o program sycl/all.o sycl/file*.o", workload.link);
    let without_rdc = timer.time_command(&format!("{link} -fno-sycl-rdc"))?;
    let parallel = timer.time_command(&format!("{link} -fsycl-max-parallel-link-jobs=2"))?;
    let (stock, cold) = timer.time_cold_links(&link, "")?;
    let relink = format!("offlink {link}");
    let (edited, unchanged) = (time_edits(timer, "sycl", &relink)?, timer.time_median(&relink)?);
    let offlink_extra = timer.time_extra_inputs(&relink, "host/*.o")?;
    let host_extra =
        timer.time_extra_inputs(&format!("g++ {WITHOUT_RUNTIME} -o program sycl/all.o"), "host/*.o")?;
    Ok(vec![
        format_speedup(stock.seconds, cold.seconds),
        format!("{:.2} | {:.2}", without_rdc.seconds, parallel.seconds),
        format_speedup(stock.seconds, edited.seconds),
        format!("{:.2} | {offlink_extra:+.3} / {host_extra:+.3}", unchanged.seconds),
        format!("{} / {}", stock.megabytes, cold.megabytes),
    ])
}

fn measure_gcc(timer: &Timer, workload: &Workload) -> Result<Row> {
    build_workload(timer, workload, "gcc", "")?;
    let link = format!("{} -foffload-options=-lm gcc/all.o gcc/lib.a -o program", workload.link);
    let ((stock, cold), relink) = (timer.time_cold_links(&link, "")?, format!("offlink {link}"));
    Ok(vec![
        format_speedup(stock.seconds, cold.seconds),
        format_speedup(stock.seconds, time_edits(timer, "gcc", &relink)?.seconds),
        format!("{:.2} | {} / {}", timer.time_median(&relink)?.seconds, stock.megabytes, cold.megabytes),
    ])
}

fn measure_nvcc(timer: &Timer, workload: &Workload) -> Result<Row> {
    build_workload(timer, workload, "lto", "")?;
    let link = format!("{} lto/all.o lto/lib.a -o program", workload.link);
    let (serial_stock, serial_cold) = timer.time_pinned_links(&link)?;
    let ((stock, cold), relink) = (timer.time_cold_links(&link, "-stock")?, format!("offlink {link}"));
    let comparison = compare_with_stock(timer)?;
    let tuned =
        timer.time_command(&format!("{link}-tuned -split-compile=0 -Xnvlink -Xptxas=-split-compile=0"))?;
    let unchanged = timer.time_median(&relink)?;
    // With no device code, the link is only the steps that follow `nvlink`.
    let host_steps = timer.time_median(&format!("{} lto/all.o -o empty", workload.link))?;
    Ok(vec![
        format_speedup(stock.seconds, cold.seconds),
        format!("{:.2} / {:.2} | {:.2}", serial_stock.cpu_seconds, serial_cold.cpu_seconds, tuned.seconds),
        format_speedup(stock.seconds, time_edits(timer, "lto", &relink)?.seconds),
        format!(
            "{:.2} / {:.2} | {} / {}",
            unchanged.seconds, host_steps.seconds, stock.megabytes, cold.megabytes
        ),
        comparison,
    ])
}

fn time_thin_lto_edits(timer: &Timer, workload: &Workload) -> Result<Cost> {
    build_workload(timer, workload, "thin", THIN_LTO)?;
    let options = format!("{THIN_LTO} -Xoffload-linker --thinlto-cache-dir=thin/cache");
    let link = format!("{} {options} thin/all.o thin/lib.a {WITHOUT_RUNTIME} -o thin/stock", workload.link);
    timer.run_shell(&link)?;
    time_edits(timer, "thin", &link)
}

/// Times `link` after each edit of the first object in `directory`.
fn time_edits(timer: &Timer, directory: &str, link: &str) -> Result<Cost> {
    let format_edit = |index| format!("cd {directory}; cp edit{index} file0.o; llvm-ar-22 r lib.a file0.o");
    timer.time_after(|index| timer.run_shell(&format_edit(index)), link)
}

/// Builds, in `directory`, the library, edited versions of its first file, and two programs. `all` uses
/// every kernel. `part` uses half of the files, and two thirds of the kernels in each.
fn build_workload(timer: &Timer, workload: &Workload, directory: &str, options: &str) -> Result<()> {
    let generate_main = |is_used: fn(usize, usize) -> bool| {
        let calls = (0..workload.files.len())
            .cartesian_product(0..PART_COUNT)
            .filter(|&(file, part)| is_used(file, part))
            .map(|(file, part)| format!("void part{file}_{part}(void *, int); part{file}_{part}(p, n);"));
        format!("int main(int n, char **p) {{ {} }}", calls.format("\n"))
    };
    let files = workload.files.iter().enumerate();
    let mut sources =
        files.map(|(index, text)| (format!("file{index}"), text.replace("EDIT", "3"))).collect_vec();
    sources.push(("all".into(), generate_main(|_, _| true)));
    sources.push(("part".into(), generate_main(|file, part| file % 2 == 0 && part < 2)));
    fs_err::create_dir(timer.workspace.path(directory))?;
    let compile_source = |(name, text): &(String, String)| {
        timer.write_file(&format!("{directory}/{name}.cpp"), text)?;
        timer.run_shell(&format!("cd {directory}; {} -w {options} -c {name}.cpp", workload.compile)).map(drop)
    };
    // The edited versions have the first file's name, so they are compiled serially with it.
    let compile_first = || {
        for index in 0..RUN_COUNT {
            compile_source(&("file0".into(), workload.files[0].replace("EDIT", &(index + 5).to_string())))?;
            timer.run_shell(&format!("mv {directory}/file0.o {directory}/edit{index}"))?;
        }
        compile_source(&sources[0])
    };
    let (first, others) = rayon::join(compile_first, || sources[1..].par_iter().try_for_each(compile_source));
    first.and(others)?;
    timer.run_shell(&format!("cd {directory}; llvm-ar-22 rc lib.a file*.o"))?;
    if let Some(destination) = std::env::var_os("OFFLINK_KEEP_WORKLOADS").filter(|_| options.is_empty()) {
        timer.write_file(&format!("{directory}/link"), format!("{} {WITHOUT_RUNTIME}\n", workload.link))?;
        let destination = std::path::absolute(destination)?.join(&workload.name);
        fs_err::create_dir_all(&destination)?;
        let status =
            timer.workspace.create_command("cp").args(["-rT", directory]).arg(&destination).status()?;
        ensure!(status.success(), "cannot copy the workload to {}", destination.display());
    }
    Ok(())
}
