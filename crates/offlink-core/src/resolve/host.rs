//! Predicts the objects that the host linker loads.
//!
//! The prediction follows the rules that all linkers share. Their corner cases are left to the linker's trace, because
//! a wrong prediction costs a second link and nothing else. So it compares hashes of names, and reads no object twice.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_formats::symbol::{Binding, NameHash, Symbol};
use rayon::prelude::*;

use crate::input::{
    Archive, FileKind, InputFile, Inputs, LinkerArguments, LinkerFlavor, LoadStep, ObjectId, ObjectSet,
};

/// `runtime_symbols` are the undefined symbols of the registration object.
pub fn predict_linked_objects(
    inputs: &Inputs,
    arguments: &LinkerArguments,
    flavor: LinkerFlavor,
    runtime_symbols: &[&str],
) -> Result<ObjectSet> {
    let likely = inputs.objects.iter().filter(|object| object.is_direct || object.has_device_code());
    likely.par_bridge().for_each(|object| drop(object.read_symbols()));

    let hash = NameHash::from_name;
    let hash_wrapped = |name: &Vec<u8>| (hash(&[b"__real_", &name[..]].concat()), hash(name));
    let wrapped = arguments.wrapped_symbols.iter().map(hash_wrapped).collect();
    let required = arguments.required_symbols.iter().map(Vec::as_slice);
    let required = required.chain(runtime_symbols.iter().map(|name| name.as_bytes()));
    let symbols = required.map(|name| (hash(name), Binding::Undefined)).collect();
    let mut resolver =
        Resolver { inputs, wrapped, symbols, lazy: HashMap::default(), linked: ObjectSet::default() };
    // For lld and mold, an archive also serves the objects that follow it.
    let keeps_lazy_symbols = matches!(flavor, LinkerFlavor::Lld | LinkerFlavor::Mold);
    let (mut groups, mut position) = (Vec::new(), 0);
    while let Some(&step) = inputs.steps.get(position) {
        position += 1;
        match step {
            LoadStep::Load(file) => resolver.load_file(&inputs.files[file])?,
            LoadStep::Search(file) => resolver.search_archive(&inputs.files[file], keeps_lazy_symbols)?,
            LoadStep::StartGroup => groups.push((position - 1, resolver.linked.len())),
            LoadStep::EndGroup => {
                // A group is read again until a pass extracts nothing.
                let repeated = groups.pop().filter(|&(_, linked_count)| linked_count < resolver.linked.len());
                position = repeated.map_or(position, |(start, _)| start);
            }
        }
    }
    Ok(sort_by_precedence(flavor, resolver.linked))
}

/// Between weak definitions mold prefers the first on the command line, and the others the first loaded.
pub fn sort_by_precedence(flavor: LinkerFlavor, mut objects: ObjectSet) -> ObjectSet {
    if flavor == LinkerFlavor::Mold {
        objects.sort();
    }
    objects
}

/// Returns every object that a linker could load by any rule: each member that defines a name which any of them
/// requires. Liveness is analyzed over these, so that it does not rest on the prediction.
pub fn find_candidate_objects(inputs: &Inputs, linked: &ObjectSet) -> ObjectSet {
    let mut definers = index_definers(inputs, inputs.files.iter(), |id| !linked.contains(&id));
    let mut candidates = linked.clone();
    let is_required = |symbol: &&Symbol| matches!(symbol.binding, Binding::Undefined | Binding::Common);
    let mut add_definers = |candidates: &mut ObjectSet, symbols: &[Symbol]| {
        let required = symbols.iter().filter(is_required);
        candidates.extend(required.filter_map(|symbol| definers.remove(&symbol.hash)).flatten());
    };
    inputs.files.iter().for_each(|file| add_definers(&mut candidates, &file.dynamic_symbols));
    let mut next = 0;
    while let Some(&id) = candidates.get_index(next) {
        add_definers(&mut candidates, inputs[id].list_readable_symbols());
        next += 1;
    }
    candidates
}

