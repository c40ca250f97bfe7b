//! The only way in which a job runs a tool: through a template whose fingerprint covers all that the tool reads.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_jobs::key::key;
use offlink_jobs::process::Command;
use offlink_jobs::{machine, warn};

use super::fingerprint::Fingerprint;
use crate::input::{InputPaths, LinkerArguments, expand_response_files, list_thin_members};
use crate::program_files::list_named_files;
use crate::session::Session;

/// Stands for all input files in a command. A compiler driver insists on a file that exists.
pub const INPUTS: &str = "/dev/null";
/// Stands for the output file, anywhere in an argument.
pub const OUTPUT: &str = "<output>";

/// Name prefixes of the variables that change the output of compilers, assemblers and linkers.
const TRACKED_VARIABLES: &str = "AS_SECURE_LOG_FILE COLLECT_NO_DEMANGLE DEBUG_PRODUCER DUMP_KNOBS \
    GCC_COMPARE_DEBUG GCC_EXTRA_DIAGNOSTIC_OUTPUT GNUTARGET LDEMULATION LD_RUN_PATH LLD_ \
    LLVM_IGNORED_ENV_VAR LLVM_OVERRIDE_PRODUCER RC_DEBUG_OPTIONS SOURCE_DATE_EPOCH";

/// With less free space than this, a tool may have written only part of its output and not have said so.
const MIN_FREE_BYTES: u64 = 64 * 1024;

/// Stands for one input file, anywhere in an argument.
pub fn format_input_placeholder(index: usize) -> String {
    format!("<input {index}>")
}

/// What a tool reads besides its inputs, its own program files, and the files that its arguments name.
#[derive(Default)]
pub struct Dependencies {
    /// Other programs that it runs, and libraries that it loads by name.
    pub programs: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    pub variable_prefixes: &'static [&'static str],
    pub depends_on_host_cpu: bool,
    /// Whether it may read a file that offlink could not find.
    pub is_incomplete: bool,
    /// Whether it writes files besides its output. A cache hit would not, and its arguments may name them.
    pub writes_files: bool,
}

impl Dependencies {
    /// The libraries, scripts and thin archive members that a linker finds through its arguments.
    pub fn for_linker(linker: &Command, programs: Vec<PathBuf>) -> Result<Self> {
        let search = search_libraries(linker)?;
        let members: Vec<_> = search.list_files().map(list_thin_members).flatten_ok().try_collect()?;
        let files = search.list_files().map(Path::to_owned).chain(search.scripts.clone()).chain(members);
        Ok(Self { programs, files: files.collect(), is_incomplete: search.is_incomplete, ..Self::default() })
    }
}

/// Finds the files that a linker's command names besides its inputs.
pub fn search_libraries(linker: &Command) -> Result<InputPaths> {
    let arguments = linker.arguments.iter().filter(|argument| *argument != INPUTS).cloned().collect_vec();
    InputPaths::search(&LinkerArguments::parse(&expand_response_files(&arguments)?))
}

pub fn find_program(program: &Path) -> Result<PathBuf> {
    which::which(program).ok().with_context(|| format!("cannot find {}", program.display()))
}

/// Searches `directories`, and then `PATH`.
pub fn find_tool(name: &str, directories: impl IntoIterator<Item = PathBuf>) -> Result<PathBuf> {
    let found = directories.into_iter().map(|directory| directory.join(name)).find(|path| path.is_file());
    found.map_or_else(|| find_program(name.as_ref()), Ok)
}

/// The contents of a tool's output file, and what the tool printed.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct ToolOutput {
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    pub messages: String,
}

/// A command with placeholders for its files. It cannot be changed once its fingerprint is computed.
pub struct CommandTemplate {
    command: Command,
    fingerprint: Fingerprint,
}

