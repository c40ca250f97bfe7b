//! Two different SYCL kernels under one name. The runtime finds kernels by name, and runs one for both.
//!
//! Copies of one kernel differ if their files inlined different functions or had different options,
//! so a difference is an error only where neither can explain it.

use anyhow::{Result, ensure};
use offlink_core::Diagnostic;
use offlink_formats::names::{format_symbol_name, has_internal_linkage};

use super::object::Source;

/// Returns warnings about the kernels that may differ.
pub fn check_kernel_names(sources: &[Source]) -> Result<Vec<Diagnostic>> {
    let linked = sources.iter().filter(|source| source.module.is_in_host_link());
    let (mut first_by_name, mut diagnostics) = (foldhash::HashMap::default(), Vec::new());
    for (source, kernel) in linked.flat_map(|source| std::iter::repeat(source).zip(&source.summary.kernels)) {
        let (first, first_source) = *first_by_name.entry(&kernel.name).or_insert((kernel, source));
        let is_static = has_internal_linkage(kernel.name.as_bytes());
        let is_comparable = first_source.summary.optimization_digest == source.summary.optimization_digest;
        // A name from inside an inline function or template stands for one definition.
        let is_odr = kernel.name.starts_with("_ZTSZ") && !is_static;
        if first.instruction_digest == kernel.instruction_digest || !is_comparable || is_odr {
            continue;
        }
        let has_same_calls = first.call_digest == kernel.call_digest;
        let is_certain = has_same_calls && first.operation_digest != kernel.operation_digest;
        let [first_file, second_file] = [first_source, source].map(|source| source.module.name.to_owned());
        let kernel = format_symbol_name(kernel.name.as_bytes());
        let diagnostic = Diagnostic::KernelNameCollision { kernel, first_file, second_file, is_certain };
        ensure!(!is_certain, diagnostic);
        diagnostics.extend(is_static.then_some(diagnostic));
    }
    Ok(diagnostics)
}
