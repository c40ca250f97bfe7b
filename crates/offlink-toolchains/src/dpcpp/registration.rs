//! Registration with libsycl: a descriptor of images, each with its kernels' names and its properties.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use object::elf::SHT_PROGBITS;
use offlink_core::registration::Field::{self, Integer, Pointer};
use offlink_core::registration::{RegistrationWriter as Writer, Statement, Value};
use offlink_core::{DeviceImages, DeviceLinkInput, OutputKind, Session};
use offlink_formats::sycl::{Value as Property, read_properties};
use offlink_formats::target::{Language, Target};
use offlink_formats::{bundle, note};
use offlink_jobs::process::Command;

use super::commands::{TableWriter, Wrapping};
use super::object::{INDEX_SECTION, RELOCATABLE_SECTION, read_prelinked_objects};
use super::options::DpcppOptions;
use super::release::DpcppRelease;

pub const RUNTIME_SYMBOLS: [&str; 2] = ["__sycl_register_lib", "__sycl_unregister_lib"];

const KIND_SYCL: u64 = 4;
const FORMAT_ZSTD: u64 = 4;
const NULL: Field = Integer(0);

pub struct SyclImages<'a> {
    pub options: &'a DpcppOptions,
    pub targets: Vec<TargetImages<'a>>,
}

pub struct TargetImages<'a> {
    pub target: Target,
    pub wrapping: Wrapping,
    pub images: Vec<Image<'a>>,
}

pub struct Image<'a> {
    pub code: &'a [u8],
    pub is_compressed: bool,
    /// As `sycl-post-link` wrote them.
    pub properties: String,
    pub kernels: Vec<String>,
    pub messages: String,
}

impl DeviceImages for SyclImages<'_> {
    fn write_registration<'a>(&'a self, input: &DeviceLinkInput, writer: &mut Writer<'a>) -> Result<()> {
        for object in input.list_device_objects().into_iter().map(read_prelinked_objects).flatten_ok() {
            let (_, data) = object?;
            writer.add_extra_object(writer.session.write_temporary_file("o", data)?);
        }
        self.options.stock_objects.iter().for_each(|path| writer.add_extra_object(path.clone()));
        let is_relocatable = input.arguments.output_kind == OutputKind::Relocatable;
        for target_images in self.targets.iter().filter(|target| !target.images.is_empty()) {
            let TargetImages { target, wrapping, images } = target_images;
            let layout = match &wrapping.table_writer {
                TableWriter::Tool(tool) => {
                    writer.add_extra_object(self.run_wrapper_tool(writer.session, tool, images)?);
                    0
                }
                TableWriter::Offlink(release) => {
                    write_descriptors(writer, target_images, release, is_relocatable)?;
                    release.record_version
                }
            };
            writer.note_tables.push(note::Table {
                language: Language::Sycl,
                layout,
                entry_count: images.iter().map(|image| image.kernels.len() as u32).sum(),
                triple: wrapping.target.clone(),
                architecture: target.architecture(),
            });
        }
        Ok(())
    }
}

