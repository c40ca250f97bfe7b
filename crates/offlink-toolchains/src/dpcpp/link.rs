//! Translates each split module into an image: to SPIR-V, and then to the device's code if that is ahead of time.

use anyhow::{Context, Result};
use offlink_core::{Fingerprint, Job, JobDescription, Session, ToolOutput};
use offlink_formats::sycl;
use serde::{Deserialize, Serialize};

use super::compile::{SplitJob, SplitModule};

pub struct TranslateJob<'a> {
    pub parent: &'a SplitJob<'a>,
    pub module: &'a SplitModule,
}

#[derive(Serialize, Deserialize)]
pub struct Translation {
    pub output: ToolOutput,
    pub is_compressed: bool,
}

impl Job for TranslateJob<'_> {
    type Output = Translation;
    const ACTIVITY: &'static str = "compiling images";

    fn fingerprint(&self) -> Fingerprint {
        self.module.fingerprint
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let JobDescription { label, objects, .. } = self.parent.describe_job();
        let label = format!("{} of {label}", self.module.kernels.first().map_or("functions", String::as_str));
        let base_megabytes = if self.parent.context.commands.is_ahead_of_time() { 200 } else { 40 };
        let description = JobDescription::new(label, objects, self.module.size, [base_megabytes, 60]);
        JobDescription { parent: Some(self.parent.fingerprint()), ..description }
    }

    fn run_job(&self, session: &Session) -> Result<Translation> {
        let (mut path, commands) = (self.module.path.clone(), self.parent.context.commands);
        if path.is_none() {
            let mut modules = self.parent.run_job(session)?.into_iter();
            let module = modules.find(|module| module.fingerprint == self.fingerprint());
            path = module.and_then(|module| module.path);
        }
        let mut input = path.context("sycl-post-link split one module in two different ways")?;
        let mut result = ToolOutput::default();
        for (translator, suffix) in commands.translators.iter().zip(["spv", "out"]) {
            let path = input.with_extension(suffix);
            let output = translator.run_and_read(session, &[input], &path);
            let ToolOutput { data, messages } = output.map_err(|error| self.parent.explain_failure(error))?;
            // The compilers also print their progress, once for each image.
            let warnings =
                messages.split_inclusive('\n').filter(|line| line.to_lowercase().contains("warning"));
            result.messages.extend(warnings);
            (result.data, input) = (data, path);
        }
        session.report.lock_record().counts.linked_images += 1;
        let compression =
            commands.wrapping.compression.filter(|options| result.data.len() > options.threshold);
        if let Some(compression) = compression {
            result.data = sycl::compress(&result.data, compression.zstd_level)?;
        }
        Ok(Translation { output: result, is_compressed: compression.is_some() })
    }
}
