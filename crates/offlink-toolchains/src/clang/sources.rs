//! A target's bitcode modules as summaries and, only when a unit must be compiled, as text.

use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use offlink_core::{DeviceModule, Fingerprint, Job, JobDescription, RdcMode, Session};
use offlink_ir::{Module, Summary};
use offlink_jobs::key::Digest;
use offlink_jobs::mapping::Mapping;
use offlink_jobs::scheduler::ResourceEstimate;
use serde_bytes::ByteBuf;

use super::codegen::{IrText, SMALL_MODULE_SIZE};
use super::image_inputs::ImageInputs;

pub struct Source<'a> {
    pub module: &'a DeviceModule<'a>,
    image: &'a ImageInputs<'a>,
    digest: Digest,
    text: OnceLock<Result<ParsedText>>,
}

self_cell::self_cell!(
    struct ParsedText {
        owner: IrText,
        #[covariant]
        dependent: Module,
    }
);

impl<'a> Source<'a> {
    /// Returns the modules that may be partitioned.
    pub fn list_all(image: &'a ImageInputs) -> Vec<Self> {
        let rdc_mode = image.context.session.settings.rdc_mode;
        let has_whole_program_option = !image.commands.codegen.whole_program_options.is_empty();
        let may_partition = rdc_mode != RdcMode::On && !image.has_forced_library && !has_whole_program_option;
        let modules = image.symbols.modules.iter().zip(&image.module_digests);
        let bitcode = modules.filter(|(module, _)| may_partition && module.is_bitcode());
        bitcode.map(|(module, &digest)| Self { module, image, digest, text: OnceLock::new() }).collect()
    }

    pub fn parse_text(&self) -> Result<&Module<'_>> {
        let parse = || ParsedText::try_new(self.disassemble()?, |text| Module::parse(str::from_utf8(text)?));
        let text = self.text.get_or_init(parse).as_ref().map(ParsedText::borrow_dependent);
        let name = self.module.name;
        text.map_err(|error| anyhow!("{name}: this toolchain cannot read its device code: {error:#}"))
    }

    pub fn release_text_pages(&self) {
        if let Some(Ok(text)) = self.text.get()
            && let IrText::Mapped(mapping) = text.borrow_owner()
        {
            mapping.release_pages();
        }
    }

    fn disassemble(&self) -> Result<IrText> {
        let Self { module, image, digest, .. } = self;
        let disassemble = || image.generator.disassemble_bitcode(module.data);
        if module.is_in_host_link() {
            return disassemble();
        }
        // Edits do not change a library, such as OpenMP's runtime, and each of them needs its text.
        let key = Fingerprint::combine("library text", [image.disassembler_fingerprint], digest);
        let session = image.context.session;
        let text = session.get_or_compute(key, [module.object], || Ok(ByteBuf::from(&*disassemble()?)))?;
        Mapping::open(&session.write_temporary_file("input.ll", &text)?).map(IrText::Mapped)
    }
}

impl Job for Source<'_> {
    type Output = Summary;
    const ACTIVITY: &'static str = "reading device code";

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::combine("summary", [self.image.disassembler_fingerprint], &self.digest)
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let DeviceModule { name, object, data, .. } = *self.module;
        let mut description = JobDescription::new(name.to_owned(), [object], data.len() as u64, [80, 20]);
        if data.len() < SMALL_MODULE_SIZE {
            description.estimate = ResourceEstimate::TRIVIAL;
        }
        description
    }

    fn run_job(&self, _: &Session) -> Result<Summary> {
        Ok(Summary::from_module(self.parse_text()?, self.digest)).inspect(|_| self.release_text_pages())
    }
}
