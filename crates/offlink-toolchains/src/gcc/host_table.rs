//! The tables that the host linker makes by concatenating the entries of GCC's objects.
//!
//! Most entries hold the address of a static symbol, so offlink's own tables must fetch them from there.
//! The order of the objects is predicted, and then confirmed by the symbols of the output.

use std::collections::{BTreeMap, VecDeque};
use std::iter::repeat;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;
use itertools::Itertools;
use object::elf::{STT_FUNC, STT_OBJECT};
use offlink_core::{DeviceLinkInput, LinkedOutput, LinkerFlavor, ModuleId, ObjectId, Verification};
use offlink_formats::elf::ElfSymbol;
use offlink_formats::gcc::{Table, get_base_name};
use offlink_formats::names::format_symbol_name;
use offlink_formats::target::Device;

use super::image::{Image, TableEntry};
use super::link::LinkContext;

pub struct HostTable {
    pub table: Table,
    fragments: Vec<Fragment>,
}

/// The entries of one object, as a device has them.
struct Fragment {
    object: ObjectId,
    module: ModuleId,
    file: String,
    entries: Vec<TableEntry>,
    has_host_ir: bool,
}

type SymbolsByAddress<'data> = HashMap<u64, Vec<ElfSymbol<'data>>>;

impl HostTable {
    pub fn predict_all(context: &LinkContext, images: &[(Device, Image)]) -> Vec<Self> {
        let LinkContext { input, modules, .. } = *context;
        let predicted = predict_order(input);
        let predict_table = |table: Table| {
            let mut entries_by_object = HashMap::default();
            // A GPU's entries come last, and so are the ones that are checked.
            for entries in images.iter().map(|(_, image)| image.entries[table as usize].iter()) {
                entries_by_object.extend(entries.into_group_map_by(|entry| modules[entry.module].object_id));
            }
            let create_fragment = |&object: &ObjectId| {
                let entries = entries_by_object.remove(&Some(object))?.into_iter().cloned().collect_vec();
                let (module, host) = (entries[0].module, &input.inputs[object]);
                Some(Fragment {
                    object,
                    module,
                    file: host.name.clone(),
                    entries,
                    has_host_ir: host.needs_lto(),
                })
            };
            let observed = input.resolution.section_orders.get(table.section()).into_iter().flatten();
            Self { table, fragments: observed.chain(&predicted).filter_map(create_fragment).collect() }
        };
        Table::ALL.into_iter().map(predict_table).filter(|table| !table.fragments.is_empty()).collect()
    }

    /// Returns the index of each module's first entry.
    pub fn compute_starts(&self) -> HashMap<ModuleId, usize> {
        let advance = |next: &mut usize, fragment: &Fragment| {
            Some((fragment.module, std::mem::replace(next, *next + fragment.entries.len())))
        };
        self.fragments.iter().scan(0, advance).collect()
    }

    /// Whether the linker's trace is to confirm the order too. With LTO it is a poor guide, and so it is
    /// used only where two objects start with the same name.
    pub fn depends_on_load_order(&self) -> bool {
        let first_names = self.fragments.iter().map(|fragment| fragment.entries[0].name.as_bytes());
        !self.fragments.iter().any(|fragment| fragment.has_host_ir)
            || !first_names.map(get_base_name).all_unique()
    }

    /// Returns the address in each entry of the output's table.
    fn read_addresses(&self, output: &LinkedOutput) -> Result<Vec<u64>> {
        let name = self.table.section();
        let sections = output.elf.sections().filter(|section| section.name == name.as_bytes());
        let section = sections.max_by_key(|section| section.size());
        let section = section.context(format!("its table is missing; a linker script must keep {name}"))?;
        let (start, expected) = (section.address(), output.section_starts[name]);
        ensure!(
            start == expected,
            "a linker script has moved entries of {name}, which must stay in their order"
        );
        let read_entry = |(index, address)| {
            let error =
                || format!("entry {index} of {name} has a dynamic relocation against an imported symbol");
            output.memory.read_pointer(address)?.with_context(error)
        };
        let entry_addresses = (start..start + section.size()).step_by(self.table.entry_size() as usize);
        entry_addresses.enumerate().map(read_entry).collect()
    }

