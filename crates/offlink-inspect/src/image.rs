//! A device image with its target and location, in stored and in decompressed form.

use std::borrow::Cow;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use object::elf::EM_AMDGPU;
use offlink_formats::bundle::{self, EntryId};
use offlink_formats::compression::Method;
use offlink_formats::elf::Elf;
use offlink_formats::target::Language;
use offlink_formats::{amdgpu_metadata, bitcode, gcc, spirv};

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Elf,
    Bitcode,
    Ptx,
    Spirv,
    GccIr,
    Unknown,
}

#[derive(Clone, Default)]
pub struct Image<'data> {
    /// `None` if the file does not record it.
    pub language: Option<Language>,
    pub triple: String,
    pub architecture: String,
    pub section: String,
    /// Identifies the fat binary. A runtime selects among the images of one group.
    pub group: usize,
    pub compression: Option<Method>,
    /// Images that are compressed together each have a proportional share of the compressed size.
    pub stored_size: u64,
    pub data: Cow<'data, [u8]>,
    pub table: Option<ImageTable>,
}

/// The symbol names that a GCC or SYCL image descriptor registers with the runtime.
#[derive(Clone)]
pub struct ImageTable {
    pub kernels: Vec<Vec<u8>>,
    /// For SYCL, only those that have `device_image_scope`.
    pub variables: Vec<Vec<u8>>,
    /// The functions that the SYCL runtime resolves from other images.
    pub imports: Vec<Vec<u8>>,
}

impl<'data> Image<'data> {
    /// Wraps an AMDGPU code object or a cubin that has no container.
    pub(crate) fn from_device_elf(elf: &Elf<'data>) -> Self {
        let (triple, architecture) = match elf.machine() {
            EM_AMDGPU => ("amdgcn-amd-amdhsa", amdgpu_metadata::read_architecture(elf)),
            // ABI version 8 moved the SM number to the second byte of `e_flags`.
            _ => ("nvptx64-nvidia-cuda", format!("sm_{}", elf.data[if elf.data[8] >= 8 { 49 } else { 48 }])),
        };
        Self { triple: triple.to_owned(), architecture, data: elf.data.into(), ..Self::default() }
    }

    /// Returns a copy with the language and target of the bundle entry `id`, or `None` for the host entry.
    pub(crate) fn with_bundle_id(&self, id: &str) -> Option<Self> {
        let id = Some(EntryId::parse(id)).filter(|id| !id.is_host())?;
        let (triple, architecture) = (id.triple.to_owned(), id.architecture.to_owned());
        Some(Self { language: id.language(), triple, architecture, ..self.clone() })
    }

    /// The architecture, or the first component of the triple if the image has none.
    pub fn target(&self) -> &str {
        let device = self.triple.split('-').next().unwrap_or_default();
        if self.architecture.is_empty() { device } else { &self.architecture }
    }

    pub fn format(&self) -> Format {
        match &*self.data {
            _ if self.section == gcc::IR_PREFIX => Format::GccIr,
            // Intel's CPU container starts with the ELF magic number, but has a different `EI_VERSION`.
            data if Elf::is_supported(data) && data.get(6) == Some(&1) => Format::Elf,
            data if data.starts_with(bitcode::MAGIC) => Format::Bitcode,
            data if data.starts_with(spirv::MAGIC) => Format::Spirv,
            data if data[..data.len().min(4096)].contains_str(".version") => Format::Ptx,
            _ => Format::Unknown,
        }
    }

    /// The size of the device code. For GCC's IR, `data` is the entire host object, so only IR sections count.
    pub fn size(&self) -> u64 {
        let elf = Elf::parse(&self.data).ok().filter(|_| self.format() == Format::GccIr);
        let Some(elf) = elf else { return self.data.len() as u64 };
        let sections = elf.sections().filter(|section| section.name.starts_with_str(gcc::IR_PREFIX));
        sections.map(|section| section.size()).fold(0, u64::saturating_add)
    }

    /// Returns `None` unless the format is [`Format::Elf`].
    pub(crate) fn parse_elf(&self) -> Result<Option<Elf<'_>>> {
        (self.format() == Format::Elf)
            .then(|| Elf::parse(&self.data).context("malformed ELF file"))
            .transpose()
    }
}

/// An image as it is stored in the file. It may be compressed, or be a compressed bundle of images.
pub(crate) struct StoredImage<'data> {
    image: Image<'data>,
    /// `Some` if the container records it.
    uncompressed_size: Option<u64>,
}

impl<'data> From<Image<'data>> for StoredImage<'data> {
    fn from(image: Image<'data>) -> Self {
        Self::new(image, None)
    }
}

impl<'data> StoredImage<'data> {
    pub fn new(image: Image<'data>, uncompressed_size: Option<u64>) -> Self {
        Self { image: Image { stored_size: image.data.len() as u64, ..image }, uncompressed_size }
    }

    /// Returns the decompressed images that satisfy `is_selected`.
    pub fn unpack(&self, is_selected: impl Fn(&Image) -> bool) -> Result<Vec<Image<'data>>> {
        let stored = &self.image;
        let is_bundle = stored.triple.is_empty() && stored.compression.is_some();
        if !is_bundle && !is_selected(stored) {
            return Ok(Vec::new());
        }
        let Some(method) = stored.compression else { return Ok(vec![stored.clone()]) };
        let data = method.decompress(&stored.data, self.uncompressed_size);
        let data = data.with_context(|| format!("in {}", stored.section))?;
        if !is_bundle {
            return Ok(vec![Image { data: data.into(), ..stored.clone() }]);
        }
        let (entries, _) = bundle::read(&data)?;
        let total_size = entries.iter().map(|(_, data)| data.len() as u128).sum::<u128>().max(1);
        let images = entries.into_iter().filter_map(|(id, data)| {
            let stored_size = (u128::from(stored.stored_size) * data.len() as u128 / total_size) as u64;
            let image = stored.with_bundle_id(id).filter(|image| is_selected(image))?;
            Some(Image { data: data.to_vec().into(), stored_size, ..image })
        });
        Ok(images.collect())
    }
}
