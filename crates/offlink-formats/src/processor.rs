//! Which GPUs run the code of which others.

/// AMD's generic targets, each with the name prefixes of the processors that support it.
const GENERIC_TARGETS: [(&str, &[&str]); 6] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx94", "gfx95"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
];

/// Returns the compute capability and the variant suffix in a name such as `sm_90a`.
pub fn parse_nvidia_name(name: &str) -> Option<(u32, Option<char>)> {
    let rest = ["sm_", "compute_", "lto_"].into_iter().find_map(|prefix| name.strip_prefix(prefix))?;
    let digits = rest.trim_end_matches(['a', 'f']);
    Some((digits.parse().ok()?, rest[digits.len()..].chars().next()))
}

/// Whether `gpu` can load what was built for the processor `code`, which may be PTX or LTO IR.
pub fn runs_on(code: &str, gpu: &str) -> bool {
    if let [Some((built_for, variant)), Some((gpu, _))] = [code, gpu].map(parse_nvidia_name) {
        let is_portable = !code.starts_with("sm_") && variant.is_none();
        return built_for == gpu
            || built_for < gpu && variant != Some('a') && (is_portable || built_for / 10 == gpu / 10);
    }
    let mut prefixes =
        GENERIC_TARGETS.iter().filter(|(name, _)| *name == code).flat_map(|(_, prefixes)| *prefixes);
    code == gpu || prefixes.any(|prefix| gpu.starts_with(prefix))
}

/// Whether `code` can be part of an image for the processor `image`. Code for a variant needs an image of one.
pub fn links_into(code: &str, image: &str) -> bool {
    let has_variant = match [code, image].map(|name| parse_nvidia_name(name)?.1) {
        [None, _] | [Some('f'), Some(_)] => true,
        [code, image] => code == image,
    };
    has_variant && runs_on(code, image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_links_into_a_later_or_more_specific_processor() {
        let compatible =
            "sm_80 sm_86, sm_90 sm_90a, sm_100f sm_103a, compute_75 sm_90, gfx9-4-generic gfx942";
        let incompatible =
            "sm_86 sm_80, sm_80 sm_90, sm_90a sm_90, sm_100a sm_103a, gfx942 gfx9-4-generic, gfx942 gfx950";
        for (pairs, expected) in [(compatible, true), (incompatible, false)] {
            for (code, image) in pairs.split(", ").flat_map(|pair| pair.split_once(' ')) {
                assert_eq!(links_into(code, image), expected, "{code} into {image}");
            }
        }
    }
}
