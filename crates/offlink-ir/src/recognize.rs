//! The constructs of a module that are known to be safe to partition. Any other construct prevents it.
//!
//! A construct that can affect only its own module keeps that module's code in one unit, under its real names. One that
//! can affect any module, as a module flag does once LTO has merged it, makes the link whole-program.

use itertools::Itertools;

use crate::global::{Global, Kind, Linkage};
use crate::lex;
use crate::module::Module;
use crate::symbol::Symbol;

pub const MODULE_FLAGS: [&str; 40] = [
    "CG Profile",
    "Code Model",
    "DWARF64",
    "Debug Info Version",
    "Dwarf Version",
    "EnableSplitLTOUnit",
    "Large Data Threshold",
    "PIC Level",
    "PIE Level",
    "RtLibUseGOT",
    "SDK Version",
    "SemanticInterposition",
    "ThinLTO",
    "UnifiedLTO",
    "amdgpu_code_object_version",
    "amdgpu_hostcall",
    "amdgpu_printf_kind",
    "amdhsa_code_object_version",
    "branch-protection-pauth-lr",
    "branch-target-enforcement",
    "cf-protection-branch",
    "cf-protection-return",
    "debug-info-assignment-tracking",
    "direct-access-external-data",
    "frame-pointer",
    "guarded-control-stack",
    "min_enum_size",
    "nvvm-reflect-ftz",
    "nvvm-reflect-prec-sqrt",
    "openmp",
    "openmp-device",
    "probe-stack",
    "sign-return-address",
    "sign-return-address-all",
    "sign-return-address-with-bkey",
    "stack-protector-guard",
    "stack-protector-guard-offset",
    "stack-protector-guard-reg",
    "uwtable",
    "wchar_size",
];

const SPECIAL_VARIABLES: [&str; 6] = [
    "__clang_gpu_used_external",
    "llvm.compiler.used",
    "llvm.global.annotations",
    "llvm.global_ctors",
    "llvm.global_dtors",
    "llvm.used",
];

/// Name prefixes of the intrinsics and runtimes whose passes need every module at once.
const WHOLE_PROGRAM_PREFIXES: [&str; 8] = [
    "llvm.type.",
    "llvm.public.type.",
    "llvm.instrprof.",
    "__llvm_profile",
    "__llvm_gcov",
    "__asan_",
    "__msan_",
    "__sanitizer_",
];

/// The words that may follow a variable's linkage and visibility.
const VARIABLE_QUALIFIERS: [&str; 8] = [
    "addrspace",
    "alias",
    "constant",
    "externally_initialized",
    "global",
    "local_unnamed_addr",
    "thread_local",
    "unnamed_addr",
];

/// The first word of each option that may follow a variable's initializer.
const VARIABLE_OPTIONS: [&str; 7] = [
    "!dbg",
    "!type",
    "!vcall_visibility",
    "align",
    "code_model",
    "no_sanitize_address",
    "no_sanitize_hwaddress",
];

/// The return attributes and types that may follow a function's linkage and visibility.
const RETURN_QUALIFIERS: [&str; 20] = [
    "align",
    "bfloat",
    "dereferenceable",
    "dereferenceable_or_null",
    "double",
    "float",
    "fp128",
    "half",
    "inreg",
    "metadata",
    "noalias",
    "nofpclass",
    "nonnull",
    "noundef",
    "ptr",
    "range",
    "signext",
    "token",
    "void",
    "zeroext",
];

/// Returns the reason for which the link must be whole-program, if `module` has one.
pub(crate) fn find_whole_program_reason(module: &Module, symbols: &[Symbol]) -> Option<String> {
    let unsupported_flag = module.list_all_flags().find(|(key, _)| !MODULE_FLAGS.contains(key));
    let check_global = |(global, symbol): (&Global, &Symbol)| {
        let is_special = symbol.linkage == Linkage::Appending
            || symbol.kind == Kind::Variable && symbol.name.starts_with("llvm.");
        let aliases_variable =
            || symbol.references.iter().any(|used| symbols[used.symbol].kind == Kind::Variable);
        let reason = match global.kind {
            _ if lex::unescape(global.identifier).is_none() => "has a name that is not valid UTF-8",
            _ if has_whole_program_prefix(symbol) && !is_profile_stub(symbol) => "requires whole-program LTO",
            _ if is_special && !SPECIAL_VARIABLES.contains(&&*symbol.name) => {
                "is an unsupported special variable"
            }
            Kind::Alias if aliases_variable() => "is an alias of a variable",
            _ => &format!("has unsupported linkage or qualifier `{}`", find_unsupported_qualifier(global)?),
        };
        Some(format!("`{}` {reason}", global.identifier))
    };
    (module.unsupported_item.map(|item| format!("unsupported top-level entity `{item:.60}`")))
        .or_else(|| unsupported_flag.map(|(key, _)| format!("unsupported module flag `{key}`")))
        .or_else(|| module.globals.iter().zip(symbols).find_map(check_global))
}

