//! DPC++'s drivers. The new one gives clang's wrapper more options. The old one, which is the default, runs each step
//! itself for each target:
//!
//! ```text
//! bundler, llvm-link      each object, and the device libraries  -> one module
//! sycl-post-link          that module                            -> images
//! llvm-spirv, opencl-aot  each image
//! wrapper, clang -c       the images                             -> an object for ld
//! ```

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{
    DeviceLinker, DriverPlan, DriverStep, DryRun, HostLink, Invocation, LinkProduct, StandaloneModule,
    unsupported,
};
use offlink_formats::bundle::{self, EntryId};
use offlink_formats::target::{Device, Language, Spir, Target};
use offlink_jobs::process::Command;

use super::options::{DpcppOptions, TargetLink, WrapperOptions};
use super::probe::{ProbeCommand, is_device_link_option};
use crate::clang::driver::{self, ClangOptions, Driver, LegacyDriverLink};
use crate::driver_jobs::{find_output, is_linker, list_option_values, select_producers};

const POST_LINK: &str = "sycl-post-link";
const OFFLOAD_WRAPPER: &str = "clang-offload-wrapper";
const DEVICE_TOOLS: [&str; 6] =
    ["spirv-to-ir-wrapper", "llvm-link", POST_LINK, "file-table-tform", "llvm-foreach", OFFLOAD_WRAPPER];

const WRAPPER_OPTION_PREFIXES: &str =
    "-sycl --sycl -no-sycl --no-sycl --llvm-spirv- --cpu-tool-arg --gpu-tool-arg --use-sycl --no-use-sycl";

pub fn parse_invocation(invocation: &Invocation) -> Result<Option<DriverPlan>> {
    let may_link = !invocation.is_shim && !invocation.is_compile_only();
    let has_option = invocation.has_option(&["-fsycl"]);
    // With no input at all, as in `icpx -fsycl -v`, the probe would make a link of the command.
    let mut extensions = invocation.arguments.iter().filter_map(|word| Path::new(word).extension());
    if may_link && has_option && extensions.any(|extension| extension == "o" || extension == "a") {
        return parse_with_probe(invocation);
    }
    // A configuration file, or a script such as `dpcpp`, may add the option.
    let dry_run = invocation.get_dry_run()?;
    let mut wrapper_jobs = dry_run.jobs.iter().filter(|job| job.tool_name() == driver::WRAPPER);
    if may_link && (is_legacy_link(dry_run) || has_option && !dry_run.jobs.is_empty()) {
        return parse_with_probe(invocation);
    } else if !wrapper_jobs.any(|job| job.arguments.iter().any(is_wrapper_option)) {
        return Ok(None);
    }
    DriverPlan::new(dry_run.clone(), |dry_run| {
        Driver::new(invocation, dry_run, &invocation.settings).parse_jobs(Some(parse_wrapper_options))
    })
}

fn parse_with_probe(invocation: &Invocation) -> Result<Option<DriverPlan>> {
    let (probe, mut settings) = (ProbeCommand::new(invocation), invocation.settings.clone());
    settings.rdc_mode = probe.rdc_mode.unwrap_or(settings.rdc_mode);
    let dry_run = probe.query_driver(false)?;
    if !dry_run.succeeded && invocation.get_dry_run()?.succeeded {
        return Err(unsupported!("the compiler accepts this command line only with its original inputs"));
    }
    DriverPlan::new(dry_run, |dry_run| {
        let driver = Driver::new(invocation, dry_run, &settings);
        let mut steps = match is_legacy_link(dry_run) {
            true => convert_legacy_link(invocation, &probe, &driver, dry_run)?,
            false => driver.parse_jobs(Some(parse_wrapper_options))?,
        };
        if probe.is_device_only {
            remove_host_link(invocation, &mut steps)?;
        }
        Ok(steps)
    })
}

