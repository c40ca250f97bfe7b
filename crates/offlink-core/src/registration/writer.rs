//! Builds the registration object, and records what the output must then contain.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use bstr::BString;
use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_PROGBITS, SectionFlags, SectionType};
use object::write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope};
use offlink_formats::entry::{Attributes, Entry, Layout};
use offlink_formats::note::{self, DIRECTORY_SECTION, LinkNote};
use offlink_formats::target::Cpu;
use offlink_jobs::arena::ReleasingWriter;
use offlink_jobs::key::{Digest, digest, key};

use super::code::{self, Encoder, Fixup, FixupTarget, Location, Statement, Value};
use super::{aarch64, x86_64};
use crate::diagnostics::Diagnostic;
use crate::session::Session;

/// Before the constructors of the program, which may launch kernels.
const CONSTRUCTOR_SECTION: &str = ".init_array.101";

/// Eight bytes of a record.
#[derive(Clone, Copy)]
pub enum Field {
    Integer(u64),
    Pointer(Location),
}

/// The fields of the compiler's own entry, as the constructor reads them.
pub struct ImportedEntry {
    pub address: Value,
    pub name: Value,
    pub second_address: Option<Value>,
}

/// What a pointer in the directory must lead to.
pub enum ExpectedTarget {
    Image {
        size: u64,
        sample: Digest,
    },
    Entry(ExpectedEntry),
    /// The start of a section that the host linker concatenates from the objects.
    SectionStart(&'static str),
    Anything,
}

pub struct ExpectedEntry {
    pub name: BString,
    pub layout: Layout,
    pub attributes: Attributes,
    pub file: String,
    /// It has a kernel's attributes, but may share its host address.
    pub is_empty_variable: bool,
}

#[derive(Default)]
pub struct RegistrationObject {
    /// The object itself, and then any that register other images.
    pub paths: Vec<PathBuf>,
    pub link_id: u64,
    pub directory: Vec<ExpectedTarget>,
    pub image_sections: BTreeSet<String>,
    pub image_size: u64,
    /// The sections of other objects that must be kept, though no symbol leads to them.
    pub retained_sections: Vec<&'static str>,
}

/// A linker copies all of a section or none, so its two ends show that it arrived.
pub fn sample_image(image: &[u8]) -> Digest {
    let end = image.len().min(4096);
    digest(&[&image[..end], &image[image.len() - end..]].concat())
}

pub struct RegistrationWriter<'a> {
    pub session: &'a Session,
    object: Object<'a>,
    encoder: &'static dyn Encoder,
    data: SectionId,
    directory: SectionId,
    result: RegistrationObject,
    pub note_tables: Vec<note::Table>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> RegistrationWriter<'a> {
    pub fn new(session: &'a Session, host: Cpu) -> Self {
        let encoder: &dyn Encoder = match host {
            Cpu::X86_64 => &x86_64::X86_64,
            Cpu::Aarch64 => &aarch64::Aarch64,
        };
        let mut object = Object::new(BinaryFormat::Elf, encoder.abi().architecture, Endianness::Little);
        object.add_file_symbol(b"offlink".to_vec());
        let data = add_data_section(&mut object, ".data");
        let directory = add_data_section(&mut object, DIRECTORY_SECTION);
        object.append_section_data(directory, &[0; 8], 8);
        let paths = vec![session.temporary_directory.join("offlink-registration.o")];
        let result = RegistrationObject { paths, ..RegistrationObject::default() };
        Self { session, object, encoder, data, directory, result, note_tables: vec![], diagnostics: vec![] }
    }

    /// Links an object that registers its own images.
    pub fn add_extra_object(&mut self, path: PathBuf) {
        self.result.paths.push(path);
    }

    fn append_bytes(&mut self, section: SectionId, bytes: &[u8], alignment: u64) -> Location {
        Location { section, offset: self.object.append_section_data(section, bytes, alignment) }
    }

    pub fn add_data(&mut self, bytes: &[u8]) -> Location {
        self.append_bytes(self.data, bytes, 8)
    }

    pub fn add_string(&mut self, text: &[u8]) -> Location {
        self.append_bytes(self.data, &[text, b"\0"].concat(), 1)
    }

    pub fn add_record(&mut self, fields: &[Field]) -> Result<Location> {
        self.add_record_in(None, fields)
    }

    /// With a `section` name, the record gets a section of its own.
    pub fn add_record_in(&mut self, section: Option<&str>, fields: &[Field]) -> Result<Location> {
        let section = section.map_or(self.data, |name| add_data_section(&mut self.object, name));
        let start = self.append_bytes(section, &[], 8);
        for &field in fields {
            match field {
                Field::Integer(value) => _ = self.append_bytes(section, &value.to_le_bytes(), 8),
                Field::Pointer(target) => _ = self.append_pointer(section, FixupTarget::Location(target))?,
            }
        }
        Ok(start)
    }

