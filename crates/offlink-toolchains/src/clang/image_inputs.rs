//! All that goes into one image, and the key that covers it.

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;
use offlink_core::{
    DeadSymbols, DeviceModule, DeviceSymbolTable, FileKind, Fingerprint, ImageTarget, InputFile, InputObject,
    Inputs, ObjectSet, Session,
};
use offlink_formats::symbol::{Binding, NameHash};
use offlink_formats::target::{Language, Target};
use offlink_jobs::key::{Digest, digest};
use rayon::prelude::*;

use super::codegen::{CodeGenerator, ExternalTools, LibLlvmWorkers};
use super::commands::DeviceCommands;
use super::installation::Installation;
use super::nvcc_objects::{self, NvccObjects};
use super::textures::export_static_references;

/// What the images of one link have in common.
pub struct LinkContext<'a> {
    pub session: &'a Session,
    pub installation: &'a Installation,
    pub inputs: &'a Inputs<'a>,
    pub objects: &'a ObjectSet,
    pub nvcc_objects: NvccObjects<'a>,
    /// The kernels that may be removed.
    pub dead_symbols: &'a DeadSymbols,
    /// If present, a kernel that is not one of these may be removed too.
    pub named_symbols: Option<&'a HashSet<NameHash>>,
}

impl LinkContext<'_> {
    pub fn is_unnamed(&self, name: NameHash) -> bool {
        self.named_symbols.is_some_and(|names| !names.contains(&name))
    }
}

pub struct ImageInputs<'a> {
    pub context: &'a LinkContext<'a>,
    pub target: &'a Target,
    pub commands: &'a DeviceCommands,
    pub symbols: DeviceSymbolTable<'a>,
    /// Whether the device link command has code of its own that is linked whether or not it is required.
    pub has_forced_library: bool,
    pub generator: Box<dyn CodeGenerator + 'a>,
    pub disassembler_fingerprint: Fingerprint,
    pub module_digests: Vec<Digest>,
    pub fingerprint: Fingerprint,
}

impl<'a> ImageInputs<'a> {
    /// `libraries` are those of the device link command, such as the OpenMP device runtime.
    pub fn resolve(
        context: &'a LinkContext,
        ImageTarget { target, triple, languages, .. }: &'a ImageTarget,
        commands: &'a DeviceCommands,
        libraries: Option<&'a Inputs>,
    ) -> Result<Self> {
        let LinkContext { session, installation, inputs, objects, dead_symbols, .. } = *context;
        let members: Vec<_> = match libraries {
            Some(libraries) => libraries.objects.iter().filter(|object| !object.is_direct).collect(),
            None => list_host_members(inputs),
        };
        let tools = ExternalTools::new(session, installation, commands, triple)?;
        let read_nvcc_modules = |object| match &commands.assembler {
            Some(assembler) => nvcc_objects::read_modules(session, object, target, assembler),
            None => Vec::new(),
        };
        let read_library =
            |object: &'a InputObject| match object.device_code.has_foreign_code && !target.device.is_cpu() {
                true => read_nvcc_modules(object),
                false => vec![DeviceModule::read(inputs.arena, object, object.data)],
            };
        let read_libraries = || members.into_iter().flat_map(read_library).collect();
        let symbols = DeviceSymbolTable::resolve(inputs, objects, read_libraries, target, |id| {
            let object = &inputs[id];
            if languages.contains(&Language::Cuda) && context.nvcc_objects.should_link(object) {
                return read_nvcc_modules(object);
            }
            let modules = DeviceModule::read_embedded(inputs.arena, object, target).into_iter();
            let mut modules =
                modules.map(|module| export_static_references(session, &tools, module?)).collect_vec();
            // Two files may have one compilation unit id, and nothing refers to its symbol.
            let symbols = modules.iter_mut().flatten().flat_map(|module| &mut module.symbols);
            let ids = symbols.filter(|symbol| symbol.name.starts_with(b"__hip_cuid_"));
            ids.for_each(|symbol| symbol.binding = symbol.binding.min(Binding::Weak));
            modules
        })?;

        let llvm = tools.disassembler.fingerprint();
        let generator = LibLlvmWorkers::try_replace(tools)?;
        let disassembler_fingerprint = Fingerprint::combine("reader", [llvm], &generator.uses_linker_lto());
        let modules = &symbols.modules.raw;
        let module_digests: Vec<_> = modules.par_iter().map(|module| digest(module.data)).collect();
        let origins = modules.iter().map(|module| (module.origin, is_self_registering(module))).collect_vec();
        let dead_names = dead_symbols.iter().map(|name| name.as_slice()).collect_vec();
        let module_symbols = modules.iter().flat_map(|module| &module.symbols);
        let unnamed = module_symbols.map(|symbol| context.is_unnamed(symbol.hash)).collect_vec();
        let contents = (session.settings.rdc_mode, &module_digests, origins, dead_names, unnamed);
        let tools = [commands.fingerprint, disassembler_fingerprint];
        let fingerprint = Fingerprint::combine("image", tools, &contents);
        let has_forced_library = libraries.is_some_and(|files| files.list_loaded_files().next().is_some());
        Ok(Self {
            context,
            target,
            commands,
            symbols,
            has_forced_library,
            generator,
            disassembler_fingerprint,
            module_digests,
            fingerprint,
        })
    }
}

pub fn is_self_registering(module: &DeviceModule) -> bool {
    module.is_in_host_link() && module.object.device_code.is_self_registering
}

/// A CPU device may call host code, as a last resort even that of a member with device code. Its linker searches the
/// archives that have no device code.
fn list_host_members<'a>(inputs: &'a Inputs) -> Vec<&'a InputObject<'a>> {
    let archives = inputs.files.iter().filter(|file| matches!(file.kind, FileKind::Archive(_)));
    let archives = archives.filter(|file| inputs.has_device_code(file));
    let members = archives.flat_map(InputFile::object_ids).map(|id| &inputs[id]);
    members.filter(|object| !(object.has_device_code() && object.needs_lto())).collect()
}