fn convert_legacy_link(
    invocation: &Invocation,
    probe: &ProbeCommand,
    driver: &Driver,
    dry_run: &DryRun,
) -> Result<Vec<DriverStep>> {
    let (mut link, mut links) = parse_legacy_jobs(probe, &dry_run.jobs)?;
    let mut stock_objects = Vec::new();
    if let Some(target) = dry_run.jobs.iter().find_map(find_foreign_target).map(OsStr::display) {
        // Each dry run gives the names of a source's variables another prefix.
        if links.is_empty() || !link.standalone_modules.is_empty() {
            return Err(unsupported!("unsupported target {target}: it is not SYCL for Intel's tools"));
        }
        let arguments = invocation.arguments.iter().filter(|word| !is_device_link_option(word.as_bytes()));
        let jobs = invocation.query_driver(invocation.command.with_arguments(arguments))?.jobs;
        let compiles = jobs.array_windows().filter(|[wrapper, _]| find_foreign_target(wrapper).is_some());
        stock_objects.extend(compiles.filter_map(|[_, compile]| find_output(compile)).map(PathBuf::from));
        link.preparation.extend(select_producers(&jobs, &stock_objects));
        probe.create_directories(&link.preparation)?;
    }
    let is_jit = |link: &TargetLink| link.target.device == Device::Spir(Spir::Jit);
    if !links.iter().any(is_jit) {
        let (_, implied) = parse_legacy_jobs(probe, &probe.query_driver(true)?.jobs).unwrap_or_default();
        let implied = implied.into_iter().filter(is_jit);
        links.extend(implied.map(|link| TargetLink { is_implied: true, ..link }));
    }
    if probe.is_device_only {
        let modules = link.standalone_modules.iter().map(|module| module.path.clone());
        link.preparation =
            select_producers(&link.preparation, &modules.chain(stock_objects.clone()).collect_vec());
    }
    let options = DpcppOptions {
        installation: driver.installation.clone(),
        links,
        stock_objects,
        ..Default::default()
    };
    driver.convert_legacy_link(LegacyDriverLink { other_linker: Some(Box::new(options)), ..link })
}

/// Returns the target that `job` wraps the images of, if it is for NVIDIA or AMD.
fn find_foreign_target(job: &Command) -> Option<&OsStr> {
    let target = list_option_values(job, "-target=").next().filter(|_| job.tool_name() == OFFLOAD_WRAPPER)?;
    matches!(Device::from_triple(target.to_str()?)?, Device::Amdgpu | Device::Nvptx).then_some(target)
}

/// Makes `steps` do what `-fsycl-link` does.
fn remove_host_link(invocation: &Invocation, steps: &mut [DriverStep]) -> Result<()> {
    let Some(DriverStep::Link { request, replay_command, .. }) = steps.last_mut() else {
        return Err(unsupported!("unsupported steps in the compiler's SYCL link"));
    };
    request.host.product = LinkProduct::RegistrationObject;
    *replay_command = replay_command.take().map(|_| invocation.command.clone());
    if !invocation.arguments.iter().any(|argument| argument.as_bytes().starts_with(b"-o")) {
        request.host.command.arguments.extend(["-o".into(), "a.o".into()]);
    }
    Ok(())
}

fn is_legacy_link(dry_run: &DryRun) -> bool {
    dry_run.jobs.iter().any(|job| job.tool_name() == POST_LINK)
}

fn is_wrapper_option(argument: &OsString) -> bool {
    WRAPPER_OPTION_PREFIXES.split(' ').any(|prefix| argument.as_bytes().starts_with_str(prefix))
}

fn parse_wrapper_options(host: &mut HostLink, clang: &ClangOptions) -> Result<Box<dyn DeviceLinker>> {
    let (architectures, zstd_level) = (clang.architectures.clone(), clang.zstd_level);
    let mut wrapper = WrapperOptions { architectures, zstd_level, ..WrapperOptions::default() };
    for argument in host.command.arguments.extract_if(.., |argument| is_wrapper_option(argument)) {
        let text = argument.to_string_lossy().into_owned();
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        match name.trim_start_matches('-') {
            "sycl-device-libraries" => wrapper.libraries.extend(value.split(',').map(str::to_owned)),
            "sycl-device-library-location" => {
                wrapper.library_directory = value.into();
                wrapper.arguments.push(argument);
            }
            "sycl-device-link" => host.product = LinkProduct::RegistrationObject,
            "sycl-backend-compile-options" => wrapper.build_options[0] = value.to_owned(),
            "sycl-target-link-options" => wrapper.build_options[1] = value.to_owned(),
            "sycl-post-link-options"
            | "llvm-spirv-options"
            | "cpu-tool-arg"
            | "gpu-tool-arg"
            | "sycl-allow-device-image-dependencies"
            | "sycl-remove-unused-external-funcs"
            | "no-sycl-remove-unused-external-funcs"
            | "use-sycl-post-link-tool" => wrapper.arguments.push(argument),
            _ => return Err(unsupported!("unsupported option `{name}` of {}", driver::WRAPPER)),
        }
    }
    Ok(Box::new(DpcppOptions { installation: clang.installation.clone(), wrapper, ..Default::default() }))
}

