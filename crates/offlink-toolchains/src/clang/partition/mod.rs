//! Partitions a target's bitcode into units.
//!
//! A unit is a kernel with an internal copy of every function that it reaches, so it needs no other
//! unit's code. What cannot be copied has one owner, and the final device link resolves the rest:
//!
//! ```text
//! __device__ int hits;                          unit a:  a, copy of count; declares hits
//! __device__ void count() { hits++; }           unit b:  b, copy of count; declares hits
//! __global__ void a() { count(); }              data:    hits
//! __global__ void b() { count(); }
//! __global__ void c(Shape *s) { s->area(); }    merged:  c, every function whose address is taken
//! ```
//!
//! Once function pointer code is costly, `functions` makes each such function a root like a kernel.
//!
//! Boundaries depend on names and content alone, never on the job count or the cache.

mod bisection;
mod constraints;
mod functions;
mod grouping;
mod imports;
mod merging;
mod openmp;
mod options;
mod planner;
mod reachability;
mod shared_memory;
#[cfg(test)]
mod tests;
mod unit_builder;

pub use self::constraints::{Constraint, find_whole_program_constraint};
pub use self::imports::CompiledUnit;
pub use self::options::*;
pub use self::planner::{Plan, UnitId, plan_units};
pub use self::reachability::Reachability;
