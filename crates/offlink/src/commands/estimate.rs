//! A model of what offlink would gain for a build. `docs/performance.md` compares it with measurements.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use itertools::Itertools;
use offlink_core::Limitation;
use offlink_formats::target::Language;
use offlink_inspect::{Format, contents};
use offlink_jobs::arena::Arena;
use offlink_toolchains::{TOOLCHAINS, clang};
use rayon::prelude::*;

use super::build_directory::{list_link_commands, list_outputs};
use super::output::{row, write_table};
use crate::{launchers, plain};

/// The seconds that the optimizer and the code generator take for one byte of their output.
const SECONDS_PER_CODE_BYTE: f64 = 10e-6;
/// The same for the optimizer alone, and then for the device link, by the size of the bitcode.
const SECONDS_PER_BITCODE_BYTE: f64 = 10e-6;
const LINK_SECONDS_PER_BITCODE_BYTE: f64 = 8e-6;
/// The time of one front end, where no log gives the time of a compile.
const FRONTEND_SECONDS: f64 = 2.0;
/// The most that device code is taken to be of a command's recorded time.
const MAX_DEVICE_SHARE: f64 = 0.9;
/// What units repeat, as a share of their work.
const SPLIT_OVERHEAD: f64 = 0.2;
/// The time of offlink's own work in a command that misses the cache.
const FIXED_SECONDS: f64 = 0.4;

/// Predict what offlink would gain for a finished build, and print the lines to add. It changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  offlink estimate build")]
pub struct Options {
    /// A directory with compile_commands.json or .ninja_log
    build_directory: PathBuf,
}

#[derive(Default)]
struct BuiltFile {
    is_object: bool,
    seconds: Option<f64>,
    /// The target and the name of each.
    kernels: Vec<(String, String)>,
    target_count: usize,
    /// The modelled time of the work by kernel in its compile, and in each link that has it.
    compile_seconds: f64,
    link_seconds: f64,
    /// Whether offlink can divide its compile.
    is_divisible: bool,
    limitation: Option<Limitation>,
}

impl BuiltFile {
    fn read(path: &Path, seconds: Option<f64>) -> Result<Self> {
        let arena = Arena::default();
        let mut built = Self {
            is_object: path.extension().is_some_and(|suffix| suffix == "o"),
            seconds,
            ..Self::default()
        };
        // A build also makes files of other kinds.
        let files = offlink_inspect::open(&arena, path).unwrap_or_default();
        let [file] = &files[..] else { return Ok(built) };
        let is_by_nvcc = file.parse_elf().is_some_and(|elf| elf.has_symbol("fatbinData"));
        let images =
            file.map_images(|_| true, |image| Ok((contents::read(&image, false)?.kernels, image)))?;
        let has_ir = images.iter().any(|(_, image)| ![Format::Elf, Format::Ptx].contains(&image.format()));
        for (kernels, image) in &images {
            let (size, is_ir) = (image.size() as f64, ![Format::Elf, Format::Ptx].contains(&image.format()));
            // PTX beside machine code was a step toward it.
            let code_size = kernels
                .iter()
                .filter(|_| image.format() == Format::Elf)
                .filter_map(|kernel| kernel.code_size);
            built.compile_seconds += if is_ir {
                size * SECONDS_PER_BITCODE_BYTE
            } else {
                code_size.sum::<u64>() as f64 * SECONDS_PER_CODE_BYTE
            };
            built.link_seconds += if is_ir { size * LINK_SECONDS_PER_BITCODE_BYTE } else { 0.0 };
            built.is_divisible |=
                !is_by_nvcc && matches!(image.language, Some(Language::Cuda | Language::Hip));
            let kernels = kernels.iter().filter(|_| image.format() != Format::Ptx);
            built.kernels.extend(kernels.map(|kernel| (image.target().to_owned(), kernel.name.clone())));
        }
        built.target_count = images
            .iter()
            .filter(|(_, image)| image.format() != Format::Ptx)
            .unique_by(|(_, image)| image.target())
            .count();
        built.compile_seconds =
            built.compile_seconds.min(seconds.map_or(f64::MAX, |seconds| seconds * MAX_DEVICE_SHARE));
        let limitation = if is_by_nvcc { Limitation::NvccCompile } else { Limitation::NoBitcode };
        built.limitation = (!images.is_empty() && !has_ir && !built.is_divisible).then_some(limitation);
        Ok(built)
    }

    fn get_total_seconds(&self) -> f64 {
        self.seconds.unwrap_or(self.compile_seconds + FRONTEND_SECONDS * (self.target_count + 1) as f64)
    }

    /// Returns the time of its compile that no cache of kernels can save.
    fn get_fixed_seconds(&self) -> f64 {
        self.get_total_seconds() - if self.is_divisible { self.compile_seconds } else { 0.0 }
    }
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let directory = fs_err::canonicalize(&self.build_directory)?;
        let outputs = list_outputs(&directory)?
            .into_iter()
            .sorted_by(|first, second| first.0.cmp(&second.0))
            .collect_vec();
        let files: Vec<_> = outputs
            .par_iter()
            .map(|(path, seconds)| BuiltFile::read(path, *seconds))
            .collect::<Result<_>>()?;
        let (objects, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.is_object);
        ensure!(!objects.is_empty(), "{}: no object has been built", directory.display());
        let device_objects = objects.iter().copied().filter(|file| file.target_count > 0).collect_vec();
        writeln!(out, "{} objects, of which {} have device code", objects.len(), device_objects.len())?;
        if device_objects.is_empty() {
            return Ok(writeln!(out, "offlink would gain nothing.")?);
        }
        let sum = |files: &[&BuiltFile], get: fn(&BuiltFile) -> f64| {
            files.iter().map(|file| get(file)).sum::<f64>()
        };
        let programs =
            others.into_iter().filter(|file| file.target_count > 0 && file.seconds.is_some()).collect_vec();
        let link_seconds = match sum(&device_objects, |file| file.link_seconds) {
            seconds if programs.is_empty() || seconds == 0.0 => seconds,
            _ => sum(&programs, BuiltFile::get_total_seconds) * MAX_DEVICE_SHARE,
        };
        let kernels = || device_objects.iter().flat_map(|file| &file.kernels);
        let (kernel_count, dead_names) = (kernels().count(), find_dead_kernels(&directory));
        let duplicate_count = kernel_count - kernels().unique().count();
        let dead_count = kernels().unique().filter(|(_, name)| dead_names.contains(name)).count();
        writeln!(
            out,
            "{kernel_count} kernels, of which {duplicate_count} are duplicates and {dead_count} are dead"
        )?;