impl CommandTemplate {
    pub fn new(session: &Session, mut command: Command, dependencies: &Dependencies) -> Result<Self> {
        command.program = find_program(&command.program)?;
        let prefixes = || TRACKED_VARIABLES.split(' ').chain(dependencies.variable_prefixes.iter().copied());
        let is_tracked = |name: &OsStr| prefixes().any(|prefix| name.as_bytes().starts_with_str(prefix));
        let inherited = std::env::vars_os().filter(|(name, _)| is_tracked(name)).sorted().collect_vec();
        // A compiler driver may pass make's jobserver on.
        let assigned = command.environment.iter().filter(|(name, _)| *name != "MAKEFLAGS").collect_vec();

        let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        let preloaded = preloaded.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
        let words = expand_response_files(&command.arguments)?;
        let words = words.iter().chain(&command.arguments).chain(inherited.iter().map(|(_, value)| value));
        let words = words.map(OsString::as_os_str).chain(preloaded);
        let named = if dependencies.writes_files { Vec::new() } else { list_named_files(words) };

        let programs = [&command.program].into_iter().chain(&dependencies.programs);
        let programs = programs.map(|program| session.list_program_files(program)).collect_vec();
        let is_complete = !dependencies.is_incomplete
            && !dependencies.writes_files
            && programs.iter().all(|files| files.is_complete);
        let files = programs.iter().flat_map(|files| &files.paths).chain(&dependencies.files).chain(&named);
        let files = files.unique().collect_vec();
        let contents: Vec<_> = files.iter().map(|path| session.compute_file_digest(path)).try_collect()?;

        let is_native = command.arguments.iter().any(|argument| argument.as_bytes().ends_with(b"=native"));
        let host_cpu = (dependencies.depends_on_host_cpu || is_native).then(machine::describe_cpu);
        if session.settings.traces_keys {
            let remark = if is_complete { "" } else { ", and on something unknown, so it is not cached" };
            let files = Command::new(files[0]).args(&files[1..]);
            warn!("offlink: {} depends on {files}{remark}", command.tool_name());
        }
        // Slurm's tasks return their results through the cache, under a key that no later link has.
        let link_id = session.settings.slurm.as_ref().filter(|_| !is_complete).map(|slurm| slurm.link_id);
        let digest = key("command", &(&command.arguments, assigned, inherited, contents, host_cpu, link_id));
        let is_complete = is_complete || link_id.is_some();
        Ok(Self { command, fingerprint: Fingerprint { digest, is_complete } })
    }

    /// For a tool that has no further [`Dependencies`].
    pub fn from_command(session: &Session, command: Command) -> Result<Self> {
        Self::new(session, command, &Dependencies::default())
    }

    pub fn arguments(&self) -> &[OsString] {
        &self.command.arguments
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Runs the tool, and returns what it printed.
    pub fn run(&self, session: &Session, inputs: &[PathBuf], output: &Path) -> Result<String> {
        let substitute = |argument: &OsString| {
            let mut text = argument.as_bytes().replace(OUTPUT, output.as_os_str().as_bytes());
            let input_count = if argument.as_bytes().contains_str("<input ") { inputs.len() } else { 0 };
            for (index, input) in inputs[..input_count].iter().enumerate() {
                text = text.replace(format_input_placeholder(index), input.as_os_str().as_bytes());
            }
            OsString::from_vec(text)
        };
        let arguments = self.arguments().iter().flat_map(|argument| match argument == INPUTS {
            true => inputs.iter().map(OsString::from).collect(),
            false => vec![substitute(argument)],
        });
        let messages = session.prepare_command(self.command.with_arguments(arguments))?.run();
        let directory = &session.temporary_directory;
        let disk = rustix::fs::statvfs(directory)?;
        let has_space = disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize >= MIN_FREE_BYTES;
        ensure!(has_space, "no space is left in {}; free some, or set TMPDIR", directory.display());
        messages
    }

    pub fn run_and_read(&self, session: &Session, inputs: &[PathBuf], output: &Path) -> Result<ToolOutput> {
        let messages = self.run(session, inputs, output)?;
        Ok(ToolOutput { data: fs_err::read(output)?, messages })
    }
}
