//! Compares the kernels and the other image properties of two files.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use itertools::{EitherOrBoth, Itertools};
use offlink_formats::names::{parse_target_region, remove_image_suffixes, remove_source_position};
use offlink_jobs::arena::Arena;

use crate::contents::{self, Kernel};
use crate::image::Image;
use crate::input_file;
use crate::properties::Properties;

pub struct Difference {
    pub target: String,
    pub kernels: EitherOrBoth<Kernel>,
}

#[derive(Default)]
pub struct Comparison {
    pub identical_count: usize,
    /// The kernels in IR, which are matched by name because their code cannot be compared.
    pub same_name_count: usize,
    pub differences: Vec<Difference>,
    pub other_differences: Vec<PropertyDifference>,
}

/// A variable, a constructor array, a metadata field or a kernel's hidden arguments.
pub struct PropertyDifference {
    pub target: String,
    pub name: String,
    /// The value of each instance, in each file.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

#[derive(Default)]
struct DeviceCode {
    /// By target and name.
    kernels: BTreeMap<(String, String), Vec<Kernel>>,
    properties: BTreeMap<String, Properties>,
}

pub fn compare_files(first: &Path, second: &Path) -> Result<Comparison> {
    let (first, second) = rayon::join(|| read_device_code(first), || read_device_code(second));
    let (first, second) = (first?, second?);
    let mut comparison = Comparison::default();
    for (target, pair) in join_by_key(first.properties, second.properties) {
        if let EitherOrBoth::Both(before, after) = pair {
            comparison.other_differences.extend(compare_properties(&target, before, after));
        }
    }
    for ((target, _), pair) in join_by_key(first.kernels, second.kernels) {
        let (mut before, mut after) = pair.or_default();
        // Several objects may define kernels with the same name, so equivalent ones are paired first.
        before.retain(|kernel| {
            let Some(index) = after.iter().position(|other| is_equivalent(other, kernel)) else {
                return true;
            };
            match after.remove(index).code_digest {
                Some(_) => comparison.identical_count += 1,
                None => comparison.same_name_count += 1,
            }
            false
        });
        let pairs = before.into_iter().zip_longest(after);
        comparison.differences.extend(pairs.map(|kernels| Difference { target: target.clone(), kernels }));
    }
    Ok(comparison)
}

/// The full outer join of two maps, in key order.
fn join_by_key<K: Ord, V>(
    left: BTreeMap<K, V>,
    right: BTreeMap<K, V>,
) -> impl Iterator<Item = (K, EitherOrBoth<V>)> {
    left.into_iter().merge_join_by(right, |(left, _), (right, _)| left.cmp(right)).map(|pair| match pair {
        EitherOrBoth::Both((key, left), (_, right)) => (key, EitherOrBoth::Both(left, right)),
        EitherOrBoth::Left((key, left)) => (key, EitherOrBoth::Left(left)),
        EitherOrBoth::Right((key, right)) => (key, EitherOrBoth::Right(right)),
    })
}

/// Ignores `code_size`, because the size of PTX text depends on the numbers in its labels.
fn is_equivalent(first: &Kernel, second: &Kernel) -> bool {
    let get_resources =
        |kernel: &Kernel| [kernel.registers, kernel.scalar_registers, kernel.scratch, kernel.shared_memory];
    first.code_digest == second.code_digest && get_resources(first) == get_resources(second)
}

fn compare_properties(target: &str, before: Properties, after: Properties) -> Vec<PropertyDifference> {
    let differences = join_by_key(before.by_name, after.by_name).filter_map(|(name, pair)| {
        let is_in_both = pair.is_both();
        let (before, after) = pair.or_default();
        let is_significant = is_in_both || !before.is_optional && !after.is_optional;
        let (target, before, after) = (target.to_owned(), before.values, after.values);
        (is_significant && before != after).then_some(PropertyDifference { target, name, before, after })
    });
    differences.collect()
}

fn read_device_code(path: &Path) -> Result<DeviceCode> {
    let read_image = |image: Image| {
        let properties = image.parse_elf()?.as_ref().map(Properties::read).transpose()?;
        Ok((image.target().to_owned(), contents::read(&image, true)?, properties))
    };
    let (arena, mut code) = (Arena::default(), DeviceCode::default());
    for file in input_file::open(&arena, path)? {
        for (target, contents, properties) in file.map_images(file.select_own_images(), read_image)? {
            if let Some(properties) = properties {
                code.properties.entry(target.clone()).or_default().merge(properties);
            }
            // The regions of one function share a key, and are paired in the order of their lines.
            let get_line =
                |kernel: &Kernel| parse_target_region(kernel.name.as_bytes()).map(|(_, line)| line);
            for kernel in contents.kernels.into_iter().sorted_by_key(get_line) {
                let name = remove_source_position(&remove_image_suffixes(&kernel.name));
                let copies = code.kernels.entry((target.clone(), name)).or_default();
                // A template instantiation is in every fat binary that uses it.
                if !copies.iter().any(|copy| copy.name == kernel.name && is_equivalent(copy, &kernel)) {
                    copies.push(kernel);
                }
            }
        }
    }
    Ok(code)
}