fn has_whole_program_prefix(symbol: &Symbol) -> bool {
    WHOLE_PROGRAM_PREFIXES.iter().any(|prefix| symbol.name.starts_with(prefix))
}

/// The OpenMP device runtime of clang 21 and 22 defines these empty functions, whether or not anything is profiled.
fn is_profile_stub(symbol: &Symbol) -> bool {
    let is_function = symbol.kind == Kind::Function && symbol.is_defined;
    is_function && symbol.name.starts_with("__llvm_profile_") && symbol.references.is_empty()
}

/// Returns the reason for which the code of `module` must share one unit, if it has one.
pub(crate) fn find_merge_reason(module: &Module, symbols: &[Symbol]) -> Option<String> {
    let check_placement = |(global, symbol): (&Global, &Symbol)| {
        let is_text_section = |section: &&str| global.kind != Kind::Variable && section.starts_with(".text");
        let section = global.section().filter(|section| !is_text_section(section));
        let pragma = module.list_attribute_groups(global).find(|group| group.contains("-section\"="));
        let options = global.options.iter().filter(|_| global.kind == Kind::Variable);
        let option = options.copied().map(get_first_word).find(|word| !VARIABLE_OPTIONS.contains(word));
        let reason = match (section, pragma, option) {
            _ if symbol.is_metadata_only || !symbol.is_defined => return None,
            (Some(section), ..) => format!("is in section `{section}`"),
            (_, Some(attributes), _) => format!("has a section attribute in `{attributes}`"),
            (.., option) => format!("has unsupported option `{}`", option?),
        };
        Some(format!("`{}` {reason}", global.identifier))
    };
    let metadata = module.unique_metadata().next();
    ((!module.assembly.is_empty()).then(|| "contains module-level assembly".to_owned()))
        .or_else(|| metadata.map(|(name, _)| format!("contains named metadata `{name}`")))
        .or_else(|| module.globals.iter().zip(symbols).find_map(check_placement))
}

/// Returns each word of the module's assembly, inline or not, that could be the name of a symbol.
pub(crate) fn list_assembly_words(module: &Module) -> Vec<String> {
    let inline = module.globals.iter().filter(|global| global.kind != Kind::Variable).flat_map(|function| {
        memchr::memmem::find_iter(function.value.as_bytes(), " asm ").map(|start| &function.value[start..])
    });
    let strings =
        inline.chain(module.assembly.iter().copied()).filter_map(|text| text.split('"').nth(1)).unique();
    let mut words = Vec::new();
    for assembly in strings.filter_map(|string| lex::unescape(&format!("\"{string}\""))) {
        // `$` is part of a name in PTX, and starts an immediate operand on x86.
        for word in assembly.split(|c: char| !c.is_alphanumeric() && !"_.%$".contains(c)) {
            let is_name = |word: &&str| word.starts_with(|c: char| !matches!(c, '0'..='9' | '%'));
            words.extend(word.split('$').chain([word]).filter(is_name).map(str::to_owned));
        }
    }
    words.into_iter().unique().collect()
}

/// Also finds an unsupported linkage keyword, which the parser treats as the first qualifier.
fn find_unsupported_qualifier<'text>(global: &Global<'text>) -> Option<&'text str> {
    let mut words = lex::split_top_level(global.qualifiers, b' ').map(get_first_word);
    if matches!(global.kind, Kind::Variable | Kind::Alias) {
        return words.find(|word| !VARIABLE_QUALIFIERS.contains(word));
    }
    let is_convention = |word: &str| {
        word.ends_with("cc")
            || ["cc", "amdgpu_", "ptx_", "aarch64_"].iter().any(|prefix| word.starts_with(prefix))
    };
    let is_type = |word: &str| {
        word.starts_with(['%', '{', '<', '['])
            || word == "x86_fp80"
            || word.strip_prefix('i').is_some_and(|width| width.parse::<u32>().is_ok())
    };
    words.next().filter(|word| !RETURN_QUALIFIERS.contains(word) && !is_convention(word) && !is_type(word))
}

fn get_first_word(text: &str) -> &str {
    text.split([' ', '(']).next().unwrap_or(text)
}
