//! clang's device link, from the objects to one image for each target.

use std::iter::{chain, zip};

use anyhow::Result;
use itertools::{Itertools, izip};
use offlink_core::{
    DeadSymbols, DeviceLinkInput, DeviceLinkOutput, DeviceLinker, Diagnostic, ImageBuilder, ImageRecord,
    ImageTarget, Inputs, Session, TargetSelection, build_images, run_jobs, select_image_targets,
};
use offlink_formats::target::{Device, Language};
use offlink_formats::{bundle, container, entry};
use offlink_jobs::process::Command;

use super::checks::{check_architectures, check_entry_tables};
use super::commands::DeviceCommands;
use super::compile::compile_partitions;
use super::image_inputs::{ImageInputs, LinkContext};
use super::link::{Image, LinkJob};
use super::nvcc_objects::NvccObjects;
use super::object::LIVENESS_RULES;
use super::options::{ClangOptions, TOOLCHAIN_NAME};
use super::ptx::PtxJob;
use super::registration::ClangImages;
use super::sources::Source;
use super::stock_target::StockTargetJob;
use super::validation::Partition;

impl DeviceLinker for ClangOptions {
    fn serialize_options(&self) -> Result<(&'static str, Vec<u8>)> {
        Ok((TOOLCHAIN_NAME, postcard::to_vec(self)?))
    }

    fn list_runtime_symbols(&self, language: Language) -> Option<[&'static str; 2]> {
        match language {
            Language::OpenMp => Some(["__tgt_register_lib", "atexit"]),
            Language::Cuda => Some(["__cudaRegisterFatBinary", "atexit"]),
            Language::Hip => Some(["__hipRegisterFatBinary", "atexit"]),
            _ => None,
        }
    }

    fn link_device_code<'s>(
        &'s self,
        session: &'s Session,
        input: &DeviceLinkInput,
    ) -> Result<Option<DeviceLinkOutput<'s>>> {
        let objects = input.list_device_objects();
        check_entry_tables(&objects, &self.installation)?;
        let selection = TargetSelection {
            languages: &[Language::OpenMp, Language::Cuda, Language::Hip],
            architectures: &self.architectures,
            explicit_targets: self.bundle_links.iter().map(|(target, _)| (Language::Hip, target)).collect(),
            is_overridden: |object| object.device_code.is_self_registering,
        };
        let (all_targets, no_symbols) = (select_image_targets(&objects, &selection), DeadSymbols::new());
        if all_targets.is_empty() {
            return check_architectures(&objects, &[], &no_symbols).map(|_| None);
        }
        let is_stock = |image: &ImageTarget| matches!(image.target.device, Device::Other(_));
        let (stock_targets, targets): (Vec<_>, Vec<_>) = all_targets.iter().cloned().partition(is_stock);
        // The commands of each target cost a run of clang, which overlaps the analysis of the host code.
        let (liveness, commands) = session.report.time_stage("liveness", || {
            std::thread::scope(|scope| {
                let query = |target| scope.spawn(move || DeviceCommands::query(session, self, target, input));
                let threads = targets.iter().map(query).collect_vec();
                let liveness = input.analyze_liveness(&LIVENESS_RULES)?;
                let commands = threads.into_iter().map(|thread| thread.join().expect("no panic"));
                anyhow::Ok((liveness, commands.collect::<Result<Vec<_>>>()?))
            })
        })?;
        let mut diagnostics = check_architectures(&objects, &all_targets, &liveness.dead_symbols)?;
        session.report.lock_record().retention_reason = liveness.retention_reason.clone();

        // The CPU device's libraries are the host's.
        let open_libraries = |(image, commands): (&ImageTarget, &DeviceCommands)| {
            let open = || Inputs::open(&session.arena, input.inputs.reader, &commands.libraries);
            (!image.target.device.is_cpu()).then(open).transpose()
        };
        let libraries: Vec<_> = targets.iter().zip(&commands).map(open_libraries).try_collect()?;
        let (dead_symbols, named_symbols) = match session.settings.keeps_dead_kernels {
            true => (&no_symbols, None),
            false => (&liveness.dead_symbols, liveness.named_symbols.as_ref()),
        };
        let (installation, inputs, objects) = (&self.installation, input.inputs, input.device_objects);
        let nvcc_objects = NvccObjects::scan(inputs);
        let context =
            LinkContext { session, installation, inputs, objects, nvcc_objects, dead_symbols, named_symbols };
        let builders = izip!(&targets, &commands, &libraries).map(|(image, commands, libraries)| {
            ImageInputs::resolve(&context, image, commands, libraries.as_ref())
        });
        let builders: Vec<_> = session.report.time_stage("symbols", || builders.try_collect())?;
        let mut images = build_images(session, &builders)?;
        images.extend(self.link_stock_targets(session, &stock_targets, input)?);
        let ptx_images = self.generate_ptx(session, zip(&targets, &builders), &mut diagnostics)?;
        let depends_on_load_order = builders.into_iter().any(|builder| builder.symbols.depends_on_load_order);
        diagnostics.splice(..0, images.iter_mut().flat_map(|image| image.diagnostics.drain(..)));
        let images = zip(chain(targets, stock_targets), images).collect();
        let images = ClangImages { options: self, images, ptx_images, liveness };
        Ok(Some(DeviceLinkOutput { images: Box::new(images), depends_on_load_order, diagnostics }))
    }

    fn create_seal_command(&self, link_id: u64) -> Result<Option<Command>> {
        let mut objcopy = Command::new(self.installation.find_tool("llvm-objcopy")?).arg("--wildcard");
        for pattern in [container::SECTION, &format!("{}*", bundle::MAGIC)] {
            objcopy = objcopy.arg(format!("--remove-section={pattern}"));
        }
        for table in entry::SECTIONS.iter() {
            objcopy = objcopy.arg(format!("--rename-section={0}={0}_{link_id:016x}", table.name));
        }
        Ok(Some(objcopy.arg(format!("--localize-symbol={}*", entry::SYMBOL_PREFIX))))
    }
}

