//! A store behind the local cache. Entries are copied from it in batches, and only those that it lacked are sent to it.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::key::Digest;

/// No method fails: a store that does is one that has no entries.
pub trait RemoteCache: Send + Sync {
    /// Passes the index and the contents of each entry that it has to `receive`. Returns whether the store answered.
    fn download_entries(&self, names: &[String], receive: &mut dyn FnMut(usize, Vec<u8>)) -> bool;

    /// Returns at once. `names` are in the local cache.
    fn start_upload(&self, names: Vec<String>);
}

#[derive(Default)]
pub(super) struct Transfers {
    /// The keys that the store was asked for, and does not have.
    pub missed_keys: Mutex<HashSet<Digest>>,
    pub pending_uploads: Mutex<Vec<String>>,
}
