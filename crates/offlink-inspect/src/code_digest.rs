//! Digests of kernel code that exclude the addresses that the linker assigned.

use bstr::ByteSlice;
use object::elf::{EM_AMDGPU, Machine};
use offlink_formats::instructions::EM_CUDA;
use offlink_jobs::key::{Digest, digest};

pub fn digest_machine_code(machine: Machine, code: &[u8]) -> Digest {
    let mut code = code.to_vec();
    match machine {
        EM_AMDGPU => clear_amdgpu_addresses(code.as_chunks_mut().0),
        EM_CUDA => code.as_chunks_mut().0.iter_mut().for_each(clear_nvidia_address),
        _ => {}
    }
    digest(&code)
}

/// An address is the program counter plus a literal, added in two halves.
fn clear_amdgpu_addresses(words: &mut [[u8; 4]]) {
    /// `s_getpc_b64` of gfx9, gfx10 and gfx11, without its register.
    const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
    /// `s_add_u32` and `s_addc_u32` with a literal, without their registers.
    const ADD_LITERAL: [u32; 2] = [0x8000_ff00, 0x8200_ff00];
    let (mut pending_halves, mut is_literal) = (0, false);
    for word in words {
        let instruction = u32::from_le_bytes(*word);
        if std::mem::take(&mut is_literal) {
            *word = [0; 4];
        } else if GET_PC.contains(&(instruction & 0xff80_ffff)) {
            pending_halves += 2;
        } else if pending_halves > 0 && ADD_LITERAL.contains(&(instruction & 0xff80_ff00)) {
            (pending_halves, is_literal) = (pending_halves - 1, true);
        }
    }
}

/// Since sm_70, constants and the addresses of variables are at offsets in banks 3 and 4.
fn clear_nvidia_address(instruction: &mut [u8; 16]) {
    let bits = u128::from_le_bytes(*instruction);
    let (form, bank) = (bits >> 9 & 7, bits >> 54 & 0x1f);
    if [3, 5].contains(&form) && [3, 4].contains(&bank) {
        *instruction = (bits & !(0xffff << 38)).to_le_bytes();
    }
}

/// Ignores the suffixes of labels and local names, because they are numbered per module.
pub fn digest_ptx(body: &[u8]) -> Digest {
    let is_code = |line: &&[u8]| !["//", ".loc", ".file"].iter().any(|prefix| line.starts_with_str(prefix));
    let lines = body.lines().map(<[u8]>::trim_ascii_start).filter(is_code);
    let tokens = lines.flat_map(|line| line.split(|byte| b" \t,;:[]()+".contains(byte)));
    let tokens = tokens.filter(|token| !token.is_empty()).filter_map(|token| token.split_str("$").next());
    digest(&bstr::join(" ", tokens))
}
