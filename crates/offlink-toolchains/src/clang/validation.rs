//! Partitions one target's bitcode, validates the compiled units, and corrects the partition if they are wrong.

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use foldhash::HashSet;
use itertools::Itertools;
use offlink_core::report::UnitRecord;
use offlink_core::{DeviceSymbolTable, Diagnostic, ModuleId, Origin, RdcMode, list_extractable_symbols};
use offlink_formats::names::{format_symbol_name, format_truncated_list};
use offlink_formats::object_file::read_symbols;
use offlink_formats::symbol::{Binding, NameHash, Symbol};
use offlink_ir::{
    EmittedUnit, Invariant, KernelUnit, Link, Program, Provider, Summary, SymbolId, UnitLinkage, Violation,
    validate_partition,
};
use typed_index_collections::{TiSlice, TiVec};

use super::cross_object::check_references;
use super::image_inputs::{ImageInputs, is_self_registering};
use super::partition::{
    self, CompiledUnit, Constraint, Corrections, KernelDisposition, PartitionOptions, Plan, UnitId,
};
use super::same_name::check_kernel_names;
use super::sources::Source;

/// After this many invalid partitions of one target, its link is whole-program.
const MAX_CORRECTION_COUNT: usize = 3;

/// For each module of the target, its index among those with bitcode.
type SourceIndices = TiVec<ModuleId, Option<usize>>;

/// A target's bitcode, and its units unless its link is whole-program.
pub struct Partition<'a> {
    pub image: &'a ImageInputs<'a>,
    pub sources: &'a [Source<'a>],
    pub program: Program<'a>,
    source_indices: SourceIndices,
    /// The symbols of code without bitcode, and then those that the CPU device may extract from the host's archives.
    native_symbols: [Vec<Symbol<'a>>; 2],
    corrections: Corrections,
    pub diagnostics: Vec<Diagnostic>,
    pub plan: Option<Plan>,
    /// Why the link is whole-program, or else why some kernels share a unit.
    pub reason: Option<String>,
}

/// The objects of one target, under their real names.
pub struct CompiledPartition {
    pub objects: Vec<Vec<u8>>,
    pub units_by_object: Vec<Vec<UnitId>>,
    pub messages: String,
    pub records: Vec<UnitRecord>,
    pub units: TiVec<UnitId, CompiledUnit>,
}

impl<'a> Partition<'a> {
    pub fn new(image: &'a ImageInputs, sources: &'a [Source], summaries: &'a [Summary]) -> Result<Self> {
        let (symbols, mut indices) = (&image.symbols, 0..sources.len());
        let source_indices: TiVec<_, _> =
            symbols.modules.iter().map(|module| module.is_bitcode().then(|| indices.next())?).collect();
        let program = Program::new(summaries, |name, module| {
            find_provider(symbols, &source_indices, name) == Some(Provider::Bitcode(module))
        });
        let diagnostics = check_kernel_names(symbols, sources, &program)?;
        check_code_object_versions(sources, summaries)?;
        if image.context.session.settings.rdc_mode == RdcMode::Off {
            check_references(image, sources, summaries)?;
        }
        let native_modules = symbols.modules.iter().filter(|module| !module.is_bitcode());
        let native = native_modules.flat_map(|module| &module.symbols).copied().collect();
        let searches_archives = image.target.device.is_cpu() && !sources.is_empty();
        let undefined = symbols.list_undefined(0).filter(|_| searches_archives);
        let is_defined = |name: &[u8]| symbols.find_owner(name).is_some();
        let extractable = list_extractable_symbols(image.context.inputs, undefined, is_defined);
        let mut partition = Self {
            image,
            sources,
            program,
            source_indices,
            native_symbols: [native, extractable],
            corrections: Corrections::default(),
            diagnostics,
            plan: None,
            reason: None,
        };
        partition.update_plan();
        Ok(partition)
    }

    pub fn units(&self) -> &TiSlice<UnitId, KernelUnit> {
        self.plan.as_ref().map_or(TiSlice::from_ref(&[]), |plan| &plan.units)
    }

    fn find_provider(&self, name: &str) -> Option<Provider> {
        find_provider(&self.image.symbols, &self.source_indices, name)
    }

    fn find_symbol(&self, symbol: &Symbol) -> Option<SymbolId> {
        self.program.find_symbol(symbol.name.to_str().ok()?)
    }

