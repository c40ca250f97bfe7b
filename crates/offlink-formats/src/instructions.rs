//! Decodes machine code, for the references that have no relocation and for comparing functions.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};
use object::elf::{EM_AARCH64, EM_X86_64, Machine};

pub const EM_CUDA: Machine = Machine(190);

/// A branch or PC-relative address whose target is outside its function. Offsets are section-relative.
#[derive(Debug, PartialEq)]
pub struct RelativeReference {
    pub instruction: Range<u64>,
    pub target: u64,
}

/// Returns `None` if the range `function` of `section` may contain data as well as instructions.
pub fn find_relative_references(
    machine: Machine,
    section: &[u8],
    function: Range<u64>,
) -> Option<Vec<RelativeReference>> {
    let code = section.get(function.start as usize..function.end as usize)?;
    let mut references = match machine {
        EM_X86_64 => find_x86_references(code, function.start)?,
        EM_AARCH64 => find_aarch64_references(code, function.start),
        _ => return None,
    };
    references.retain(|reference| !function.contains(&reference.target));
    Some(references)
}

/// Splits each instruction of `code` into its operation and its immediate operand.
pub fn split_immediates(machine: Machine, code: &[u8]) -> Vec<(u128, u64)> {
    let split_x86 = |instruction: Instruction| {
        let immediate =
            (0..instruction.op_count()).find_map(|operand| instruction.try_immediate(operand).ok());
        let fields =
            [instruction.code() as u32, instruction.op0_register() as u32, instruction.op1_register() as u32];
        (fields.into_iter().fold(0, |packed, field| packed << 32 | u128::from(field)), immediate.unwrap_or(0))
    };
    // Since sm_70, the second word of an instruction is its immediate operand.
    let split_cuda = |bits: u128| (bits & !(0xffff_ffff << 32), u64::from((bits >> 32) as u32));
    match machine {
        EM_X86_64 => Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(split_x86).collect(),
        EM_CUDA => code.as_chunks().0.iter().map(|&bytes| split_cuda(u128::from_le_bytes(bytes))).collect(),
        _ => code.iter().map(|&byte| (byte.into(), 0)).collect(),
    }
}

/// Whether `code` is known to have no branch, call, vector or floating-point instruction.
pub fn is_straight_line_integer_code(machine: Machine, code: &[u8]) -> bool {
    let is_simple = |instruction: Instruction| {
        let mut registers = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
        instruction.op0_kind() != OpKind::NearBranch64 && registers.all(|register| register < Register::XMM0)
    };
    machine == EM_X86_64 && Decoder::new(64, code, DecoderOptions::NONE).into_iter().all(is_simple)
}

fn find_x86_references(code: &[u8], start: u64) -> Option<Vec<RelativeReference>> {
    let (mut references, mut is_boundary) = (Vec::new(), vec![false; code.len()]);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let target = match () {
            _ if instruction.is_invalid() => return None,
            _ if instruction.op0_kind() == OpKind::NearBranch64 => Some(instruction.near_branch64()),
            _ => instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()),
        };
        is_boundary[(instruction.ip() - start) as usize] = true;
        references.extend(target.map(|target| RelativeReference {
            instruction: instruction.ip()..instruction.next_ip(),
            target,
        }));
    }
    // Inline data desynchronizes the decoder, so the jump over it targets the middle of a decoded instruction.
    let targets_boundary = |reference: &RelativeReference| {
        is_boundary.get(reference.target.wrapping_sub(start) as usize) != Some(&false)
    };
    references.iter().all(targets_boundary).then_some(references)
}

/// Instructions have a fixed width, so inline data can add a false reference but cannot mask a real one.
fn find_aarch64_references(code: &[u8], start: u64) -> Vec<RelativeReference> {
    let sign_extend = |bits: u32, width: u32| (bits << (32 - width)).cast_signed() >> (32 - width);
    let decode = |(offset, &bytes): (u64, &[u8; 4])| {
        let word = u32::from_le_bytes(bytes);
        let displacement = match word {
            _ if word & 0x7c00_0000 == 0x1400_0000 => sign_extend(word, 26) * 4, // b, bl
            _ if word & 0xff00_0000 == 0x5400_0000 => sign_extend(word >> 5, 19) * 4, // b.cond
            _ if word & 0x7e00_0000 == 0x3400_0000 => sign_extend(word >> 5, 19) * 4, // cbz, cbnz
            _ if word & 0x7e00_0000 == 0x3600_0000 => sign_extend(word >> 5, 14) * 4, // tbz, tbnz
            _ if word & 0x9f00_0000 == 0x1000_0000 => sign_extend(word >> 5 << 2 | word >> 29 & 3, 21), // adr
            _ => return None,
        };
        let target = offset.checked_add_signed(displacement.into())?;
        Some(RelativeReference { instruction: offset..offset + 4, target })
    };
    (start..).step_by(4).zip(code.as_chunks().0).filter_map(decode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_targets(machine: Machine, code: &[u8]) -> Option<Vec<u64>> {
        let section = [&[0; 0x100][..], code].concat();
        let references = find_relative_references(machine, &section, 0x100..section.len() as u64)?;
        Some(references.iter().map(|reference| reference.target).collect())
    }

    #[test]
    fn call_opcode_in_immediate_is_ignored() {
        // movabs rax, 0xffffff00e8; call 0x0f; lea rax, [rip + 0x10]; jmp to the start
        let code = b"\x48\xb8\xe8\x00\xff\xff\xff\0\0\0\xe8\x00\xff\xff\xff\x48\x8d\x05\x10\0\0\0\xeb\xe8";
        assert_eq!(list_targets(EM_X86_64, code), Some(vec![0x0f, 0x126]));
    }

    #[test]
    fn inline_data_is_detected() {
        // jmp over one byte, which would make the call after it an operand
        assert_eq!(list_targets(EM_X86_64, b"\xeb\x01\xb8\xe8\0\0\0\x90\xc3"), None);
        assert_eq!(list_targets(EM_X86_64, b"\x06\xc3"), None);
    }

    #[test]
    fn every_aarch64_branch_is_found() {
        let words: [u32; 6] = [0x97ff_fffe, 0x5400_0200, 0xb400_0200, 0x3700_0200, 0x3000_0200, 0xd65f_03c0];
        let code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(list_targets(EM_AARCH64, &code), Some(vec![0xf8, 0x144, 0x148, 0x14c, 0x151]));
    }
}
