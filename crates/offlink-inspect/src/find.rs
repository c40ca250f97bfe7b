//! Finds the images in a file, in any of the supported container formats.

use anyhow::{Context, Result};
use bstr::ByteSlice;
use object::elf::{EM_AMDGPU, SHF_ALLOC};
use offlink_formats::elf::Elf;
use offlink_formats::instructions::EM_CUDA;
use offlink_formats::target::Language;
use offlink_formats::{bitcode, bundle, container, fatbin, gcc, nvcc, spirv};
use offlink_jobs::arena::Arena;

use crate::image::{Image, StoredImage};
use crate::{libgomp, libsycl};

pub fn find_images<'data>(arena: &'data Arena, data: &'data [u8]) -> Result<Vec<StoredImage<'data>>> {
    let mut finder = Finder::default();
    if Elf::is_supported(data) {
        finder.scan_elf(&Elf::parse(data).context("malformed ELF file")?)?;
    } else if data.starts_with(bitcode::MAGIC) {
        for section in bitcode::read_embedded_objects(data)? {
            finder.scan_containers(arena.store_bytes(section), container::SECTION)?;
        }
    } else if data.starts_with(container::MAGIC) {
        finder.scan_containers(data, "")?;
    } else if data.starts_with(fatbin::MAGIC) || bundle::has_magic(data) {
        finder.scan_fat_binaries(data, "")?;
    } else if data.starts_with(spirv::MAGIC) {
        finder.images.push(Image { triple: "spir64".into(), data: data.into(), ..Image::default() }.into());
    }
    Ok(finder.images)
}

#[derive(Default)]
struct Finder<'data> {
    images: Vec<StoredImage<'data>>,
    group_count: usize,
}

impl<'data> Finder<'data> {
    /// Returns a template with the fields that the images of the new group share.
    fn start_group(&mut self, section: &str) -> Image<'data> {
        self.group_count += 1;
        Image { section: section.to_owned(), group: self.group_count, ..Image::default() }
    }

    fn scan_elf(&mut self, elf: &Elf<'data>) -> Result<()> {
        if [EM_AMDGPU, EM_CUDA].contains(&elf.machine()) {
            self.images.push(Image::from_device_elf(elf).into());
            return Ok(());
        }
        let is_linked = !elf.is_relocatable();
        for section in elf.sections() {
            let name = section.name.to_str_lossy();
            let bundle_id = name.strip_prefix(bundle::MAGIC);
            if name.starts_with(container::SECTION) {
                self.scan_containers(elf.contents(section)?, &name)?;
            } else if [".hip_fatbin", ".nv_fatbin", nvcc::CODE_SECTION].contains(&&*name) {
                let data = elf.contents(section)?;
                self.scan_fat_binaries(data, &name).with_context(|| format!("malformed section {name}"))?;
            } else if let Some(id) = bundle_id.filter(|_| !is_linked || !section.has_flag(SHF_ALLOC)) {
                let (template, data) = (self.start_group(&name), elf.contents(section)?);
                let files = if data.starts_with(bitcode::MAGIC) { bitcode::split(data)? } else { vec![data] };
                self.add_bundle_entries(files.into_iter().map(|file| (id, file)), &template);
            } else if name.strip_prefix(gcc::IR_PREFIX) == Some(".opts") {
                let (language, template) = (Some(Language::Gomp), self.start_group(gcc::IR_PREFIX));
                self.images
                    .push(Image { language, triple: "any".into(), data: elf.data.into(), ..template }.into());
            }
        }
        if is_linked {
            self.images.extend(libsycl::find_images(elf)?);
            self.images.extend(libgomp::find_images(elf)?.into_iter().map(StoredImage::from));
        }
        Ok(())
    }

    fn scan_containers(&mut self, data: &'data [u8], section: &str) -> Result<()> {
        let template = self.start_group(section);
        let images = container::read(data)?.into_iter().map(|image| Image {
            language: Language::from_kind(image.offload_kind.into()),
            triple: image.triple.to_owned(),
            architecture: if image.architecture == "generic" { "" } else { image.architecture }.to_owned(),
            data: image.data.into(),
            ..template.clone()
        });
        self.images.extend(images.map(StoredImage::from));
        Ok(())
    }

    /// The linker concatenates the fat binaries of all objects in one section, with zero padding.
    fn scan_fat_binaries(&mut self, mut rest: &'data [u8], section: &str) -> Result<()> {
        while let Some(start) = rest.find_not_byteset([0]) {
            rest = &rest[start..];
            let template = self.start_group(section);
            let size = if rest.starts_with(fatbin::MAGIC) {
                let (entries, size) = fatbin::read(rest)?;
                for fatbin::Entry { architecture, stored, compression, .. } in entries {
                    let (compression, uncompressed_size) = compression.unzip();
                    let (language, triple) = (Some(Language::Cuda), "nvptx64-nvidia-cuda".to_owned());
                    let data = stored.into();
                    let image =
                        Image { language, triple, architecture, compression, data, ..template.clone() };
                    self.images.push(StoredImage::new(image, uncompressed_size));
                }
                size
            } else if rest.starts_with_str(bundle::COMPRESSED_MAGIC) {
                let bundle = bundle::read_compressed(rest)?;
                let image =
                    Image { data: bundle.stored.into(), compression: Some(bundle.method), ..template };
                self.images.push(StoredImage::new(image, Some(bundle.uncompressed_size)));
                bundle.size
            } else {
                let (entries, size) = bundle::read(rest)?;
                self.add_bundle_entries(entries.into_iter(), &template);
                size
            };
            rest = &rest[size..];
        }
        Ok(())
    }

    fn add_bundle_entries<'id>(
        &mut self,
        entries: impl Iterator<Item = (&'id str, &'data [u8])>,
        template: &Image<'data>,
    ) {
        for (id, data) in entries {
            self.images
                .extend(template.with_bundle_id(id).map(|image| Image { data: data.into(), ..image }.into()));
        }
    }
}
