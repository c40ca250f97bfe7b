//! Turns units into objects.

use std::iter::{chain, zip};

use anyhow::{Context, Result, anyhow};
use foldhash::HashSet;
use itertools::{Itertools, izip};
use offlink_core::report::UnitRecord;
use offlink_core::{
    CommandTemplate, Fingerprint, InputObject, Job, JobDescription, Session, ToolOutput, describe_unit,
    run_jobs,
};
use offlink_formats::names::{format_symbol_name, format_truncated_list, remove_source_position};
use offlink_formats::ptx;
use offlink_ir::{KernelUnit, Kind, Manifest, Symbol, UnitLinkage, substitute_placeholders};
use offlink_jobs::key::{digest, key};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

use super::backend::PlaceholderObject;
use super::batch::{Batch, create_batches};
use super::codegen::LtoPipeline;
use super::partition::{CompiledUnit, UnitId};
use super::validation::{CompiledPartition, Partition};

/// Name prefixes of the functions that a code generator never replaces by instructions of its own.
const NEUTRAL_CALLEES: [&str; 9] = ["llvm.", "_Z", "__", "cuda", "free", "malloc", "omp_", "rpc_", "vprintf"];

/// An object, or assembly, with a description of each unit in it.
#[derive(Clone, Serialize, Deserialize)]
struct CompiledUnits {
    output: ToolOutput,
    units: Vec<CompiledUnit>,
}

struct CompileJob<'a> {
    partition: &'a Partition<'a>,
    batch: Batch,
    unit_fingerprints: Vec<Fingerprint>,
    fingerprint: Fingerprint,
}

pub fn compile_partitions(session: &Session, partitions: &[Partition]) -> Result<Vec<CompiledPartition>> {
    let jobs = partitions.iter().map(create_jobs).collect_vec();
    let outputs = run_jobs(session, &jobs)?;
    izip!(partitions, &jobs, outputs)
        .map(|(partition, jobs, outputs)| finish_partition(partition, jobs, outputs))
        .collect()
}

fn finish_partition(
    partition: &Partition,
    jobs: &[CompileJob],
    outputs: Vec<CompiledUnits>,
) -> Result<CompiledPartition> {
    // A remark about the stub of a dead kernel would pass for one about the kernel.
    let live_jobs = zip(jobs, &outputs)
        .filter(|(job, _)| job.units().any(|unit| unit.compiled_members().next().is_some()));
    let messages =
        live_jobs.map(|(job, compiled)| restore_names(&compiled.output.messages, &job.batch.names));
    let messages = messages.unique().collect();
    let (objects, units): (Vec<_>, Vec<_>) =
        outputs.into_iter().map(|compiled| (compiled.output.data, compiled.units)).unzip();
    let units = zip(jobs, units).flat_map(|(job, units)| zip(&job.batch.units, units));
    let units: TiVec<UnitId, _> = units.sorted_by_key(|(id, _)| **id).map(|(_, unit)| unit).collect();

    let discarded =
        partition.plan.iter().flat_map(|plan| plan.list_discarded_units(&partition.program, &units));
    let discarded = discarded.collect_vec();
    let linked = zip(jobs, &objects).filter(|(job, _)| !discarded.contains(&job.batch.units[0]));
    let (units_by_object, objects): (_, Vec<_>) = linked
        .map(|(CompileJob { batch: Batch { units: ids, names, .. }, .. }, object)| {
            // A unit that needs these is alone in its batch, so its members and the batch's names correspond.
            let indirect_callers = units[ids[0]].manifest.list_indirect_callers().collect();
            (ids.clone(), PlaceholderObject { object, names, indirect_callers })
        })
        .unzip();
    let (commands, target) = (partition.image.commands, partition.image.target);
    let objects = commands.backend.finish_objects(&objects, &commands.codegen);
    Ok(CompiledPartition {
        objects: objects.with_context(|| format!("cannot link the units for {target}"))?,
        units_by_object,
        messages,
        records: jobs.iter().flat_map(CompileJob::describe_units).collect(),
        units,
    })
}

