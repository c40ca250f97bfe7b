use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use offlink_core::DryRun;
use offlink_formats::gcc_release::GccRelease;
use offlink_jobs::machine;
use offlink_jobs::process::Command;
use offlink_toolchains::clang::Installation;
use offlink_toolchains::gcc::{is_gcc, list_compiler_directories};
use offlink_toolchains::nvcc::{find_nvlink, is_nvcc};
use rayon::prelude::*;

use super::output::{format_size, row, write_table};
use crate::environment::Environment;

const COMPILER_NAMES: [&str; 6] = ["clang", "amdclang", "flang", "icpx", "gcc", "nvcc"];
const LIBRARY_DIRECTORIES: [&str; 5] =
    ["lib", "lib64", "lib/x86_64-unknown-linux-gnu", "lib/amdgcn-amd-amdhsa", "lib/nvptx64-nvidia-cuda"];

/// List the available compilers and tools, what offlink can link with each, and what is missing
#[derive(clap::Args)]
pub struct Options {
    /// The compilers to check [default: those in PATH]
    compilers: Vec<PathBuf>,
}

/// A feature's name, and either what provides it or what is missing.
type Feature = (&'static str, Result<String>);

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let compilers = if self.compilers.is_empty() { find_compilers() } else { self.compilers };
        let reports: Vec<_> = compilers.par_iter().map(|path| probe_compiler(path)).collect();
        for (compiler, report) in compilers.iter().zip(reports) {
            let (version, features) = report.unwrap_or_else(|error| (format!("{error:#}"), Vec::new()));
            writeln!(out, "{}: {version}", compiler.display())?;
            write_features(out, "LINKS", features)?;
        }
        if compilers.is_empty() {
            writeln!(out, "No compiler found in PATH. offlink needs clang, DPC++, GCC or nvcc.")?;
        }
        writeln!(out, "This machine:")?;
        Ok(write_features(out, "HAS", probe_machine()?)?)
    }
}

fn write_features(out: &mut dyn Write, header: &str, features: Vec<Feature>) -> io::Result<()> {
    let rows = features.into_iter().map(|(name, result)| match result {
        Ok(provider) => row![name, "yes", provider],
        Err(error) => row![name, "no", format!("{error:#}")],
    });
    write_table(out, [header, "", ""], rows)
}

/// Returns each compiler in `PATH` once. A name may have a version suffix, as in `gcc-14`.
fn find_compilers() -> Vec<PathBuf> {
    let is_compiler = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let versioned = name.rsplit_once('-').filter(|(_, version)| version.parse::<u32>().is_ok());
        COMPILER_NAMES.contains(&versioned.map_or(&*name, |(stem, _)| stem)) && path.is_file()
    };
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::split_paths(&search_path).flat_map(|directory| directory.read_dir());
    let programs = directories.flat_map(|entries| entries.flatten().map(|entry| entry.path()).sorted());
    programs.filter(is_compiler).unique_by(|path| path.canonicalize().ok()).collect()
}

/// Returns the version string and the features of `compiler`.
fn probe_compiler(compiler: &Path) -> Result<(String, Vec<Feature>)> {
    if is_nvcc(&Command::new(compiler)) {
        return probe_nvcc(compiler);
    }
    let dry_run = DryRun::query_driver(&Command::new(compiler).arg("/dev/null"))?;
    let is_version = |line: &&String| line.contains(" version ") || line.contains("Compiler 20");
    let version = dry_run.remarks.iter().find(is_version).cloned().unwrap_or_default();
    let mut features = match (dry_run.jobs.last(), dry_run.get_property("InstalledDir")) {
        (Some(link), _) if is_gcc(&dry_run) => probe_gcc(link, &version),
        (_, Some(_)) => probe_clang(&Installation::from_dry_run(&dry_run)),
        _ => return Ok(("offlink forwards its links unchanged, and can inspect its output".into(), vec![])),
    };
    features.retain(|(name, _)| !(version.contains("flang") && ["HIP", "CUDA"].contains(name)));
    Ok((version, features))
}

fn probe_nvcc(compiler: &Path) -> Result<(String, Vec<Feature>)> {
    let (_, output) = Command::new(compiler).arg("--version").capture_output()?;
    let version =
        String::from_utf8_lossy(&output).lines().find(|line| line.contains(" release ")).map(str::to_owned);
    let nvlink = find_nvlink(compiler).map(format_provider);
    Ok((version.unwrap_or_default(), vec![("CUDA, by groups of kernels with -dlto", nvlink)]))
}

fn format_provider(path: PathBuf) -> String {
    format!("with {}", path.display())
}

