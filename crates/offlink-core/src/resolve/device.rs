//! The device code of one target: which modules it has, and which definition of each symbol it uses.

use anyhow::{Context, Result, anyhow, bail};
use derive_more::{From, Into};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::names::format_symbol_name;
use offlink_formats::symbol::{Binding, Symbol};
use offlink_formats::target::Target;
use offlink_formats::{bitcode, elf, object_file};
use offlink_jobs::arena::Arena;
use offlink_jobs::mapping::LARGE_FILE_SIZE;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

use crate::input::{EmbeddedModule, InputObject, Inputs, ObjectId, ObjectSet};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, From, Into, Serialize, Deserialize)]
pub struct ModuleId(usize);

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Origin {
    /// An object that the host links.
    Host,
    /// An archive member that only device code requires. No host code can launch its kernels.
    DeviceOnly,
    /// A library of the device link.
    Library,
}

pub struct DeviceModule<'a> {
    /// `None` for a library of the device link.
    pub object_id: Option<ObjectId>,
    pub object: &'a InputObject<'a>,
    /// The object's name.
    pub name: &'a str,
    pub data: &'a [u8],
    pub origin: Origin,
    /// False if it was built for another processor, whose code the target can run.
    pub is_exact: bool,
    pub symbols: Vec<Symbol<'a>>,
}

impl<'a> DeviceModule<'a> {
    pub fn new(object: &'a InputObject, data: &'a [u8], symbols: Vec<Symbol<'a>>) -> Self {
        Self {
            object_id: None,
            object,
            name: &object.name,
            data,
            origin: Origin::Library,
            is_exact: true,
            symbols,
        }
    }

    /// `data` is bitcode or ELF, and is part of `object`.
    pub fn read(arena: &'a Arena, object: &'a InputObject, data: &'a [u8]) -> Result<Self> {
        let symbols = match data.starts_with(bitcode::MAGIC) || data.starts_with(elf::MAGIC) {
            true => object_file::read_symbols(data),
            false => Err(anyhow!("it is neither bitcode nor an ELF object")),
        };
        let mut symbols = symbols.with_context(|| format!("{}: malformed device code", object.name))?;
        // To look up one name in the mapping would page in the data around it, in every object.
        if object.data.len() >= LARGE_FILE_SIZE {
            let mut names = arena.store_bytes(bstr::concat(symbols.iter().map(|symbol| symbol.name)));
            symbols.iter_mut().for_each(|symbol| (symbol.name, names) = names.split_at(symbol.name.len()));
        }
        object.release_pages();
        Ok(Self::new(object, data, symbols))
    }

    /// Returns the modules that `object` has for `target`.
    pub fn read_embedded(arena: &'a Arena, object: &'a InputObject, target: &Target) -> Vec<Result<Self>> {
        let read = |module: &'a EmbeddedModule| {
            Ok(Self { is_exact: module.target.runs_on(target), ..Self::read(arena, object, &module.data)? })
        };
        object.find_modules(target).into_iter().map(read).collect()
    }

    pub fn is_in_host_link(&self) -> bool {
        self.origin == Origin::Host
    }

    pub fn is_bitcode(&self) -> bool {
        self.data.starts_with(bitcode::MAGIC)
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.list_definitions().any(|symbol| symbol.name == name)
    }

    /// Whether it defines or refers to `name`.
    pub fn has_symbol(&self, name: &[u8]) -> bool {
        self.symbols.iter().any(|symbol| symbol.name == name)
    }

    pub fn list_definitions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| symbol.binding.is_defined())
    }
}

struct Definition {
    module: ModuleId,
    binding: Binding,
}

#[derive(Default)]
pub struct DeviceSymbolTable<'a> {
    pub modules: TiVec<ModuleId, DeviceModule<'a>>,
    definitions: HashMap<&'a [u8], Definition>,
    /// Whether the host linker's order of loading decided between definitions.
    pub depends_on_load_order: bool,
}

impl<'a> DeviceSymbolTable<'a> {
    /// Undefined symbols extract other members of the host's archives, and then those of `read_libraries`.
    pub fn resolve(
        inputs: &'a Inputs,
        linked_objects: &ObjectSet,
        read_libraries: impl FnOnce() -> Vec<Result<DeviceModule<'a>>>,
        target: &Target,
        read_modules: impl Fn(ObjectId) -> Vec<Result<DeviceModule<'a>>> + Sync,
    ) -> Result<Self> {
        let read = |ids: Vec<ObjectId>, origin| -> Vec<Result<DeviceModule<'a>>> {
            let read_object = |id: ObjectId| {
                let modules = read_modules(id).into_iter();
                modules.map_ok(move |module| DeviceModule { object_id: Some(id), origin, ..module })
            };
            ids.into_par_iter().flat_map_iter(read_object).collect()
        };
        let modules = read(linked_objects.iter().copied().collect(), Origin::Host);
        let mut modules: Vec<_> = modules.into_iter().try_collect()?;
        remove_superseded(&mut modules);
        // The order of the command line does not vary with the linker, and so neither does the image.
        let depends_on_load_order = has_conflicting_weak_definitions(&modules);
        if !depends_on_load_order {
            modules.sort_by_key(|module| module.object_id);
        }
        let mut table = Self { depends_on_load_order, ..Self::default() };
        modules.into_iter().try_for_each(|module| table.add_module(module, target))?;

