//! DPC++'s device link, from the objects to the images of each target.

use std::iter::repeat;

use anyhow::{Result, bail};
use itertools::{Itertools, izip};
use offlink_core::{
    DeviceLinkInput, DeviceLinkOutput, DeviceLinker, DeviceModule, DeviceSymbolTable, Diagnostic,
    ImageBuilder, ImageRecord, InputObject, RdcMode, Session, TargetSelection, build_images,
    run_and_convert_jobs, run_jobs, select_image_targets, unsupported,
};
use offlink_formats::names::{format_symbol_name, format_truncated_list};
use offlink_formats::object_file::read_symbols;
use offlink_formats::target::{Language, Target};
use rayon::prelude::*;

use super::commands::DeviceCommands;
use super::compile::{CompileContext, SplitJob, SplitModule};
use super::link::{TranslateJob, Translation};
use super::object::{read_prelinked_objects, read_sources};
use super::options::{DpcppOptions, TOOLCHAIN_NAME};
use super::partition::plan_units;
use super::registration::{Image, RUNTIME_SYMBOLS, SyclImages, TargetImages};
use super::same_name::check_kernel_names;

impl DeviceLinker for DpcppOptions {
    fn serialize_options(&self) -> Result<(&'static str, Vec<u8>)> {
        Ok((TOOLCHAIN_NAME, postcard::to_vec(self)?))
    }

    fn list_runtime_symbols(&self, language: Language) -> Option<[&'static str; 2]> {
        (language == Language::Sycl).then_some(RUNTIME_SYMBOLS)
    }

    fn link_device_code<'s>(
        &'s self,
        session: &'s Session,
        input: &DeviceLinkInput,
    ) -> Result<Option<DeviceLinkOutput<'s>>> {
        let (report, inputs, objects) = (&session.report, input.inputs, input.list_device_objects());
        if !objects.iter().any(|object| object.device_code.languages.contains(&Language::Sycl)) {
            return Ok(None);
        }
        let targets = self.select_targets(&objects);
        if let Some(target) = targets.iter().find(|target| !target.device.is_spir()) {
            return Err(unsupported!("unsupported SYCL target {target} under --offload-new-driver"));
        }
        let mut warnings = self.check_targets(session, &objects, &targets)?;
        let commands =
            targets.par_iter().map(|target| DeviceCommands::query(session, self, target, &objects));
        let commands: Vec<_> = report.time_stage("recipes", || commands.collect::<Result<_>>())?;
        let symbols = targets.iter().map(|target| resolve_symbols(input, target));
        let symbols: Vec<_> = report.time_stage("symbols", || symbols.try_collect())?;
        let sources = symbols.iter().map(|symbols| read_sources(session, symbols));
        let sources: Vec<_> = report.time_stage("summarise", || sources.try_collect())?;

        let mut contexts = Vec::new();
        for (target, commands, symbols, sources) in izip!(&targets, &commands, &symbols, &sources) {
            warnings.extend(check_kernel_names(&sources.raw)?);
            let units = plan_units(symbols, sources, commands, session.settings.rdc_mode);
            contexts.push(CompileContext { inputs, target, commands, symbols, sources, units });
        }
        let images = build_images(session, &contexts)?.into_iter().map(|(images, _)| images).collect_vec();
        let messages = images.iter().flatten().map(|image| Diagnostic::ToolOutput(image.messages.clone()));
        let diagnostics = messages.chain(warnings).unique().collect();
        let targets = izip!(targets, commands.iter().map(|commands| commands.wrapping.clone()), images);
        let targets = targets.map(|(target, wrapping, images)| TargetImages { target, wrapping, images });
        let images = Box::new(SyclImages { options: self, targets: targets.collect() });
        let depends_on_load_order = symbols.iter().any(|table| table.depends_on_load_order);
        Ok(Some(DeviceLinkOutput { images, depends_on_load_order, diagnostics }))
    }
}

fn resolve_symbols<'a>(input: &DeviceLinkInput<'a>, target: &Target) -> Result<DeviceSymbolTable<'a>> {
    let read_modules = |id| DeviceModule::read_embedded(input.inputs.arena, &input.inputs[id], target);
    DeviceSymbolTable::resolve(input.inputs, input.device_objects, Vec::new, target, read_modules)
}

