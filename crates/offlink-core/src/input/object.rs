//! One object, on its own or in an archive: its symbols, its device code and its offload entries.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use bstr::ByteSlice;
use object::elf::STT_FILE;
use offlink_formats::elf::{self, Elf, Section};
use offlink_formats::entry::Entry;
use offlink_formats::note::{self, LinkNote};
use offlink_formats::symbol::Symbol;
use offlink_formats::target::{Language, Target};
use offlink_formats::{bitcode, object_file};
use offlink_jobs::mapping::Mapping;

use crate::unsupported;

pub trait DeviceCodeReader: Sync {
    /// Adds to `code` what `file` has in this reader's containers. It is called for every input object.
    fn read_device_code<'data>(
        &self,
        file: &ObjectFile<'data>,
        code: &mut ObjectDeviceCode<'data>,
    ) -> Result<()>;
}

/// An object, parsed once for all readers.
pub struct ObjectFile<'data> {
    pub data: &'data [u8],
    pub elf: Option<Elf<'data>>,
    pub sections: Vec<Section<'data>>,
}

impl<'data> ObjectFile<'data> {
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        if !Elf::is_supported(data) {
            return Ok(Self { data, elf: None, sections: Vec::new() });
        }
        let parse = |elf: Elf<'data>| Ok(Self { data, sections: elf.read_sections()?, elf: Some(elf) });
        Elf::parse(data).and_then(parse).context("malformed ELF file")
    }
}

#[derive(Default)]
pub struct ObjectDeviceCode<'data> {
    /// The languages of its modules, and of device code that is for no one target or is already linked.
    pub languages: Vec<Language>,
    pub modules: Vec<EmbeddedModule<'data>>,
    pub entries: Vec<Entry<'data>>,
    /// It has no entry table, and its own constructor registers every kernel that it has.
    pub is_self_registering: bool,
    /// It has code of another compiler, which is linked only if the link has device code anyway.
    pub has_foreign_code: bool,
    /// It is the output of a separate device link, and registers the code that other objects have in this language.
    pub linked_language: Option<Language>,
    pub unsupported_reason: Option<String>,
}

/// Device code for one target: bitcode, or an ELF object.
pub struct EmbeddedModule<'data> {
    pub language: Language,
    pub target: Target,
    pub triple: String,
    pub features: String,
    /// For the compiler and the linker that the runtime calls.
    pub build_options: [String; 2],
    pub data: Cow<'data, [u8]>,
}

impl<'data> ObjectDeviceCode<'data> {
    pub fn add_module(&mut self, module: EmbeddedModule<'data>) {
        self.languages.push(module.language);
        self.modules.push(module);
    }

    fn read(data: &'data [u8], reader: &dyn DeviceCodeReader) -> Result<Self> {
        let file = ObjectFile::parse(data)?;
        let has_note = file.sections.iter().any(|section| section.name == note::SECTION.as_bytes());
        // The output of `-r` needs no more work, unless a later offlink wrote it.
        file.elf.as_ref().filter(|_| has_note).map(LinkNote::read_all).transpose()?;
        let mut code = Self::default();
        reader.read_device_code(&file, &mut code).map(|()| code)
    }
}

type Symbols<'data> = Vec<Symbol<'data>>;

self_cell::self_cell!(
    /// It does not borrow from the arena, so that a `OnceLock` of it leaves `InputObject` covariant.
    struct SymbolTable {
        owner: Arc<Mapping>,
        #[covariant]
        dependent: Symbols,
    }
);

#[derive(Default)]
pub struct InputObject<'data> {
    /// `file.o` or `archive(member)`.
    pub name: String,
    pub data: &'data [u8],
    /// The mapping that `data` is part of.
    pub file: Option<&'data Arc<Mapping>>,
    /// False for an archive member.
    pub is_direct: bool,
    /// Empty if there is an `error`, which is reported only if the object is linked.
    pub device_code: ObjectDeviceCode<'data>,
    error: Option<anyhow::Error>,
    symbols: OnceLock<Result<SymbolTable>>,
}

