use std::io::Write;

use anyhow::Result;
use bytesize::ByteSize;
use offlink_jobs::cache::CacheUsage;

use super::output::format_size;
use crate::environment::Environment;
use crate::remote_cache::wait_for_uploads;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the cache's directory, entry count and size
    Stats,
    /// Remove the least recently used entries. It is safe while links are running
    Prune {
        /// The size to shrink to, such as 2G [default: OFFLINK_CACHE_SIZE]
        #[arg(long)]
        size: Option<ByteSize>,
    },
    /// Remove every entry
    Clear,
    /// Wait until the uploads to the remote cache have ended
    Flush,
}

impl Action {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let environment = Environment::read()?;
        let (directory, config) = (environment.get_cache_directory()?, environment.settings.cache);
        let cache = offlink_core::open_cache(config.clone())?;
        let CacheUsage { entry_count, byte_count } = match self {
            Self::Stats => cache.measure_usage(),
            Self::Prune { size } => cache.prune(size.map_or(config.size_limit, |size| size.as_u64())),
            Self::Clear => cache.prune(0),
            Self::Flush => return wait_for_uploads(&directory),
        };
        let [size, limit] = [byte_count, config.size_limit].map(format_size);
        let Self::Stats = self else { return Ok(writeln!(out, "removed {entry_count} entries, {size}")?) };
        writeln!(out, "directory: {}\nentries: {entry_count}\nsize: {size} of {limit}", directory.display())?;
        if let Some(directory) = config.read_only_directory {
            writeln!(out, "read-only cache: {}", directory.display())?;
        }
        Ok(())
    }
}
