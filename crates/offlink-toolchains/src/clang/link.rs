//! Runs the device linker on a target's compiled units, and on the modules that were not partitioned.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use offlink_core::report::{DeadKernel, UnitRecord};
use offlink_core::{
    DeviceModule, Diagnostic, Fingerprint, ImageRecord, Job, JobDescription, Limitation, Session, ToolOutput,
    describe_unit, explain_link_failure, find_native_user, format_location, format_undefined_symbol,
    write_numbered_files,
};
use offlink_formats::entry::Kind;
use offlink_formats::object_file::read_symbols;
use offlink_ir::SymbolId;
use offlink_jobs::key::key;
use serde::{Deserialize, Serialize};

use super::ptx::PtxJob;
use super::validation::{CompiledPartition, Partition};

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    pub diagnostics: Vec<Diagnostic>,
    pub record: ImageRecord,
}

pub struct LinkJob<'a> {
    pub partition: &'a Partition<'a>,
    pub compiled: &'a CompiledPartition,
}

impl Job for LinkJob<'_> {
    type Output = Image;
    const ACTIVITY: &'static str = "linking device code";

    fn fingerprint(&self) -> Fingerprint {
        self.partition.image.fingerprint
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let modules = &self.partition.image.symbols.modules;
        let first_name = modules.first().map_or("", |module| module.name);
        let label = format!("{first_name} and the rest for {}", self.partition.image.target);
        let estimate = |module: &DeviceModule| module.data.len() * if module.is_bitcode() { 20 } else { 1 };
        let module_costs = self.list_unpartitioned().map(estimate);
        let cost = self.compiled.objects.iter().map(Vec::len).chain(module_costs).sum::<usize>();
        JobDescription::new(label, modules.iter().map(|module| module.object), cost as u64, [100, 3])
    }

    /// With no plan, the link is whole-program LTO.
    fn run_job(&self, session: &Session) -> Result<Image> {
        session.report.lock_record().counts.linked_images += 1;
        let Self { partition, compiled } = self;
        let (commands, target) = (partition.image.commands, partition.image.target);
        let directory = session.create_job_directory(&target.to_string().replace(':', "_"))?;
        let assembled = self.assemble_whole_program(session)?;
        let modules = self
            .list_unpartitioned()
            .filter(|module| assembled.is_none() || !module.is_bitcode())
            .collect_vec();
        let has_bitcode = modules.iter().any(|module| module.is_bitcode());
        let objects =
            compiled.objects.iter().chain(assembled.iter().map(|output| &output.data)).collect_vec();
        let contents =
            objects.iter().map(|object| object.as_slice()).chain(modules.iter().map(|module| module.data));
        let [arguments, names] = match commands.backend.reads_archives() && !has_bitcode {
            true => write_archive(&directory.join("units.a"), contents)?,
            false => write_numbered_files(&directory, commands.backend.object_suffix(), contents)
                .map(|paths| [paths.clone(), paths])?,
        };
        let restore_file_names = |text: String| {
            let pairs = names[objects.len()..].iter().zip(&modules);
            pairs.fold(text, |text, (name, module)| text.replace(&*name.to_string_lossy(), module.name))
        };
        let linker = if has_bitcode { &commands.lto_link } else { &commands.native_link };
        let output = linker.run_and_read(session, &arguments, &directory.join("image")).map_err(|error| {
            let failure = restore_file_names(format!("{error:#}"));
            explain_link_failure(&failure, target, |name| self.explain_undefined(name))
        })?;
        session.remove_job_directory(&directory);
        let messages = assembled.as_ref().map_or(&compiled.messages, |output| &output.messages).clone()
            + &restore_file_names(output.messages);
        let diagnostics = [&partition.diagnostics[..], &[Diagnostic::ToolOutput(messages)]].concat();
        Ok(Image { data: output.data, diagnostics, record: self.describe_image() })
    }
}