impl<'data> InputObject<'data> {
    pub(super) fn read(
        name: String,
        data: &'data [u8],
        file: Option<&'data Arc<Mapping>>,
        reader: &dyn DeviceCodeReader,
    ) -> Self {
        let object = Self { name, data, file, is_direct: true, ..Self::default() };
        match ObjectDeviceCode::read(data, reader) {
            Ok(device_code) => Self { device_code, ..object },
            Err(error) => Self { error: Some(error), ..object },
        }
    }

    /// An object with no host half.
    pub fn from_device_code(name: String, device_code: ObjectDeviceCode<'data>) -> Self {
        Self { name, is_direct: true, device_code, ..Self::default() }
    }

    pub fn is_compiled(&self) -> bool {
        self.data.starts_with(elf::MAGIC) || self.data.starts_with(bitcode::MAGIC)
    }

    /// Also true if its device code cannot be read.
    pub fn has_device_code(&self) -> bool {
        let code = &self.device_code;
        self.error.is_some() || !code.languages.is_empty() || code.unsupported_reason.is_some()
    }

    /// Whether the host linker gives it to a plugin, which generates its code.
    pub fn needs_lto(&self) -> bool {
        self.read_and_release_pages(|| object_file::needs_lto(self.data))
    }

    pub fn ensure_supported(&self) -> Result<()> {
        match (&self.error, &self.device_code.unsupported_reason) {
            (Some(error), _) => Err(anyhow!("{}: {error:#}", self.name)),
            (_, Some(reason)) => Err(unsupported!("{}: {reason}", self.name)),
            _ => Ok(()),
        }
    }

    /// Returns its modules for `image`. Of several builds that would run there, the most specific is chosen.
    pub fn find_modules(&self, image: &Target) -> Vec<&EmbeddedModule<'data>> {
        let modules = || self.device_code.modules.iter().filter(|module| module.target.links_into(image));
        let is_closer =
            |target: &Target, other: &Target| match [target, other].map(|target| target.runs_on(image)) {
                [is_exact, is_other_exact] if is_exact != is_other_exact => is_exact,
                _ => other.links_into(target),
            };
        let is_superseded = |module: &EmbeddedModule| {
            let mut others = modules().filter(|other| other.language == module.language);
            others.any(|other| other.target != module.target && is_closer(&other.target, &module.target))
        };
        modules().filter(|module| !is_superseded(module)).collect()
    }

    /// Returns its non-local host symbols.
    pub fn read_symbols(&self) -> Result<&[Symbol<'_>]> {
        let Some(file) = self.file.filter(|_| !self.data.is_empty()) else { return Ok(&[]) };
        let read = || {
            let range = file.bytes().subslice_range(self.data).expect("`data` is part of `file`");
            SymbolTable::try_new(Arc::clone(file), |file| object_file::read_symbols(&file.bytes()[range]))
        };
        let table = self.symbols.get_or_init(|| self.read_and_release_pages(read)).as_ref();
        Ok(table.map_err(|error| anyhow!("{}: {error:#}", self.name))?.borrow_dependent())
    }

    /// As [`Self::read_symbols`], for an object that may never be linked. Extraction reports the error if it is.
    pub fn list_readable_symbols(&self) -> &[Symbol<'_>] {
        self.read_symbols().unwrap_or(&[])
    }

    pub fn release_pages(&self) {
        self.file.inspect(|file| file.release_pages_if_large(self.data));
    }

    /// Returns the name of the file that it was compiled from, or else its own.
    pub fn find_source_name(&self) -> String {
        let read_name = || self.as_elf()?.symbol(1).ok().filter(|symbol| symbol.kind == STT_FILE);
        let decode_name = || Some(read_name()?.name.to_str_lossy().into_owned());
        self.read_and_release_pages(decode_name).unwrap_or_else(|| self.name.clone())
    }

    fn read_and_release_pages<T>(&self, read: impl FnOnce() -> T) -> T {
        let result = read();
        self.release_pages();
        result
    }

    pub fn as_elf(&self) -> Option<Elf<'data>> {
        Elf::parse(self.data).ok()
    }
}
