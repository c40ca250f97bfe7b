//! The names through which host code can be reached from outside the objects.
//!
//! The command line gives a prediction. The linked output decides, so an option that offlink does not parse
//! costs a second link and never a kernel.

use anyhow::Result;
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use object::elf::{DT_FINI, DT_INIT, STT_FILE, STT_SECTION};
use offlink_formats::elf::{Elf, ElfSymbol};

use crate::input::{Inputs, LinkerArguments};

/// The boundaries that every linker defines. None of them delimits a table of the program's own.
const STANDARD_SYMBOLS: &str = "_DYNAMIC _GLOBAL_OFFSET_TABLE_ _PROCEDURE_LINKAGE_TABLE_ _TLS_MODULE_BASE_ __GNU_EH_FRAME_HDR \
    __TMC_END__ __bss_start __dso_handle __ehdr_start __etext __executable_start __fini_array_end __fini_array_start \
    __init_array_end __init_array_start __preinit_array_end __preinit_array_start __rela_iplt_end __rela_iplt_start \
    _edata _end _etext edata end etext";

#[derive(Clone, Default)]
pub struct Roots {
    /// Symbols that can be called or read from outside the objects.
    pub names: HashSet<BString>,
    /// Symbols that a linker script or `--defsym` may define, at any address.
    pub assigned: HashSet<BString>,
}

impl Roots {
    /// Any word of an option or a script may be a symbol.
    pub fn predict(inputs: &Inputs, arguments: &LinkerArguments) -> Self {
        let words = arguments.words.iter().chain(&inputs.script_words);
        let assigned: HashSet<BString> = words.cloned().map(BString::from).collect();
        let usual = ["_start", "main", "_init", "_fini"].map(BString::from);
        Self { names: assigned.iter().cloned().chain(usual).collect(), assigned }
    }

    /// Reads the dynamic symbols of `output` and the symbols at its entry points. Of the names that no input defines,
    /// `unresolved`, it finds those that the linker has defined.
    pub fn read(
        output: &Elf,
        unresolved: &HashSet<BString>,
        is_relevant: impl Fn(&[u8]) -> bool,
    ) -> Result<Self> {
        let is_definition =
            |symbol: &ElfSymbol| symbol.section.is_some() && ![STT_FILE, STT_SECTION].contains(&symbol.kind);
        let mut entry_points = vec![output.entry_point()];
        entry_points.extend([output.dynamic_values(DT_INIT)?, output.dynamic_values(DT_FINI)?].concat());
        let exported = output.with_dynamic_symbols()?.symbols()?.into_iter().filter(is_definition);
        let names = exported.map(|symbol| symbol.name).filter(|name| is_relevant(name));
        let mut roots = Self { names: names.map(BString::from).collect(), ..Self::default() };
        for symbol in output.with_all_symbols()?.symbols()?.into_iter().filter(is_definition) {
            if entry_points.contains(&symbol.value) && is_relevant(symbol.name) {
                roots.names.insert(symbol.name.into());
            }
            roots.assigned.extend(unresolved.get(symbol.name.as_bstr()).cloned());
        }
        Ok(roots)
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.assigned.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.names.extend(other.names);
        self.assigned.extend(other.assigned);
    }
}

/// Whether every linker defines `name`. The sections that `__start_` and `__stop_` delimit are roots.
pub fn is_standard_symbol(name: &[u8]) -> bool {
    ["__start_", "__stop_"].iter().any(|prefix| name.starts_with_str(prefix))
        || STANDARD_SYMBOLS.split(' ').any(|known| known.as_bytes() == name)
}
