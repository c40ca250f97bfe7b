//! The whole program as one module of PTX. The driver compiles that for a later GPU, and links no modules of a fat binary.

use anyhow::Result;
use offlink_core::{Fingerprint, Job, JobDescription, Session, ToolOutput, write_numbered_files};
use offlink_formats::{bitcode, ptx};

use super::image_inputs::ImageInputs;

pub struct PtxJob<'a>(&'a ImageInputs<'a>);

impl<'a> PtxJob<'a> {
    /// The error says why LTO would not write one module.
    pub fn new(image: &'a ImageInputs<'a>) -> Result<Self, String> {
        match image.symbols.modules.iter().find(|module| bitcode::is_thin_lto(module.data)) {
            Some(module) => Err(format!("{} is for ThinLTO", module.name)),
            None if image.has_forced_library => Err("the device link names an object of its own".to_owned()),
            None => Ok(Self(image)),
        }
    }

    /// As [`Self::new`], for a module that must have all of the image's code.
    pub fn for_complete_image(image: &'a ImageInputs<'a>) -> Result<Self, String> {
        match image.symbols.modules.iter().find(|module| !module.is_bitcode()) {
            Some(module) => Err(format!("{} has no bitcode; compile it with -foffload-lto", module.name)),
            None => Self::new(image),
        }
    }
}

impl Job for PtxJob<'_> {
    type Output = ToolOutput;
    const ACTIVITY: &'static str = "generating PTX";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("ptx", [self.0.commands.fingerprint], &self.0.module_digests)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let modules = &self.0.symbols.modules;
        let cost = modules.iter().map(|module| module.data.len() as u64).sum();
        JobDescription::new(
            format!("all code for {}", self.0.target),
            modules.iter().map(|module| module.object),
            cost,
            [100, 60],
        )
    }

    fn run_job(&self, session: &Session) -> Result<ToolOutput> {
        let directory = session.create_job_directory("ptx")?;
        let files = write_numbered_files(
            &directory,
            "cubin",
            self.0.symbols.modules.iter().map(|module| module.data),
        )?;
        let output =
            self.0.commands.lto_codegen.run_and_read(session, &files, &directory.join("program.ptx"))?;
        session.remove_job_directory(&directory);
        Ok(ToolOutput { data: ptx::fix_file_attributes(output.data), ..output })
    }
}
