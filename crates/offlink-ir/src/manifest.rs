//! The definitions in the emitted IR of a unit, parsed back from that text for the validator.
//!
//! It is cached with the unit's object, so that a warm link validates units without emitting them again.

use anyhow::Result;
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::address::find_observed_addresses;
use crate::global::{Global, Kind, Linkage};
use crate::lex::{self, Token};
use crate::module::{self, MODULE_ASSEMBLY, is_unique_metadata};
use crate::resources::{ADDRESS_OPTION, PROBE_KERNEL, SIZE_ATTRIBUTE};
use crate::symbol::SHARED_MEMORY;
use crate::unit::UnitStructor;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// One for each member of the unit.
    pub(crate) globals: Vec<EmittedGlobal>,
    pub(crate) structors: Vec<UnitStructor>,
    /// The name and operand count of named metadata that must exist once, and the line count of module assembly.
    pub(crate) unique_items: Vec<(String, usize)>,
    pub(crate) has_probe: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Definition {
    /// A declaration, or an `available_externally` body: the address is that of another unit's definition.
    #[default]
    None,
    Internal,
    /// A copy of a variable, of which the join keeps one.
    LinkOnce,
    Exported,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct EmittedGlobal {
    pub definition: Definition,
    pub is_mutable: bool,
    pub has_indirect_call: bool,
    /// The member index of each constant or function whose address it observes. For an alias, of its aliasee.
    pub observed: Vec<usize>,
    /// For a fixed variable, its address in shared memory. For a kernel, the size of its frame.
    pub shared_memory_offset: Option<u64>,
    pub closure: CallClosure,
}

/// What a function and its direct callees in the unit do. It is empty unless the unit links functions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CallClosure {
    pub has_indirect_call: bool,
    /// The member index of each declared function that they call, except for intrinsics.
    pub declared_callees: Vec<usize>,
    /// The member index of each variable in shared memory that they use.
    pub shared_variables: Vec<usize>,
}

impl Manifest {
    /// `identifiers` has the `@name` of each member of the unit.
    pub fn parse(text: &str, identifiers: &[String], links_functions: bool) -> Result<Self> {
        let indices: HashMap<&str, usize> = identifiers.iter().map(|name| &name[1..]).zip(0..).collect();
        let mut manifest =
            Self { globals: vec![EmittedGlobal::default(); identifiers.len()], ..Self::default() };
        let mut globals = Vec::new();
        for item in module::split_items(text) {
            let item = item?;
            globals.extend(Global::parse(item).transpose()?);
            let metadata = module::split_assignment(item, "!");
            match metadata.filter(|(name, _)| name.parse::<usize>().is_err() && is_unique_metadata(name)) {
                Some((name, operands)) => {
                    manifest.add_item(name, module::find_node_references(operands).count())
                }
                None if item.starts_with(MODULE_ASSEMBLY) => manifest.add_item(MODULE_ASSEMBLY, 1),
                None => {}
            }
        }
        for global in &globals {
            manifest.structors.extend(global.parse_structor_entries().filter_map(|entry| {
                let member_index = *indices.get(entry.function?)?;
                Some(UnitStructor {
                    list: global.identifier.to_owned(),
                    priority: entry.priority,
                    member_index,
                })
            }));
            if let Some(&index) = indices.get(global.identifier) {
                manifest.globals[index] = EmittedGlobal::from_global(global);
            }
        }
        for global in &globals {
            let Some(&index) = indices.get(global.identifier) else { continue };
            let is_immutable = |index: &usize| !manifest.globals[*index].is_mutable;
            let is_constant = |name: &str| indices.get(name).is_some_and(is_immutable);
            let observed = find_observed_addresses(global, is_constant).into_iter();
            let observed = observed.filter_map(|name| indices.get(name).copied()).filter(is_immutable);
            manifest.globals[index].observed = observed.collect();
        }
        manifest.has_probe = globals.iter().any(|global| global.identifier == PROBE_KERNEL);
        if links_functions {
            manifest.compute_closures(&globals, &indices);
        }
        Ok(manifest)
    }

    /// Returns the member index of each function or kernel that may call a function pointer.
    pub fn list_indirect_callers(&self) -> impl Iterator<Item = usize> {
        self.globals.iter().positions(|global| global.closure.has_indirect_call)
    }

    fn compute_closures(&mut self, globals: &[Global], indices: &HashMap<&str, usize>) {
        let members = globals.iter().filter_map(|global| Some((*indices.get(global.identifier)?, global)));
        let members: HashMap<usize, &Global> = members.collect();
        let list_uses = |user: &Global| {
            let uses = lex::tokenize(user.value).filter_map(|(range, token)| {
                let Token::Global(name) = token else { return None };
                let index =
                    *indices.get(name).filter(|_| !name.trim_start_matches('"').starts_with("llvm."))?;
                let is_called = user.value[range.end..].starts_with('(') || user.kind == Kind::Alias;
                (is_called || members.get(&index)?.address_space == SHARED_MEMORY).then_some(index)
            });
            let aliasee = user.options.iter().filter(|_| user.kind == Kind::Alias);
            let aliasee =
                aliasee.flat_map(|text| lex::find_globals(text)).filter_map(|name| indices.get(name));
            uses.chain(aliasee.copied()).unique().collect_vec()
        };
        let functions =
            members.iter().filter(|(_, global)| global.kind != Kind::Variable && global.is_defined());
        let uses: HashMap<usize, _> = functions.map(|(&index, global)| (index, list_uses(global))).collect();
        for &root in uses.keys() {
            let (mut reached, mut closure) = (IndexSet::<_>::from([root]), CallClosure::default());
            let mut position = 0;
            while let Some(&index) = reached.get_index(position) {
                match uses.get(&index) {
                    Some(used) => reached.extend(used),
                    None if members[&index].kind == Kind::Variable => closure.shared_variables.push(index),
                    None => closure.declared_callees.push(index),
                }
                closure.has_indirect_call |= self.globals[index].has_indirect_call;
                position += 1;
            }
            self.globals[root].closure = closure;
        }
    }

    fn add_item(&mut self, name: &str, count: usize) {
        self.unique_items.push((name.to_owned(), count));
    }
}

impl EmittedGlobal {
    fn from_global(global: &Global) -> Self {
        let is_indirect_call = |(range, token): (std::ops::Range<usize>, Token)| {
            matches!(token, Token::Local(_)) && global.value[range.end..].starts_with('(')
        };
        let address = global.options.iter().find_map(|option| option.strip_prefix(ADDRESS_OPTION));
        let size = global.qualifiers.split_once(SIZE_ATTRIBUTE).map(|(_, size)| size);
        Self {
            definition: match global.linkage {
                _ if !global.is_defined() => Definition::None,
                Linkage::AvailableExternally => Definition::None,
                linkage if linkage.is_link_once() && global.kind == Kind::Variable => Definition::LinkOnce,
                linkage if linkage.is_local() || linkage.is_link_once() => Definition::Internal,
                _ => Definition::Exported,
            },
            is_mutable: global.kind == Kind::Variable
                && (!global.has_qualifier("constant") || global.has_qualifier("externally_initialized")),
            has_indirect_call: global.kind != Kind::Variable
                && lex::tokenize(global.value).any(is_indirect_call),
            observed: Vec::new(),
            shared_memory_offset: address
                .or(size)
                .and_then(|text| text.split([',', '"']).next()?.parse().ok()),
            closure: CallClosure::default(),
        }
    }
}
