//! Turns the unoptimized bitcode of each device into its code. All devices share each phase.

use std::iter::zip;

use anyhow::Result;
use itertools::{Itertools, izip};
use offlink_core::{
    Fingerprint, ImageBuilder, ImageRecord, InputObject, Job, JobDescription, RdcMode, Session, ToolOutput,
    build_images, describe_unit, run_jobs,
};
use offlink_ir::{Module, Program, Summary};
use offlink_jobs::key::{Digest, digest};
use offlink_jobs::mapping::Mapping;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::commands::{DeviceCommands, DeviceJobs};
use super::join::join_units;
use super::ptxas::{PtxAssembler, assemble_modules};
use super::units::{SplitModule, UnitJob, run_compiler};

/// Less bitcode is compiled in less time than the processes of a split take to start.
const MIN_SPLIT_SIZE: u64 = 12_000;

/// The unoptimized bitcode of one device.
struct DeviceModule<'a> {
    source: &'a InputObject<'a>,
    jobs: &'a DeviceJobs,
    commands: &'a DeviceCommands,
    assembler: Option<PtxAssembler>,
    size: u64,
    digest: Digest,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct DeviceOutput {
    #[serde(with = "serde_bytes")]
    code: Vec<u8>,
    cubin: Option<ToolOutput>,
    record: ImageRecord,
}

/// Compiles a module in one piece, for `reason`.
struct WholeModuleJob<'a> {
    module: &'a DeviceModule<'a>,
    reason: &'a String,
}

/// Writes the files that the driver's jobs for `devices` would.
pub fn finish_modules<'a>(
    session: &Session,
    source: &str,
    devices: impl Iterator<Item = (&'a DeviceJobs, &'a DeviceCommands)>,
) -> Result<()> {
    let source = &InputObject::from_device_code(source.to_owned(), Default::default());
    let open_module = |(jobs, commands): (&'a DeviceJobs, &'a DeviceCommands)| {
        let (bitcode, output_path) = (fs_err::read(&commands.bitcode_path)?, jobs.get_output_path()?);
        let assembler =
            jobs.assembler.as_ref().map(|job| PtxAssembler::new(session, job, &output_path)).transpose()?;
        anyhow::Ok(DeviceModule {
            source,
            jobs,
            commands,
            assembler,
            size: bitcode.len() as u64,
            digest: digest(&bitcode),
        })
    };
    let modules: Vec<_> = devices.map(open_module).try_collect()?;
    for (module, output) in zip(&modules, build_images(session, &modules)?) {
        fs_err::write(module.jobs.get_output_path()?, output.code)?;
        if let Some((assembler, cubin)) = module.assembler.as_ref().zip(output.cubin) {
            offlink_jobs::print_to_stderr(cubin.messages);
            fs_err::write(&assembler.output_path, cubin.data)?;
        }
    }
    Ok(())
}

impl DeviceModule<'_> {
    fn fingerprint(&self, session: &Session) -> Fingerprint {
        let tools = self.assembler.iter().map(PtxAssembler::fingerprint).chain([self.commands.fingerprint()]);
        Fingerprint::combine("device module", tools, &(self.digest, session.settings.rdc_mode))
    }

    /// Returns `None` if it is not to be split.
    fn disassemble(&self, session: &Session) -> Result<Option<Mapping>> {
        if self.size < MIN_SPLIT_SIZE || session.settings.rdc_mode == RdcMode::On {
            return Ok(None);
        }
        let (bitcode, text) = (&self.commands.bitcode_path, session.create_temporary_path("input.ll"));
        self.commands.disassembler.run(session, std::slice::from_ref(bitcode), &text)?;
        Mapping::open(&text).map(Some)
    }
}

impl ImageBuilder<'_> for DeviceModule<'_> {
    type Image = DeviceOutput;

    fn count_modules(&self) -> usize {
        1
    }

    fn find_cached_image(&self, session: &Session) -> Option<DeviceOutput> {
        session.find_cached_image(self.fingerprint(session))
    }

