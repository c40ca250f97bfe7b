//! The symbol graph of PTX, and which of its kernels can be separate `ptxas -ewp` objects.

mod dependencies;
mod program;
mod summary;

pub use self::dependencies::{Dependencies, KernelSet, RECURSION_REASON, is_system_call};
pub use self::program::{Program, SymbolId};
pub use self::summary::{Summary, Symbol, is_anonymous, summarize_items, summarize_module};