impl ClangOptions {
    fn link_stock_targets(
        &self,
        session: &Session,
        targets: &[ImageTarget],
        input: &DeviceLinkInput,
    ) -> Result<Vec<Image>> {
        let jobs: Vec<_> =
            targets.iter().map(|image| StockTargetJob::new(session, self, image, input)).try_collect()?;
        jobs.iter().for_each(|job| job.describe_image().report(session));
        Ok(run_jobs(session, &[jobs])?.swap_remove(0))
    }

    /// Returns the name and the text of each module that `--cuda-include-ptx` asks for.
    fn generate_ptx<'a>(
        &self,
        session: &Session,
        images: impl Iterator<Item = (&'a ImageTarget, &'a ImageInputs<'a>)>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let (mut names, mut jobs) = (Vec::new(), Vec::new());
        for (image, inputs) in images.filter(|(image, _)| {
            image.languages.contains(&Language::Cuda) && self.includes_ptx(&image.target)
        }) {
            let name = image.target.processor.replace("sm_", "compute_");
            match PtxJob::for_complete_image(inputs) {
                Ok(job) => _ = (names.push(name), jobs.push(job)),
                Err(reason) => diagnostics.push(Diagnostic::OmittedImage { target: name, reason }),
            }
        }
        Ok(zip(names, run_jobs(session, &[jobs])?.into_iter().flatten().map(|output| output.data)).collect())
    }
}

impl ImageBuilder<'_> for ImageInputs<'_> {
    type Image = Image;

    fn count_modules(&self) -> usize {
        self.symbols.modules.len()
    }

    fn find_cached_image(&self, session: &Session) -> Option<Image> {
        session.find_cached_image(self.fingerprint)
    }

    fn run_phases(session: &Session, builders: &[&Self]) -> Result<Vec<Image>> {
        let report = &session.report;
        let sources = builders.iter().map(|image| Source::list_all(image)).collect_vec();
        let summaries = report.time_stage("summarise", || run_jobs(session, &sources))?;
        let partitions = izip!(builders, &sources, &summaries)
            .map(|(image, sources, summaries)| Partition::new(image, sources, summaries));
        let mut partitions: Vec<_> = report.time_stage("plan", || partitions.try_collect())?;
        let compiled = loop {
            let compiled = report.time_stage("compile", || compile_partitions(session, &partitions))?;
            let pairs = zip(&mut partitions, &compiled);
            let mut results = pairs.map(|(partition, compiled)| partition.validate(compiled));
            if report.time_stage("validate", || results.fold_ok(true, |all, is_valid| all && is_valid))? {
                break compiled;
            }
        };
        let jobs = zip(&partitions, &compiled).map(|(partition, compiled)| LinkJob { partition, compiled });
        Ok(report.time_stage("join", || run_jobs(session, &[jobs.collect_vec()]))?.swap_remove(0))
    }

    fn describe_image(&self, image: &mut Image) -> ImageRecord {
        ImageRecord { units: std::mem::take(&mut image.record.units), ..image.record.clone() }
    }
}
