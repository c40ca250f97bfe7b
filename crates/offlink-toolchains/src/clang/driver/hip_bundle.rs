//! HIP's bundle driver, the default up to clang 22. It has no wrapper, and runs each step itself:
//!
//! ```text
//! bundler -unbundle  each object and archive  -> host part, device part
//! lld                the device parts         -> a code object, for each architecture
//! bundler            the code objects         -> fat binary; `--offload-device-only` ends here
//! assembler          x.mcin                   -> an object with the fat binary in it
//! ld                 the host parts, and that object; `--emit-static-lib` runs `llvm-ar` instead
//! ```
//!
//! offlink keeps the options of the two linkers, and gives the host linker the original objects.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use offlink_core::{INPUTS, Invocation, LinkProduct, OUTPUT, StandaloneModule, unsupported};
use offlink_formats::bundle::{self, EntryId};
use offlink_formats::target::{Device, Language, Target};
use offlink_jobs::process::Command;

use super::legacy_link::LegacyDriverLink;
use super::wrapper::DEFAULT_ZSTD_LEVEL;
use crate::driver_jobs::{find_output, is_linker, is_unbundler, list_option_values, read_magic};

/// For each output of a redundant unbundling, the file that it is from.
type Originals<'a> = HashMap<&'a OsStr, &'a OsStr>;

/// `None` if the jobs are not such a link.
pub fn parse_jobs(invocation: &Invocation, jobs: &[Command]) -> Result<Option<LegacyDriverLink>> {
    let is_assembler = |job: &Command| job.arguments.iter().any(|word| has_extension(word, "mcin"));
    let (device_jobs, host_jobs) = jobs.split_at(jobs.iter().position(is_assembler).unwrap_or(jobs.len()));
    let is_device_only = (invocation.has_option(&["-fgpu-rdc"]) || jobs.iter().any(is_unbundler))
        && !invocation.is_compile_only()
        && jobs.last().is_some_and(|job| is_packer(job) || is_amdgpu_linker(job));
    let Some(last) = device_jobs.last().filter(|_| is_device_only || !host_jobs.is_empty()) else {
        return Ok(None);
    };

    // With host LTO an object is a bundle around bitcode, and must really be unbundled.
    let is_redundant =
        |job: &Command| is_unbundler(job) && !list_option_values(job, "-input=").any(is_bare_bundle);
    let mut originals = Originals::new();
    for job in device_jobs.iter().filter(|job| is_redundant(job)) {
        let inputs = list_option_values(job, "-input=").collect_vec();
        originals.extend(list_option_values(job, "-output=").zip(inputs.into_iter().cycle()));
    }

    let mut link = LegacyDriverLink::default();
    let mut replaced = vec![last];
    for (target, code_object) in list_code_objects(last) {
        let steps = list_link_steps(device_jobs, code_object);
        add_device_link(&mut link, target, &steps, &originals)?;
        replaced.extend(steps);
    }
    link.options.zstd_level = read_compression_level(last);
    link.options.omits_bundle = !is_packer(last);
    let is_replaced = |job: &Command| replaced.iter().any(|other| std::ptr::eq(*other, job));
    link.preparation =
        device_jobs.iter().filter(|job| !is_redundant(job) && !is_replaced(job)).cloned().collect();

    let restore = |word: &OsString| originals.get(&**word).map_or_else(|| word.clone(), |file| file.into());
    // With no host link to decide, the device link has every member of an archive.
    let create_linker = |output: Option<&OsStr>, host_objects: Vec<OsString>| {
        let unbundled = device_jobs
            .iter()
            .filter(|job| is_redundant(job))
            .flat_map(|job| list_option_values(job, "-input="));
        let inputs = unbundled.map(OsStr::to_owned).chain(host_objects).unique();
        Command::default().args(["--whole-archive", "-o"]).args(output).args(inputs)
    };
    match host_jobs {
        [] => {
            let output = find_output(last).or_else(|| list_option_values(last, "-output=").next());
            (link.product, link.linker) = (LinkProduct::Images, create_linker(output, Vec::new()));
        }
        [assembler, linker] if is_linker(linker) => {
            let arguments =
                linker.arguments.iter().filter(|word| Some(word.as_os_str()) != find_output(assembler));
            link.linker = linker.with_arguments(arguments.map(restore));
        }
        [assembler, archiver] if archiver.tool_name().contains("ar") => {
            // Its arguments are its options, the archive, and then the members.
            let members = archiver
                .arguments
                .iter()
                .skip(2)
                .filter(|word| Some(word.as_os_str()) != find_output(assembler));
            link.linker = create_linker(find_output(assembler), members.clone().map(restore).collect());
            link.product = LinkProduct::RegistrationObject;
            // The members must have no device code, or a later link would build it again.
            let writes_member = |job: &&Command| {
                list_option_values(job, "-output=").any(|file| members.clone().any(|member| member == file))
            };
            let unbundlers = device_jobs.iter().filter(|job| is_redundant(job)).filter(writes_member);
            link.completion = unbundlers.chain([archiver]).cloned().collect();
        }
        _ => return Err(create_unsupported_error()),
    }
    Ok(Some(link))
}

