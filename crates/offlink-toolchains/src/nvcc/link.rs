//! Builds the image of each architecture: from groups of kernels if it can, and else with the stock command.

use std::iter::zip;
use std::path::PathBuf;

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::report::UnitRecord;
use offlink_core::{
    CommandTemplate, Fingerprint, ImageBuilder, ImageRecord, Job, JobDescription, Limitation, RdcMode,
    Session, describe_unit, run_jobs,
};
use offlink_formats::cubin;
use offlink_formats::elf::Elf;

use super::commands::{SplitCommands, check_options, create_stock_command, find_thread_option};
use super::image::{Image, LinkContext, run_nvlink};
use super::options::NvlinkArguments;
use super::split::{SplitError, link_groups};

pub struct ImageJob<'a> {
    context: &'a LinkContext<'a>,
    link: &'a NvlinkArguments,
    stock_command: CommandTemplate,
    /// The error says why the link is whole-program.
    split_commands: Result<SplitCommands, String>,
    fingerprint: Fingerprint,
}

impl<'a> ImageJob<'a> {
    pub fn new(session: &Session, context: &'a LinkContext, link: &'a NvlinkArguments) -> Result<Self> {
        let stock_command = create_stock_command(session, context.tools, link)?;
        let split_commands = match check_options(link, &context.modules) {
            Ok(_) if session.settings.rdc_mode == RdcMode::On => Err("the link is not split".to_owned()),
            Ok(register_limit) => {
                Ok(SplitCommands::new(session, context.tools, link, register_limit, context.runtime)?)
            }
            Err(reason) => Err(reason),
        };
        let tools =
            split_commands.iter().map(SplitCommands::fingerprint).chain([stock_command.fingerprint()]);
        let fingerprint = Fingerprint::combine("nvcc image", tools, &context.digest);
        Ok(Self { context, link, stock_command, split_commands, fingerprint })
    }
}

impl ImageBuilder<'_> for ImageJob<'_> {
    type Image = Image;

    fn count_modules(&self) -> usize {
        self.context.modules.len()
    }

    fn find_cached_image(&self, session: &Session) -> Option<Image> {
        session.find_cached_image(self.fingerprint)
    }

    fn run_phases(session: &Session, builders: &[&Self]) -> Result<Vec<Image>> {
        let targets = builders.iter().filter_map(|job| job.split_commands.as_ref().ok()).collect_vec();
        let (mut split_images, common_reason) = match link_groups(session, builders[0].context, &targets) {
            Ok(images) => (images.into_iter(), None),
            Err(SplitError::WholeProgram(reason)) => (Vec::new().into_iter(), Some(reason)),
            Err(SplitError::Failed(error)) => return Err(error),
        };
        let reasons = builders.iter().map(|job| job.split_commands.as_ref().err().or(common_reason.as_ref()));
        let jobs = zip(builders, reasons)
            .map(|(job, reason)| {
                reason.map(|reason| WholeProgramJob { job, reason }).into_iter().collect_vec()
            })
            .collect_vec();
        let whole_images = session.report.time_stage("whole-program", || run_jobs(session, &jobs))?;
        let store_image = |(job, mut whole_image): (&&Self, Vec<Image>)| {
            let image = whole_image.pop().or_else(|| split_images.next()).unwrap_or_default();
            session.get_or_compute(job.fingerprint, job.context.list_objects(), || Ok(image))
        };
        zip(builders, whole_images).map(store_image).collect()
    }

    fn describe_image(&self, image: &mut Image) -> ImageRecord {
        std::mem::take(&mut image.record)
    }
}

struct WholeProgramJob<'a> {
    job: &'a ImageJob<'a>,
    reason: &'a String,
}

impl Job for WholeProgramJob<'_> {
    type Output = Image;
    const ACTIVITY: &'static str = "linking device code";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("nvcc program", [self.job.fingerprint], &())
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let ImageJob { context, link, .. } = self.job;
        let cost = context
            .modules
            .iter()
            .flat_map(|module| &module.fat_binaries)
            .map(|(data, _)| data.len() as u64)
            .sum();
        JobDescription::new(
            format!("all code for {}", link.architecture),
            context.list_objects(),
            cost,
            [120, 100],
        )
    }

    fn run_job(&self, session: &Session) -> Result<Image> {
        let ImageJob { context, link, stock_command, .. } = self.job;
        session.report.lock_record().counts.compiled_units += 1;
        // For `-dlto`, `nvlink` runs `ptxas` once. A user's own choice of threads stands.
        let is_serial = link.has_option("dlto lto")
            && !link
                .options
                .iter()
                .flat_map(|option| &option.words)
                .any(|word| word.contains("split-compile"));
        let option = is_serial.then(|| find_thread_option(&context.tools.ptxas)).flatten();
        let inputs = link
            .inputs
            .iter()
            .map(PathBuf::from)
            .chain(option.map(|option| format!("-Xptxas={option}").into()));
        let image = run_nvlink(session, stock_command, &inputs.collect_vec())?;
        let (objects, fingerprints) =
            (context.list_objects(), [stock_command.fingerprint(), self.fingerprint()]);
        let symbols = Elf::parse(&image.output.data).and_then(|elf| elf.symbols()).unwrap_or_default();
        let kernels =
            symbols.iter().filter(|symbol| cubin::is_kernel(symbol)).map(|symbol| symbol.name.as_bstr());
        let unit = describe_unit(
            &link.architecture,
            &objects,
            kernels,
            fingerprints,
            context.digest,
            Some(self.reason),
        );
        let (kernel_count, units) =
            (unit.kernels.len(), vec![UnitRecord { source: "(all)".to_owned(), ..unit }]);
        Ok(Image {
            record: ImageRecord {
                image_count: 1,
                kernel_count,
                unit_count: 1,
                units,
                limitation: Some(if link.has_option("dlto lto") {
                    Limitation::WholeProgram
                } else {
                    Limitation::NoBitcode
                }),
                ..ImageRecord::default()
            },
            ..image
        })
    }
}
