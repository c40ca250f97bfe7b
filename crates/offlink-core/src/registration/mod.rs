//! The host object that holds the images and registers them with their runtimes.

mod aarch64;
mod code;
mod writer;
mod x86_64;

pub use self::code::{Location, Statement, Value};
pub use self::writer::*;
