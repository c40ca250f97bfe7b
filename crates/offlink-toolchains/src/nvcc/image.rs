//! What a device link reads, and the image that it writes for one architecture.

use std::path::{Path, PathBuf};

use anyhow::Result;
use offlink_core::{CommandTemplate, ImageRecord, InputObject, Session, ToolOutput};
use offlink_formats::nvcc::HostReferences;
use offlink_jobs::key::Digest;
use serde::{Deserialize, Serialize};

use super::commands::REGISTRATION_EXTENSION;
use super::object::Module;
use super::options::NvccOptions;

/// What the images of one link have in common.
pub struct LinkContext<'a> {
    pub tools: &'a NvccOptions,
    pub modules: Vec<Module<'a>>,
    pub references: HostReferences<'a>,
    /// Such an object does not say what it names, so `nvlink` keeps every kernel and variable.
    pub has_host_objects: bool,
    /// The archive of the device runtime.
    pub runtime: Option<&'a Path>,
    /// Covers all that `nvlink` reads of the inputs.
    pub digest: Digest,
}

impl<'a> LinkContext<'a> {
    pub fn list_objects(&self) -> Vec<&'a InputObject<'a>> {
        self.modules.iter().map(|module| module.object).collect()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Image {
    pub output: ToolOutput,
    /// The C source that lists its modules.
    pub registration: String,
    pub record: ImageRecord,
}

pub fn run_nvlink(session: &Session, nvlink: &CommandTemplate, inputs: &[PathBuf]) -> Result<Image> {
    session.report.lock_record().counts.linked_images += 1;
    let path = session.create_temporary_path("cubin");
    let output = nvlink.run_and_read(session, inputs, &path)?;
    let registration = path.with_added_extension(REGISTRATION_EXTENSION);
    let registration = registration.exists().then(|| fs_err::read_to_string(&registration)).transpose()?;
    Ok(Image { output, registration: registration.unwrap_or_default(), record: ImageRecord::default() })
}
