use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;
use offlink_core::Outcome;

use super::output::{format_variant, row, write_table};
use crate::environment::Environment;
use crate::statistics::{self, CommandCount, CommandKind, Statistics};

/// Show how many compiles and links were accelerated, why the others were not, and the time saved
#[derive(clap::Args)]
pub struct Options {
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    /// Set the counts to zero
    #[arg(short, long, conflicts_with = "json")]
    zero: bool,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let directory = Environment::read()?.get_cache_directory()?;
        let statistics = Statistics::load(&directory);
        if self.zero {
            let path = statistics::get_path(&directory);
            path.exists().then(|| fs_err::remove_file(path)).transpose()?;
            return Ok(writeln!(out, "the counts are zero")?);
        } else if self.json {
            serde_json::to_writer(&mut *out, &statistics).map_err(io::Error::from)?;
            return Ok(writeln!(out)?);
        }
        let Statistics { commands, units, reused_units, remote_hits, remote_errors, removed_kernels, .. } =
            &statistics;
        let count_commands = |kind, outcome| -> usize {
            commands
                .iter()
                .filter(|command| (command.kind, command.outcome) == (kind, outcome))
                .map(|command| command.count)
                .sum()
        };
        let rows = [("compiles", CommandKind::Compile), ("links", CommandKind::Link)].map(|(name, kind)| {
            let outcomes = [Outcome::Accelerated, Outcome::PassedThrough, Outcome::FellBack];
            let [accelerated, passed, fallen_back] = outcomes.map(|outcome| count_commands(kind, outcome));
            row![name, accelerated, passed, fallen_back]
        });
        write_table(out, ["COMMANDS", "ACCELERATED", "PASSED THROUGH", "FELL BACK"], rows)?;
        let hit_rate = 100.0 * *reused_units as f64 / (*units).max(1) as f64;
        writeln!(out, "\nCache hits: {reused_units} of {units} units ({hit_rate:.0}%)")?;
        if remote_hits + remote_errors > 0 {
            writeln!(out, "Remote cache: {remote_hits} entries downloaded, {remote_errors} errors")?;
        }
        writeln!(out, "Dead kernels removed: {removed_kernels}")?;
        let seconds = statistics.estimated_seconds_saved;
        writeln!(
            out,
            "Time saved: {seconds:.1} s of one core (an estimate, from the recorded cost of reused and removed work)"
        )?;

        let explained = commands.iter().sorted_by_key(|command| Reverse(command.count));
        let rows = explained.filter_map(|CommandCount { kind, outcome, reason, remedy, count }| {
            let advice = [reason.as_ref()?].into_iter().chain(remedy).join(": ");
            Some(row![count, format_variant(kind), format_variant(outcome).replace('-', " "), advice])
        });
        let rows = rows.collect_vec();
        if !rows.is_empty() {
            writeln!(out)?;
        }
        Ok(write_table(out, ["COUNT", "COMMAND", "OUTCOME", "REASON: REMEDY"], rows)?)
    }
}
