//! The commands that DPC++ would run for one target, as templates.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{
    CommandTemplate, Dependencies, DryRun, Fingerprint, INPUTS, InputObject, OUTPUT, Session,
};
use offlink_core::{find_program, find_tool, unsupported};
use offlink_formats::container;
use offlink_formats::object_file::read_symbols;
use offlink_formats::symbol::Symbol;
use offlink_formats::target::{Device, Language, Spir, Target};
use offlink_jobs::process::Command;

use super::aot;
use super::options::DpcppOptions;
use super::release::DpcppRelease;

/// That of the stock wrapper.
const DEFAULT_COMPRESSION: Compression = Compression { zstd_level: 10, threshold: 512 };

pub struct DeviceCommands<'a> {
    /// `llvm-link`, for all of its inputs and for what the first of them needs.
    pub link_all: CommandTemplate,
    pub link_needed: CommandTemplate,
    pub libraries: Vec<Library<'a>>,
    pub post_link: CommandTemplate,
    /// `llvm-spirv`, and then the compiler for a target that is compiled ahead of time.
    pub translators: Vec<CommandTemplate>,
    pub wrapping: Wrapping,
}

pub struct Library<'a> {
    pub path: PathBuf,
    pub symbols: Vec<Symbol<'a>>,
}

#[derive(Clone, Copy, serde::Serialize)]
pub struct Compression {
    pub zstd_level: i32,
    /// An image of at most this size is not compressed.
    pub threshold: usize,
}

#[derive(Clone)]
pub struct Wrapping {
    pub target: String,
    /// For the compiler and the linker that the runtime calls.
    pub build_options: [Vec<u8>; 2],
    pub compression: Option<Compression>,
    pub table_writer: TableWriter,
}

#[derive(Clone)]
pub enum TableWriter {
    Offlink(DpcppRelease),
    /// `clang-offload-wrapper` with its options, if offlink does not know the release or one of the options.
    Tool(Command),
}

impl<'a> DeviceCommands<'a> {
    pub fn query(
        session: &'a Session,
        options: &DpcppOptions,
        target: &Target,
        objects: &[&InputObject],
    ) -> Result<Self> {
        let jobs = match options.links.iter().find(|link| link.target.runs_on(target)) {
            Some(link) => link.jobs.iter().map(unwrap_foreach).collect(),
            None => query_wrapper(session, options, target, objects)?,
        };
        let is_linking = |job: &&Command| ["llvm-link", "spirv-to-ir-wrapper"].contains(&job.tool_name());
        let jobs = jobs.iter().filter(|job| job.tool_name() != "file-table-tform");
        let (links, steps): (Vec<_>, Vec<_>) = jobs.partition(is_linking);
        let create_error = || unsupported!("unsupported steps in the compiler's SYCL link");
        let [post_link, translators @ .., wrapper] = &steps[..] else { return Err(create_error()) };
        if post_link.tool_name() != "sycl-post-link" || translators.is_empty() {
            return Err(create_error());
        }

        let paths =
            links.iter().flat_map(|job| &job.arguments).map(Path::new).filter(|path| is_library(path));
        let libraries: Vec<_> = paths.unique().map(|path| Library::read(session, path)).try_collect()?;
        let files = libraries.iter().map(|library| library.path.clone()).collect();
        let dependencies = Dependencies { files, ..Dependencies::default() };
        let llvm_link = Command::new(options.installation.find_tool("llvm-link")?);
        let llvm_link = llvm_link.args(["--suppress-warnings", INPUTS, "-o", OUTPUT]);
        let link_needed =
            CommandTemplate::new(session, llvm_link.clone().arg("-only-needed"), &dependencies)?;
        let link_all = CommandTemplate::from_command(session, llvm_link)?;

        // The input is the last argument, unless it is given.
        let create_template = |job: &Command, input: Option<&[u8]>| {
            let output = find_output(job).with_context(|| format!("{} has no output", job.tool_name()))?;
            let input = input.or(job.arguments.last().map(|argument| argument.as_bytes()));
            let arguments = job.arguments.iter().map(|argument| match argument.as_bytes() {
                word if Some(word) == input => INPUTS.into(),
                word => OsStr::from_bytes(&word.replace(output, OUTPUT)).to_owned(),
            });
            let find_installed = |_| find_tool(job.tool_name(), [options.installation.join_directory("..")]);
            let command = Command::new(find_program(&job.program).or_else(find_installed)?).args(arguments);
            let dependencies = aot::find_dependencies(&command);
            CommandTemplate::new(session, command, &dependencies)
        };
        let post_link = create_template(post_link, None)?;
        let inputs = [None].into_iter().chain(translators.iter().map(|job| find_output(job)));
        let translators = translators.iter().zip(inputs).map(|(job, input)| create_template(job, input));
        let wrapping = Wrapping::read(wrapper, DpcppRelease::find(&options.installation));
        Ok(Self {
            link_all,
            link_needed,
            libraries,
            post_link,
            translators: translators.try_collect()?,
            wrapping,
        })
    }

