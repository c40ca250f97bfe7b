use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use offlink_jobs::process::Command;

use super::output::escape_controls;
use crate::saved_link::unpack_link;

/// Unpack a link that OFFLINK_SAVE_LINK has saved, and show or run its command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  OFFLINK_SAVE_LINK=bug.tar.zst make app\n  \
                        offlink replay bug.tar.zst -o bug --run")]
pub struct Options {
    archive: PathBuf,
    /// The directory to unpack it in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Run the command. It can be any program, so read it first unless you trust the archive's author
    #[arg(long)]
    run: bool,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let (directory, command) =
            unpack_link(&self.archive, &self.output).with_context(|| self.archive.display().to_string())?;
        let variables = command.environment.iter().filter_map(|(name, value)| {
            Some(OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_deref()?]))
        });
        let env = Command::new("env").arg("-C").arg(&directory).args(variables);
        writeln!(
            out,
            "{}",
            escape_controls(&env.arg(&command.program).args(&command.arguments).to_string())
        )?;
        if self.run {
            out.flush()?;
            std::env::set_current_dir(directory)?;
            match command.without_variable("OFFLINK_SAVE_LINK").exec()? {}
        }
        Ok(())
    }
}
