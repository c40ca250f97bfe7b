//! nvcc's device link, from the objects to the files that its later jobs read.

use std::iter::zip;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use offlink_core::registration::RegistrationWriter;
use offlink_core::{
    DeviceImages, DeviceLinkInput, DeviceLinkOutput, DeviceLinker, Diagnostic, Session, build_images,
};
use offlink_formats::nvcc::{self, HostReferences};
use offlink_formats::target::Language;
use offlink_jobs::key::key;

use super::image::{Image, LinkContext};
use super::link::ImageJob;
use super::object::{Module, is_relocatable_module, is_runtime_member};
use super::options::{NvccOptions, NvlinkArguments, TOOLCHAIN_NAME};
use super::verify::verify_images;

impl DeviceLinker for NvccOptions {
    fn serialize_options(&self) -> Result<(&'static str, Vec<u8>)> {
        Ok((TOOLCHAIN_NAME, postcard::to_vec(self)?))
    }

    /// nvcc's own stub registers the images.
    fn list_runtime_symbols(&self, _: Language) -> Option<[&'static str; 2]> {
        None
    }

    fn link_device_code<'s>(
        &'s self,
        session: &'s Session,
        input: &DeviceLinkInput,
    ) -> Result<Option<DeviceLinkOutput<'s>>> {
        let (objects, others): (Vec<_>, Vec<_>) =
            input.inputs.objects.iter().partition(|object| is_relocatable_module(object));
        let (runtime_objects, host_objects): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|object| is_runtime_member(object));
        let mut references = HostReferences::default();
        let modules: Vec<_> =
            objects.into_iter().map(|object| Module::read(object, &mut references)).try_collect()?;
        let runtime_modules =
            runtime_objects.into_iter().map(|object| Module::read(object, &mut HostReferences::default()));
        let runtime_modules: Vec<_> = runtime_modules.try_collect()?;
        let digests = modules.iter().chain(&runtime_modules).map(|module| module.digest).collect_vec();
        let runtime = input
            .inputs
            .files
            .iter()
            .map(|file| &*file.path)
            .find(|path| path.ends_with(nvcc::RUNTIME_LIBRARY));
        let host_names = host_objects.iter().map(|object| &object.name).collect_vec();
        let (digest, has_host_objects) =
            (key("nvcc inputs", &(digests, &references, host_names)), !host_objects.is_empty());
        let context = LinkContext { tools: self, modules, references, has_host_objects, runtime, digest };

        let jobs: Vec<_> =
            self.links.iter().map(|link| ImageJob::new(session, &context, link)).try_collect()?;
        let images = zip(&self.links, build_images(session, &jobs)?).collect_vec();
        let messages = images.iter().map(|(_, image)| Diagnostic::ToolOutput(image.output.messages.clone()));
        let diagnostics = messages
            .chain(session.report.time_stage("verify", || verify_images(&context, &images))?)
            .collect();
        Ok(Some(DeviceLinkOutput {
            images: Box::new(NvccImages(images)),
            depends_on_load_order: false,
            diagnostics,
        }))
    }
}

struct NvccImages<'a>(Vec<(&'a NvlinkArguments, Image)>);

impl DeviceImages for NvccImages<'_> {
    fn write_registration<'a>(&'a self, _: &DeviceLinkInput, _: &mut RegistrationWriter<'a>) -> Result<()> {
        unreachable!("the product of nvcc's link is its images")
    }

    fn write_images(&self, _: &Session, _: &Path) -> Result<()> {
        // All architectures name one file, and the stock link keeps that of the first.
        for (link, image) in self.0.iter().rev() {
            fs_err::write(&link.output, &image.output.data)?;
            link.registration_file.iter().try_for_each(|path| fs_err::write(path, &image.registration))?;
        }
        Ok(())
    }
}
