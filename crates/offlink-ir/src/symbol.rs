//! The properties of one global that partitioning depends on.

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::arguments::Call;
use crate::global::{Kind, Linkage};
use crate::layout::Layout;

/// The address space of shared memory on both AMDGPU and NVPTX. Its lifetime is one kernel launch.
pub const SHARED_MEMORY: u32 = 3;

/// LLVM inlines no larger function into several callers.
const MAX_INLINED_SIZE: u64 = 40_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Symbol {
    /// Empty for a numbered global.
    pub name: String,
    pub kind: Kind,
    pub linkage: Linkage,
    pub is_defined: bool,
    pub is_hidden: bool,
    /// Named by `llvm.used` or `llvm.compiler.used`, or a kernel that the runtime launches when it loads the image.
    pub is_used: bool,
    pub is_constant: bool,
    /// Whether its address is insignificant in the whole program.
    pub has_unnamed_addr: bool,
    /// Whether its address is insignificant in its own module.
    pub has_local_unnamed_addr: bool,
    pub is_externally_initialized: bool,
    /// Whether it is a compiler-generated structure for the OpenMP runtime, which only reads through its pointers.
    pub is_openmp_descriptor: bool,
    /// Whether it only describes other globals, like `llvm.used` and offload entries.
    pub is_metadata_only: bool,
    pub has_indirect_call: bool,
    /// Whether it has the address of a label, which is valid only beside the label's function.
    pub has_block_address: bool,
    pub is_noinline: bool,
    /// For a `noinline` function, whether the optimizer could change its parameters if it saw every caller.
    pub has_removable_parameter: bool,
    /// Empty unless it is a kernel or `noinline`. In other functions, inlining can make any argument a constant.
    pub calls: Vec<Call>,
    /// For a variable.
    pub layout: Option<Layout>,
    pub address_space: u32,
    /// The length of its text, which estimates the cost of compiling it.
    pub size: u64,
    /// A function that it both calls and takes the address of has a second entry, for the calls.
    pub references: Vec<Reference>,
    /// The hash of its text, with other globals replaced by their indices in `references`.
    pub hash: Hash,
    /// The hash of its declaration.
    pub declaration_hash: Hash,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reference {
    pub symbol: usize,
    /// Whether any use is other than a direct call, or a read of a constant.
    pub observes_address: bool,
}

impl Symbol {
    /// An estimate, for costs.
    pub fn may_be_inlined(&self) -> bool {
        !self.is_noinline && self.size <= MAX_INLINED_SIZE
    }

    /// Whether it is a function that the compiler generated for an OpenMP construct. Source code
    /// cannot refer to it, so its address is passed only to the runtime, and only for one launch.
    pub fn is_openmp_helper(&self) -> bool {
        const NAME_PATTERNS: [&str; 6] =
            ["omp_outlined", "_omp_reduction_", ".omp.", ".omp_", "_$_omp_", "__omp_offloading_"];
        self.kind == Kind::Function
            && self.linkage.is_local()
            && NAME_PATTERNS.iter().any(|pattern| self.name.contains(pattern))
    }
}
