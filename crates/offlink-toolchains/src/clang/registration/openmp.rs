//! Registration with libomptarget: one descriptor of images, each with the one table of entries.

use anyhow::Result;
use object::elf::{SHT_PROGBITS, SectionType};
use offlink_core::ImageTarget;
use offlink_core::registration::{Field, RegistrationWriter, Statement, Value};
use offlink_formats::container;
use offlink_formats::entry::{Kind, Layout};
use offlink_formats::target::Language;

use super::entries::TableEntry;
use crate::clang::link::Image;

const SHT_LLVM_OFFLOADING: SectionType = SectionType(0x6fff_4c0b);

pub fn register_images(
    writer: &mut RegistrationWriter,
    images: &[&(ImageTarget, Image)],
    mut entries: Vec<TableEntry>,
    layout: Layout,
    is_relocatable: bool,
) -> Result<()> {
    // The runtime tells the layouts apart by whether the first word is zero, as a `requires` address is.
    entries.sort_by_key(|table_entry| table_entry.entry.attributes.kind() == Kind::Requires);
    let no_name = writer.add_data(&[0]);
    let table: Vec<u8> = entries.iter().flat_map(|item| item.entry.attributes.encode(layout)).collect();
    let (first, offsets) = (writer.add_data(&table), layout.offsets());
    let end = first + table.len() as u64;

    let mut statements = Vec::new();
    for (index, table_entry) in (0..).zip(&entries) {
        let start = first + index * offsets.entry_size;
        if table_entry.entry.attributes.kind() == Kind::Requires {
            writer.add_pointer(start + offsets.name, no_name)?;
            continue;
        }
        let original = table_entry.import(writer)?;
        statements.push(Statement::Store(start + offsets.address, original.address));
        statements.push(Statement::Store(start + offsets.name, original.name));
    }

    // A later link, by offlink or not, must not take a linked image for input.
    let section = match is_relocatable {
        true => (".llvm.offloading.relocatable", SHT_PROGBITS),
        false => (container::SECTION, SHT_LLVM_OFFLOADING),
    };
    let mut device_images = Vec::new();
    for (ImageTarget { target, triple, .. }, image) in images {
        let header = container::write_header(&container::Image {
            offload_kind: Language::OpenMp.kind(),
            triple,
            architecture: &target.architecture(),
            data: &image.data,
            ..Default::default()
        });
        let mut container = [&header, image.data.as_slice()].concat();
        container.resize(container.len().next_multiple_of(8), 0);
        let start = writer.add_image(section, container, 8)? + header.len() as u64;
        device_images.extend([start, start + image.data.len() as u64, first, end].map(Field::Pointer));
    }
    let device_images = writer.add_record(&device_images)?;
    let [device_images, first, end] = [device_images, first, end].map(Field::Pointer);
    let descriptor = writer.add_record(&[Field::Integer(images.len() as u64), device_images, first, end])?;

    let call = |function| Statement::call(function, [Value::Address(descriptor)]);
    statements.push(call("__tgt_register_lib"));
    writer.add_constructor("offlink.openmp", statements, Some(call("__tgt_unregister_lib")))
}
