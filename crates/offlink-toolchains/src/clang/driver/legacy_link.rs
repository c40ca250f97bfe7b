//! A device link that a driver does step by step, with no wrapper.

use offlink_core::{DeviceLinker, LinkProduct, StandaloneModule};
use offlink_jobs::process::Command;

use crate::clang::options::ClangOptions;

#[derive(Default)]
pub struct LegacyDriverLink {
    /// The jobs that make the link's inputs.
    pub preparation: Vec<Command>,
    pub linker: Command,
    pub product: LinkProduct,
    /// The jobs that use the link's output.
    pub completion: Vec<Command>,
    pub standalone_modules: Vec<StandaloneModule>,
    pub options: ClangOptions,
    /// That of a compiler which is built on clang.
    pub other_linker: Option<Box<dyn DeviceLinker>>,
}
