//! Prevents GlobalOpt from splitting the small arrays that OpenMPOpt has moved to shared memory.
//!
//! With a per-unit runtime, a kernel's parallel region is resolved earlier than in whole-program LTO. GlobalOpt then
//! splits such an array into its elements, which loses the vector loads, and up to LLVM 19 pads each to 16 bytes.
//! It does not split an integer, so the array is given an integer type.

use crate::global::Global;

/// In bytes. GlobalOpt splits a global into at most 16 elements.
const SIZES: std::ops::RangeInclusive<u32> = 16..=128;

pub(crate) fn get_unsplittable_type(variable: &Global) -> Option<String> {
    // Clang's own shared variables are initialized with `undef`.
    let is_globalized = variable.qualifiers.contains("addrspace(3)") && variable.value.trim() == "poison";
    let size: u32 = variable.ty.trim().strip_circumfix('[', " x i8]")?.parse().ok()?;
    (is_globalized && SIZES.contains(&size) && size.is_multiple_of(8)).then(|| format!(" i{} ", size * 8))
}
