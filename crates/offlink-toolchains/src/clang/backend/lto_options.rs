//! The code generation options of a device link command.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::driver_jobs::uses_other_files;

/// What LTO would do with the bitcode.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CodegenOptions {
    /// The name of the code generator in LLVM.
    pub llvm_target: String,
    pub processor: String,
    pub features: String,
    pub level: u8,
    /// The code generator's own level, where it is not `level`.
    pub machine_level: Option<u8>,
    /// Options for LLVM that stand for the linker's defaults.
    pub default_options: Vec<String>,
    /// Options for LLVM from the command line.
    pub options: Vec<String>,
    pub emits_assembly: bool,
    /// With more than one, LTO writes the optimised code as bitcode and reads it back, which reorders each value's
    /// uses and so changes the machine code.
    pub partition_count: usize,
    /// The options that may mean something else for a unit than for the whole program.
    pub whole_program_options: Vec<String>,
}

impl CodegenOptions {
    /// Whether every option from the command line is known to mean the same for a function in a unit of its own.
    /// Others might assume that a module has all the callees of its indirect calls.
    pub fn allows_linked_functions(&self) -> bool {
        const PREFIXES: [&str; 7] = [
            "amdgpu-early-inline-all",
            "amdgpu-internalize-symbols",
            "amdgpu-kernarg-preload-count",
            "amdgpu-spill-cfi-saved-regs",
            "inline-threshold",
            "pass-remarks",
            "unroll-",
        ];
        let mut names = self.options.iter().map(|option| option.trim_start_matches('-'));
        names.all(|name| PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
    }

    pub fn uses_other_files(&self) -> bool {
        self.whole_program_options.iter().any(|option| uses_other_files(option))
    }

    pub fn add_features(&mut self, features: &str) {
        let separator = if self.features.is_empty() || features.is_empty() { "" } else { "," };
        self.features = format!("{}{separator}{features}", self.features);
    }
}

/// Options that mean the same whether the inputs are the program's files or its units.
const PARTITION_SAFE_OPTIONS: &str = "shared Bsymbolic Bsymbolic-functions Bstatic Bdynamic no-undefined allow-shlib-undefined \
    whole-archive no-whole-archive start-group end-group as-needed no-as-needed gc-sections no-gc-sections s S \
    strip-all strip-debug build-id compress-debug-sections hash-style threads fatal-warnings no-fatal-warnings \
    error-limit rpath g v verbose cuda-path ptxas-path flavor m o z arch suppress-stack-size-warning \
    disable-warnings thinlto-cache-dir thinlto-cache-policy thinlto-jobs";

/// LLVM options that read or write files, which a cached result would not account for.
const FILE_OPTIONS: [&str; 4] =
    ["-load", "-pass-remarks-output", "-lto-pass-remarks-output", "-info-output-file"];

/// Returns the LTO options of `command_line`, and its other arguments.
pub fn extract_lto_options(
    command_line: &[OsString],
    needs_checking: impl Fn(&OsString) -> bool,
) -> (CodegenOptions, Vec<OsString>) {
    let mut codegen = CodegenOptions { level: 2, ..CodegenOptions::default() };
    let mut others = Vec::new();
    let mut arguments = command_line.iter();
    while let Some(argument) = arguments.next() {
        let (start, text) = (command_line.len() - arguments.len() - 1, argument.to_string_lossy());
        let option = text.strip_prefix('-').map(|option| option.trim_start_matches('-'));
        let (name, value) = option.map_or(("", ""), |option| option.split_once('=').unwrap_or((option, "")));
        let mut value = || match value {
            "" => arguments.next().map_or("".into(), |word| word.to_string_lossy()),
            _ => value.into(),
        };
        let is_known = match name {
            "plugin" => !value().is_empty(),
            "plugin-opt" | "mllvm" => read_lto_option(&mut codegen, &value()),
            "lto-partitions" => read_lto_option(&mut codegen, &format!("{name}={}", value())),
            _ if name.starts_with("lto-") => read_lto_option(&mut codegen, &name["lto-".len()..]),
            _ => {
                others.push(argument.clone());
                let is_library = name.starts_with(['l', 'L']) && !text.starts_with("--");
                let is_safe = PARTITION_SAFE_OPTIONS.split(' ').any(|known| known == name);
                option.is_none() || is_library || is_safe || !needs_checking(argument)
            }
        };
        if !is_known {
            let words = &command_line[start..command_line.len() - arguments.len()];
            codegen.whole_program_options.push(words.join(" ".as_ref()).to_string_lossy().into_owned());
        }
    }
    (codegen, others)
}

fn read_lto_option(codegen: &mut CodegenOptions, option: &str) -> bool {
    let level = |prefix: &str| option.strip_prefix(prefix)?.parse::<u8>().ok().filter(|&level| level <= 3);
    match option.split_once('=').unwrap_or((option, "")) {
        ("mcpu", processor) => codegen.processor = processor.to_owned(),
        ("-mattr" | "--mattr", features) => codegen.add_features(features),
        ("lto-partitions", count) if let Ok(count) = count.parse() => codegen.partition_count = count,
        ("thinlto" | "jobs", _) => {}
        _ if option.starts_with('-') && !FILE_OPTIONS.iter().any(|name| option.contains(name)) => {
            codegen.options.push(option.to_owned());
        }
        _ => match (level("O"), level("CGO")) {
            (Some(level), _) => codegen.level = level,
            (_, Some(level)) => codegen.machine_level = Some(level),
            _ => return false,
        },
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extract(command_line: &str) -> (CodegenOptions, Vec<OsString>) {
        extract_lto_options(&command_line.split(' ').map(OsString::from).collect::<Vec<_>>(), |_| true)
    }

    #[test]
    fn lto_options_are_read_and_removed() {
        let command_line = "-shared -plugin-opt=mcpu=gfx90a -plugin-opt=O3 --lto-CGO1 -mllvm -x=1 --plugin-opt=-mattr=+xnack -lm";
        let (codegen, rest) = extract(command_line);
        assert_eq!((&*codegen.processor, &*codegen.features), ("gfx90a", "+xnack"));
        assert_eq!((codegen.level, codegen.machine_level), (3, Some(1)));
        assert_eq!(codegen.options, ["-x=1"]);
        assert_eq!(rest, ["-shared", "-lm"]);
    }

    #[test]
    fn an_unknown_option_is_for_the_whole_program_and_is_cached_unless_it_has_files() {
        let cached = ["--wrap=f", "--lto-emit-llvm", "--lto-newpm-passes=dce", "-kernels-used=k"];
        let uncached =
            ["-plugin-opt=opt-remarks-filename=x", "-mllvm -load=x.so", "-Map=x", "--time-trace=x"];
        for (options, expected) in [(cached, false), (uncached, true)] {
            for option in options {
                let (codegen, _) = extract(option);
                assert_eq!(codegen.whole_program_options, [option]);
                assert_eq!(codegen.uses_other_files(), expected, "{option}");
            }
        }
    }
}
