//! What is particular to one accelerator.

use std::ffi::OsString;

use anyhow::Result;
use offlink_formats::gcc_release::GccRelease;
use offlink_jobs::process::Command;

use super::hardening::Substitute;
use super::image::{EntryTables, Image};

pub trait Backend: Sync {
    fn adjust_commands(&self, assembler: &mut Command, linker: &mut Command);

    /// Removes the tables from what `lto1` wrote, and gives their local symbols names that no other unit has.
    fn extract_tables(&self, text: &str, naming: &UnitNaming) -> Result<UnitAssembly>;

    /// Returns the tables that the image itself must have, as assembly.
    fn write_tables(&self, image: &Image) -> String;

    /// Returns the assembly that defines `name`, which `user` refers to.
    fn write_substitute(&self, name: &str, substitute: Substitute, user: &[u8]) -> Option<String>;

    /// Returns what precedes such assembly in a file that is linked with `first_object`.
    fn write_preamble(&self, _first_object: &[u8]) -> String {
        String::new()
    }

    fn find_architecture(&self, assembler_arguments: &[OsString], object: &[u8]) -> String;

    /// Returns [`Image::environment`] for an `image` that is otherwise complete.
    fn list_environment(
        &self,
        _image: &Image,
        _compiler_arguments: &[OsString],
        _: &GccRelease,
    ) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Returns the function of `object` that refers to `name`.
    fn find_user<'a>(&self, object: &'a [u8], name: &[u8]) -> Option<&'a [u8]>;

    /// Whether one image can have code of both OpenMP and OpenACC.
    fn mixes_models(&self) -> bool {
        false
    }

    /// Whether its debug information refers to [`offlink_formats::early_debug`].
    fn needs_early_debug(&self) -> bool {
        false
    }
}

pub struct UnitNaming {
    /// Letters and digits that are the unit's alone.
    pub tag: String,
    pub renames_kernels: bool,
}

#[derive(Default)]
pub struct UnitAssembly {
    pub text: Vec<u8>,
    /// Each has the name that `lto1` gave it as its `shared_name`.
    pub entries: EntryTables,
}
