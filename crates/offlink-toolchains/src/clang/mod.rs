//! OpenMP, CUDA and HIP under clang and the compilers that are built on it. A unit is a kernel.

mod backend;
mod batch;
mod checks;
mod codegen;
mod commands;
mod compile;
mod compile_line;
mod cross_object;
pub(crate) mod driver;
mod image_inputs;
mod installation;
mod link;
mod linker;
mod nvcc_objects;
mod object;
mod options;
mod partition;
mod ptx;
mod registration;
mod release;
mod same_name;
mod sources;
mod stock_target;
mod textures;
mod validation;

use anyhow::Result;
use offlink_core::{DeviceLinker, DriverPlan, Invocation, Shim, Toolchain};

pub use self::codegen::{WORKER_ARGUMENT, serve_as_worker};
pub use self::installation::Installation;
pub use self::object::{Clang, LIVENESS_RULES};
use self::options::{ClangOptions, TOOLCHAIN_NAME};

impl Toolchain for Clang {
    fn name(&self) -> &'static str {
        TOOLCHAIN_NAME
    }

    fn shim(&self) -> Option<Shim> {
        Some(Shim { name: driver::WRAPPER, find_stock_program: driver::find_stock_wrapper })
    }

    fn parse_invocation(&self, invocation: &Invocation) -> Result<Option<DriverPlan>> {
        let mut dry_run = invocation.get_dry_run()?.clone();
        dry_run.remarks.retain(|remark| !driver::is_unused_warning(remark));
        let mut limitation = None;
        let plan = DriverPlan::new(dry_run, |dry_run| {
            let driver = driver::Driver::new(invocation, dry_run, &invocation.settings);
            let mut steps = driver.parse_jobs(None)?;
            limitation = compile_line::replace_compile(invocation, &driver.installation, &mut steps).err();
            Ok(steps)
        })?;
        Ok(plan.map(|plan| DriverPlan { limitation, ..plan }))
    }

    fn create_linker(&self, options: &[u8]) -> Result<Box<dyn DeviceLinker>> {
        Ok(Box::new(postcard::from_bytes_exact::<ClangOptions>(options)?))
    }
}
