//! AArch64, with the standard procedure call ABI.

use object::{Architecture, elf};

use super::code::{Abi, Encoder, FixupTarget, Location, MachineCode, Register};

pub struct Aarch64;

const SP: Register = 31;
const BTI_PAC_AND_GCS: u32 = 7;

fn emit(code: &mut MachineCode, opcode: u32, base: Register, register: Register) {
    code.bytes.extend((opcode | u32::from(base) << 5 | u32::from(register)).to_le_bytes());
}

impl Encoder for Aarch64 {
    fn abi(&self) -> Abi {
        Abi {
            architecture: Architecture::Aarch64,
            pointer_relocation: elf::R_AARCH64_ABS64,
            branch_protection: (elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, BTI_PAC_AND_GCS),
            argument_registers: &[0, 1, 2, 3, 4, 5, 6, 7],
            result: 0,
            scratch: 9,
        }
    }

    fn emit_prologue(&self, code: &mut MachineCode) {
        emit(code, 0xd503_233f, 0, 0); // paciasp, which is also a landing pad
        emit(code, 0xd100_8000, SP, SP); // sub sp, sp, #32
        emit(code, 0xa901_7800, SP, 29); // stp x29, x30, [sp, #16]
        emit(code, 0x9100_4000, SP, 29); // add x29, sp, #16
    }

    fn emit_epilogue(&self, code: &mut MachineCode) {
        emit(code, 0xa941_7800, SP, 29); // ldp x29, x30, [sp, #16]
        emit(code, 0x9100_8000, SP, SP); // add sp, sp, #32
        emit(code, 0xd503_23bf, 0, 0); // autiasp
        emit(code, 0xd65f_0000, 30, 0); // ret
    }

    fn emit_integer(&self, code: &mut MachineCode, to: Register, value: i64) {
        for quarter in 0..4 {
            let bits = u32::from((value >> (16 * quarter)) as u16);
            match quarter {
                0 => emit(code, 0xd280_0000 | bits << 5, 0, to), // movz
                _ if bits != 0 => emit(code, 0xf280_0000 | quarter << 21 | bits << 5, 0, to), // movk
                _ => {}
            }
        }
    }

    fn emit_address(&self, code: &mut MachineCode, to: Register, location: Location) {
        code.add_fixup(elf::R_AARCH64_ADR_PREL_PG_HI21, FixupTarget::Location(location), 0);
        emit(code, 0x9000_0000, 0, to); // adrp
        code.add_fixup(elf::R_AARCH64_ADD_ABS_LO12_NC, FixupTarget::Location(location), 0);
        emit(code, 0x9100_0000, to, to); // add
    }

    fn emit_load(&self, code: &mut MachineCode, pointer: Register, offset: u8) {
        emit(code, 0xf940_0000 | u32::from(offset / 8) << 10, pointer, pointer); // ldr
    }

    fn emit_store(&self, code: &mut MachineCode, value: Register, pointer: Register) {
        emit(code, 0xf900_0000, pointer, value); // str
    }

    fn emit_stack_argument(&self, code: &mut MachineCode, value: Register, position: u8) {
        emit(code, 0xf900_0000 | u32::from(position) << 10, SP, value); // str
    }

    fn emit_call<'a>(&self, code: &mut MachineCode<'a>, function: &'a str) {
        code.add_fixup(elf::R_AARCH64_CALL26, FixupTarget::Function(function), 0);
        emit(code, 0x9400_0000, 0, 0); // bl
    }

    fn emit_move(&self, code: &mut MachineCode, to: Register, from: Register) {
        emit(code, 0x9100_0000, from, to); // add to, from, #0
    }

    fn emit_indirect_call(&self, code: &mut MachineCode, function: Register) {
        emit(code, 0xd63f_0000, function, 0); // blr
    }
}
