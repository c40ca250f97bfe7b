//! The image of a target that offlink has no back end for, such as `amdgcnspirv`. The stock tools link it as a whole.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use offlink_core::{
    CommandTemplate, Dependencies, DeviceLinkInput, DeviceModule, DeviceSymbolTable, Diagnostic, Fingerprint,
    INPUTS, ImageRecord, ImageTarget, Job, JobDescription, OUTPUT, Session, describe_unit, unsupported,
    write_numbered_files,
};
use offlink_formats::object_file::read_symbols;
use offlink_jobs::key::{Digest, digest, key};
use offlink_jobs::process::Command;

use super::commands::query_device_jobs;
use super::link::Image;
use super::options::ClangOptions;
use crate::driver_jobs::{find_option_value, is_linker};

pub struct StockTargetJob<'a> {
    image: &'a ImageTarget,
    symbols: DeviceSymbolTable<'a>,
    /// Each reads the output of the one before, and writes a file with the given extension.
    steps: Vec<(CommandTemplate, OsString)>,
    contents: Digest,
}

impl<'a> StockTargetJob<'a> {
    pub fn new(
        session: &Session,
        options: &ClangOptions,
        image: &'a ImageTarget,
        input: &DeviceLinkInput<'a>,
    ) -> Result<Self> {
        // The stock wrapper would add the host's libraries.
        if input.host.cpu.is_none() {
            return Err(unsupported!("offlink writes tables for x86-64 and AArch64 hosts only"));
        }
        let mut previous_output = None;
        let create_step = |mut job: Command| {
            let output = find_option_value(&job, "-o").cloned();
            for argument in &mut job.arguments {
                if Some(&*argument) == output.as_ref() {
                    *argument = OUTPUT.into();
                } else if Some(&*argument) == previous_output.as_ref() {
                    *argument = INPUTS.into();
                }
            }
            if ![INPUTS, OUTPUT].iter().all(|placeholder| job.arguments.contains(&placeholder.into())) {
                return Err(unsupported!("unsupported steps in the device link for {}", image.target));
            }
            let extension =
                output.as_ref().and_then(|path| Path::new(path).extension()).unwrap_or_default().to_owned();
            previous_output = output;
            let dependencies = if is_linker(&job) {
                Dependencies::for_linker(&job, Vec::new())?
            } else {
                Dependencies::default()
            };
            Ok((CommandTemplate::new(session, job, &dependencies)?, extension))
        };
        let steps =
            query_device_jobs(session, options, image, input)?.into_iter().map(create_step).try_collect()?;

        // A module in a format without symbols, such as SPIR-V, extracts no archive member.
        let read_modules = |id| {
            let object = &input.inputs[id];
            let modules = object.find_modules(&image.target).into_iter().map(|module| &*module.data);
            modules
                .map(|data| Ok(DeviceModule::new(object, data, read_symbols(data).unwrap_or_default())))
                .collect()
        };
        let symbols = DeviceSymbolTable::resolve(
            input.inputs,
            input.device_objects,
            Vec::new,
            &image.target,
            read_modules,
        )?;
        let contents =
            key("modules", &symbols.modules.iter().map(|module| digest(module.data)).collect_vec());
        Ok(Self { image, symbols, steps, contents })
    }

    fn fingerprint_tools(&self) -> Fingerprint {
        Fingerprint::combine("tools", self.steps.iter().map(|(tool, _)| tool.fingerprint()), &())
    }

    pub fn describe_image(&self) -> ImageRecord {
        let objects = self.symbols.modules.iter().map(|module| module.object).collect_vec();
        let (fingerprints, reason) =
            ([self.fingerprint_tools(), self.fingerprint()], "the stock tools link this target".to_owned());
        let unit =
            describe_unit(&self.image.target, &objects, [""; 0], fingerprints, self.contents, Some(&reason));
        ImageRecord { image_count: 1, units: vec![unit], ..ImageRecord::default() }
    }
}

impl Job for StockTargetJob<'_> {
    type Output = Image;
    const ACTIVITY: &'static str = "linking device code";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("stock target", [self.fingerprint_tools()], &self.contents)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let modules = &self.symbols.modules;
        let cost = modules.iter().map(|module| module.data.len() as u64).sum();
        JobDescription::new(
            format!("all code for {}", self.image.target),
            modules.iter().map(|module| module.object),
            cost,
            [100, 60],
        )
    }

    fn run_job(&self, session: &Session) -> Result<Image> {
        session.report.lock_record().counts.linked_images += 1;
        let directory = session.create_job_directory("stock")?;
        let mut files =
            write_numbered_files(&directory, "o", self.symbols.modules.iter().map(|module| module.data))?;
        let mut messages = String::new();
        for (index, (tool, extension)) in self.steps.iter().enumerate() {
            let output = directory.join(format!("step-{index}")).with_extension(extension);
            messages += &tool.run(session, &files, &output)?;
            files = vec![output];
        }
        let diagnostics = vec![Diagnostic::ToolOutput(messages)];
        Ok(Image { data: fs_err::read(&files[0])?, diagnostics, record: ImageRecord::default() })
    }
}
