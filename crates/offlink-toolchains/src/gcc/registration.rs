//! Registration with libgomp: for each image, a host table with an entry for each of the image's own.

use anyhow::Result;
use itertools::Itertools;
use object::elf::SHT_PROGBITS;
use offlink_core::registration::Field::{self, Integer, Pointer};
use offlink_core::registration::{RegistrationWriter as Writer, Statement, Value};
use offlink_core::{DeviceImages, DeviceLinkInput, LinkedOutput, Verification};
use offlink_formats::gcc::Table;
use offlink_formats::gcc_release::GccRelease;
use offlink_formats::note;
use offlink_formats::target::{Cpu, Device, Language, Target};

use super::host_table::{HostTable, verify_host_tables};
use super::image::{Image, TableEntry};

pub const REGISTER: &str = "GOMP_offload_register_ver";
pub const UNREGISTER: &str = "GOMP_offload_unregister_ver";

/// libgomp gives an image to the plugins of its type, and so gives this one to no GPU.
const CPU_DEVICE_TYPE: i64 = 0x4c46;

/// What libgomp is told of one image.
struct Descriptor {
    triple: &'static str,
    device_type: i64,
    /// The versions of libgomp's part and of the plugin's.
    versions: [u16; 2],
    fields: Vec<Field>,
}

pub struct GccImages {
    pub images: Vec<(Device, Image)>,
    /// Where the host linker will put the entries of the objects.
    pub host_tables: Vec<HostTable>,
    pub release: &'static GccRelease,
}

impl DeviceImages for GccImages {
    fn write_registration<'a>(&'a self, _: &DeviceLinkInput, writer: &mut Writer<'a>) -> Result<()> {
        if self.images.is_empty() { Ok(()) } else { register_images(writer, self) }
    }

    fn verify_output(&self, output: &LinkedOutput) -> Result<Verification> {
        verify_host_tables(&self.host_tables, output)
    }
}

fn register_images<'a>(writer: &mut Writer<'a>, linked: &'a GccImages) -> Result<()> {
    let mut sources = [const { None }; 3];
    for host_table in &linked.host_tables {
        let start = writer.mark_section_start(host_table.table.section())?;
        sources[host_table.table as usize] = Some((start, host_table.compute_starts()));
    }
    let (mut constructor, mut destructor) = (Vec::new(), Vec::new());
    for (device, image) in &linked.images {
        let mut bounds = Vec::new();
        for (table, source) in Table::ALL.into_iter().zip(&sources) {
            let entries = image.list_registered(table).collect_vec();
            let size = entries.len() as u64 * table.entry_size();
            let start = writer.add_data(&vec![0; size as usize]);
            for ((index, entry), (host_start, starts)) in (0..).zip(entries).cartesian_product(source) {
                let from = *host_start + (starts[&entry.module] + entry.position) as u64 * table.entry_size();
                let to = start + index * table.entry_size();
                constructor.push(Statement::Store(to, Value::Load(from)));
                // The files that share a common block may each give it another size.
                let size = entry.size.map_or(Value::Load(from + 8), |size| Value::Integer(size as i64));
                constructor.extend((table == Table::Variables).then_some(Statement::Store(to + 8, size)));
            }
            bounds.extend([Pointer(start), Pointer(start + size)]);
        }
        for (name, value) in &image.environment {
            let [name, value] = [name, value].map(|text| Value::Address(writer.add_string(text.as_bytes())));
            constructor.push(Statement::call("setenv", [name, value, Value::Integer(0)]));
        }

        let Descriptor { triple, device_type, versions, mut fields } = match *device {
            Device::Cpu(cpu) => describe_cpu_image(writer, image, cpu)?,
            Device::Nvptx => describe_nvptx_image(writer, image, linked.release)?,
            _ => describe_amdgcn_image(writer, image, linked.release)?,
        };
        fields.splice(..0, (versions[0] > 1).then_some(Integer(image.requires.into())));
        let arguments = [
            Value::Integer(i64::from(versions[0]) << 16 | i64::from(versions[1])),
            Value::Address(writer.add_record(&bounds)?),
            Value::Integer(device_type),
            Value::Address(writer.add_record(&fields)?),
        ];
        constructor.push(Statement::call(REGISTER, arguments));
        destructor.push(Statement::call(UNREGISTER, arguments));
        writer.note_tables.push(note::Table {
            language: Language::Gomp,
            layout: versions[0],
            entry_count: Table::ALL.into_iter().flat_map(|table| image.list_registered(table)).count() as u32,
            triple: triple.to_owned(),
            architecture: Target::new(*device, &image.architecture).architecture(),
        });
    }
    writer.add_outermost_structors("offlink.gomp", &constructor, &destructor)
}

