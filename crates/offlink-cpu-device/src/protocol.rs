//! The protocol between the plugin and the device process. Both come from the same build of offlink.
//!
//! Each message is three words and an optional payload. The plugin sends a request and waits for the reply.

use std::io::{self, Read, Write};

/// The environment variable that gives the plugin the path of offlink.
pub const OFFLINK_VARIABLE: &str = "OFFLINK_CPU_DEVICE";
pub const DEVICE_ARGUMENT: &str = "--serve-as-cpu-device";

/// The payload is an image. The reply is the address at which it was loaded.
pub const LOAD: u64 = 1;
pub const UNLOAD: u64 = 2;
/// The reply is an address, or zero on failure.
pub const ALLOCATE: u64 = 3;
pub const FREE: u64 = 4;
/// The payload is the bytes to write.
pub const WRITE: u64 = 5;
/// The payload of the reply is the bytes read.
pub const READ: u64 = 6;
/// `address` is the kernel. The payload is the address of its variables, then its launch arguments.
pub const RUN: u64 = 7;

pub const DONE: u64 = 8;
/// A kernel raised `SIGSEGV` or `SIGBUS` at `address`.
pub const MEMORY_FAULT: u64 = 9;

#[derive(Clone, Copy)]
pub struct Message {
    pub kind: u64,
    pub address: u64,
    pub size: u64,
}

impl Message {
    pub fn send(self, mut channel: impl Write) -> io::Result<()> {
        channel.write_all([self.kind, self.address, self.size].map(u64::to_ne_bytes).as_flattened())
    }

    pub fn receive(mut channel: impl Read) -> io::Result<Self> {
        let mut words = [[0; 8]; 3];
        channel.read_exact(words.as_flattened_mut())?;
        let [kind, address, size] = words.map(u64::from_ne_bytes);
        Ok(Self { kind, address, size })
    }
}
