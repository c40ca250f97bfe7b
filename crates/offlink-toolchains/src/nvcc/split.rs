//! The phases of a split link. The jobs of all architectures share each phase.

use std::iter::zip;

use anyhow::anyhow;
use bstr::ByteSlice;
use itertools::{Itertools, izip};
use offlink_core::report::{DeadKernel, UnitRecord};
use offlink_core::{ImageRecord, Job, Session, ToolOutput, describe_unit, run_jobs, write_numbered_files};
use offlink_formats::cubin;
use offlink_formats::elf::Elf;
use offlink_formats::names::format_symbol_name;
use offlink_formats::ptx_module::{self, ItemKind};
use offlink_formats::symbol::Binding;
use offlink_jobs::key::key;

use super::commands::SplitCommands;
use super::compile::{AssembleJob, OptimizeJob, PtxOutput, Source};
use super::image::{Image, LinkContext, run_nvlink};
use super::object::Module;
use super::planner::{Plan, plan_groups};
use super::validate::validate_groups;
use crate::ptx_graph::{Program, RECURSION_REASON, Summary, is_system_call};

pub enum SplitError {
    /// The reason for which only the whole program can be linked.
    WholeProgram(String),
    Failed(anyhow::Error),
}

impl From<String> for SplitError {
    fn from(reason: String) -> Self {
        Self::WholeProgram(reason)
    }
}

impl From<anyhow::Error> for SplitError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

/// Returns an image for each of `targets`.
pub fn link_groups(
    session: &Session,
    context: &LinkContext,
    targets: &[&SplitCommands],
) -> Result<Vec<Image>, SplitError> {
    let report = &session.report;
    let sources = targets.iter().map(|commands| list_sources(&context.modules, commands)).collect_vec();
    let summaries = report.time_stage("summarise", || run_jobs(session, &sources))?;
    let programs: Vec<_> = zip(&summaries, &sources)
        .map(|(summaries, sources)| create_program(summaries, sources))
        .try_collect()?;

    let references = (!context.has_host_objects).then_some(&context.references);
    let create_plans = || programs.iter().map(|program| plan_groups(program, references)).try_collect();
    let plans: Vec<_> = report.time_stage("plan", create_plans)?;
    let jobs = zip(&plans, &sources)
        .map(|(plan, sources)| plan.groups.iter().map(|group| OptimizeJob { group, sources }).collect_vec())
        .collect_vec();
    let outputs = report.time_stage("optimize", || run_jobs(session, &jobs))?;
    let validate = || {
        izip!(&plans, &jobs, &outputs)
            .map(|(plan, jobs, outputs)| list_assembly_jobs(plan, jobs, outputs))
            .try_collect()
    };
    let assemblies: Vec<_> = report.time_stage("validate", validate).map_err(|violation| {
        if session.settings.has_fatal_violations {
            SplitError::Failed(anyhow!("invalid partition: {violation}"))
        } else {
            SplitError::WholeProgram(violation)
        }
    })?;
    let cubins = report.time_stage("compile", || run_jobs(session, &assemblies))?;
    let join = |index: usize| {
        let mut image = join_cubins(session, context, targets[index], &cubins[index])
            .map_err(|_| "nvlink cannot join the groups".to_owned())?;
        // The plan does not see a cycle through a function pointer. With the device runtime, the stock link joins too.
        if !assemblies[index][0].calls_runtime {
            if has_unknown_stack_size(&image.output.data)? {
                return Err(RECURSION_REASON.to_owned().into());
            }
            let objects = cubins[index].iter().map(|cubin| &*cubin.data);
            image.output.data =
                cubin::finish_joined_image(objects, &image.output.data).map_err(|error| error.to_string())?;
        }
        // Each group repeats what NVVM says about its modules.
        let lines = outputs[index].iter().flat_map(|output| output.messages.split_inclusive('\n')).unique();
        let messages: String = lines.chain(cubins[index].iter().map(|cubin| &*cubin.messages)).collect();
        image.output.messages.insert_str(0, &messages);
        Ok(Image { record: describe_groups(&programs[index], &plans[index], &jobs[index]), ..image })
    };
    report.time_stage("join", || (0..targets.len()).map(join).collect())
}

