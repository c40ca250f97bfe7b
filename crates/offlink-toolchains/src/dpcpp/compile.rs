//! Links each unit's bitcode, and splits it with `sycl-post-link` into one module for each image.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use foldhash::HashSet;
use itertools::Itertools;
use offlink_core::report::UnitRecord;
use offlink_core::{
    CommandTemplate, DeviceModule, DeviceSymbolTable, Fingerprint, Inputs, Job, JobDescription, ModuleId,
    RdcMode, Session, describe_unit, format_forbidden_reference, format_undefined_symbol,
};
use offlink_formats::bitcode_summary::remove_kernels;
use offlink_formats::names::{format_symbol_name, format_truncated_list, is_sycl_built_in};
use offlink_formats::object_file::read_symbols;
use offlink_formats::symbol::Binding;
use offlink_formats::target::Target;
use offlink_jobs::key::{digest, key};
use serde::{Deserialize, Serialize};

use super::commands::DeviceCommands;
use super::object::{Source, Sources};
use super::partition::ImportUnit;

/// The units of one target, and what it takes to compile them.
pub struct CompileContext<'a> {
    pub inputs: &'a Inputs<'a>,
    pub target: &'a Target,
    pub commands: &'a DeviceCommands<'a>,
    pub symbols: &'a DeviceSymbolTable<'a>,
    pub sources: &'a Sources<'a>,
    pub units: Vec<ImportUnit<'a>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SplitModule {
    /// Covers its bitcode and the tools that translate that.
    pub fingerprint: Fingerprint,
    pub properties: String,
    pub kernels: Vec<String>,
    pub messages: String,
    pub size: u64,
    /// Its bitcode, if this link made it.
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

pub struct SplitJob<'a> {
    pub context: &'a CompileContext<'a>,
    unit: &'a ImportUnit<'a>,
    fingerprint: Fingerprint,
    /// The bitcode of a split module is not cached. A link that needs it after a cache hit runs this job again.
    result: OnceLock<Result<Vec<SplitModule>>>,
}

impl Job for SplitJob<'_> {
    type Output = Vec<SplitModule>;
    const ACTIVITY: &'static str = "splitting objects";

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let CompileContext { target, sources, .. } = self.context;
        let label = format!("{} for {target}", sources[self.unit.roots[0]].module.name);
        let cost = self.list_modules().map(|module| module.data.len() as u64).sum();
        JobDescription::new(label, self.list_modules().map(|module| module.object), cost, [30, 30])
    }

    fn run_job(&self, session: &Session) -> Result<Vec<SplitModule>> {
        let result = self.result.get_or_init(|| self.split_unit(session));
        self.list_modules().flat_map(|module| module.object.file).for_each(|file| file.release_pages());
        result.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }
}

impl<'a> SplitJob<'a> {
    pub fn new(context: &'a CompileContext, unit: &'a ImportUnit) -> Self {
        let list_digests = |ids: &[ModuleId]| ids.iter().map(|&id| context.sources[id].digest).collect_vec();
        let ImportUnit { roots, repeated_kernels, providers, libraries, .. } = unit;
        let contents = (list_digests(roots), repeated_kernels, list_digests(providers), libraries);
        let fingerprint = Fingerprint::combine("sycl unit", [context.commands.fingerprint()], &contents);
        Self { context, unit, fingerprint, result: OnceLock::new() }
    }

    fn list_sources(&self) -> impl Iterator<Item = &'a Source<'a>> {
        self.unit.roots.iter().chain(&self.unit.providers).map(|&id| &self.context.sources[id])
    }

    fn list_modules(&self) -> impl Iterator<Item = &'a DeviceModule<'a>> {
        self.list_sources().map(|source| source.module)
    }

    pub fn describe_unit(&self, modules: &[SplitModule]) -> UnitRecord {
        let CompileContext { target, commands, sources, .. } = self.context;
        let objects = self.list_modules().map(|module| module.object).collect_vec();
        let roots = key("roots", &self.unit.roots.iter().map(|&root| sources[root].digest).collect_vec());
        let kernels = modules.iter().flat_map(|module| &module.kernels);
        let fingerprints = [commands.fingerprint(), self.fingerprint];
        describe_unit(target, &objects, kernels, fingerprints, roots, self.unit.merge_reason.as_ref())
    }

    pub fn explain_failure(&self, error: anyhow::Error) -> anyhow::Error {
        let cause = format!("{error:#}");
        let is_general = !cause.contains("device_image_scope");
        let involved =
            self.list_sources().filter(|source| is_general || source.summary.has_image_scope_variable);
        let files = format_truncated_list(involved.map(|source| source.module.name.to_owned()).unique());
        anyhow!("{files}: cannot compile the SYCL code for {}: {cause}", self.context.target)
    }

