//! A linker's command line, and every file that it names.

mod arguments;
mod files;
mod flavor;
mod object;
mod search;

pub use self::arguments::*;
pub use self::files::*;
pub use self::flavor::*;
pub use self::object::*;
pub use self::search::*;
