//! The files of a link, mapped and parsed.

use std::ffi::OsStr;
use std::ops::{Index, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use derive_more::{From, Into};
use foldhash::HashMap;
use itertools::Itertools;
use object::elf::ET_DYN;
use object::read::archive::{ArchiveFile, ArchiveMember};
use offlink_formats::elf::Elf;
use offlink_formats::symbol::{NameHash, Symbol};
use offlink_jobs::arena::Arena;
use offlink_jobs::mapping::Mapping;
use rayon::prelude::*;
use typed_index_collections::TiVec;

use super::arguments::InputItem;
use super::object::{DeviceCodeReader, InputObject};
use super::search::InputPaths;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, From, Into)]
pub struct ObjectId(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash, From, Into)]
pub struct FileId(usize);

/// Objects in the order in which a linker loads them.
pub type ObjectSet = indexmap::IndexSet<ObjectId, foldhash::fast::RandomState>;

/// Identifies a regular file, whichever path leads to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    device: u64,
    number: u64,
}

pub struct Inputs<'data> {
    pub arena: &'data Arena,
    pub reader: &'static dyn DeviceCodeReader,
    pub objects: TiVec<ObjectId, InputObject<'data>>,
    /// A file that is named twice is opened once.
    pub files: TiVec<FileId, InputFile<'data>>,
    pub steps: Vec<LoadStep>,
    pub script_words: Vec<Vec<u8>>,
    files_by_inode: HashMap<Inode, FileId>,
    /// Saves a `stat` for the path that a file was opened by.
    files_by_path: HashMap<PathBuf, FileId>,
}

#[derive(Clone, Copy)]
pub enum LoadStep {
    /// Every object in the file is linked.
    Load(FileId),
    /// An object is linked if it defines a symbol that is undefined.
    Search(FileId),
    StartGroup,
    EndGroup,
}

pub struct InputFile<'data> {
    pub path: PathBuf,
    pub data: &'data [u8],
    pub kind: FileKind<'data>,
    pub was_searched: bool,
    /// Those that a shared library defines or refers to.
    pub dynamic_symbols: Vec<Symbol<'data>>,
    objects: Range<usize>,
}

pub enum FileKind<'data> {
    Object,
    Archive(Archive<'data>),
    SharedLibrary,
}

pub struct Archive<'data> {
    pub member_names: Vec<&'data [u8]>,
    /// The position of the member for each name in the archive's symbol table.
    pub symbol_table: Option<Vec<(NameHash, usize)>>,
    /// For a thin archive, the file of each member.
    pub member_paths: Vec<PathBuf>,
}

impl Inode {
    pub fn from_path(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self { device: metadata.dev(), number: metadata.ino() })
    }
}

impl InputFile<'_> {
    pub fn object_ids(&self) -> impl ExactSizeIterator<Item = ObjectId> + use<> {
        self.objects.clone().map(ObjectId)
    }

    pub fn get_member_id(&self, position: usize) -> ObjectId {
        ObjectId(self.objects.start + position)
    }

    pub fn thin_member_paths(&self) -> &[PathBuf] {
        if let FileKind::Archive(archive) = &self.kind { &archive.member_paths } else { &[] }
    }
}

impl<'data> Index<ObjectId> for Inputs<'data> {
    type Output = InputObject<'data>;

    fn index(&self, id: ObjectId) -> &Self::Output {
        &self.objects[id]
    }
}

impl<'data> Inputs<'data> {
    pub fn open(
        arena: &'data Arena,
        reader: &'static dyn DeviceCodeReader,
        paths: &InputPaths,
    ) -> Result<Self> {
        let (objects, files, steps, files_by_inode, files_by_path) = Default::default();
        let script_words = paths.script_words.clone();
        let mut inputs =
            Self { arena, reader, objects, files, steps, script_words, files_by_inode, files_by_path };
        inputs.open_files(&paths.list_files().collect_vec())?;
        for item in &paths.items {
            let step = match item {
                InputItem::StartGroup => LoadStep::StartGroup,
                InputItem::EndGroup => LoadStep::EndGroup,
                InputItem::File(path, mode) if let Some(id) = inputs.find_file(path) => {
                    inputs.files[id].was_searched |= mode.was_searched;
                    match inputs.files[id].kind {
                        FileKind::Archive(_) if !mode.is_whole_archive => LoadStep::Search(id),
                        FileKind::Object if mode.is_lazy && !mode.is_whole_archive => LoadStep::Search(id),
                        _ => LoadStep::Load(id),
                    }
                }
                _ => continue,
            };
            inputs.steps.push(step);
        }
        Ok(inputs)
    }

    /// Opens those of `paths` that are not open yet.
    pub fn open_files(&mut self, paths: &[&Path]) -> Result<()> {
        let unknown = paths.par_iter().filter(|&&path| !self.files_by_path.contains_key(path));
        let inodes: Vec<_> = unknown.filter_map(|&path| Some((Inode::from_path(path)?, path))).collect();
        let new = inodes.into_iter().filter(|(inode, _)| !self.files_by_inode.contains_key(inode));
        let new = new.unique_by(|&(inode, _)| inode).collect_vec();
        let opened: Vec<_> = new.par_iter().map(|&(_, path)| self.open_file(path)).collect();
        for ((inode, path), opened) in new.into_iter().zip(opened) {
            let ((file, objects), start) = (opened?, self.objects.len());
            self.objects.extend(objects);
            let id = self.files.push_and_get_key(InputFile { objects: start..self.objects.len(), ..file });
            self.files_by_inode.insert(inode, id);
            self.files_by_path.insert(path.to_owned(), id);
        }
        Ok(())
    }

