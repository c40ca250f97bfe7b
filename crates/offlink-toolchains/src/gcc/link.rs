//! Links an accelerator's units into an image, with one table for all of them.

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{
    CommandTemplate, Dependencies, DeviceLinkInput, DeviceSymbolTable, Fingerprint, ImageBuilder,
    ImageRecord, Job, JobDescription, LinkerArguments, Session, explain_link_failure, format_location,
    format_undefined_symbol, run_jobs, write_numbered_files,
};
use offlink_formats::gcc::Table;
use offlink_formats::gcc_release::GccRelease;
use offlink_formats::names::{format_symbol_name, format_truncated_list};
use offlink_jobs::process::Command;

use super::commands::{Accelerator, DeviceCommands};
use super::compile::{CompileJob, CompiledUnit};
use super::hardening::SUBSTITUTES;
use super::image::{Image, TableEntry, merge_entries};
use super::object::IrModules;
use super::options::{GccOptions, find_real_linker};

/// What the images of one link have in common.
pub struct LinkContext<'a> {
    pub options: &'a GccOptions,
    pub input: &'a DeviceLinkInput<'a>,
    pub symbols: &'a DeviceSymbolTable<'a>,
    pub modules: &'a IrModules<'a>,
    pub release: &'static GccRelease,
    pub requires: u32,
}

pub struct ImageJobs<'a> {
    context: &'a LinkContext<'a>,
    pub jobs: Vec<CompileJob<'a>>,
    linker: CommandTemplate,
    fingerprint: Fingerprint,
}

impl<'a> ImageJobs<'a> {
    pub fn new(session: &Session, context: &'a LinkContext, jobs: Vec<CompileJob<'a>>) -> Result<Self> {
        let linker = add_libraries(&jobs[0].commands.linker, context.modules);
        let dependencies = Dependencies::for_linker(&linker, vec![find_real_linker(&linker)])?;
        let linker = CommandTemplate::new(session, linker, &dependencies)?;
        let tools = jobs.iter().map(Job::fingerprint).chain([linker.fingerprint()]);
        let units = jobs.iter().map(|job| job.unit.module_ids).collect_vec();
        let origins = context.modules.iter().map(|module| module.origin).collect_vec();
        let fingerprint = Fingerprint::combine("gcc image", tools, &(units, origins));
        Ok(Self { context, jobs, linker, fingerprint })
    }
}

impl ImageBuilder<'_> for ImageJobs<'_> {
    type Image = Image;

    fn count_modules(&self) -> usize {
        self.context.modules.len()
    }

    fn find_cached_image(&self, session: &Session) -> Option<Image> {
        session.find_cached_image(self.fingerprint)
    }

    fn run_phases(session: &Session, builders: &[&Self]) -> Result<Vec<Image>> {
        let groups = builders.iter().map(|builder| &builder.jobs).collect_vec();
        let compiled = session.report.time_stage("compile", || run_jobs(session, &groups))?;
        let jobs = builders.iter().zip(&compiled).map(|(image, compiled)| LinkJob { image, compiled });
        Ok(session.report.time_stage("join", || run_jobs(session, &[jobs.collect_vec()]))?.swap_remove(0))
    }

    fn describe_image(&self, image: &mut Image) -> ImageRecord {
        let image_count = usize::from(!image.is_unusable());
        let kernel_count = image_count * image.count_registered(Table::Kernels);
        let units = self.jobs.iter().map(CompileJob::describe_unit).collect_vec();
        ImageRecord {
            limitation: None,
            image_count,
            kernel_count,
            unit_count: units.len(),
            units,
            dead_kernels: Vec::new(),
        }
    }
}

struct LinkJob<'a> {
    image: &'a ImageJobs<'a>,
    compiled: &'a [CompiledUnit],
}

