//! The host linkers, which differ in how they search archives and in what they trace.

use std::path::Path;

use itertools::Itertools;

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum LinkerFlavor {
    Bfd,
    Gold,
    Lld,
    Mold,
    /// It may not have `--trace`, so the objects that it loads cannot be confirmed.
    #[default]
    Unknown,
}

impl LinkerFlavor {
    pub fn detect_flavor(linker: &Path) -> Self {
        // `ld` is often a symbolic link to another linker.
        let resolved = which::which(linker).ok().and_then(|path| path.canonicalize().ok());
        let names = [resolved.as_deref(), Some(linker)].map(|path| path?.file_name()?.to_str());
        let words = || names.iter().flatten().flat_map(|name| name.split(['.', '-']));
        let is_plain_ld = names[0].and_then(|name| name.rsplit('-').next()) == Some("ld");
        match () {
            _ if words().contains("lld") => Self::Lld,
            _ if words().contains("mold") => Self::Mold,
            _ if words().contains("gold") => Self::Gold,
            _ if words().contains("bfd") || is_plain_ld => Self::Bfd,
            _ => Self::Unknown,
        }
    }
}
