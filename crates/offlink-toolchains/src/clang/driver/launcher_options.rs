//! The CUDA options that clang's driver does not pass to a device link, and that only a launcher can see.

use std::ffi::OsString;

use offlink_core::{Invocation, forwards_next_argument};

use crate::clang::options::ClangOptions;

const PTXAS_OPTION: &str = "-Xcuda-ptxas";

/// Whether `remark` is the driver's warning about such an option.
pub fn is_unused_warning(remark: &str) -> bool {
    let options = [PTXAS_OPTION, "--cuda-include-ptx=", "--no-cuda-include-ptx="];
    let option = remark.split_once("argument unused during compilation: '").map(|(_, option)| option);
    option.is_some_and(|option| options.iter().any(|name| option.starts_with(name)))
}

pub fn read_options(invocation: &Invocation, options: &mut ClangOptions) {
    let (has_architectures, has_ptxas_options) =
        (!options.architectures.is_empty(), !options.ptxas_options.is_empty());
    let mut arguments = invocation.arguments.iter().filter(|_| !invocation.is_shim);
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        let values = value.split(',').map(str::to_owned);
        match name {
            PTXAS_OPTION if !has_ptxas_options => {
                options.ptxas_options.extend(arguments.next().map(OsString::from))
            }
            "--cuda-include-ptx" | "--no-cuda-include-ptx" => {
                options.ptx_choices.extend(values.map(|value| (value, name == "--cuda-include-ptx")));
            }
            "--offload-arch" | "--cuda-gpu-arch" if !has_architectures => {
                options.architectures.extend(values)
            }
            _ if forwards_next_argument(argument) => _ = arguments.next(),
            _ => {}
        }
    }
}
