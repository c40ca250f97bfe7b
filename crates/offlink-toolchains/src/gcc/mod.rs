//! OpenMP and OpenACC under GCC. Its IR can be compiled only by its own `lto1`, so a unit is an object, or the few
//! objects that must be compiled together.

mod amdgcn;
mod backend;
mod commands;
mod compile;
mod cpu;
mod driver;
mod hardening;
mod host_table;
mod image;
mod link;
mod linker;
mod nvptx;
mod object;
mod options;
mod partition;
mod registration;
mod variants;

use anyhow::Result;
use offlink_core::{DeviceLinker, DriverPlan, Invocation, Shim, Toolchain};
use offlink_jobs::process::Command;

pub use self::driver::is_gcc;
pub use self::object::Gcc;
pub use self::options::list_compiler_directories;
use self::options::{COLLECT2, GccOptions, TOOLCHAIN_NAME};

impl Toolchain for Gcc {
    fn name(&self) -> &'static str {
        TOOLCHAIN_NAME
    }

    /// In place of `mkoffload`, offlink could neither see the host's table nor serve lld and mold.
    fn shim(&self) -> Option<Shim> {
        Some(Shim { name: COLLECT2, find_stock_program: || driver::find_stock_collect2(&Command::default()) })
    }

    fn parse_invocation(&self, invocation: &Invocation) -> Result<Option<DriverPlan>> {
        driver::parse_invocation(invocation)
    }

    fn create_linker(&self, options: &[u8]) -> Result<Box<dyn DeviceLinker>> {
        Ok(Box::new(postcard::from_bytes_exact::<GccOptions>(options)?))
    }
}
