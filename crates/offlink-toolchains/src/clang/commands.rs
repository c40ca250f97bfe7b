//! The commands with which the stock toolchain would compile and link one target.
//!
//! offlink keeps no list of the right flags. It asks the user's clang for the device link command, exactly as the stock
//! wrapper would, and reads the flags from that.

use std::ffi::OsString;
use std::iter::chain;
use std::path::Path;

use anyhow::{Context, Result};
use offlink_core::{
    CommandTemplate, Dependencies, DeviceLinkInput, DryRun, Fingerprint, INPUTS, ImageTarget, InputPaths,
    OUTPUT, Session, search_libraries, unsupported,
};
use offlink_formats::ptx;
use offlink_formats::target::Device;
use offlink_jobs::process::Command;

use super::backend::{
    Backend, CodegenOptions, DriverCommands, create_debug_assembler, extract_lto_options, get_backend,
};
use super::options::ClangOptions;

pub struct DeviceCommands {
    pub backend: &'static dyn Backend,
    pub lto_link: CommandTemplate,
    pub native_link: CommandTemplate,
    /// Compiles one unit's bitcode through the stock linker's LTO.
    pub lto_codegen: CommandTemplate,
    /// If the stock link writes bitcode between optimization and code generation, these two replace `lto_codegen`.
    pub lto_stages: Option<[CommandTemplate; 2]>,
    pub assembler: Option<CommandTemplate>,
    /// Replaces `assembler` for code with full debug information.
    debug_assembler: Option<CommandTemplate>,
    pub codegen: CodegenOptions,
    pub libraries: InputPaths,
    /// Covers the tools, options and libraries that make an image out of device code.
    pub fingerprint: Fingerprint,
}

impl DeviceCommands {
    pub fn query(
        session: &Session,
        options: &ClangOptions,
        image: &ImageTarget,
        input: &DeviceLinkInput,
    ) -> Result<Self> {
        let target = &image.target;
        let (backend, is_cpu) = (get_backend(target.device), target.device.is_cpu());
        let mut jobs = query_device_jobs(session, options, image, input)?;
        let mut lto_link = jobs.pop().context("clang printed no device link command")?;
        let assembler = jobs.pop();
        let is_assembled = |argument: &OsString| {
            Path::new(argument).starts_with(&session.temporary_directory)
                && assembler.iter().any(|assembler| assembler.arguments.contains(argument))
        };
        lto_link.arguments.retain(|word| !is_assembled(word));
        // Files of split debug information would not come back from the cache, so it stays in the image.
        lto_link.arguments.retain(|word| !word.to_string_lossy().contains("=dwo_dir="));

        // Drivers differ in what they pass to a CPU's linker, and all of it suits a link of units.
        let user_arguments = || options.compiler_arguments.iter().map(|(_, argument)| argument);
        let needs_checking = |word: &OsString| !is_cpu || user_arguments().any(|argument| argument == word);
        let (mut codegen, others) = extract_lto_options(&lto_link.arguments, needs_checking);
        codegen.add_features(&image.features);
        let native_link = Command::new(&lto_link.program).args(others);
        let (helpers, libraries) = (Vec::new(), search_libraries(&lto_link)?);
        let mut commands = DriverCommands { lto_link, native_link, codegen, assembler, helpers, libraries };
        backend.adjust_commands(&mut commands, options)?;

        let DriverCommands { lto_link, native_link, codegen, assembler, helpers, libraries } = commands;
        let mut lto_codegen = lto_link.clone().args(backend.list_codegen_only_options());
        let is_for_one_unit = |word: &OsString| !word.to_string_lossy().contains("lto-partitions=");
        lto_codegen.arguments.retain(is_for_one_unit);
        if is_cpu {
            // A unit's undefined symbols are other units' definitions, and must extract no member.
            lto_codegen.arguments.retain(|word| Path::new(word).extension() != Some("a".as_ref()));
        }
        let dependencies = Dependencies {
            writes_files: codegen.uses_other_files(),
            ..Dependencies::for_linker(&lto_link, helpers)?
        };
        let create_template = |command| CommandTemplate::new(session, command, &dependencies);
        let create_stages = || {
            let mut optimize = lto_link.clone().arg("--lto-emit-llvm");
            optimize.arguments.retain(is_for_one_unit);
            anyhow::Ok([
                create_template(optimize)?,
                create_template(lto_codegen.clone().arg("--lto-newpm-passes=verify"))?,
            ])
        };
        let lto_stages = (codegen.partition_count > 1 && !is_cpu).then(create_stages).transpose()?;
        let (lto_link, native_link) = (create_template(lto_link)?, create_template(native_link)?);
        let lto_codegen = create_template(lto_codegen)?;
        let create_assembler =
            |tool: Option<Command>| tool.map(|tool| CommandTemplate::from_command(session, tool)).transpose();
        let debug_assembler = create_assembler(assembler.as_ref().map(create_debug_assembler))?;
        let assembler = create_assembler(assembler)?;
        let tools = chain([&lto_link, &native_link, &lto_codegen], &assembler).map(|tool| tool.fingerprint());
        let fingerprint = Fingerprint::combine("commands", tools, &(&image.triple, &codegen));
        Ok(Self {
            backend,
            lto_link,
            native_link,
            lto_codegen,
            lto_stages,
            assembler,
            debug_assembler,
            codegen,
            libraries,
            fingerprint,
        })
    }