/// Returns the symbols of every member of a host-only archive that a linker could extract for the `undefined` names,
/// directly or not.
pub fn list_extractable_symbols<'a>(
    inputs: &'a Inputs,
    undefined: impl Iterator<Item = &'a [u8]>,
    is_defined: impl Fn(&[u8]) -> bool,
) -> Vec<Symbol<'a>> {
    let mut worklist = undefined.map(NameHash::from_name).collect_vec();
    let archives = inputs.files.iter().filter(|file| !worklist.is_empty() && !inputs.has_device_code(file));
    let mut definers = index_definers(inputs, archives, |id| !inputs[id].is_direct);
    let (mut extracted, mut symbols) = (HashSet::default(), Vec::new());
    while let Some(name) = worklist.pop() {
        for member in definers.remove(&name).into_iter().flatten().filter(|&id| extracted.insert(id)) {
            let member_symbols = inputs[member].list_readable_symbols();
            let required = member_symbols.iter().filter(|symbol| symbol.binding == Binding::Undefined);
            worklist.extend(required.filter(|symbol| !is_defined(symbol.name)).map(|symbol| symbol.hash));
            symbols.extend(member_symbols);
        }
    }
    symbols
}

fn index_definers<'a>(
    inputs: &Inputs,
    files: impl Iterator<Item = &'a InputFile<'a>>,
    is_candidate: impl Fn(ObjectId) -> bool,
) -> HashMap<NameHash, Vec<ObjectId>> {
    let files = files.filter(|file| file.object_ids().any(&is_candidate));
    let definitions = files.flat_map(|file| list_definitions(inputs, file));
    let mut definers = HashMap::<_, Vec<_>>::default();
    for (name, id) in definitions.filter(|&(_, id)| is_candidate(id)) {
        definers.entry(name).or_default().push(id);
    }
    definers
}

fn list_definitions(inputs: &Inputs, file: &InputFile) -> Vec<(NameHash, ObjectId)> {
    if let FileKind::Archive(Archive { symbol_table: Some(table), .. }) = &file.kind {
        return table.iter().map(|&(name, position)| (name, file.get_member_id(position))).collect();
    }
    let list_object_definitions = |id: ObjectId| {
        let defined = inputs[id].list_readable_symbols().iter().filter(|symbol| symbol.binding.is_defined());
        defined.map(move |symbol| (symbol.hash, id))
    };
    file.object_ids().flat_map(list_object_definitions).collect()
}

struct Resolver<'a> {
    inputs: &'a Inputs<'a>,
    /// `__real_name` stands for `name`.
    wrapped: HashMap<NameHash, NameHash>,
    symbols: HashMap<NameHash, Binding>,
    /// Definitions in earlier archives.
    lazy: HashMap<NameHash, ObjectId>,
    linked: ObjectSet,
}

impl Resolver<'_> {
    fn load_file(&mut self, file: &InputFile) -> Result<()> {
        let required = self.add_symbols(&file.dynamic_symbols);
        required.into_iter().chain(file.object_ids()).try_for_each(|id| self.load_object(id))
    }

    fn search_archive(&mut self, file: &InputFile, keeps_lazy_symbols: bool) -> Result<()> {
        let definitions = list_definitions(self.inputs, file);
        loop {
            let linked_count = self.linked.len();
            for &(name, id) in &definitions {
                match self.symbols.get(&name) {
                    Some(Binding::Undefined) => self.load_object(id)?,
                    _ if keeps_lazy_symbols => _ = self.lazy.entry(name).or_insert(id),
                    _ => {}
                }
            }
            if keeps_lazy_symbols || self.linked.len() == linked_count {
                return Ok(());
            }
        }
    }

    fn load_object(&mut self, id: ObjectId) -> Result<()> {
        let mut worklist = vec![id];
        while let Some(id) = worklist.pop() {
            if self.linked.insert(id) {
                worklist.extend(self.add_symbols(self.inputs[id].read_symbols()?).into_iter().rev());
            }
        }
        Ok(())
    }

    /// Returns the members of earlier archives that `symbols` require.
    fn add_symbols(&mut self, symbols: &[Symbol]) -> Vec<ObjectId> {
        let mut required = Vec::new();
        for symbol in symbols {
            let name = self.wrapped.get(&symbol.hash).copied().unwrap_or(symbol.hash);
            let binding = self.symbols.entry(name).or_insert(symbol.binding);
            *binding = symbol.binding.max(*binding);
            if *binding == Binding::Undefined {
                required.extend(self.lazy.get(&name));
            }
        }
        required
    }
}
