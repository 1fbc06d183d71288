//! Short instruction sequences that are cheaper to recognise than to decode.

use crate::code::Code;
use crate::instruction::Flow;

/// Whether the last bytes of `code` can be a call instruction.
pub(crate) fn ends_with_call(code: &[u8]) -> bool {
    let last = |length| code.get(code.len().checked_sub(length)?..);
    matches!(last(5), Some([0xe8, ..])) || (2..=7).filter_map(last).any(is_indirect_call)
}

/// Whether `code` is exactly one `call r/m64`, prefixes aside.
fn is_indirect_call(code: &[u8]) -> bool {
    let [0xff, mod_rm, operand @ ..] = code else {
        return false;
    };
    let (mode, opcode, base) = (mod_rm >> 6, (mod_rm >> 3) & 7, mod_rm & 7);
    let has_index = mode != 3 && base == 4;
    let base = match operand.first() {
        Some(index_byte) if has_index => index_byte & 7,
        _ => base,
    };
    let displacement_length = match (mode, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    opcode == 2 && operand.len() == usize::from(has_index) + displacement_length
}

/// Whether `pc` is in the two instructions that call `rt_sigreturn`.
pub(crate) fn is_signal_return(code: Code, pc: u64) -> bool {
    const SYSCALL: &[u8] = &[0x0f, 0x05];
    let set_rax: [&[u8]; 2] = [&[0x48, 0xc7, 0xc0, 15, 0, 0, 0], &[0xb8, 15, 0, 0, 0]];
    set_rax.into_iter().any(|set_rax| {
        let after_set = code.from(pc).strip_prefix(set_rax);
        let rest = after_set.or(code.before(pc).ends_with(set_rax).then(|| code.from(pc)));
        rest.is_some_and(|rest| rest.starts_with(SYSCALL))
    })
}

/// Whether the bytes before `address` can be the end of a function, or the padding after one.
pub(crate) fn may_start_function(code: Code, address: u64) -> bool {
    match code.before(address) {
        // ret, int3, ud2, and a jump or a call.
        [.., 0xc3 | 0xcc] | [.., 0x0f, 0x0b] | [.., 0xeb, _] => true,
        [.., 0xe8 | 0xe9, _, _, _, 0 | 0xff] => true,
        // Every form of nop.
        [.., 0x90 | 0x00] => address.is_multiple_of(16),
        _ => false,
    }
}

/// Whether `pc` is where glibc's `makecontext` has a coroutine return to.
pub(crate) fn is_end_of_context(code: Code, pc: u64) -> bool {
    // mov rsp, rbx; mov rdi, [rsp]
    code.from(pc)
        .starts_with(&[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24])
}

/// Where the stub of a procedure linkage table at `address` keeps its target.
pub(crate) fn stub_slot(code: Code, address: u64) -> Option<u64> {
    let whole = code.from(address);
    // endbr64 and the prefix bnd may come before `jmp [rip + distance]`.
    let rest = whole
        .strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa])
        .unwrap_or(whole);
    let rest = rest.strip_prefix(&[0xf2]).unwrap_or(rest);
    let (distance, after) = rest.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    let next = address + (whole.len() - after.len()) as u64;
    Some(next.wrapping_add_signed(i32::from_le_bytes(*distance).into()))
}

/// A direct call, or a conditional branch that can reach another section, if one starts here.
#[inline]
pub(crate) fn long_branch(code: Code, address: u64) -> Option<Flow> {
    let target = |length: u64, distance| {
        (address + length).wrapping_add_signed(i32::from_le_bytes(distance).into())
    };
    match *code.from(address) {
        [0xe8, a, b, c, d, ..] => Some(Flow::Call(Some(target(5, [a, b, c, d])))),
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => Some(Flow::Branch(target(6, [a, b, c, d]))),
        _ => None,
    }
}
