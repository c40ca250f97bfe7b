//! NVIDIA GPUs: LLVM writes PTX for each unit, `ptxas` assembles it and `nvlink` links the cubins.

use std::ffi::OsString;
use std::iter::chain;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use offlink_core::{DeviceLinkInput, INPUTS, OUTPUT, find_tool};
use offlink_formats::target::Target;
use offlink_formats::{nvcc, ptx};
use offlink_ir::CallModel;
use offlink_jobs::mapping::Mapping;
use offlink_jobs::process::Command;

use super::interface::{Backend, DriverCommands};
use super::lto_options::CodegenOptions;
use crate::clang::options::ClangOptions;

pub struct Nvptx;

impl Backend for Nvptx {
    fn list_clang_arguments(&self, clang: &ClangOptions, gpu: &Target, _: &DeviceLinkInput) -> Vec<OsString> {
        let mut arguments = vec![format!("-march={}", gpu.architecture()).into()];
        if let Some(path) = &clang.cuda_path {
            arguments.push(OsString::from_iter(["--cuda-path=".as_ref(), path.as_os_str()]));
        }
        if clang.installation.release().wrapper_runs_lto {
            // The driver, and not the linker, then runs `ptxas`. This makes it show how.
            arguments.extend(["-x", "assembler", INPUTS, "-x", "none"].map(OsString::from));
        }
        arguments
    }

    fn adjust_commands(&self, commands: &mut DriverCommands, options: &ClangOptions) -> Result<()> {
        let DriverCommands { lto_link, native_link, codegen, assembler, libraries, .. } = commands;
        let arguments = &mut lto_link.arguments;
        let find_path = |option| arguments.iter().find_map(|word| word.to_str()?.strip_prefix(option));
        let cuda_directory = find_path("--cuda-path=").map(|path| PathBuf::from(path).join("bin"));
        let directories = chain(cuda_directory, find_path("--ptxas-path=").map(PathBuf::from));
        let (ptxas, nvlink) = (find_tool("ptxas", directories.clone())?, find_tool("nvlink", directories)?);

        if let Some(assembler) = assembler {
            let option_index = assembler.arguments.iter().position(|word| word == "--output-file");
            assembler.arguments[option_index.context("ptxas has no output")? + 1] = OUTPUT.into();
        } else {
            // These are the choices of clang-nvlink-wrapper, which leaves LLVM's SLP vectoriser off.
            codegen.default_options.push("-vectorize-slp=false".to_owned());
            let has_level = arguments.iter().any(|word| word.to_string_lossy().contains("-plugin-opt=O"));
            let level = format!("-O{}", if has_level { codegen.level } else { 3 });
            let command = Command::new(&ptxas).args([
                "-m64",
                "-c",
                INPUTS,
                &level,
                "-arch",
                &codegen.processor,
                "-o",
                OUTPUT,
            ]);
            let is_debug = arguments.iter().any(|word| word == "-g");
            *assembler = Some(if is_debug { create_debug_assembler(&command) } else { command });
        }
        let is_verbose = arguments.iter().any(|word| word == "-v" || word == "--verbose");
        let added = options.ptxas_options.iter().cloned().chain(is_verbose.then(|| "-v".into()));
        *assembler = assembler.take().map(|command| command.args(added));
        if options.installation.release().wrapper_runs_lto {
            // The driver names the host's LTO plugin, which this version of the linker takes for an input.
            if let Some(index) = arguments.iter().position(|word| word == "-plugin") {
                arguments.drain(index..index + 2);
            }
            if !codegen.features.is_empty() {
                arguments.push(format!("--plugin-opt=-mattr={}", codegen.features).into());
            }
        }
        codegen.llvm_target = "NVPTX".to_owned();
        codegen.emits_assembly = true;

        // The wrapper is needed only to search archives, which `nvlink` cannot read.
        let is_for_nvlink = |word: &&OsString| !word.to_string_lossy().contains("-path=");
        let nvcc_archives: Vec<_> = libraries.list_files().filter(|path| has_nvcc_code(path)).collect();
        let has_archives = libraries.list_files().count() > nvcc_archives.len() || libraries.is_incomplete;
        [&mut *lto_link, native_link].into_iter().for_each(|link| remove_libraries(link, &nvcc_archives));
        *native_link = match has_archives || !codegen.whole_program_options.is_empty() {
            true => lto_link.clone(),
            false => Command::new(&nvlink).args(native_link.arguments.iter().filter(is_for_nvlink)),
        };
        commands.helpers = vec![ptxas, nvlink];
        Ok(())
    }

    fn list_codegen_only_options(&self) -> Vec<String> {
        vec!["--lto-emit-asm".into()]
    }

    fn get_call_model(&self, codegen: &CodegenOptions) -> CallModel {
        if codegen.allows_linked_functions() { CallModel::Linker } else { CallModel::WithinUnit }
    }

    fn list_imports<'a>(&self, code: &'a [u8]) -> Result<Vec<&'a [u8]>> {
        Ok(ptx::list_external_names(code).collect())
    }

    fn reads_archives(&self) -> bool {
        false
    }

    /// `nvlink` skips a file whose suffix it does not know, silently.
    fn object_suffix(&self) -> &'static str {
        "cubin"
    }
}

/// `ptxas` cannot optimize code that it describes.
pub fn create_debug_assembler(assembler: &Command) -> Command {
    let is_replaced = |word: &&OsString| {
        ["-O0", "-O1", "-O2", "-O3", "-g", "-lineinfo"].iter().any(|option| word == option)
    };
    assembler.with_arguments(assembler.arguments.iter().filter(|word| !is_replaced(word))).args(["-O0", "-g"])
}

fn has_nvcc_code(path: &Path) -> bool {
    Mapping::open(path).is_ok_and(|file| {
        file.bytes().starts_with(b"!<arch>") && file.bytes().contains_str(nvcc::CODE_SECTION)
    })
}

/// The wrapper would link every member of these `archives`, beside those that offlink has extracted.
fn remove_libraries(link: &mut Command, archives: &[&Path]) {
    for archive in archives {
        let file_name = archive.file_name().unwrap_or_default().to_string_lossy();
        let name = file_name.trim_prefix("lib").trim_suffix(".a");
        while let Some(index) = link.arguments.array_windows().position(|pair| *pair == ["-l", name]) {
            link.arguments.drain(index..index + 2);
        }
        link.arguments.retain(|word| {
            word != archive && *word != *format!("-l{name}") && *word != *format!("-l:{file_name}")
        });
    }
}
