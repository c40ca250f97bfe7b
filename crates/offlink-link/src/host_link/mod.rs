//! Runs the user's linker on the user's command line, with the registration object added.

mod linker;
mod staging;
mod trace;

pub use self::linker::HostLinker;
pub use self::trace::{list_trace_options, read_linked_objects};
