//! `nvlink` skips an input that it cannot use, without a message. So each image is checked against the host code.

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use itertools::Itertools;
use offlink_core::Diagnostic;
use offlink_formats::elf::Elf;
use offlink_formats::names::format_symbol_name;
use rayon::prelude::*;

use super::image::{Image, LinkContext};
use super::object::Module;
use super::options::NvlinkArguments;

/// The image then lacks symbols on purpose, or is not one that a runtime loads.
const SELECTING_OPTIONS: &str = "kernels-used variables-used r relocatable-link emit-ptx";

/// A kernel may be for only some architectures, so that is a warning.
pub fn verify_images(context: &LinkContext, images: &[(&NvlinkArguments, Image)]) -> Result<Vec<Diagnostic>> {
    let mut definitions = Vec::new();
    for (link, image) in images.iter().filter(|(link, _)| !link.has_option(SELECTING_OPTIONS)) {
        let symbols = Elf::parse(&image.output.data).and_then(|elf| elf.symbols());
        let symbols = symbols
            .with_context(|| format!("the device linker's image for {} is malformed", link.architecture))?;
        let names: HashSet<_> =
            symbols.iter().filter(|symbol| symbol.section.is_some()).map(|symbol| symbol.name).collect();
        definitions.push((&*link.architecture, names));
    }
    let verify_module = |module: &Module| {
        let (file, mut diagnostics) = (&module.object.name, Vec::new());
        let elf = module.object.as_elf().filter(|_| !definitions.is_empty());
        for name in elf.map(|elf| context.references.list_registered(&elf)).transpose()?.into_iter().flatten()
        {
            let missing = definitions
                .iter()
                .filter(|(_, names)| !names.contains(name))
                .map(|(architecture, _)| *architecture)
                .collect_vec();
            if missing.is_empty() {
                continue;
            }
            let (symbol, targets) = (format_symbol_name(name), missing.join(" or "));
            let cause = if missing.iter().any(|architecture| module.has_code_for(architecture)) {
                "nvlink has left it out"
            } else {
                "the file has no code for that"
            };
            ensure!(
                missing.len() < definitions.len(),
                "{file}: the host names {symbol}, which is not in the image for {targets}; {cause}"
            );
            diagnostics.push(Diagnostic::MissingDeviceSymbol { symbol, file: file.clone(), targets });
        }
        Ok(diagnostics)
    };
    let results: Vec<_> = context.modules.par_iter().map(verify_module).collect();
    results.into_iter().flatten_ok().collect()
}
