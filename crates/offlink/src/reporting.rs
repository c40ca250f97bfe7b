//! Tells `OFFLINK_STATS`, `offlink stats` and `offlink explain` what became of a command.

use offlink_core::report::{LinkRecord, Report};
use offlink_core::{Limitation, expand_response_files, open_cache};
use offlink_jobs::process::Command;

use crate::environment::Environment;
use crate::statistics::{self, CommandKind, Statistics};

const COMPILE_OPTIONS: [&str; 4] = ["-c", "-dc", "--compile", "--device-c"];

/// Prefixes of the options with which a command builds neither an object nor a program.
const QUERY_PREFIXES: [&str; 8] =
    ["-###", "--dryrun", "--help", "--version", "-E", "-dumpm", "-dumpv", "-print"];

pub fn report_record(environment: &Environment, record: &LinkRecord) {
    if environment.prints_statistics {
        offlink_jobs::warn!("offlink: {record}");
    }
    add_statistics(environment, Statistics::from_record(record));
}

/// For a command that runs as it is. Without a `limitation`, it has nothing that offlink works on.
pub fn report_stock_command(environment: &Environment, command: &Command, limitation: Option<Limitation>) {
    let arguments = expand_response_files(&command.arguments).unwrap_or_default();
    let words = || arguments.iter().filter_map(|word| word.to_str());
    let (kind, default) = match words().any(|word| COMPILE_OPTIONS.contains(&word)) {
        _ if words().any(|word| QUERY_PREFIXES.iter().any(|prefix| word.starts_with(prefix))) => return,
        true => (CommandKind::Compile, Limitation::NothingToCompile),
        false => (CommandKind::Link, Limitation::NothingToLink),
    };
    // A compiler cache's hit leaves the object that the earlier record is about.
    if let Some(limitation) =
        limitation.as_ref().filter(|limitation| **limitation != Limitation::CompilerCache)
        && let Some(output) = arguments.iter().skip_while(|word| *word != "-o").nth(1)
        && let Ok(cache) = open_cache(environment.settings.cache.clone())
    {
        let report = Report::default();
        report.add_limitation(limitation.clone());
        report.save_record(&cache, output.as_ref());
    }
    let limitation = limitation.unwrap_or(default);
    if environment.prints_statistics {
        offlink_jobs::warn!("offlink: not accelerated: {}", limitation.format_advice());
    }
    add_statistics(environment, Statistics::from_command(kind, Some(&limitation)));
}

fn add_statistics(environment: &Environment, addition: Statistics) {
    if let Some(directory) = &environment.settings.cache.directory {
        statistics::add_to_file(directory, addition);
    }
}
