//! Partitions of small programs in IR, and the validator's view of them and of wrong ones.

mod case;
mod functions;
mod grouping;
mod symbols;
