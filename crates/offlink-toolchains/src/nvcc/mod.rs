//! CUDA under nvcc. Its LTO IR is opaque, and only `nvlink` can compile it, so a unit is a group of kernels with the
//! objects that they reach.

mod commands;
mod compile;
mod driver;
mod image;
mod link;
mod linker;
mod object;
mod options;
mod planner;
mod split;
mod validate;
mod verify;

use anyhow::Result;
use offlink_core::{DeviceLinker, DriverPlan, Invocation, Toolchain};

pub use self::driver::{find_nvlink, is_nvcc};
pub use self::object::Nvcc;
use self::options::{NvccOptions, TOOLCHAIN_NAME};

impl Toolchain for Nvcc {
    fn name(&self) -> &'static str {
        TOOLCHAIN_NAME
    }

    fn parse_invocation(&self, invocation: &Invocation) -> Result<Option<DriverPlan>> {
        is_nvcc(invocation.command).then(|| driver::parse_invocation(invocation)).transpose()
    }

    fn create_linker(&self, options: &[u8]) -> Result<Box<dyn DeviceLinker>> {
        Ok(Box::new(postcard::from_bytes_exact::<NvccOptions>(options)?))
    }
}
