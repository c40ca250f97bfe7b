//! A postcard flavor that serializes into a writer, so that the encoded value is never fully in memory.

use std::io::{self, BufWriter, Write};

use postcard::ser_flavors::Flavor;

pub fn serialize_into<W: Write>(writer: BufWriter<W>, value: &impl serde::Serialize) -> anyhow::Result<W> {
    Ok(postcard::serialize_with_flavor(value, StreamFlavor(writer))?)
}

struct StreamFlavor<W: Write>(BufWriter<W>);

impl<W: Write> Flavor for StreamFlavor<W> {
    type Output = W;
    type PushError = io::Error;
    type FinalizeError = io::Error;

    fn try_push(&mut self, byte: u8) -> io::Result<()> {
        self.0.write_all(&[byte])
    }

    fn try_extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn finalize(self) -> io::Result<W> {
        Ok(self.0.into_inner()?)
    }
}