        if table.list_undefined(0).next().is_some() {
            let unlinked = inputs.objects.keys().filter(|id| !linked_objects.contains(id)).collect();
            let candidates = read(unlinked, Origin::DeviceOnly).into_iter().chain(read_libraries());
            // As for a host linker, a member that cannot be read defines nothing.
            table.extract_members(candidates.flatten().collect(), target)?;
        }
        Ok(table)
    }

    /// Returns the module whose definition of `name` is used.
    pub fn find_owner(&self, name: &[u8]) -> Option<ModuleId> {
        self.definitions.get(name).map(|definition| definition.module)
    }

    /// Returns the names that no module defines, and that those after the first `skipped_count` require.
    pub fn list_undefined(&self, skipped_count: usize) -> impl Iterator<Item = &'a [u8]> {
        let symbols = self.modules.iter().skip(skipped_count).flat_map(|module| &module.symbols);
        let required = symbols.filter(|symbol| symbol.binding == Binding::Undefined);
        required.map(|symbol| symbol.name).filter(|name| !self.definitions.contains_key(name))
    }

    fn add_module(&mut self, module: DeviceModule<'a>, target: &Target) -> Result<()> {
        let id = self.modules.next_key();
        for &Symbol { name, binding, .. } in module.list_definitions() {
            let prevailing = self.definitions.entry(name).or_insert(Definition { module: id, binding });
            // A module outside the host link overrides nothing, or host and device would disagree.
            if prevailing.module == id || !module.is_in_host_link() {
                continue;
            }
            if binding > prevailing.binding {
                *prevailing = Definition { module: id, binding };
            } else if binding == Binding::Strong {
                let files = [self.modules[prevailing.module].name, module.name].join("\n>>> defined in ");
                bail!(
                    "duplicate device symbol {} for {target}\n>>> defined in {files}",
                    format_symbol_name(name)
                );
            }
        }
        self.modules.push(module);
        Ok(())
    }

    /// Compiled code of a library keeps all of its definitions, as when it is the host's half of a linked module.
    fn would_duplicate_symbols(&self, module: &DeviceModule) -> bool {
        let is_native_library = module.origin == Origin::Library && !module.is_bitcode();
        let strong = module.symbols.iter().filter(|symbol| symbol.binding == Binding::Strong);
        let mut existing = strong.filter_map(|symbol| self.definitions.get(symbol.name));
        is_native_library && existing.any(|definition| definition.binding == Binding::Strong)
    }

    fn extract_members(&mut self, candidates: Vec<DeviceModule<'a>>, target: &Target) -> Result<()> {
        let mut providers = HashMap::default();
        for (index, module) in candidates.iter().enumerate().rev() {
            providers.extend(module.list_definitions().map(|symbol| (symbol.name, index)));
        }
        let mut candidates = candidates.into_iter().map(Some).collect_vec();
        let mut scanned_count = 0;
        while scanned_count < self.modules.len() {
            let undefined = self.list_undefined(scanned_count).collect_vec();
            scanned_count = self.modules.len();
            for name in undefined {
                let provider = providers.get(name).filter(|_| !self.definitions.contains_key(name));
                let module = provider.and_then(|&index| candidates[index].take());
                // The name may be only declared, and the linker reports it if it is required.
                if let Some(module) = module.filter(|module| !self.would_duplicate_symbols(module)) {
                    self.add_module(module, target)?;
                }
            }
        }
        Ok(())
    }
}

/// A project may have one file for each processor, which all define the same symbols.
fn remove_superseded(modules: &mut Vec<DeviceModule>) {
    fn list_strong<'a>(module: &DeviceModule<'a>) -> impl Iterator<Item = &'a [u8]> {
        module.symbols.iter().filter(|symbol| symbol.binding == Binding::Strong).map(|symbol| symbol.name)
    }
    if modules.iter().any(|module| !module.is_exact) {
        let exact: HashSet<_> =
            modules.iter().filter(|module| module.is_exact).flat_map(list_strong).collect();
        modules.retain(|module| module.is_exact || !list_strong(module).any(|name| exact.contains(name)));
    }
}

/// Whether the order of loading decides between weak definitions that may differ.
fn has_conflicting_weak_definitions(modules: &[DeviceModule]) -> bool {
    let is_generated = |name: &[u8]| name.starts_with(b"__") || name.starts_with(b".");
    let mut seen = HashSet::default();
    (modules.iter().flat_map(|module| &module.symbols))
        .filter(|symbol| symbol.binding == Binding::Weak && !symbol.is_odr && !is_generated(symbol.name))
        .any(|symbol| !seen.insert(symbol.name))
}