    /// Returns the one that accepts `text`. The fingerprint of `assembler` covers both.
    pub fn select_assembler(&self, text: &[u8]) -> Option<&CommandTemplate> {
        if ptx::is_debug_target(text) { self.debug_assembler.as_ref() } else { self.assembler.as_ref() }
    }
}

/// Returns the jobs of the stock device link, from [`INPUTS`] to [`OUTPUT`].
pub fn query_device_jobs(
    session: &Session,
    options: &ClangOptions,
    image: &ImageTarget,
    input: &DeviceLinkInput,
) -> Result<Vec<Command>> {
    let target = &image.target;
    if let Some((_, jobs)) = options.bundle_links.iter().find(|(linked, _)| linked.runs_on(target)) {
        return Ok(jobs.clone());
    }
    let driver = session.prepare_command(create_driver(options, image, input)?)?;
    DryRun::query_driver(&driver)?
        .into_jobs(|reason| unsupported!("clang rejects the device link for {target} ({reason})"))
}

fn create_driver(options: &ClangOptions, image: &ImageTarget, input: &DeviceLinkInput) -> Result<Command> {
    let ImageTarget { target, triple, .. } = image;
    // The objects decide whether there is LTO, and the linker needs its options if they have bitcode.
    let user_arguments = options.compiler_arguments.iter().filter(|(device, argument)| {
        device.is_none_or(|device| device == target.device) && argument != "-fno-lto"
    });
    let target_arguments = match target.device {
        Device::Other(_) => list_generic_arguments(image),
        device => chain(["-flto".into()], get_backend(device).list_clang_arguments(options, target, input))
            .collect(),
    };
    // Optimization records have the names that the stock link gives them.
    let mut dump_prefix = input.arguments.output.clone().into_os_string();
    dump_prefix.push(format!(
        ".{}.{}.img.",
        triple.split('-').next().unwrap_or_default(),
        target.architecture()
    ));
    Ok(Command::new(options.installation.find_tool("clang")?)
        .args(["--no-default-config", "-o", OUTPUT, &format!("--target={triple}"), INPUTS])
        .args(target_arguments)
        .arg("-dumpdir")
        .arg(dump_prefix)
        .args(user_arguments.map(|(_, argument)| argument)))
}

/// Returns what the stock wrapper gives clang for any other target.
fn list_generic_arguments(ImageTarget { target, triple, .. }: &ImageTarget) -> Vec<OsString> {
    let processor = (!target.processor.is_empty()).then(|| format!("-march={}", target.architecture()));
    let library = (!triple.starts_with("spirv")).then_some(["-shared", "-Wl,-Bsymbolic,--no-undefined"]);
    processor
        .map(OsString::from)
        .into_iter()
        .chain(library.into_iter().flatten().map(OsString::from))
        .collect()
}
