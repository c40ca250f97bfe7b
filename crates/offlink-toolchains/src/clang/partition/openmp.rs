//! The symbols that OpenMP's device runtime and LLVM's OpenMPOpt find by name.

use foldhash::HashMap;
use itertools::Itertools;
use offlink_ir::{Kind, Program, SymbolId};

/// The host starts a server for any image that has this variable. OpenMPOpt erases it if nothing uses it.
pub const RPC_CLIENT: &str = "__llvm_rpc_client";

/// OpenMPOpt calls these when it rewrites a kernel, and gives up if their code is not available.
pub const OPTIMIZER_CALLEES: [&str; 7] = [
    "__kmpc_barrier_simple_generic",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_hardware_thread_id_in_block",
    "__kmpc_get_warp_size",
    "__kmpc_kernel_end_parallel",
    "__kmpc_kernel_parallel",
];

/// `<kernel>_kernel_environment` and its like, by kernel.
pub fn find_kernel_environments(
    program: &Program,
    variables: &[SymbolId],
) -> HashMap<SymbolId, Vec<SymbolId>> {
    let find_kernel = |id: SymbolId| {
        let symbol = program.symbol(id);
        let is_candidate = symbol.name.starts_with("__omp_offloading_") && !symbol.linkage.is_local();
        let prefixes = symbol.name.rmatch_indices('_').take(if is_candidate { 2 } else { 0 });
        let mut named = prefixes.filter_map(|(end, _)| program.find_symbol(&symbol.name[..end]));
        named.find(|&kernel| program.symbol(kernel).kind == Kind::Kernel)
    };
    variables.iter().filter_map(|&id| Some((find_kernel(id)?, id))).into_group_map().into_iter().collect()
}
