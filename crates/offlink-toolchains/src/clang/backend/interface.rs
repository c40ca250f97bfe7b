//! The steps of a device link that each kind of device does in its own way.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use offlink_core::{DeviceLinkInput, InputPaths, OUTPUT};
use offlink_formats::elf::Elf;
use offlink_formats::elf_edit::Editor;
use offlink_formats::object_file::read_symbols;
use offlink_formats::target::Target;
use offlink_ir::CallModel;
use offlink_jobs::process::Command;
use rayon::prelude::*;

use super::lto_options::CodegenOptions;
use crate::clang::options::ClangOptions;

pub trait Backend: Sync {
    /// Returns the arguments that the stock wrapper gives clang for the target.
    fn list_clang_arguments(&self, _: &ClangOptions, _: &Target, _: &DeviceLinkInput) -> Vec<OsString>;

    /// Adds what the driver's commands do not say, starting with [`CodegenOptions::llvm_target`].
    fn adjust_commands(&self, commands: &mut DriverCommands, options: &ClangOptions) -> Result<()>;

    /// Returns the linker options that stop a link after LTO, with the generated code in [`OUTPUT`].
    fn list_codegen_only_options(&self) -> Vec<String> {
        let (object, unused) = (format!("-plugin-opt=obj-path={OUTPUT}"), format!("{OUTPUT}.unused"));
        vec![object, "-plugin-opt=thinlto-index-only".into(), "-o".into(), unused]
    }

    fn object_suffix(&self) -> &'static str {
        "o"
    }

    fn reads_archives(&self) -> bool {
        true
    }

    /// Returns how a kernel can call a function in another unit.
    fn get_call_model(&self, codegen: &CodegenOptions) -> CallModel;

    /// Returns names that include every undefined symbol of what LLVM generated for a unit, and none that it defines.
    fn list_imports<'a>(&self, code: &'a [u8]) -> Result<Vec<&'a [u8]>> {
        let symbols = read_symbols(code)?.into_iter();
        Ok(symbols.filter(|symbol| !symbol.binding.is_defined()).map(|symbol| symbol.name).collect())
    }

    /// Gives compiled units their real names, and makes them ready to be linked.
    fn finish_objects(&self, objects: &[PlaceholderObject], _: &CodegenOptions) -> Result<Vec<Vec<u8>>> {
        objects.par_iter().map(|object| object.rename_and_edit(|_, _| Ok(()))).collect()
    }
}

/// The commands that the driver printed, while a [`Backend`] may still change them.
pub struct DriverCommands {
    /// The stock device link. Given bitcode, it does whole-program LTO.
    pub lto_link: Command,
    /// Links objects that are already compiled.
    pub native_link: Command,
    pub codegen: CodegenOptions,
    /// Turns LLVM's output into an object, if it is not one.
    pub assembler: Option<Command>,
    /// Other programs that the commands run.
    pub helpers: Vec<PathBuf>,
    /// The files that the link command names besides its inputs.
    pub libraries: InputPaths,
}

/// An object that was compiled under placeholders, and the real name for each.
pub struct PlaceholderObject<'a> {
    pub object: &'a [u8],
    pub names: &'a [String],
    /// The index in `names` of each function or kernel that may call a function in another unit through a pointer.
    pub indirect_callers: Vec<usize>,
}

impl PlaceholderObject<'_> {
    pub(super) fn rename_symbol(&self, name: &[u8]) -> Option<Vec<u8>> {
        offlink_ir::substitute_placeholders(name, self.names)
    }

    pub(super) fn rename_and_edit(
        &self,
        edit: impl FnOnce(&Elf, &mut Editor) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let elf = Elf::parse(self.object)?;
        let mut editor = Editor::new(&elf);
        editor.rename(|name| self.rename_symbol(name))?;
        edit(&elf, &mut editor)?;
        editor.finish()
    }
}
