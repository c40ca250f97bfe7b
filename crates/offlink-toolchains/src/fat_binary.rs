//! Packs the images of all architectures into the one file that the CUDA or HIP runtime takes.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use offlink_core::{CommandTemplate, Fingerprint, OUTPUT, Session, find_tool, format_input_placeholder};
use offlink_formats::bundle;
use offlink_formats::target::AMD_SPIRV;
use offlink_jobs::key::{Digest, digest, key};
use offlink_jobs::process::Command;
use serde_bytes::ByteBuf;

/// Each image is an architecture and its code object, or a name such as `compute_80` and its PTX.
pub type Images<'a> = [(String, &'a [u8])];

pub fn pack_hip_bundle(
    session: &Session,
    images: &Images,
    kind: &str,
    zstd_level: Option<i32>,
) -> Result<Vec<u8>> {
    let format_id = |architecture| {
        // Every release of the runtime knows `amdgcn`, whichever name the objects have for it.
        let instruction_set = if architecture == AMD_SPIRV { "spirv64" } else { "amdgcn" };
        format!("{kind}-{instruction_set}-amd-amdhsa--{architecture}")
    };
    let bundle = bundle::write(&images.iter().map(|(name, data)| (format_id(name), *data)).collect_vec());
    let Some(level) = zstd_level else { return Ok(bundle) };
    let compress = || bundle::compress(&bundle, level).map(ByteBuf::from);
    Ok(session.get_or_compute(key("bundle", &(kind, level, digest_images(images))), [], compress)?.into_vec())
}

/// NVIDIA does not document this format, so its own tool writes it.
pub fn pack_cuda_fat_binary(session: &Session, images: &Images, cuda_path: Option<&Path>) -> Result<Vec<u8>> {
    let options = images.iter().enumerate().map(|(index, (architecture, _))| {
        let (prefix, number) = architecture.split_once('_').unwrap_or_default();
        let (kind, file) = (if prefix == "compute" { "ptx" } else { "elf" }, format_input_placeholder(index));
        format!("--image3=kind={kind},sm={number},file={file}")
    });
    let tool = Command::new(find_tool("fatbinary", cuda_path.map(|path| path.join("bin")))?);
    let tool = CommandTemplate::from_command(session, tool.args(["-64", "--create", OUTPUT]).args(options))?;
    let run = || {
        let files = images.iter().map(|(_, data)| session.write_temporary_file("cubin", data));
        let files: Vec<_> = files.try_collect()?;
        tool.run_and_read(session, &files, &session.create_temporary_path("fatbin"))
    };
    let fingerprint = Fingerprint::combine("fatbinary", [tool.fingerprint()], &digest_images(images));
    Ok(session.get_or_compute(fingerprint, [], run)?.data)
}

fn digest_images<'a>(images: &'a Images) -> Vec<(&'a String, Digest)> {
    images.iter().map(|(architecture, data)| (architecture, digest(data))).collect()
}
