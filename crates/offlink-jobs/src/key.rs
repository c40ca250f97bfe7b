//! Cache keys: a digest of everything that can change a result.

use serde::Serialize;

pub use blake3::{Hash as Digest, hash as digest};

/// Returns the digest of `inputs` for the kind of result named by `domain`. The encoding prefixes
/// every string and list with its length, so field boundaries are unambiguous.
pub fn key(domain: &str, inputs: &impl Serialize) -> Digest {
    digest(&postcard::to_vec(&(domain, inputs)).expect("key inputs are serializable"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_boundaries_change_the_key() {
        assert_ne!(key("a", &("bc", "d")), key("a", &("b", "cd")));
        assert_ne!(key("ab", &"c"), key("a", &"bc"));
    }
}
