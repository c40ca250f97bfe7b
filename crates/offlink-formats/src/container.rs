//! LLVM's `OffloadBinary`: device images with key-value metadata for their language and target.
//!
//! Version 1 (up to clang 22) contains one image. Version 2 (clang 23) contains several and records the
//! length of each metadata value. A section is a concatenation of any number of containers.

use anyhow::{Context, Result, bail, ensure};

use crate::bytes::{Fields, pad_to};

pub const SECTION: &str = ".llvm.offloading";
pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: u64 = 32;
const RECORD_SIZE: u64 = 40;
const IMAGE_KIND_OBJECT: u16 = 1;

#[derive(Debug, Default, PartialEq)]
pub struct Image<'data> {
    /// LLVM's offload kind; see [`crate::target::Language::from_kind`].
    pub offload_kind: u16,
    pub triple: &'data str,
    pub architecture: &'data str,
    /// Code generation features, such as `+ptx87`. Only clang 19 records them here.
    pub features: &'data str,
    /// SYCL's options for the compiler and the linker of the device's back end.
    pub build_options: [&'data str; 2],
    pub data: &'data [u8],
}

pub fn read(section: &[u8]) -> Result<Vec<Image<'_>>> {
    let mut images = Vec::new();
    let mut offset = 0;
    // `ld -r` may pad between containers.
    while let Some(padding) = section[offset..].iter().position(|&byte| byte != 0) {
        offset += padding;
        let rest = &section[offset..];
        if let (true, Ok(version @ (0 | 3..))) = (rest.starts_with(MAGIC), rest.integer(4, 4)) {
            bail!(
                "unsupported offload container version {version}, expected 1 or 2; upgrade offlink, or \
                 rebuild the file with clang 19 to 23"
            );
        }
        offset += read_container(rest, &mut images)
            .with_context(|| format!("malformed offload container at offset {offset:#x} of {SECTION}"))?;
    }
    Ok(images)
}

/// Appends the images of the container at the start of `data` to `images`, and returns its size.
fn read_container<'data>(data: &'data [u8], images: &mut Vec<Image<'data>>) -> Result<usize> {
    ensure!(data.starts_with(MAGIC), "invalid magic number");
    let data = data.range(0, data.integer(8, 8)?)?;
    let (count, pair_size) = match data.integer(4, 4)? {
        1 => (1, 16),
        _ => (data.integer(24, 8)?, 24),
    };
    let records = data.range(data.integer(16, 8)?, count.saturating_mul(RECORD_SIZE))?;
    for record in records.chunks(RECORD_SIZE as usize) {
        let mut image = Image {
            offload_kind: record.integer(2, 2)? as u16,
            data: data.range(record.integer(24, 8)?, record.integer(32, 8)?)?,
            ..Image::default()
        };
        let pairs_size = record.integer(16, 8)?.saturating_mul(pair_size);
        for pair in data.range(record.integer(8, 8)?, pairs_size)?.chunks(pair_size as usize) {
            let field = match data.c_string(pair.integer(0, 8)?)? {
                b"triple" => &mut image.triple,
                b"arch" => &mut image.architecture,
                b"feature" => &mut image.features,
                b"compile-opts" => &mut image.build_options[0],
                b"link-opts" => &mut image.build_options[1],
                _ => continue,
            };
            *field = str::from_utf8(data.c_string(pair.integer(8, 8)?)?)?;
        }
        ensure!(!image.triple.is_empty(), "missing target triple");
        images.push(image);
    }
    Ok(data.len())
}

/// Serializes the header of a version 1 container, which every runtime supports. The caller appends the
/// image, padded to a multiple of 8 bytes.
pub fn write_header(image: &Image) -> Vec<u8> {
    let mut metadata = vec!["triple", image.triple, "arch", image.architecture];
    let options = ["compile-opts", "link-opts"].into_iter().zip(image.build_options);
    metadata.extend(options.filter(|(_, value)| !value.is_empty()).flat_map(<[_; 2]>::from));
    let metadata_offset = HEADER_SIZE + RECORD_SIZE;
    let strings_offset = metadata_offset + 8 * metadata.len() as u64;
    let mut strings = Vec::new();
    let append_string = |string: &&str| {
        let offset = strings_offset + strings.len() as u64;
        strings.extend(string.bytes().chain([0]));
        offset
    };
    let string_offsets: Vec<u64> = metadata.iter().map(append_string).collect();
    pad_to(&mut strings, 8);
    let image_offset = strings_offset + strings.len() as u64;
    let image_size = image.data.len() as u64;
    let total_size = image_offset + image_size.next_multiple_of(8);
    let kinds = u64::from(IMAGE_KIND_OBJECT) | u64::from(image.offload_kind) << 16;

    let header = [total_size, HEADER_SIZE, RECORD_SIZE];
    let record = [kinds, metadata_offset, metadata.len() as u64 / 2, image_offset, image_size];
    let words = header.into_iter().chain(record).chain(string_offsets).flat_map(u64::to_le_bytes);
    MAGIC.iter().copied().chain(1u32.to_le_bytes()).chain(words).chain(strings).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_round_trip_with_padding() {
        let image = |architecture, data| Image {
            offload_kind: 1,
            triple: "amdgcn-amd-amdhsa",
            architecture,
            features: "",
            build_options: ["-g", ""],
            data,
        };
        let images = [image("gfx90a", b"first"), image("", b"the second one")];
        let mut section = Vec::new();
        for image in &images {
            section.extend(write_header(image));
            section.extend(image.data);
            pad_to(&mut section, 64);
        }
        assert_eq!(read(&section).unwrap(), images);
    }

    #[test]
    fn version_2_contains_multiple_images() {
        let encode = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let container = [
            b"\x10\xff\x10\xad\x02\0\0\0".to_vec(),
            encode(&[208, 32, 2]),
            encode(&[0x4_0002, 112, 2, 200, 3]),
            encode(&[0x1_0002, 112, 1, 203, 5]),
            encode(&[160, 167, 17, 185, 190, 6]),
            b"triple\0amdgcn-amd-amdhsa\0arch\0gfx90a\0\0\0\0oneother".to_vec(),
        ]
        .concat();
        let images = read(&container).unwrap();
        let actual = images.iter().map(|image| (image.offload_kind, image.architecture, image.data));
        assert!(actual.eq([(4, "gfx90a", &b"one"[..]), (1, "", b"other")]));
    }
}
