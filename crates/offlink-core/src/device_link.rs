//! The interface between the pipeline and one toolchain's device link.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offlink_formats::elf::Elf;
use offlink_formats::linked::Memory;
use offlink_formats::object_file::read_symbols;
use offlink_formats::target::{Cpu, Language, Target};
use offlink_jobs::process::Command;
use serde::{Deserialize, Serialize};

use crate::diagnostics::Diagnostic;
use crate::input::{InputObject, Inputs, LinkerArguments, LinkerFlavor, ObjectId, ObjectSet};
use crate::registration::RegistrationWriter;
use crate::resolve::{Liveness, LivenessRules, Roots};
use crate::session::Session;
use crate::unsupported;

/// One toolchain, configured for one link.
pub trait DeviceLinker: Sync {
    /// Returns the name of its toolchain, and the options from which that creates it again in a Slurm task.
    fn serialize_options(&self) -> Result<(&'static str, Vec<u8>)>;

    /// Returns the undefined symbols of the registration object, or `None` if it does not link `language`.
    fn list_runtime_symbols(&self, language: Language) -> Option<[&'static str; 2]>;

    /// Returns `None` if there is nothing to register.
    fn link_device_code<'s>(
        &'s self,
        session: &'s Session,
        input: &DeviceLinkInput,
    ) -> Result<Option<DeviceLinkOutput<'s>>>;

    /// Returns a command that edits the output of `-r`, so that no later link sees its device code again.
    fn create_seal_command(&self, _link_id: u64) -> Result<Option<Command>> {
        Ok(None)
    }
}

/// The images of one toolchain.
pub trait DeviceImages {
    fn write_registration<'a>(
        &'a self,
        input: &DeviceLinkInput,
        writer: &mut RegistrationWriter<'a>,
    ) -> Result<()>;

    /// The analysis by which kernels were removed, which the pipeline checks against the output.
    fn liveness(&self) -> Option<&Liveness> {
        None
    }

    /// For tables that the registration object's directory does not describe.
    fn verify_output(&self, _output: &LinkedOutput) -> Result<Verification> {
        Ok(Verification::Passed)
    }

    /// For [`LinkProduct::Images`].
    fn write_images(&self, _session: &Session, _output: &Path) -> Result<()> {
        Err(unsupported!("unsupported option `--emit-fatbin-only` for a language that has no fat binary"))
    }
}

/// The link as it would be with no device code.
#[derive(Default, Serialize, Deserialize)]
pub struct HostLink {
    pub command: Command,
    pub flavor: LinkerFlavor,
    /// `None` for a host that offlink writes no code for.
    pub cpu: Option<Cpu>,
    /// Commands such as `strip`, without the output path. They run after verification, which reads the symbol table.
    pub post_link_commands: Vec<Command>,
    pub product: LinkProduct,
    /// The source file of each input that the same command line compiles.
    pub source_names: Vec<(PathBuf, String)>,
    pub standalone_modules: Vec<StandaloneModule>,
    /// Where the compiler's own libraries are. A saved link leaves them out.
    pub library_directory: Option<PathBuf>,
}

/// What is written to the output. Without a host link, the command only names the files, and its host code is not analyzed.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum LinkProduct {
    #[default]
    HostLink,
    /// The images alone: a fat binary, or the files that the driver's later jobs read.
    Images,
    /// The object that has the images and registers them, for a later host link.
    RegistrationObject,
}

/// Device code that the same command line compiles, and that is in no host object.
#[derive(Serialize, Deserialize)]
pub struct StandaloneModule {
    pub path: PathBuf,
    pub language: Language,
    pub target: Target,
    pub triple: String,
    pub is_self_registering: bool,
}

/// The only state that changes between iterations of the relink loop.
#[derive(Default)]
pub struct HostResolution {
    pub linked_objects: ObjectSet,
    pub candidate_objects: ObjectSet,
    /// The objects of the standalone modules, which the host linker does not see.
    pub standalone_objects: Vec<ObjectId>,
    /// The order of input sections that the previous host link produced.
    pub section_orders: SectionOrders,
    /// The roots that an earlier output had, and that the command line did not predict.
    pub output_roots: Roots,
}

pub type SectionOrders = BTreeMap<&'static str, Vec<ObjectId>>;

pub struct DeviceLinkInput<'a> {
    pub host: &'a HostLink,
    pub arguments: &'a LinkerArguments,
    pub inputs: &'a Inputs<'a>,
    pub resolution: &'a HostResolution,
    /// The linked and standalone objects that have device code or offload entries, in the order of loading.
    pub device_objects: &'a ObjectSet,
}

pub struct DeviceLinkOutput<'s> {
    pub images: Box<dyn DeviceImages + 's>,
    pub depends_on_load_order: bool,
    pub diagnostics: Vec<Diagnostic>,
}

pub struct LinkedOutput<'a> {
    pub elf: &'a Elf<'a>,
    pub memory: &'a Memory<'a, 'a>,
    /// The address that each [`RegistrationWriter::mark_section_start`] got.
    pub section_starts: BTreeMap<&'static str, u64>,
}

pub enum Verification {
    Passed,
    /// An error that identical code folding can cause, such as two kernels with one handle.
    FoldedHandles(anyhow::Error),
    /// The host linker has ordered input sections otherwise than the registration assumes.
    SectionOrder(SectionOrders),
}

impl HostLink {
    pub fn new(command: Command, flavor: LinkerFlavor, cpu: Option<Cpu>) -> Self {
        Self { command, flavor, cpu, ..Self::default() }
    }

    pub fn parse_arguments(&self) -> LinkerArguments {
        LinkerArguments::parse(&self.command.arguments)
    }
}

impl<'a> DeviceLinkInput<'a> {
    pub fn list_device_objects(&self) -> Vec<&'a InputObject<'a>> {
        self.device_objects.iter().map(|&id| &self.inputs[id]).collect()
    }

    pub fn analyze_liveness(&self, rules: &'static LivenessRules) -> Result<Liveness> {
        let Self { host, arguments, inputs, resolution, .. } = *self;
        if host.product != LinkProduct::HostLink {
            return Ok(Liveness::keep_all(rules));
        }
        let mut roots = Roots::predict(inputs, arguments);
        roots.extend(resolution.output_roots.clone());
        let mut liveness = Liveness::analyze(inputs, &resolution.candidate_objects, arguments, &roots, rules);
        // Nothing relates a standalone module to its host half, so any of its kernels may be launched.
        for object in resolution.standalone_objects.iter().map(|&id| &inputs[id]) {
            liveness.named_symbols = None;
            let describe_error = || format!("{}: malformed device code", object.name);
            for module in &object.device_code.modules {
                for symbol in read_symbols(&module.data).with_context(describe_error)? {
                    liveness.dead_symbols.remove(bstr::BStr::new(symbol.name));
                }
            }
        }
        Ok(liveness)
    }
}
