//! Checks GCC's offload tables, whose host and device entries are paired by index.

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::Itertools;
use offlink_formats::elf::Elf;
use offlink_formats::gcc::{LINK_BIT, Table, get_base_name};
use offlink_formats::names::format_symbol_name;
use offlink_formats::target::Language;

use crate::check::findings::Findings;
use crate::contents;
use crate::image::Image;
use crate::libgomp::{TableEntry, read_entries};

pub fn check(elf: &Elf, images: &[Image], is_by_offlink: bool, findings: &mut Findings) -> Result<()> {
    let images = images.iter().filter(|image| image.language == Some(Language::Gomp)).collect_vec();
    let by_target =
        images.iter().filter(|image| image.table.is_some()).into_group_map_by(|image| image.target());
    let Findings { errors, entry_count, .. } = findings;
    for table in [Table::Kernels, Table::Variables] {
        let mut on_host = read_entries(elf, table)?;
        *entry_count += on_host.len();
        if images.is_empty() {
            errors.extend(
                on_host.iter().map(|entry| format!("{entry} is in the table, and there is no image")),
            );
            continue;
        }
        // offlink's constructor removes duplicate addresses from the table that it passes to libgomp.
        if is_by_offlink {
            on_host = on_host.into_iter().unique_by(|entry| entry.address).collect();
        }
        let duplicates = on_host.iter().duplicates_by(|entry| entry.address);
        errors.extend(duplicates.map(|entry| format!("duplicate entry {entry}, which libgomp rejects")));
        if is_by_offlink {
            on_host.sort_by_key(|entry| entry.names.first().copied().map(get_base_name));
        }

        for (target, images) in by_target.iter().sorted_by_key(|(target, _)| **target) {
            let mut on_device = (images.iter().flat_map(|image| &image.table))
                .flat_map(|names| if table == Table::Kernels { &names.kernels } else { &names.variables })
                .collect_vec();
            if on_device.len() != on_host.len() {
                let (host, device, section) = (on_host.len(), on_device.len(), table.section());
                errors.push(format!("{section} has {host} entries on the host and {device} for {target}"));
                continue;
            }
            if is_by_offlink {
                on_device.sort_by_key(|&name| get_base_name(name));
            }
            let contents: Vec<_> = images.iter().map(|image| contents::read(image, false)).try_collect()?;
            let kernels = contents.iter().flat_map(|image| &image.kernels);
            let variables = contents.iter().flat_map(|image| &image.variables);
            let mut sizes: HashMap<_, _> = kernels.map(|kernel| (kernel.name.as_bytes(), None)).collect();
            sizes.extend(variables.map(|variable| (variable.name.as_bytes(), variable.size)));
            for (entry, name) in on_host.iter().zip(on_device) {
                let size = sizes.get(name.as_slice()).map(|size| size.filter(|_| !is_by_offlink));
                let mismatch = describe_mismatch(table, entry, name, size);
                errors.extend(mismatch.map(|mismatch| format!("{mismatch} for {target}")));
            }
        }
    }
    Ok(())
}

/// `size` is `None` if no image defines the device symbol `name`, and `Some(None)` if sizes are not compared.
fn describe_mismatch(
    table: Table,
    entry: &TableEntry,
    name: &[u8],
    size: Option<Option<u64>>,
) -> Option<String> {
    let sizes = entry.size.filter(|size| size & LINK_BIT == 0).zip(size.flatten());
    let is_same_name = |host_name: &&[u8]| get_base_name(host_name) == get_base_name(name);
    if size.is_none() && table == Table::Kernels && !name.contains_str("nohost") {
        Some(format!("{} is in the table, and not in the image", format_symbol_name(name)))
    } else if !entry.names.is_empty() && !entry.names.iter().any(is_same_name) {
        Some(format!("{entry} on the host is paired with {}", format_symbol_name(name)))
    } else {
        let (host, device) = sizes.filter(|(host, device)| host != device)?;
        Some(format!("{entry} has {host} bytes on the host, but {} has {device}", format_symbol_name(name)))
    }
}
