//! Divides roots that have much code in common, only as far as the repeated code stays a small part of the whole.

use foldhash::HashSet;
use itertools::Itertools;
use offlink_formats::names::remove_source_position;
use offlink_ir::{Program, SymbolId};
use offlink_jobs::key::digest;

/// Each half must cost this many times what the two halves repeat. The repeated work is then about a tenth of all.
pub const COST_RATIO: u64 = 6;

/// The ratio at which the stock link puts a function in two of its partitions, approximately.
const STOCK_COST_RATIO: u64 = 2;

/// The cost of an empty kernel.
const ROOT_COST: u64 = 1_500;

/// Code that several roots reach.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CommonCode {
    pub id: SymbolId,
    /// What it adds to the cost of each unit that has it.
    pub cost: u64,
    pub is_inlined: bool,
}

pub struct Root {
    pub id: SymbolId,
    /// The cost that it adds to any unit.
    pub own_cost: u64,
    /// The cost of any unit that has it, which the roots of that unit share.
    pub unit_cost: u64,
    pub common: Vec<CommonCode>,
    /// The part of `common` that it would cost most to repeat. Roots with equal anchors are neighbors.
    pub anchor: Option<SymbolId>,
}

/// Returns the groups of `roots`. The stock link too repeats the code that is not inlined, in each of its
/// `partition_count` partitions, so dividing that far only has to save time.
pub fn bisect_roots(program: &Program, roots: &[Root], partition_count: usize) -> Vec<Vec<SymbolId>> {
    let mut halves = list_boundaries(program, roots).map(|boundary| roots.split_at(boundary));
    match halves.find(|&(left, right)| is_worth_dividing([left, right], partition_count > 1)) {
        Some((left, right)) => {
            [left, right].map(|half| bisect_roots(program, half, partition_count / 2)).concat()
        }
        None => vec![roots.iter().map(|root| root.id).collect()],
    }
}

/// The boundaries depend on names and not on bodies, so an edit seldom moves one.
fn list_boundaries(program: &Program, roots: &[Root]) -> impl Iterator<Item = usize> {
    let count = roots.len();
    let anchor_changes = (1..count).filter(|&index| roots[index - 1].anchor != roots[index].anchor);
    let get_rank = |&index: &usize| {
        let name = remove_source_position(&program.symbol(roots[index].id).name);
        let starts_file = roots[index - 1].id.module != roots[index].id.module;
        (starts_file, *digest(name.as_bytes()).as_bytes(), count.abs_diff(2 * index).wrapping_neg())
    };
    let middle = (count * 3 / 8).max(1)..(count * 5 / 8 + 1).min(count);
    anchor_changes
        .min_by_key(|index| count.abs_diff(2 * index))
        .into_iter()
        .chain(middle.max_by_key(get_rank))
}

fn is_worth_dividing(halves: [&[Root]; 2], is_repeated_by_stock: bool) -> bool {
    let [left, right] = halves.map(|half| half.iter().flat_map(|root| &root.common).collect::<HashSet<_>>());
    let unit_cost = halves.iter().flat_map(|half| half.iter().map(|root| root.unit_cost).max()).min();
    let repeated = left.intersection(&right).map(|code| (code.is_inlined, code.cost));
    let costs = repeated.chain(unit_cost.map(|cost| (true, cost))).into_grouping_map().sum();
    let [inlined_cost, called_cost] = [true, false].map(|key| costs.get(&key).copied().unwrap_or(0));
    [(halves[0], &left, &right), (halves[1], &right, &left)].into_iter().all(|(roots, own, other)| {
        let exclusive = own.difference(other).map(|code| code.cost);
        let cost: u64 = roots.iter().map(|root| root.own_cost).chain(exclusive).sum();
        cost + roots.len() as u64 * ROOT_COST >= (inlined_cost + called_cost) * COST_RATIO
            || is_repeated_by_stock && cost >= inlined_cost * COST_RATIO + called_cost * STOCK_COST_RATIO
    })
}
