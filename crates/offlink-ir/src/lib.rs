//! Partitions LLVM IR into units that compile independently.
//!
//! This crate operates on textual IR, which the user's own LLVM prints and parses. It therefore needs no LLVM,
//! and preserves the flags and attributes of unknown LLVM releases. It parses only the references between
//! globals: names, types, attribute groups and metadata.
//!
//! ```text
//! text --> Module --> Summary --\
//!             |                  Program --> KernelUnit --> key
//!             \-------------------------------------+-----> text --> Manifest --> validator
//! ```
//!
//! A [`Summary`] is small and can be cached, and it is enough to plan units and compute their keys.
//! Only a unit that is not in the cache needs its modules' text.

mod address;
mod arguments;
mod emit;
mod global;
mod globalized;
mod layout;
mod lex;
mod manifest;
mod merge;
mod module;
mod parallel;
mod placeholder;
mod program;
mod recognize;
mod resources;
mod shape;
mod summary;
mod symbol;
mod unit;
mod validate;
mod writer;

pub use arguments::Arguments;
pub use global::{Kind, Linkage, UnitLinkage};
pub use layout::Layout;
pub use manifest::Manifest;
pub use merge::merge_units;
pub use module::Module;
pub use parallel::PARALLEL_FUNCTIONS;
pub use placeholder::{format_placeholder, substitute_placeholders};
pub use program::{Program, SymbolId};
pub use recognize::MODULE_FLAGS;
pub use resources::{FixedVariable, PROBE_KERNEL, SharedMemoryFrame};
pub use summary::Summary;
pub use symbol::{Reference, SHARED_MEMORY, Symbol};
pub use unit::{KernelUnit, Member, UnitStructor};
pub use validate::{CallModel, EmittedUnit, Invariant, Link, Provider, Violation, validate_partition};
