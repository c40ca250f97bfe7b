//! Checks a program of nvcc's relocatable objects, which register their kernels and variables from their own code.

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::names::format_symbol_name;
use offlink_formats::nvcc::HostReferences;
use offlink_formats::target::Language;

use crate::check::findings::Findings;
use crate::image::Image;

pub fn check(elf: &Elf, images: &[Image], findings: &mut Findings) -> Result<()> {
    let mut references = HostReferences::default();
    references.add_file(elf)?;
    if references.kernels.is_empty() && references.variables.is_empty() {
        return Ok(());
    }
    let mut by_target = indexmap::IndexMap::<_, HashSet<_>>::new();
    for image in images.iter().filter(|image| image.language == Some(Language::Cuda)) {
        let Some(cubin) = image.parse_elf()? else { continue };
        let symbols = cubin.symbols()?.into_iter().filter(|symbol| symbol.section.is_some());
        by_target.entry(image.target()).or_default().extend(symbols.map(|symbol| symbol.name));
    }
    for name in references.list_registered(elf)? {
        findings.entry_count += 1;
        let missing = by_target
            .iter()
            .filter(|(_, names)| !names.contains(name))
            .map(|(target, _)| *target)
            .collect_vec();
        let message = || {
            format!(
                "the host names {}, which is not in the image for {}",
                format_symbol_name(name),
                missing.join(" or ")
            )
        };
        let list =
            if missing.len() == by_target.len() { &mut findings.errors } else { &mut findings.warnings };
        list.extend((!missing.is_empty()).then(message));
    }
    Ok(())
}