    fn run_phases(session: &Session, modules: &[&Self]) -> Result<Vec<DeviceOutput>> {
        let report = &session.report;
        let texts: Vec<_> = report.time_stage("disassemble", || {
            modules.par_iter().map(|module| module.disassemble(session)).collect::<Result<_>>()
        })?;
        let summarize = |(module, text): (&&Self, _)| {
            let parse = |text| Module::parse(str::from_utf8(Mapping::bytes(text))?);
            let parsed = Option::as_ref(text).map(parse).transpose()?;
            anyhow::Ok(parsed.map(|parsed| ([Summary::from_module(&parsed, module.digest)], parsed)))
        };
        let parsed: Vec<_> = report.time_stage("summarise", || {
            modules.par_iter().zip(&texts).map(summarize).collect::<Result<_>>()
        })?;
        let plans = zip(modules, &parsed).map(|(module, parsed)| {
            let (summaries, text) = parsed.as_ref().ok_or("the module is small, or OFFLINK_RDC is on")?;
            SplitModule::plan(module.commands, module.source, text, Program::new(summaries, |_, _| true))
        });
        let plans = report.time_stage("plan", || plans.collect_vec());

        let mut outputs = compile_modules(session, modules, &plans)?;
        let assembled = zip(modules, &outputs)
            .filter_map(|(module, output)| Some((module.assembler.as_ref()?, &output.code)));
        let assembled: Vec<_> = assembled
            .map(|(assembler, code)| str::from_utf8(code).map(|text| (assembler, text)))
            .try_collect()?;
        let cubins = report.time_stage("assemble", || assemble_modules(session, &assembled))?;
        let assembled = zip(modules, &mut outputs).filter(|(module, _)| module.assembler.is_some());
        zip(assembled, cubins).for_each(|((_, output), cubin)| output.cubin = Some(cubin));
        zip(modules, outputs)
            .map(|(module, output)| session.get_or_compute(module.fingerprint(session), [], || Ok(output)))
            .collect()
    }

    fn describe_image(&self, output: &mut DeviceOutput) -> ImageRecord {
        std::mem::take(&mut output.record)
    }
}

/// A plan's error is the reason for which its module stays whole.
fn compile_modules(
    session: &Session,
    modules: &[&DeviceModule],
    plans: &[Result<SplitModule, String>],
) -> Result<Vec<DeviceOutput>> {
    let unit_jobs =
        plans.iter().map(|plan| plan.as_ref().map_or(Vec::new(), SplitModule::create_jobs)).collect_vec();
    let whole_jobs = zip(modules, plans).map(|(module, plan)| {
        Vec::from_iter(plan.as_ref().err().map(|reason| WholeModuleJob { module, reason }))
    });
    let compile =
        || anyhow::Ok((run_jobs(session, &unit_jobs)?, run_jobs(session, &whole_jobs.collect_vec())?));
    let (units, whole_outputs) = session.report.time_stage("compile", compile)?;
    let join =
        |(plan, jobs, units, mut whole_output): (&Result<SplitModule, _>, &Vec<UnitJob>, Vec<_>, Vec<_>)| {
            let Ok(split) = plan else { return Ok(whole_output.swap_remove(0)) };
            split.validate(&units)?;
            let (kernel_count, unit_count) = (split.plan.kernel_count, jobs.len());
            let records = jobs.iter().map(UnitJob::describe_unit).collect();
            let record = ImageRecord {
                image_count: 1,
                kernel_count,
                unit_count,
                units: records,
                ..ImageRecord::default()
            };
            Ok(DeviceOutput { code: join_units(session, split, &units)?, cubin: None, record })
        };
    session.report.time_stage("join", || izip!(plans, &unit_jobs, units, whole_outputs).map(join).collect())
}

impl Job for WholeModuleJob<'_> {
    type Output = DeviceOutput;
    const ACTIVITY: &'static str = "compiling device code";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("whole module", [self.module.commands.fingerprint()], &self.module.digest)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let DeviceModule { source, commands, size, .. } = self.module;
        JobDescription::new(format!("{} for {}", source.name, commands.target), [], *size, [100, 400])
    }

    fn run_job(&self, session: &Session) -> Result<DeviceOutput> {
        let DeviceModule { source, commands, digest, .. } = self.module;
        let code = run_compiler(session, commands, &commands.module_compiler, commands.bitcode_path.clone())?;
        let fingerprints = [commands.fingerprint(), self.fingerprint()];
        let units = vec![describe_unit(
            &commands.target,
            &[source],
            [""; 0],
            fingerprints,
            *digest,
            Some(self.reason),
        )];
        Ok(DeviceOutput {
            code,
            cubin: None,
            record: ImageRecord { image_count: 1, units, ..ImageRecord::default() },
        })
    }
}
