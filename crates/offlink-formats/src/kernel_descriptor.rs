//! The register counts in an AMDGPU kernel descriptor, from which the hardware allocates a wavefront's registers.

use anyhow::{Context, Result};

use crate::amdgpu_metadata::RegisterCounts;

/// A field of a descriptor, as the offset of its 32-bit word and its mask in that.
#[derive(Clone, Copy)]
struct Field(usize, u32);

const ACCUMULATOR_OFFSET: Field = Field(44, 0x3f);
const VECTOR_BLOCKS: Field = Field(48, 0x3f);
const SCALAR_BLOCKS: Field = Field(48, 0x3c0);
const IS_WAVE32: Field = Field(56, 0x400);

/// How a processor allocates vector registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RegisterFile {
    /// Accumulators, if it has any, are a second file of the same size.
    Separate,
    /// Accumulators follow the other vector registers in one file.
    Unified,
}

impl RegisterFile {
    /// Returns `None` for a processor whose descriptor is not known to have this form.
    pub fn from_processor(processor: &str) -> Option<Self> {
        const UNIFIED: [&str; 6] = ["gfx90a", "gfx940", "gfx941", "gfx942", "gfx950", "gfx9-4-generic"];
        const SEPARATE: [&str; 7] =
            ["gfx80", "gfx90", "gfx9-generic", "gfx10", "gfx11", "gfx120", "gfx12-generic"];
        match UNIFIED.contains(&processor) {
            true => Some(Self::Unified),
            false => SEPARATE.iter().any(|prefix| processor.starts_with(prefix)).then_some(Self::Separate),
        }
    }

    /// Returns the counts of a kernel that has the code of both `first` and `second`.
    pub fn combine(self, first: RegisterCounts, second: RegisterCounts) -> RegisterCounts {
        let accumulators = first.accumulators.max(second.accumulators);
        let vector = match self {
            Self::Unified if accumulators > 0 => {
                let [first, second] = [first, second].map(|counts| counts.vector - counts.accumulators);
                first.max(second).next_multiple_of(4) + accumulators
            }
            _ => first.vector.max(second.vector),
        };
        RegisterCounts { vector, accumulators, scalar: first.scalar.max(second.scalar) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelDescriptor(pub [u8; 64]);

impl KernelDescriptor {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).context("malformed kernel descriptor")
    }

    fn get_field(&self, Field(offset, mask): Field) -> u32 {
        (u32::from_le_bytes(self.0.as_chunks().0[offset / 4]) & mask) >> mask.trailing_zeros()
    }

    /// `value` must fit in the field. [`Self::covers`] is false afterwards if it does not.
    fn raise_field(&mut self, field @ Field(offset, mask): Field, value: u32) {
        let value = value.max(self.get_field(field)) << mask.trailing_zeros();
        let word = &mut self.0.as_chunks_mut().0[offset / 4];
        *word = (u32::from_le_bytes(*word) & !mask | value & mask).to_le_bytes();
    }

    /// Makes it allocate at least what `other` does. `counts` are the combined counts of the two.
    pub fn include(&mut self, other: &Self, counts: RegisterCounts, file: RegisterFile) {
        for field in [VECTOR_BLOCKS, SCALAR_BLOCKS] {
            self.raise_field(field, other.get_field(field));
        }
        // One may have the most accumulators, and the other the most other registers.
        if file == RegisterFile::Unified {
            self.raise_field(ACCUMULATOR_OFFSET, other.get_field(ACCUMULATOR_OFFSET));
            self.raise_field(VECTOR_BLOCKS, counts.vector.div_ceil(8).saturating_sub(1));
        }
    }

    /// Whether it allocates the vector registers and accumulators in `counts`.
    pub fn covers(&self, counts: RegisterCounts, file: RegisterFile) -> bool {
        let block_size = if file == RegisterFile::Unified || self.is_wave32() { 8 } else { 4 };
        let total = (self.get_field(VECTOR_BLOCKS) + 1) * block_size;
        let boundary = (self.get_field(ACCUMULATOR_OFFSET) + 1) * 4;
        match file {
            RegisterFile::Separate => counts.vector <= total,
            RegisterFile::Unified => {
                counts.vector <= boundary + counts.accumulators && boundary + counts.accumulators <= total
            }
        }
    }

    pub fn is_wave32(&self) -> bool {
        self.get_field(IS_WAVE32) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_unified(vector: u32, accumulators: u32) -> (KernelDescriptor, RegisterCounts) {
        let mut descriptor = KernelDescriptor([0; 64]);
        descriptor.raise_field(ACCUMULATOR_OFFSET, vector.div_ceil(4) - 1);
        descriptor.raise_field(VECTOR_BLOCKS, (vector + accumulators).div_ceil(8) - 1);
        (descriptor, RegisterCounts { vector: vector + accumulators, accumulators, scalar: 40 })
    }

    #[test]
    fn a_unified_file_has_the_most_registers_of_each_kind() {
        let file = RegisterFile::from_processor("gfx90a").unwrap();
        let ((mut kernel, kernel_counts), (callee, callee_counts)) =
            (create_unified(32, 64), create_unified(118, 0));
        assert!(!kernel.covers(callee_counts, file));
        let counts = file.combine(kernel_counts, callee_counts);
        assert_eq!(counts, RegisterCounts { vector: 184, accumulators: 64, scalar: 40 });
        kernel.include(&callee, counts, file);
        assert_eq!(kernel, create_unified(120, 64).0);
        assert!([counts, kernel_counts, callee_counts].iter().all(|&counts| kernel.covers(counts, file)));
    }

    #[test]
    fn an_unknown_processor_has_no_register_file() {
        let files = ["gfx908", "gfx1100", "gfx942", "gfx1250", "gfx960"].map(RegisterFile::from_processor);
        let (separate, unified) = (Some(RegisterFile::Separate), Some(RegisterFile::Unified));
        assert_eq!(files, [separate, separate, unified, None, None]);
    }
}
