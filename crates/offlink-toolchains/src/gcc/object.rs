//! GCC's offload IR, which is for no one target, and the checks that need only the objects.

use std::iter::repeat;
use std::ops::Deref;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use itertools::Itertools;
use offlink_core::{
    DeviceCodeReader, DeviceLinkInput, DeviceModule, DeviceSymbolTable, InputObject, ModuleId,
    ObjectDeviceCode, ObjectFile, ObjectId, unsupported,
};
use offlink_formats::gcc::{self, Table};
use offlink_formats::gcc_release::GccRelease;
use offlink_formats::target::{Language, Target};
use rayon::prelude::*;
use typed_index_collections::{TiSlice, TiVec};

pub struct Gcc;

impl DeviceCodeReader for Gcc {
    fn read_device_code<'a>(&self, file: &ObjectFile<'a>, code: &mut ObjectDeviceCode<'a>) -> Result<()> {
        let has_ir = file.sections.iter().any(|section| section.name.starts_with_str(gcc::IR_PREFIX));
        code.languages.extend(has_ir.then_some(Language::Gomp));
        Ok(())
    }
}

/// Device code for one has another calling convention than for the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Model {
    OpenMp,
    OpenAcc,
}

pub struct IrModule<'a> {
    module: &'a DeviceModule<'a>,
    pub ir: &'a gcc::Code<'a>,
    pub model: Model,
}

pub type IrModules<'a> = TiSlice<ModuleId, IrModule<'a>>;
type IrByObject<'a> = TiVec<ObjectId, Option<gcc::Code<'a>>>;

impl<'a> Deref for IrModule<'a> {
    type Target = DeviceModule<'a>;

    fn deref(&self) -> &Self::Target {
        self.module
    }
}

/// Reads the IR of every object. Only an error in a linked object is reported.
pub fn read_objects<'a>(input: &DeviceLinkInput<'a>, is_relocatable: bool) -> Result<IrByObject<'a>> {
    let results: Vec<_> = input.inputs.objects.raw.par_iter().map(read_ir).collect();
    let mut results = TiVec::<ObjectId, _>::from(results);
    for &id in &input.resolution.linked_objects {
        let ir = results[id].take().transpose()?;
        check_object(&input.inputs[id], ir.as_ref(), is_relocatable)?;
        results[id] = ir.map(Ok);
    }
    Ok(results.into_iter().map(|result| result?.ok()).collect())
}

/// `None` if `object` has none.
fn read_ir<'data>(object: &InputObject<'data>) -> Option<Result<gcc::Code<'data>>> {
    let elf = object.device_code.languages.contains(&Language::Gomp).then(|| object.as_elf())??;
    let ir = gcc::Code::read(&elf).with_context(|| format!("{}: malformed device code", object.name));
    object.release_pages();
    Some(ir.and_then(|ir| match GccRelease::find(ir.version) {
        Some(_) => Ok(ir),
        None => Err(unsupported!("{}: unsupported device code from GCC {}", object.name, ir.version)),
    }))
}

fn check_object(object: &InputObject, ir: Option<&gcc::Code>, is_relocatable: bool) -> Result<()> {
    let (Some(elf), name) = (object.as_elf(), &object.name) else { return Ok(()) };
    if ir.is_some() && is_relocatable && object.needs_lto() {
        bail!(
            "{name}: -r would lose its device code, because it was compiled with -flto; compile it without"
        );
    }
    let symbols = if ir.is_some() { object.read_symbols()? } else { &[] };
    if symbols.iter().any(|symbol| symbol.name == b"__OFFLOAD_TABLE__" && symbol.binding.is_defined()) {
        bail!("{name}: `gcc -r` has already registered part of it; make it with `offlink gcc -r` or `ld -r`");
    }
    for (table, section) in Table::ALL.map(|table| (table, table.section())) {
        let host_count = elf.find_section(section).map_or(0, |found| found.size() / table.entry_size());
        let unlisted =
            ir.filter(|_| table == Table::IndirectFunctions).map_or(0, |ir| ir.unlisted_functions.len());
        match ir.map(|ir| (ir.entry_counts[table as usize] + unlisted) as u64) {
            None if host_count > 0 => {
                bail!("{name}: its device code is missing, so its kernels could not be launched; rebuild it")
            }
            Some(device_count) if device_count != host_count && !object.needs_lto() => bail!(
                "{name}: malformed offload entry table: {section} has {host_count} entries, and its device code has {device_count}"
            ),
            _ => {}
        }
    }
    Ok(())
}