    /// Covers the tools and options that make images of bitcode.
    pub fn fingerprint_translators(&self) -> Fingerprint {
        let tools = self.translators.iter().map(CommandTemplate::fingerprint);
        Fingerprint::combine("translators", tools, &self.wrapping.compression)
    }

    /// Covers all that makes images of a unit.
    pub fn fingerprint(&self) -> Fingerprint {
        let tools = [&self.link_all, &self.link_needed, &self.post_link].map(CommandTemplate::fingerprint);
        Fingerprint::combine("commands", tools.into_iter().chain([self.fingerprint_translators()]), &())
    }

    pub fn has_post_link_option(&self, option: &str) -> bool {
        self.post_link.arguments().iter().any(|word| word.as_bytes().starts_with(option.as_bytes()))
    }

    pub fn is_ahead_of_time(&self) -> bool {
        self.translators.len() > 1
    }

    /// Whether a function may come from an image in another shared library.
    pub fn allows_imports(&self) -> bool {
        self.has_post_link_option("-allow-device-image-dependencies")
    }
}

impl<'a> Library<'a> {
    fn read(session: &'a Session, path: &Path) -> Result<Self> {
        let symbols = read_symbols(session.arena.map_file(path)?.bytes());
        Ok(Self { path: path.to_owned(), symbols: symbols.with_context(|| path.display().to_string())? })
    }
}

fn is_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libsycl-")) && path.is_file()
}

impl Wrapping {
    fn read(job: &Command, mut release: Option<DpcppRelease>) -> Self {
        let (mut target, mut build_options) = (String::new(), [Vec::new(), Vec::new()]);
        let (mut compresses, mut compression) = (false, DEFAULT_COMPRESSION);
        let options = job.arguments.iter().take_while(|word| *word != "-batch");
        let options = options.filter(|word| !word.as_bytes().starts_with(b"-o=")).collect_vec();
        for option in options.iter().map(|option| option.as_bytes()) {
            let (name, value) = option.split_once_str("=").unwrap_or((option, b""));
            match (name.trim_start_with(|character| character == '-'), value.to_str_lossy().parse::<u16>()) {
                (b"host", _) => {}
                (b"kind", _) if value == b"sycl" => {}
                (b"target", _) => target = value.to_str_lossy().into_owned(),
                (b"compile-opts", _) => build_options[0] = value.to_vec(),
                (b"link-opts", _) => build_options[1] = value.to_vec(),
                (b"offload-compress", _) => compresses = true,
                (b"offload-compression-level", Ok(level)) => compression.zstd_level = level.into(),
                _ => release = None,
            }
        }
        let compression = (compresses && release.is_some()).then_some(compression);
        let table_writer = release.map_or_else(
            || TableWriter::Tool(Command::new(&job.program).args(options)),
            TableWriter::Offlink,
        );
        Self { target, build_options, compression, table_writer }
    }
}

