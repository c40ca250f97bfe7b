//! The toolchain families. A new one is a directory, and an element of [`TOOLCHAINS`].

pub mod clang;
mod dpcpp;
mod driver_jobs;
mod embedded;
mod fat_binary;
pub mod gcc;
pub mod nvcc;
mod ptx_graph;

use offlink_core::Toolchains;

/// nvcc is first, because it does not answer `-###`. clang is last, because it also claims the compilers that are built on it.
pub static TOOLCHAINS: Toolchains = Toolchains(&[&nvcc::Nvcc, &dpcpp::Dpcpp, &gcc::Gcc, &clang::Clang]);
