//! x86-64, System V ABI.

use object::{Architecture, elf};

use super::code::{Abi, Encoder, FixupTarget, Location, MachineCode, Register};

pub struct X86_64;

const RAX: Register = 0;
const RSP: Register = 4;
const RBP: Register = 5;

/// A 64-bit instruction with a ModRM byte.
fn emit_instruction(code: &mut MachineCode, opcode: u8, mode: u8, register: Register, operand: Register) {
    let rex = 0x48 | (register >> 3) << 2 | operand >> 3;
    code.bytes.extend([rex, opcode, mode << 6 | (register & 7) << 3 | operand & 7]);
}

impl Encoder for X86_64 {
    fn abi(&self) -> Abi {
        let features = elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK;
        Abi {
            architecture: Architecture::X86_64,
            pointer_relocation: elf::R_X86_64_64,
            branch_protection: (elf::GNU_PROPERTY_X86_FEATURE_1_AND, features),
            argument_registers: &[7, 6, 2, 1, 8, 9],
            result: RAX,
            scratch: 11,
        }
    }

    fn emit_prologue(&self, code: &mut MachineCode) {
        code.bytes.extend(b"\xf3\x0f\x1e\xfa"); // endbr64
        code.bytes.extend(b"\x55\x48\x89\xe5"); // push rbp; mov rbp, rsp
        code.bytes.extend(b"\x48\x83\xec\x20"); // sub rsp, 32
    }

    fn emit_epilogue(&self, code: &mut MachineCode) {
        code.bytes.extend(b"\xc9\xc3"); // leave; ret
    }

    fn emit_integer(&self, code: &mut MachineCode, to: Register, value: i64) {
        if let Ok(small) = i32::try_from(value) {
            emit_instruction(code, 0xc7, 3, 0, to); // mov to, imm32
            code.bytes.extend(small.to_le_bytes());
        } else {
            code.bytes.extend([0x48 | to >> 3, 0xb8 | to & 7]); // movabs to, imm64
            code.bytes.extend(value.to_le_bytes());
        }
    }

    fn emit_address(&self, code: &mut MachineCode, to: Register, location: Location) {
        emit_instruction(code, 0x8d, 0, to, RBP); // lea to, [rip + location]
        code.add_fixup(elf::R_X86_64_PC32, FixupTarget::Location(location), -4);
        code.bytes.extend([0; 4]);
    }

    fn emit_load(&self, code: &mut MachineCode, pointer: Register, offset: u8) {
        emit_instruction(code, 0x8b, 1, pointer, pointer); // mov pointer, [pointer + offset]
        code.bytes.push(offset);
    }

    fn emit_store(&self, code: &mut MachineCode, value: Register, pointer: Register) {
        emit_instruction(code, 0x89, 0, value, pointer); // mov [pointer], value
    }

    fn emit_stack_argument(&self, code: &mut MachineCode, value: Register, position: u8) {
        emit_instruction(code, 0x89, 1, value, RSP); // mov [rsp + 8 * position], value
        code.bytes.extend([0x24, 8 * position]);
    }

    fn emit_call<'a>(&self, code: &mut MachineCode<'a>, function: &'a str) {
        code.bytes.push(0xe8);
        code.add_fixup(elf::R_X86_64_PLT32, FixupTarget::Function(function), -4);
        code.bytes.extend([0; 4]);
    }

    fn emit_move(&self, code: &mut MachineCode, to: Register, from: Register) {
        emit_instruction(code, 0x89, 3, from, to); // mov to, from
    }

    fn emit_indirect_call(&self, code: &mut MachineCode, function: Register) {
        emit_instruction(code, 0xff, 3, 2, function); // call function
    }
}
