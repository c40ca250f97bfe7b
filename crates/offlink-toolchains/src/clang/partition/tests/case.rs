//! Plans and validates a small program in IR.

use itertools::Itertools;
use offlink_formats::target::Device;
use offlink_ir::{
    CallModel, EmittedUnit, Invariant, KernelUnit, Link, Linkage, Manifest, Module, Program, Provider,
    Summary, SymbolId, UnitLinkage, validate_partition,
};

use crate::clang::partition::constraints::find_whole_program_constraint;
use crate::clang::partition::options::KernelDisposition::{self, Compile};
use crate::clang::partition::options::{Corrections, PartitionOptions};
use crate::clang::partition::planner::plan_units;

/// In `modules`, `kernel @k { a; b }` is a kernel with two instructions, and `function` has the same form.
/// `noinline` is a function with that attribute, and the instruction `costly` makes one large.
#[derive(Clone, Default)]
pub struct Case {
    pub modules: Vec<&'static str>,
    /// AMDGPU by default.
    pub device: Option<Device>,
    pub is_per_object: bool,
    pub dead: Vec<(&'static str, KernelDisposition)>,
    pub native_references: Vec<&'static str>,
    pub native_definitions: Vec<&'static str>,
    pub archive_definitions: Vec<&'static str>,
    pub merged_by_correction: Vec<&'static str>,
    pub library_calls: Vec<&'static str>,
    pub devirtualized: Vec<&'static str>,
    pub stock_partition_count: usize,
}

const COSTLY_SIZE: usize = 60_000;

fn expand(module: &str) -> String {
    let expand_line = |line: &str| {
        let line =
            line.trim().replace("costly", &format!("call void asm \"{}\", \"\"()", "0".repeat(COSTLY_SIZE)));
        let (line, attributes) = match line.strip_prefix("noinline ") {
            Some(rest) => (format!("function {rest}"), " #0"),
            None => (line, ""),
        };
        let (prefix, rest) = match (line.strip_prefix("kernel "), line.strip_prefix("function ")) {
            (Some(rest), _) => ("amdgpu_kernel", rest),
            (_, Some(rest)) => ("", rest),
            _ => return line,
        };
        let (header, body) = rest.trim_end_matches('}').split_once(" {").unwrap();
        let (linkage, name) = header.split_once('@').unwrap();
        let instructions = body.split(';').map(str::trim).filter(|line| !line.is_empty());
        let body = instructions.chain(["ret void"]).join("\n  ");
        format!(
            "define {linkage}{} @{name}(ptr %0){attributes} {{\n  {body}\n}}",
            format!("{prefix} void").trim()
        )
    };
    let attributes = if module.contains("noinline ") { "\nattributes #0 = { noinline }" } else { "" };
    module.lines().map(expand_line).join("\n") + attributes
}

impl Case {
    pub fn new(modules: &[&'static str]) -> Self {
        Self { modules: modules.to_vec(), ..Self::default() }
    }

    /// Calls `inspect` with the program, its options, and a function that validates any units.
    pub fn with_program<T>(
        &self,
        inspect: impl FnOnce(&Program, &PartitionOptions, &dyn Fn(&[KernelUnit]) -> Vec<Invariant>) -> T,
    ) -> T {
        let texts = self.modules.iter().map(|module| expand(module)).collect_vec();
        let modules = texts.iter().map(|text| Module::parse(text).unwrap()).collect_vec();
        let digest = offlink_jobs::key::digest(b"");
        let summaries = modules.iter().map(|module| Summary::from_module(module, digest)).collect_vec();
        let find_provider = |name: &str| {
            let definers = summaries.iter().enumerate().filter_map(|(module, summary)| {
                let symbol = summary.symbols.iter().find(|found| found.name == name && found.is_defined)?;
                let is_real = symbol.linkage != Linkage::AvailableExternally && !symbol.linkage.is_local();
                is_real.then_some((symbol.linkage != Linkage::External, module))
            });
            let in_bitcode = definers.min().map(|(_, module)| Provider::Bitcode(module));
            self.native_definitions.contains(&name).then_some(Provider::Native).or(in_bitcode)
        };
        let is_provider = |name: &str, module| find_provider(name) == Some(Provider::Bitcode(module));
        let program = Program::new(&summaries, is_provider);
        let find_all = |names: &[&str]| names.iter().filter_map(|name| program.find_symbol(name)).collect();
        let native_names = [&self.native_references[..], &self.native_definitions].concat();
        let disposition = |id| {
            let dead = self.dead.iter().find(|(name, _)| *name == program.symbol(id).name);
            dead.map_or(Compile, |(_, disposition)| *disposition)
        };
        let prevails = |id: SymbolId| {
            let symbol = program.symbol(id);
            symbol.is_defined && (symbol.linkage.is_local() || is_provider(&symbol.name, id.module))
        };
        let device = self.device.unwrap_or(Device::Amdgpu);
        let options = PartitionOptions {
            is_compile: false,
            device,
            stock_partition_count: self.stock_partition_count,
            call_model: match device {
                Device::Amdgpu => CallModel::Probed,
                Device::Nvptx => CallModel::Linker,
                _ => CallModel::Unrestricted,
            },
            is_per_object: self.is_per_object,
            uses_linker_lto: self.is_per_object,
            disposition: &disposition,
            prevails: &prevails,
            native_references: find_all(&native_names),
            archive_definitions: find_all(&self.archive_definitions),
            corrections: &Corrections {
                merged: find_all(&self.merged_by_correction),
                library_calls: find_all(&self.library_calls),
                devirtualized: find_all(&self.devirtualized),
                ..Corrections::default()
            },
        };
        let validate = |units: &[KernelUnit]| {
            let read = |unit: &KernelUnit| {
                let text = unit.emit_ir(&program, &modules.iter().enumerate().collect());
                Manifest::parse(&text, &unit.format_identifiers(&program), unit.links_functions).unwrap()
            };
            let manifests = units.iter().map(read).collect_vec();
            let native_names = &native_names.iter().copied().collect();
            let call_model = plan_units(&program, &options).call_model;
            let link = Link { modules: &summaries, find_provider: &find_provider, native_names, call_model };
            let violations = validate_partition(&link, &EmittedUnit::list_all(units, &manifests));
            violations.into_iter().map(|violation| violation.invariant).collect()
        };
        inspect(&program, &options, &validate)
    }

    /// Each unit is its members: `name` if exported, `(name)` if internal, `name?` if declared, `name=` if available externally, and
    /// `name!` for a stub.
    #[track_caller]
    pub fn assert_units(&self, expected: &[&str]) {
        let (units, violations) = self.with_program(|program, options, validate| {
            assert_eq!(find_whole_program_constraint(program, options), None);
            let format_member = |member: &offlink_ir::Member| {
                let name = &program.symbol(member.id).name;
                match member.linkage {
                    UnitLinkage::Exported => name.clone(),
                    UnitLinkage::Internal => format!("({name})"),
                    UnitLinkage::Declared => format!("{name}?"),
                    UnitLinkage::AvailableExternally => format!("{name}="),
                    UnitLinkage::Trap => format!("{name}!"),
                }
            };
            let units = plan_units(program, options).units.raw;
            let format_unit = |unit: &KernelUnit| unit.members.iter().map(format_member).join(" ");
            (units.iter().map(format_unit).collect_vec(), validate(&units))
        });
        assert_eq!(units, expected);
        assert_eq!(violations, []);
    }

    #[track_caller]
    pub fn assert_whole_program(&self, expected: &str) {
        let found = self.with_program(|program, options, _| find_whole_program_constraint(program, options));
        assert!(found.as_ref().is_some_and(|constraint| constraint.reason.contains(expected)), "{found:?}");
    }

    /// Asserts that the validator rejects the plan once `corrupt` has changed it.
    #[track_caller]
    pub fn assert_violation(
        &self,
        expected: Invariant,
        corrupt: impl FnOnce(&Program, &mut Vec<KernelUnit>),
    ) {
        let violations = self.with_program(|program, options, validate| {
            let mut units = plan_units(program, options).units.raw;
            corrupt(program, &mut units);
            validate(&units)
        });
        assert!(violations.contains(&expected), "{violations:?}");
    }

    /// Asserts that the validator rejects units for `roots` that each have a copy of all that they reach.
    #[track_caller]
    pub fn assert_copies_violate(&self, expected: Invariant, roots: &[&str]) {
        let copy = |program: &Program| roots.iter().map(|root| copy_closure(program, root)).collect();
        self.assert_violation(expected, |program, units| *units = copy(program));
    }

    pub fn plan_units(&self) -> Vec<KernelUnit> {
        self.with_program(|program, options, _| plan_units(program, options).units.raw)
    }

    pub fn list_retained(&self, unit_index: usize) -> Vec<usize> {
        self.plan_units()[unit_index].retained.clone()
    }
}

/// Returns a unit for `name`, with an internal copy of all that it reaches.
pub fn copy_closure(program: &Program, name: &str) -> KernelUnit {
    let root = program.find_symbol(name).unwrap();
    KernelUnit::from_roots(program, &[root], |id, _| match program.symbol(id).is_defined {
        _ if id == root => UnitLinkage::Exported,
        true => UnitLinkage::Internal,
        false => UnitLinkage::Declared,
    })
}