pub fn resolve_symbols<'a>(
    input: &DeviceLinkInput<'a>,
    ir: &'a IrByObject,
    target: &Target,
) -> Result<DeviceSymbolTable<'a>> {
    DeviceSymbolTable::resolve(input.inputs, input.device_objects, Vec::new, target, |id| {
        let object = &input.inputs[id];
        let symbols = ir[id].iter().map(|ir| ir.symbols.iter().map(|entry| entry.symbol).collect());
        symbols.map(|symbols| Ok(DeviceModule::new(object, object.data, symbols))).collect()
    })
}

/// An object that has both `-fopenmp` and `-fopenacc`, and launches nothing, gets the model of the others.
pub fn assign_models<'a>(symbols: &'a DeviceSymbolTable, ir: &'a IrByObject) -> Result<Vec<IrModule<'a>>> {
    let modules = symbols.modules.iter().filter_map(|module| Some((module, ir[module.object_id?].as_ref()?)));
    let models: Vec<_> = modules.clone().map(|(module, ir)| detect_model(module, ir)).try_collect()?;
    let default = models.iter().flatten().next().copied().unwrap_or(Model::OpenMp);
    let models = models.into_iter().map(|model| model.unwrap_or(default));
    Ok(modules.zip(models).map(|((module, ir), model)| IrModule { module, ir, model }).collect())
}

fn detect_model(module: &DeviceModule, ir: &gcc::Code) -> Result<Option<Model>> {
    let (name, symbols) = (module.name, module.object.read_symbols()?);
    let calls = |prefix| symbols.iter().any(|symbol| symbol.name.starts_with_str(prefix));
    let options = ["-fopenmp", "-fopenacc"].map(|option| ir.has_option(option));
    // Often one of the two is only for the host.
    match if options == [true; 2] { ["GOMP_target_ext", "GOACC_parallel"].map(calls) } else { options } {
        [true, true] => bail!(
            "{name} has kernels of both OpenMP and OpenACC, and GCC compiles a file for only one; put them in two files"
        ),
        [true, false] => Ok(Some(Model::OpenMp)),
        [false, is_openacc] => Ok(is_openacc.then_some(Model::OpenAcc)),
    }
}

/// Returns the release of GCC and the mask of `requires` clauses, on which all `modules` must agree.
pub fn check_agreement(modules: &[IrModule]) -> Result<(&'static GccRelease, u32)> {
    let versions = modules.iter().map(|module| (module.name, module.ir.version));
    for ((first, expected), (second, actual)) in versions.tuple_windows() {
        let releases = || format!("GCC {expected} compiled {first}, and GCC {actual} compiled {second}");
        ensure!(expected == actual, "{}; device code must come from one release", releases());
    }
    let masks =
        || modules.iter().flat_map(|module| repeat(module.name).zip(module.ir.requires.iter().copied()));
    for ((first, expected), (second, actual)) in masks().tuple_windows() {
        let rule = "every file with device code must have the same";
        ensure!(expected == actual, "{first} and {second} have different `requires` clauses, and {rule}");
    }
    let release = modules.first().and_then(|module| GccRelease::find(module.ir.version));
    Ok((release.context("the link has no device code of GCC's")?, masks().next().map_or(0, |(_, mask)| mask)))
}