fn parse_legacy_jobs(probe: &ProbeCommand, jobs: &[Command]) -> Result<(LegacyDriverLink, Vec<TargetLink>)> {
    let Some((host, jobs)) = jobs.split_last().filter(|(last, _)| is_linker(last)) else {
        return Err(unsupported!("the SYCL code goes to a file and not to a linker"));
    };
    let is_unbundling_probe =
        |job: &&Command| list_option_values(job, "-input=").any(|path| path == probe.path);
    let mut ids_by_file = Vec::new();
    for job in jobs.iter().filter(is_unbundling_probe) {
        let ids = list_option_values(job, "-targets=").flat_map(OsStr::to_str).flat_map(|ids| ids.split(','));
        ids_by_file.extend(list_option_values(job, "-output=").zip(ids.map(EntryId::parse)));
    }
    let mut replaced = ids_by_file.iter().map(|&(file, _)| file).collect_vec();

    let (mut link, mut links) = (LegacyDriverLink::default(), Vec::new());
    let (mut jobs, mut device_jobs) = (jobs.iter(), Vec::new());
    while let Some(job) = jobs.next() {
        // An archive that the driver finds by itself is unbundled, after a trial link.
        let is_for_archive = is_linker(job)
            || job.tool_name() == "clang-offload-deps"
            || list_option_values(job, "-type=").any(|kind| kind.as_bytes().starts_with(b"a"));
        match DEVICE_TOOLS.contains(&job.tool_name()) {
            true => device_jobs.push(job.clone()),
            false if is_for_archive || is_unbundling_probe(&job) => {}
            false => link.preparation.push(job.clone()),
        }
        if job.tool_name() != OFFLOAD_WRAPPER {
            continue;
        }
        replaced.extend(jobs.next().and_then(find_output));
        if find_foreign_target(job).is_some() {
            device_jobs.clear();
            continue;
        }
        let is_read =
            |file: &OsStr| device_jobs.iter().flat_map(|job| &job.arguments).any(|word| word == file);
        let id = ids_by_file.iter().find(|(file, _)| is_read(file)).map(|(_, id)| id);
        let device = id.filter(|id| id.kind == "sycl").and_then(|id| Device::from_triple(id.triple));
        let Some((id, Device::Spir(kind))) = id.zip(device) else {
            let target = list_option_values(job, "-target=").map(OsStr::display).join(" ");
            return Err(unsupported!("unsupported target {target}: it is not SYCL for Intel's tools"));
        };
        let target = Target::new(Device::Spir(kind), id.architecture);
        let list_outputs = |job| find_output(job).into_iter().chain(list_option_values(job, "-output="));
        let outputs = link.preparation.iter().flat_map(list_outputs);
        link.standalone_modules.extend(outputs.filter(|file| is_read(file)).map(|file| StandaloneModule {
            path: file.into(),
            language: Language::Sycl,
            target: target.clone(),
            triple: kind.name().to_owned(),
            is_self_registering: false,
        }));
        // The last `llvm-link` names the libraries, and offlink replaces all that comes before it.
        let first = device_jobs.iter().rposition(|job| job.tool_name() == "llvm-link").unwrap_or(0);
        links.push(TargetLink {
            target,
            jobs: device_jobs.drain(..).skip(first).collect(),
            is_implied: false,
        });
    }

    link.linker = host.clone();
    link.linker.arguments.retain(|argument| !replaced.contains(&argument.as_os_str()));
    for (option, script) in link.linker.arguments.iter().tuple_windows() {
        if option == "-T" && Path::new(script).starts_with(probe.temporary_directory) {
            fs_err::write(script, format_huge_code_script())?;
        }
    }
    Ok((link, links))
}

/// `-flink-huge-device-code` puts the images last, where they separate no host code from its data.
fn format_huge_code_script() -> String {
    let sections =
        [Spir::Jit, Spir::Cpu, Spir::Gpu].map(|kind| format!("{}sycl-{}", bundle::MAGIC, kind.name()));
    let statements = sections.map(|name| format!("\"{name}\" : {{ *(\"{name}\") }}"));
    format!("SECTIONS {{ {} }} INSERT AFTER .bss;\n", statements.join(" "))
}