fn probe_clang(installation: &Installation) -> Vec<Feature> {
    let find_tools = |names: &[&str], package: &str| {
        let missing = names.iter().filter(|name| installation.find_tool(name).is_err()).join(", ");
        ensure!(missing.is_empty(), "needs {missing}, from {package}");
        Ok(format!("with {}", names.join(", ")))
    };
    let prefix = installation.join_directory("..");
    if installation.join_directory("sycl-post-link").exists() {
        let find_sycl_tool = |name: &str, package| {
            find_tools(&["llvm-link", "sycl-post-link", "llvm-spirv"], "DPC++")?;
            if prefix.join(name).is_file() {
                Ok(format!("with {name}"))
            } else {
                find_tools(&[name], package)
            }
        };
        return vec![
            ("SYCL as SPIR-V", find_sycl_tool("llvm-spirv", "DPC++")),
            ("SYCL for CPUs, ahead of time", find_sycl_tool("opencl-aot", "Intel's OpenCL runtime")),
            ("SYCL for Intel GPUs, ahead of time", find_sycl_tool("ocloc", "Intel's compute runtime")),
            ("SYCL for NVIDIA and AMD GPUs", Err(anyhow!("the stock tools link those targets"))),
        ];
    }
    if let Some(reason) = installation.find_unsupported_reason() {
        return vec![("device code", Err(anyhow!(reason)))];
    }
    let find_runtime = |names: &[&str]| {
        let mut paths = LIBRARY_DIRECTORIES.iter().cartesian_product(names);
        let path = paths.find_map(|(directory, name)| prefix.join(directory).join(name).canonicalize().ok());
        path.map(format_provider).context(format!("needs {}, from LLVM's offload runtime", names[0]))
    };
    let cuda_tools = find_tools(&["ptxas", "nvlink", "fatbinary"], "CUDA, in PATH or by --cuda-path");
    let libllvm = installation.find_libllvm().map(format_provider);
    vec![
        ("HIP", find_tools(&["ld.lld"], "LLVM's lld")),
        ("CUDA", find_tools(&["clang-nvlink-wrapper"], "clang's tools").and(cuda_tools)),
        ("OpenMP on the CPU device", find_runtime(&["libomptarget.so"])),
        ("OpenMP on GPUs", find_runtime(&["libompdevice.a", "libomptarget.devicertl.a"])),
        (
            "kernel by kernel",
            libllvm.context("no libLLVM, so units are larger and take processes of their own"),
        ),
        ("with the stock wrapper to fall back on", find_tools(&["clang-linker-wrapper"], "clang's tools")),
    ]
}

fn probe_gcc(link: &Command, version: &str) -> Vec<Feature> {
    let major_version = version.split([' ', '.']).find_map(|token| token.parse().ok());
    if major_version.and_then(GccRelease::find).is_none() {
        let releases = GccRelease::describe_supported();
        return vec![("device code", Err(anyhow!("needs {releases}; other releases use their mkoffload")))];
    }
    let targets = link.get_variable("OFFLOAD_TARGET_NAMES").unwrap_or_default();
    let find_backend = |target: &str| {
        ensure!(targets.to_string_lossy().contains(target), "this GCC was not configured for {target}");
        let (directories, backend) = (list_compiler_directories(link), format!("accel/{target}/lto1"));
        let path = directories.iter().find_map(|directory| directory.join(&backend).canonicalize().ok());
        path.map(format_provider).context(format!("needs GCC's compiler for {target}"))
    };
    let cpu_device = (!targets.is_empty()).then(|| "link with -Wl,--offlink-cpu".to_owned());
    vec![
        ("OpenMP and OpenACC for nvptx-none", find_backend("nvptx-none")),
        ("OpenMP and OpenACC for amdgcn-amdhsa", find_backend("amdgcn-amdhsa")),
        ("OpenMP on the CPU device", cpu_device.context("this GCC was not configured for offloading")),
    ]
}

fn probe_machine() -> Result<Vec<Feature>> {
    let Environment { settings, remote, .. } = Environment::read()?;
    let probe_remote = || {
        remote
            .context("OFFLINK_REMOTE_CACHE is not set")?
            .try_download(&["probe".to_owned()], &mut |_, _| {})?;
        Ok("it answers".to_owned())
    };
    let cache = settings.cache.directory.context("needs a home directory, or OFFLINK_CACHE_DIR");
    let ensure_writable = |directory: PathBuf| {
        let ancestor = directory.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let name = directory.display().to_string();
        tempfile::tempfile_in(ancestor).context(name.clone()).map(|_| name)
    };
    let find_programs = |names: &[&str]| {
        let paths = names.iter().flat_map(which::which).map(|path| path.display().to_string()).join(", ");
        ensure!(!paths.is_empty(), "{} not found in PATH", names[0]);
        Ok(paths)
    };
    let job_limit = settings.job_limit.map_or_else(std::thread::available_parallelism, Ok)?;
    let memory = format_size(settings.memory_limit.unwrap_or_else(machine::read_available_memory));
    Ok(vec![
        ("a cache", cache.and_then(ensure_writable)),
        ("a remote cache", probe_remote()),
        ("job limits", Ok(format!("{job_limit} in parallel, {memory} of memory"))),
        ("a host linker", find_programs(&["ld", "ld.lld", "ld.gold", "mold"])),
        ("Slurm", find_programs(&["srun"])),
    ])
}