impl Job for LinkJob<'_> {
    type Output = Image;
    const ACTIVITY: &'static str = "linking device code";

    fn fingerprint(&self) -> Fingerprint {
        self.image.fingerprint
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let CompileJob { unit, accelerator, .. } = self.image.jobs[0];
        let label = format!("{} and the rest for {}", unit.members[0].name, accelerator.name);
        JobDescription::new(label, [], self.list_objects().map(|object| object.len() as u64).sum(), [80, 3])
    }

    fn run_job(&self, session: &Session) -> Result<Image> {
        session.report.lock_record().counts.linked_images += 1;
        let ImageJobs { context, jobs, linker, .. } = self.image;
        let CompileJob { accelerator, commands: DeviceCommands { compiler, assembler, .. }, .. } = jobs[0];
        let first_object = &self.compiled[0].objects[0];
        let image = Image {
            architecture: accelerator.backend.find_architecture(assembler.arguments(), first_object),
            entries: Table::ALL.map(|table| self.collect_entries(table)),
            requires: context.requires,
            ..Image::default()
        };

        let directory = session.create_job_directory(&accelerator.name)?;
        let text = self.write_substitutes() + &accelerator.backend.write_tables(&image);
        let tables = (!text.is_empty()).then(|| {
            let text = accelerator.backend.write_preamble(first_object) + &text;
            let key = Fingerprint::combine("gcc tables", [assembler.fingerprint()], &text);
            session.get_or_compute(key, [], || jobs[0].assemble(session, text.as_bytes(), &directory))
        });
        let files = write_numbered_files(&directory, "o", self.list_objects().chain(&tables.transpose()?))?;
        let output = linker.run_and_read(session, &files, &directory.join("image")).map_err(|error| {
            let failure = format!("{error:#}");
            explain_link_failure(&failure, &accelerator.target, |name| Some(self.explain_undefined(name)))
        })?;
        let messages = self.compiled.iter().map(|unit| &*unit.messages).chain([&*output.messages]).collect();
        let image = Image { data: output.data, messages, ..image };
        let environment =
            accelerator.backend.list_environment(&image, compiler.arguments(), context.release)?;
        Ok(Image { environment, ..image })
    }
}

impl LinkJob<'_> {
    fn list_objects(&self) -> impl Iterator<Item = &serde_bytes::ByteBuf> {
        self.compiled.iter().flat_map(|unit| &unit.objects)
    }

    fn write_substitutes(&self) -> String {
        let (symbols, backend) = (self.image.context.symbols, self.image.jobs[0].accelerator.backend);
        let undefined =
            SUBSTITUTES.into_iter().filter(|(name, _)| symbols.find_owner(name.as_bytes()).is_none());
        let definitions = undefined.filter_map(|(name, substitute)| {
            let mut objects = self.compiled.iter().map(|unit| &unit.objects[0]);
            let user = objects.find(|object| {
                object.contains_str(name) && backend.find_user(object, name.as_bytes()).is_some()
            })?;
            backend.write_substitute(name, substitute, user)
        });
        definitions.collect()
    }

    fn collect_entries(&self, table: Table) -> Vec<TableEntry> {
        let mut entries = Vec::new();
        for (job, compiled) in self.image.jobs.iter().zip(self.compiled) {
            for entry in compiled.entries[table as usize].iter().cloned() {
                entries.push(TableEntry { module: job.unit.module_ids[usize::from(entry.module)], ..entry });
            }
        }
        merge_entries(entries, self.image.context.modules)
    }

    fn explain_undefined(&self, name: &[u8]) -> String {
        let ImageJobs { context, jobs, .. } = self.image;
        let Accelerator { target, backend, .. } = jobs[0].accelerator;
        let users = jobs.iter().zip(self.compiled).filter_map(|(job, compiled)| {
            let function = backend.find_user(&compiled.objects[0], name)?;
            let module = job.unit.members.iter().find_or_first(|module| module.has_symbol(name))?;
            Some(format_location(Some(function), module))
        });
        let Some(owner) = context.symbols.find_owner(name).map(|id| context.modules[id].name) else {
            return format_undefined_symbol(name, users, context.input.inputs, target);
        };
        let (symbol, users) = (format_symbol_name(name), format_truncated_list(users));
        let locations = format!(">>> referenced by {users}\n>>> defined in {owner}");
        format!("OpenMP and OpenACC cannot share device code for {target}: {symbol}\n{locations}")
    }
}

/// Adds the libraries that the host's driver or its user would add, where the device has them.
fn add_libraries(linker: &Command, modules: &IrModules) -> Command {
    // These are large, and nvptx's linker reads all of each.
    let languages = [("gfortran", &["_gfortran_"][..]), ("stdc++", &["_Z", "__cxa_", "__dynamic_cast"])];
    let is_used = |prefixes: &[&str]| {
        let mut symbols = modules.iter().flat_map(|module| module.object.list_readable_symbols());
        symbols.any(|symbol| prefixes.iter().any(|prefix| symbol.name.starts_with_str(prefix)))
    };
    let runtimes = languages.into_iter().filter(|(_, prefixes)| is_used(prefixes)).map(|(name, _)| name);
    let directories = LinkerArguments::parse(&linker.arguments).library_search_paths;
    let exists = |name: &&str| directories.iter().any(|path| path.join(format!("lib{name}.a")).is_file());
    let names = runtimes.chain(["m", "atomic"]).filter(exists);
    let mut linker = linker.clone();
    let index = linker.arguments.iter().position(|argument| argument == "-lgomp").unwrap_or(0);
    linker.arguments.splice(index..index, names.map(|name| format!("-l{name}").into()));
    linker
}
