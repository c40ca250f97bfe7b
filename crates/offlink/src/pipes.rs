//! A file that is a pipe can be read once, but offlink, the dry run and the linker each read their arguments' files.
//! So each such pipe is read into a file in memory, which child processes inherit.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::expand_response_files;
use rustix::fs::{MemfdFlags, OFlags};

/// Returns `arguments`, in which each pipe that is an input can now be read any number of times.
pub fn buffer_input_pipes(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let arguments: Vec<_> = arguments.iter().map(buffer_named_pipe).try_collect()?;
    // A pipe that has been replaced is expanded in the next iteration, and may name more pipes.
    while let Some(descriptor) = expand_response_files(&arguments)?.iter().find_map(find_input_pipe) {
        let file = read_into_memory(Path::new(&format!("/dev/fd/{descriptor}")))?;
        // SAFETY: the descriptor is open, nothing else in this process uses it, and it is not closed here.
        #[allow(unsafe_code)]
        let mut pipe = std::mem::ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(descriptor) });
        rustix::io::dup2(&file, &mut pipe)?;
    }
    Ok(arguments)
}

/// Buffers a named pipe only if it is a response file, because any other may be an output.
fn buffer_named_pipe(argument: &OsString) -> Result<OsString> {
    let path = argument.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path)));
    match path.filter(|path| is_pipe(path) && find_input_pipe(argument).is_none()) {
        Some(path) => Ok(format!("@/dev/fd/{}", read_into_memory(path)?.into_raw_fd()).into()),
        None => Ok(argument.clone()),
    }
}

/// Finds a descriptor that `argument` names, as `@<(command)` does, and that is the read end of a pipe.
fn find_input_pipe(argument: &OsString) -> Option<RawFd> {
    argument.as_bytes().split(|byte| b"@=,".contains(byte)).find_map(|path| {
        let parts = path.rsplit_once_str("/dev/fd/").or(path.rsplit_once_str("/proc/self/fd/"));
        let number = parts.map(|(_, number)| number);
        let descriptor = if path == b"/dev/stdin" { 0 } else { number?.to_str().ok()?.parse().ok()? };
        is_pipe(Path::new(&format!("/dev/fd/{descriptor}"))).then_some(())?;
        // SAFETY: the descriptor is open, as its path shows.
        #[allow(unsafe_code)]
        let pipe = unsafe { BorrowedFd::borrow_raw(descriptor) };
        (rustix::fs::fcntl_getfl(pipe).ok()? & OFlags::ACCMODE == OFlags::RDONLY).then_some(pipe.as_raw_fd())
    })
}

fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_fifo())
}

fn read_into_memory(pipe: &Path) -> Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("offlink-input", MemfdFlags::empty())?);
    std::io::copy(&mut fs_err::File::open(pipe)?, &mut file)?;
    Ok(std::io::Seek::rewind(&mut file).map(|()| file)?)
}
