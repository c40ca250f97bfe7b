//! The host's compile. The driver runs it last, only because it copies the finished device code into a section. So it is
//! given a placeholder and starts at once, and the section is replaced afterwards.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{Job, Session};
use offlink_formats::elf::Elf;
use offlink_formats::elf_edit::Editor;
use offlink_jobs::process::Command;

use super::cc1::SourceJob;
use super::options::remove_options;
use crate::driver_jobs::{find_option_value, find_output, list_option_values};

const PLACEHOLDER: &[u8] = b"<device code that offlink adds to this object later: 6f0c1d9a4be27358>";

/// Returns the file with the device code that `job` embeds, if it does.
pub fn find_embedded_file(job: &Command) -> Option<PathBuf> {
    let fat_binary = find_option_value(job, "-fcuda-include-gpubinary").map(OsString::as_os_str);
    fat_binary.or_else(|| list_option_values(job, "-fembed-offload-object=").next()).map(PathBuf::from)
}

/// Runs `job` beside `compile_device_code`, which writes the embedded file.
pub fn compile_host_code(
    session: &Session,
    job: &Command,
    compile_device_code: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let run_beside = |job: Command| {
        let job = SourceJob(job);
        session.scheduler.run_beside(
            job.describe_job().estimate,
            || job.run_job(session),
            compile_device_code,
        )?
    };
    let Some(embedded) = find_embedded_file(job) else { return run_beside(job.clone())?.report() };
    let (placeholder, object) =
        (session.write_temporary_file("placeholder", PLACEHOLDER)?, session.create_temporary_path("o"));
    let [old, new] = [&embedded, &placeholder].map(|path| path.as_os_str().as_bytes());
    let arguments = remove_options(job, &["-o"]).arguments.into_iter();
    let arguments = arguments.map(|word| OsString::from_vec(word.as_bytes().replace(old, new)));
    run_beside(job.with_arguments(arguments).arg("-o").arg(&object))?.report()?;

    let contents = session
        .report
        .time_stage("embed", || replace_placeholder(&fs_err::read(object)?, fs_err::read(embedded)?))?;
    let output = Path::new(find_output(job).context("the host's compile has no output")?);
    // Like the compiler, this leaves the other hard links of an old object alone.
    if output.symlink_metadata().is_ok_and(|file| file.is_file()) {
        let _ = std::fs::remove_file(output);
    }
    Ok(fs_err::write(output, contents)?)
}

/// A file with neither kernels nor variables may embed nothing.
fn replace_placeholder(object: &[u8], device_code: Vec<u8>) -> Result<Vec<u8>> {
    if !object.contains_str(PLACEHOLDER) {
        return Ok(object.to_vec());
    }
    let elf = Elf::parse(object)?;
    let sections =
        elf.sections().filter(|&section| elf.contents(section).is_ok_and(|contents| contents == PLACEHOLDER));
    let section =
        sections.exactly_one().ok().context("the section for the device code has other contents too")?;
    let mut editor = Editor::new(&elf);
    editor.replace_section(section.index, device_code);
    editor.finish()
}