    /// Returns the fragments in the order in which the output has them.
    fn match_fragments(&self, mut addresses: &[u64], symbols: &SymbolsByAddress) -> Result<Vec<&Fragment>> {
        let (mut pending, mut found) = (VecDeque::from_iter(&self.fragments), Vec::new());
        let section = self.table.section();
        let matches = |(entry, address): (&TableEntry, &u64)| {
            symbols.get(address).is_none_or(|candidates| find_host_symbol(entry, candidates).is_some())
        };
        while let Some(address) = addresses.first() {
            let index = pending.iter().position(|Fragment { entries, .. }| {
                entries.len() <= addresses.len() && entries.iter().zip(addresses).all(matches)
            });
            let Some(fragment) = index.and_then(|index| pending.remove(index)) else {
                let name = symbols.get(address).map(|candidates| format_symbol_name(candidates[0].name));
                let name = name.as_deref().unwrap_or("an entry");
                bail!("{section} has {name}, which offlink did not link for the device");
            };
            addresses = &addresses[fragment.entries.len()..];
            found.push(fragment);
        }
        let Some(Fragment { file, .. }) = pending.front() else { return Ok(found) };
        bail!("the entries of {file} are missing; a linker script must keep {section}")
    }
}

/// The code that LTO generates takes one position for all of its objects.
fn predict_order(input: &DeviceLinkInput) -> Vec<ObjectId> {
    let (flavor, linked) = (input.host.flavor, &input.resolution.linked_objects);
    let is_generated = |id: ObjectId| flavor != LinkerFlavor::Lld && input.inputs[id].needs_lto();
    let first = linked.iter().position(|&id| is_generated(id)).filter(|_| flavor == LinkerFlavor::Bfd);
    let get_position = |&(index, &id): &(usize, &ObjectId)| {
        if is_generated(id) { first.unwrap_or(usize::MAX) } else { index }
    };
    linked.iter().enumerate().sorted_by_cached_key(get_position).map(|(_, &id)| id).collect()
}

fn find_host_symbol<'a>(entry: &TableEntry, candidates: &'a [ElfSymbol<'a>]) -> Option<&'a ElfSymbol<'a>> {
    candidates.iter().find(|symbol| get_base_name(symbol.name) == get_base_name(entry.name.as_bytes()))
}

pub fn verify_host_tables(tables: &[HostTable], output: &LinkedOutput) -> Result<Verification> {
    let mut symbols = SymbolsByAddress::default();
    for symbol in output.elf.with_all_symbols()?.symbols()? {
        if symbol.section.is_some() && [STT_FUNC, STT_OBJECT].contains(&symbol.kind) {
            symbols.entry(symbol.value).or_default().push(symbol);
        }
    }
    let (mut orders, mut is_as_predicted) = (BTreeMap::<_, Vec<_>>::new(), true);
    let mut names_by_address = HashMap::default();
    for predicted @ &HostTable { table, .. } in tables {
        let addresses = predicted.read_addresses(output)?;
        // A function that is folded into another may lose its symbol.
        let fragments = match predicted.match_fragments(&addresses, &symbols) {
            Ok(fragments) => fragments,
            Err(error) => return Ok(Verification::FoldedHandles(error)),
        };
        let order = fragments.iter().map(|fragment| fragment.object).collect_vec();
        is_as_predicted &= predicted.fragments.iter().map(|fragment| &fragment.object).eq(&order);
        orders.insert(table.section(), order);

        let entries = fragments.iter().flat_map(|fragment| repeat(&fragment.file).zip(&fragment.entries));
        let registered = entries.zip(&addresses).filter(|((_, entry), _)| !entry.is_duplicate);
        for ((file, entry), &address) in registered {
            let symbol = symbols.get(&address).and_then(|candidates| find_host_symbol(entry, candidates));
            let name = symbol.map_or(entry.name.as_bytes(), |symbol| symbol.name);
            let describe = || format!("{} of {file}", format_symbol_name(name));
            if let Some((&ElfSymbol { size, .. }, device_size)) = symbol.zip(entry.size)
                && ![0, device_size].contains(&size)
            {
                let name = describe();
                bail!("{name} has a size mismatch: {size} bytes on the host and {device_size} on the device");
            }
            // An empty variable shares its address, and an indirect function may be listed by two images.
            let is_empty = table == Table::Variables && symbol.is_some_and(|symbol| symbol.size == 0);
            let is_unique = table != Table::IndirectFunctions && !is_empty;
            if is_unique && let Some(other) = names_by_address.insert(address, describe()) {
                let error = anyhow!("{other} and {} have the same host address", describe());
                return Ok(Verification::FoldedHandles(error));
            }
        }
    }
    Ok(if is_as_predicted { Verification::Passed } else { Verification::SectionOrder(orders) })
}
