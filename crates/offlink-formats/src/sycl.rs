//! The property files of `sycl-post-link`, and the compression of SYCL images.

use anyhow::{Context, Result, bail};

const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#[derive(Debug, PartialEq)]
pub struct PropertySet<'text> {
    pub name: &'text str,
    pub properties: Vec<(&'text str, Value)>,
}

#[derive(Debug, PartialEq)]
pub enum Value {
    Integer(u32),
    /// Prefixed with the length in bits, as libsycl expects.
    Bytes(Vec<u8>),
}

pub fn read_properties(text: &str) -> Result<Vec<PropertySet<'_>>> {
    let mut sets = Vec::<PropertySet>::new();
    for line in text.lines().filter(|line| !line.is_empty()) {
        match (line.strip_circumfix('[', ']'), sets.last_mut()) {
            (Some(name), _) => sets.push(PropertySet { name, properties: Vec::new() }),
            (None, Some(set)) => {
                let property =
                    parse_property(line).with_context(|| format!("malformed property `{line}`"))?;
                set.properties.push(property);
            }
            (None, None) => bail!("property `{line}` precedes the first property set"),
        }
    }
    Ok(sets)
}

fn parse_property(line: &str) -> Option<(&str, Value)> {
    let (name, value) = line.split_once('=')?;
    match value.split_once('|')? {
        ("1", number) => Some((name, Value::Integer(number.parse().ok()?))),
        ("2", text) => Some((name, Value::Bytes(decode_base64(text)?))),
        _ => None,
    }
}

/// Uses the base64 alphabet but packs the low bits first, so standard decoders do not apply.
fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut bits, mut count) = (Vec::new(), 0, 0);
    for digit in text.trim_end_matches('=').bytes() {
        bits |= BASE64.iter().position(|&candidate| candidate == digit)? << count;
        count += 6;
        if count >= 8 {
            bytes.push(bits as u8);
            (bits, count) = (bits >> 8, count - 8);
        }
    }
    Some(bytes)
}

pub fn compress(image: &[u8], level: i32) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(image, level)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_decode_to_libsycl_layout() {
        let sets = read_properties("[a]\n[b]\nlevel=1|2\nscoped=2|ABAAAAAAAAABAAAABAAAAA\n").unwrap();
        let size_and_scope = Value::Bytes(vec![64, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 1, 0, 0, 0]);
        assert_eq!(sets[0], PropertySet { name: "a", properties: Vec::new() });
        assert_eq!(sets[1].properties, [("level", Value::Integer(2)), ("scoped", size_and_scope)]);
        assert!(["x=1|2", "[a]\nx=3|2", "[a]\nx=2|!"].iter().all(|text| read_properties(text).is_err()));
    }
}
