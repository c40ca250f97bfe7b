//! The commands of a toolchain: how a driver lists them, and how a job runs one.

mod dry_run;
mod fingerprint;
mod template;

pub use self::dry_run::*;
pub use self::fingerprint::*;
pub use self::template::*;
