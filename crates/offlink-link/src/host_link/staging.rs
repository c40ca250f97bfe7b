//! The output is linked in a directory beside its path, and moves there once it has passed its check. So
//! however a link ends, the file is the old one, the new one, or absent.
//!
//! The name of that directory must reach nothing that the linker writes.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use fs_err as fs;
use object::elf::SHT_STRTAB;
use offlink_core::LinkerArguments;
use offlink_formats::elf::Elf;
use offlink_jobs::cleanup::{self, CleanupGuard};

pub struct Staging {
    /// It has the output's own file name, which the linker may record.
    pub path: PathBuf,
    directory: Option<CleanupGuard>,
}

impl Staging {
    pub fn in_place(output: &Path) -> Self {
        Self { path: output.to_owned(), directory: None }
    }

    /// The output is written in place if `parent` cannot be added to.
    pub fn in_directory(parent: &Path, output: &Path) -> Self {
        match output.file_name().zip(CleanupGuard::create_directory_in(parent).ok()) {
            Some((name, directory)) => Self { path: directory.path().join(name), directory: Some(directory) },
            None => Self::in_place(output),
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.directory.is_none()
    }

    fn directory_prefix(&self) -> Option<Vec<u8>> {
        Some([self.directory.as_ref()?.path().file_name()?.as_bytes(), b"/"].concat())
    }

    /// lld and mold name a library's base version after the whole path of the output.
    pub fn is_recorded_in(&self, output: &Elf) -> bool {
        let mut tables = output.sections().filter(|section| section.kind() == SHT_STRTAB);
        self.directory_prefix().is_some_and(|prefix| {
            tables.any(|table| output.contents(table).is_ok_and(|strings| strings.contains_str(&prefix)))
        })
    }

    /// Returns `text` as if the output had been written in place, and `added_files` had no directory.
    pub fn remove_temporary_names(&self, text: &[u8], added_files: &[PathBuf]) -> Vec<u8> {
        let text = self.directory_prefix().map_or(text.to_vec(), |prefix| text.replace(prefix, ""));
        added_files.iter().fold(text, |text, file| {
            text.replace(file.as_os_str().as_bytes(), file.file_name().unwrap_or_default().as_bytes())
        })
    }

    /// `added_files` are those that offlink put on the command line, which no build may come to depend on.
    pub fn publish(self, arguments: &LinkerArguments, added_files: &[PathBuf]) -> Result<()> {
        if let Some(path) = &arguments.dependency_file {
            let remove = |text: Vec<u8>, file: &PathBuf| {
                let name = file.as_os_str().as_bytes();
                text.replace([b"\n", name, b":\n"].concat(), "").replace(name, "")
            };
            edit_file(path, |text| self.remove_temporary_names(&added_files.iter().fold(text, remove), &[]))?;
        }
        for path in arguments.map_file.iter().flat_map(|option| self.list_map_paths(option)) {
            edit_file(&path, |text| self.remove_temporary_names(&text, added_files))?;
        }
        let Some(directory) = &self.directory else { return Ok(()) };
        let _uninterrupted = cleanup::defer_signal_cleanup();
        // The linker names some files after its output.
        for file in fs::read_dir(directory.path())? {
            let file = file?;
            fs::rename(file.path(), arguments.output.with_file_name(file.file_name()))?;
        }
        Ok(())
    }

    /// For GNU ld, the value of `-Map` may be a directory, and `%` in it stands for the output.
    fn list_map_paths(&self, option: &Path) -> [PathBuf; 3] {
        let expanded = option.as_os_str().as_bytes().replacen("%", self.path.as_os_str().as_bytes(), 1);
        let expanded = Path::new(std::ffi::OsStr::from_bytes(&expanded));
        let in_directory = option.join(self.path.file_name().unwrap_or_default());
        [expanded.to_owned(), expanded.with_added_extension("map"), in_directory.with_added_extension("map")]
    }
}

/// Does nothing unless `path` is a regular file that `edit` changes.
fn edit_file(path: &Path, edit: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Result<()> {
    let Some(original) = path.is_file().then(|| fs::read(path).ok()).flatten() else { return Ok(()) };
    let edited = edit(original.clone());
    if edited == original { Ok(()) } else { Ok(fs::write(path, &edited)?) }
}
