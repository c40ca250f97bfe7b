//! Whole builds, from source to linked output, with offlink before every command.

use anyhow::Result;
use itertools::Itertools;
use offlink_testing::kernels::compare_programs;

use crate::timer::{Cost, Timer, format_speedup};
use crate::workloads::{WITHOUT_RUNTIME, Workload};

pub const COLUMNS: &str = "One file, cold | One kernel edited | Limit of the front ends | Header edited | \
                           Cold, CPU seconds under -j2 | Kernels identical, worse";

/// The files of a build. The last repeats the first's template instances.
const FILE_INDICES: [usize; 3] = [0, 1, 0];

pub fn measure_rebuilds(timer: &Timer, workload: &Workload) -> Result<Vec<String>> {
    let write_source = |name: usize, constant: &str| {
        let text = workload.files[FILE_INDICES[name]].replace("EDIT", constant);
        let text =
            if name == 2 { text.replace("part0_", "part2_").replace("visible0", "visible2") } else { text };
        timer.write_file(&format!("file{name}.cpp"), format!("#include \"common.h\"\n{text}"))
    };
    (0..FILE_INDICES.len()).try_for_each(|name| write_source(name, "3"))?;
    timer.write_file("common.h", "inline int host_function() { return 1; }\n")?;
    let objects = (0..FILE_INDICES.len()).map(|name| format!("file{name}.o")).join(" ");
    let link = format!("$(LAUNCHER) {} -shared {WITHOUT_RUNTIME} $^ -o $@", workload.link);
    let compile = format!("+$(LAUNCHER) {} -w -fPIC -c $< -o $@", workload.compile);
    let rules = format!(
        "all.so: {objects}\n\t+{link}\none.so: file0.o\n\t+{link}\n%.o: %.cpp common.h\n\t{compile}\n"
    );
    timer.write_file("Makefile", rules)?;

    // Each scenario starts from the objects of the same build, and stock's output is kept.
    let time_both = |target: &str, changed: &str| -> Result<[Cost; 2]> {
        let time_make =
            |launcher| timer.time_command(&format!("make -s -j2 -W {changed} LAUNCHER={launcher} {target}"));
        let stock = time_make("")?;
        timer.run_shell(&format!("mv {target} stock-{target}"))?;
        Ok([stock, time_make("offlink")?])
    };
    let format_wall = |[stock, offlink]: [Cost; 2]| format_speedup(stock.seconds, offlink.seconds);
    let one_file = time_both("one.so", "file0.cpp")?;
    write_source(0, "5")?;
    let edited = time_both("one.so", "file0.cpp")?;
    // With nothing to compile again, what is left is the front ends and the host's code.
    let limit = timer.time_command("make -s -j2 -W file0.cpp LAUNCHER=offlink one.so")?;
    timer.workspace.clear_cache();
    let [stock, cold] = time_both("all.so", "common.h")?;
    let comparison =
        compare_programs(&timer.workspace.path("stock-all.so"), &timer.workspace.path("all.so"))?;
    timer.write_file("common.h", "// A comment.\ninline int host_function() { return 2; }\n")?;
    // The stock toolchain has no cache, so that is its cold build.
    let header = timer.time_command("make -s -j2 LAUNCHER=offlink all.so")?;
    Ok(vec![
        format_wall(one_file),
        format_wall(edited),
        format!("{:.0}%", 100.0 * limit.seconds / edited[1].seconds),
        format_wall([stock, header]),
        format!("{:.1} / {:.1}", stock.cpu_seconds, cold.cpu_seconds),
        format!(
            "{} of {}, {}",
            comparison.identical,
            comparison.identical + comparison.different.len(),
            comparison.worse.len()
        ),
    ])
}
