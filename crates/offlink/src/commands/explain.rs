use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use offlink_core::Limitation;
use offlink_core::report::{LinkRecord, Stage, UnitRecord};
use offlink_formats::names::{demangle, format_truncated_list};
use offlink_formats::note;
use offlink_formats::target::Language;
use offlink_inspect::Image;
use offlink_jobs::arena::Arena;
use serde_json::json;

use super::html_report::{Section, demangle_label, render_page};
use super::output::{escape_controls, format_seconds, format_size, row, write_table};
use crate::environment::Environment;

/// Show the stage times of the last compile or link of an output, and the reason for each cache miss
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offlink explain app\n  offlink explain app --html app.html")]
pub struct Options {
    /// A file that offlink has compiled or linked
    output: PathBuf,
    /// List everything, and not only the first ten of each kind
    #[arg(long)]
    all: bool,
    /// Write one page with a timeline of the jobs and a treemap of the kernels' sizes
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a trace for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let cache = offlink_core::open_cache(Environment::read()?.settings.cache)?;
        fs_err::metadata(&self.output)?;
        let Some(record) = LinkRecord::load(&cache, &self.output) else {
            bail!("{}: {}", self.output.display(), explain_missing_record(&self.output)?)
        };
        let (summary, sections) = (format_summary(&record), build_sections(&record));
        if let Some(path) = &self.html {
            fs_err::write(path, render_page(&self.output, &summary, &record, &sections)?)?;
        }
        if let Some(path) = &self.trace {
            fs_err::write(path, format_chrome_trace(&record))?;
        }
        writeln!(out, "{}", escape_controls(&format!("{}: {summary}", self.output.display())))?;
        let row_limit = if self.all { usize::MAX } else { 10 };
        for Section { title, header, rows } in sections {
            let omitted_count = rows.len().saturating_sub(row_limit);
            writeln!(out, "\n{title}")?;
            write_table(out, header, rows.into_iter().take(row_limit))?;
            if omitted_count > 0 {
                writeln!(out, "  and {omitted_count} more, which --all lists")?;
            }
        }
        Ok(())
    }
}

fn explain_missing_record(output: &Path) -> Result<String> {
    let arena = Arena::default();
    let files = offlink_inspect::open(&arena, output)?;
    let images: Vec<_> = files.iter().map(|file| file.map_images(|_| true, Ok)).flatten_ok().try_collect()?;
    let is_object = files.iter().all(|file| file.parse_elf().is_none_or(|elf| elf.is_relocatable()));
    // Each object that was compiled without relocatable device code has a fat binary of its own.
    let is_finished = |image: &Image| [".hip_fatbin", ".nv_fatbin"].contains(&&*image.section);
    let is_by_offlink = files
        .iter()
        .any(|file| file.parse_elf().is_some_and(|elf| elf.find_section(note::SECTION).is_some()));
    Ok(match () {
        _ if images.is_empty() => "it has no device code".to_owned(),
        _ if is_object
            && images.iter().all(|image| !matches!(image.language, Some(Language::Cuda | Language::Hip))) =>
        {
            Limitation::NothingToCompile.format_advice()
        }
        _ if !is_object && !is_by_offlink && images.iter().all(is_finished) => {
            "offlink did not link it; without relocatable device code, put offlink before the compiles and explain an object".to_owned()
        }
        _ => "the cache has no record of how this offlink built it; build it again".to_owned(),
    })
}

fn format_summary(record: &LinkRecord) -> String {
    let advice = record
        .limitations
        .iter()
        .map(|limitation| format!("\nNote: {}", limitation.format_advice()))
        .join("");
    if record.units.is_empty() && !advice.is_empty() {
        return format!("not accelerated{advice}");
    }
    let (unit_count, job_count) = (record.units.len(), record.jobs.len());
    let hit_count = record.count_reused_units();
    let (kernel_count, dead_count) = (record.counts.kernels, record.dead_kernels.len());
    let mut text = format!(
        "{} in {}",
        if record.is_compile { "compiled" } else { "linked" },
        format_seconds(record.duration)
    );
    text += &format!("\n{kernel_count} kernels, of which {dead_count} were removed as dead");
    text += &format!("\n{unit_count} units, of which {hit_count} were reused");
    if let Some(reason) = &record.retention_reason {
        text += &format!("\nEvery kernel is kept, because {reason}");
    }
    let remote_count = record.jobs.iter().filter(|job| !job.is_local).count();
    if remote_count > 0 {
        text += &format!("\n{remote_count} of {job_count} jobs were done by Slurm's tasks or by other links");
    } else if unit_count - hit_count > 1 {
        let format_estimate =
            |cores| format!("{} on {cores}", format_seconds(estimate_duration(record, cores)));
        let estimates = [8, 64, 512].map(format_estimate).join(", ");
        text += &format!("\nBy a model, with these jobs' times and more cores: {estimates}");
    }
    text + &advice
}