fn create_jobs<'a>(partition: &'a Partition<'a>) -> Vec<CompileJob<'a>> {
    let Partition { image, program, plan: Some(plan), .. } = partition else { return Vec::new() };
    let units = &plan.units;
    // The boundaries of batches depend on these, and so not on the tools.
    let compute_digest = |unit: &KernelUnit| key("unit", &unit.collect_key_inputs(program));
    let digests: Vec<_> = units.raw.par_iter().map(compute_digest).collect();
    let assembler = image.commands.assembler.as_ref().map(CommandTemplate::fingerprint);
    let create_job = |batch: Batch| {
        let compute_fingerprint = |&id: &UnitId| {
            let generator = image.generator.compute_fingerprint(select_pipeline(partition, &units[id]));
            Fingerprint::combine("unit", [generator], &digests[usize::from(id)])
        };
        let unit_fingerprints = batch.units.iter().map(compute_fingerprint).collect_vec();
        let fingerprint = assembler.map_or(unit_fingerprints[0], |assembler| {
            let parts = unit_fingerprints.iter().copied().chain([assembler]);
            Fingerprint::combine("batch", parts, &batch.placeholders)
        });
        CompileJob { partition, batch, unit_fingerprints, fingerprint }
    };
    let batches = create_batches(program, plan, digests[..].as_ref(), assembler.is_some());
    batches.into_par_iter().map(create_job).collect()
}

/// LLVM's C interface cannot select `.init_array` over `.ctors`, set the code model, or tell a GPU's code generator that
/// it has no C library, so that a call to `sqrt` is a call and not an instruction.
fn select_pipeline(partition: &Partition, unit: &KernelUnit) -> LtoPipeline {
    let (program, is_cpu) = (&partition.program, partition.image.target.device.is_cpu());
    let module = &program.modules[unit.primary_module];
    let has_code_model = is_cpu && module.strict_flags.iter().any(|(key, _)| key == "Code Model");
    let is_neutral = |name: &str| NEUTRAL_CALLEES.iter().any(|prefix| name.starts_with(prefix));
    let members = zip(&unit.members, unit.select_placeholders(program));
    let members =
        members.filter(|(member, is_renamed)| member.linkage != UnitLinkage::Internal && !is_renamed);
    let mut symbols = members.map(|(member, _)| program.symbol(member.id));
    let is_c_function = |symbol: &Symbol| symbol.kind == Kind::Function && !is_neutral(&symbol.name);
    if has_code_model || !unit.structors.is_empty() || !is_cpu && symbols.any(is_c_function) {
        return LtoPipeline::Linker;
    }
    if module.is_thin_lto { LtoPipeline::Thin } else { LtoPipeline::Full }
}

impl Job for CompileJob<'_> {
    type Output = CompiledUnits;
    const ACTIVITY: &'static str = "compiling kernels";

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let program = &self.partition.program;
        let root = self.units().find_map(|unit| unit.members.first());
        let name = root.map_or("", |root| &program.symbol(root.id).name);
        let label = format!("{} for {}", remove_source_position(name), self.partition.image.target);
        let cost = self.units().map(|unit| unit.estimate_cost(program) + 1).sum();
        JobDescription::new(label, self.units().flat_map(|unit| self.list_objects(unit)), cost, [100, 100])
    }

    fn run_job(&self, session: &Session) -> Result<CompiledUnits> {
        self.compile_batch(session).map_err(|error| {
            let Partition { program, sources, .. } = self.partition;
            let roots = || self.units().filter_map(|unit| Some(unit.members.first()?.id));
            let symbols = roots().map(|id| format_symbol_name(program.symbol(id).name.as_bytes()));
            let files = roots().map(|id| sources[id.module].module.name.to_owned()).unique();
            let (symbols, files) = (format_truncated_list(symbols), format_truncated_list(files));
            let cause = restore_names(&format!("{error:#}"), &self.batch.names);
            anyhow!("{files}: cannot compile {symbols} for {}: {cause}", self.partition.image.target)
        })
    }
}

