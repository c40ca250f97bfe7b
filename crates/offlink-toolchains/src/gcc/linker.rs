//! GCC's device link, from the objects to one image for each target.

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::Itertools;
use offlink_core::{DeviceLinkInput, DeviceLinkOutput, DeviceLinker, Diagnostic, ObjectUnit, OutputKind};
use offlink_core::{Session, build_images, unsupported};
use offlink_formats::gcc::Table;
use offlink_formats::names::format_symbol_name;
use offlink_formats::target::{Device, Language, Target};
use rayon::prelude::*;

use super::commands::{Accelerator, merge_compile_options};
use super::compile::{CompileJob, TaggedUnit};
use super::cpu::link_cpu_image;
use super::host_table::HostTable;
use super::image::{Image, TableEntry};
use super::link::{ImageJobs, LinkContext};
use super::object::{IrModules, assign_models, check_agreement, read_objects, resolve_symbols};
use super::options::{GccOptions, TOOLCHAIN_NAME};
use super::partition::plan_units;
use super::registration::{GccImages, REGISTER, UNREGISTER};

impl DeviceLinker for GccOptions {
    fn serialize_options(&self) -> Result<(&'static str, Vec<u8>)> {
        Ok((TOOLCHAIN_NAME, postcard::to_vec(self)?))
    }

    fn list_runtime_symbols(&self, language: Language) -> Option<[&'static str; 2]> {
        (language == Language::Gomp).then_some([REGISTER, UNREGISTER])
    }

    fn link_device_code<'s>(
        &'s self,
        session: &'s Session,
        input: &DeviceLinkInput,
    ) -> Result<Option<DeviceLinkOutput<'s>>> {
        let is_relocatable = input.arguments.output_kind == OutputKind::Relocatable;
        let ir_by_object = read_objects(input, is_relocatable)?;
        // The IR stays in the output, for the link that has the whole program.
        if is_relocatable {
            return Ok(None);
        }
        let accelerators: Vec<_> =
            self.targets.iter().map(|target| Accelerator::find(self, target)).try_collect()?;
        let cpu = input.host.cpu.filter(|_| self.has_cpu_image).map(|cpu| Target::new(Device::Cpu(cpu), ""));
        let target = accelerators.first().map(|accelerator| &accelerator.target).or(cpu.as_ref());
        let target = target.ok_or_else(|| unsupported!("the CPU device needs an x86-64 or AArch64 host"))?;
        let symbols =
            &session.report.time_stage("symbols", || resolve_symbols(input, &ir_by_object, target))?;
        let modules = assign_models(symbols, &ir_by_object)?;
        let (release, requires) = check_agreement(&modules)?;
        let modules: &IrModules = modules[..].as_ref();
        let context = &LinkContext { options: self, input, symbols, modules, release, requires };

        let mut images = Vec::new();
        if let Some(cpu) = &cpu {
            let image = session.report.time_stage("cpu-image", || link_cpu_image(session, context, cpu))?;
            images.push((cpu.device, image));
        }
        let dump_option =
            accelerators.iter().find_map(|accelerator| accelerator.find_dump_option(&modules.raw, self));
        let units = plan_units(symbols, modules, session.settings.rdc_mode, dump_option, target)?;
        images.extend(build_accelerator_images(session, context, &accelerators, &units)?);
        let mut warnings = remove_unusable_images(&mut images);
        warnings.extend(add_unlisted_functions(modules, &mut images));
        let messages = images.iter().map(|(_, image)| Diagnostic::ToolOutput(image.messages.clone()));
        let diagnostics = messages.chain(warnings).unique().collect();

        let host_tables = HostTable::predict_all(context, &images);
        let depends_on_load_order =
            symbols.depends_on_load_order || host_tables.iter().any(HostTable::depends_on_load_order);
        let images = Box::new(GccImages { images, host_tables, release });
        Ok(Some(DeviceLinkOutput { images, depends_on_load_order, diagnostics }))
    }
}

fn build_accelerator_images(
    session: &Session,
    context: &LinkContext,
    accelerators: &[Accelerator],
    units: &[ObjectUnit],
) -> Result<Vec<(Device, Image)>> {
    let modules = context.modules;
    let unit_options = units.iter().map(|ObjectUnit { modules: ids, .. }| {
        (merge_compile_options(ids.iter().map(|&id| &modules[id])), modules[ids[0]].model)
    });
    let unit_options = unit_options.collect_vec();
    let queries = accelerators.iter().cartesian_product(unit_options.iter().unique()).collect_vec();
    let commands = queries.into_par_iter().map(|(accelerator, options)| {
        let commands =
            accelerator.query_commands(session, context.options, &modules.raw, options, context.release)?;
        Ok(((&accelerator.name, options), commands))
    });
    let query_all = || commands.collect::<Result<HashMap<_, _>>>();
    let (commands, units) = rayon::join(query_all, || TaggedUnit::tag_all(modules, units));
    let (commands, units) = (commands?, units?);

    let mut builders = Vec::new();
    for accelerator in accelerators {
        let mut groups = [Vec::new(), Vec::new()];
        for (unit, options @ (_, model)) in units.iter().zip(&unit_options) {
            let needs_second_image =
                !accelerator.backend.mixes_models() && *model != units[0].members[0].model;
            let commands = &commands[&(&accelerator.name, options)];
            groups[usize::from(needs_second_image)].push(CompileJob { unit, accelerator, commands });
        }
        for jobs in groups.into_iter().filter(|jobs| !jobs.is_empty()) {
            builders.push(ImageJobs::new(session, context, jobs)?);
        }
    }
    let devices = builders.iter().map(|builder| builder.jobs[0].accelerator.target.device);
    Ok(devices.zip(build_images(session, &builders)?).collect())
}

fn remove_unusable_images(images: &mut Vec<(Device, Image)>) -> Vec<Diagnostic> {
    let reason =
        "`requires reverse_offload` needs sm_35 or later; add -foffload-options=nvptx-none=-march=sm_35";
    let removed = images.extract_if(.., |(_, image)| image.is_unusable());
    removed.map(|_| Diagnostic::OmittedImage { target: "nvptx-none".into(), reason: reason.into() }).collect()
}

/// The host's table has an entry for each such function, and nothing is registered for it.
fn add_unlisted_functions(modules: &IrModules, images: &mut [(Device, Image)]) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for (id, module) in modules.iter_enumerated() {
        for (position, name) in module.ir.unlisted_functions.iter().enumerate() {
            let mut entry = TableEntry::from_name(&name.to_str_lossy());
            (entry.module, entry.position, entry.is_duplicate) = (id, position, true);
            for (_, image) in &mut *images {
                image.entries[Table::IndirectFunctions as usize].push(entry.clone());
            }
            let (file, function) = (module.name.to_owned(), format_symbol_name(name));
            diagnostics.push(Diagnostic::UnlistedIndirectFunction { file, function });
        }
    }
    diagnostics
}
