//! Partitioning that needs no IR: by object, and into content-defined chunks.

use anyhow::{Result, bail};
use disjoint::DisjointSet;
use itertools::Itertools;
use offlink_formats::target::Target;
use offlink_jobs::key::Digest;

use crate::resolve::{DeviceSymbolTable, ModuleId, format_forbidden_reference};
use crate::settings::RdcMode;

const AVERAGE_CHUNK_LENGTH: u8 = 8;

/// Modules that are compiled together.
pub struct ObjectUnit {
    pub modules: Vec<ModuleId>,
    pub merge_reason: Option<String>,
}

/// A symbol of `user` that resolves to a definition in `owner`.
pub struct CrossModuleReference {
    pub user: ModuleId,
    pub symbol_index: usize,
    pub owner: ModuleId,
}

/// Merges the two modules of each reference for which `find_merge_reason` returns a reason.
pub fn partition_by_object(
    symbols: &DeviceSymbolTable,
    rdc_mode: RdcMode,
    target: &Target,
    find_merge_reason: impl Fn(CrossModuleReference) -> Option<String>,
) -> Result<Vec<ObjectUnit>> {
    let mut sets = DisjointSet::with_len(symbols.modules.len());
    let mut reasons = foldhash::HashMap::default();
    for (user, module) in symbols.modules.iter_enumerated() {
        for (symbol_index, symbol) in module.symbols.iter().enumerate() {
            let Some(owner) = symbols.find_owner(symbol.name).filter(|&id| id != user) else { continue };
            if rdc_mode == RdcMode::Off && !symbol.binding.is_defined() {
                bail!(format_forbidden_reference(symbol.name, module.name, &symbols.modules[owner], target));
            }
            if let Some(reason) = find_merge_reason(CrossModuleReference { user, symbol_index, owner }) {
                sets.join(user.into(), owner.into());
                reasons.entry(user).or_insert(reason);
            }
        }
    }
    let create_unit = |members: Vec<usize>| {
        let modules = members.into_iter().map(ModuleId::from).collect_vec();
        ObjectUnit { merge_reason: modules.iter().find_map(|module| reasons.remove(module)), modules }
    };
    Ok(sets.sets().into_iter().sorted().map(create_unit).collect())
}

/// Groups small neighbors, for a tool whose start-up costs as much as its work.
///
/// `measure` returns an item's cost, and a digest if the item may start a chunk. The digest decides whether it does, so
/// an edit moves no distant boundary, and the chunks do not depend on the cache. A chunk also ends at `max_cost`.
pub fn split_into_chunks<T>(
    items: impl IntoIterator<Item = T>,
    max_cost: u64,
    measure: impl Fn(&T) -> (u64, Option<Digest>),
) -> Vec<Vec<T>> {
    let (mut chunks, mut total_cost) = (Vec::<Vec<T>>::new(), 0);
    let is_boundary = |digest: Digest| digest.as_bytes()[0].is_multiple_of(AVERAGE_CHUNK_LENGTH);
    for item in items {
        let (cost, digest) = measure(&item);
        if digest.is_some_and(is_boundary) || total_cost >= max_cost || chunks.is_empty() {
            chunks.push(Vec::new());
            total_cost = 0;
        }
        total_cost += cost;
        chunks.last_mut().expect("a chunk was started").push(item);
    }
    chunks
}
