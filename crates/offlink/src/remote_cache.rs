//! The limits on what a remote cache may cost, and the process that uploads to it after a command has ended.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fs_err::File;
use offlink_jobs::cache::{RemoteCache, join_entry_name};
use offlink_jobs::process::Command;
use offlink_remote::{Error, Location, Store};

use crate::statistics::{self, Statistics};

/// The argument with which offlink runs itself to upload the entries that its standard input names.
pub const UPLOADER_ARGUMENT: &str = "--upload-to-remote-cache";

/// After a failure, no command asks the store for this long. Each command of a build would otherwise wait for it.
const RETRY_DELAY: Duration = Duration::from_secs(60);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// Files in the local cache. The first has the time of the last failure, and each uploader shares a lock on the second.
const FAILURE_FILE: &str = "remote-failure";
const UPLOAD_LOCK_FILE: &str = "remote-uploads";

pub struct Remote {
    location: Location,
    cache_directory: PathBuf,
    is_read_only: bool,
    connection: Mutex<Connection>,
}

struct Connection {
    store: Option<Store>,
    /// How much longer this command may wait for the store.
    remaining_time: Duration,
}

impl Remote {
    pub fn new(location: Location, cache_directory: PathBuf, is_read_only: bool, timeout: Duration) -> Self {
        let connection = Mutex::new(Connection { store: None, remaining_time: timeout });
        Self { location, cache_directory, is_read_only, connection }
    }

    pub fn try_download(
        &self,
        names: &[String],
        receive: &mut dyn FnMut(usize, Vec<u8>),
    ) -> Result<(), Error> {
        let Connection { store, remaining_time } = &mut *self.connection.lock().unwrap();
        let start = Instant::now();
        let store = match store {
            Some(store) => store,
            None => store.insert(Store::open(&self.location)?),
        };
        let result = store.download_values(names, *remaining_time, receive);
        *remaining_time = remaining_time.saturating_sub(start.elapsed());
        result
    }

    fn has_failed_recently(&self) -> bool {
        let time = self.cache_directory.join(FAILURE_FILE).metadata().and_then(|file| file.modified());
        self.connection.lock().unwrap().remaining_time.is_zero()
            || time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < RETRY_DELAY))
    }

    fn count_failure(&self) {
        statistics::add_to_file(
            &self.cache_directory,
            Statistics { remote_errors: 1, ..Statistics::default() },
        );
    }

    fn spawn_uploader(&self, names: &[String]) -> Result<()> {
        let mut list = tempfile::tempfile()?;
        list.write_all(names.join("\n").as_bytes())?;
        list.rewind()?;
        // The child inherits the lock, so it is held from before this process exits.
        let lock = open_upload_lock(&self.cache_directory)?.into_file();
        lock.lock_shared()?;
        let uploader = Command::new(std::env::current_exe()?).arg(UPLOADER_ARGUMENT);
        // A build tool waits for whatever has its pipes open.
        uploader
            .spawn(|command| _ = command.stdin(list).stdout(lock).stderr(Stdio::null()).process_group(0))
            .map(drop)
    }

    pub fn serve_as_uploader(&self) -> Result<()> {
        let names = std::io::read_to_string(std::io::stdin())?;
        let read_entry = |name: &str| {
            Some((name.to_owned(), std::fs::read(join_entry_name(&self.cache_directory, name)?).ok()?))
        };
        let result = Store::open(&self.location)
            .and_then(|store| store.upload_values(names.lines().filter_map(read_entry), UPLOAD_TIMEOUT));
        result.inspect_err(|_| self.count_failure()).context("cannot upload to the remote cache")
    }
}

impl RemoteCache for Remote {
    fn download_entries(&self, names: &[String], receive: &mut dyn FnMut(usize, Vec<u8>)) -> bool {
        if self.has_failed_recently() {
            return false;
        }
        let Err(error) = self.try_download(names, receive) else { return true };
        offlink_jobs::warn!("offlink: warning: the remote cache is not used for {RETRY_DELAY:?}: {error}");
        self.connection.lock().unwrap().remaining_time = Duration::ZERO;
        self.count_failure();
        let _ = std::fs::write(self.cache_directory.join(FAILURE_FILE), error.to_string());
        false
    }

    fn start_upload(&self, names: Vec<String>) {
        if !self.is_read_only && self.spawn_uploader(&names).is_err() {
            self.count_failure();
        }
    }
}

fn open_upload_lock(cache_directory: &Path) -> std::io::Result<File> {
    File::options().append(true).create(true).open(cache_directory.join(UPLOAD_LOCK_FILE))
}

pub fn wait_for_uploads(cache_directory: &Path) -> Result<()> {
    if cache_directory.join(UPLOAD_LOCK_FILE).exists() {
        open_upload_lock(cache_directory)?.into_file().lock()?;
    }
    Ok(())
}
