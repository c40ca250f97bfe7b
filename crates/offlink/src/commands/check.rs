use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use offlink_inspect::check::{Findings, check_program};

use super::output::escape_controls;

/// Verify that a program's host and device code are consistent, whichever linker produced it
#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if it passes, 1 if not, and 2 if it cannot be read.\n\n\
                        Example:\n  offlink check --arch gfx90a:xnack- app")]
pub struct Options {
    /// Programs or shared libraries
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Check that it can run on this GPU, such as sm_90 or gfx90a:xnack+
    #[arg(long, value_name = "GPU")]
    arch: Option<String>,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<bool> {
        let mut all_passed = true;
        for file in &self.files {
            let Findings { image_count, entry_count, errors, warnings } =
                check_program(file, self.arch.as_deref())?;
            all_passed &= errors.is_empty();
            let summary = errors.is_empty().then(|| match (entry_count, image_count) {
                (0, 0) => "nothing to check: it has no device code".to_owned(),
                (0, _) => format!(
                    "nothing to check: no table or symbol says what its {image_count} images must define"
                ),
                _ => format!("passed: {entry_count} entries, {image_count} images"),
            });
            let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
            for message in errors.into_iter().chain(warnings).chain(summary) {
                writeln!(out, "{}", escape_controls(&format!("{}: {message}", file.display())))?;
            }
        }
        Ok(all_passed)
    }
}
