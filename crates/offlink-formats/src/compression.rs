//! Decompression of device images.

use anyhow::{Context, Result, ensure};

/// A larger declared size is rejected before any allocation.
const MAX_UNCOMPRESSED_SIZE: u64 = 16 << 30;

pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Zlib,
    Zstd,
    Lz4,
}

impl Method {
    /// `size` is the uncompressed size, or `None` if the container does not record it.
    pub fn decompress(self, data: &[u8], size: Option<u64>) -> Result<Vec<u8>> {
        let read_frame_size = || zstd::zstd_safe::get_frame_content_size(data).ok().flatten();
        let size = size.or_else(|| read_frame_size().filter(|_| self == Self::Zstd));
        let limit = size.unwrap_or(MAX_UNCOMPRESSED_SIZE);
        ensure!(limit <= MAX_UNCOMPRESSED_SIZE, "uncompressed size {limit} exceeds {MAX_UNCOMPRESSED_SIZE}");
        let mut buffer = Vec::new();
        let reservation = buffer.try_reserve_exact(size.unwrap_or(0) as usize);
        reservation.with_context(|| format!("cannot allocate {limit} bytes for decompression"))?;
        let output = match self {
            Self::Zstd => zstd::zstd_safe::decompress(&mut buffer, data).ok().map(|_| buffer),
            Self::Zlib => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, limit as usize).ok(),
            // The compression ratio of an LZ4 block is at most 255.
            Self::Lz4 if limit / 256 > data.len() as u64 => None,
            Self::Lz4 => lz4_flex::block::decompress(data, limit as usize).ok(),
        };
        let has_expected_size = |output: &Vec<u8>| size.is_none_or(|size| size == output.len() as u64);
        output.filter(has_expected_size).context("corrupt compressed data")
    }
}
