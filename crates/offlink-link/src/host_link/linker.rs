//! The host linker's command, and its runs.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::registration::RegistrationObject;
use offlink_core::{DeviceLinker, HostLink, LinkerArguments, LinkerFlavor, Session, ToolFailed};
use offlink_formats::elf::Elf;
use offlink_jobs::mapping::Mapping;
use offlink_jobs::process::Command;

use super::staging::Staging;
use super::trace::TraceLine;

/// Images past this size go after all else, or the host's code could not reach its data with 32 bits.
const HUGE_IMAGE_SIZE: u64 = 1 << 30;

/// The host link runs with a trace, and its output is verified. If that run cannot be the one that the user asked for,
/// because it also prints or because the output records its staging path, a final run follows it.
pub struct HostLinker<'a> {
    session: &'a Session,
    host: &'a HostLink,
    arguments: &'a LinkerArguments,
    linker: Command,
    staging: Option<Staging>,
    /// The files that offlink has put on the command line.
    added_files: Vec<PathBuf>,
    needs_final_run: bool,
}

impl<'a> HostLinker<'a> {
    pub fn new(session: &'a Session, host: &'a HostLink, arguments: &'a LinkerArguments) -> Self {
        let (linker, (staging, added_files, needs_final_run)) = (host.command.clone(), Default::default());
        Self { session, host, arguments, linker, staging, added_files, needs_final_run }
    }

    /// Where the last run wrote.
    fn output_path(&self) -> &Path {
        self.staging.as_ref().map_or(&self.arguments.output, |staging| &staging.path)
    }

    /// `None` if it has gone to a device, or is not in a format that offlink can verify.
    pub fn open_output(&self) -> Result<Option<Mapping>> {
        let mapping = self.output_path().is_file().then(|| Mapping::open(self.output_path())).transpose()?;
        let has_no_sections = |data| Elf::parse(data).is_ok_and(|elf| elf.sections().len() == 0);
        let is_verifiable = |data| Elf::is_supported(data) && !has_no_sections(data);
        Ok(if mapping.as_ref().is_some_and(|file| is_verifiable(file.bytes())) { mapping } else { None })
    }

    /// Whether the output can be read and satisfies `predicate`.
    fn output_satisfies(&self, predicate: impl FnOnce(&Elf) -> bool) -> Result<bool> {
        Ok(self.open_output()?.is_some_and(|file| Elf::parse(file.bytes()).is_ok_and(|elf| predicate(&elf))))
    }

    /// Whether renaming a file to the output's path is what the linker would do.
    fn has_replaceable_output(&self) -> bool {
        let output = &self.arguments.output;
        !self.arguments.has_stream_output() && (output.is_file() || output.symlink_metadata().is_err())
    }

    /// Returns the linker's trace of the files that it loaded.
    pub fn run_traced(
        &mut self,
        registration: Option<&RegistrationObject>,
        trace_options: Vec<OsString>,
    ) -> Result<Vec<u8>> {
        let (output, temporary_directory) = (&self.arguments.output, &self.session.temporary_directory);
        let staging = self.staging.take().unwrap_or_else(|| match output.parent() {
            // A linker that offlink does not know may not let a second `-o` override the first.
            _ if self.host.flavor == LinkerFlavor::Unknown => Staging::in_place(output),
            _ if !self.has_replaceable_output() => Staging::in_directory(temporary_directory, output),
            Some(parent) if registration.is_some() => Staging::in_directory(parent, output),
            _ => Staging::in_place(output),
        });
        self.staging = Some(staging);
        let mut command = self.build_command(registration)?.args(trace_options);
        let omits_section_headers = remove_keyword(&mut command.arguments, "nosectionheader");
        let output = self.run_command(command, Stdio::inherit())?;

        let is_printed = |line: &&[u8]| self.arguments.has_trace_option || !is_trace(line.trim_ascii_end());
        let printed = bstr::concat(output.stdout.lines_with_terminator().filter(is_printed));
        if !output.status.success() {
            self.print_output(&printed);
            return Err(self.describe_failure(output.status));
        }
        self.needs_final_run = omits_section_headers || !printed.is_empty();
        Ok(output.stdout)
    }

    fn run_command(&self, command: Command, standard_error: Stdio) -> Result<Output> {
        self.session.report.lock_record().counts.host_links += 1;
        self.session.arena.release_all_pages();
        let command = self.session.prepare_command(command)?;
        let child = command.spawn(|command| _ = command.stdout(Stdio::piped()).stderr(standard_error))?;
        Ok(child.wait_with_output()?)
    }

    fn print_output(&self, text: &[u8]) {
        let Some(staging) = &self.staging else { return };
        let (text, mut stdout) = (staging.remove_temporary_names(text, &self.added_files), std::io::stdout());
        let _ = stdout.write_all(&text).and_then(|()| stdout.flush());
    }

