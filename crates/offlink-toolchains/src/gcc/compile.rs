//! Runs the accelerator's `lto1` and assembler on each unit.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::{BStr, ByteSlice};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_core::report::UnitRecord;
use offlink_core::{Fingerprint, Job, JobDescription, ModuleId, ObjectUnit, Session};
use offlink_core::{describe_unit, write_numbered_files};
use offlink_formats::early_debug;
use offlink_formats::gcc::Table;
use offlink_formats::names::format_truncated_list;
use offlink_jobs::key::{Digest, digest, key};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::backend::{UnitAssembly, UnitNaming};
use super::commands::{Accelerator, DeviceCommands};
use super::image::{EntryTables, list_positions};
use super::object::{IrModule, IrModules};

/// A unit, and what does not depend on the accelerator.
pub struct TaggedUnit<'a> {
    pub module_ids: &'a [ModuleId],
    merge_reason: Option<&'a String>,
    pub members: Vec<&'a IrModule<'a>>,
    /// Covers its IR alone, so that the names in the output do not depend on the tools.
    tag: Digest,
    /// Whether another unit has a kernel of the same name, as the users of one template do.
    has_common_kernel_names: bool,
}

impl<'a> TaggedUnit<'a> {
    pub fn tag_all(modules: &'a IrModules, units: &'a [ObjectUnit]) -> Result<Vec<Self>> {
        let digest_module = |module: &IrModule| digest_ir(module).with_context(|| module.name.to_owned());
        let digests: Vec<_> = modules.raw.par_iter().map(digest_module).collect::<Result<_>>()?;
        let list_kernels = |unit: &'a ObjectUnit| {
            unit.modules.iter().flat_map(|&id| modules[id].ir.outlined_functions()).unique()
        };
        let unit_counts = units.iter().flat_map(list_kernels).counts();
        let mut copy_counts = HashMap::<_, usize>::default();
        let tag_unit = |unit: &'a ObjectUnit| {
            let contents = unit.modules.iter().map(|&id| digests[usize::from(id)]).collect_vec();
            // One file may be compiled twice, and its static variables are then two.
            let copy = *copy_counts.entry(contents.clone()).and_modify(|count| *count += 1).or_default();
            Self {
                module_ids: &unit.modules,
                merge_reason: unit.merge_reason.as_ref(),
                members: unit.modules.iter().map(|&id| &modules[id]).collect(),
                tag: key("gcc tag", &(contents, copy)),
                has_common_kernel_names: list_kernels(unit).any(|name| unit_counts[name] > 1),
            }
        };
        Ok(units.iter().map(tag_unit).collect())
    }
}

fn digest_ir(module: &IrModule) -> Result<Digest> {
    let elf = module.object.as_elf().context("an object with IR is an ELF file")?;
    let debug = elf.sections().filter(|section| section.name.starts_with(early_debug::PREFIX));
    let debug: Vec<_> = debug.map(|section| elf.contents(section).map(digest)).try_collect()?;
    Ok(key("gcc module", &(&module.ir.sections, debug)))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CompiledUnit {
    /// Its code, and then any debug information that is separate from that.
    pub objects: Vec<ByteBuf>,
    /// An entry's `module` is an index into the unit's members.
    pub entries: EntryTables,
    pub messages: String,
}

pub struct CompileJob<'a> {
    pub unit: &'a TaggedUnit<'a>,
    pub accelerator: &'a Accelerator,
    pub commands: &'a DeviceCommands,
}

impl Job for CompileJob<'_> {
    type Output = CompiledUnit;
    const ACTIVITY: &'static str = "compiling objects";

    fn fingerprint(&self) -> Fingerprint {
        let TaggedUnit { tag, has_common_kernel_names, .. } = self.unit;
        Fingerprint::combine("gcc unit", [self.commands.fingerprint], &(tag, has_common_kernel_names))
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let members = &self.unit.members;
        let sections = members.iter().flat_map(|module| &module.ir.sections);
        let cost = sections.map(|section| section.contents.len() as u64).sum();
        let label = format!("{} for {}", members[0].name, self.accelerator.name);
        JobDescription::new(label, members.iter().map(|module| module.object), cost, [60, 300])
    }

    fn run_job(&self, session: &Session) -> Result<CompiledUnit> {
        session.report.lock_record().counts.compiled_units += 1;
        let name = &self.accelerator.name;
        let files = self.unit.members.iter().map(|module| module.name.to_owned());
        let describe_error = || format!("{}: cannot compile for {name}", format_truncated_list(files));
        self.compile_unit(session).with_context(describe_error)
    }
}

impl CompileJob<'_> {
    pub fn describe_unit(&self) -> UnitRecord {
        let TaggedUnit { members, tag, merge_reason, .. } = self.unit;
        let kernels = members.iter().flat_map(|module| module.ir.outlined_functions()).map(BStr::new);
        let objects = members.iter().map(|module| module.object).collect_vec();
        let fingerprints = [self.commands.fingerprint, self.fingerprint()];
        describe_unit(&self.accelerator.name, &objects, kernels, fingerprints, *tag, *merge_reason)
    }

    fn compile_unit(&self, session: &Session) -> Result<CompiledUnit> {
        let Self { unit, accelerator: Accelerator { name, backend, .. }, commands } = self;
        let directory = session.create_job_directory(name)?;
        let files = write_numbered_files(&directory, "o", unit.members.iter().map(|module| module.data))?;
        let output = commands.compiler.run_and_read(session, &files, &directory.join("whole.s"))?;

        let tag = unit.tag.to_hex()[..16].to_owned();
        let naming = UnitNaming { tag, renames_kernels: unit.has_common_kernel_names };
        let UnitAssembly { text, mut entries } = backend.extract_tables(output.data.to_str()?, &naming)?;
        self.locate_entries(&mut entries)?;
        let mut objects = vec![self.assemble(session, &text, &directory)?];
        let hosts = unit.members.iter().filter(|_| backend.needs_early_debug());
        for host in hosts.filter_map(|module| module.object.as_elf()) {
            objects.extend(early_debug::convert_for_amdgpu(&host, &objects[0])?.map(ByteBuf::from));
        }
        session.remove_job_directory(&directory);
        Ok(CompiledUnit { objects, entries, messages: output.messages })
    }

    fn locate_entries(&self, tables: &mut EntryTables) -> Result<()> {
        let members = || self.unit.members.iter().copied();
        let symbols = members().flat_map(|module| &module.symbols);
        let public: HashSet<_> = symbols.map(|symbol| symbol.name.replace("$", ".")).collect();
        let normalize_name = |name: String| name.replace('$', ".").trim_end_matches(".linkptr").to_owned();
        for (table, entries) in Table::ALL.into_iter().zip(tables) {
            let positions = list_positions(members(), table).collect_vec();
            let (expected, actual, section) = (positions.len(), entries.len(), table.section());
            ensure!(expected == actual, "it has {expected} entries in {section}, and lto1 wrote {actual}");
            for (entry, position) in entries.iter_mut().zip(positions) {
                let name = entry.shared_name.take().map(normalize_name);
                entry.shared_name = name.filter(|name| public.contains(name.as_bytes()));
                (entry.module, entry.position) = position;
            }
        }
        Ok(())
    }

    pub fn assemble(&self, session: &Session, text: &[u8], directory: &Path) -> Result<ByteBuf> {
        let source = directory.join("code.s");
        fs_err::write(&source, text)?;
        Ok(self.commands.assembler.run_and_read(session, &[source], &directory.join("code.o"))?.data.into())
    }
}
