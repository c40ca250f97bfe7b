//! Selects the images that a given GPU can load.

use anyhow::{Result, bail};
use itertools::Itertools;
use offlink_formats::processor;
use offlink_formats::target::{AMD_SPIRV, Device, Target};

use crate::check::findings::Findings;
use crate::contents;
use crate::image::{Format, Image};

/// Returns the images that `gpu` would load, and reports each fat binary that has none.
pub fn select_images<'data>(
    images: Vec<Image<'data>>,
    gpu: &str,
    findings: &mut Findings,
) -> Result<Vec<Image<'data>>> {
    if !gpu.starts_with("gfx") && processor::parse_nvidia_name(gpu).is_none() && !gpu.starts_with("spir64") {
        bail!("unsupported architecture `{gpu}`; expected a name such as sm_90, gfx90a:xnack+ or spir64");
    }
    if images.is_empty() {
        findings.errors.push("no device code".to_owned());
    }
    let mut selected = Vec::new();
    let groups = images.into_iter().into_group_map_by(|image| (image.group, image.language));
    for ((_, language), mut group) in groups.into_iter().sorted_by_key(|(key, _)| *key) {
        let targets = group.iter().map(Image::target).unique().join(", ");
        // nvcc's device link adds an empty fat binary.
        let is_empty = |image| contents::read(image, false).is_ok_and(|contents| contents.is_empty());
        if group.iter().all(|image| !runs_on(image.target(), gpu) && is_empty(image)) {
            continue;
        }
        group.retain(|image| runs_on(image.target(), gpu));
        // The driver prefers a cubin to PTX, and then the highest compute capability.
        let best = group.iter().map(Image::target).max_by_key(|&target| {
            let is_native = !target.starts_with("compute_") && target != AMD_SPIRV;
            (is_native, processor::parse_nvidia_name(target).map(|(number, _)| number), target)
        });
        if let Some(best) = best.map(str::to_owned) {
            group.retain(|image| image.target() == best);
            if group.iter().all(|image| image.format() == Format::Ptx) {
                findings.warnings.push(format!(
                    "{gpu} relies on PTX JIT: the driver compiles the PTX for {best} when the program starts"
                ));
            }
            selected.extend(group);
        } else {
            let language = language.map_or("device".to_owned(), |language| language.to_string());
            findings.errors.push(format!("{language} code that {gpu} cannot run: built for {targets}"));
        }
    }
    Ok(selected)
}

fn runs_on(code: &str, gpu: &str) -> bool {
    let [mut code_target, gpu_target] = [code, gpu].map(|name| Target::new(Device::Amdgpu, name));
    if processor::runs_on(&code_target.processor, &gpu_target.processor) {
        code_target.processor.clone_from(&gpu_target.processor);
    }
    code == "spir64" && gpu.starts_with("spir64")
        || code == AMD_SPIRV && gpu.starts_with("gfx")
        || code_target.merge(&gpu_target).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compatibility_follows_vendor_rules() {
        let compatible = "sm_80 sm_86, compute_70 sm_90, sm_90a sm_90, sm_100f sm_103, gfx90a gfx90a:xnack+, gfx11-generic gfx1101";
        let incompatible = "sm_86 sm_80, sm_80 sm_90, compute_90a sm_100, gfx90a:xnack- gfx90a:xnack+, gfx9-generic gfx90a, sm_90 gfx90a";
        for (pairs, expected) in [(compatible, true), (incompatible, false)] {
            for (code, gpu) in pairs.split(", ").flat_map(|pair| pair.split_once(' ')) {
                assert_eq!(runs_on(code, gpu), expected, "{code} on {gpu}");
            }
        }
    }
}