    pub fn add_pointer(&mut self, field: Location, target: Location) -> Result<()> {
        let kind = self.encoder.abi().pointer_relocation;
        self.add_fixup(field, Fixup { offset: 0, kind, target: FixupTarget::Location(target), addend: 0 })
    }

    fn append_pointer(&mut self, section: SectionId, target: FixupTarget) -> Result<Location> {
        let (field, kind) = (self.append_bytes(section, &[0; 8], 8), self.encoder.abi().pointer_relocation);
        self.add_fixup(field, Fixup { offset: 0, kind, target, addend: 0 }).map(|()| field)
    }

    /// The offset of `fixup` counts from `base`.
    fn add_fixup(&mut self, base: Location, fixup: Fixup) -> Result<()> {
        let mut import = |name, scope, weak| (self.get_or_add_symbol(name, None, scope, weak), 0);
        let (symbol, symbol_offset) = match fixup.target {
            FixupTarget::Function(name) => import(name.as_bytes(), SymbolScope::Dynamic, false),
            FixupTarget::WeakSymbol(name, scope) => import(name, scope, true),
            FixupTarget::Location(target) => (self.object.section_symbol(target.section), target.offset),
        };
        let (offset, addend) = (base.offset + fixup.offset, symbol_offset as i64 + fixup.addend);
        let flags = RelocationFlags::Elf { r_type: fixup.kind };
        Ok(self.object.add_relocation(base.section, Relocation { offset, symbol, addend, flags })?)
    }

    pub fn add_image(
        &mut self,
        (name, kind): (&str, SectionType),
        image: impl Into<Cow<'a, [u8]>>,
        alignment: u64,
    ) -> Result<Location> {
        let image = image.into();
        self.result.image_sections.insert(name.to_owned());
        let (size, sample) = (image.len() as u64, sample_image(&image));
        self.result.image_size += size;
        self.session.arena.release_pages_around(&image);
        let start = Location { section: add_section(&mut self.object, name, kind, SHF_ALLOC), offset: 0 };
        self.object.set_section_data(start.section, image, alignment);
        self.add_directory_slot(ExpectedTarget::Image { size, sample }, FixupTarget::Location(start))?;
        Ok(start)
    }

    /// An image that its runtime modifies in place.
    pub fn add_writable_image(&mut self, section: &str, image: &'a [u8], alignment: u64) -> Result<Location> {
        let start = self.add_image((section, SHT_PROGBITS), image, alignment)?;
        let flags = object::SectionFlags::Elf { sh_type: SHT_PROGBITS, sh_flags: SHF_ALLOC | SHF_WRITE };
        self.object.section_mut(start.section).flags = flags;
        Ok(start)
    }

    /// This object is first on the command line, so its empty part of a section comes just before all others.
    pub fn mark_section_start(&mut self, name: &'static str) -> Result<Location> {
        let start = self.add_record_in(Some(name), &[])?;
        self.result.retained_sections.push(name);
        self.add_directory_slot(ExpectedTarget::SectionStart(name), FixupTarget::Location(start))?;
        Ok(start)
    }

    fn add_directory_slot(&mut self, expected: ExpectedTarget, target: FixupTarget) -> Result<Location> {
        self.result.directory.push(expected);
        self.append_pointer(self.directory, target)
    }

    pub fn import_entry(
        &mut self,
        entry: &Entry,
        file: &str,
        is_empty_variable: bool,
    ) -> Result<ImportedEntry> {
        let &Entry { layout, attributes, symbol, .. } = entry;
        let (name, file) = (entry.name.clone(), file.to_owned());
        let expected = ExpectedEntry { name, layout, attributes, file, is_empty_variable };
        // Weak, so that it extracts no archive member and a wrong prediction still links.
        // Hidden, so that a shared library finds its own entry and not another library's.
        let target = FixupTarget::WeakSymbol(symbol.unwrap_or_default(), SymbolScope::Linkage);
        let slot = self.add_directory_slot(ExpectedTarget::Entry(expected), target)?;
        let (offsets, field) = (layout.offsets(), |offset| Value::Field(slot, offset));
        let second_address = offsets.second_address.map(field);
        Ok(ImportedEntry { address: field(offsets.address), name: field(offsets.name), second_address })
    }

    pub fn import_address(&mut self, name: &[u8]) -> Result<Value> {
        let target = FixupTarget::WeakSymbol(name, SymbolScope::Dynamic);
        self.add_directory_slot(ExpectedTarget::Anything, target).map(Value::Load)
    }

    /// Defines a hidden symbol.
    pub fn define_symbol(&mut self, name: &[u8], location: Location) {
        self.get_or_add_symbol(name, Some(location), SymbolScope::Linkage, false);
    }

    fn get_or_add_symbol(
        &mut self,
        name: &[u8],
        location: Option<Location>,
        scope: SymbolScope,
        weak: bool,
    ) -> SymbolId {
        self.object.symbol_id(name).unwrap_or_else(|| {
            let (section, value) = match location {
                Some(Location { section, offset }) => (SymbolSection::Section(section), offset),
                None => (SymbolSection::Undefined, 0),
            };
            let kind = if scope == SymbolScope::Compilation { SymbolKind::Text } else { SymbolKind::Data };
            let (name, flags) = (name.to_vec(), SymbolFlags::None);
            self.object.add_symbol(Symbol { name, value, size: 0, kind, scope, weak, section, flags })
        })
    }

