//! SYCL's bundle entries, and what is known of a module without compiling it.

use anyhow::{Context, Result};
use offlink_core::{DeviceCodeReader, DeviceModule, DeviceSymbolTable, InputObject, ModuleId};
use offlink_core::{ObjectDeviceCode, ObjectFile, Session};
use offlink_formats::bitcode_summary::{self, BitcodeSummary};
use offlink_formats::bundle::EntryId;
use offlink_formats::elf;
use offlink_formats::target::{Device, Language, Target};
use offlink_jobs::key::{Digest, digest, key};
use rayon::prelude::*;
use typed_index_collections::TiVec;

use crate::embedded::{add_bundle_entry, visit_bundle_entries};

/// The address and size of each image that an object registers.
pub const INDEX_SECTION: &str = ".tgtimg";
/// Where the output of `-r` has its images.
pub const RELOCATABLE_SECTION: &str = ".sycl.relocatable";

pub struct Dpcpp;

/// The new driver's modules are in clang's containers.
impl DeviceCodeReader for Dpcpp {
    fn read_device_code<'a>(&self, file: &ObjectFile<'a>, code: &mut ObjectDeviceCode<'a>) -> Result<()> {
        let has_section = |name: &str| file.sections.iter().any(|section| section.name == name.as_bytes());
        if has_section(INDEX_SECTION) && !has_section(RELOCATABLE_SECTION) {
            code.linked_language = Some(Language::Sycl);
        }
        visit_bundle_entries(file, |id, contents| {
            match (id.language(), parse_prelinked_target(id)) {
                (Some(Language::Sycl), Some(_)) => code.languages.push(Language::Sycl),
                (Some(Language::Sycl), None) => add_bundle_entry(code, Language::Sycl, id, contents)?,
                _ => {}
            }
            Ok(())
        })
    }
}

/// Returns the target and contents of each object from `-fno-sycl-rdc -c`, which registers its own images.
pub fn read_prelinked_objects<'data>(object: &InputObject<'data>) -> Result<Vec<(Target, &'data [u8])>> {
    let (code, mut objects) = (&object.device_code, Vec::new());
    // Only such entries add a language without adding a module.
    if code.languages.len() > code.modules.len() {
        let result = visit_bundle_entries(&ObjectFile::parse(object.data)?, |id, contents| {
            let Some(target) = parse_prelinked_target(id) else { return Ok(()) };
            objects.extend(std::iter::repeat(target).zip(elf::split(contents)?));
            Ok(())
        });
        result.with_context(|| object.name.clone())?;
    }
    Ok(objects)
}

fn parse_prelinked_target(id: &EntryId) -> Option<Target> {
    Some(Target::new(Device::from_triple(id.triple.split_once("_image")?.0)?, id.architecture))
}

pub struct Source<'a> {
    pub module: &'a DeviceModule<'a>,
    pub digest: Digest,
    pub summary: BitcodeSummary,
}

pub type Sources<'a> = TiVec<ModuleId, Source<'a>>;

pub fn read_sources<'a>(session: &Session, symbols: &'a DeviceSymbolTable) -> Result<Sources<'a>> {
    let sources = symbols.modules.raw.par_iter().map(|module| {
        let (digest, summarize) = (digest(module.data), || bitcode_summary::read(module.data));
        let summary = session.get_or_compute(key("bitcode summary", &digest), [module.object], summarize);
        module.object.release_pages();
        Ok(Source { module, digest, summary: summary.with_context(|| module.name.to_owned())? })
    });
    Ok(sources.collect::<Result<Vec<_>>>()?.into())
}
