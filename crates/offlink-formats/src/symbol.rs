//! The attributes of a non-local symbol that symbol resolution uses, common to ELF and bitcode.

use std::hash::BuildHasher;

/// Ordered by precedence: a later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Binding {
    WeakUndefined,
    Undefined,
    Weak,
    Common,
    Strong,
}

impl Binding {
    pub fn is_defined(self) -> bool {
        self >= Binding::Weak
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'data> {
    pub name: &'data [u8],
    /// Substitutes for `name` where a rare collision is harmless, which avoids rereading the string.
    pub hash: NameHash,
    pub binding: Binding,
    /// Whether the one-definition rule guarantees that all definitions are equivalent, as for a template.
    pub is_odr: bool,
}

impl<'data> Symbol<'data> {
    pub fn new(name: &'data [u8], binding: Binding, is_odr: bool) -> Self {
        Self { name, hash: NameHash::from_name(name), binding, is_odr }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameHash(u64);

impl NameHash {
    pub fn from_name(name: &[u8]) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(name))
    }
}