fn create_unsupported_error() -> anyhow::Error {
    unsupported!("unsupported steps in the compiler's HIP link")
}

/// `last` is the packer, or with `--no-gpu-bundle-output` the one linker.
fn list_code_objects(last: &Command) -> Vec<(Target, &OsStr)> {
    if !is_packer(last) {
        let processor =
            list_option_values(last, "-plugin-opt=mcpu=").next().unwrap_or_default().to_string_lossy();
        return Vec::from_iter(
            find_output(last).map(|output| (Target::new(Device::Amdgpu, &processor), output)),
        );
    }
    let targets = list_option_values(last, "-targets=").next().and_then(OsStr::to_str).unwrap_or_default();
    let entries = targets.split(',').map(EntryId::parse).zip(list_option_values(last, "-input="));
    let entries = entries.filter(|(id, _)| !id.is_host());
    entries
        .map(|(id, file)| (Target::new(Device::from_any_triple(id.triple), id.architecture), file))
        .collect()
}

/// Returns the jobs that turn the device parts into `code_object`. For SPIR-V, `llvm-link` is the first of two.
fn list_link_steps<'a>(jobs: &'a [Command], code_object: &OsStr) -> Vec<&'a Command> {
    let Some(last) = jobs.iter().rfind(|job| find_output(job) == Some(code_object)) else {
        return Vec::new();
    };
    let is_read = |file: &OsStr| last.arguments.iter().any(|argument| argument == file);
    let first =
        jobs.iter().find(|job| job.tool_name() == "llvm-link" && find_output(job).is_some_and(is_read));
    first.filter(|_| !is_amdgpu_linker(last)).into_iter().chain([last]).collect()
}

fn add_device_link(
    link: &mut LegacyDriverLink,
    target: Target,
    steps: &[&Command],
    originals: &Originals,
) -> Result<()> {
    let (first, rest) = steps.split_first().ok_or_else(create_unsupported_error)?;
    let triple = if target.device == Device::Amdgpu { "amdgcn-amd-amdhsa" } else { "spirv64-amd-amdhsa" };
    let mut linker = Command::new(&first.program);
    let mut arguments =
        first.arguments.iter().filter(|argument| !originals.contains_key(argument.as_os_str()));
    while let Some(argument) = arguments.next() {
        let is_object = has_extension(argument, "bc") || has_extension(argument, "o");
        match argument.as_bytes() {
            b"-o" => _ = arguments.next(),
            // offlink keeps its own files.
            b"-save-temps" => {}
            [first, ..] if *first != b'-' && is_object => link.standalone_modules.push(StandaloneModule {
                path: argument.into(),
                language: Language::Hip,
                target: target.clone(),
                triple: triple.to_owned(),
                is_self_registering: true,
            }),
            _ => linker.arguments.push(argument.clone()),
        }
    }
    let output = find_output(first).filter(|_| !rest.is_empty()).unwrap_or(OUTPUT.as_ref());
    let linker = linker.args([INPUTS, "-o"]).arg(output);
    link.options
        .bundle_links
        .push((target, [linker].into_iter().chain(rest.iter().copied().cloned()).collect()));
    Ok(())
}

fn read_compression_level(packer: &Command) -> Option<i32> {
    packer.arguments.iter().find(|argument| *argument == "-compress" || *argument == "--compress")?;
    let prefixes = ["-compression-level=", "--compression-level="];
    let level = prefixes.into_iter().flat_map(|prefix| list_option_values(packer, prefix)).last();
    Some(level.and_then(|level| level.to_str()?.parse().ok()).unwrap_or(DEFAULT_ZSTD_LEVEL))
}

fn is_packer(job: &Command) -> bool {
    list_option_values(job, "-bundle-align=").next().is_some()
}

fn is_amdgpu_linker(job: &Command) -> bool {
    is_linker(job) && job.arguments.iter().any(|word| word == "elf64_amdgpu")
}

fn has_extension(path: &OsStr, extension: &str) -> bool {
    Path::new(path).extension().is_some_and(|suffix| suffix == extension)
}

fn is_bare_bundle(path: &OsStr) -> bool {
    let magics = [bundle::MAGIC, bundle::COMPRESSED_MAGIC];
    read_magic(path).is_some_and(|start| magics.iter().any(|magic| magic.as_bytes().starts_with(&start)))
}
