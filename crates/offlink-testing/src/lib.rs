//! Utilities shared by the tests and the benchmark.

pub mod kernels;
mod workspace;

pub use workspace::{OPENMP_ON_CPU, Workspace, get_repository_root, get_toolchain_directory};