fn write_descriptors<'a>(
    writer: &mut Writer<'a>,
    linked: &TargetImages<'a>,
    release: &DpcppRelease,
    is_relocatable: bool,
) -> Result<()> {
    let TargetImages { target, wrapping, images } = linked;
    // A later link must not take a linked image for input.
    let section = match is_relocatable {
        true => RELOCATABLE_SECTION.to_owned(),
        false => format!("{}sycl-{}", bundle::MAGIC, wrapping.target),
    };
    let texts = [wrapping.target.as_bytes(), &wrapping.build_options[0], &wrapping.build_options[1]];
    let texts = texts.map(|text| Pointer(writer.add_string(text)));

    // The count of images has 16 bits.
    for (index, images) in images.chunks(u16::MAX.into()).enumerate() {
        let (mut records, mut index_for_tools) = (Vec::new(), Vec::new());
        for image in images {
            let size = image.code.len() as u64;
            let code = writer.add_image((&section, SHT_PROGBITS), image.code, 16)?;
            let format = if image.is_compressed { FORMAT_ZSTD } else { 0 };
            records.push(Integer(u64::from(release.record_version) | KIND_SYCL << 16 | format << 24));
            records.extend(texts);
            records.extend(release.has_manifest.then_some([NULL; 2]).into_iter().flatten());
            records.extend([Pointer(code), Pointer(code + size)]);
            records.extend(write_entries(writer, image)?);
            records.extend(write_property_sets(writer, image)?);
            index_for_tools.extend([Pointer(code), Integer(size)]);
        }
        // `clang-offload-extract` reads this, and the pointer keeps it from `--gc-sections`.
        let index_for_tools = writer.add_record_in(Some(INDEX_SECTION), &index_for_tools)?;
        writer.add_record(&[Pointer(index_for_tools)])?;
        let (header, records) = (Integer(1 | (images.len() as u64) << 16), writer.add_record(&records)?);
        let descriptor = writer.add_record(&[header, Pointer(records), NULL, NULL])?;
        let [register, unregister] =
            RUNTIME_SYMBOLS.map(|name| Statement::call(name, [Value::Address(descriptor)]));
        let name = format!("offlink.sycl.{target}.{index}");
        writer.add_outermost_structors(&name, &[register], &[unregister])?;
    }
    Ok(())
}

/// Returns the start and end of an array.
fn write_array(writer: &mut Writer, fields: &[Field]) -> Result<[Field; 2]> {
    if fields.is_empty() {
        return Ok([NULL; 2]);
    }
    writer.add_record(fields).map(|start| [Pointer(start), Pointer(start + 8 * fields.len() as u64)])
}

fn write_entries(writer: &mut Writer, image: &Image) -> Result<[Field; 2]> {
    let write_entry = |name: &String| [NULL, Pointer(writer.add_string(name.as_bytes())), NULL, NULL];
    let fields = image.kernels.iter().flat_map(write_entry).collect_vec();
    write_array(writer, &fields)
}

fn write_property_sets(writer: &mut Writer, image: &Image) -> Result<[Field; 2]> {
    let mut sets = Vec::new();
    for set in read_properties(&image.properties)? {
        let mut properties = Vec::new();
        for (name, value) in set.properties {
            properties.push(Pointer(writer.add_string(name.as_bytes())));
            properties.extend(match value {
                Property::Integer(value) => [NULL, Integer(1), Integer(value.into())],
                Property::Bytes(data) => {
                    [Pointer(writer.add_data(&data)), Integer(2), Integer(data.len() as u64)]
                }
            });
        }
        sets.push(Pointer(writer.add_string(set.name.as_bytes())));
        sets.extend(write_array(writer, &properties)?);
    }
    write_array(writer, &sets)
}

impl SyclImages<'_> {
    /// Has the toolchain's `tool` write the tables, and returns the object.
    fn run_wrapper_tool(&self, session: &Session, tool: &Command, images: &[Image]) -> Result<PathBuf> {
        let mut table = b"[Code|Properties|Symbols]\n".to_vec();
        for image in images {
            let kernels: String = image.kernels.iter().flat_map(|name| [name, "\n"]).collect();
            let columns =
                [(image.code, b'|'), (image.properties.as_bytes(), b'|'), (kernels.as_bytes(), b'\n')];
            for (contents, separator) in columns {
                table.extend(session.write_temporary_file("part", contents)?.as_os_str().as_bytes());
                table.push(separator);
            }
        }
        let (bitcode, object) = (session.create_temporary_path("bc"), session.create_temporary_path("o"));
        let wrap = tool.clone().arg(OsString::from_iter(["-o=".as_ref(), bitcode.as_os_str()])).arg("-batch");
        session.prepare_command(wrap.arg(session.write_temporary_file("table", &table)?))?.run()?;
        let compile =
            Command::new(self.options.installation.find_tool("clang")?).args(["-c", "-fPIC", "-w", "-o"]);
        session.prepare_command(compile.arg(&object).arg(bitcode))?.run().map(|_| object)
    }
}