impl<'session> ImageBuilder<'session> for CompileContext<'_> {
    /// Each distinct image of the target once.
    type Image = (Vec<Image<'session>>, ImageRecord);

    fn count_modules(&self) -> usize {
        self.sources.len()
    }

    /// The images are cached one by one.
    fn find_cached_image(&self, _: &Session) -> Option<Self::Image> {
        None
    }

    fn run_phases(session: &'session Session, builders: &[&Self]) -> Result<Vec<Self::Image>> {
        let mut splits = Vec::new();
        for context in builders {
            splits.push(context.units.iter().map(|unit| SplitJob::new(context, unit)).collect_vec());
        }
        let (modules, mut translations) = (run_jobs(session, &splits)?, Vec::new());
        for (parents, modules) in splits.iter().zip(&modules) {
            let pairs = parents.iter().zip(modules).flat_map(|(parent, modules)| repeat(parent).zip(modules));
            let distinct = pairs.unique_by(|&(_, module)| (module.fingerprint, &module.properties));
            translations.push(distinct.map(|(parent, module)| TranslateJob { parent, module }).collect_vec());
        }
        let outputs =
            run_and_convert_jobs(session, &translations, |Translation { output, is_compressed }| {
                Ok((session.spill_to_disk(output.data)?, is_compressed, output.messages))
            })?;

        let mut results = Vec::new();
        for (splits, modules, jobs, outputs) in izip!(&splits, &modules, &translations, outputs) {
            let images = jobs.iter().zip(outputs).map(|(job, (code, is_compressed, warnings))| {
                let SplitModule { properties, kernels, messages, .. } = job.module.clone();
                Image { code, is_compressed, properties, kernels, messages: messages + &warnings }
            });
            let units = splits.iter().zip(modules).map(|(job, modules)| job.describe_unit(modules)).collect();
            let (image_count, unit_count) = (jobs.len(), splits.len());
            let kernel_count = jobs.iter().map(|job| job.module.kernels.len()).sum();
            let record = ImageRecord {
                limitation: None,
                image_count,
                kernel_count,
                unit_count,
                units,
                dead_kernels: Vec::new(),
            };
            results.push((images.collect(), record));
        }
        Ok(results)
    }

    fn describe_image(&self, (_, record): &mut Self::Image) -> ImageRecord {
        std::mem::take(record)
    }
}

impl DpcppOptions {
    fn select_targets(&self, objects: &[&InputObject]) -> Vec<Target> {
        let selection = TargetSelection {
            languages: &[Language::Sycl],
            architectures: &self.wrapper.architectures,
            explicit_targets: self.links.iter().map(|link| (Language::Sycl, &link.target)).collect(),
            is_overridden: |_| true,
        };
        select_image_targets(objects, &selection).into_iter().map(|image| image.target).collect()
    }

    /// Finds the objects that have kernels, but none for a target that the link asks for.
    fn check_targets(
        &self,
        session: &Session,
        objects: &[&InputObject],
        images: &[Target],
    ) -> Result<Vec<Diagnostic>> {
        let explicit = self.links.iter().filter(|link| !link.is_implied).map(|link| &link.target);
        let requested: Vec<_> =
            if self.links.is_empty() { images.iter().collect() } else { explicit.collect() };
        let mut diagnostics = Vec::new();
        for (object, target) in objects.iter().cartesian_product(requested) {
            let image = images.iter().find(|image| target.runs_on(image)).unwrap_or(target);
            let has_code = !object.find_modules(image).is_empty()
                || read_prelinked_objects(object)?.iter().any(|(target, _)| target.runs_on(image));
            let mut others = object.device_code.modules.iter().filter(|_| !has_code);
            let other = others.find(|module| module.language == Language::Sycl);
            let symbols = other.and_then(|module| read_symbols(&module.data).ok()).unwrap_or_default();
            let names = symbols.iter().filter(|symbol| symbol.binding.is_defined()).map(|symbol| symbol.name);
            let kernels =
                format_truncated_list(names.filter(|name| name.starts_with(b"_ZTS")).map(format_symbol_name));
            if !kernels.is_empty() {
                let (file, targets) = (object.name.clone(), target.to_string());
                diagnostics.push(Diagnostic::MissingTarget { file, targets, kernels });
            }
        }
        if let Some(first) = diagnostics.first().filter(|_| session.settings.rdc_mode == RdcMode::Off) {
            bail!("{first}; without relocatable device code, every object must have every target");
        }
        Ok(diagnostics)
    }
}