fn describe_nvptx_image<'a>(
    writer: &mut Writer<'a>,
    image: &'a Image,
    release: &GccRelease,
) -> Result<Descriptor> {
    let mut start = writer.add_image((".offlink.nvptx", SHT_PROGBITS), image.data.as_slice(), 8)?;
    let (mut modules, mut kernels) = (Vec::new(), Vec::new());
    for size in image.data.split_inclusive(|&byte| byte == 0).map(|module| module.len() as u64) {
        modules.extend([Pointer(start), Integer(size)]);
        start = start + size;
    }
    let variables =
        image.list_registered(Table::Variables).map(|entry| write_name(writer, entry)).collect_vec();
    for entry in image.list_registered(Table::Kernels) {
        let [gangs, workers, vector] = entry.dimensions.map(|size| u64::from(size as u16));
        kernels.extend([write_name(writer, entry), Integer(gangs | workers << 16 | vector << 32)]);
    }
    let mut fields = vec![Pointer(writer.add_record(&modules)?), Integer(modules.len() as u64 / 2)];
    fields.extend([Pointer(writer.add_record(&variables)?), Integer(variables.len() as u64)]);
    let counts = pack_pair(kernels.len() as u32 / 2, image.count_registered(Table::IndirectFunctions) as u32);
    fields.extend([Pointer(writer.add_record(&kernels)?), counts]);
    let versions = [release.libgomp_version, 1];
    Ok(Descriptor { triple: "nvptx-none", device_type: 5, versions, fields })
}

fn describe_amdgcn_image<'a>(
    writer: &mut Writer<'a>,
    image: &'a Image,
    release: &GccRelease,
) -> Result<Descriptor> {
    // The plugin hides the image's relocations from the HSA runtime by changing its section headers.
    let start = writer.add_writable_image(".offlink.amdgcn", &image.data, 16)?;
    let header = writer.add_record(&[Integer(image.data.len() as u64), Pointer(start)])?;
    let runtime_kernels = ["_init_array", "_fini_array"].map(TableEntry::from_name);
    let mut kernels = Vec::new();
    for entry in runtime_kernels.iter().chain(image.list_registered(Table::Kernels)) {
        let ([gangs, workers, vector], [sgpr_count, vgpr_count]) = (entry.dimensions, entry.registers);
        kernels.push(write_name(writer, entry));
        kernels.extend([pack_pair(gangs, workers), pack_pair(vector, sgpr_count), pack_pair(vgpr_count, 0)]);
    }
    let [_, variable_count, function_count] = Table::ALL.map(|table| image.count_registered(table) as u32);
    let counts = match release.counts_indirect_functions {
        true => pack_pair(function_count, variable_count),
        false => pack_pair(variable_count, 0),
    };
    let versions = [release.libgomp_version, release.amdgcn_version];
    let kernel_count = Integer(kernels.len() as u64 / 4);
    let fields = vec![Pointer(header), kernel_count, Pointer(writer.add_record(&kernels)?), counts];
    Ok(Descriptor { triple: "amdgcn-amdhsa", device_type: 8, versions, fields })
}

/// `docs/tables.md` specifies this, and the CPU device's plugin reads it.
fn describe_cpu_image<'a>(writer: &mut Writer<'a>, image: &'a Image, cpu: Cpu) -> Result<Descriptor> {
    let start = writer.add_image((".offlink.cpu", SHT_PROGBITS), image.data.as_slice(), 16)?;
    let mut entries = Vec::new();
    for entry in image.list_registered(Table::Kernels).chain(image.list_registered(Table::Variables)) {
        let description = writer.add_string(entry.description.as_bytes());
        entries.extend([Integer(entry.address), Integer(entry.size.unwrap_or(1)), Pointer(description)]);
    }
    let mut fields = vec![Pointer(start), Integer(image.data.len() as u64)];
    fields.extend([Pointer(writer.add_record(&entries)?), Integer(entries.len() as u64 / 3)]);
    let triple = if cpu == Cpu::X86_64 { "x86_64-linux-gnu" } else { "aarch64-linux-gnu" };
    Ok(Descriptor { triple, device_type: CPU_DEVICE_TYPE, versions: [1, 1], fields })
}

fn write_name(writer: &mut Writer, entry: &TableEntry) -> Field {
    Pointer(writer.add_string(entry.name.as_bytes()))
}

fn pack_pair(first: u32, second: u32) -> Field {
    Integer(u64::from(first) | u64::from(second) << 32)
}
