//! Cache keys that know whether they cover everything that a result depends on.

use offlink_jobs::key::{Digest, key};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub digest: Digest,
    /// False if a tool may read something that `digest` does not cover.
    pub(super) is_complete: bool,
}

impl Fingerprint {
    /// For a job that reads files which `inputs` does not cover, and so is never cached.
    pub fn create_incomplete(inputs: &impl Serialize) -> Self {
        Self { digest: key("incomplete", inputs), is_complete: false }
    }

    pub fn combine(domain: &str, parts: impl IntoIterator<Item = Self>, inputs: &impl Serialize) -> Self {
        let parts = Vec::from_iter(parts);
        let is_complete = parts.iter().all(|part| part.is_complete);
        Self { digest: key(domain, &(&parts, inputs)), is_complete }
    }
}

/// The cache key, or `None` if the result must not be cached.
impl From<Fingerprint> for Option<Digest> {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.is_complete.then_some(fingerprint.digest)
    }
}