    fn update_plan(&mut self) {
        let Self { image, sources, ref program, .. } = *self;
        let (settings, target) = (&image.context.session.settings, image.target);
        let uses_linker_lto = image.generator.uses_linker_lto();
        let prevails = |id: SymbolId| {
            let symbol = program.symbol(id);
            let is_provider = || self.find_provider(&symbol.name) == Some(Provider::Bitcode(id.module));
            symbol.is_defined && (symbol.linkage.is_local() || is_provider())
        };
        let has_bundles = image.symbols.modules.iter().any(is_self_registering);
        let is_dead = |id| image.context.dead_symbols.contains(program.symbol(id).name.as_bytes().as_bstr());
        let is_unnamed = |id| {
            let offlink_ir::Symbol { name, linkage, .. } = program.symbol(id);
            // A runtime may launch kernels of its own by name.
            let is_reserved = name.starts_with("__") && !name.starts_with("__omp_offloading_");
            !linkage.is_local()
                && !is_reserved
                && image.context.is_unnamed(NameHash::from_name(name.as_bytes()))
        };
        let disposition = |id: SymbolId| match sources[id.module].module.origin {
            Origin::DeviceOnly => KernelDisposition::Discard,
            Origin::Host if is_unnamed(id) => KernelDisposition::Discard,
            _ if !is_dead(id) => KernelDisposition::Compile,
            _ if has_bundles => KernelDisposition::Stub,
            _ => KernelDisposition::Discard,
        };
        let native_references = self.native_symbols.iter().flatten();
        let archive_definitions = self.native_symbols[1].iter().filter(|symbol| symbol.binding.is_defined());
        let options = PartitionOptions {
            device: target.device,
            is_per_object: settings.rdc_mode == RdcMode::Off,
            is_compile: false,
            uses_linker_lto,
            stock_partition_count: image.commands.codegen.partition_count,
            call_model: image.commands.backend.get_call_model(&image.commands.codegen),
            disposition: &disposition,
            prevails: &prevails,
            native_references: native_references.filter_map(|symbol| self.find_symbol(symbol)).collect(),
            archive_definitions: archive_definitions.filter_map(|symbol| self.find_symbol(symbol)).collect(),
            corrections: &self.corrections,
        };
        let needs_thin_link = || {
            let module = program.modules.iter().position(|summary| summary.is_thin_lto && uses_linker_lto)?;
            Some(Constraint { module, reason: "it is for ThinLTO".to_owned() })
        };
        let get_file_name = |module: usize| sources[module].module.name;
        let describe = |cause: &Constraint| format!("{}: {}", get_file_name(cause.module), cause.reason);
        let constraint = partition::find_whole_program_constraint(program, &options).or_else(needs_thin_link);
        let last_correction = self.corrections.reasons.get(MAX_CORRECTION_COUNT - 1);
        let reason = constraint.as_ref().map(describe).or(last_correction.cloned());
        if let Some(reason) = reason.as_ref().filter(|_| settings.is_verbose) {
            offlink_jobs::warn!("offlink: using whole-program LTO for {target} because of {reason}");
        }
        let is_split = reason.is_none() && !sources.is_empty();
        let plan = is_split.then(|| partition::plan_units(program, &options));
        let constraints = plan.iter().flat_map(|plan| &plan.merge_constraints).map(describe);
        let merge_reasons = constraints.chain(plan.as_ref().and_then(|plan| plan.merge_reason.clone()));
        self.reason = reason.or(Some(format_truncated_list(merge_reasons)).filter(|text| !text.is_empty()));
        self.plan = plan;
    }

    /// Returns whether `compiled` is valid. If not, the units concerned are merged, and must be compiled again.
    pub fn validate(&mut self, compiled: &CompiledPartition) -> Result<bool> {
        let violations = self.find_violations(compiled);
        let library_calls = self.find_library_calls(compiled)?;
        let (settings, target) = (&self.image.context.session.settings, self.image.target);
        let reason = match (violations.first(), library_calls.first()) {
            (Some(violation), _) => self.describe_violation(violation),
            (_, Some((symbol, _))) => format!("the code generator calls {}", self.format_name(*symbol)),
            (None, None) => return Ok(!self.merge_devirtualized_calls(compiled)),
        };
        if settings.has_fatal_violations && !violations.is_empty() {
            bail!("invalid partition for {target}: {reason}");
        }
        let units = violations.iter().flat_map(|violation| &violation.units).copied().map(UnitId::from);
        let units = units.chain(library_calls.iter().flat_map(|(_, units)| units.clone()));
        let members = units.flat_map(|unit| &self.units()[unit].members);
        let roots = members.filter(|member| member.linkage == UnitLinkage::Exported).map(|member| member.id);
        let symbols = roots.chain(violations.iter().filter_map(|violation| violation.symbol));
        let merged = symbols.map(|id| self.program.resolve(id)).collect_vec();
        self.corrections.merged.extend(merged);
        self.corrections.library_calls.extend(library_calls.into_iter().map(|(symbol, _)| symbol));
        self.corrections.reasons.push(reason);
        self.update_plan();
        Ok(false)
    }

