//! Registers clang's images with their runtimes.
//!
//! offlink writes its own tables, so that a dead kernel can be left out and entries of any layout can be registered in
//! the one that the runtime expects. A kernel's handle may be a static symbol, which no other object can name. The
//! compiler's entry for it is always a global one, though, so the constructor fetches each address from there, through
//! a directory of pointers to those entries.

mod entries;
mod gpu_runtime;
mod openmp;

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use offlink_core::registration::RegistrationWriter;
use offlink_core::{DeviceImages, DeviceLinkInput, ImageTarget, Liveness, OutputKind, Session, unsupported};
use offlink_formats::note;
use offlink_formats::target::Language;

use super::link::Image;
use super::options::ClangOptions;
use crate::fat_binary::{pack_cuda_fat_binary, pack_hip_bundle};

type TargetImage = (ImageTarget, Image);

pub struct ClangImages<'a> {
    pub options: &'a ClangOptions,
    pub images: Vec<TargetImage>,
    /// The architecture and the text of each PTX module for CUDA's fat binary.
    pub ptx_images: Vec<(String, Vec<u8>)>,
    pub liveness: Liveness,
}

impl DeviceImages for ClangImages<'_> {
    fn write_registration<'a>(
        &'a self,
        input: &DeviceLinkInput,
        writer: &mut RegistrationWriter<'a>,
    ) -> Result<()> {
        let entries = entries::collect_entries(&input.list_device_objects())?;
        let dead_symbols = &self.liveness.dead_symbols;
        let entries = entries::check_entries(entries, &self.images, dead_symbols, &mut writer.diagnostics)?;
        let release = self.options.installation.release();
        let layout = release.entry_layout;
        for language in self.list_languages() {
            let mut images = self.images.iter().collect_vec();
            images.retain(|(image, _)| image.languages.contains(&language));
            // libomptarget goes by position, so sm_86 must take precedence over sm_80.
            images.sort_by_key(|(image, _)| Reverse(image.target.architecture()));
            if language == Language::OpenMp && release.loads_last_image {
                images.reverse();
            }
            let mut entries = entries.clone();
            entries.retain(|table_entry| table_entry.entry.attributes.language == language);
            writer.note_tables.extend(images.iter().map(|(image, _)| note::Table {
                language,
                layout: layout as u16,
                entry_count: entries.len() as u32,
                triple: image.triple.clone(),
                architecture: image.target.architecture(),
            }));
            if language == Language::OpenMp {
                let is_relocatable = input.arguments.output_kind == OutputKind::Relocatable;
                openmp::register_images(writer, &images, entries, layout, is_relocatable)?;
            } else {
                let fat_binary = self.pack_images(writer.session, language, &images)?;
                gpu_runtime::register_fat_binary(writer, language, fat_binary, &entries, input.inputs)?;
            }
        }
        Ok(())
    }

    fn liveness(&self) -> Option<&Liveness> {
        Some(&self.liveness)
    }

    fn write_images(&self, session: &Session, output: &Path) -> Result<()> {
        let language = self.list_languages().exactly_one().ok();
        let language = language.context("a fat binary needs device code of one language")?;
        Ok(fs_err::write(output, self.pack_images(session, language, &self.images.iter().collect_vec())?)?)
    }
}

impl ClangImages<'_> {
    fn list_languages(&self) -> impl Iterator<Item = Language> {
        self.images.iter().flat_map(|(image, _)| &image.languages).copied().sorted().dedup()
    }

    fn pack_images(&self, session: &Session, language: Language, images: &[&TargetImage]) -> Result<Vec<u8>> {
        let images = images.iter().map(|(image, code)| (image.target.architecture(), &code.data[..]));
        let mut images = images.collect_vec();
        let kind = if self.options.bundle_links.is_empty() { "hip" } else { "hipv4" };
        match language {
            Language::Hip if self.options.omits_bundle => Ok(images[0].1.to_vec()),
            Language::Hip => pack_hip_bundle(session, &images, kind, self.options.zstd_level),
            Language::Cuda => {
                images.extend(self.ptx_images.iter().map(|(name, text)| (name.clone(), &text[..])));
                pack_cuda_fat_binary(session, &images, self.options.cuda_path.as_deref())
            }
            _ => Err(unsupported!("{language} has no fat binary")),
        }
    }
}
