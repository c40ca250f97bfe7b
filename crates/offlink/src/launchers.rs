//! Compiler caches and distributors, such as ccache. They take `-###` for one more option of a real compile, and
//! store or restore its output, so a dry run must not reach them.

use std::os::unix::ffi::OsStrExt;

use offlink_jobs::process::Command;

use crate::data_directory::install_compiler_wrapper;

const LAUNCHERS: [&str; 5] = ["buildcache", "ccache", "distcc", "icecc", "sccache"];

/// Returns the command that the launchers at the start of `command` would run. The variable disables a ccache that a
/// script runs, or that has the compiler's name.
pub fn remove_launchers(command: &Command) -> Command {
    let mut command = command.clone().with_variable("CCACHE_DISABLE", "1");
    // ccache takes its own settings as `NAME=VALUE` before the compiler.
    while LAUNCHERS.contains(&command.tool_name())
        && let Some(index) = command.arguments.iter().position(|word| !word.to_string_lossy().contains('='))
        && !command.arguments[index].as_encoded_bytes().starts_with(b"-")
    {
        command.program = command.arguments.remove(index).into();
        command.arguments.drain(..index);
    }
    command
}

/// Returns the launcher that `command` starts with, under its own name or a compiler's.
pub fn find_launcher(command: &Command) -> Option<&'static str> {
    let real_path = which::which(&command.program).ok().and_then(|path| path.canonicalize().ok());
    let real_name = real_path.as_deref().and_then(|path| path.file_name()?.to_str());
    LAUNCHERS.into_iter().find(|&name| name == command.tool_name() || Some(name) == real_name)
}

/// Returns a compile like `command`, whose `launcher` runs offlink on a miss. `None` if that cannot be arranged.
pub fn redirect_misses(launcher: &str, command: &Command) -> Option<Command> {
    match (launcher, &command.arguments[..]) {
        ("ccache", _) => {
            // The setting is a list of words, and the user's own may be a distributor.
            let offlink =
                std::env::current_exe().ok().filter(|path| !path.as_os_str().as_bytes().contains(&b' '))?;
            let ccache = which::which(&command.program).ok()?.canonicalize().ok()?;
            let prefix = Command::new(ccache).args(["--get-config", "prefix_command"]).run().ok()?;
            let is_free = prefix.trim().is_empty() || prefix.trim().ends_with("offlink");
            is_free.then(|| command.clone().with_variable("CCACHE_PREFIX", offlink))
        }
        // sccache has no such setting, so it gets a script in place of the compiler.
        ("sccache", [compiler, arguments @ ..]) => {
            let wrapper = install_compiler_wrapper(&which::which(compiler).ok()?).ok()?;
            Some(command.with_arguments([wrapper]).args(arguments))
        }
        _ => None,
    }
}