    pub fn find_file(&self, path: &Path) -> Option<FileId> {
        self.files_by_path.get(path).or_else(|| self.files_by_inode.get(&Inode::from_path(path)?)).copied()
    }

    pub fn has_device_code(&self, file: &InputFile) -> bool {
        file.object_ids().any(|id| self[id].has_device_code())
    }

    pub fn list_shared_libraries(&self) -> impl Iterator<Item = &InputFile<'data>> {
        self.files.iter().filter(|file| matches!(file.kind, FileKind::SharedLibrary))
    }

    /// Returns the files that are linked whether or not a symbol requires them.
    pub fn list_loaded_files(&self) -> impl Iterator<Item = &InputFile<'data>> {
        let loaded = |&step: &LoadStep| if let LoadStep::Load(id) = step { Some(id) } else { None };
        self.steps.iter().filter_map(loaded).map(|id| &self.files[id])
    }

    fn open_file(&self, path: &Path) -> Result<(InputFile<'data>, Vec<InputObject<'data>>)> {
        let (mapping, name) = (self.arena.map_file(path)?, path.display());
        let (data, mut dynamic_symbols) = (mapping.bytes(), Vec::new());
        let (kind, objects) = match Elf::parse(data) {
            Ok(elf) if elf.file_type() == ET_DYN => {
                let symbols = elf.global_symbols();
                dynamic_symbols = symbols.with_context(|| format!("{name}: malformed ELF file"))?;
                (FileKind::SharedLibrary, Vec::new())
            }
            _ if data.starts_with(b"!<") => {
                self.open_archive(path, mapping).with_context(|| format!("{name}: malformed archive"))?
            }
            _ => (
                FileKind::Object,
                vec![InputObject::read(name.to_string(), data, Some(mapping), self.reader)],
            ),
        };
        mapping.release_pages_if_large(data);
        let path = path.to_owned();
        Ok((InputFile { path, data, kind, was_searched: false, dynamic_symbols, objects: 0..0 }, objects))
    }

    fn open_archive(
        &self,
        path: &Path,
        mapping: &'data Arc<Mapping>,
    ) -> Result<(FileKind<'data>, Vec<InputObject<'data>>)> {
        let data = mapping.bytes();
        let archive = ArchiveFile::parse(data)?;
        let members: Vec<_> = archive.members().try_collect()?;
        let thin_members = members.iter().filter(|member| member.is_thin());
        let member_paths = thin_members.map(|member| locate_thin_member(path, member)).collect_vec();
        let read_member = |(position, member): (usize, &ArchiveMember<'data>)| {
            let (contents, file) = match member_paths.get(position).map(|path| self.arena.map_file(path)) {
                Some(Ok(file)) => (file.bytes(), Some(file)),
                // The host linker reports a missing member if it needs that member.
                Some(Err(_)) => (&[][..], None),
                None => (member.data(data)?, Some(mapping)),
            };
            let name = format!("{}({})", path.display(), member.name().as_bstr());
            let mut object = InputObject::read(name, contents, file, self.reader);
            object.is_direct = false;
            object.release_pages();
            Ok(object)
        };
        let objects = members.par_iter().enumerate().map(read_member).collect::<Result<_>>()?;

        // The symbol table names a member by the offset of its header.
        let headers = members.iter().filter_map(|member| member.header());
        let offsets = headers.map(|header| (std::ptr::from_ref(header).addr() - data.as_ptr().addr()) as u64);
        let positions: HashMap<u64, usize> = offsets.zip(0..).collect();
        let convert = |name, offset| Some((NameHash::from_name(name), *positions.get(&offset)?));
        let symbol_table = archive.symbols()?.map(|symbols| {
            symbols.flatten().filter_map(|symbol| convert(symbol.name(), symbol.offset().0)).collect()
        });
        let member_names = members.iter().map(|member| member.name()).collect();
        Ok((FileKind::Archive(Archive { member_names, symbol_table, member_paths }), objects))
    }
}

/// Returns the member files of `path` that exist, if it is a thin archive.
pub(crate) fn list_thin_members(path: &Path) -> Result<Vec<PathBuf>> {
    let file = Mapping::open(path)?;
    if !file.bytes().starts_with(b"!<thin>") {
        return Ok(Vec::new());
    }
    let members: Vec<_> = ArchiveFile::parse(file.bytes())?.members().try_collect()?;
    Ok(members.iter().map(|member| locate_thin_member(path, member)).filter(|path| path.is_file()).collect())
}

fn locate_thin_member(archive: &Path, member: &ArchiveMember) -> PathBuf {
    archive.with_file_name(OsStr::from_bytes(member.name()))
}
