//! Times shell commands in a temporary directory.

use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;
use offlink_testing::{Workspace, get_toolchain_directory};

pub const RUN_COUNT: usize = 3;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// The user and system time of all processes.
    pub cpu_seconds: f64,
    /// The peak resident set size of the largest process.
    pub megabytes: u64,
}

pub struct Timer {
    pub workspace: Workspace,
    /// Shell code that precedes each script.
    preamble: String,
}

impl Timer {
    pub fn new(workload: &str) -> Result<Self> {
        // GCC would verify its PTX with any `ptxas` in `PATH`.
        let cuda_path = format!(":{}", get_toolchain_directory("cuda/bin").display());
        let path_suffix = if workload.starts_with("gcc") { String::new() } else { cuda_path };
        let setting = if workload.ends_with("without-libllvm") { "export OFFLINK_LIBLLVM=0;" } else { "" };
        let ocloc = get_toolchain_directory("ocloc/usr").display().to_string();
        let ocloc = format!(
            "PATH=$PATH:{ocloc}/bin LD_LIBRARY_PATH={ocloc}/lib/x86_64-linux-gnu:{ocloc}/lib/llvm-14/lib;"
        );
        let preamble = format!(
            "PATH=$PATH{path_suffix}; {setting} {}",
            if workload.ends_with("intel-gpu") { &ocloc } else { "" }
        );
        Ok(Self { workspace: Workspace::new(env!("CARGO_BIN_EXE_offlink"))?, preamble })
    }

    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.workspace.write(name, contents)
    }

    /// Returns the standard output of `script`.
    pub fn run_shell(&self, script: &str) -> Result<String> {
        self.workspace.run_shell(&format!("{} {script}", self.preamble))
    }

    pub fn time_command(&self, command: &str) -> Result<Cost> {
        let start = Instant::now();
        self.run_shell(&format!("/usr/bin/time -q -f '%M %U %S' -o usage {command}"))?;
        let seconds = start.elapsed().as_secs_f64();
        let usage = String::from_utf8(self.workspace.read("usage")?)?;
        let usage: Vec<f64> = usage.split_whitespace().map(str::parse).try_collect()?;
        Ok(Cost { seconds, cpu_seconds: usage[1] + usage[2], megabytes: usage[0] as u64 / 1000 })
    }

    /// Returns the median cost of `command`. `prepare` gets the run's index, and is not timed.
    pub fn time_after<T>(&self, prepare: impl Fn(usize) -> Result<T>, command: &str) -> Result<Cost> {
        let time_run = |index| prepare(index).and_then(|_| self.time_command(command));
        Ok(select_median((0..RUN_COUNT).map(time_run).try_collect()?))
    }

    pub fn time_median(&self, command: &str) -> Result<Cost> {
        self.time_after(Ok, command)
    }

    /// Returns the medians of `link` without and with offlink. They alternate, because the machine's speed
    /// drifts. `stock_suffix` is appended to the stock command, so that it can have another output name.
    pub fn time_cold_links(&self, link: &str, stock_suffix: &str) -> Result<(Cost, Cost)> {
        let (mut stock, mut offlink) = (Vec::new(), Vec::new());
        for _ in 0..RUN_COUNT {
            self.workspace.clear_cache();
            stock.push(self.time_command(&format!("{link}{stock_suffix}"))?);
            offlink.push(self.time_command(&format!("offlink {link}"))?);
        }
        Ok((select_median(stock), select_median(offlink)))
    }

    /// Returns the costs of one cold `link` without and with offlink, each on one CPU.
    pub fn time_pinned_links(&self, link: &str) -> Result<(Cost, Cost)> {
        self.workspace.clear_cache();
        let time_link = |launcher| self.time_command(&format!("taskset --cpu-list 0 {launcher} {link}"));
        Ok((time_link("")?, time_link("offlink")?))
    }

    /// Returns the seconds that `inputs` add to `link`. The noise may exceed that, so it takes many samples.
    pub fn time_extra_inputs(&self, link: &str, inputs: &str) -> Result<f64> {
        const SAMPLE_COUNT: usize = 21;
        let time_link = |inputs| anyhow::Ok(self.time_command(&format!("{link} {inputs}"))?.seconds);
        let time_difference = |_| anyhow::Ok(time_link(inputs)? - time_link("")?);
        let mut differences: Vec<f64> = (0..SAMPLE_COUNT).map(time_difference).try_collect()?;
        differences.sort_by(f64::total_cmp);
        Ok(differences[SAMPLE_COUNT / 2])
    }
}

fn select_median(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by(|first, second| first.seconds.total_cmp(&second.seconds));
    costs[costs.len() / 2]
}

pub fn format_speedup(stock_seconds: f64, offlink_seconds: f64) -> String {
    let (digits, ratio) = (if stock_seconds < 0.5 { 3 } else { 2 }, stock_seconds / offlink_seconds);
    format!("{stock_seconds:.digits$} / {offlink_seconds:.digits$} = **{ratio:.1}x**")
}

pub fn print_header(columns: &str) {
    println!("\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}
