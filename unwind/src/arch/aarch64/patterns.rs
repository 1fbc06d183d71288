//! Short instruction sequences that are cheaper to recognise than to decode.

use crate::code::Code;
use crate::instruction::Flow;

pub(super) const SVC_0: u32 = 0xd400_0001;
const NOP: u32 = 0xd503_201f;

/// The instruction that is `distance` instructions after the one at `address`.
pub(super) fn word(code: Code, address: u64, distance: i64) -> Option<u32> {
    let bytes = code.from(address.wrapping_add_signed(4 * distance));
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

/// Whether the last bytes of `code` are a call instruction.
pub(crate) fn ends_with_call(code: &[u8]) -> bool {
    code.last_chunk().is_some_and(|&bytes| {
        let word = u32::from_le_bytes(bytes);
        // bl, or blr with or without authentication.
        word >> 26 == 0b100101 || word & 0xfeff_f000 == 0xd63f_0000
    })
}

/// Whether `pc` is in the two instructions that call `rt_sigreturn`.
pub(crate) fn is_signal_return(code: Code, pc: u64) -> bool {
    const MOV_X8_RT_SIGRETURN: u32 = 0xd280_1168;
    [0, -1].into_iter().any(|first| {
        word(code, pc, first) == Some(MOV_X8_RT_SIGRETURN)
            && word(code, pc, first + 1) == Some(SVC_0)
    })
}

/// Whether the instruction before `address` can be the end of a function, or padding after one.
pub(crate) fn may_start_function(code: Code, address: u64) -> bool {
    address.is_multiple_of(4)
        && word(code, address, -1).is_some_and(|word| {
            let is_jump_or_call = (word >> 26) & 0b11111 == 0b00101 || word >> 25 == 0b1101011;
            let is_breakpoint = word >> 21 == 0b110_1010_0001;
            is_jump_or_call || is_breakpoint || word == NOP || word == 0
        })
}

/// Whether `pc` is where glibc's `makecontext` has a coroutine return to.
pub(crate) fn is_end_of_context(code: Code, pc: u64) -> bool {
    const MOV_X0_X19: u32 = 0xaa13_03e0;
    const CBNZ_X0: u32 = 0xb500_0000;
    // A landing pad, or a nop in its place, may come first.
    [0, 1].into_iter().any(|first| {
        word(code, pc, first) == Some(MOV_X0_X19)
            && word(code, pc, first + 1).is_some_and(|word| word & 0xff00_001f == CBNZ_X0)
    })
}

/// Where the stub of a procedure linkage table at `address` keeps its target.
pub(crate) fn stub_slot(code: Code, address: u64) -> Option<u64> {
    const ADRP_X16: u32 = 0x9000_0010;
    const LDR_X17_X16: u32 = 0xf940_0211;
    // A landing pad may come first.
    [0, 1].into_iter().find_map(|first| {
        let page = word(code, address, first).filter(|word| word & 0x9f00_001f == ADRP_X16)?;
        let load =
            word(code, address, first + 1).filter(|word| word & 0xffc0_03ff == LDR_X17_X16)?;
        let pages = ((page << 8) as i32 >> 13) << 2 | (page >> 29 & 3) as i32;
        let own_page = address.wrapping_add_signed(4 * first) & !0xfff;
        Some(
            own_page.wrapping_add_signed(i64::from(pages) << 12)
                | u64::from(load >> 10 & 0xfff) << 3,
        )
    })
}

/// A direct call, if one starts here. No conditional branch can reach another section.
#[inline]
pub(crate) fn long_branch(code: Code, address: u64) -> Option<Flow> {
    const BL: u32 = 0b10_0101;
    let bits = u32::from_le_bytes(*code.from(address).first_chunk()?);
    let target = address.wrapping_add_signed(((bits << 6) as i32 >> 4).into());
    (address.is_multiple_of(4) && bits >> 26 == BL).then_some(Flow::Call(Some(target)))
}
