//! Finds the code that must be in the merged unit.
//!
//! A function pointer may be made in one launch and called in another. The caller's registers and
//! shared memory must then cover every possible callee, and the pointer must compare equal wherever
//! it was made. Both hold if everything that makes or calls such a pointer is compiled together.
//! A call into an object without bitcode is an indirect call too, because that object may call back.

use foldhash::HashSet;
use itertools::Itertools;
use offlink_formats::names::format_symbol_name;
use offlink_formats::target::Device;
use offlink_ir::{Kind, Program, SymbolId};

use super::options::PartitionOptions;
use super::reachability::{CodePointer, Reachability};

#[derive(Default)]
pub struct MergedCode {
    pub symbols: HashSet<SymbolId>,
    /// The first symbol that must be merged, and what it does.
    pub reason: Option<String>,
    /// Whether it has any cause but function pointers, which `functions` can also satisfy.
    pub is_required: bool,
}

impl MergedCode {
    /// `is_pinned` says which live symbols are in the merged unit whatever they do.
    pub fn find(
        program: &Program,
        options: &PartitionOptions,
        reachability: &Reachability,
        is_pinned: impl Fn(SymbolId) -> bool,
    ) -> Self {
        let Reachability { live, code_pointers, .. } = reachability;
        let format_name = |id| format_symbol_name(program.symbol(id).name.as_bytes());
        let natives = options.native_references.union(&options.corrections.library_calls).copied();
        let is_function = |id| matches!(program.symbol(id).kind, Kind::Function | Kind::Alias);
        let functions = natives.filter(|&id| !options.device.is_cpu() && is_function(id)).sorted();
        let (callbacks, native_callees): (Vec<_>, Vec<_>) = functions.partition(|&id| (options.prevails)(id));

        // The code generator numbers the formats of such calls in a table, of which an image can have only one.
        let is_buffered = |&id: &SymbolId| options.device == Device::Amdgpu && !program.symbol(id).is_defined;
        let printf = program.find_symbol("printf").filter(is_buffered);
        let printf_callers = printf.into_iter().flat_map(|id| reachability.list_users(id)).collect_vec();

        let describe_pointer = |&CodePointer { user, target }: &CodePointer| {
            format!("{} takes the address of {}", format_name(user), format_name(target))
        };
        let describe_callback = |&id| format!("an object without bitcode refers to {}", format_name(id));
        let describe_printf = |&id| format!("{} calls the buffered `printf`", format_name(id));
        let reason = (code_pointers.first().map(describe_pointer))
            .or_else(|| callbacks.first().map(describe_callback))
            .or_else(|| printf_callers.first().map(describe_printf));

        let has_pointers = !code_pointers.is_empty() || !callbacks.is_empty();
        let targets = code_pointers.iter().map(|pointer| pointer.target);
        let mut seeds = targets.filter(|&id| program.symbol(id).kind == Kind::Kernel).collect_vec();
        seeds.extend(callbacks.into_iter().chain(printf_callers));
        seeds.extend(live.iter().copied().filter(|&id| is_pinned(id)));
        let is_required = !seeds.is_empty() || !native_callees.is_empty();
        if has_pointers {
            seeds.extend(code_pointers.iter().map(|pointer| pointer.user));
            seeds.extend(live.iter().filter(|&&id| program.symbol(id).has_indirect_call));
            seeds.extend(native_callees.into_iter().flat_map(|id| reachability.list_users(id)));
        }
        Self { symbols: reachability.compute_user_closure(seeds), reason, is_required }
    }
}
