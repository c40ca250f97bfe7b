//! Text formatting that the subcommands share.

use std::io::{self, Write};
use std::time::Duration;

use itertools::Itertools;
use tabwriter::TabWriter;

/// Builds a table row from cells of any `Display` types.
macro_rules! row {
    ($($cell:expr),*) => { [$($cell.to_string()),*] };
}
pub(super) use row;

/// Escapes control characters except newline, so that a name from an input file cannot control the terminal.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && character != '\n' {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped
}

/// Writes aligned columns, or nothing if `rows` is empty.
pub fn write_table<const N: usize>(
    out: &mut dyn Write,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut rows = rows.into_iter().peekable();
    let mut table = TabWriter::new(out).minwidth(0);
    for row in rows.peek().map(|_| header.map(str::to_owned)).into_iter().chain(rows) {
        let cells = row.iter().map(|cell| escape_controls(cell).replace('\n', "\\n")).join("\t");
        writeln!(table, "  {}", cells.trim_end())?;
    }
    table.flush()
}

pub fn format_size(size: u64) -> String {
    bytesize::ByteSize(size).display().si().to_string()
}

pub fn format_seconds(duration: Duration) -> String {
    format!("{:.3} s", duration.as_secs_f64())
}

/// Returns the JSON name of an enum variant.
pub fn format_variant(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant).to_string().replace('"', "")
}

pub fn format_optional(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
