use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashMap;
use offlink_formats::target::Device;
use offlink_inspect::{Format, Image};
use offlink_jobs::arena::Arena;

use super::inspect::{ImageFilter, start_reader_threads};

/// Write a file's device images to a directory, uncompressed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  offlink extract --arch gfx90a libfoo.so -o images")]
pub struct Options {
    file: PathBuf,
    /// The output directory, which is created if missing. No file in it is overwritten
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    filter: ImageFilter,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        start_reader_threads(std::slice::from_ref(&self.file))?;
        let arena = Arena::default();
        let inputs = offlink_inspect::open(&arena, &self.file)?;
        fs_err::create_dir_all(&self.output)?;
        // Images are written as they are decompressed, in any order, and are numbered afterwards.
        let write_image = |image: Image| {
            let permissions = PermissionsExt::from_mode(0o666);
            let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(&self.output)?;
            let is_text = image.format() == Format::Ptx;
            let padding = image.data.iter().rev().take_while(|&&byte| is_text && byte == 0).count();
            file.write_all(&image.data[..image.data.len() - padding])?;
            Ok((file.into_temp_path(), image.target().to_owned(), select_extension(&image)))
        };
        let mut last_indices = HashMap::<_, usize>::default();
        for input in &inputs {
            let base_name = input.name.trim_end_matches(')').rsplit(['/', '(']).next().unwrap_or_default();
            for (file, target, extension) in
                input.map_images(|image| self.filter.accepts(image), write_image)?
            {
                let stem = format!("{}-{}", sanitize_name(base_name), sanitize_name(&target));
                let index = *last_indices.entry(stem.clone()).and_modify(|index| *index += 1).or_default();
                let path = self.output.join(format!("{stem}.{index}.{extension}"));
                let result = file.persist_noclobber(&path).map_err(std::io::Error::from);
                result.with_context(|| format!("cannot write {}", path.display()))?;
                writeln!(out, "{}", path.display())?;
            }
        }
        Ok(())
    }
}

/// A name from an input file must not escape the output directory, look like an option or be hidden.
fn sanitize_name(name: &str) -> String {
    let is_unsafe = |character: char| !character.is_ascii_alphanumeric() && !"_+-.".contains(character);
    name.trim_start_matches(['.', '-']).chars().take(100).collect::<String>().replace(is_unsafe, "_")
}

fn select_extension(image: &Image) -> &'static str {
    match image.format() {
        Format::Elf if Device::from_triple(&image.triple) == Some(Device::Amdgpu) => "hsaco",
        Format::Elf if image.triple.starts_with("nvptx") => "cubin",
        Format::Elf => "elf",
        Format::Bitcode => "bc",
        Format::Ptx => "ptx",
        Format::Spirv => "spv",
        Format::GccIr => "o",
        Format::Unknown => "bin",
    }
}
