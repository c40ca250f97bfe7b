//! The IR through which AMDGPU units agree on shared memory and report their registers.

use std::fmt::Write;

use itertools::Itertools;
use serde::Serialize;

use crate::lex;

/// A kernel that calls a function pointer, and is never launched. LLVM gives it the most registers that any function
/// of its unit needs, and writes the counts in its descriptor and its metadata.
pub const PROBE_KERNEL: &str = "offlink.probe";

pub(crate) const ADDRESS_OPTION: &str = "!absolute_symbol !{i32 ";
pub(crate) const SIZE_ATTRIBUTE: &str = "\"amdgpu-lds-size\"=\"";

/// A variable in shared memory whose address offlink has chosen. LLVM does not move it.
#[derive(Clone, Serialize)]
pub struct FixedVariable {
    pub member_index: usize,
    pub address: u64,
    pub alignment: u64,
}

/// The shared memory of a kernel whose variables are fixed.
#[derive(Clone, Serialize)]
pub struct SharedMemoryFrame {
    pub member_index: usize,
    pub size: u64,
    /// The member index of each variable in it.
    pub variables: Vec<usize>,
}

impl FixedVariable {
    /// `declaration` is the variable's line of IR.
    pub(crate) fn rewrite_declaration(&self, declaration: &str) -> String {
        let Self { address, alignment, .. } = self;
        let mut parts = lex::split_top_level(declaration, b',').filter(|part| !part.starts_with("align "));
        format!("{}, align {alignment}, {ADDRESS_OPTION}{address}, i32 {}}}\n", parts.join(", "), address + 1)
    }
}

impl SharedMemoryFrame {
    /// `signature` is the kernel's definition up to its attributes, and `rest` is the remainder.
    ///
    /// The kernel gets a use of each variable that generates no code. LLVM moves a kernel's arrays to the shared
    /// memory that it finds unused. The use comes last, because it hides which memory is unchanged.
    pub(crate) fn rewrite_kernel(&self, signature: &str, rest: &str, identifiers: &[String]) -> String {
        let operands = self.variables.iter().map(|&index| format!("ptr addrspace(3) {}", identifiers[index]));
        let exit = format!("\n  call void @llvm.sideeffect() [ \"ExplicitUse\"({}) ]", operands.format(", "));
        let rest = rest.replace("\n  ret void", &(exit + "\n  ret void"));
        format!("{signature} {SIZE_ATTRIBUTE}{}\"{rest}", self.size)
    }
}

/// `attributes` are those of a function in the unit. The probe needs the same wavefront size.
pub(crate) fn write_probe(text: &mut String, attributes: &str) {
    let target = lex::split_top_level(attributes.trim_matches(['{', '}']), b' ');
    let target = target.filter(|word| word.starts_with("\"target-")).join(" ");
    let _ = writeln!(text, "define internal amdgpu_kernel void @{PROBE_KERNEL}(ptr %0) {target} {{");
    *text += "  call void %0()\n  ret void\n}\n";
}
