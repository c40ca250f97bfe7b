//! The commands that replace the driver's job for one device.

use std::path::PathBuf;

use anyhow::{Context, Result};
use offlink_core::{CommandTemplate, Fingerprint, INPUTS, Limitation, OUTPUT, Session};
use offlink_formats::target::{Device, Target};
use offlink_jobs::process::Command;

use super::options::{ACTIONS, has_option, remove_frontend, remove_options};
use crate::clang::installation::Installation;
use crate::driver_jobs::{find_option_value, find_output, list_option_values};

/// The driver's jobs for one device.
pub struct DeviceJobs {
    pub compiler: Command,
    /// `ptxas`, if the compiler writes PTX.
    pub assembler: Option<Command>,
}

/// What the compiler writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Bitcode,
    AmdgpuObject,
    Ptx,
}

pub struct DeviceCommands {
    pub target: Target,
    pub product: Product,
    /// Whether other files may use its functions and variables.
    pub is_relocatable: bool,
    /// Writes `bitcode_path`, before any optimization.
    pub frontend: Command,
    pub bitcode_path: PathBuf,
    pub disassembler: CommandTemplate,
    /// Turns text into bitcode.
    pub assembler: CommandTemplate,
    /// Does to one module what the driver's job does after its front end.
    pub module_compiler: CommandTemplate,
    /// The same, but it writes bitcode as text, which can be joined.
    pub unit_compiler: CommandTemplate,
    /// `ld.lld -r`, for [`Product::AmdgpuObject`].
    pub linker: Option<CommandTemplate>,
}

impl DeviceJobs {
    /// Returns `None` if the optimizer's work is not by kernel, as OpenMP's is not. The error says why it cannot be divided.
    pub fn select_product(&self) -> Result<Option<Product>, Limitation> {
        let job = &self.compiler;
        let level = list_option_values(job, "-O").last();
        let has_debug_info = list_option_values(job, "-debug-info-kind=").next().is_some();
        match (self.parse_target().device, ACTIONS.into_iter().find(|action| has_option(job, action))) {
            _ if !has_option(job, "-fcuda-is-device") || has_option(job, "-fopenmp-is-target-device") => {
                Ok(None)
            }
            _ if level.is_none_or(|level| level == "0") || has_option(job, "-disable-llvm-passes") => {
                Err(Limitation::Unoptimized)
            }
            (Device::Amdgpu | Device::Nvptx, Some("-emit-llvm-bc")) => Ok(Some(Product::Bitcode)),
            (Device::Amdgpu, Some("-emit-obj")) if self.internalizes_symbols() => {
                Ok(Some(Product::AmdgpuObject))
            }
            (Device::Nvptx, Some("-S")) if has_debug_info => Err(Limitation::DebugPtx),
            (Device::Nvptx, Some("-S")) if self.assembler.is_some() => Ok(Some(Product::Ptx)),
            _ => Ok(None),
        }
    }

    fn parse_target(&self) -> Target {
        let get_value =
            |name| find_option_value(&self.compiler, name).map_or_default(|value| value.to_string_lossy());
        Target::new(Device::from_any_triple(&get_value("-triple")), &get_value("-target-cpu"))
    }

    fn internalizes_symbols(&self) -> bool {
        has_option(&self.compiler, "-amdgpu-internalize-symbols")
    }

    pub fn get_output_path(&self) -> Result<PathBuf> {
        find_output(&self.compiler).map(PathBuf::from).context("the device's compile has no output")
    }
}

impl DeviceCommands {
    pub fn new(
        session: &Session,
        installation: &Installation,
        jobs: &DeviceJobs,
        product: Product,
    ) -> Result<Self> {
        let bitcode_path = session.create_temporary_path("bc");
        let frontend = remove_options(&jobs.compiler, &[&ACTIONS[..], &["-o"]].concat());
        let frontend = frontend
            .args(["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-o"])
            .arg(&bitcode_path);

        let backend = remove_frontend(&jobs.compiler).args(["-Wno-unknown-warning-option", "-o", OUTPUT]);
        let create_template =
            |words: &[&str]| CommandTemplate::from_command(session, backend.clone().args(words));
        let read_ir = |words: &[&str]| create_template(&[words, &["-x", "ir", INPUTS]].concat());
        // The compiler ignores the language's options when it reads IR, and some of them decide how floating-point code is
        // generated. So it gets an empty source, and links the module into that.
        let language = find_option_value(&jobs.compiler, "-x").map_or_default(|name| name.to_string_lossy());
        let language = language.trim_suffix("-cpp-output");
        let generate_code =
            |action| create_template(&[action, "-mlink-bitcode-file", INPUTS, "-x", language, "-"]);
        let [module_compiler, unit_compiler] = match product {
            Product::Bitcode => {
                [read_ir(&["-emit-llvm-bc"]), read_ir(&["-emit-llvm", "-emit-llvm-uselists"])]
            }
            Product::AmdgpuObject => ["-emit-obj"; 2].map(generate_code),
            Product::Ptx => ["-S"; 2].map(generate_code),
        };
        let create_linker = || {
            let lld = Command::new(installation.find_tool("lld")?);
            CommandTemplate::from_command(session, lld.args(["-flavor", "gnu", "-r", INPUTS, "-o", OUTPUT]))
        };
        let convert = |action| read_ir(&[action, "-emit-llvm-uselists", "-disable-llvm-passes", "-w"]);
        Ok(Self {
            target: jobs.parse_target(),
            product,
            is_relocatable: jobs
                .assembler
                .as_ref()
                .map_or(!jobs.internalizes_symbols(), |ptxas| has_option(ptxas, "-c")),
            frontend,
            bitcode_path,
            disassembler: convert("-emit-llvm")?,
            assembler: convert("-emit-llvm-bc")?,
            module_compiler: module_compiler?,
            unit_compiler: unit_compiler?,
            linker: (product == Product::AmdgpuObject).then(create_linker).transpose()?,
        })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let tools = [&self.unit_compiler, &self.module_compiler].into_iter().chain(&self.linker);
        Fingerprint::combine(
            "compile commands",
            tools.map(CommandTemplate::fingerprint),
            &self.is_relocatable,
        )
    }
}
