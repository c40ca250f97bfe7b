//! Clang's offload bundles: the sections of a bundle-driver HIP object, and the fat binary that the
//! HIP runtime loads.

use anyhow::{Result, bail, ensure};
use md5::{Digest, Md5};

use crate::bytes::{Fields, pad_to};
use crate::compression::Method;
use crate::target::Language;

/// The prefix of a fat binary, and of the name of each bundle section in an object.
pub const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &str = "CCOB";

/// Page alignment, because the runtime maps code objects directly from the file.
pub const ALIGNMENT: usize = 4096;

/// The name of a bundle entry, such as `hip-amdgcn-amd-amdhsa--gfx90a:xnack+`.
#[derive(Debug, PartialEq)]
pub struct EntryId<'data> {
    pub kind: &'data str,
    pub triple: &'data str,
    pub architecture: &'data str,
}

impl<'data> EntryId<'data> {
    /// The triple has three or four components, depending on the clang version.
    pub fn parse(id: &'data str) -> Self {
        let (kind, rest) = id.split_once('-').unwrap_or((id, ""));
        let after_triple = rest.find("-unknown-unknown-").map(|index| index + "-unknown-unknown".len());
        let start = ["-gfx", "-sm_", "-amdgcnspirv"]
            .iter()
            .find_map(|processor| rest.find(processor))
            .or(after_triple);
        let (triple, architecture) = start.map_or((rest, ""), |index| (&rest[..index], &rest[index + 1..]));
        let triple = triple.trim_end_matches("-unknown").trim_end_matches('-');
        Self { kind, triple, architecture: architecture.trim_start_matches('-') }
    }

    pub fn is_host(&self) -> bool {
        self.kind == "host"
    }

    pub fn language(&self) -> Option<Language> {
        match self.kind {
            "hip" | "hipv4" => Some(Language::Hip),
            "sycl" => Some(Language::Sycl),
            "openmp" => Some(Language::OpenMp),
            _ => None,
        }
    }
}

pub fn has_magic(data: &[u8]) -> bool {
    [MAGIC, COMPRESSED_MAGIC].iter().any(|magic| data.starts_with(magic.as_bytes()))
}

/// Each entry's id and contents.
pub type Entries<'data> = Vec<(&'data str, &'data [u8])>;

/// Returns the entries and the size of the bundle at the start of `data`.
pub fn read(data: &[u8]) -> Result<(Entries<'_>, usize)> {
    ensure!(data.starts_with(MAGIC.as_bytes()), "invalid magic number");
    let (mut entries, mut offset, mut end) = (Vec::new(), MAGIC.len() as u64 + 8, 0);
    for _ in 0..data.integer(MAGIC.len() as u64, 8)? {
        let (start, id) = (data.integer(offset, 8)?, data.range(offset + 24, data.integer(offset + 16, 8)?)?);
        let contents = data.range(start, data.integer(offset + 8, 8)?)?;
        entries.push((str::from_utf8(id)?, contents));
        offset += 24 + id.len() as u64;
        end = end.max(start as usize + contents.len());
    }
    Ok((entries, end.max(offset as usize)))
}

pub struct Compressed<'data> {
    pub method: Method,
    pub stored: &'data [u8],
    pub uncompressed_size: u64,
    /// The compressed size, including the header.
    pub size: usize,
}

pub fn read_compressed(data: &[u8]) -> Result<Compressed<'_>> {
    let method = match data.integer(6, 2)? {
        0 => Method::Zlib,
        1 => Method::Zstd,
        method => bail!("unsupported compression method {method}"),
    };
    // Version 1 has no total size field, so it extends to the end of `data`.
    let (size, uncompressed_size, header_size) = match data.integer(4, 2)? {
        1 => (data.len() as u64, data.integer(8, 4)?, 20),
        2 => (data.integer(8, 4)?, data.integer(12, 4)?, 24),
        3 => (data.integer(8, 8)?, data.integer(16, 8)?, 32),
        version => bail!("unsupported compressed bundle version {version}, expected 1 to 3"),
    };
    ensure!(size >= header_size, "bundle size {size} is less than the header size {header_size}");
    let stored = data.range(header_size, size - header_size)?;
    Ok(Compressed { method, stored, uncompressed_size, size: size as usize })
}

/// Serializes `(entry id, code object)` pairs after the empty host entry that the format requires.
pub fn write(images: &[(String, &[u8])]) -> Vec<u8> {
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..]);
    let entries = || std::iter::once(&host).chain(images);
    let mut bundle = MAGIC.as_bytes().to_vec();
    bundle.extend((entries().count() as u64).to_le_bytes());
    let mut offset = bundle.len() + entries().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, image) in entries() {
        offset = offset.next_multiple_of(ALIGNMENT);
        bundle.extend([offset, image.len(), id.len()].iter().flat_map(|&field| (field as u64).to_le_bytes()));
        bundle.extend(id.as_bytes());
        offset += image.len();
    }
    for (_, image) in entries() {
        pad_to(&mut bundle, ALIGNMENT);
        bundle.extend(*image);
    }
    bundle
}

/// Compresses `bundle` with zstd. Version 2 is the most widely supported, but has 32-bit sizes, so
/// version 3 is written for bundles of 2 GiB or more.
pub fn compress(bundle: &[u8], level: i32) -> Result<Vec<u8>> {
    const METHOD_ZSTD: u16 = 1;
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    // Code objects for similar processors have identical content megabytes apart.
    compressor.long_distance_matching(true)?;
    let compressed = compressor.compress(bundle)?;
    let (version, size_width) = if bundle.len() < 1 << 31 { (2u16, 4) } else { (3, 8) };
    let total_size = 16 + 2 * size_width + compressed.len();
    Ok([
        COMPRESSED_MAGIC.as_bytes(),
        &version.to_le_bytes(),
        &METHOD_ZSTD.to_le_bytes(),
        &(total_size as u64).to_le_bytes()[..size_width],
        &(bundle.len() as u64).to_le_bytes()[..size_width],
        &Md5::digest(bundle)[..8],
        &compressed,
    ]
    .concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bundle_round_trips_through_compression() {
        let bundle = write(&[("hip-a".to_owned(), b"first"), ("hip-b".to_owned(), b"second")]);
        let compressed = compress(&bundle, 3).unwrap();
        let Compressed { method, stored, uncompressed_size, size } = read_compressed(&compressed).unwrap();
        assert_eq!(method.decompress(stored, Some(uncompressed_size)).unwrap(), bundle);
        assert_eq!(size, compressed.len());
        let (entries, size) = read(&bundle).unwrap();
        assert_eq!(entries[1..], [("hip-a", &b"first"[..]), ("hip-b", b"second")]);
        assert_eq!(size, bundle.len());
    }

    #[test]
    fn entry_id_parses_with_any_environment_component() {
        let expected =
            EntryId { kind: "hip", triple: "amdgcn-amd-amdhsa", architecture: "gfx9-generic:xnack-" };
        for environment in ["", "-", "-unknown"] {
            let id = format!("hip-amdgcn-amd-amdhsa{environment}-gfx9-generic:xnack-");
            assert_eq!(EntryId::parse(&id), expected);
        }
    }
}