fn list_sources<'a>(modules: &'a [Module], commands: &'a SplitCommands) -> Vec<Source<'a>> {
    modules.iter().filter_map(|module| Source::new(module, commands)).collect()
}

fn create_program<'a>(summaries: &'a [Summary], sources: &[Source]) -> Result<Program<'a>, String> {
    let symbols = zip(summaries, sources).map(|(summary, source)| {
        summary.as_deref().map_err(|reason| format!("{}: {reason}", source.object.name))
    });
    Program::new(symbols.try_collect()?)
        .map_err(|name| format!("two objects define {}", format_symbol_name(name.as_bytes())))
}

/// The error is a violation of `plan`.
fn list_assembly_jobs<'a>(
    plan: &Plan,
    jobs: &'a [OptimizeJob<'a>],
    outputs: &'a [PtxOutput],
) -> Result<Vec<AssembleJob<'a>>, String> {
    let modules =
        outputs.iter().map(|output| ptx_module::parse_items(&output.text).map_err(|error| error.to_string()));
    let modules: Vec<_> = modules.try_collect()?;
    validate_groups(&plan.groups, &modules)?;
    let calls_runtime = modules.iter().flatten().any(|item| {
        item.kind == ItemKind::Function
            && item.binding == Some(Binding::Undefined)
            && !is_system_call(item.name)
    });
    Ok(zip(jobs, outputs)
        .map(|(parent, output)| AssembleJob { parent, calls_runtime, text: &output.text })
        .collect())
}

fn join_cubins(
    session: &Session,
    context: &LinkContext,
    commands: &SplitCommands,
    cubins: &[ToolOutput],
) -> anyhow::Result<Image> {
    let directory = session.create_job_directory(&commands.architecture)?;
    let files = write_numbered_files(&directory, "cubin", cubins.iter().map(|cubin| &cubin.data))?;
    let image = run_nvlink(session, &commands.linker, &files)?;
    // `nvlink` makes up an id for each cubin. Any other is that of the device runtime.
    let listed_ids =
        image.registration.lines().filter_map(|line| line.strip_circumfix("DEFINE_REGISTER_FUNC(", ')'));
    let runtime_ids = listed_ids.filter(|id| !id.ends_with("_cubin")).map(Into::into);
    let module_ids = context.modules.iter().flat_map(|module| &module.ids).map(|id| id.to_str_lossy());
    let ids = module_ids.chain(runtime_ids).collect_vec();
    let lines = ids.iter().map(|id| format!("DEFINE_REGISTER_FUNC({id})\n")).join("");
    Ok(Image { registration: format!("#define NUM_PRELINKED_OBJECTS {}\n{lines}", ids.len()), ..image })
}

fn has_unknown_stack_size(image: &[u8]) -> anyhow::Result<bool> {
    Ok(cubin::read_resources(&Elf::parse(image)?)?.values().any(cubin::Resources::has_unknown_stack_size))
}

/// `jobs` has at least two.
fn describe_groups(program: &Program, plan: &Plan, jobs: &[OptimizeJob]) -> ImageRecord {
    let describe_job = |job: &OptimizeJob| {
        let (group, source) = (job.group, &job.sources[job.group.primary_module]);
        let unit = describe_unit(
            &source.commands.architecture,
            &job.list_objects(),
            &group.kernels,
            [source.commands.fingerprint(), job.fingerprint()],
            key("roots", &source.digest),
            group.merge_reason.as_ref(),
        );
        // The object names only nvcc's temporary file.
        UnitRecord { source: source.object.name.clone(), ..unit }
    };
    let dead_kernels = plan.dead_kernels.iter().map(|&id| DeadKernel {
        name: program.get_symbol(id).name.clone(),
        file: jobs[0].sources[id.module].object.name.clone(),
    });
    ImageRecord {
        image_count: 1,
        kernel_count: plan.groups.iter().map(|group| group.kernels.len()).sum(),
        unit_count: jobs.len(),
        units: jobs.iter().map(describe_job).collect(),
        dead_kernels: dead_kernels.collect(),
        limitation: None,
    }
}
