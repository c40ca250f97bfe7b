//! The interface to LLVM, however the toolchain provides it.

use anyhow::Result;
use offlink_core::{Fingerprint, ToolOutput};
use offlink_jobs::mapping::Mapping;

/// The text of a smaller module is not worth a file.
pub const SMALL_MODULE_SIZE: usize = 16_000;

pub trait CodeGenerator: Sync {
    /// Whether the stock linker compiles every unit. Each then costs two processes, and cannot be for ThinLTO.
    fn uses_linker_lto(&self) -> bool;

    /// Covers everything but the text that decides what a unit compiles to.
    fn compute_fingerprint(&self, pipeline: LtoPipeline) -> Fingerprint;

    fn disassemble_bitcode(&self, bitcode: &[u8]) -> Result<IrText>;

    fn compile_unit(&self, text: &str, pipeline: LtoPipeline) -> Result<ToolOutput>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum LtoPipeline {
    Full,
    Thin,
    /// The stock linker's, for code that needs settings which LLVM's C interface cannot make.
    Linker,
}

pub enum IrText {
    /// It takes memory only until its pages are released.
    Mapped(Mapping),
    Owned(Vec<u8>),
}

impl std::ops::Deref for IrText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Owned(bytes) => bytes,
        }
    }
}
