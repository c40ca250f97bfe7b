//! The options of `clang -cc1`: which of them are known to mean the same for a unit as for the whole file, and which only
//! the front end reads.

use std::ffi::OsString;

use offlink_jobs::process::Command;

use crate::driver_jobs::uses_other_files;

/// The options of the front end whose value is the next argument.
const FRONTEND_PAIRS: &str = "-D -I -MQ -MT -U -c-isystem -cxx-isystem -dependency-file -dumpdir -dwarf-debug-flags \
    -ferror-limit -idirafter -imacros -include -include-pch -internal-externc-isystem -internal-isystem -iquote -isysroot \
    -isystem -ivfsoverlay -main-file-name -mlink-bitcode-file -mlink-builtin-bitcode -o -record-command-line -resource-dir \
    -source-date-epoch -x";
/// Other options whose value may start with a hyphen.
const BACKEND_PAIRS: [&str; 3] = ["-mllvm", "-target-feature", "-aux-target-feature"];

/// Prefixes of the other options of the front end. Their effect is in the bitcode.
const FRONTEND_PREFIXES: &str = "-D -I -M -U -cuid= -fcolor-diagnostics -fcoverage-compilation-dir -fcoverage-prefix-map \
    -fdebug-compilation-dir -fdebug-prefix-map -fmacro-prefix-map -fmessage-length -object-file-name -sys-header-deps";

/// Prefixes of the options that the compiler of a unit gets as they are.
const BACKEND_PREFIXES: &str = "--compress-debug-sections --no-offload --offload- -O -S -W -aux- -cc1 -clear-ast -complex-range -debug-info- \
    -debugger- -disable-free -disable-llvm- -disable-red-zone -discard-value-names -dwarf- -emit-llvm -emit-obj -exception-model -f -g -m \
    -no -pedantic -pic- -pointer-tbaa -pthread -relaxed-aliasing -stack-protector -std= -target- -triple -tune-cpu -vectorize- -w";

/// Prefixes of the options among those that instrument the whole module, load code, or write other files.
const EXCLUDED_PREFIXES: &str = "-fcoverage- -fcs-profile -fdump -fembed-bitcode -ffat-lto -finstrument -fmemory-profile \
    -fmodule -fpass-plugin -fplugin -fprofile -fsanitize -fsycl -ftime -fxray -mlink-builtin-bitcode-postopt";

/// What a device job writes.
pub const ACTIONS: [&str; 3] = ["-emit-obj", "-S", "-emit-llvm-bc"];

/// One option with its value, or an input.
struct Argument<'a> {
    name: &'a str,
    words: &'a [OsString],
}

impl Argument<'_> {
    fn has_prefix(&self, prefixes: &str) -> bool {
        prefixes.split(' ').any(|prefix| self.name.starts_with(prefix))
    }

    fn is_for_frontend(&self) -> bool {
        FRONTEND_PAIRS.split(' ').any(|name| name == self.name) || self.has_prefix(FRONTEND_PREFIXES)
    }

    fn is_recognized(&self) -> bool {
        match self.words {
            // The compiler's output is captured, and its input would be read twice.
            [.., last] if last == "-" || last.as_encoded_bytes().starts_with(b"/dev/std") => false,
            [_, value] if self.name == "-mllvm" => !uses_other_files(&value.to_string_lossy()),
            _ if self.is_for_frontend() || !self.name.starts_with('-') => true,
            _ => self.has_prefix(BACKEND_PREFIXES) && !self.has_prefix(EXCLUDED_PREFIXES),
        }
    }
}

fn parse_arguments(mut rest: &[OsString]) -> impl Iterator<Item = Argument<'_>> {
    std::iter::from_fn(move || {
        let name = rest.first()?.to_str().unwrap_or_default();
        let has_value = FRONTEND_PAIRS.split(' ').chain(BACKEND_PAIRS).any(|pair| pair == name);
        let words = rest.split_off(..rest.len().min(1 + usize::from(has_value)))?;
        Some(Argument { name, words })
    })
}

pub fn find_unrecognized_option(job: &Command) -> Option<String> {
    let option = parse_arguments(&job.arguments).find(|argument| !argument.is_recognized())?;
    let text = option.words.join(" ".as_ref());
    // A value may be a path, and equal options are counted together.
    text.to_string_lossy().split('=').next().map(str::to_owned)
}

pub fn has_option(job: &Command, name: &str) -> bool {
    job.arguments.iter().any(|argument| argument == name)
}

/// Returns `job` without the options that `names` lists, and their values.
pub fn remove_options(job: &Command, names: &[&str]) -> Command {
    let kept = parse_arguments(&job.arguments).filter(|argument| !names.contains(&argument.name));
    job.with_arguments(kept.flat_map(|argument| argument.words))
}

/// Returns `job` without its source, which is last, and its action. No option that is left depends on the source's name.
pub fn remove_frontend(job: &Command) -> Command {
    let arguments = parse_arguments(&job.arguments[..job.arguments.len() - 1]);
    let kept = arguments.filter(|argument| !argument.is_for_frontend() && !ACTIONS.contains(&argument.name));
    job.with_arguments(kept.flat_map(|argument| argument.words))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_job(text: &str) -> Command {
        Command::new("clang").args(text.split(' '))
    }

    #[test]
    fn a_unit_gets_no_option_of_the_front_end() {
        let job =
            parse_job("-cc1 -S -D -O -I. -mllvm -Dx -target-feature -xnack -cuid=1 -O3 -o a.s -x hip a.hip");
        assert_eq!(find_unrecognized_option(&job), None);
        assert_eq!(remove_frontend(&job).to_string(), "clang -cc1 -mllvm -Dx -target-feature -xnack -O3");
    }

    #[test]
    fn instrumentation_remarks_and_side_files_are_not_recognized() {
        for option in
            ["-fsanitize", "-Rpass", "-load", "-opt-record-file", "-mllvm -print-after-all", "-o -", "-v"]
        {
            assert_eq!(
                find_unrecognized_option(&parse_job(&format!("-cc1 {option}=1").replace("-=1", "-")))
                    .unwrap(),
                option
            );
        }
    }
}
