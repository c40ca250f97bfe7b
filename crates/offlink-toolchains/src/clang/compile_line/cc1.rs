//! A job of the compiler that reads the user's source. Its diagnostics are held back, to be printed in the driver's order.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use offlink_core::{CompileFailed, Fingerprint, Job, JobDescription, Session, ToolFailed};
use offlink_jobs::process::Command;
use serde::{Deserialize, Serialize};

use crate::driver_jobs::find_option_value;

/// Until a run has been measured, it is taken to need this much, as it does with a GPU library's headers.
const ESTIMATED_MEGABYTES: u64 = 400;

pub struct SourceJob(pub Command);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceJobOutput {
    raw_status: i32,
    messages: Vec<u8>,
}

impl SourceJobOutput {
    pub fn is_success(&self) -> bool {
        self.raw_status == 0
    }

    /// Prints the diagnostics, and fails if the job did.
    pub fn report(&self) -> Result<()> {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), &self.messages);
        let status = ExitStatus::from_raw(self.raw_status);
        match status.code() {
            Some(0) => Ok(()),
            Some(1) => bail!(CompileFailed),
            _ => bail!(ToolFailed { tool: "clang".to_owned(), status }),
        }
    }
}

impl Job for SourceJob {
    type Output = SourceJobOutput;
    const ACTIVITY: &'static str = "compiling source";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::create_incomplete(&self.0)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let get_value =
            |name| find_option_value(&self.0, name).map_or_default(|value| value.to_string_lossy());
        let label = format!("{} for {}", get_value("-main-file-name"), get_value("-target-cpu"));
        JobDescription::new(label, [], 1, [ESTIMATED_MEGABYTES, 0])
    }

    fn run_job(&self, session: &Session) -> Result<SourceJobOutput> {
        let (status, messages) = session.prepare_command(self.0.clone())?.capture_output()?;
        Ok(SourceJobOutput { raw_status: status.into_raw(), messages })
    }
}