        let compile_seconds = sum(&objects, BuiltFile::get_total_seconds);
        let (device_seconds, total_seconds) = (
            sum(&device_objects, |file| file.compile_seconds) + link_seconds,
            compile_seconds + link_seconds,
        );
        let source = if objects.iter().any(|file| file.seconds.is_some()) {
            "Ninja's log"
        } else {
            "a model, with no log of times"
        };
        let share = 100.0 * device_seconds / total_seconds;
        writeln!(
            out,
            "Optimizing and generating device code is about {share:.0}% of {total_seconds:.0} s, by {source}"
        )?;

        let shares = [duplicate_count, dead_count].map(|count| count as f64 / kernel_count.max(1) as f64);
        write_predictions(out, &device_objects, [compile_seconds, link_seconds], shares)?;
        writeln!(out, "\nTo use it:")?;
        match directory.join("CMakeCache.txt").exists() {
            true => writeln!(
                out,
                "  cmake -DCMAKE_PROJECT_INCLUDE=\"$(offlink cmake-module)\" {}",
                shlex::try_quote(&directory.to_string_lossy())?
            )?,
            false => writeln!(out, "  CXX=\"offlink $CXX\"    and the same for each other compiler")?,
        }
        for advice in
            device_objects.iter().filter_map(|file| Some(file.limitation.as_ref()?.format_advice())).unique()
        {
            writeln!(out, "  {advice}")?;
        }
        Ok(())
    }
}

fn write_predictions(
    out: &mut dyn Write,
    files: &[&BuiltFile],
    [compile_seconds, link_seconds]: [f64; 2],
    [duplicate_share, dead_share]: [f64; 2],
) -> Result<()> {
    let core_count = std::thread::available_parallelism()?.get() as f64;
    let (stock_seconds, fixed_seconds): (f64, f64) = (
        files.iter().map(|file| file.get_total_seconds()).sum(),
        files.iter().map(|file| file.get_fixed_seconds()).sum(),
    );
    let slowest =
        files.iter().max_by(|first, second| first.get_total_seconds().total_cmp(&second.get_total_seconds()));
    let Some(slowest) = slowest else { return Ok(()) };
    // A build is no faster than its slowest command.
    let run_stock = |seconds: f64| (seconds / core_count).max(slowest.get_total_seconds()) + link_seconds;
    let relink_seconds = if link_seconds > 0.0 { FIXED_SECONDS } else { 0.0 };

    let split_seconds =
        (stock_seconds - fixed_seconds) * ((1.0 + SPLIT_OVERHEAD) * (1.0 - duplicate_share) - 1.0);
    let cold = (compile_seconds + split_seconds + link_seconds * (1.0 - dead_share)) / core_count;
    let frontend_count =
        if slowest.is_divisible { core_count.min(1.0 + slowest.target_count as f64) } else { 1.0 };
    let kernel_seconds =
        (slowest.compile_seconds + slowest.link_seconds) / slowest.kernels.len().max(1) as f64;
    let frontend_seconds = slowest.get_fixed_seconds() / frontend_count;
    let scenarios = [
        ("a cold build", run_stock(compile_seconds), cold.max(frontend_seconds)),
        (
            "one kernel edited in the slowest file",
            run_stock(0.0),
            frontend_seconds + kernel_seconds + FIXED_SECONDS + relink_seconds,
        ),
        (
            "host code edited in a common header",
            run_stock(stock_seconds),
            (fixed_seconds / core_count).max(frontend_seconds) + relink_seconds,
        ),
    ];
    writeln!(out, "\nExpected on {core_count} cores, by a model:")?;
    let rows = scenarios.map(|(name, stock, offlink)| {
        row![name, format!("{stock:.1} s"), format!("{offlink:.1} s"), format!("{:.1}x", stock / offlink)]
    });
    Ok(write_table(out, ["AFTER", "NOW", "WITH OFFLINK", "GAIN"], rows)?)
}

/// Returns the kernels that a link has and can remove, and that no other link keeps.
fn find_dead_kernels(directory: &Path) -> HashSet<String> {
    let (mut dead, mut live) = (HashSet::default(), HashSet::default());
    for (working_directory, command) in list_link_commands(directory) {
        let analyze = || {
            std::env::set_current_dir(&working_directory)?;
            let arguments = plain::parse_linker_arguments(
                &launchers::remove_launchers(&command).arg("-Wl,--undefined=main"),
            )?;
            offlink_link::classify_kernels(&TOOLCHAINS, &arguments, &clang::LIVENESS_RULES)
        };
        // A command that is no link, or whose inputs are gone, says nothing of any kernel.
        for (name, is_dead) in analyze().unwrap_or_default() {
            if is_dead {
                dead.insert(name)
            } else {
                live.insert(name)
            };
        }
    }
    &dead - &live
}