/// Schedules the jobs of each activity longest first on the least loaded core. All other time is unchanged.
fn estimate_duration(record: &LinkRecord, core_count: usize) -> Duration {
    let mut duration = record.duration;
    for jobs in record.jobs.iter().into_group_map_by(|job| &job.activity).into_values() {
        let mut loads = BinaryHeap::from(vec![Reverse(Duration::ZERO); core_count]);
        for job in jobs.iter().sorted_by_key(|job| Reverse(job.duration)) {
            loads.peek_mut().into_iter().for_each(|mut min_load| min_load.0 += job.duration);
        }
        let start = jobs.iter().map(|job| job.start).min().unwrap_or_default();
        let end = jobs.iter().map(|job| job.start + job.duration).max().unwrap_or_default();
        let max_load = loads.into_iter().map(|Reverse(load)| load).max().unwrap_or_default();
        duration = (duration + max_load).saturating_sub(end - start);
    }
    duration
}

fn format_kernels(units: &[&UnitRecord]) -> String {
    let kernels = units.iter().flat_map(|unit| &unit.kernels);
    let names = kernels.clone().take(2).map(|name| demangle(name.as_bytes())).join(", ");
    match kernels.count() {
        0 => "(no kernel is listed)".to_owned(),
        1 | 2 => names,
        count => format!("{names} and {} more", count - 2),
    }
}

fn build_sections(record: &LinkRecord) -> Vec<Section> {
    let stages = record.stages.iter().filter(|stage| stage.duration * 200 > record.duration);
    let stages = stages.sorted_by_key(|stage| (stage.start, stage.depth)).map(
        |Stage { name, depth, duration, .. }| {
            let share = format!("{:.0}%", 100.0 * duration.div_duration_f64(record.duration));
            row![". ".repeat(*depth) + name, format_seconds(*duration), share, ""]
        },
    );

    let (missed, reused): (Vec<_>, Vec<_>) = record.units.iter().partition(|unit| unit.miss_reason.is_some());
    let jobs_by_key = record.jobs.iter().into_group_map_by(|job| job.key);
    let costs =
        missed.iter().copied().into_group_map_by(|unit| unit.job_key).into_iter().map(|(key, units)| {
            let jobs = jobs_by_key.get(&key).into_iter().flatten();
            let peak_memory = jobs.clone().map(|job| job.peak_memory).filter(|&size| size > 0).max();
            (jobs.map(|job| job.duration).sum(), peak_memory, units)
        });
    let slowest =
        costs.sorted_by_key(|&(duration, ..)| Reverse(duration)).map(|(duration, memory, units)| {
            let cost = [format_seconds(duration)].into_iter().chain(memory.map(format_size)).join(", ");
            row![cost, units[0].target, units[0].source, format_kernels(&units)]
        });

    let format_reason = |reason: &Option<String>, unit: &UnitRecord| {
        let files = format_truncated_list(unit.files.iter().cloned());
        Some(row![reason.as_ref()?, unit.target, files, format_kernels(&[unit])])
    };
    // The rarest reasons are the most informative, so they come first.
    let reason_counts = missed.iter().counts_by(|unit| &unit.miss_reason);
    let misses = missed.iter().sorted_by_key(|unit| reason_counts[&unit.miss_reason]);
    let misses = misses.filter_map(|unit| format_reason(&unit.miss_reason, unit));
    let merged = record.units.iter().filter(|unit| unit.merge_reason.is_some());
    let merges = merged.filter_map(|unit| format_reason(&unit.merge_reason, unit));
    let dead = record.dead_kernels.iter().unique_by(|kernel| &kernel.name);
    let dead = dead.map(|kernel| row![kernel.file, demangle(kernel.name.as_bytes()), "", ""]);
    let hit_counts =
        reused.iter().counts_by(|unit| (unit.files.first().map_or("", |file| file), &unit.target));
    let hits = hit_counts.into_iter().sorted().map(|((file, target), count)| row![count, target, file, ""]);

    let reason_header = ["REASON", "TARGET", "FILES", "KERNELS"];
    let sections = [
        ("Time by stage", ["STAGE", "TIME", "SHARE", ""], stages.collect()),
        ("The slowest to compile", ["TIME, MEMORY", "TARGET", "SOURCE", "KERNELS"], slowest.collect()),
        ("Why each unit was compiled", reason_header, misses.collect()),
        ("What forced kernels into one unit", reason_header, merges.collect()),
        ("Removed as dead", ["FILE", "KERNEL", "", ""], dead.collect()),
        ("Reused", ["UNITS", "TARGET", "FILE", ""], hits.collect()),
    ];
    let sections = sections.map(|(title, header, rows)| Section { title, header, rows });
    sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
}

fn format_chrome_trace(record: &LinkRecord) -> String {
    let create_event = |name: &str, category: &str, thread: usize, start: Duration, duration: Duration| {
        let (start, duration) = (start.as_micros(), duration.as_micros());
        json!({"name": name, "cat": category, "ph": "X", "pid": 1, "tid": thread, "ts": start, "dur": duration})
    };
    let stages =
        record.stages.iter().map(|stage| create_event(&stage.name, "stage", 0, stage.start, stage.duration));
    let jobs = record.jobs.iter().map(|job| {
        create_event(&demangle_label(job), &job.activity, job.thread + 1, job.start, job.duration)
    });
    json!({"traceEvents": stages.chain(jobs).collect_vec()}).to_string()
}
