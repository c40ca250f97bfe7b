//! The file formats that offlink reads and writes.
//!
//! The modules operate on byte slices and do not depend on files, options or processes. Malformed
//! input yields an error with the offset, and the caller adds the file name.

pub mod amdgpu_metadata;
pub mod bitcode;
pub mod bitcode_summary;
mod bitstream;
pub mod bundle;
mod bytes;
pub mod compression;
pub mod container;
pub mod cubin;
pub mod early_debug;
pub mod elf;
pub mod elf_edit;
pub mod entry;
pub mod fatbin;
pub mod gcc;
pub mod gcc_release;
pub mod image_symbols;
pub mod instructions;
pub mod kernel_descriptor;
pub mod linked;
mod module_metadata;
pub mod names;
pub mod note;
pub mod nvcc;
pub mod object_file;
pub mod processor;
pub mod ptx;
pub mod ptx_module;
pub mod response;
pub mod script;
pub mod spirv;
pub mod sycl;
pub mod symbol;
pub mod target;
