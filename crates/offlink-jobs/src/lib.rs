//! Job execution: the result cache, the scheduler, child processes, input mappings and cleanup.
//! This crate is independent of device code formats.

pub mod arena;
pub mod cache;
pub mod cleanup;
pub mod key;
pub mod machine;
pub mod mapping;
pub mod process;
pub mod scheduler;
mod slots;
mod stderr;
mod usage;
pub mod worker;

pub use stderr::print_to_stderr;
