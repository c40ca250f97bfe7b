//! The user's own LLVM, as two operations: disassemble bitcode, and compile a unit's text.

mod external_tools;
mod generator;
mod libllvm;
mod workers;

pub use self::external_tools::ExternalTools;
pub use self::generator::*;
pub use self::workers::{LibLlvmWorkers, WORKER_ARGUMENT, serve_as_worker};
