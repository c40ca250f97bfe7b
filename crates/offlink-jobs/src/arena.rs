//! Append-only storage for the mappings and buffers of one link, so that every phase can borrow from them.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::mapping::{LARGE_FILE_SIZE, Mapping};

#[derive(Default)]
pub struct Arena {
    mappings: boxcar::Vec<Arc<Mapping>>,
    buffers: boxcar::Vec<Vec<u8>>,
}

impl Arena {
    pub fn map_file(&self, path: &Path) -> Result<&Arc<Mapping>> {
        Ok(&self.mappings[self.mappings.push(Arc::new(Mapping::open(path)?))])
    }

    pub fn store_bytes(&self, bytes: Vec<u8>) -> &[u8] {
        &self.buffers[self.buffers.push(bytes)]
    }

    /// Releases the resident pages of every mapping. A later read faults them in again.
    pub fn release_all_pages(&self) {
        self.mappings.iter().for_each(|(_, mapping)| mapping.release_pages());
    }

    /// Releases the pages of the mapping that contains `bytes`, if there is one and `bytes` is large.
    pub fn release_pages_around(&self, bytes: &[u8]) {
        if bytes.len() >= LARGE_FILE_SIZE {
            let mut mappings = self.mappings.iter().map(|(_, mapping)| mapping);
            let owner = mappings.find(|mapping| mapping.bytes().as_ptr_range().contains(&bytes.as_ptr()));
            owner.inspect(|mapping| mapping.release_pages());
        }
    }

    /// Fails if any file has changed since it was mapped.
    pub fn ensure_unchanged(&self) -> Result<()> {
        self.mappings.iter().try_for_each(|(_, mapping)| mapping.snapshot.ensure_unchanged())
    }
}

/// A writer that releases the mapped pages of the bytes that it has written.
pub struct ReleasingWriter<'arena, W>(&'arena Arena, W);

impl<'arena, W> ReleasingWriter<'arena, W> {
    pub fn new(arena: &'arena Arena, writer: W) -> Self {
        Self(arena, writer)
    }
}

impl<W: Write> Write for ReleasingWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(arena, writer) = self;
        writer.write(bytes).inspect(|_| arena.release_pages_around(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
