//! NVIDIA's fat binaries. The format is undocumented; this reads the output of CUDA 11 to 13.

use anyhow::{Result, ensure};

use crate::bytes::Fields;
use crate::compression::Method;

pub const MAGIC: &[u8] = b"\x50\xed\x55\xba";

const MIN_HEADER_SIZE: u64 = 48;

pub struct Entry<'data> {
    /// Such as `sm_90a`, or `compute_80` for PTX and `lto_80` for NVVM IR.
    pub architecture: String,
    pub stored: &'data [u8],
    /// The method and the uncompressed size.
    pub compression: Option<(Method, u64)>,
    /// Those that the compile recorded for the link.
    pub options: &'data [u8],
}

impl Entry<'_> {
    pub fn is_lto(&self) -> bool {
        self.architecture.starts_with("lto_")
    }
}

/// Returns the entries and the size of the fat binary at the start of `data`.
pub fn read(data: &[u8]) -> Result<(Vec<Entry<'_>>, usize)> {
    ensure!(data.starts_with(MAGIC), "invalid magic number");
    let (header_size, size) = (data.integer(6, 2)?.max(16), data.integer(8, 8)?);
    let mut rest = data.range(header_size, size)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header = rest.range(0, rest.integer(4, 4)?)?;
        ensure!(header.len() as u64 >= MIN_HEADER_SIZE, "truncated entry header of {} bytes", header.len());
        let padded = rest.range(header.len() as u64, header.integer(8, 8)?)?;
        let flags = header.integer(40, 8)?;
        let methods = [(0x1000, Method::Zlib), (0x2000, Method::Lz4), (0x8000, Method::Zstd)];
        let method = methods.into_iter().find_map(|(flag, method)| (flags & flag != 0).then_some(method));
        // Only NVVM can read its IR, whatever the flags say.
        let (kind, method) = match header.integer(0, 2)? {
            1 => ("compute", method),
            8 => ("lto", None),
            _ => ("sm", method),
        };
        // The header has the offset of a pair, which is the offset and the length of the options.
        let read_options =
            |pair| header.range(header.integer(pair, 4).ok()?, header.integer(pair + 4, 4).ok()?).ok();
        let options =
            Some(header.integer(20, 4)?).filter(|&pair| pair != 0).and_then(read_options).unwrap_or_default();
        let variants = [(0x10_0000, "a"), (0x20_0000, "f")];
        let variant = variants.iter().find(|(flag, _)| flags & flag != 0).map_or("", |(_, suffix)| suffix);
        entries.push(Entry {
            architecture: format!("{kind}_{}{variant}", header.integer(28, 4)?),
            stored: if method.is_some() { padded.range(0, header.integer(16, 4)?)? } else { padded },
            compression: method.map(|method| header.integer(56, 8).map(|size| (method, size))).transpose()?,
            options,
        });
        rest = &rest[header.len() + padded.len()..];
    }
    Ok((entries, (header_size + size) as usize))
}
