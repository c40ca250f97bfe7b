//! Divides the unoptimized module of one device into units, and compiles each as the compiler would the whole.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use offlink_core::report::UnitRecord;
use offlink_core::{CommandTemplate, Fingerprint, InputObject, Job, JobDescription, Session, describe_unit};
use offlink_formats::elf::Elf;
use offlink_formats::elf_edit::Editor;
use offlink_ir::{
    CallModel, EmittedUnit, KernelUnit, Kind, Link, Linkage, Manifest, Module, Program, Provider,
    SHARED_MEMORY, Symbol, SymbolId, UnitLinkage, validate_partition,
};
use offlink_jobs::key::key;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::commands::{DeviceCommands, Product};
use crate::clang::partition::{
    Corrections, KernelDisposition, PartitionOptions, Plan, Reachability, find_whole_program_constraint,
    plan_units,
};

/// The compiler defines it for a source that has no compilation unit id, such as the empty one.
const EMPTY_SOURCE_SYMBOL: &str = "__hip_cuid_";

pub struct SplitModule<'a> {
    pub commands: &'a DeviceCommands,
    pub source: &'a InputObject<'a>,
    pub module: &'a Module<'a>,
    pub program: Program<'a>,
    pub plan: Plan,
}

pub struct UnitJob<'a> {
    split: &'a SplitModule<'a>,
    unit: &'a KernelUnit,
    fingerprint: Fingerprint,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CompiledUnit {
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    manifest: Manifest,
}

impl<'a> SplitModule<'a> {
    /// The error says why the module must stay whole.
    pub fn plan(
        commands: &'a DeviceCommands,
        source: &'a InputObject,
        module: &'a Module,
        program: Program<'a>,
    ) -> Result<Self, String> {
        let is_list = |symbol: &Symbol| ["llvm.used", "llvm.compiler.used"].contains(&&*symbol.name);
        if let Some((_, symbol)) =
            program.symbols().find(|(_, symbol)| symbol.is_metadata_only && !is_list(symbol))
        {
            return Err(format!("it has `{}`", symbol.name));
        }
        let is_defined =
            |id| program.symbol(id).is_defined && program.symbol(id).linkage != Linkage::AvailableExternally;
        let is_required = |symbol: &Symbol| {
            let is_exported =
                commands.is_relocatable && !symbol.linkage.is_local() && !symbol.linkage.is_link_once();
            symbol.kind != Kind::Kernel && !symbol.is_metadata_only && (symbol.is_used || is_exported)
        };
        let required = program.symbols().filter(|&(id, symbol)| is_defined(id) && is_required(symbol));
        let merged =
            (commands.product != Product::AmdgpuObject).then(|| list_unmergeable_functions(&program));
        let options = PartitionOptions {
            device: commands.target.device,
            is_per_object: false,
            is_compile: true,
            uses_linker_lto: true,
            stock_partition_count: 1,
            call_model: CallModel::WithinUnit,
            disposition: &|_| KernelDisposition::Compile,
            prevails: &is_defined,
            native_references: required.map(|(id, _)| id).collect(),
            archive_definitions: HashSet::default(),
            corrections: &Corrections { merged: merged.unwrap_or_default(), ..Corrections::default() },
        };
        if let Some(constraint) = find_whole_program_constraint(&program, &options) {
            return Err(constraint.reason);
        }
        let plan = plan_units(&program, &options);
        match plan.merge_constraints.first() {
            Some(constraint) => Err(constraint.reason.clone()),
            None => Ok(Self { commands, source, module, program, plan }),
        }
    }

    pub fn create_jobs(&self) -> Vec<UnitJob<'_>> {
        let create_job = |unit| {
            let inputs = KernelUnit::collect_key_inputs(unit, &self.program);
            UnitJob {
                split: self,
                unit,
                fingerprint: Fingerprint::combine("compile unit", [self.commands.fingerprint()], &inputs),
            }
        };
        self.plan.units.raw.par_iter().map(create_job).collect()
    }

    pub fn validate(&self, compiled: &[CompiledUnit]) -> Result<()> {
        let find_provider = |name: &str| {
            let symbol = self.program.symbol(self.program.find_symbol(name)?);
            symbol.is_defined.then_some(Provider::Bitcode(0))
        };
        let (modules, native_names) = (self.program.modules, &HashSet::default());
        let link =
            Link { modules, find_provider: &find_provider, native_names, call_model: self.plan.call_model };
        let units = EmittedUnit::list_all(&self.plan.units.raw, compiled.iter().map(|unit| &unit.manifest));
        match validate_partition(&link, &units).first() {
            Some(violation) => bail!("invalid partition: {:?}", violation.invariant),
            None => Ok(()),
        }
    }

    /// Returns the original name of each local symbol that a unit exports, by the name that it has there.
    pub fn list_shared_locals(&self) -> HashMap<String, &str> {
        let members = self.plan.units.iter().flat_map(|unit| &unit.members);
        let ids = members.filter(|member| member.linkage == UnitLinkage::Exported).map(|member| member.id);
        let locals = ids.filter(|&id| self.program.symbol(id).linkage.is_local());
        locals.map(|id| (self.program.format_shared_name(id), &*self.program.symbol(id).name)).collect()
    }
}