    /// Runs `statements` at start-up, and `at_exit` when the program ends or the library is closed.
    pub fn add_constructor(
        &mut self,
        name: &str,
        mut statements: Vec<Statement>,
        at_exit: Option<Statement>,
    ) -> Result<()> {
        if let Some(statement) = at_exit {
            // Unlike a destructor, this runs before the runtime's own exit handlers.
            let function = self.add_function(&format!("{name}.unregister"), &[statement])?;
            statements.push(Statement::call("atexit", [Value::Address(function)]));
        }
        let function = self.add_function(&format!("{name}.register"), &statements)?;
        self.add_structor(function, (CONSTRUCTOR_SECTION, elf::SHT_INIT_ARRAY))
    }

    /// Runs `first` before every other constructor, and `last` after every other destructor.
    pub fn add_outermost_structors(
        &mut self,
        name: &str,
        first: &[Statement],
        last: &[Statement],
    ) -> Result<()> {
        let function = self.add_function(&format!("{name}.register"), first)?;
        self.add_structor(function, (".init_array.1", elf::SHT_INIT_ARRAY))?;
        let function = self.add_function(&format!("{name}.unregister"), last)?;
        self.add_structor(function, (".fini_array.1", elf::SHT_FINI_ARRAY))
    }

    fn add_structor(&mut self, function: Location, (name, kind): (&str, SectionType)) -> Result<()> {
        let array = add_section(&mut self.object, name, kind, SHF_ALLOC | SHF_WRITE);
        self.append_pointer(array, FixupTarget::Location(function)).map(drop)
    }

    pub fn add_function(&mut self, name: &str, statements: &[Statement]) -> Result<Location> {
        let code = code::assemble(self.encoder, statements);
        let section = add_section(&mut self.object, ".text.startup", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR);
        let start = self.append_bytes(section, &code.bytes, 16);
        let symbol = self.get_or_add_symbol(name.as_bytes(), Some(start), SymbolScope::Compilation, false);
        self.object.symbol_mut(symbol).size = code.bytes.len() as u64;
        code.fixups.into_iter().try_for_each(|fixup| self.add_fixup(start, fixup))?;
        Ok(start)
    }

    /// Whether there is nothing to register.
    pub fn is_empty(&self) -> bool {
        self.note_tables.is_empty() && self.result.paths.len() == 1
    }

    pub fn finish(mut self) -> Result<RegistrationObject> {
        let link_id = self.compute_link_id();
        let link_note = LinkNote { id: link_id, tables: std::mem::take(&mut self.note_tables) };
        self.object.section_mut(self.directory).data_mut()[..8].copy_from_slice(&link_id.to_le_bytes());
        let section = add_section(&mut self.object, note::SECTION, elf::SHT_NOTE, SHF_ALLOC);
        self.append_bytes(section, &link_note.to_bytes(), 4);
        // Without these, one object would make the stack executable and turn branch protection off.
        add_section(&mut self.object, ".note.GNU-stack", SHT_PROGBITS, SectionFlags(0));
        let (property, features) = self.encoder.abi().branch_protection;
        self.object.add_elf_gnu_property_u32(property, features);
        // Code may not refer to the directory, and `--gc-sections` would then drop it.
        self.add_record(&[Field::Pointer(Location { section: self.directory, offset: 0 })])?;

        let file = fs_err::File::create(&self.result.paths[0])?;
        let mut file = BufWriter::new(ReleasingWriter::new(&self.session.arena, file));
        self.object.write_stream(&mut file).map_err(|error| anyhow!("{error}"))?;
        file.flush()?;
        Ok(RegistrationObject { link_id, ..self.result })
    }

    /// It tells this link's tables from those of `-r` objects in the same program.
    fn compute_link_id(&self) -> u64 {
        let parts = self.result.directory.iter().map(|expected| match expected {
            ExpectedTarget::Image { size, sample } => key("image", &(size, sample)),
            ExpectedTarget::Entry(entry) => digest(&entry.name),
            ExpectedTarget::SectionStart(_) | ExpectedTarget::Anything => digest(&[]),
        });
        let combined = key("stamp", &parts.collect::<Vec<_>>());
        combined.as_bytes()[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte))
    }
}

fn add_data_section(object: &mut Object, name: &str) -> SectionId {
    add_section(object, name, SHT_PROGBITS, SHF_ALLOC | SHF_WRITE)
}

fn add_section(object: &mut Object, name: &str, sh_type: SectionType, sh_flags: SectionFlags) -> SectionId {
    let section = object.add_section(Vec::new(), name.into(), SectionKind::Other);
    object.section_mut(section).flags = object::SectionFlags::Elf { sh_type, sh_flags };
    section
}
