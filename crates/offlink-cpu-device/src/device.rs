//! The device process. It runs each kernel through libgomp's host fallback.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use rustix::event::{PollFd, PollFlags};

use crate::protocol::{ALLOCATE, DONE, FREE, LOAD, MEMORY_FAULT, Message, READ, RUN, UNLOAD, WRITE};

/// libgomp has a fixed list of plugins. Using every name in it also hides any real GPU.
pub const PLUGIN_NAMES: [&str; 2] = ["libgomp-plugin-nvptx.so.1", "libgomp-plugin-gcn.so.1"];

/// The fill pattern of uninitialized and freed memory: a NaN, -1, or an invalid pointer.
const POISON: u128 = u128::MAX;

const HOST_FALLBACK: c_int = -2;

type GompTargetExt =
    unsafe extern "C" fn(c_int, u64, usize, u64, *const u8, *const u8, c_uint, *const u8, *const u64);

#[derive(Default)]
struct Device {
    /// By base address. The dynamic loader identifies an image by its `/proc/self/fd` path, so the file stays open.
    images: HashMap<u64, (Library, File)>,
    blocks: HashMap<u64, Vec<u128>>,
    libgomp: Option<Library>,
}

fn get_socket() -> ManuallyDrop<File> {
    // SAFETY: the plugin passes its socket as standard input, which is never closed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(0) })
}

/// Serves requests from the plugin until the host program exits.
pub fn serve_requests() -> Result<()> {
    // SAFETY: the plugin has no constructor. Its OpenMP routines now take precedence over libgomp's.
    let _overrides = unsafe { Library::open(Some(PLUGIN_NAMES[0]), RTLD_NOW | RTLD_GLOBAL) }?;
    install_fault_handler();
    std::thread::spawn(exit_on_disconnect);
    // libgomp's threads may outlive this function.
    let mut device = ManuallyDrop::new(Device::default());
    while let Ok(request) = Message::receive(&*get_socket()) {
        let address = match device.handle_request(request) {
            // The host program has ended in the middle of a request.
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|error: &io::Error| error.kind() == ErrorKind::UnexpectedEof) =>
            {
                break;
            }
            result => result?,
        };
        Message { kind: DONE, address, size: 0 }.send(&*get_socket())?;
        if request.kind == READ {
            get_socket().write_all(get_memory(request)).with_context(|| format_copy_error(request))?;
        }
    }
    Ok(())
}

fn get_memory(request: Message) -> &'static mut [u8] {
    // SAFETY: only the `read` and `write` system calls access it, and they fail on an invalid address.
    unsafe { std::slice::from_raw_parts_mut(request.address as *mut u8, request.size as usize) }
}

fn format_copy_error(request: Message) -> String {
    format!("cannot copy {} bytes at {:#x}: invalid CPU device address", request.size, request.address)
}

impl Device {
    fn handle_request(&mut self, request: Message) -> Result<u64> {
        match request.kind {
            LOAD => return self.load_image(request.size),
            UNLOAD => drop(self.images.remove(&request.address)),
            ALLOCATE => return Ok(self.allocate_block(request.size).unwrap_or(0)),
            FREE => {
                let Some(mut block) = self.blocks.remove(&request.address) else {
                    bail!("cannot free {:#x}: not a CPU device allocation", request.address);
                };
                block.fill(POISON);
                std::hint::black_box(block);
            }
            WRITE => {
                get_socket().read_exact(get_memory(request)).with_context(|| format_copy_error(request))?
            }
            READ => {}
            RUN => self.run_kernel(request)?,
            kind => bail!("unsupported request kind {kind}"),
        }
        Ok(0)
    }

    fn load_image(&mut self, size: u64) -> Result<u64> {
        let mut file = File::from(rustix::fs::memfd_create("image", rustix::fs::MemfdFlags::CLOEXEC)?);
        io::copy(&mut (&*get_socket()).take(size), &mut file)?;
        // SAFETY: an image has no constructor. The first field of a `link_map` is the base address.
        unsafe {
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            let image =
                Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).context("cannot load device image")?;
            let handle = image.into_raw();
            let mut link_map: *const u64 = null();
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            self.libgomp = Some(Library::new("libgomp.so.1")?);
            self.images.insert(*link_map, (Library::from_raw(handle), file));
            Ok(*link_map)
        }
    }

    fn allocate_block(&mut self, size: u64) -> Option<u64> {
        let (mut block, length) = (Vec::new(), (size as usize).div_ceil(size_of::<u128>()).max(1));
        block.try_reserve_exact(length).ok()?;
        block.resize(length, POISON);
        let address = block.as_mut_ptr() as u64;
        self.blocks.insert(address, block);
        Some(address)
    }

    fn run_kernel(&self, request: Message) -> Result<()> {
        let mut words = vec![[0; 8]; request.size as usize / 8];
        get_socket().read_exact(words.as_flattened_mut())?;
        let words: Vec<u64> = words.into_iter().map(u64::from_ne_bytes).collect();
        let (variables, arguments) = (words[0], words[1..].as_ptr());
        let libgomp = self.libgomp.as_ref().context("no image has been loaded")?;
        // SAFETY: with nothing to map, libgomp passes the variables to the kernel unchanged.
        unsafe {
            let target = libgomp.get::<GompTargetExt>("GOMP_target_ext")?;
            target(HOST_FALLBACK, request.address, 0, variables, null(), null(), 0, null(), arguments);
            libc::fflush(null_mut());
            for (image, _) in self.images.values() {
                if let Ok(flush) = image.get::<unsafe extern "C" fn(*const c_int)>("_gfortran_flush_i4") {
                    flush(null());
                }
            }
        }
        Ok(())
    }
}

fn install_fault_handler() {
    extern "C" fn handle_fault(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`, and `write` and `_exit` are async-signal-safe.
        unsafe {
            let address = (*info).si_addr() as u64;
            let _ = Message { kind: MEMORY_FAULT, address, size: 0 }.send(&*get_socket());
            libc::_exit(1);
        }
    }
    let (sa_sigaction, sa_flags) = (handle_fault as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
    // SAFETY: all zeros is a valid `sigaction`.
    let action = libc::sigaction { sa_sigaction, sa_flags, ..unsafe { std::mem::zeroed() } };
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::sigaction(signal, &action, null_mut()) };
    }
}

/// Exits when the socket is closed, so that a non-terminating kernel does not outlive a killed host program.
fn exit_on_disconnect() {
    while rustix::event::poll(&mut [PollFd::new(&*get_socket(), PollFlags::RDHUP)], None).is_err() {}
    std::thread::sleep(std::time::Duration::from_secs(1));
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(1) }
}