/// `llvm-foreach OPTIONS -- COMMAND` runs the command for each image.
fn unwrap_foreach(job: &Command) -> Command {
    let mut words = job.arguments.iter().skip_while(|argument| *argument != "--").skip(1);
    match words.next().filter(|_| job.tool_name() == "llvm-foreach") {
        Some(program) => Command::new(program).args(words),
        None => job.clone(),
    }
}

/// Returns the file in `-o FILE`, `-o TARGET,FILE`, `-o=FILE` or `-output FILE`.
fn find_output(job: &Command) -> Option<&[u8]> {
    let words = || job.arguments.iter().map(|argument| argument.as_bytes());
    let separate = words().skip_while(|word| !matches!(*word, b"-o" | b"-output")).nth(1);
    let value = separate.or_else(|| words().find_map(|word| word.strip_prefix(b"-o=")))?;
    let with_target = value.split_once_str(",").filter(|(target, _)| !target.contains(&b'/'));
    Some(with_target.map_or(value, |(_, file)| file))
}

/// The new driver's wrapper has the options of its tools built in, and prints them in a dry run.
fn query_wrapper(
    session: &Session,
    DpcppOptions { installation, wrapper, .. }: &DpcppOptions,
    target: &Target,
    objects: &[&InputObject],
) -> Result<Vec<Command>> {
    let Device::Spir(kind) = target.device else { unreachable!("a SYCL image is for SPIR") };
    let modules = objects.iter().flat_map(|object| object.find_modules(target));
    let module = modules.find_or_first(|module| module.build_options != ["", ""]);
    let module = module.context("a target has no code")?;
    let mut probe = container::write_header(&container::Image {
        offload_kind: Language::Sycl.kind(),
        triple: &format!("{}-unknown-unknown", kind.name()),
        architecture: &target.processor,
        features: "",
        build_options: module.build_options.each_ref().map(String::as_str),
        data: &module.data,
    });
    probe.extend(&*module.data);
    probe.resize(probe.len().next_multiple_of(8), 0);
    let stock = Command::new(installation.join_directory("clang-linker-wrapper"))
        .args(["--dry-run", "--linker-path=ld", "-o", "a.out"])
        .args(&wrapper.arguments)
        // It requires a library, and unpacks each that it is given.
        .args(wrapper.libraries.first().map(|name| format!("-sycl-device-libraries={name}")))
        .arg(session.write_temporary_file("o", &probe)?);
    let mut jobs = DryRun::capture(&session.prepare_command(stock)?)?
        .into_jobs(|reason| unsupported!("the stock wrapper rejects the link for {target} ({reason})"))?;
    // The last two compile the tables and link the host program.
    jobs.truncate(jobs.len().saturating_sub(2));
    // The wrapper unpacks each library from an object, and the same bitcode is beside that.
    let names = wrapper.libraries.iter().map(|name| name.replace(".new.o", ".bc"));
    let names = names.filter(|name| kind != Spir::Jit || !name.ends_with("-bfloat16.bc"));
    jobs.push(Command::new("llvm-link").args(names.map(|name| wrapper.library_directory.join(name))));
    let mut wrap = Command::new(installation.join_directory("clang-offload-wrapper"))
        .args(["-kind=sycl", "-host=x86_64-unknown-linux-gnu"])
        .arg(format!("-target={}", kind.name()));
    for (index, name) in ["compile", "link"].into_iter().enumerate().filter(|_| kind == Spir::Jit) {
        let options = format!("{} {}", module.build_options[index], wrapper.build_options[index]);
        wrap = wrap.arg(format!("-{name}-opts={}", options.trim()));
    }
    if let Some(level) = wrapper.zstd_level {
        wrap = wrap.args(["-offload-compress", &format!("-offload-compression-level={level}")]);
    }
    Ok(jobs.into_iter().chain([wrap]).collect())
}