    fn split_unit(&self, session: &Session) -> Result<Vec<SplitModule>> {
        session.report.lock_record().counts.compiled_units += 1;
        let CompileContext { commands, target, .. } = self.context;
        let directory = session.create_job_directory(&target.to_string())?;
        let split =
            |input| commands.post_link.run_and_read(session, &[input], &directory.join("image.table"));
        let output = self.link_bitcode(session, &directory).and_then(split);
        let output = output.map_err(|error| self.explain_failure(error))?;

        let (mut modules, mut undefined) = (Vec::new(), Vec::new());
        let translators = commands.fingerprint_translators();
        // The table does not quote its paths, so the directory's name must not be parsed.
        let table = output.data.replace(directory.join("").as_os_str().as_encoded_bytes(), "");
        for row in table.to_str()?.lines().skip(1) {
            let paths = row.split('|').map(|name| directory.join(name));
            let Some([path, properties, symbols]) = paths.collect_array() else {
                bail!("malformed row `{row}` from sycl-post-link");
            };
            let bitcode = fs_err::read(&path)?;
            let imports =
                read_symbols(&bitcode)?.into_iter().filter(|symbol| symbol.binding == Binding::Undefined);
            undefined.extend(imports.map(|symbol| symbol.name.to_vec()));
            modules.push(SplitModule {
                fingerprint: Fingerprint::combine("sycl image", [translators], &digest(&bitcode)),
                properties: fs_err::read_to_string(properties)?,
                kernels: fs_err::read_to_string(symbols)?.lines().map(str::to_owned).collect(),
                messages: String::new(),
                size: bitcode.len() as u64,
                path: Some(path),
            });
        }
        self.reject_undefined_symbols(session, &undefined)?;
        // It warns of undefined functions in code that is never called, too.
        let is_relevant = |line: &&str| {
            let name = line.split_once("Undefined function ").and_then(|(_, rest)| rest.split(' ').next());
            name.is_none_or(|name| undefined.iter().any(|known| known == name.as_bytes()))
        };
        if let Some(first) = modules.first_mut() {
            first.messages = output.messages.split_inclusive('\n').filter(is_relevant).collect();
        }
        self.reject_lost_kernels(&modules).map(|()| modules)
    }

    /// Returns a file with the unit's bitcode. An object that needs nothing else costs no process.
    fn link_bitcode(&self, session: &Session, directory: &Path) -> Result<PathBuf> {
        let ImportUnit { roots, repeated_kernels, providers, has_cycle, libraries, .. } = self.unit;
        let CompileContext { commands, sources, .. } = self.context;
        let write_module = |id: ModuleId, removed: &[&str]| {
            let (path, data) = (directory.join(format!("{}.bc", usize::from(id))), sources[id].module.data);
            let edited = (!removed.is_empty()).then(|| remove_kernels(data, removed)).transpose()?;
            anyhow::Ok(fs_err::write(&path, edited.as_deref().unwrap_or(data)).map(|()| path)?)
        };
        let merge = |files: Vec<PathBuf>, linker: &CommandTemplate, name: &str| {
            let path = directory.join(name);
            if files.len() < 2 { Ok(files) } else { linker.run(session, &files, &path).map(|_| vec![path]) }
        };
        let roots = roots.iter().map(|&id| write_module(id, repeated_kernels)).try_collect()?;
        let mut files = merge(roots, &commands.link_all, "roots.bc")?;
        let imports = providers.iter().map(|&id| write_module(id, &[])).try_collect()?;
        files.extend(if *has_cycle { merge(imports, &commands.link_all, "providers.bc")? } else { imports });
        files.extend(libraries.iter().map(|&index| commands.libraries[index].path.clone()));
        merge(files, &commands.link_needed, "unit.bc")?.pop().context("a unit is empty")
    }

    fn reject_undefined_symbols(&self, session: &Session, names: &[Vec<u8>]) -> Result<()> {
        let CompileContext { inputs, target, commands, symbols, .. } = self.context;
        let mut errors = Vec::new();
        // Virtual functions have images of their own, which the runtime links in.
        let is_missing = |name: &&Vec<u8>| !self.list_modules().any(|module| module.defines(name));
        for name in names.iter().filter(|_| !commands.allows_imports()).unique().filter(is_missing) {
            let users = self.list_modules().filter(|module| module.has_symbol(name));
            let users = users.map(|module| module.name.to_owned());
            let owner = symbols.find_owner(name).filter(|_| session.settings.rdc_mode == RdcMode::Off);
            if let Some(owner) = owner {
                let (users, owner) = (format_truncated_list(users), &symbols.modules[owner]);
                let message = format_forbidden_reference(name, &users, owner, target);
                errors.push(format!("-fno-sycl-rdc or {message}"));
            } else if !is_sycl_built_in(name) {
                errors.push(format_undefined_symbol(name, users, inputs, target));
            }
        }
        ensure!(errors.is_empty(), errors.join("\n"));
        Ok(())
    }

    /// Only a target that is compiled ahead of time leaves out the kernels that its device cannot run.
    fn reject_lost_kernels(&self, modules: &[SplitModule]) -> Result<()> {
        let CompileContext { target, commands, sources, .. } = self.context;
        let listed = modules.iter().flat_map(|module| &module.kernels).map(String::as_str);
        let listed: HashSet<&str> = listed.chain(self.unit.repeated_kernels.iter().copied()).collect();
        for &root in self.unit.roots.iter().filter(|_| !commands.is_ahead_of_time()) {
            let Source { module, summary, .. } = &sources[root];
            if let Some(kernel) = summary.kernels.iter().find(|kernel| !listed.contains(&*kernel.name)) {
                let kernel = format_symbol_name(kernel.name.as_bytes());
                bail!("{}: sycl-post-link put {kernel} in no image for {target}", module.name);
            }
        }
        Ok(())
    }
}
