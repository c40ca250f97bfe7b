//! SYCL under DPC++. Its bitcode can be compiled only by its own tools, so a unit is an object and not a kernel, and the
//! images are registered side by side and not linked.

mod aot;
mod commands;
mod compile;
mod driver;
mod link;
mod linker;
mod object;
mod options;
mod partition;
mod probe;
mod registration;
mod release;
mod same_name;

use anyhow::Result;
use offlink_core::{DeviceLinker, DriverPlan, Invocation, Toolchain};

pub use self::object::Dpcpp;
use self::options::{DpcppOptions, TOOLCHAIN_NAME};

impl Toolchain for Dpcpp {
    fn name(&self) -> &'static str {
        TOOLCHAIN_NAME
    }

    fn parse_invocation(&self, invocation: &Invocation) -> Result<Option<DriverPlan>> {
        driver::parse_invocation(invocation)
    }

    fn create_linker(&self, options: &[u8]) -> Result<Box<dyn DeviceLinker>> {
        Ok(Box::new(postcard::from_bytes_exact::<DpcppOptions>(options)?))
    }
}
