//! A compile of one file with device code. Its host and device jobs run side by side, and the work that follows the
//! device front end is divided by kernel and cached:
//!
//! ```text
//! device front end ─> bitcode ─> units ─> optimizer, code generator ─> join ─> ptxas ─> the driver's packers ─┐
//! host compile, with a placeholder for the device code ───────────────────────────────────────────────────────┴─> object
//! ```
//!
//! Each step writes the file that the driver's own job would, so the driver's later jobs run as they are.

mod cc1;
mod commands;
mod device;
mod driver;
mod host;
mod join;
mod module;
mod options;
mod ptxas;
mod units;

pub use self::driver::replace_compile;