    /// Returns whether any unit must be compiled again, together with a function that it turned out to call.
    fn merge_devirtualized_calls(&mut self, compiled: &CompiledPartition) -> bool {
        let symbols = self.plan.as_ref().map(|plan| plan.list_devirtualized(&self.program, &compiled.units));
        let Some(symbols) = symbols.filter(|symbols| !symbols.is_empty()) else { return false };
        self.corrections.devirtualized.extend(symbols);
        self.corrections.devirtualization_count += 1;
        self.update_plan();
        true
    }

    fn find_violations(&self, compiled: &CompiledPartition) -> Vec<Violation> {
        let Some(plan) = &self.plan else { return Vec::new() };
        let native_names = self.native_symbols.iter().flatten().flat_map(|symbol| symbol.name.to_str());
        let link = Link {
            modules: self.program.modules,
            find_provider: &|name| self.find_provider(name),
            native_names: &native_names.collect(),
            call_model: plan.call_model,
        };
        validate_partition(
            &link,
            &EmittedUnit::list_all(&plan.units.raw, compiled.units.iter().map(|unit| &unit.manifest)),
        )
    }

    /// Returns each function in bitcode that a compiled object refers to and none defines, with that object's units.
    /// The code generator adds such calls, to `memcpy` for example.
    fn find_library_calls(&self, compiled: &CompiledPartition) -> Result<Vec<(SymbolId, Vec<UnitId>)>> {
        let symbols: Vec<_> = compiled.objects.iter().map(|object| read_symbols(object)).try_collect()?;
        let defined = symbols.iter().flatten().filter(|symbol| symbol.binding.is_defined());
        let defined: HashSet<_> = defined.map(|symbol| symbol.hash).collect();
        let is_missing = |symbol: &&Symbol| {
            symbol.binding == Binding::Undefined
                && !defined.contains(&symbol.hash)
                && matches!(self.find_provider(&symbol.name.to_str_lossy()), Some(Provider::Bitcode(_)))
        };
        let calls = symbols.iter().zip(&compiled.units_by_object).flat_map(|(symbols, units)| {
            let missing = symbols.iter().filter(is_missing);
            missing.filter_map(|symbol| Some((self.find_symbol(symbol)?, units.clone())))
        });
        Ok(calls.collect())
    }

    fn format_name(&self, id: SymbolId) -> String {
        let name = format_symbol_name(self.program.symbol(id).name.as_bytes());
        format!("{name} of {}", self.sources[id.module].module.name)
    }

    fn describe_violation(&self, Violation { invariant, symbol, .. }: &Violation) -> String {
        let name = symbol.map_or("a symbol".to_owned(), |id| self.format_name(id));
        match invariant {
            Invariant::SingleState => format!("the variable {name} would exist more than once"),
            Invariant::SingleAddress => format!("{name} would have more than one address"),
            Invariant::CallWithinUnit => format!("{name} could be called from another unit"),
            Invariant::SharedMemoryLayout => format!("units would disagree on the shared memory of {name}"),
            Invariant::Binding => format!("{name} is not the definition that the stock link uses"),
            Invariant::SingleExport => format!("{name} is not exported by exactly one unit"),
            Invariant::Structor => format!("the constructors, starting with {name}, are not all in one unit"),
            Invariant::UniqueItem(item) => {
                format!("`{item}` is not in exactly one unit, with the code of its module")
            }
        }
    }
}

fn find_provider(symbols: &DeviceSymbolTable, indices: &SourceIndices, name: &str) -> Option<Provider> {
    Some(indices[symbols.find_owner(name.as_bytes())?].map_or(Provider::Native, Provider::Bitcode))
}

/// The default has changed between releases of clang, and one image cannot mix them.
fn check_code_object_versions(sources: &[Source], summaries: &[Summary]) -> Result<()> {
    const VERSION_FLAG: &str = "amdhsa_code_object_version";
    let versions = sources.iter().zip(summaries).filter_map(|(source, summary)| {
        let (_, version) = summary.strict_flags.iter().find(|(key, _)| key == VERSION_FLAG)?;
        Some((source.module.name, version))
    });
    for ((first, first_version), (second, second_version)) in versions.tuple_windows() {
        ensure!(
            first_version == second_version,
            "{first} and {second} are for different code object versions; compile both with one -mcode-object-version"
        );
    }
    Ok(())
}
