//! A device for stock libgomp that needs no GPU. It is a separate process, so a kernel can access only
//! the memory that was mapped.
//!
//! libgomp loads [`PLUGIN`] into the program. The plugin starts offlink, which runs [`serve_requests`].

mod device;
mod protocol;

pub use self::device::{PLUGIN_NAMES, serve_requests};
pub use self::protocol::{DEVICE_ARGUMENT, OFFLINK_VARIABLE};

pub const PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin.so"));
