//! The dependencies that references in IR do not show, and how much code each of them keeps together.

use foldhash::HashMap;
use itertools::Itertools;
use offlink_formats::names::format_symbol_name;
use offlink_ir::{Kind, Linkage, Program, SymbolId};

use super::options::PartitionOptions;

/// Why the code of a module limits the partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub module: usize,
    pub reason: String,
}

/// The modules that must be in the merged unit, and the symbols that they use by name.
#[derive(Default)]
pub struct MergedModules {
    pub constraints: Vec<Constraint>,
    pub named_symbols: Vec<SymbolId>,
}

pub fn find_merged_modules(program: &Program) -> MergedModules {
    let mut merged = MergedModules::default();
    for (module, summary) in program.modules.iter().enumerate() {
        let symbols = || (0..).map(|index| SymbolId { module, index }).zip(&summary.symbols);
        let candidates = symbols().take_while(|_| !summary.assembly_words.is_empty());
        let locals = candidates.filter(|(_, symbol)| symbol.linkage.is_local());
        let locals: HashMap<_, _> = locals.map(|(id, symbol)| (&*symbol.name, id)).collect();
        let find = |word: &String| locals.get(&**word).copied().or_else(|| program.find_symbol(word));
        let named = summary.assembly_words.iter().filter_map(find).collect_vec();
        let find_assembly_reason = || {
            let name = format_symbol_name(program.symbol(*named.first()?).name.as_bytes());
            Some(format!("its inline assembly names {name}"))
        };
        if let Some(reason) = summary.merge_reason.clone().or_else(find_assembly_reason) {
            let used = symbols().filter(|(_, symbol)| symbol.is_used && !symbol.is_metadata_only);
            merged.named_symbols.extend(used.map(|(id, _)| program.resolve(id)).chain(named));
            merged.constraints.push(Constraint { module, reason });
        }
    }
    merged.named_symbols = merged.named_symbols.into_iter().unique().collect();
    merged
}

/// Returns the reason for which `program` must not be partitioned at all, if there is one.
pub fn find_whole_program_constraint(program: &Program, options: &PartitionOptions) -> Option<Constraint> {
    let mut flags = HashMap::default();
    program.modules.iter().enumerate().find_map(|(module, summary)| {
        let conflicting_flag = || {
            let mut module_flags = summary.strict_flags.iter();
            let (key, _) = module_flags.find(|(key, value)| *flags.entry(key).or_insert(value) != value)?;
            Some(format!("its `{key}` differs from other files'"))
        };
        let mut symbols = (0..summary.symbols.len()).map(|index| SymbolId { module, index });
        let reason = (summary.whole_program_reason.clone().or_else(conflicting_flag))
            .or_else(|| symbols.find_map(|id| find_resolution_conflict(program, options, id)))?;
        Some(Constraint { module, reason })
    })
}

/// A unit binds every name to its prevailing definition in bitcode. These are the cases in which a linker does not.
fn find_resolution_conflict(program: &Program, options: &PartitionOptions, id: SymbolId) -> Option<String> {
    let prevailing_id = program.resolve(id);
    let (symbol, prevailing) = (program.symbol(id), program.symbol(prevailing_id));
    let is_replaceable = matches!(symbol.linkage, Linkage::Weak | Linkage::LinkOnce | Linkage::Common);
    let is_overridden = !(options.prevails)(prevailing_id);
    let has_replaced_aliasee = || program.references(id).any(|(aliasee, _)| !(options.prevails)(aliasee));
    let is_broken_alias = || is_overridden || id == prevailing_id && has_replaced_aliasee();
    let is_in_archive = is_replaceable && options.archive_definitions.contains(&prevailing_id);
    let is_weak_function = is_replaceable && matches!(symbol.kind, Kind::Function | Kind::Kernel);
    let differs = symbol.linkage == Linkage::Common && symbol.declaration_hash != prevailing.declaration_hash;
    let problem = match symbol.kind {
        Kind::Alias if is_broken_alias() => "is an alias, and another file overrides it or its aliasee",
        _ if is_in_archive => "is also defined in an archive",
        _ if is_weak_function && is_overridden => "is overridden by an object without bitcode",
        _ if differs => "has definitions that differ",
        _ => return None,
    };
    Some(format!("{} {problem}", format_symbol_name(symbol.name.as_bytes())))
}
