//! Bounds-checked little-endian fields.

use anyhow::{Context, Result};

pub(crate) trait Fields {
    fn range(&self, offset: u64, size: u64) -> Result<&[u8]>;

    /// The NUL-terminated string at `offset`.
    fn c_string(&self, offset: u64) -> Result<&[u8]>;

    /// The unsigned integer of `size` bytes at `offset`.
    fn integer(&self, offset: u64, size: u64) -> Result<u64> {
        let bytes = self.range(offset, size)?.iter().rev();
        Ok(bytes.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

impl Fields for [u8] {
    fn range(&self, offset: u64, size: u64) -> Result<&[u8]> {
        let end = offset.saturating_add(size);
        self.get(offset as usize..end as usize).with_context(|| {
            format!("{size} bytes at offset {offset:#x} exceed the buffer size {:#x}", self.len())
        })
    }

    fn c_string(&self, offset: u64) -> Result<&[u8]> {
        let rest = self.get(offset as usize..).unwrap_or_default();
        let end = memchr::memchr(0, rest);
        Ok(&rest[..end.with_context(|| format!("unterminated string at offset {offset:#x}"))?])
    }
}

pub(crate) fn pad_to(bytes: &mut Vec<u8>, alignment: usize) {
    bytes.resize(bytes.len().next_multiple_of(alignment), 0);
}
