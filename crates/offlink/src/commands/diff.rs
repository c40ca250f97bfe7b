use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use itertools::{EitherOrBoth, Itertools};
use offlink_formats::names::demangle;
use offlink_inspect::diff::{Comparison, Difference, PropertyDifference, compare_files};

use super::inspect::list_resources;
use super::output::{format_optional, row, write_table};

/// Compare the device code of two files: kernels, variables, constructors and metadata
#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if they are the same, 1 if not, and 2 if a file cannot be read.\n\n\
                        Example:\n  offlink diff app-by-stock app-by-offlink")]
pub struct Options {
    before: PathBuf,
    after: PathBuf,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<bool> {
        let Comparison { identical_count, same_name_count, differences, other_differences } =
            compare_files(&self.before, &self.after)?;
        let rows = differences.iter().map(format_kernel_row).sorted().collect_vec();
        let count_rows = |change: &str| rows.iter().filter(|[row_change, ..]| row_change == change).count();
        let [changed, added, removed] = ["changed", "added", "removed"].map(count_rows);
        write_table(out, ["", "TARGET", "SIZE", "REGISTERS", "SCALAR", "SCRATCH", "SHARED", "KERNEL"], rows)?;
        write_table(out, ["", "TARGET", "PROPERTY"], other_differences.iter().map(format_property_row))?;
        write!(out, "{identical_count} identical, {changed} changed, {added} added, {removed} removed")?;
        if same_name_count > 0 {
            write!(out, ", {same_name_count} in both whose code cannot be compared")?;
        }
        if !other_differences.is_empty() {
            write!(out, ", {} other differences", other_differences.len())?;
        }
        writeln!(out)?;
        Ok(differences.is_empty() && other_differences.is_empty())
    }
}

fn format_kernel_row(Difference { target, kernels }: &Difference) -> [String; 8] {
    let (change, before, after) = match kernels {
        EitherOrBoth::Both(before, after) => ("changed", before, after),
        EitherOrBoth::Left(kernel) => ("removed", kernel, kernel),
        EitherOrBoth::Right(kernel) => ("added", kernel, kernel),
    };
    let [size, registers, scalar, scratch, shared] = std::array::from_fn(|index| {
        let values = [before, after].map(|kernel| list_resources(kernel)[index]);
        values.into_iter().dedup().map(format_optional).join(" -> ")
    });
    row![change, target, size, registers, scalar, scratch, shared, demangle(before.name.as_bytes())]
}

fn format_property_row(
    PropertyDifference { target, name, before, after }: &PropertyDifference,
) -> [String; 3] {
    let format_values = |values: &[String]| if values.is_empty() { "none".into() } else { values.join(", ") };
    row!["differs", target, format!("{name}: {} -> {}", format_values(before), format_values(after))]
}
