//! Turns the names on a linker's command line into files: libraries are looked up, and scripts are read.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use offlink_formats::script::{self, Command};

use super::arguments::{InputItem, InputMode, LinkerArguments, ensure_within_limits};

#[derive(Default)]
pub struct InputPaths {
    /// Files and groups only.
    pub items: Vec<InputItem>,
    pub scripts: Vec<PathBuf>,
    /// The words of scripts, any of which may name a symbol.
    pub script_words: Vec<Vec<u8>>,
    /// Whether something was not found. The linker may know where it is, or will report it.
    pub is_incomplete: bool,
    directories: Vec<PathBuf>,
    sysroot: PathBuf,
}

impl InputPaths {
    pub fn search(arguments: &LinkerArguments) -> Result<Self> {
        let mut paths = Self { sysroot: arguments.sysroot.clone().unwrap_or_default(), ..Self::default() };
        let directories = arguments.library_search_paths.iter();
        paths.directories = directories.map(|directory| paths.apply_sysroot(directory)).collect();
        for item in &arguments.items {
            match item {
                InputItem::File(path, mode) => paths.add_file(paths.find_file(path, None), *mode, 0)?,
                InputItem::Library(name, mode) => paths.add_library(name, *mode, 0)?,
                InputItem::StartGroup => paths.items.push(InputItem::StartGroup),
                InputItem::EndGroup => paths.items.push(InputItem::EndGroup),
            }
        }
        Ok(paths)
    }

    pub fn list_files(&self) -> impl Iterator<Item = &Path> {
        self.items.iter().filter_map(|item| match item {
            InputItem::File(path, _) => Some(&**path),
            _ => None,
        })
    }

    fn add_file(&mut self, path: Option<PathBuf>, mode: InputMode, depth: usize) -> Result<()> {
        let Some(path) = path else {
            self.is_incomplete = true;
            return Ok(());
        };
        let Some(text) = read_if_text(&path) else {
            self.items.push(InputItem::File(path, mode));
            return Ok(());
        };
        self.scripts.push(path.clone());
        ensure_within_limits(&path, ["linker scripts", "scripts"], depth, self.scripts.len())?;
        for command in script::parse(&text) {
            let is_group = matches!(command, Command::Group(_));
            match command {
                Command::Input(names) | Command::Group(names) => {
                    self.items.extend(is_group.then_some(InputItem::StartGroup));
                    names.iter().try_for_each(|name| self.add_from_script(name, &path, mode, depth + 1))?;
                    self.items.extend(is_group.then_some(InputItem::EndGroup));
                }
                Command::SearchDirectory(directory) => {
                    self.directories.push(self.apply_sysroot(OsStr::from_bytes(directory).as_ref()))
                }
                Command::Identifier(word) => self.script_words.push(word.to_vec()),
            }
        }
        Ok(())
    }

    fn add_from_script(&mut self, name: &[u8], script: &Path, mode: InputMode, depth: usize) -> Result<()> {
        match name.strip_prefix(b"-l") {
            Some(library) => self.add_library(OsStr::from_bytes(library), mode, depth),
            None => {
                self.add_file(self.find_file(OsStr::from_bytes(name).as_ref(), Some(script)), mode, depth)
            }
        }
    }

    fn find_file(&self, name: &Path, script: Option<&Path>) -> Option<PathBuf> {
        let is_in_sysroot = |script: &Path| !self.sysroot.is_empty() && script.starts_with(&self.sysroot);
        let near_script = script.and_then(|script| match name.strip_prefix("/") {
            Ok(relative) => is_in_sysroot(script).then(|| self.sysroot.join(relative)),
            Err(_) => Some(script.parent()?.join(name)),
        });
        let in_directories = self.directories.iter().map(|directory| directory.join(name));
        let mut candidates = itertools::chain!(near_script, [self.apply_sysroot(name)], in_directories);
        candidates.find(|path| path.is_file())
    }

    fn add_library(&mut self, name: &OsStr, mode: InputMode, depth: usize) -> Result<()> {
        let with_suffix = |suffix| OsString::from_iter([OsStr::new("lib"), name, OsStr::new(suffix)]);
        let names = match name.as_bytes().strip_prefix(b":") {
            Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
            None if mode.is_static => vec![with_suffix(".a")],
            None => vec![with_suffix(".so"), with_suffix(".a")],
        };
        let candidates = itertools::iproduct!(&self.directories, &names);
        let found = candidates.map(|(directory, name)| directory.join(name)).find(|path| path.is_file());
        self.add_file(found, InputMode { was_searched: true, ..mode }, depth)
    }

    fn apply_sysroot(&self, path: &Path) -> PathBuf {
        let bytes = path.as_os_str().as_bytes();
        match bytes.strip_prefix(b"=").or(bytes.strip_prefix(b"$SYSROOT")) {
            Some(rest) => OsString::from_iter([self.sysroot.as_os_str(), OsStr::from_bytes(rest)]).into(),
            None => path.to_owned(),
        }
    }
}

/// Any input that is not a binary is a script. Every binary format has a zero byte near its start,
/// except archives.
fn read_if_text(path: &Path) -> Option<Vec<u8>> {
    let mut start = [0; 64];
    let length = File::open(path).ok()?.read(&mut start).ok()?;
    let start = &start[..length];
    (!start.contains(&0) && !start.starts_with(b"!<")).then(|| fs::read(path).ok())?
}
