//! Reads, checks and compares the device code in any file, regardless of the linker that produced it.

pub mod check;
mod code_digest;
pub mod contents;
pub mod diff;
mod find;
mod image;
mod input_file;
mod libgomp;
mod libsycl;
mod properties;
mod spirv_digest;
pub mod tables;

pub use image::{Format, Image, ImageTable};
pub use input_file::{InputFile, open};
