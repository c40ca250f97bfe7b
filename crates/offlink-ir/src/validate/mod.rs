//! Checks a partition against the invariants of a whole-program link.
//!
//! It shares no code with the planner: it compares each unit's [`crate::Manifest`] with the modules'
//! own symbols and with the linker's symbol resolution.

mod calls;
mod link;
mod symbols;

use itertools::Itertools;

pub use self::link::{CallModel, EmittedUnit, Invariant, Link, Provider, Violation};

pub fn validate_partition(link: &Link, units: &[EmittedUnit]) -> Vec<Violation> {
    let occurrences = units.iter().enumerate().flat_map(|(index, unit)| link.list_occurrences(index, unit));
    let occurrences = occurrences.collect_vec();
    let mut violations = link.check_instances(&occurrences);
    violations.extend(link.check_bindings(&occurrences, units));
    violations.extend(link.check_calls(&occurrences, units));
    violations.extend(link.check_structors(units));
    violations.extend(link.check_unique_items(units));
    violations
}
