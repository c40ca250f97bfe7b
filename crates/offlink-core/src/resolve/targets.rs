//! The images that a link builds.

use std::collections::BTreeSet;

use itertools::Itertools;
use offlink_formats::target::{Language, Target};

use crate::input::{EmbeddedModule, InputObject};

#[derive(Clone, PartialEq)]
pub struct ImageTarget {
    pub target: Target,
    pub triple: String,
    /// Code of several languages for one target is linked together, and registered with each runtime.
    pub languages: BTreeSet<Language>,
    pub features: String,
}

/// What the command line says of the targets of some languages.
pub struct TargetSelection<'a> {
    pub languages: &'a [Language],
    pub architectures: &'a [String],
    /// The targets for which the driver has its own device link.
    pub explicit_targets: Vec<(Language, &'a Target)>,
    /// Whether `explicit_targets`, if there are any, replace the targets of this object.
    pub is_overridden: fn(&InputObject) -> bool,
}

/// Every target of a direct object is built. An archive is often built for more than the program is, so its other
/// targets count only if the command line names them or nothing else has the language.
pub fn select_image_targets(objects: &[&InputObject], selection: &TargetSelection) -> Vec<ImageTarget> {
    let TargetSelection { languages, architectures, explicit_targets, is_overridden } = selection;
    let mut modules = Vec::new();
    for object in objects {
        modules.extend(object.device_code.modules.iter().map(|module| (object, module)));
    }
    modules.retain(|(_, module)| languages.contains(&module.language));
    let is_named = |target: &Target| {
        let is_compatible = |name: &String| Target::new(target.device, name).merge(target).is_some();
        !target.processor.is_empty() && architectures.iter().any(is_compatible)
    };
    let requested =
        modules.iter().filter(|(object, _)| explicit_targets.is_empty() || !is_overridden(object));
    let requested = requested.filter(|(object, module)| object.is_direct || is_named(&module.target));
    let requested = requested.map(|(_, module)| (module.language, &module.target));
    let requested = requested.chain(explicit_targets.iter().copied()).unique().collect_vec();
    let is_selected = |module: &&EmbeddedModule| {
        let mut targets = requested.iter().filter(|(language, _)| *language == module.language).peekable();
        targets.peek().is_none()
            || targets
                .any(|(_, target)| target.merge(&module.target).is_some() || module.target.links_into(target))
    };
    let selected = modules.iter().map(|&(_, module)| module).filter(is_selected).collect_vec();
    let requested_targets = requested.iter().map(|&(_, target)| target);
    let targets = selected.iter().map(|module| &module.target).chain(requested_targets);
    let describe = |target: Target| {
        let parts = selected.iter().filter(|module| module.target.links_into(&target));
        let parts = parts.sorted_by_key(|module| !module.target.runs_on(&target)).collect_vec();
        let features = parts.iter().flat_map(|module| module.features.split(','));
        Some(ImageTarget {
            triple: parts.first()?.triple.clone(),
            languages: parts.iter().map(|module| module.language).collect(),
            features: features.filter(|feature| !feature.is_empty()).unique().join(","),
            target,
        })
    };
    let images = Target::list_image_targets(targets.cloned()).into_iter().filter_map(describe).collect_vec();
    let is_asked_for = |target: &Target| {
        is_named(target) || explicit_targets.iter().any(|(_, explicit)| explicit.runs_on(target))
    };
    // Such an image is a by-product of a file that was built for an earlier or a generic processor.
    let is_redundant = |ImageTarget { target, .. }: &ImageTarget| {
        let mut wider = images
            .iter()
            .map(|image| &image.target)
            .filter(|other| *other != target && target.links_into(other));
        wider.any(|other| {
            let peers = objects.iter().filter(|object| !object.find_modules(other).is_empty());
            let (included, excluded): (Vec<&&InputObject>, Vec<_>) =
                peers.partition(|object| !object.find_modules(target).is_empty());
            let has_entries = included.iter().any(|object| !object.device_code.entries.is_empty());
            !excluded.is_empty() && !is_asked_for(target) && (is_asked_for(other) || !has_entries)
        })
    };
    images.iter().filter(|image| !is_redundant(image)).cloned().collect()
}
