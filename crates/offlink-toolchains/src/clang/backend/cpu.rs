//! The host's own processor as an OpenMP device: the image is a shared library.

use std::ffi::OsString;

use anyhow::Result;
use offlink_core::{DeviceLinkInput, FileKind};
use offlink_formats::target::Target;
use offlink_ir::CallModel;

use super::interface::{Backend, DriverCommands};
use super::lto_options::CodegenOptions;
use crate::clang::object::has_embedded_images;
use crate::clang::options::ClangOptions;

pub struct CpuDevice {
    pub llvm_target: &'static str,
}

impl Backend for CpuDevice {
    /// Code for this device may call the host's libraries. A shared library with device code of its
    /// own is left out: a call into it would run the host's copy of a function, on the host's data.
    fn list_clang_arguments(&self, _: &ClangOptions, _: &Target, input: &DeviceLinkInput) -> Vec<OsString> {
        let DeviceLinkInput { inputs, arguments: host, .. } = input;
        let options = ["--no-undefined", "-Bsymbolic", "--no-demangle", "--as-needed", "--start-group"];
        let mut arguments = Vec::from(options.map(OsString::from));
        for file in &inputs.files {
            match (&file.kind, file.path.parent().zip(file.path.file_name())) {
                (FileKind::Object, _) => {}
                // The linker would extract the host's half of a member. Resolution searches these archives.
                (FileKind::Archive(_), _) if inputs.has_device_code(file) => {}
                (FileKind::SharedLibrary, _) if has_embedded_images(file.data) => {}
                (FileKind::SharedLibrary, Some((directory, name))) if file.was_searched => {
                    let library = OsString::from_iter(["-l:".as_ref(), name]);
                    arguments.extend(["-L".into(), directory.into(), library]);
                }
                _ => arguments.push(file.path.clone().into()),
            }
        }
        arguments.extend(["--end-group", "--no-as-needed"].map(OsString::from));
        arguments.extend(host.library_search_paths.iter().flat_map(|path| ["-L".into(), path.into()]));
        arguments.extend(host.run_paths.iter().flat_map(|path| ["-rpath".into(), path.clone()]));
        let forwarded = arguments.into_iter().flat_map(|argument| ["-Xlinker".into(), argument]);
        ["-shared".into()].into_iter().chain(forwarded).collect()
    }

    fn get_call_model(&self, _: &CodegenOptions) -> CallModel {
        CallModel::Unrestricted
    }

    fn adjust_commands(&self, commands: &mut DriverCommands, _: &ClangOptions) -> Result<()> {
        commands.codegen.llvm_target = self.llvm_target.to_owned();
        Ok(())
    }
}
