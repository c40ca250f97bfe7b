//! What is in the link: its host objects, its targets, their device symbols, and the kernels that can be launched.

mod device;
mod host;
mod host_graph;
mod liveness;
mod references;
mod roots;
mod targets;
#[cfg(test)]
mod tests;

pub use self::device::*;
pub use self::host::*;
pub use self::liveness::*;
pub use self::references::*;
pub use self::roots::Roots;
pub use self::targets::*;
