//! What every toolchain's device link is built from. No toolchain is named here.

mod command;
mod device_link;
mod diagnostics;
mod image_builder;
mod input;
mod job;
mod limitation;
mod partition;
mod program_files;
pub mod registration;
pub mod report;
mod request;
mod resolve;
mod session;
mod settings;
mod toolchain;

pub use self::command::*;
pub use self::device_link::*;
pub use self::diagnostics::*;
pub use self::image_builder::*;
pub use self::input::*;
pub use self::job::*;
pub use self::limitation::{Limitation, Outcome};
pub use self::partition::*;
pub use self::program_files::find_needed_library;
pub use self::request::*;
pub use self::resolve::*;
pub use self::session::*;
pub use self::settings::*;
pub use self::toolchain::*;
