//! Opens files, archives, wheels and directories, and iterates over their images.

use std::ffi::OsStr;
use std::io::{Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use object::read::archive::ArchiveFile;
use offlink_formats::elf::{self, Elf};
use offlink_formats::{bitcode, bundle, container, fatbin, nvcc, spirv};
use offlink_jobs::arena::Arena;
use rayon::prelude::*;

use crate::find::find_images;
use crate::image::{Image, StoredImage};

/// Members of a wheel are decompressed in memory.
const MAX_MEMBER_SIZE: u64 = 4 << 30;

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// A file, or a member of an archive.
pub struct InputFile<'data> {
    pub name: String,
    pub data: &'data [u8],
    images: Vec<StoredImage<'data>>,
}

/// Returns the file at `path`, or its members. Of a directory or a wheel, it returns those that have device code.
pub fn open<'data>(arena: &'data Arena, path: &Path) -> Result<Vec<InputFile<'data>>> {
    if !path.is_dir() {
        return read_members(arena, path, arena.map_file(path)?.bytes());
    }
    let entries: Vec<_> =
        walkdir::WalkDir::new(path).sort_by_file_name().into_iter().collect::<Result<_, _>>()?;
    let read_entry = |entry: &walkdir::DirEntry| {
        let file = std::fs::File::open(entry.path()).with_context(|| entry.path().display().to_string())?;
        let is_wheel = entry.path().extension().is_some_and(|suffix| suffix == "whl");
        if is_wheel || may_have_images(&read_prefix(file)?) {
            open(arena, entry.path())
        } else {
            Ok(Vec::new())
        }
    };
    select_device_files(entries.par_iter().filter(|entry| entry.file_type().is_file()).map(read_entry))
}

fn read_prefix(reader: impl Read) -> Result<Vec<u8>> {
    let mut prefix = Vec::new();
    Ok(reader.take(32).read_to_end(&mut prefix).map(|_| prefix)?)
}

fn may_have_images(prefix: &[u8]) -> bool {
    let magics: [&[u8]; 7] =
        [elf::MAGIC, bitcode::MAGIC, container::MAGIC, fatbin::MAGIC, spirv::MAGIC, b"!<arch>", b"!<thin>"];
    bundle::has_magic(prefix) || magics.iter().any(|magic| prefix.starts_with(magic))
}

fn select_device_files<'data>(
    files: impl ParallelIterator<Item = Result<Vec<InputFile<'data>>>>,
) -> Result<Vec<InputFile<'data>>> {
    Ok(files
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .filter(|file| !file.images.is_empty())
        .collect())
}

fn read_wheel<'data>(arena: &'data Arena, path: &Path, data: &'data [u8]) -> Result<Vec<InputFile<'data>>> {
    let wheel = zip::ZipArchive::new(Cursor::new(data))
        .with_context(|| format!("{}: malformed wheel", path.display()))?;
    let read_member = |index| {
        let mut wheel = wheel.clone();
        let mut member =
            wheel.by_index(index).with_context(|| format!("{}: malformed wheel", path.display()))?;
        let name = format!("{}({})", path.display(), member.name_raw().as_bstr());
        let mut contents = read_prefix(&mut member).context(name.clone())?;
        // The members of a thin archive are not in the wheel.
        if !may_have_images(&contents) || contents.starts_with(b"!<thin>") {
            return Ok(Vec::new());
        }
        ensure!(member.size() <= MAX_MEMBER_SIZE, "{name}: larger than {MAX_MEMBER_SIZE} bytes");
        member.take(MAX_MEMBER_SIZE).read_to_end(&mut contents).context(name.clone())?;
        read_members(arena, name.as_ref(), arena.store_bytes(contents))
    };
    select_device_files((0..wheel.len()).into_par_iter().map(read_member))
}

/// `data` is the contents of `path`.
fn read_members<'data>(arena: &'data Arena, path: &Path, data: &'data [u8]) -> Result<Vec<InputFile<'data>>> {
    if data.starts_with(ZIP_MAGIC) {
        return read_wheel(arena, path, data);
    }
    let name = path.display();
    let read_file = |name: String, data| {
        Ok(InputFile { images: find_images(arena, data).with_context(|| name.clone())?, name, data })
    };
    if !data.starts_with(b"!<") {
        let file = read_file(name.to_string(), data)?;
        let is_known =
            !file.images.is_empty() || data.starts_with(elf::MAGIC) || data.starts_with(bitcode::MAGIC);
        ensure!(is_known, "{name}: not an object, an archive, a program or a device image");
        return Ok(vec![file]);
    }
    let malformed = || format!("{name}: malformed archive");
    let members = ArchiveFile::parse(data).with_context(malformed)?.members();
    let members = members.collect::<Result<Vec<_>, _>>().with_context(malformed)?;
    let files = members.par_iter().map(|member| {
        let contents = match member.is_thin() {
            true => arena.map_file(&path.with_file_name(OsStr::from_bytes(member.name())))?.bytes(),
            false => member.data(data).with_context(malformed)?,
        };
        read_file(format!("{name}({})", member.name().as_bstr()), contents)
    });
    files.collect()
}

impl<'data> InputFile<'data> {
    /// Returns `None` for other formats. [`open`] has already rejected a malformed ELF file.
    pub fn parse_elf(&self) -> Option<Elf<'data>> {
        Elf::parse(self.data).ok()
    }

    /// Returns a predicate for its own device code. A linked program still has the inputs of nvcc's device link.
    pub fn select_own_images(&self) -> impl Fn(&Image) -> bool + Sync + use<> {
        let is_linked = self
            .parse_elf()
            .is_some_and(|elf| !elf.is_relocatable() && elf.find_section(".nv_fatbin").is_some());
        move |image| !is_linked || image.section != nvcc::CODE_SECTION
    }

    /// Applies `map` in parallel to each image that satisfies `is_selected`, decompressing on demand.
    pub fn map_images<T: Send>(
        &self,
        is_selected: impl Fn(&Image) -> bool + Sync,
        map: impl Fn(Image<'data>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let map = |image: Image<'data>| {
            let location = format!("in the image for {}", image.target());
            map(image).context(location)
        };
        let results: Result<Vec<Vec<T>>> = self
            .images
            .par_iter()
            .map(|stored| stored.unpack(&is_selected)?.into_par_iter().map(map).collect())
            .collect();
        Ok(results.with_context(|| self.name.clone())?.into_iter().flatten().collect())
    }
}