    fn describe_failure(&self, status: ExitStatus) -> anyhow::Error {
        ToolFailed { tool: self.linker.tool_name().to_owned(), status }.into()
    }

    /// Repeats the verified link without the trace, if it was not the link that the user asked for.
    fn run_final(&mut self, registration: Option<&RegistrationObject>) -> Result<()> {
        if let Some(staging) = self.staging.as_ref().filter(|staging| !staging.is_in_place())
            && (!self.has_replaceable_output() || self.output_satisfies(|elf| staging.is_recorded_in(elf))?)
        {
            self.staging = Some(Staging::in_place(&self.arguments.output));
        } else if !self.needs_final_run {
            return Ok(());
        }
        // Its warnings have been shown already.
        let command = self.build_command(registration)?;
        let output = self.run_command(command, Stdio::piped())?;
        self.print_output(&output.stdout);
        if !output.status.success() {
            offlink_jobs::print_to_stderr(output.stderr.as_bstr());
            return Err(self.describe_failure(output.status));
        }
        Ok(())
    }

    fn build_command(&mut self, registration: Option<&RegistrationObject>) -> Result<Command> {
        // The object comes first so that the libraries on the command line can satisfy it.
        self.added_files = registration.map_or(Vec::new(), |object| object.paths.clone());
        let mut command = self.linker.with_arguments(&self.added_files);

        let collected = registration.filter(|_| self.arguments.collects_garbage);
        let keep = |name| format!("SECTIONS {{ {name} : {{ KEEP(*({name})) }} }} INSERT AFTER .data;\n");
        let kept = collected.iter().flat_map(|object| &object.retained_sections).map(keep).join("");
        let huge = registration.filter(|object| object.image_size > HUGE_IMAGE_SIZE);
        let move_to_end =
            |name| format!("SECTIONS {{ \"{name}\" : {{ *(\"{name}\") }} }} INSERT AFTER .bss;\n");
        let huge = huge.iter().flat_map(|object| &object.image_sections).map(move_to_end).join("");
        let inserts_scripts = matches!(self.host.flavor, LinkerFlavor::Bfd | LinkerFlavor::Lld);
        for script in [&kept, &huge].into_iter().filter(|script| inserts_scripts && !script.is_empty()) {
            self.added_files.push(self.session.write_temporary_file("ld", script.as_bytes())?);
            command = command.arg("-T").args(self.added_files.last());
        }
        let command = command.args(&self.linker.arguments);
        let command = command.args((!kept.is_empty() && !inserts_scripts).then_some("--no-gc-sections"));
        let staging = self.staging.iter().filter(|staging| !staging.is_in_place());
        Ok(command.args(staging.flat_map(|staging| [Path::new("-o"), &staging.path])))
    }

    /// `None` if the command line does not fold identical code.
    pub fn disable_icf(&mut self) -> Option<()> {
        let mut options = self.linker.arguments.iter().map(|word| word.to_string_lossy());
        let option = options.rfind(|option| option.trim_start_matches('-').starts_with("icf"))?;
        (option != "--icf=none").then(|| self.linker.arguments.push("--icf=none".into()))
    }

    /// Completes a link whose output has passed verification, and moves that to its path.
    pub fn finish(
        mut self,
        registration: Option<&RegistrationObject>,
        device_linkers: &[Box<dyn DeviceLinker>],
    ) -> Result<()> {
        self.run_final(registration)?;
        let mut tools = Vec::new();
        if let Some(object) = registration
            && self.output_satisfies(|elf| elf.is_relocatable())?
        {
            let seals = device_linkers.iter().map(|linker| linker.create_seal_command(object.link_id));
            tools = seals.flatten_ok().try_collect()?;
        }
        for tool in tools.iter().chain(&self.host.post_link_commands).filter(|_| self.output_path().is_file())
        {
            self.session.prepare_command(tool.clone().arg(Path::new(".").join(self.output_path())))?.run()?;
        }
        self.session.arena.ensure_unchanged()?;
        self.staging.map_or(Ok(()), |staging| staging.publish(self.arguments, &self.added_files))
    }
}

/// Whether a linker prints `line` only because it traces. LTO's temporary objects are traced too, and are gone by now.
fn is_trace(line: &[u8]) -> bool {
    let is_temporary = line.ends_with(b".o") && !line.contains(&b' ');
    line.starts_with(b"trace-symbol: ") || is_temporary || TraceLine::parse(line).is_some()
}

/// Removes each `-z keyword`, and returns whether there was one.
fn remove_keyword(arguments: &mut Vec<OsString>, keyword: &str) -> bool {
    let count = arguments.len();
    while let Some(index) = arguments.array_windows().position(|pair| *pair == ["-z", keyword]) {
        arguments.drain(index..index + 2);
    }
    arguments.retain(|argument| argument.to_str().and_then(|text| text.strip_prefix("-z")) != Some(keyword));
    arguments.len() < count
}
