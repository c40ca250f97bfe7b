//! What a finished build left behind: its objects, their times, and its link commands. Nothing is written or run, but
//! `ninja -t commands`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use itertools::Itertools;
use offlink_jobs::process::Command;
use serde::Deserialize;

const COMPILE_COMMANDS: &str = "compile_commands.json";
const NINJA_LOG: &str = ".ninja_log";

/// The seconds that each output took, where the log says.
pub type Outputs = HashMap<PathBuf, Option<f64>>;

#[derive(Deserialize)]
struct CompileCommand {
    directory: PathBuf,
    #[serde(default)]
    command: String,
    arguments: Option<Vec<String>>,
}

pub fn list_outputs(directory: &Path) -> Result<Outputs> {
    let [commands, log] =
        [COMPILE_COMMANDS, NINJA_LOG].map(|name| Some(directory.join(name)).filter(|path| path.exists()));
    let advice = "build it with Ninja, or configure it with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON";
    ensure!(
        commands.is_some() || log.is_some(),
        "{} has neither {COMPILE_COMMANDS} nor {NINJA_LOG}; {advice}",
        directory.display()
    );
    let mut outputs = Outputs::default();
    if let Some(path) = commands {
        let commands = serde_json::from_str::<Vec<CompileCommand>>(
            fs_err::read_to_string(&path)?.trim_prefix('\u{feff}'),
        );
        for CompileCommand { directory, command, arguments } in
            commands.with_context(|| format!("{}: malformed", path.display()))?
        {
            let words = arguments.or_else(|| shlex::split(&command)).unwrap_or_default();
            let output = words.iter().skip_while(|word| *word != "-o").nth(1);
            outputs
                .extend(output.and_then(|output| Some((directory.join(output).canonicalize().ok()?, None))));
        }
    }
    if let Some(path) = log {
        let text = String::from_utf8_lossy_owned(fs_err::read(path)?);
        // A later line replaces an earlier one, and a command with several outputs has a line for each.
        let entries = text.lines().filter_map(|line| line.split('\t').collect_array::<5>());
        for [start, end, _, output, _] in
            entries.dedup_by(|first, second| first[..2] == second[..2] && first[4] == second[4])
        {
            let seconds = || Some(end.parse::<u64>().ok()?.checked_sub(start.parse().ok()?)? as f64 / 1000.0);
            outputs.extend(directory.join(output).canonicalize().ok().map(|path| (path, seconds())));
        }
    }
    Ok(outputs)
}

/// Returns the commands that may be links, each with its working directory.
pub fn list_link_commands(directory: &Path) -> Vec<(PathBuf, Command)> {
    let mut scripts = Vec::new();
    if directory.join("build.ninja").exists() {
        let ninja = Command::new("ninja").arg("-C").arg(directory).args(["-t", "commands"]);
        scripts.extend(ninja.run().map(|script| (directory.to_owned(), script)));
    }
    // CMake's Makefiles run `CMakeFiles/TARGET.dir/link.txt`.
    let entries = walkdir::WalkDir::new(directory)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_name() == "link.txt");
    scripts.extend(entries.filter_map(|entry| {
        Some((entry.path().ancestors().nth(3)?.to_owned(), std::fs::read_to_string(entry.path()).ok()?))
    }));
    let mut commands = Vec::new();
    for (directory, script) in scripts {
        for words in script.lines().filter_map(shlex::split) {
            let links = words
                .split(|word| word == "&&")
                .filter(|words| words.contains(&"-o".into()) && !words.contains(&"-c".into()));
            commands.extend(links.map(|words| {
                (directory.clone(), Command::new(&words[0]).args(words[1..].iter().map(OsString::from)))
            }));
        }
    }
    commands
}