impl CompileJob<'_> {
    fn units(&self) -> impl Iterator<Item = &KernelUnit> {
        self.batch.units.iter().map(|&id| &self.partition.units()[id])
    }

    fn list_objects(&self, unit: &KernelUnit) -> Vec<&InputObject<'_>> {
        unit.list_modules().map(|module| self.partition.sources[module].module.object).collect()
    }

    fn describe_units(&self) -> impl Iterator<Item = UnitRecord> {
        let Partition { image, program, plan, reason, .. } = self.partition;
        izip!(&self.batch.units, self.units(), &self.unit_fingerprints).map(move |(&id, unit, &unit_key)| {
            let exported = unit.members.iter().filter(|member| member.linkage == UnitLinkage::Exported);
            let roots = exported.map(|member| program.symbol(member.id)).collect_vec();
            let kernels = roots
                .iter()
                .filter(|root| {
                    root.kind == Kind::Kernel || root.kind == Kind::Function && unit.links_functions
                })
                .map(|root| &root.name);
            let generator = image.generator.compute_fingerprint(select_pipeline(self.partition, unit));
            let assembler = image.commands.assembler.as_ref().map(CommandTemplate::fingerprint);
            let tools = Fingerprint::combine("tools", chain(assembler, [generator]), &());
            let digest = key("roots", &roots.iter().map(|root| root.hash).collect_vec());
            let is_merged = plan.as_ref().is_some_and(|plan| plan.merged_unit == Some(id));
            let (objects, reason) = (self.list_objects(unit), reason.as_ref().filter(|_| is_merged));
            let record = describe_unit(image.target, &objects, kernels, [tools, unit_key], digest, reason);
            UnitRecord { job_key: self.fingerprint.digest, ..record }
        })
    }

    fn compile_batch(&self, session: &Session) -> Result<CompiledUnits> {
        let commands = self.partition.image.commands;
        if commands.assembler.is_none() {
            return self.generate_code(session, &self.partition.units()[self.batch.units[0]]);
        }
        let (mut texts, mut messages, mut units) = (Vec::new(), String::new(), Vec::new());
        for (unit, &key, names) in izip!(self.units(), &self.unit_fingerprints, &self.batch.placeholders) {
            let generate = || self.generate_code(session, unit);
            let generated = session.get_or_compute(key, self.list_objects(unit), generate)?;
            units.extend(generated.units);
            messages += &restore_names(&generated.output.messages, names);
            let text = substitute_placeholders(&generated.output.data, names);
            let text = ptx::fix_file_attributes(text.unwrap_or(generated.output.data));
            texts.push(ptx::rename_locals(text, texts.len()));
        }
        // A unit with debug information is alone in its batch.
        let assembler = commands.select_assembler(&texts[0]).context("the target has no assembler")?;
        let assemble = || {
            let files = texts.iter().map(|text| session.write_temporary_file("ptx", text));
            let files: Vec<_> = files.try_collect()?;
            let object = session.create_temporary_path(commands.backend.object_suffix());
            assembler.run_and_read(session, &files, &object)
        };
        let mut output = self.cache_by_text(session, assembler.fingerprint(), &texts[0], assemble)?;
        output.messages.insert_str(0, &messages);
        Ok(CompiledUnits { output, units })
    }

    fn generate_code(&self, session: &Session, unit: &KernelUnit) -> Result<CompiledUnits> {
        let Partition { image, program, sources, .. } = self.partition;
        let parse = |index: usize| sources[index].parse_text().map(|module| (index, module));
        let text = unit.emit_ir(program, &unit.list_modules().map(parse).try_collect()?);
        unit.list_modules().for_each(|index| sources[index].release_text_pages());
        let pipeline = select_pipeline(self.partition, unit);
        let tool = image.generator.compute_fingerprint(pipeline);
        let output = self.cache_by_text(session, tool, text.as_bytes(), || {
            session.report.lock_record().counts.compiled_units += 1;
            image.generator.compile_unit(&text, pipeline)
        })?;
        let manifest = Manifest::parse(&text, &unit.format_identifiers(program), unit.links_functions)?;
        let imports: HashSet<_> = image.commands.backend.list_imports(&output.data)?.into_iter().collect();
        let names = unit.list_compiled_names(program);
        let imported_members = names.iter().positions(|name| imports.contains(name.as_bytes())).collect();
        Ok(CompiledUnits { output, units: vec![CompiledUnit { manifest, imported_members }] })
    }

    /// A unit's key covers all the debug information of its files, and its text only what it uses. So such a unit may
    /// be in the cache under the `text` that `tool` is given.
    fn cache_by_text(
        &self,
        session: &Session,
        tool: Fingerprint,
        text: &[u8],
        run: impl FnOnce() -> Result<ToolOutput>,
    ) -> Result<ToolOutput> {
        match self.units().any(|unit| unit.has_debug_info(&self.partition.program)) {
            true => session.get_or_compute(Fingerprint::combine("text", [tool], &digest(text)), [], run),
            false => run(),
        }
    }
}

fn restore_names(text: &str, names: &[String]) -> String {
    substitute_placeholders(text.as_bytes(), names)
        .map_or_else(|| text.to_owned(), String::from_utf8_lossy_owned)
}
