//! Runs each script in `tests/cases` as a test, in its own directory. `tests/support/common.sh` has the
//! scripts' helper functions.

use std::path::Path;

use anyhow::Result;
use libtest_mimic::{Arguments, Failed, Trial};
use offlink_testing::{Workspace, get_repository_root, get_toolchain_directory, kernels};

fn main() -> Result<()> {
    // The scripts also run this program, to list and compare the kernels of GPU programs.
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [action, stock, program] if action == "compare-kernels" => {
            print!("{}", kernels::compare_programs(stock.as_ref(), program.as_ref())?)
        }
        [action, program] if action == "list-kernels" => {
            let kernels = kernels::read_kernels(program.as_ref())?;
            kernels.keys().for_each(|(architecture, name)| println!("{architecture} {name}"));
        }
        _ => libtest_mimic::run(&Arguments::from_args(), collect_trials()?).exit(),
    }
    Ok(())
}

fn collect_trials() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    let root = get_repository_root().join("tests/cases");
    for entry in walkdir::WalkDir::new(&root) {
        let script = entry?.into_path();
        let relative_path = script.strip_prefix(&root)?.to_string_lossy();
        let Some(name) = relative_path.strip_suffix(".sh") else { continue };
        let text = fs_err::read_to_string(&script)?;
        let requirements = text.lines().filter_map(|line| line.strip_prefix("# Needs: "));
        let is_missing = |toolchain: &&str| !get_toolchain_directory(toolchain).join(".complete").exists();
        trials.push(match requirements.flat_map(|list| list.split(' ')).find(is_missing) {
            None => Trial::test(name.to_owned(), move || run_script(&script)),
            Some(toolchain) => {
                let (name, error) =
                    (format!("{name} (needs {toolchain})"), format!("{toolchain} is not installed"));
                Trial::test(name, || Err(error.into())).with_ignored_flag(std::env::var_os("CI").is_none())
            }
        });
    }
    trials.sort_by(|first, second| first.name().cmp(second.name()));
    Ok(trials)
}

fn run_script(script: &Path) -> Result<(), Failed> {
    let workspace = Workspace::new(env!("CARGO_BIN_EXE_offlink"))?;
    let mut command = workspace.create_command("timeout");
    command.args(["600", "bash", "-c", r#"exec 2>&1; . "$SUPPORT/common.sh"; . "$0""#]).arg(script);
    let output = command.env("KERNELS", std::env::current_exe()?).output()?;
    let log = String::from_utf8_lossy(&output.stdout);
    let last_lines = log.lines().skip(log.lines().count().saturating_sub(25)).collect::<Vec<_>>().join("\n");
    if output.status.success() { Ok(()) } else { Err(last_lines.into()) }
}