impl LinkJob<'_> {
    /// The stock linker would run `ptxas` with neither the user's options nor those that debug information needs.
    fn assemble_whole_program(&self, session: &Session) -> Result<Option<ToolOutput>> {
        let image = self.partition.image;
        let emits_code =
            !image.commands.codegen.whole_program_options.iter().any(|option| option.contains("emit-"));
        let applies = emits_code
            && image.commands.assembler.is_some()
            && self.list_unpartitioned().any(DeviceModule::is_bitcode);
        let Some(job) = applies.then(|| PtxJob::new(image).ok()).flatten() else { return Ok(None) };
        let ptx =
            session.get_or_compute(job.fingerprint(), job.describe_job().objects, || job.run_job(session))?;
        let assembler = image.commands.select_assembler(&ptx.data).context("the target has no assembler")?;
        let files = [session.write_temporary_file("ptx", &ptx.data)?];
        let output = assembler.run_and_read(session, &files, &session.create_temporary_path("cubin"))?;
        Ok(Some(ToolOutput { messages: ptx.messages + &output.messages, ..output }))
    }

    fn list_unpartitioned(&self) -> impl Iterator<Item = &DeviceModule<'_>> {
        let modules = self.partition.image.symbols.modules.iter();
        modules.filter(|module| self.partition.plan.is_none() || !module.is_bitcode())
    }

    fn explain_undefined(&self, name: &[u8]) -> Option<String> {
        let Partition { image, program, sources, .. } = self.partition;
        let get_name = |id| program.symbol(id).name.as_bytes();
        let refers_to_name = |&id: &SymbolId| program.references(id).any(|(used, _)| get_name(used) == name);
        let members = self.partition.units().iter().flat_map(|unit| &unit.members);
        let ids = members.filter(|member| !member.referenced_members.is_empty()).map(|member| member.id);
        let locate = |id: SymbolId| format_location(Some(get_name(id)), sources[id.module].module);
        let mut users = ids.unique().filter(refers_to_name).map(locate).collect_vec();
        let modules = self.list_unpartitioned().filter(|module| module.has_symbol(name));
        users.extend(modules.map(|module| format_location(find_native_user(module.data, name), module)));
        // The code generator may have added the reference.
        let mut symbols = self.compiled.objects.iter().flat_map(|object| read_symbols(object)).flatten();
        let is_known = !users.is_empty() || symbols.any(|symbol| symbol.name == name);
        is_known.then(|| format_undefined_symbol(name, users, image.context.inputs, image.target))
    }

    fn describe_image(&self) -> ImageRecord {
        let Partition { image, program, sources, plan, reason, .. } = self.partition;
        // These are counted by their entries, because their code may be in any form.
        let entries = self.list_unpartitioned().flat_map(|module| &module.object.device_code.entries);
        let kernels = entries.filter(|entry| entry.attributes.kind() == Kind::Kernel);
        let kernel_count = kernels.unique_by(|entry| &entry.name).count();
        let Some(plan) = plan else {
            let objects = image.symbols.modules.iter().map(|module| module.object).collect_vec();
            let has_bitcode =
                image.symbols.modules.iter().any(|module| module.is_in_host_link() && module.is_bitcode());
            let option = image.commands.codegen.whole_program_options.first();
            let cause = option.map_or("the link is not split".to_owned(), |option| {
                format!("the device link has the option `{option}`")
            });
            let reason = reason.clone().or(has_bitcode.then_some(cause));
            let keys = [image.disassembler_fingerprint, image.fingerprint];
            let contents = key("modules", &image.module_digests);
            let record = describe_unit(image.target, &objects, [""; 0], keys, contents, reason.as_ref());
            let units = vec![UnitRecord { source: "(all)".to_owned(), ..record }];
            let limitation = Some(if has_bitcode { Limitation::WholeProgram } else { Limitation::NoBitcode });
            return ImageRecord { image_count: 1, kernel_count, units, limitation, ..ImageRecord::default() };
        };
        let describe_dead = |&id: &SymbolId| DeadKernel {
            name: program.symbol(id).name.clone(),
            file: sources[id.module].module.name.to_owned(),
        };
        ImageRecord {
            image_count: 1,
            kernel_count: plan.kernel_count + kernel_count,
            unit_count: plan.units.len(),
            units: self.compiled.records.clone(),
            dead_kernels: plan.dead_kernels.iter().map(describe_dead).collect(),
            limitation: None,
        }
    }
}

/// Linkers read one archive several times faster than its members as files. Returns their arguments for it, and what
/// they will call each member.
fn write_archive<'a>(path: &Path, members: impl Iterator<Item = &'a [u8]>) -> Result<[Vec<PathBuf>; 2]> {
    let mut archive = ar::Builder::new(BufWriter::new(fs_err::File::create(path)?));
    let mut names = Vec::new();
    for (index, member) in members.enumerate() {
        archive.append(&ar::Header::new(format!("{index}.o").into(), member.len() as u64), member)?;
        names.push(format!("{}({index}.o)", path.display()).into());
    }
    archive.into_inner()?.flush()?;
    Ok([vec!["--push-state".into(), "--whole-archive".into(), path.into(), "--pop-state".into()], names])
}
