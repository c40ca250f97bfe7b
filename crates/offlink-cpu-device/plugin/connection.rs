//! The connection to the device process. Requests from all threads are serialized, as on a GPU's default stream.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_ulong, c_void};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::protocol::{DEVICE_ARGUMENT, DONE, MEMORY_FAULT, Message, OFFLINK_VARIABLE, RUN};

unsafe extern "C" {
    static stdout: *mut c_void;
    fn fflush(stream: *mut c_void) -> c_int;
    safe fn personality(flags: c_ulong) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// Includes the PID of the process that opened it, to detect a fork.
static CONNECTION: OnceLock<(u32, Mutex<Connection>)> = OnceLock::new();

pub struct Connection {
    socket: UnixStream,
    device: Child,
    /// The device base address of each image, by its host address.
    pub images: BTreeMap<usize, u64>,
    pub kernels: BTreeMap<u64, String>,
}

pub fn start_device() {
    let Some(offlink) = std::env::var_os(OFFLINK_VARIABLE) else {
        exit_with_error(&format!("{OFFLINK_VARIABLE} is not set; start the program with `offlink run`"))
    };
    let spawn_device = || {
        let (socket, device_socket) = UnixStream::pair()?;
        let mut command = Command::new(offlink);
        command
            .arg(DEVICE_ARGUMENT)
            .env("OMP_TARGET_OFFLOAD", "disabled")
            .stdin(OwnedFd::from(device_socket));
        // A debugger disables address space randomization, and the host's pointers would then be valid on the device.
        let enable_aslr = || {
            personality(0);
            Ok(())
        };
        // SAFETY: the closure only makes one system call.
        let device = unsafe { command.process_group(0).pre_exec(enable_aslr) }.spawn()?;
        io::Result::Ok(Connection { socket, device, images: BTreeMap::new(), kernels: BTreeMap::new() })
    };
    let connection = spawn_device()
        .unwrap_or_else(|error| exit_with_error(&format!("cannot start the CPU device: {error}")));
    CONNECTION.get_or_init(|| (std::process::id(), Mutex::new(connection)));
}

pub fn stop_device() {
    if CONNECTION.get().is_some_and(|(pid, _)| *pid == std::process::id()) {
        let mut connection = lock_connection();
        if connection.kernels.is_empty() {
            let note = "this program has no image for the CPU device; link it with -Wl,--offlink-cpu";
            let _ = writeln!(io::stderr(), "offlink: note: {note}");
        }
        let _ = connection.socket.shutdown(std::net::Shutdown::Both);
        let _ = connection.device.wait();
    }
}

pub fn lock_connection() -> MutexGuard<'static, Connection> {
    let own = CONNECTION.get().filter(|(pid, _)| *pid == std::process::id());
    let own = own.and_then(|(_, connection)| connection.lock().ok());
    own.unwrap_or_else(|| exit_with_error("cannot use the CPU device in a forked child process"))
}

/// Keeps the host program's earlier output ahead of a kernel's output.
pub fn flush_output() {
    // SAFETY: it is the C library's own stream.
    unsafe { fflush(stdout) };
}

/// Uses `_exit`, because libgomp's exit handler would wait for locks that the caller holds.
pub fn exit_with_error(reason: &str) -> ! {
    flush_output();
    let _ = writeln!(std::io::stderr(), "offlink: error: {reason}");
    _exit(1)
}

impl Connection {
    pub fn send_request(&mut self, kind: u64, address: u64, bytes: &[u8]) -> u64 {
        self.exchange_data(kind, address, bytes.len() as u64, bytes, &mut [])
    }

    pub fn exchange_data(
        &mut self,
        kind: u64,
        address: u64,
        size: u64,
        input: &[u8],
        output: &mut [u8],
    ) -> u64 {
        let mut round_trip = || {
            Message { kind, address, size }.send(&self.socket)?;
            self.socket.write_all(input)?;
            let reply = Message::receive(&self.socket)?;
            self.socket.read_exact(output).map(|()| reply)
        };
        let reply = round_trip();
        if let Ok(Message { kind: DONE, address, .. }) = reply {
            return address;
        }
        let kernel = self.kernels.get(&address).filter(|_| kind == RUN).map_or("a copy", String::as_str);
        if let Ok(Message { kind: MEMORY_FAULT, address, .. }) = reply {
            exit_with_error(&format!(
                "{kernel} accessed address {address:#x}, which is not mapped to the device"
            ));
        }
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let status = self.device.wait().map_or_else(|error| error.to_string(), |exit| exit.to_string());
        exit_with_error(&format!("CPU device terminated in {kernel} ({status})"))
    }
}