/// The join keeps one copy of a `linkonce` function, and each unit has its own copy of a local variable in shared memory.
/// A function that reaches one is therefore compiled once, with all of its callers.
fn list_unmergeable_functions(program: &Program) -> HashSet<SymbolId> {
    let is_local_shared =
        |symbol: &Symbol| symbol.address_space == SHARED_MEMORY && symbol.linkage.is_local();
    let variables = program.symbols().filter(|(_, symbol)| is_local_shared(symbol)).map(|(id, _)| id);
    let mut users =
        Reachability::analyze(program, program.symbols().map(|(id, _)| id)).compute_user_closure(variables);
    users
        .retain(|&id| program.symbol(id).kind == Kind::Function && program.symbol(id).linkage.is_link_once());
    users
}

/// A diagnostic would have no source location, so any is an error.
pub fn run_compiler(
    session: &Session,
    commands: &DeviceCommands,
    compiler: &CommandTemplate,
    input: PathBuf,
) -> Result<Vec<u8>> {
    session.report.lock_record().counts.compiled_units += 1;
    let output = compiler.run_and_read(session, &[input], &session.create_temporary_path("out"))?;
    ensure!(output.messages.is_empty(), "the compiler of a unit printed: {}", output.messages);
    if commands.product != Product::AmdgpuObject {
        return Ok(output.data);
    }
    let elf = Elf::parse(&output.data)?;
    let mut editor = Editor::new(&elf);
    editor.hide_symbol(EMPTY_SOURCE_SYMBOL)?;
    editor.finish()
}

impl UnitJob<'_> {
    fn list_roots(&self) -> impl Iterator<Item = &Symbol> {
        let exported = self.unit.members.iter().filter(|member| member.linkage == UnitLinkage::Exported);
        exported.map(|member| self.split.program.symbol(member.id))
    }

    pub fn describe_unit(&self) -> UnitRecord {
        let SplitModule { commands, source, plan, .. } = self.split;
        let kernels = self.list_roots().filter(|root| root.kind == Kind::Kernel).map(|root| &root.name);
        let digest = key("roots", &self.list_roots().map(|root| root.hash).collect_vec());
        let is_merged = plan.merged_unit.is_some_and(|id| std::ptr::eq(&plan.units[id], self.unit));
        let reason = plan.merge_reason.as_ref().filter(|_| is_merged);
        describe_unit(
            &commands.target,
            &[source],
            kernels,
            [commands.fingerprint(), self.fingerprint],
            digest,
            reason,
        )
    }
}

impl Job for UnitJob<'_> {
    type Output = CompiledUnit;
    const ACTIVITY: &'static str = "compiling kernels";

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn describe_job(&self) -> JobDescription<'_> {
        let name = self.list_roots().next().map_or("", |root| &root.name);
        let cost = self.unit.estimate_cost(&self.split.program) + 1;
        JobDescription::new(format!("{name} for {}", self.split.commands.target), [], cost, [100, 200])
    }

    fn run_job(&self, session: &Session) -> Result<CompiledUnit> {
        let SplitModule { commands, module, program, .. } = self.split;
        let text = self.unit.emit_ir(program, &HashMap::from_iter([(0, *module)]));
        let mut input = session.write_temporary_file("ll", text.as_bytes())?;
        if commands.product != Product::Bitcode {
            let bitcode = input.with_extension("bc");
            commands.assembler.run(session, &[input], &bitcode)?;
            input = bitcode;
        }
        let code = run_compiler(session, commands, &commands.unit_compiler, input)?;
        Ok(CompiledUnit {
            code,
            manifest: Manifest::parse(&text, &self.unit.format_identifiers(program), false)?,
        })
    }
}
